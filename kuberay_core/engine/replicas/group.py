"""What is asked of one group of replicas, and how its pods sort out against that."""

from collections.abc import Callable, Iterable, Sequence, Set
from datetime import timedelta
from math import inf
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import attrs

from ...model import DeletionCause, Pod
from ...model._pod import RUNNING
from ..draft import Draft
from ..expectations import TIMEOUT
from ..ledger import CLOCK_SKEW
from ..wording import counted

Replica: TypeAlias = Sequence[Pod]
by_name = attrgetter("name")


@attrs.frozen(kw_only=True)
class Wording:
    """What reasons and Events call things."""

    noun: str = "Pod"  # as in the Event CreatedPod
    pod: str = "pod"
    named_by: str = "the spec"
    remark: str = ""  # on the wanted count


class Group(NamedTuple):
    name: str
    wanted: int
    hosts: int
    named: Set[str]
    why_dead: Callable[[Pod], str]
    wording: Wording

    def tally(self, have: int) -> str:
        subject = f"group {self.name}" if self.name else "it"
        noun = self.wording.pod if self.hosts == 1 else "replica"
        return f"{subject} has {counted(have, noun)}, wants {self.wanted}{self.wording.remark}"


class Doomed(NamedTuple):
    replica: Replica
    cause: DeletionCause
    reason: str


class Sorted(NamedTuple):
    members: list[Replica]  # these count
    doomed: list[Doomed]
    spare: list[Pod]  # unlabelled hosts, too few to make a replica


def sort_out(draft: Draft[Any], group: Group, live: Iterable[Pod], leaving: Iterable[Pod]) -> Sorted:
    """Another controller's hosts may carry no replica labels. They count in sets, and are judged alone."""
    replicas: dict[tuple[str, str], list[Pod]] = {}
    for pod in live:
        replicas.setdefault((pod.replica, "" if pod.replica else pod.name), []).append(pod)
    broken = {pod.replica for pod in leaving if pod.replica}
    members: list[Replica] = []
    doomed: list[Doomed] = []
    loose: list[Pod] = []
    for key in sorted(replicas):  # `live` is in no order, and a waiting replica leaves a trace
        replica = replicas[key]
        if verdict := _dead_or_named(group, replica):
            doomed.append(verdict)
        elif group.hosts > 1 and unlabelled(replica[0]):
            loose += replica
        elif fault := _wrong_shape(draft, group, replica, broken):
            doomed.append(Doomed(replica, DeletionCause.MISSHAPEN, fault))
        else:
            members.append(replica)
    loose.sort(key=lambda pod: not pod.ready)
    whole = len(loose) - len(loose) % group.hosts
    members += (loose[start : start + group.hosts] for start in range(0, whole, group.hosts))
    return Sorted(members, doomed, loose[whole:])


def unlabelled(pod: Pod) -> bool:
    """Every pod that we build has an index."""
    return pod.index is None and not pod.replica


def scale_down_order(replica: Replica) -> tuple[bool, float, str]:
    """Not ready first, then the highest index, then by name. A replica with no index counts as highest."""
    first = replica[0]
    ready = first.readiness == "True" and first.phase == RUNNING
    if len(replica) > 1:
        first, ready = min(replica, key=by_name), all(pod.ready for pod in replica)
    return ready, -inf if first.index is None else -first.index, first.name


def _dead_or_named(group: Group, replica: Replica) -> Doomed | None:
    if dead := list(filter(group.why_dead, replica)):
        return Doomed(replica, DeletionCause.UNHEALTHY, group.why_dead(min(dead, key=by_name)))
    if group.named and (chosen := [pod.name for pod in replica if pod.name in group.named]):
        return Doomed(replica, DeletionCause.NAMED, f"{group.wording.named_by} names {min(chosen)}")
    return None


def _wrong_shape(draft: Draft[Any], group: Group, replica: Replica, broken: Set[str]) -> str:
    name, hosts = replica[0].replica, group.hosts
    if name in broken:
        return f"another host of replica {name} is terminating"
    if bool(name) != (hosts > 1) or len(replica) > hosts:
        return f"it was not built for replicas of {counted(hosts, 'host')}"
    return _missing_hosts(draft, group, replica) if hosts > 1 else ""


def _missing_hosts(draft: Draft[Any], group: Group, replica: Replica) -> str:
    """A young, partial replica gets time: the cache may lack its hosts, and under a quota it would churn."""
    whole = len(replica) == group.hosts
    started = replica[0].ready or any(pod.ready for pod in replica)
    if whole and started:
        return ""
    fault = "" if whole else f"replica {replica[0].replica} has {len(replica)} of its {group.hosts} hosts"
    born = max((pod.created for pod in replica if pod.created), default=None)
    if born is None or draft.now - born > TIMEOUT + (timedelta(0) if started else CLOCK_SKEW):
        return fault
    # Noted while it is whole too, so that a host which goes later does not start the time afresh.
    until = draft.by_our_clock(born, foreign=not started) + TIMEOUT
    if whole or draft.now > until:
        return fault
    draft.wait(min(replica, key=by_name).ref, "create", fault, group.name, born, until)
    return ""
