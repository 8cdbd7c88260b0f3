"""What an API server makes of a custom resource's fields, by the schema of its CRD."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._codec.scalars import LISTS, MAPPINGS
from .._codec.spelling import suggestion
from ..model import Problem
from ..model._frozen import Json
from ._codes import Code

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": (MAPPINGS, "a mapping"),
    "array": (LISTS, "a list"),
    "string": ((str,), "text"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "an integer"),
    "number": ((int, float), "a number"),
    "int-or-string": ((int, str), "an integer or text"),
}
_BITS = {"int32": 31, "int64": 63}
_FEW_FIELDS = 6
_REFUSED = object()


class Schema:
    """`nodes` are OpenAPI's, with `fields`, `items` and `values` given as positions among them."""

    def __init__(self, nodes: Sequence[Json], root: int) -> None:
        self.nodes, self.root = nodes, nodes[root]

    def admit(self, value: object, path: str) -> tuple[Any, list[Problem]]:
        """The value as it would be stored, with defaults and without what is refused; and every fault."""
        admission = _Admission(self.nodes)
        stored = admission.value(value, self.root, path, ())
        return None if stored is _REFUSED else stored, admission.problems

    def immutable_changes(self, old: Any, new: Any, path: str, node: Json | None = None) -> Iterator[Problem]:
        """The server compares only a field that both versions have."""
        node = node or self.root
        if node.get("immutable") and old != new:
            yield Code.IMMUTABLE.at(path, "cannot be changed", "delete the resource, and create it again")
        for key, child in node.get("fields", {}).items():
            if isinstance(old, dict) and isinstance(new, dict) and key in old and key in new:
                yield from self.immutable_changes(old[key], new[key], f"{path}.{key}", self.nodes[child])


def _described(value: object) -> str:
    """Never the value itself, which may be a secret."""
    if isinstance(value, bool):
        return "true or false"
    names = (name for types, name in _TYPES.values() if isinstance(value, types))
    return "a fraction" if isinstance(value, float) else next(names, "nothing")


class _Admission:
    def __init__(self, nodes: Sequence[Json]) -> None:
        self.nodes = nodes
        self.problems: list[Problem] = []

    def value(self, value: Any, node: Json, path: str, above: tuple[tuple[str, Json], ...]) -> Any:
        kind = node["type"]
        types, name = _TYPES[kind]
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        fits = isinstance(value, types) and isinstance(value, bool) == (kind == "boolean")
        if not fits:
            quotable = str in types and isinstance(value, int | float)
            remedy = "put it in quotes" if quotable else ""
            if isinstance(value, str) and re.fullmatch(r"-?\d+|true|false", value):
                remedy = "remove its quotes"
            elif kind == "array" and isinstance(value, MAPPINGS):
                remedy = "start each entry with a dash"
            self.problems.append(
                Code.WRONG_TYPE.at(path, f"expected {name}, got {_described(value)}", remedy)
            )
            return str(value) if quotable else _REFUSED
        if kind == "object":
            return self._mapping(value, node, path, above)
        if fault := len(node) > 1 and _broken_bound(value, node):
            meant = isinstance(value, str) and suggestion(value, node.get("enum", []))
            self.problems.append(Code.BAD_VALUE.at(path, fault, f"did you mean {meant}?" if meant else ""))
            if "pattern" in node or "format" in node:
                return _REFUSED
        return self._list(value, node, path, above) if kind == "array" else value

    def _mapping(
        self, given: Mapping[Any, Any], node: Json, path: str, above: tuple[tuple[str, Json], ...]
    ) -> Json:
        fields, stored = node.get("fields", {}), {}
        for key, item in given.items():
            child, place = fields.get(key, node.get("values")), f"{path}.{key}"
            if item is None:  # as kubectl and the server drop it
                continue
            if child is None:
                remedy = self._where_it_belongs(str(key), node, above)
                self.problems.append(Code.UNKNOWN_FIELD.at(place, "is not a field here", remedy))
            elif (one := self.value(item, self.nodes[child], place, (*above, (path, node)))) is not _REFUSED:
                stored[str(key)] = one
        for key, child in fields.items():
            if "default" in self.nodes[child]:
                stored.setdefault(key, self.nodes[child]["default"])
        for key in node.get("required", ()):
            if key not in stored and given.get(key) is None:
                self.problems.append(Code.MISSING_FIELD.at(f"{path}.{key}", "is required", f"add {key}"))
        return stored

    def _list(
        self, given: Sequence[Any], node: Json, path: str, above: tuple[tuple[str, Json], ...]
    ) -> list[Any]:
        child, keys = self.nodes[node["items"]], node.get("keys")
        stored, seen = [], dict[str, int]()
        for position, item in enumerate(given):
            one = self.value(item, child, place := f"{path}[{position}]", above)
            if one is _REFUSED:  # a blank keeps the positions of the rest
                one = {} if child["type"] == "object" else ""
            elif keys is not None:
                first = seen.setdefault(repr([one.get(key) for key in keys] if keys else one), position)
                if first != position:
                    message = f"has the same {' and '.join(keys) or 'value'} as entry {first}"
                    self.problems.append(Code.REPEATED_ENTRY.at(place, message, "keep one of them"))
            stored.append(one)
        return stored

    def _where_it_belongs(self, key: str, node: Json, above: tuple[tuple[str, Json], ...]) -> str:
        fields = node.get("fields", {})
        if meant := suggestion(key, list(fields)):
            return f"did you mean {meant}?"
        below = [name for name, child in fields.items() if key in self._fields_within(child)]
        if len(below) == 1:
            return f"move it into {below[0]}"
        if place := next((path for path, outer in reversed(above) if key in outer.get("fields", ())), ""):
            return f"move it out to {place}"
        return f"the fields here are {', '.join(fields)}" if 0 < len(fields) <= _FEW_FIELDS else "remove it"

    def _fields_within(self, position: int) -> Mapping[str, int]:
        fields: Mapping[str, int] = self.nodes[self.nodes[position].get("items", position)].get("fields", {})
        return fields


def _broken_bound(value: Any, node: Json) -> str:
    if "enum" in node and value not in node["enum"]:
        return f"must be one of {', '.join(map(str, node['enum']))}"
    if isinstance(value, int | float):
        bits = _BITS.get(node.get("format", ""), 63)
        least, most = node.get("minimum", -(2**bits)), node.get("maximum", 2**bits - 1)
        return f"must be at least {least}" if value < least else f"must be at most {most}" * (value > most)
    unit, noun = ("Length", "characters") if isinstance(value, str) else ("Items", "entries")
    if len(value) < node.get(f"min{unit}", 0):
        return "must not be empty"
    if len(value) > node.get(f"max{unit}", len(value)):
        return f"has more than {node[f'max{unit}']} {noun}"
    if "pattern" in node and not re.fullmatch(node["pattern"], value):
        quantity = node["type"] == "int-or-string"
        return "expected a quantity such as 2, 500m or 4Gi" if quantity else f"must match {node['pattern']}"
    return ""
