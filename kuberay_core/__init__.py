"""The KubeRay operator's decisions as values: a snapshot goes in, actions come out, and there is no I/O."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:

    def __getattr__(name):
        """The first use of a name imports them all, so that the command line imports only what it runs."""
        if name == "__all__" or not name.startswith("_"):
            from . import _public

            globals().update({each: getattr(_public, each) for each in ("__all__", *_public.__all__)})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__():
        return sorted({*__getattr__("__all__"), *globals()})
