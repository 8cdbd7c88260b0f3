"""Pools of nodes, as a cluster autoscaler keeps them: they grow for pending pods, and shrink when idle.

A pool with no `max_nodes` is fixed. Any other replaces a node that is lost or drained.
"""

from datetime import timedelta
from itertools import count
from typing import Any, NamedTuple

from ...model import FrozenMap, Ref
from .._kernel.actor import Actor
from .._kernel.context import Context
from .._kernel.objects import Index
from .._kernel.supply import NodePool
from .._kernel.values import Effect, Task
from ..stored import Tree, dig, freeze, label, node_of, ref_of
from . import filters
from .fleet import Fleet, Tenant
from .needs import HOSTNAME
from .scheduler import SCHEDULER, OutOfRoom, unit_at
from .units import attempt

WHO = "node pools"
POOL = "kuberay-core/pool"
_USUAL = {"cpu": "64", "memory": "512Gi", "pods": "110"}
_SCAN = timedelta(seconds=10)


class PoolState(NamedTuple):
    starting: FrozenMap[str, str] = FrozenMap()  # by node, its pool


def _in_service(node: Tree) -> bool:
    ready = (
        c.get("status") for c in dig(node, "status", "conditions", default=()) if c.get("type") == "Ready"
    )
    return next(ready, "True") == "True" and not dig(node, "spec", "unschedulable")


def _pool_key(node: Tree) -> list[str]:
    return [label(node, POOL)] if _in_service(node) else []


_NODES = Index("nodes in service, by pool", "Node", _pool_key)


def size_of(sim: Context, pool: NodePool) -> int:
    """How many nodes count towards its bounds, less those that are starting."""
    return pool.nodes if pool.max_nodes is None else sim.objects.count(_NODES, pool.name)


def node_manifest(pool: NodePool, name: str) -> Tree:
    offered = {**_USUAL, **{resource: str(amount) for resource, amount in pool.resources.items()}}
    taints = [{"key": taint.key, "value": taint.value, "effect": taint.effect} for taint in pool.taints]
    manifest: dict[str, Any] = {
        "metadata": {"name": name, "labels": {**pool.labels, POOL: pool.name, HOSTNAME: name}},
        "spec": {"taints": taints},
        "status": {"allocatable": offered, "conditions": [{"type": "Ready", "status": "True"}]},
    }
    frozen: Tree = freeze(manifest)
    return frozen


def _pool(sim: Context, name: str) -> NodePool | None:
    return next((pool for pool in sim.environment.pools if pool.name == name), None)


def _changing_pool(sim: Context, node: Tree | None) -> NodePool | None:
    pool = _pool(sim, label(node, POOL)) if node else None
    return pool if pool and pool.max_nodes is not None else None


def _begin(sim: Context) -> None:
    for pool in sim.environment.pools:
        for name in (f"{pool.name}-{number}" for number in range(pool.nodes)):
            sim.create(WHO, Ref("Node", "", name), node_manifest(pool, name))


class Growth:
    """Adds nodes to a fleet on paper, from the first pool that has room for one which suits the pod."""

    def __init__(self, sim: Context) -> None:
        self.pools, starting = sim.environment.pools, list(sim.state(POOLS).starting.values())
        self.sizes = {p.name: size_of(sim, p) + starting.count(p.name) for p in self.pools}
        self.added: list[tuple[str, NodePool]] = []
        self._numbers = {pool.name: count(pool.nodes) for pool in self.pools}

    def __call__(self, fleet: Fleet, pod: Ref, tenant: Tenant) -> Fleet:
        for pool in self.pools:
            if self.sizes[pool.name] < pool.most:
                node = node_manifest(pool, name := self._new_name(fleet, pool))
                alone, bars = Fleet().with_node(name, node), filters.bars_for(fleet, pod, tenant)
                if filters.best_node(alone, tenant.needs, bars, pack=True):
                    self.sizes[pool.name] += 1
                    self.added.append((name, pool))
                    return fleet.with_node(name, node)
                self._renumber(name, pool)
        return fleet

    def make_up_minimums(self, fleet: Fleet) -> Fleet:
        for pool in self.pools:
            while self.sizes[pool.name] < pool.nodes:
                self.sizes[pool.name] += 1
                self.added.append((name := self._new_name(fleet, pool), pool))
                fleet = fleet.with_node(name, node_manifest(pool, name))
        return fleet

    def _new_name(self, fleet: Fleet, pool: NodePool) -> str:
        names = (f"{pool.name}-{number}" for number in self._numbers[pool.name])
        return next(name for name in names if name not in fleet.sites)

    def _renumber(self, name: str, pool: NodePool) -> None:
        self._numbers[pool.name] = count(int(name.rpartition("-")[2]))

    def undo(self, keep: int) -> None:
        while len(self.added) > keep:
            name, pool = self.added.pop()
            self.sizes[pool.name] -= 1
            self._renumber(name, pool)


