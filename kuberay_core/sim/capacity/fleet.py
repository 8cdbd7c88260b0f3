"""The nodes and the room that is taken on each, as a value, so that a placement can be tried and dropped.

Nodes that differ only by name are filed together, so placing a pod costs the same on any number of them.
"""

from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import attrs
from rpds import HashTrieMap, HashTrieSet

from ...model import FrozenMap, Ref
from ..stored import EMPTY, Tree, dig, finished, node_of, terminating
from .needs import HOSTNAME, Amounts, Needs, added, amounts, needs_of

_USUAL_PODS = 110
_UNREADY = {"False": "node.kubernetes.io/not-ready", "Unknown": "node.kubernetes.io/unreachable"}


@attrs.frozen(cache_hash=True)
class Machine:
    """A node, less its name."""

    allocatable: Amounts
    labels: Tree = EMPTY
    taints: tuple[Tree, ...] = ()
    unschedulable: bool = False
    boundless: bool = False  # it stands for nodes that suit any pod, and only their number is limited


_machine = lru_cache(maxsize=1024)(Machine)  # equal ones are then identical, which is quicker to tell


def allocatable(node: Tree) -> Amounts:
    offered = dig(node, "status", "allocatable") or dig(node, "status", "capacity") or EMPTY
    return amounts({"pods": _USUAL_PODS, **offered})


def machine_of(node: Tree) -> Machine:
    labels = FrozenMap({k: v for k, v in node["metadata"].get("labels", EMPTY).items() if k != HOSTNAME})
    taints = dig(node, "spec", "taints", default=())
    for entry in dig(node, "status", "conditions", default=()):
        if entry.get("type") == "Ready" and entry.get("status") in _UNREADY:
            taints += (FrozenMap(key=_UNREADY[entry["status"]], effect="NoSchedule"),)
    return _machine(allocatable(node), labels, taints, dig(node, "spec", "unschedulable", default=False))


class Site(NamedTuple):
    machine: Machine | None = None  # None for a node that only a pod names
    hostname: str | None = None
    used: Amounts = ()

    @property
    def labels(self) -> Tree:
        labels = self.machine.labels if self.machine else EMPTY
        return labels if self.hostname is None else FrozenMap(labels, **{HOSTNAME: self.hostname})


class Tenant(NamedTuple):
    node: str
    needs: Needs
    labels: Tree
    leaving: bool = False


def tenant_of(pod: Tree | None) -> Tenant | None:
    """None unless the pod takes room."""
    if pod is None or not node_of(pod) or finished(pod):
        return None
    return Tenant(node_of(pod), needs_of(pod["spec"]), pod["metadata"].get("labels", EMPTY), terminating(pod))


NO_SITE = Site()


class Fleet(NamedTuple):
    sites: "HashTrieMap[str, Site]" = HashTrieMap()
    alike: "HashTrieMap[tuple[Machine, Amounts], tuple[str, ...]]" = HashTrieMap()  # names, in order
    tenants: "HashTrieMap[Ref, Tenant]" = HashTrieMap()
    leaving: "HashTrieSet[Ref]" = HashTrieSet()
    repelling: "HashTrieSet[Ref]" = HashTrieSet()

    def site(self, name: str) -> Site:
        return self.sites.get(name, NO_SITE)

    def with_site(self, name: str, new: Site) -> "Fleet":
        old, alike = self.site(name), self.alike
        if old == new:
            return self
        if old.machine:
            names = alike[key := (old.machine, old.used)]
            at = bisect_left(names, name)
            alike = alike.insert(key, names[:at] + names[at + 1 :]) if len(names) > 1 else alike.remove(key)
        if new.machine:
            names = alike.get(key := (new.machine, new.used), ())
            at = bisect_left(names, name)
            alike = alike.insert(key, (*names[:at], name, *names[at:]))
        sites = self.sites.remove(name) if new == NO_SITE else self.sites.insert(name, new)
        return Fleet(sites, alike, *self[2:])

    def with_node(self, name: str, node: Tree | None) -> "Fleet":
        hostname = dig(node, "metadata", "labels", HOSTNAME)
        return self.with_site(name, Site(machine_of(node) if node else None, hostname, self.site(name).used))

    def with_tenant(self, pod: Ref, new: Tenant | None) -> "Fleet":
        fleet, old = self, self.tenants.get(pod)
        if old == new:
            return self
        if not (old and new and old[:2] == new[:2]):
            for tenant, times in ((old, -1), (new, 1)):
                if tenant:
                    machine, hostname, used = fleet.site(tenant.node)
                    site = Site(machine, hostname, added(used, tenant.needs.requests, times))
                    fleet = fleet.with_site(tenant.node, site)
        return Fleet(
            fleet.sites,
            fleet.alike,
            self.tenants.insert(pod, new) if new else self.tenants.remove(pod),
            self.leaving.insert(pod) if new and new.leaving else self.leaving.discard(pod),
            self.repelling.insert(pod) if new and new.needs.repels else self.repelling.discard(pod),
        )
