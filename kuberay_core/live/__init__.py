"""Sockets, processes and the clock. It needs the extra `live`, and imports each part only when asked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._check.declaration import Declaration
    from ._check.run import check_command
    from ._processes import NotStarted

__all__ = ["Declaration", "NotStarted", "check_command"]
_MODULES = {"Declaration": "._check.declaration", "NotStarted": "._processes", "check_command": "._check.run"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
