"""Building frozen values at a quarter of attrs' cost, for those that every event and every pass makes.

attrs gets each field past a frozen class's guard by a call. Here the fields are assigned plainly, to a twin
of the class that has no guard, and the value then takes the class itself.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import attrs

__all__ = ["evolve", "evolver", "maker", "packer", "unguarded"]

P = ParamSpec("P")
T = TypeVar("T")
Row = TypeVar("Row", bound=tuple[Any, ...])


@cache
def unguarded(cls: type) -> type:
    """The twin. Fill in every field of an instance, and then set its `__class__` to `cls`."""
    plain = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    return type(cls.__name__, (cls,), plain)


def _fields(cls: Any) -> "tuple[attrs.Attribute[Any], ...]":
    """None at all if the class does more than store them, so that attrs has to build it."""
    fields: tuple[attrs.Attribute[Any], ...] = attrs.fields(cls)
    busy = hasattr(cls, "__attrs_post_init__") or hasattr(cls, "_attrs_cached_hash")
    return () if busy or any(field.validator or not field.init for field in fields) else fields


def _compiled(cls: Any, parameters: list[str], values: list[str]) -> Any:
    """`FIELD_` stands for that field's default, and `FIELD__` for its converter."""
    fields = _fields(cls)
    lines = [f"made.{field.name} = {value}" for field, value in zip(fields, values, strict=True)]
    body = "; ".join(["made = NEW(TWIN)", *lines, "made.__class__ = CLASS", "return made"])
    scope = {"NEW": object.__new__, "TWIN": unguarded(cls), "CLASS": cls, "SAME": attrs.NOTHING}
    for field in fields:
        scope |= {f"{field.alias}_": field.default, f"{field.alias}__": field.converter}
    exec(f"def {cls.__name__}({', '.join(parameters)}): {body}", scope)
    return scope[cls.__name__]


def _converted(field: "attrs.Attribute[Any]") -> str:
    return f"{field.alias}__({field.alias})" if field.converter else str(field.alias)


def maker(cls: Callable[P, T]) -> Callable[P, T]:
    """The class's constructor, but that a field whose default is a factory has to be given."""
    fields, parameters = _fields(cls), list[str]()
    for field in fields:
        required = field.default is attrs.NOTHING or hasattr(field.default, "factory")
        parameters += ["*"] * (field.kw_only and "*" not in parameters)
        parameters.append(str(field.alias) if required else f"{field.alias}={field.alias}_")
    make: Callable[P, T] = _compiled(cls, parameters, list(map(_converted, fields))) if fields else cls
    return make


def packer(cls: type[Row]) -> Callable[[tuple[Any, ...]], Row]:
    """The constructor of a named tuple, given all of its fields as one tuple."""
    return partial(tuple.__new__, cls)


@cache
def evolver(cls: type[T]) -> Callable[..., T]:
    """`evolve` for one class."""
    if not (fields := _fields(cls)):
        return attrs.evolve
    values = [f"OLD.{field.name} if {field.alias} is SAME else {_converted(field)}" for field in fields]
    change: Callable[..., T] = _compiled(cls, ["OLD", "*", *(f"{f.alias}=SAME" for f in fields)], values)
    return change


if TYPE_CHECKING:  # mypy checks the changes only for attrs' own function
    from attrs import evolve
else:

    def evolve(value, /, **changes):
        return evolver(type(value))(value, **changes)
