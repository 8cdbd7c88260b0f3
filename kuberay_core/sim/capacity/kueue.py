"""Kueue. It suspends a workload until its pod sets fit a quota, and gates the pods of an elastic one.

Only the pod sets come from the function under test. What is admitted and ungated follows Kueue's own rules.
"""

from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from rpds import HashTrieMap

from ...model import FrozenMap, Ref
from ...model.ray import keys
from ...ray.defaults import load
from ...ray.pods.requests import pod_requests
from .. import events, lengths
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.routes import Route
from .._kernel.shapes import whole
from .._kernel.supply import Queue
from .._kernel.values import Effect, Task
from .._user import chosen_root
from ..ray import lookups
from ..stored import EMPTY, Tree, condition, dig, finished, label, name_of, owner_of, phase, ref_of, uid_of
from .line import Line, Turn
from .needs import Amounts, added, amounts, priority_of, spelt

WHO = "kueue"
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"
_GATE = FrozenMap(name=keys.KUEUE_ELASTIC)
_KINDS = ("RayCluster", "RayJob", "RayService")


class Claim(NamedTuple):
    """What Kueue keeps as a Workload."""

    uid: str
    queue: Queue
    turn: Turn
    each: FrozenMap[str, Amounts]  # by pod set, what one pod requests
    asked: FrozenMap[str, int]
    granted: FrozenMap[str, int] | None = None  # None until it is admitted
    evicted: bool = False  # it keeps its quota until it has stopped
    admitted: datetime | None = None  # None too if it was before the world began

    def total(self, counts: Mapping[str, int] | None) -> Amounts:
        result: Amounts = ()
        for name, count in (counts or {}).items():
            result = added(result, self.each[name], count)
        return result

    @property
    def lacks(self) -> Amounts | None:
        """None unless it waits for quota."""
        if self.evicted or self.granted == self.asked:
            return None
        return added(self.total(self.asked), self.total(self.granted), -1)


class Account(NamedTuple):
    used: Amounts = ()
    waiting: Line = Line()
    holders: "HashTrieMap[Ref, None]" = HashTrieMap()


class KueueState(NamedTuple):
    claims: "HashTrieMap[Ref, Claim]" = HashTrieMap()
    accounts: "HashTrieMap[Queue, Account]" = HashTrieMap()


def is_present(sim: Context) -> bool:
    return sim.environment.kueue_quota is not None or bool(sim.environment.queues)


def _is_elastic(root: Tree) -> bool:
    return bool(dig(root, "metadata", "annotations", keys.KUEUE_ELASTIC) == "true")


def _root_of(sim: Context, obj: Tree | None) -> Tree | None:
    """The owner of a cluster carries its quota."""
    owner = obj and sim.objects.owner(obj, owner_of(obj))
    return owner if owner and ref_of(owner).kind in _KINDS else obj


@lru_cache(maxsize=16)
def _queue_of_pods(quota: int) -> Queue:
    return Queue(name="pods", quota={"pods": max(quota, 0)})


def _queue_of(sim: Context, root: Tree) -> Queue | None:
    if dig(root, "spec", "clusterSelector") or owner_of(root).get("kind") in _KINDS:
        return None
    name, quota = label(root, lookups.QUEUE), sim.environment.kueue_quota
    found = next((queue for queue in sim.environment.queues if queue.name == name), None)
    if found is None and quota is not None and _is_elastic(root):
        return _queue_of_pods(quota)
    return found


def _suspends(sim: Context, claim: Claim) -> bool:
    """The queue of `kueue_quota` only gates."""
    return claim.queue in sim.environment.queues


def has_yet_to_gate(sim: Context, pod: Tree) -> bool:
    """A real Kueue's webhook has the pod born with its gate."""
    if label(pod, keys.KUEUE_POD_SET):
        return False
    root = _root_of(sim, sim.objects.get(lookups.cluster_ref(pod)))
    return root is not None and _is_elastic(root) and _queue_of(sim, root) is not None


