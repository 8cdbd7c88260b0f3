"""Ray's tasks on Ray's nodes, and which group suits those that wait. Amounts are thousandths."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeAlias

from ...model import InputError, Quantity
from ..stored import EMPTY, Tree, dig

Shape: TypeAlias = tuple[tuple[str, int], ...]  # of a task or a node, by Ray's names for resources
Load: TypeAlias = tuple[tuple[Shape, int], ...]  # how many tasks of each shape a node runs
_PARAMETERS = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory"}


def task_shape(resources: Mapping[str, Quantity]) -> Shape:
    return tuple(sorted((name, amount.millis) for name, amount in resources.items() if amount))


def node_shape(group: Tree) -> Shape:
    """Raises `InputError` where the real autoscaler's configuration fails."""
    container, parameters = (
        (dig(group, "template", "spec", "containers") or [EMPTY])[0],
        group.get("rayStartParams", EMPTY),
    )
    found: dict[str, str] = {}
    for side in ("requests", "limits"):
        given = dig(container, "resources", side, default=EMPTY)
        gpus = [amount for name, amount in given.items() if name.endswith("gpu") and Quantity.parse(amount)]
        offers = {"CPU": given.get("cpu"), "memory": given.get("memory"), "GPU": next(iter(gpus), None)}
        found |= {name: amount for name, amount in offers.items() if amount is not None}
    with suppress(ValueError, TypeError):  # JSON, quoted for a shell
        found |= json.loads(parameters.get("resources", "").strip("'\"").replace("\\", ""))
    found |= {name: parameters[key] for name, key in _PARAMETERS.items() if key in parameters}
    found |= group.get("resources", EMPTY)
    if "CPU" not in found:
        raise InputError(f"group {group.get('groupName', 'head')} does not say how many CPUs it has")
    whole = {str(name): Quantity.parse(amount).units * 1000 for name, amount in found.items()}
    return tuple(sorted((name, amount) for name, amount in whole.items() if amount > 0))


def _used(load: Load) -> Counter[str]:
    used = Counter[str]()
    for shape, count in load:
        used.update({name: amount * count for name, amount in shape})
    return used


def taken_by(node: Shape, load: Load, waiting: Mapping[Shape, int]) -> Load:
    """The waiting tasks that a node with this load can start, the most demanding first."""
    free, taken = Counter(dict(node)), []
    free.subtract(_used(load))
    for shape in sorted(
        waiting, key=lambda shape: (len(shape), sum(dict(shape).values()), shape), reverse=True
    ):
        if (count := min(waiting[shape], *(free[name] // amount for name, amount in shape))) > 0:
            taken.append((shape, count))
            free.subtract({name: amount * count for name, amount in shape})
    return tuple(taken)


def score(node: Shape, load: Load) -> tuple[bool, int, float, float]:
    """Of a new node that would take this load. The highest wins."""
    used, offered = _used(load), dict(node)
    fullness = [total * (used[name] / total) ** 3 for name, total in node]
    return "GPU" in used or "GPU" not in offered, len(used), min(fullness), sum(fullness) / len(fullness)
