"""Which scheduling-gated pods an admitted count lets through."""

from collections.abc import Iterable, Mapping

import attrs

from ...model import Pod
from ...model.ray.keys import KUEUE_ELASTIC


@attrs.frozen(kw_only=True)
class Ungating:
    """The decision for one pod set. Each field lists pod names."""

    pod_set: str
    ungate: tuple[str, ...]
    still_gated: tuple[str, ...]
    room_held_by: tuple[str, ...]  # terminating pods that take up room which a gated pod is waiting for


def pods_to_ungate(
    pods: Iterable[Pod], granted: Mapping[str, int], *, workload: str | None = None
) -> tuple[Ungating, ...]:
    """As Kueue does: first by name, while the pods without the gate are fewer than the set was granted.

    With `workload`, only the pods of that chain of workload slices are looked at.
    """
    by_set: dict[str, list[Pod]] = {}
    for pod in pods:
        if pod.pod_set and not pod.finished and workload in (None, pod.workload):
            by_set.setdefault(pod.pod_set, []).append(pod)
    decisions = []
    for name, members in sorted(by_set.items()):
        gated = sorted(pod.name for pod in members if KUEUE_ELASTIC in pod.gates)
        room = max(granted.get(name, 0) - (len(members) - len(gated)), 0)
        admitted = {*gated[:room], *(pod.name for pod in members if KUEUE_ELASTIC not in pod.gates)}
        holders = sorted(pod.name for pod in members if pod.terminating and pod.name in admitted)
        decisions.append(
            Ungating(
                pod_set=name,
                ungate=tuple(gated[:room]),
                still_gated=tuple(gated[room:]),
                room_held_by=tuple(holders) if gated[room:] else (),
            )
        )
    return tuple(decisions)
