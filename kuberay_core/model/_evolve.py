"""`attrs.evolve`, for what every pass does. That one walks the class's fields in Python on each call."""

from functools import cache
from typing import TYPE_CHECKING

import attrs

__all__ = ["evolve"]


@cache
def _arguments(cls: type) -> tuple[list[str], list[str]]:
    fields = [field for field in attrs.fields(cls) if field.init]
    return [field.alias for field in fields], [field.name for field in fields]


if TYPE_CHECKING:  # mypy checks the changes only for attrs' own function
    from attrs import evolve
else:

    def evolve(value, /, **changes):
        aliases, names = _arguments(cls := type(value))
        return cls(**dict(zip(aliases, map(value.__getattribute__, names), strict=True), **changes))