def _record(sim: Context, ref: Ref, new: Claim | None) -> None:
    claims, accounts = sim.state(KUEUE)
    old = claims.get(ref)
    if old == new:
        return
    for claim, times in ((old, -1), (new, 1)):
        if claim:
            used, waiting, holders = accounts.get(claim.queue, Account())
            stays = times > 0
            waiting = (
                waiting.joined(claim.lacks, claim.turn)
                if stays and claim.lacks is not None
                else waiting.without(ref)
            )
            holders = (
                holders.insert(ref, None) if stays and claim.granted is not None else holders.discard(ref)
            )
            account = Account(added(used, claim.total(claim.granted), times), waiting, holders)
            accounts = accounts.insert(claim.queue, account)
    sim.set_state(KUEUE, KueueState(claims.insert(ref, new) if new else claims.remove(ref), accounts))


def _priority(sim: Context, root: Tree) -> int:
    named = sim.objects.get(Ref("WorkloadPriorityClass", "", label(root, PRIORITY_CLASS)))
    head = dig(lookups.cluster_spec(root), "headGroupSpec", "template", "spec", default=EMPTY)
    return int(named.get("value", 0)) if named else priority_of(sim.objects, head)


def _is_active(root: Tree) -> bool:
    if root["kind"] == "RayJob":
        return dig(root, "status", "jobDeploymentStatus", default="") not in ("", "Suspended")
    return dig(root, "status", "state") == "ready" or condition(root, "Ready")


def _has_ended(root: Tree) -> bool:
    return dig(root, "status", "jobDeploymentStatus") in ("Complete", "Failed", "ValidationFailed")


def _assessed(sim: Context, root: Tree, queue: Queue, old: Claim | None) -> Claim | None:
    ref = ref_of(root)
    live = [cluster for cluster in lookups.clusters_of(sim.objects, root) if cluster is not root]
    workloads = sim.rules.pod_sets(load([root, *live], now=sim.now, settings=sim.rules.settings).only(ref))
    sets = [pod_set for workload in workloads for pod_set in workload.pod_sets]
    each = FrozenMap({s.name: amounts({**pod_requests(s.template.spec), "pods": 1}) for s in sets})
    asked = FrozenMap({pod_set.name: pod_set.count for pod_set in sets})
    if old is None:
        created = datetime.fromisoformat(root["metadata"]["creationTimestamp"])
        turn = Turn(-_priority(sim, root), created, sim.now, lengths.order_of(root), ref)
        claim = Claim(uid_of(root), queue, turn, each, asked)
        running = root.get("status") and not root["spec"].get("suspend") and _suspends(sim, claim)
        return claim._replace(granted=asked) if running else claim  # as a dump may have it
    if old.granted is None or (each, asked) == (old.each, old.asked):
        return old._replace(each=each, asked=asked)
    if not _suspends(sim, old) or (_is_elastic(root) and each == old.each):  # a slice; it shrinks at once
        granted = FrozenMap({name: min(count, old.granted.get(name, 0)) for name, count in asked.items()})
        return old._replace(each=each, asked=asked, granted=granted)
    return _evicted(sim, old, "its pod sets have changed")


def _evicted(sim: Context, claim: Claim, why: str) -> Claim:
    if not claim.evicted:
        sim.note(WHO, f"evicts {claim.turn.who.name}: {why}", claim.turn.who)
    return claim._replace(evicted=True)


def _follow(sim: Context, ref: Ref, *, edited: bool) -> None:
    """Bring the claim into line with its root, and then the root's `suspend` with the claim."""
    root, old = sim.objects.get(ref), sim.state(KUEUE).claims.get(ref)
    queue = _queue_of(sim, root) if root and not _has_ended(root) else None
    claim = old if root and old and (old.uid, old.queue) == (uid_of(root), queue) else None
    if root and queue:
        if claim and claim.evicted and root["spec"].get("suspend") and not _is_active(root):
            claim, edited = claim._replace(granted=None, evicted=False, admitted=None), True
        claim = _assessed(sim, root, queue, claim) if edited or claim is None else claim
    _record(sim, ref, claim)
    for changed in filter(None, (old, claim) if old != claim else ()):
        sim.later(Admit(detail=changed.queue.name))
    if root and claim:
        _enforce(sim, root, claim)


