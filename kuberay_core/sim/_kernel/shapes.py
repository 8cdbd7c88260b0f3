"""The server's schema: the types of the fields that it, or an actor, reads.

A shape is `str`, a function that raises `InputError`, a mapping of shapes by field (`*` for every field),
or a tuple of one shape for a list. Fields that a shape does not name may hold anything.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from ..._codec.scalars import LISTS, MAPPINGS, ShapeError, describe, integer, moment, text
from ...model import InputError, Problem
from ...model._numbers import INT32_MAX

Check: TypeAlias = Callable[[Any], object]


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


def checker(shape: Any) -> Check:
    """It raises `InputError`, with the path of the first field that does not fit. Null is absent."""
    if isinstance(shape, tuple):
        return partial(_check_items, checker(shape[0]))
    if not isinstance(shape, dict):
        return text if shape is str else shape
    checks = {key: checker(inner) for key, inner in shape.items() if inner is not None}
    check_of, usual = checks.get, checks.get("*")

    def check_fields(value: Any) -> None:
        if not isinstance(value, MAPPINGS):
            raise InputError(f"expected a mapping, got {describe(value)}")
        for key, item in value.items():
            check = check_of(key, usual)
            if check is not None and not (check is text and type(item) is str) and item is not None:
                try:
                    check(item)
                except InputError as error:
                    raise _under(str(key), error) from None

    return check_fields


def _check_items(check: Check, value: Any) -> None:
    if not isinstance(value, LISTS):
        raise InputError(f"expected a list, got {describe(value)}")
    for position, item in enumerate(value):
        try:
            check(item)
        except InputError as error:
            raise _under(f"[{position}]", error) from None


def _first(error: InputError) -> Problem:
    return error.problems[0] if isinstance(error, ShapeError) else Problem("", str(error))


def _under(step: str, error: InputError) -> ShapeError:
    inner = _first(error)
    path = step + ("." if inner.path[:1] not in ("", "[") else "") + inner.path
    return ShapeError(Problem(path, inner.message))


def misshapen(value: object, check: Check) -> Problem | None:
    try:
        check(value)
    except InputError as error:
        return _first(error)
    return None
