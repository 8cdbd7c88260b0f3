"""Creating a group's missing replicas: how many in this pass, at which indices, and under which names."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import count, filterfalse, islice
from typing import Any

from ..._codec.kubernetes import POD
from ...model import CreatePod, Document, Pod
from ...model._evolve import maker
from ...model._frozen import Json
from ..draft import Draft
from ..names import generated
from . import deaths
from .group import Group
from .pass_state import MAX_CREATES, TURN, UNSEEN, is_taken, pass_state, unseen_names

_NEXT_TURN = timedelta(seconds=1)
_LONGEST_PREFIX = 58  # and five generated characters make a host name
_create_pod = maker(CreatePod)


def step_of(group: str) -> str:
    return f"create pods of {group}" if group else "create pods"


def forget_unseen(draft: Draft[Any], group: str) -> None:
    draft.notes.pop(UNSEEN + group, None)


def create(
    draft: Draft[Any],
    group: Group,
    missing: int,
    reason: str,
    pods: list[Pod],
    build: Callable[[], Json],
    needs: tuple[str, ...],
) -> None:
    step = step_of(group.name)
    if draft.hold_back(step) or not (batch := _allowance(draft, group, missing)):
        return
    held = {pod.index for pod in pods}
    indices = list(islice(filterfalse(held.__contains__, count()), batch))
    if skipped := sorted(
        (p.index, p.name)
        for p in pods
        if p.deletion_timestamp and p.index is not None and p.index < indices[-1]
    ):
        reason += f"; index {skipped[0][0]} is held by terminating pod {skipped[0][1]}"
        reason += f", and {len(skipped) - 1} more likewise" if len(skipped) > 1 else ""
    prefix, manifest = _manifest(draft, group, build())
    deaths.expect(draft, group.name, indices)
    for index, replica, host, name in _places(draft, group, prefix, indices, pods):
        draft.do(
            _create_pod(
                root=draft.ref,
                name=name,
                group=group.name,
                index=index,
                replica=replica,
                host=host,
                manifest=manifest,
                reason=reason,
                step=step,
                noun=group.wording.noun,
                needs=(*needs, step),  # after one refusal the rest would be refused too
            )
        )


def _allowance(draft: Draft[Any], group: Group, missing: int) -> int:
    """Whole replicas. When a pass runs out, the next one starts creating where it stopped."""
    state, most = pass_state(draft), draft.settings.max_creates_per_group
    room = (max(MAX_CREATES, most) - state.created) // group.hosts
    batch = min(missing, max(most // group.hosts, 1), max(room, 0 if state.created else 1))
    if not (batch or state.exhausted):
        state.exhausted, draft.notes[TURN] = True, group.name
    if state.turn is not None or state.exhausted:
        draft.wake_at(draft.now + _NEXT_TURN, "other groups have used this pass's creates")
        return 0
    state.created += batch * group.hosts
    return batch


def _manifest(draft: Draft[Any], group: Group, fields: Json) -> tuple[str, Document]:
    """The prefix of the pods' names, and what they share."""
    places, pod = draft.controller.places, draft.manifest(POD, "", fields)
    assert places is not None
    metadata, own = pod["metadata"], (places.index, places.replica, places.host, places.group)
    labels = {key: value for key, value in metadata.get("labels", {}).items() if key not in own}
    metadata["labels"] = {**labels, places.group: group.name} if group.name else labels
    stem = f"{draft.root.name}-{group.name}".lower()[: _LONGEST_PREFIX - 1].rstrip("-.")
    return (metadata.get("generateName") or f"{stem}-")[:_LONGEST_PREFIX], Document.of(pod)


def _places(
    draft: Draft[Any], group: Group, prefix: str, indices: list[int], pods: list[Pod]
) -> Iterator[tuple[int, str, int | None, str]]:
    """Index, replica name, host and pod name for each new pod.

    A pod that was never seen may yet hold its index, so that goes to no other name.
    """
    unseen = unseen_names(draft, group.name)
    used, spare = {*unseen, *(pod.replica for pod in pods if pod.replica)}, list[str]()
    holders: dict[str, list[str]] = {str(index): [] for index in indices} if unseen else {}
    for name, held in unseen.items():
        holders.get(held, spare).append(name)
    others = iter(spare)
    seed = f"{draft.root.uid}/{group.name}/{draft.now}"
    stem = (group.name or draft.root.name)[: _LONGEST_PREFIX - 1]

    def taken(name: str) -> bool:
        return name in used or is_taken(draft, name)

    for index in indices:
        replica, again = "", iter(holders.get(str(index)) or others)
        for host in range(group.hosts):
            name = next(again, "") or generated(prefix, f"{seed}/{index}/{host}", taken)
            if group.hosts > 1 and not replica:  # from its first host, so that a second try agrees
                replica = generated(f"{stem}-", name, taken)
                used.add(replica)
            used.add(name)
            yield index, replica, host if replica else None, name
