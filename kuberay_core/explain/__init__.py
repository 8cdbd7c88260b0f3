"""Whether a manifest will work, what applying it will do, and why a resource is as it is."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._changes import Change, Effect, Part
    from ._diagnose import Diagnosis, Explanation, diagnose
    from ._diff import diff
    from ._streams import current, latest_time
    from ._validate import validate

__all__ = [
    "Change",
    "Diagnosis",
    "Effect",
    "Explanation",
    "Part",
    "current",
    "diagnose",
    "diff",
    "latest_time",
    "validate",
]
# Each is imported when it is first used, so that `lint` starts quickly.
_HOMES = {
    "_changes": ("Change", "Effect", "Part"),
    "_diagnose": ("Diagnosis", "Explanation", "diagnose"),
    "_diff": ("diff",),
    "_streams": ("current", "latest_time"),
    "_validate": ("validate",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
