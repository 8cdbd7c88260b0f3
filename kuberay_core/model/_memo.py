"""Remembering what follows from a value for exactly as long as that value exists."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

V = TypeVar("V")
T = TypeVar("T")
P = ParamSpec("P")


def cached_on(function: Callable[Concatenate[V, P], T]) -> Callable[Concatenate[V, P], T]:
    """Cache a pure function on its first argument. A result must not refer to that argument itself.

    A cache of a fixed size would keep the specs of deleted objects, secrets included, and would
    thrash in a fleet that is larger than it.
    """
    known: dict[int, tuple[dict[Any, T], object]] = {}

    @wraps(function)
    def cached(value: V, /, *args: P.args, **kwargs: P.kwargs) -> T:
        identity, key = id(value), (args, *kwargs.items()) if kwargs else args
        if identity not in known:
            known[identity] = {}, weakref.ref(value, lambda _: known.pop(identity))
        results = known[identity][0]
        if key not in results:
            results[key] = function(value, *args, **kwargs)
        return results[key]

    return cast("Callable[Concatenate[V, P], T]", cached)
