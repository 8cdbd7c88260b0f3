"""The `rayStartParams` on which `ray start` exits."""

import json
import re
import shlex
from collections.abc import Iterator

from ..._codec.spelling import suggestion
from ...model import Problem, WorkerGroup
from ...model.ray.cluster import Group
from ...ray.pods.start_command import start_params
from .._codes import Code
from .._loose import bare_name

_STORE = "object-store-memory"
_LEAST_STORE = 75 * 2**20
_WHOLE_NUMBERS = ("num-cpus", "num-gpus", "memory", _STORE, "port", "dashboard-port")
_HEAD_ONLY = ("port", "include-dashboard", "redis-shard-ports")
_OWN_OPTION = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory", "object_store_memory": _STORE}
# Options come and go with Ray's versions, so only a near miss of a common one is taken for a slip.
_COMMON = [
    *_WHOLE_NUMBERS,
    "resources",
    "block",
    "dashboard-host",
    "include-dashboard",
    "metrics-export-port",
]
_ALIKE = ("dashboard-grpc-port",)

Fault = tuple[str, str]  # what is wrong, and the remedy


def param_advice(group: Group) -> Iterator[Problem]:
    rendered = start_params(group, {}) if group.ray_start_params else {}
    for key in group.ray_start_params:
        if fault := _key_fault(group, key, rendered[key]) or _value_fault(group, key, rendered[key]):
            path = f"rayStartParams.{bare_name(key)}"
            yield Code.START_PARAM.at(path, f"{fault[0]}, so `ray start` fails", fault[1])


def _key_fault(group: Group, key: str, value: str) -> Fault | None:
    if key.startswith("-") or "_" in bare_name(key):
        return "is not spelt as an option is", f"write {bare_name(key).lstrip('-').replace('_', '-')}"
    if value.lower() == "false" and key != "include-dashboard":  # it is left out
        return None
    if key in _HEAD_ONLY and isinstance(group, WorkerGroup):
        return "is only for the head", "remove it"
    meant = key not in (*_COMMON, *_ALIKE) and suggestion(key, _COMMON)
    if meant and abs(len(meant) - len(key)) <= 2:
        return "is not an option", f"did you mean {meant}?"
    return None


def _value_fault(group: Group, key: str, value: str) -> Fault | None:
    """What the shell would expand is not judged."""
    if re.search("[$`]", value) or value.lower() == "false":
        return None
    try:
        word, *rest = shlex.split(f"={value}")
    except ValueError:
        return "has a quote that is never closed", "close it"
    word = word[1:]
    if key in _WHOLE_NUMBERS and not re.fullmatch(r"[-+]?\d[\d_]*", word):
        return "is not a whole number", "write it with no unit or fraction"
    if key in ("resources", "system-config"):
        if rest or (given := _json_object(word)) is None:
            return (
                "is not JSON once the shell has split it and dropped its quotes",
                "put '...' around the JSON",
            )
        if key == "resources" and (name := next((name for name in _OWN_OPTION if name in given), None)):
            return f"counts {name}, which is not a custom resource", f"use {_OWN_OPTION[name]}"
    if rest and rest[0][:1] not in "-#;&|<>0123456789":  # people do append options, and shell text
        return "has a space, at which the shell splits it", "put '...' around it"
    if key == _STORE and re.fullmatch("[0-9]{1,30}", word):
        limit = group.ray_container.resources.limits.get("memory")
        if 0 < int(word) < _LEAST_STORE:
            return "is in bytes, and below Ray's least of 75 MiB", "raise it"
        if limit and int(word) > limit.units >= _LEAST_STORE:
            return f"is above the container's memory limit of {limit}", "lower it, or raise the limit"
    return None


def _json_object(text: str) -> dict[str, object] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