def _enforce(sim: Context, root: Tree, claim: Claim) -> None:
    stopped = claim.granted is None or claim.evicted
    if _suspends(sim, claim) and stopped != bool(root["spec"].get("suspend")):
        sim.patch(WHO, ref_of(root), {"spec": {"suspend": stopped}})
    if _is_elastic(root):
        sim.later(Ungate(ref_of(root)))


def shortfall(queue: Queue, used: Amounts, more: Amounts) -> dict[str, int]:
    taken, limits = dict(used), dict(amounts(queue.quota))
    over = ((name, taken.get(name, 0) + amount - limits.get(name, 0)) for name, amount in more if amount > 0)
    return {name: amount for name, amount in over if amount > 0 and name in queue.quota}


def why_not_admitted(state: KueueState, root: Ref) -> tuple[bool, str] | None:
    """Whether it never will be, and why it is not. None unless it waits for admission, or to grow."""
    claim = state.claims.get(root)
    if claim is None or claim.lacks is None:
        return None
    asked, queue = claim.total(claim.asked), claim.queue
    for name in shortfall(queue, (), asked) if claim.granted is None else ():
        amount = spelt(name, dict(asked)[name])
        return (
            True,
            f"it asks for {amount} of {name}, and the quota of queue {queue.name} is {queue.quota[name]}",
        )
    lacking = ", ".join(shortfall(queue, state.accounts[queue].used, claim.lacks))
    return (
        False,
        f"queue {queue.name} has too little {lacking} left"
        if lacking
        else f"others are ahead of it in queue {queue.name}",
    )


class Admit(Task):
    """One cycle of the queue that the detail names."""

    prompt = True

    def run(self, sim: Context) -> None:
        for queue, account in sorted(sim.state(KUEUE).accounts.items(), key=lambda entry: entry[0].name):
            if queue.name == self.detail:
                account.waiting.serve(_Cycle(sim, queue).attend)


class _Cycle:
    def __init__(self, sim: Context, queue: Queue) -> None:
        self.sim, self.queue, self.blocked = sim, queue, False

    def attend(self, ref: Ref) -> bool:
        sim, state = self.sim, self.sim.state(KUEUE)
        claim, account, root = state.claims[ref], state.accounts[self.queue], sim.objects.get(ref)
        if self.blocked or root is None or claim.lacks is None:
            return not self.blocked
        if shortfall(self.queue, account.used, claim.lacks):
            self.blocked = (self.queue.preempts and self._make_room(claim, account)) or self.queue.strict
            return False
        _record(sim, ref, claim := claim._replace(granted=claim.asked, admitted=sim.now))
        counts = ", ".join(f"{name} {count}" for name, count in claim.asked.items())
        sim.note(WHO, f"admits pod sets of {ref.name}: {counts}", ref)
        _enforce(sim, root, claim)
        return True

    def _make_room(self, claim: Claim, account: Account) -> bool:
        """Take holders until the claim fits, then spare those that it can. Returns whether that will do."""
        holders = [self.sim.state(KUEUE).claims[ref] for ref in account.holders]
        lesser = [other for other in holders if other.evicted or other.turn.lateness > claim.turn.lateness]
        used, victims = account.used, []
        for other in sorted(lesser, key=_expendability, reverse=True):
            lacking = shortfall(self.queue, used, claim.lacks or ())
            if lacking.keys() & dict(held := other.total(other.granted)).keys():
                used = added(used, held, -1)
                victims.append(other)
        if shortfall(self.queue, used, claim.lacks or ()):
            return False
        for victim in victims[::-1]:
            if not shortfall(
                self.queue, kept := added(used, victim.total(victim.granted)), claim.lacks or ()
            ):
                used = kept
                victims.remove(victim)
        for victim in victims:
            _evict(self.sim, victim, f"{claim.turn.who.name} has a higher priority")
        return True


