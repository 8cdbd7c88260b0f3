"""The `ray start` command line. Its parameters are shell text by contract, so none is quoted."""

import json
import re
from collections.abc import Mapping, Sequence

from ...model import InputError, Quantity
from ...model._frozen import Json
from ...model.ray.cluster import Group
from ..manifests import is_gpu

_TAKES_BOOLEAN_VALUE = ("log-color", "include-dashboard", "include-log-monitor")
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_ACCELERATORS = {"aws.amazon.com/neuroncore": "neuron_cores", "google.com/tpu": "TPU"}


def start_params(group: Group, defaults: Mapping[str, str]) -> dict[str, str]:
    params = {
        "metrics-export-port": "8080",
        "dashboard-agent-listen-port": "52365",
        **defaults,
        **group.ray_start_params,
        **_declared_resources(group.resources),
        "block": "true",
    }
    if group.labels:
        params["labels"] = ",".join(f"{key}={value}" for key, value in sorted(group.labels.items()))
    resources = group.ray_container.resources
    if cpu := resources.limits.get("cpu") or resources.requests.get("cpu"):
        params.setdefault("num-cpus", str(cpu.units))
    if memory := resources.limits.get("memory"):
        params.setdefault("memory", str(memory.units))
    _add_accelerators(params, {name: limit for name, limit in sorted(resources.limits.items()) if limit})
    return params


def render(params: Mapping[str, str], *, head: bool) -> str:
    flags = []
    for key, value in sorted(params.items()):
        if key in _TAKES_BOOLEAN_VALUE or value.lower() not in ("true", "false"):
            flags.append(f" --{key}={value} ")
        elif value.lower() == "true":
            flags.append(f" --{key} ")
    return ("ray start --head " if head else "ray start ") + "".join(flags)


def after_own_command(own: Sequence[str], script: str) -> list[str]:
    """The shell's arguments: the container's own command and then, if that succeeded, `script`.

    The command is shell text, unless it calls a shell with `-c`, whose script is one word.
    """
    position = _script_position(own)
    if not own or position == len(own):  # a bare `sh -c` has nothing to run
        return [script]
    # Not `&&`, which a trailing comment or newline would break, and which would turn `set -e` off.
    guarded = f'\nown_status=$?; [ "$own_status" = 0 ] || exit "$own_status"\n{script}'
    return [f'"$@"{guarded}', "bash", *own] if position else [" ".join(own) + guarded]


def _script_position(words: Sequence[str]) -> int | None:
    """Where the script of a `sh -c` is, which may be past the end."""
    shell = False
    for position, word in enumerate(words):
        if not re.fullmatch(r"[-\w./=]+", word):  # shell text, or the script
            return None
        if shell and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return position + (2 if "--" in words[position + 1 : position + 2] else 1)
        shell |= word.rpartition("/")[2] in _SHELLS
    return None


def _declared_resources(declared: Mapping[str, str]) -> dict[str, str]:
    params: dict[str, str] = {}
    custom: Json = {}
    for name, text in sorted(declared.items()):  # of several GPU names, the first in order counts
        try:
            amount = Quantity.parse(text)
        except InputError:
            continue
        lower = name.lower()
        if param := "num-gpus" if is_gpu(lower) else {"cpu": "num-cpus", "memory": "memory"}.get(lower):
            params.setdefault(param, str(amount.units))
        else:
            custom[name] = amount.nanos / 10**9
    return {**params, "resources": _resources_param(custom)} if custom else params


def _add_accelerators(params: dict[str, str], limits: Mapping[str, Quantity]) -> None:
    if gpus := next((limit for name, limit in limits.items() if is_gpu(name)), None):
        params.setdefault("num-gpus", str(gpus.units))
    custom = _parse_resources_param(params.get("resources", "{}"))
    if custom is None:
        return
    found = next((name for name in _ACCELERATORS if name in limits), None)
    if found and custom.keys().isdisjoint(_ACCELERATORS.values()):
        params["resources"] = _resources_param({**custom, _ACCELERATORS[found]: limits[found].nanos / 10**9})


def _parse_resources_param(text: str) -> Json | None:
    try:
        parsed = json.loads(text.strip(" '\"`"), parse_int=float)
    except (ValueError, RecursionError):
        return None
    if parsed is None:
        return {}
    if isinstance(parsed, dict) and all(value is None or type(value) is float for value in parsed.values()):
        return {name: value or 0.0 for name, value in parsed.items()}
    return None


def _resources_param(amounts: Mapping[str, float]) -> str:
    numbers = {name: int(amount) if amount.is_integer() else amount for name, amount in amounts.items()}
    text = json.dumps(numbers, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    for character in "<>&'\u2028\u2029":  # an apostrophe would end the shell's quotes
        text = text.replace(character, f"\\u{ord(character):04x}")
    return f"'{text}'"
