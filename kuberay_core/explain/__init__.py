"""Whether a manifest will work, what applying it will do, and why a resource is as it is."""

from typing import TYPE_CHECKING

from ._changes import Change, Effect, Part
from ._streams import current
from ._validate import validate

if TYPE_CHECKING:
    from ._diagnose import Diagnosis, Explanation, diagnose
    from ._diff import diff
else:

    def __getattr__(name):
        """These are imported when they are first used, so that `lint` starts quickly."""
        if name == "diff":
            from . import _diff as home
        elif name in __all__:
            from . import _diagnose as home
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(home, name)


__all__ = [
    "Change",
    "Diagnosis",
    "Effect",
    "Explanation",
    "Part",
    "current",
    "diagnose",
    "diff",
    "validate",
]
