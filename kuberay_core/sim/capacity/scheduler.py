"""The scheduler. It serves by priority and then by arrival, and passes over what does not fit.

A world with no Node has a pool that grows at once: each pod gets a node to itself, and no account is kept.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

import attrs
from rpds import HashTrieMap

from ...model import Ref
from ...model.ray import keys
from .. import events, lengths
from .._kernel.actor import ANY_KIND, Actor, Gang
from .._kernel.context import Context
from .._kernel.objects import Index
from .._kernel.shapes import CONDITIONS, flag, whole
from .._kernel.values import Effect, Task
from ..ray import lookups
from ..stored import Tree, dig, finished, label, node_of, owner_of, phase, ref_of, terminating
from . import kueue, needs
from .fleet import Fleet, Machine, Site, tenant_of
from .line import Line, Turn
from .no_room import NO_ROOM, freed_by
from .units import Attempt, Unit, attempt

WHO = "scheduler"
_AT_ONCE, _INSTANT = timedelta(0), timedelta(microseconds=1)
_ANY_NODE = ""  # under `capacity`, all the nodes count as one with this name


class SchedulerState(NamedTuple):
    fleet: Fleet | None = None  # None while room is no object
    waiting: Line = Line()
    declared: "HashTrieMap[Ref, Tree]" = HashTrieMap()  # for each gang with unbound pods, one of its pods


@attrs.frozen(kw_only=True)
class OutOfRoom(events.Event):
    """Some pods have been tried, and wait."""


def _key_of(pod: Tree) -> Ref:
    return lookups.cluster_ref(pod) if label(pod, keys.CLUSTER) else ref_of(pod)


def schedulable(pod: Tree) -> bool:
    spec = pod["spec"]
    return (
        not (spec.get("nodeName") or spec.get("schedulingGates") or terminating(pod))
        and phase(pod) == "Pending"
    )


def _key_if_schedulable(pod: Tree) -> tuple[Ref, ...]:
    return (_key_of(pod),) if schedulable(pod) else ()


_SCHEDULABLE = Index("pods that could be bound, by cluster", "Pod", _key_if_schedulable)


def _gang_of(sim: Context, pod: Tree) -> Gang | None:
    for gangs in sim.rules.wiring.gangs:
        if gang := gangs(sim, pod):
            return gang
    return None


def unit_at(sim: Context, key: Ref) -> Unit:
    declared = sim.state(SCHEDULER).declared
    if gang := key in declared and _gang_of(sim, declared[key]):
        members = gang.members()
        pods, size = _ready_to_place(sim, list(filter(schedulable, members))), gang.size
        if size is None:
            return Unit(pods, held=f"{key} does not exist")
    else:
        pods = _ready_to_place(sim, sim.objects.find(_SCHEDULABLE, key))
        pods = [pod for pod in pods if not _gang_of(sim, pod)] if declared else pods
        cluster = sim.objects.get(key) if key.kind == "RayCluster" else None
        if sim.environment.scheduler != "gang" or not cluster or not pods:
            return Unit(pods)
        members = lookups.pods(sim.objects, *key[1:])
        size = 1 + lookups.workers_asked_for(cluster["spec"], at_first=True)
    short = max(size - sum(bool(node_of(p)) and not finished(p) and not terminating(p) for p in members), 0)
    lacking = f"its gang needs {size} pods, and has {size - short + len(pods)}" if short > len(pods) else ""
    return Unit(pods, short, gang=True, held=lacking)


def _ready_to_place(sim: Context, pods: list[Tree]) -> list[Tree]:
    if (no_room := sim.state(NO_ROOM)) and sim.state(SCHEDULER).fleet is None:
        pods = [pod for pod in pods if ref_of(pod) not in no_room]
    if kueue.is_present(sim):
        pods = [pod for pod in pods if not kueue.has_yet_to_gate(sim, pod)]
    return sorted(pods, key=lambda pod: not lookups.is_head(pod))


def _file(sim: Context, key: Ref, unit: Unit) -> None:
    """Keep the unit in line for exactly as long as it has pods."""
    fleet, waiting, declared = sim.state(SCHEDULER)
    if unit.pods:
        priority = max(needs.priority_of(sim.objects, pod["spec"]) for pod in unit.pods)
        created = datetime.fromisoformat(min(pod["metadata"]["creationTimestamp"] for pod in unit.pods))
        cluster = sim.objects.get(lookups.cluster_ref(unit.pods[0]))
        order = lengths.order_of(cluster and sim.objects.owner(cluster, owner_of(cluster)))
        waiting = waiting.joined(unit.lane, Turn(-priority, created, sim.now, order, key))
    else:
        waiting, declared = waiting.without(key), declared.discard(key)
    sim.set_state(SCHEDULER, SchedulerState(fleet, waiting, declared))


def _bind(sim: Context, pod: Tree, node: str) -> None:
    sim.bind(WHO, pod, node or f"node-{sim.serial}")


def _say_why(sim: Context, unit: Unit, tried: Attempt | None) -> None:
    refusals = tried.refusals if tried else {}
    for pod in unit.pods:
        if tried and ref_of(pod) in tried.placed:
            continue
        message = unit.held or refusals.get(needs.needs_of(pod["spec"])) or next(iter(refusals.values()))
        said = (
            c.get("message") for c in pod["status"].get("conditions", ()) if c.get("type") == "PodScheduled"
        )
        if message not in said:
            unplaced = {
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": message,
            }
            sim.patch_status(WHO, ref_of(pod), {"conditions": [unplaced]})


class Schedule(Task):
    """A unit has changed."""

    prompt = True

    def run(self, sim: Context) -> None:
        unit, (fleet, waiting, declared) = unit_at(sim, self.target), sim.state(SCHEDULER)
        if unit.held:
            _say_why(sim, unit, None)
        elif fleet is None:
            for pod in unit.pods:
                _bind(sim, pod, _ANY_NODE)
            unit = Unit([])
        elif unit.pods:  # whoever else has come at this instant may be ahead of it
            sim.later(ServeWaiting(), _AT_ONCE)
            sim.later(TellWaiting(self.target), _INSTANT)
        if unit.pods or waiting.places or declared:
            _file(sim, self.target, unit)


class ServeWaiting(Task):
    prompt = True

    def run(self, sim: Context) -> None:
        fleet, waiting, _ = sim.state(SCHEDULER)
        if fleet is not None:
            waiting.serve(_Round(sim, fleet).attend)
            if sim.state(SCHEDULER).waiting.places:
                sim.signal(OutOfRoom())


class TellWaiting(Task):
    """A round tries only the first of each lane. This gives a newcomer its reason."""

    prompt = True

    def run(self, sim: Context) -> None:
        fleet, waiting, _ = sim.state(SCHEDULER)
        if fleet is not None and self.target in waiting.places:
            unit = unit_at(sim, self.target)
            tried = None if unit.held else attempt(fleet, unit, pack=sim.environment.placement == "pack")
            if tried and tried.placed:
                unit = Unit(unit.pods, held="the room that it needs is promised to a gang ahead of it")
            _say_why(sim, unit, None if unit.held else tried)


class BreakPromise(Task):
    """A pod whose room is promised to a gang counts as stuck from now on."""

    def run(self, sim: Context) -> None:
        sim.later(ServeWaiting(), _AT_ONCE)


class _Round:
    """As in KAI, a gang that will fit once the releasing pods have gone is promised that room."""

    def __init__(self, sim: Context, fleet: Fleet) -> None:
        self.sim, self.fleet, self.pack = sim, fleet, sim.environment.placement == "pack"
        self.releasing = fleet.leaving
        self.soon: Fleet | None = None  # without the releasing pods, and with the promises

    def attend(self, key: Ref) -> bool:
        """Returns whether the next unit with the same needs stands a chance."""
        sim, unit = self.sim, unit_at(self.sim, key)
        if unit.held or not unit.pods:
            _file(sim, key, unit)
            return not unit.held
        tried = attempt(self.fleet, unit, pack=self.pack)
        self.fleet = tried.fleet
        for pod in unit.pods:
            if tenant := tried.placed.get(ref_of(pod)):
                _bind(sim, pod, tenant.node)
                self.soon = self.soon and self.soon.with_tenant(ref_of(pod), tenant)
        _say_why(sim, unit, tried)
        if tried.placed:
            _file(sim, key, unit_at(sim, key) if tried.refusals else Unit([]))
            return True
        return (unit.gang and self._promise(unit)) or tried.repelled

    def _promise(self, unit: Unit) -> bool:
        if not self.releasing:
            return False
        self.soon = self.soon or self._once_released()
        self.soon, placed, *_ = attempt(self.soon, unit, pack=self.pack)
        for node in {tenant.node for tenant in placed.values()}:
            site, later = self.fleet.site(node), dict(self.soon.site(node).used)
            used = {**later, **{name: max(amount, later.get(name, 0)) for name, amount in site.used}}
            self.fleet = self.fleet.with_site(node, site._replace(used=tuple(sorted(used.items()))))
        return bool(placed)

    def _once_released(self) -> Fleet:
        sim, fleet = self.sim, self.fleet
        for pod in filter(None, map(sim.objects.get, self.releasing)):
            stuck_at = datetime.fromisoformat(pod["metadata"]["deletionTimestamp"]) + stuck_threshold(sim)
            if phase(pod) != "Running" or sim.now <= stuck_at:
                fleet = fleet.with_tenant(ref_of(pod), None)
            if phase(pod) == "Running" and sim.now <= stuck_at:
                sim.later(BreakPromise(), stuck_at - sim.now + _INSTANT)
        return fleet


def stuck_threshold(sim: Context) -> timedelta:
    return sim.rules.settings.stuck_threshold or timedelta(minutes=2)


# Changes


def _housed(fleet: Fleet, ref: Ref, pod: Tree | None) -> Fleet:
    tenant = tenant_of(pod)
    return fleet.with_tenant(
        ref, tenant._replace(node=_ANY_NODE) if tenant and _ANY_NODE in fleet.sites else tenant
    )


def _keep_account(sim: Context, fleet: Fleet) -> None:
    for pod in sim.objects.of_kind("Pod"):
        fleet = _housed(fleet, ref_of(pod), pod)
    sim.set_state(SCHEDULER, sim.state(SCHEDULER)._replace(fleet=fleet))


def _begin(sim: Context) -> None:
    if sim.environment.pools:
        _keep_account(sim, Fleet())
    elif (capacity := sim.environment.capacity) is not None:
        _keep_account(sim, Fleet().with_site(_ANY_NODE, Site(Machine((("pods", capacity),), boundless=True))))


def _notice_node(sim: Context, ref: Ref) -> None:
    if (fleet := sim.state(SCHEDULER).fleet) is None or _ANY_NODE in fleet.sites:
        _keep_account(sim, Fleet())
    fleet, waiting, declared = sim.state(SCHEDULER)
    assert fleet is not None
    changed = fleet.with_node(ref.name, sim.objects.get(ref))
    sim.set_state(SCHEDULER, SchedulerState(changed, waiting, declared))
    if waiting.places and changed is not fleet:
        sim.later(ServeWaiting())


def _notice_pod(sim: Context, change: Effect) -> None:
    before, after, (fleet, waiting, declared) = change.before, change.after, sim.state(SCHEDULER)
    if (
        fleet is not None
        and (changed := _housed(fleet, change.target, sim.objects.get(change.target))) is not fleet
    ):
        sim.set_state(SCHEDULER, SchedulerState(changed, waiting, declared))
        if waiting.places and len(changed.tenants) < len(fleet.tenants):
            sim.later(ServeWaiting())
    if sim.environment.scheduler == "external":
        return
    for freed in filter(None, map(sim.objects.get, sorted(freed_by(sim, change)))):
        _take_up(sim, freed)
    if after and schedulable(after):
        if not (before and schedulable(before)):
            _take_up(sim, after)
    elif waiting.places and change.actor != WHO and before and not (terminating(before) or finished(before)):
        gang = _gang_of(sim, before) if declared else None
        left = after is None or terminating(after) or finished(after) or schedulable(before)
        if left and (key := gang.key if gang else _key_of(before)) in waiting.places:
            sim.later(Schedule(key))


def _take_up(sim: Context, pod: Tree) -> None:
    if gang := _gang_of(sim, pod):
        state = sim.state(SCHEDULER)
        sim.set_state(SCHEDULER, state._replace(declared=state.declared.insert(gang.key, pod)))
    sim.later(Schedule(gang.key if gang else _key_of(pod)))


def _notice(sim: Context, change: Effect) -> None:
    ref = change.target
    if ref.kind == "Pod":
        _notice_pod(sim, change)
    elif ref.kind == "Node":
        _notice_node(sim, ref)
    elif ref in sim.state(SCHEDULER).waiting.places and dig(change.before, "spec") is not dig(
        change.after, "spec"
    ):
        sim.later(Schedule(ref))


def _bind_for_another(sim: Context, event: events.Bind) -> bool:
    pod = sim.objects.get(Ref("Pod", event.namespace, event.pod))
    return pod is not None and sim.bind(WHO, pod, event.node)[0] < 300


_NODE = {
    "spec": {"unschedulable": flag, "taints": (dict.fromkeys(("key", "value", "effect"), str),)},
    "status": {"allocatable": needs.QUANTITIES, "capacity": needs.QUANTITIES, "conditions": CONDITIONS},
}
_CLASS = {"value": whole, "globalDefault": flag}
SCHEDULER = Actor(
    "scheduler",
    SchedulerState(),
    begins=_begin,
    wakes_on={ANY_KIND: _notice},
    handles={events.Bind: _bind_for_another},
    indexes=[_SCHEDULABLE],
    shapes={"Pod": {"spec": needs.POD_SPEC}, "Node": _NODE, "PriorityClass": _CLASS},
)
