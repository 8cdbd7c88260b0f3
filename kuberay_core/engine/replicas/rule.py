"""Keeping a group at its wanted number of indexed replicas. One pod is the case of a replica of one host.

The invariant: a terminating pod is never counted and never deleted again, so it cannot freeze its
group, but it keeps its replica index until it is gone, so no index is ever shared.

A group deletes or creates in one pass, never both, and a replica that is leaving gets a while to hand
its index to its replacement. That keeps indices dense.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import nsmallest
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from ...model import DeletionCause, InputError, Pod
from ...model._frozen import Json
from ...model._memory import NOTHING
from ...model._pod import FINISHED
from ..draft import Draft
from ..writer import delete_pod_step
from . import creation, deaths, leaving
from .group import Doomed, Group, Sorted, Wording, by_name, scale_down_order, sort_out
from .pass_state import pass_state

_PLAIN = Wording()
_is_ready = attrgetter("ready")


class ReplicaCount(NamedTuple):
    """As the snapshot shows them, less those that are dead, named, misshapen or terminating."""

    have: int
    ready: int


def why_finished(pod: Pod) -> str:
    return f"the pod has {pod.phase.lower()}" if pod.phase in FINISHED else ""


def keep_replicas(
    draft: Draft[Any],
    pods: Iterable[Pod],
    *,
    wanted: int,
    build: Callable[[], Json],
    group: str = "",
    hosts: int = 1,
    named: Collection[str] = frozenset(),
    why_dead: Callable[[Pod], str] = why_finished,
    remove_surplus: bool = True,
    needs: tuple[str, ...] | None = (),
    wording: Wording = _PLAIN,
    well: Sequence[Pod] = (),
) -> ReplicaCount:
    """Create and delete pods until `group` has `wanted` replicas, each of `hosts` pods.

    `pods` include the terminating ones; those of other groups are passed over. `build` gives the pod that
    all of the group start from. Its name, owner and the labels of the controller's `places` are filled in.
    A replica goes if one of its pods is `named`, or if `why_dead` says why one will never work again.
    `needs` are the steps that a new pod depends on, or None if none may be created.
    `well` are more pods of the group, which you know to be ready, alive and without a replica's name.
    """
    if hosts != 1 or wanted < 0 or not (places := draft.controller.places) or (group and not places.group):
        _check(draft, group, wanted, hosts)
    chosen = named if isinstance(named, frozenset) else frozenset(named)
    ready: list[Pod] = []  # nearly every pod is in one of these two: alone in its replica, and staying
    unready: list[Pod] = []
    others: list[Pod] = []
    going: list[Pod] = []
    several = hosts > 1
    if several or chosen:
        pods, well = chain(pods, well), ()
    for pod in pods:
        if pod.group != group:
            continue
        if pod.deletion_timestamp is not None:
            going.append(pod)
        elif several or pod.replica or why_dead(pod) or (chosen and pod.name in chosen):
            others.append(pod)
        elif pod.readiness == "True":
            ready.append(pod)
        else:
            unready.append(pod)
    if len(well) + len(ready) == wanted and not (unready or others or going) and draft.memory is NOTHING:
        return ReplicaCount(wanted, wanted)

    well = [*well, *ready] if ready else well
    asked, state = Group(group, wanted, hosts, chosen, why_dead, wording), pass_state(draft)
    state.reach(group)
    going.sort(key=by_name)
    leaving.name_terminating(draft, going)
    blocked = group in state.blocked
    deaths.observe(draft, group, unready + others, filter(why_dead, others), blocked=blocked, well=well)
    found = sort_out(draft, asked, others, going)
    have = len(well) + len(unready) + len(found.members)
    count = ReplicaCount(have, len(well) + sum(all(map(_is_ready, r)) for r in found.members))
    if blocked:  # the cache is behind our own writes
        keep_failures(draft, group, chain(well, unready, others))
        return count

    if remove_surplus and (have > wanted or not wanted):
        found.doomed.extend(_surplus(asked, well, unready, found))
    deleting = _delete(draft, asked, found.doomed)
    short = have < wanted or any(len(replica) < hosts for replica in found.members)
    if short and needs is not None:  # a create that may not be tried again is no longer failing
        draft.keep_failure(creation.step_of(group))  # it has not recovered, so its back-off keeps growing
    if have >= wanted:
        creation.forget_unseen(draft, group)
    elif needs is not None and not deleting:
        every = [*well, *unready, *others, *going]
        missing = wanted - have - leaving.handing_over(draft, asked, wanted - have, going, every)
        if missing > 0 and not deaths.delays(draft, group):
            creation.create(draft, asked, missing, asked.tally(have), every, build, needs)
    return count


def keep_failures(draft: Draft[Any], group: str, pods: Iterable[Pod]) -> None:
    """A group that is skipped has not recovered, so its failures stay on record."""
    if draft.memory.backoffs:
        draft.keep_failure(creation.step_of(group))
        for pod in sorted(pods, key=by_name):
            draft.keep_failure(delete_pod_step(pod))


def _check(draft: Draft[Any], group: str, wanted: int, hosts: int) -> None:
    places, who = draft.controller.places, f"the controller of {draft.controller.kind.name}"
    if wanted < 0 or hosts < 1:
        raise InputError(f"keep_replicas: expected wanted >= 0 and hosts >= 1, got {wanted} and {hosts}")
    if places is None:
        raise InputError(f"keep_replicas: {who} needs places=PlaceLabels(index=...)")
    if group and not places.group:
        raise InputError(f"keep_replicas: for groups, the `places` of {who} need a `group` label")
    if hosts > 1 and not (places.replica and places.host):
        raise InputError(f"keep_replicas: for hosts, the `places` of {who} need `replica` and `host` labels")


def _surplus(group: Group, well: Sequence[Pod], unready: list[Pod], found: Sorted) -> list[Doomed]:
    have = len(well) + len(unready) + len(found.members)
    extra = nsmallest(have - group.wanted, chain(zip(chain(well, unready)), found.members), scale_down_order)
    reason = group.tally(have)
    return [Doomed(replica, DeletionCause.SURPLUS, reason) for replica in (*extra, found.spare) if replica]


def _delete(draft: Draft[Any], group: Group, doomed: list[Doomed]) -> bool:
    """Returns whether any delete is a first attempt: a refused one backs off alone."""
    steps = [
        draft.delete_pod(pod, reason, cause, noun=group.wording.noun)
        for replica, cause, reason in sorted(doomed, key=lambda entry: scale_down_order(entry.replica))
        for pod in sorted(replica, key=by_name)
    ]
    return any(draft.last_failure(step) is None for step in steps)
