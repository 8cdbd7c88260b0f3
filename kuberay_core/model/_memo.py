"""Remembering what follows from a value for exactly as long as that value exists."""

import weakref
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

V = TypeVar("V")
T = TypeVar("T")
P = ParamSpec("P")
_ABSENT = object()


def cached_on(function: Callable[Concatenate[V, P], T]) -> Callable[Concatenate[V, P], T]:
    """Cache a pure function on its first argument. A result must not refer to that argument itself.

    A cache of a fixed size would keep the specs of deleted objects, secrets included, and would
    thrash in a fleet that is larger than it.
    """
    known: dict[int, dict[Any, Any]] = {}

    def start(value: V) -> dict[Any, Any]:
        identity = id(value)
        return known.setdefault(identity, {None: weakref.ref(value, lambda _: known.pop(identity))})

    def cached_alone(value: V) -> T:
        results = known.get(id(value)) or start(value)
        if () not in results:
            results[()] = function(value)  # type: ignore[call-arg]
        return results[()]  # type: ignore[no-any-return]

    def cached(value: V, /, *args: P.args, **kwargs: P.kwargs) -> T:
        results = known.get(id(value)) or start(value)
        key = (args, *kwargs.items()) if kwargs else args
        result = results.get(key, _ABSENT)
        if result is _ABSENT:
            result = results[key] = function(value, *args, **kwargs)
        return result  # type: ignore[no-any-return]

    alone = len(signature(function).parameters) == 1  # and then a call costs half
    return cast("Callable[Concatenate[V, P], T]", wraps(function)(cached_alone if alone else cached))
