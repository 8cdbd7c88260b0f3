"""The server's schema: the types of the fields that it, or an actor, reads.

A shape is `str`, a function that raises `InputError`, a mapping of shapes by field (`*` for every field),
or a tuple of one shape for a list. Fields that a shape does not name may hold anything.
"""

from collections.abc import Mapping
from typing import Any

from ..._codec.strict import LISTS, MAPPINGS, ShapeError, describe, integer, moment, text
from ...model import InputError, Problem
from ...model._numbers import INT32_MAX


def whole(value: object) -> None:
    if type(value) is not int:  # not even 30.0, since what is stored is not converted
        integer(value)
        raise InputError("expected an integer, got a number with a decimal point")


def seconds(value: object) -> None:
    whole(value)
    if isinstance(value, int) and abs(value) > INT32_MAX:
        raise InputError("expected a length of time of at most 68 years")


def flag(value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, got {describe(value)}")


TEXTS = {"*": str}
_TEXT = frozenset((str,))
CONDITIONS = ({"type": str, "status": str},)
METADATA = {
    **dict.fromkeys(("name", "generateName", "namespace", "uid", "resourceVersion"), str),
    **dict.fromkeys(("creationTimestamp", "deletionTimestamp"), moment),
    "generation": whole,
    "deletionGracePeriodSeconds": seconds,
    "labels": TEXTS,
    "annotations": TEXTS,
    "finalizers": (str,),
    "ownerReferences": ({"apiVersion": str, "kind": str, "name": str, "uid": str, "controller": flag},),
}
POD_SPEC = {
    "nodeName": str,
    "restartPolicy": str,
    "terminationGracePeriodSeconds": seconds,
    "schedulingGates": ({"name": str},),
    "containers": ({"name": str, "image": str},),
}
POD_TEMPLATE = {"metadata": {"labels": TEXTS, "annotations": TEXTS}, "spec": POD_SPEC}
SERVERS_OWN: dict[str, dict[str, Any]] = {
    "Pod": {"spec": POD_SPEC, "status": {"phase": str}},
    "Service": {"spec": {"selector": TEXTS, "ports": ({},)}},
    "Secret": {"stringData": TEXTS, "data": TEXTS},
}
DELETE_OPTIONS = {
    "gracePeriodSeconds": seconds,
    "propagationPolicy": str,
    "preconditions": {"uid": str, "resourceVersion": str},
    "dryRun": (str,),
}


def joined(one: Any, other: Any) -> Any:
    """A shape that asks all that either does."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return {**one, **{key: joined(one.get(key), shape) for key, shape in other.items()}}
    return (joined(one[0], other[0]),) if isinstance(one, tuple) and isinstance(other, tuple) else other


def check(value: Any, shape: Any) -> None:
    """Raises `ShapeError`, with the path of the first field that does not fit. Null is absent."""
    key: object = None
    try:
        if isinstance(shape, dict):
            if not isinstance(value, MAPPINGS):
                raise InputError(f"expected a mapping, got {describe(value)}")
            every = shape.get("*")
            if shape == TEXTS and _TEXT.issuperset(map(type, value.values())):
                return
            for key in filter(shape.__contains__, value) if every is None else value:
                item, inner = value[key], shape.get(key, every)
                if type(item) is not inner and item is not None and inner is not None:
                    check(item, inner)
        elif isinstance(shape, tuple):
            if not isinstance(value, LISTS):
                raise InputError(f"expected a list, got {describe(value)}")
            for key, item in enumerate(value):  # noqa: B007 (it names the place of a fault)
                check(item, shape[0])
        else:
            (text if shape is str else shape)(value)
    except ShapeError as error:
        step, inner_path = f"[{key}]" if isinstance(shape, tuple) else str(key), error.problems[0].path
        path = step + ("." if inner_path[:1] not in ("", "[") else "") + inner_path
        raise ShapeError(Problem(path, error.problems[0].message)) from None
    except InputError as error:
        raise ShapeError(Problem("", str(error))) from None