def _expendability(claim: Claim) -> tuple[bool, int, datetime, Turn]:
    """The evicted go first, then the lowest priority, then the last to be admitted."""
    return claim.evicted, claim.turn.lateness, claim.admitted or claim.turn.created, claim.turn


def _evict(sim: Context, claim: Claim, why: str) -> None:
    _record(sim, claim.turn.who, _evicted(sim, claim, why))
    _follow(sim, claim.turn.who, edited=False)


class Ungate(Task):
    """Gate the new pods. Then, in each set, ungate by name as many as its grant has room for."""

    prompt = True

    def run(self, sim: Context) -> None:
        root, claim = sim.objects.get(self.target), sim.state(KUEUE).claims.get(self.target)
        if root is None or claim is None:
            return
        clusters = lookups.clusters_of(sim.objects, root)
        pods = [p for c in clusters for p in lookups.pods(sim.objects, *ref_of(c)[1:]) if not finished(p)]
        pods = [pod for pod in pods if owner_of(pod).get("kind") in (None, "RayCluster")]  # not a look-alike
        pods = [_gated(sim, pod) for pod in sorted(pods, key=name_of)]
        room = dict({} if claim.evicted else claim.granted or {})
        for pod in sorted(pods, key=lambda pod: _GATE in pod["spec"].get("schedulingGates", ())):
            pod_set, gates = label(pod, keys.KUEUE_POD_SET), pod["spec"].get("schedulingGates", ())
            room[pod_set] = room.get(pod_set, 0) - 1
            if _GATE in gates and room[pod_set] >= 0:
                rest = [gate for gate in gates if gate != _GATE]
                sim.patch(WHO, ref_of(pod), {"spec": {"schedulingGates": rest or None}})


def _gated(sim: Context, pod: Tree) -> Tree:
    if label(pod, keys.KUEUE_POD_SET):
        return pod
    pod_set = "head" if lookups.is_head(pod) else label(pod, keys.GROUP).lower()
    gates = [gate for gate in pod["spec"].get("schedulingGates", ()) if gate != _GATE]
    unbound = phase(pod) == "Pending" and not pod["spec"].get("nodeName")
    spec = {"spec": {"schedulingGates": [*gates, _GATE]}} if unbound else {}
    sim.patch(WHO, ref_of(pod), {"metadata": {"labels": {keys.KUEUE_POD_SET: pod_set}}, **spec})
    return sim.objects.get(ref_of(pod)) or pod


def _notice_pod(sim: Context, change: Effect) -> None:
    if is_present(sim) and not (change.before and change.after and not finished(change.after)):
        root = _root_of(sim, sim.objects.get(lookups.cluster_ref(change.latest)))
        if root and _is_elastic(root):
            sim.later(Ungate(ref_of(root)))


def _notice_root(sim: Context, change: Effect) -> None:
    """It acts at once, as a webhook does, so the controller never sees a new workload unsuspended."""
    if not is_present(sim):
        return
    root = _root_of(sim, change.after)
    edited = change.actor != WHO and dig(change.before, "spec") is not dig(change.after, "spec")
    if root is change.after:
        _follow(sim, change.target, edited=edited)
    elif root and edited and _is_elastic(root):
        _follow(sim, ref_of(root), edited=True)


def _evict_on_request(sim: Context, event: events.EvictWorkload) -> bool:
    root = chosen_root(sim, event)
    claim = sim.state(KUEUE).claims.get(ref_of(root)) if root else None
    if claim is None or claim.granted is None or not _suspends(sim, claim):
        return False
    _evict(sim, claim, "its quota is reclaimed")
    return True


KUEUE = Actor(
    "Kueue",
    KueueState(),
    wakes_on={"Pod": _notice_pod, **dict.fromkeys(_KINDS, _notice_root)},
    handles={events.EvictWorkload: _evict_on_request},
    routes=[
        Route("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
    ],
    shapes={"WorkloadPriorityClass": {"value": whole}},
)