def _provide(sim: Context, growth: Growth) -> set[str]:
    """Place on paper all who wait, with the nodes that are starting. Returns the nodes that they get."""
    (known, waiting, _), wanted = sim.state(SCHEDULER), set[str]()
    fleet = known or Fleet()
    for name, pool_name in sim.state(POOLS).starting.items():
        if pool := _pool(sim, pool_name):
            fleet = fleet.with_node(name, node_manifest(pool, name))
    fleet = growth.make_up_minimums(fleet)

    def provide(key: Ref) -> bool:
        nonlocal fleet
        unit, before = unit_at(sim, key), len(growth.added)
        if unit.held:
            return False
        fleet, placed, _, repelled = attempt(fleet, unit, pack=True, grow=growth)
        wanted.update(tenant.node for tenant in placed.values())
        if not placed:
            growth.undo(before)
        return bool(placed) or repelled or not unit.pods

    waiting.serve(provide)
    return wanted


class GrowPools(Task):
    def run(self, sim: Context) -> None:
        growth, (starting,) = Growth(sim), sim.state(POOLS)
        if all(growth.sizes[pool.name] >= pool.most for pool in growth.pools):
            return
        _provide(sim, growth)
        sim.set_state(POOLS, PoolState(FrozenMap(starting, **{name: p.name for name, p in growth.added})))
        for name, pool in growth.added:
            sim.later(StartNode(Ref("Node", "", name)), pool.start_up)


class StartNode(Task):
    def run(self, sim: Context) -> None:
        starting = dict(sim.state(POOLS).starting)
        pool = _pool(sim, starting.pop(self.target.name))
        assert pool is not None
        sim.set_state(POOLS, PoolState(FrozenMap(starting)))
        why = "it replaces another" if size_of(sim, pool) < pool.nodes else "pods are waiting for it"
        sim.create(WHO, self.target, node_manifest(pool, self.target.name), why)
        sim.later(RemoveNode(self.target), pool.idle_timeout)


class RemoveNode(Task):
    """Its last pod left it `idle_timeout` ago, unless it has one now."""

    def run(self, sim: Context) -> None:
        node, fleet = sim.objects.get(self.target), sim.state(SCHEDULER).fleet
        pool = _changing_pool(sim, node)
        idle = fleet is not None and not fleet.site(self.target.name).used
        if not (node and pool and idle) or (_in_service(node) and size_of(sim, pool) <= pool.nodes):
            return
        if self.target.name in _provide(sim, Growth(sim)):  # by a gang whose other nodes are on their way
            sim.later(self, max(pool.idle_timeout, _SCAN))
        else:
            sim.delete(WHO, self.target, note="it is idle")


def _notice_pod(sim: Context, change: Effect) -> None:
    if not sim.environment.pools or not change.before or not (name := node_of(change.before)):
        return
    fleet = sim.state(SCHEDULER).fleet
    if fleet is None or fleet.site(name).used:
        return
    if pool := _changing_pool(sim, sim.objects.get(node := Ref("Node", "", name))):
        sim.cancel(RemoveNode(node))
        sim.later(RemoveNode(node), pool.idle_timeout)


def _notice_node(sim: Context, change: Effect) -> None:
    """One that leaves service is replaced. One that returns to it may make another needless."""
    before, after = change.before, change.after
    if not (before and after and (pool := _changing_pool(sim, after))):
        return
    if _in_service(before) != _in_service(after):
        sim.later(GrowPools(), _SCAN)
        for node in sim.objects.find(_NODES, pool.name) if _in_service(after) else [after]:
            sim.later(RemoveNode(ref_of(node)), pool.idle_timeout)


def _scan_soon(sim: Context, _: OutOfRoom) -> bool:
    if any(pool.max_nodes is not None for pool in sim.environment.pools):
        sim.later(GrowPools(), _SCAN)
    return True


POOLS = Actor(
    "node pools",
    PoolState(),
    begins=_begin,
    wakes_on={"Pod": _notice_pod, "Node": _notice_node},
    handles={OutOfRoom: _scan_soon},
    indexes=[_NODES],
)
