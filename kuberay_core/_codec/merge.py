"""JSON merge patches (RFC 7386).

The library json-merge-patch does not fit: it takes `true` and `1` for equal and drops that change, and it
lists removed keys in an order that varies with PYTHONHASHSEED, where our requests may not.
"""

from collections.abc import Mapping
from typing import Any

from ..model._frozen import Json


def replacement(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    """The patch that turns `old` into `new`. Maps merge, so each dropped key has to be named."""
    patch: Json = {key: None for key in old if key not in new}
    for key, value in new.items():
        nested = isinstance(value, dict) and isinstance(old.get(key), dict)
        patch[key] = replacement(old[key], value) if nested else value
    return patch
