"""Causes that lie outside a root and its pods: in Events, Nodes, quotas and Kueue's Workloads."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from .._codec.fields import Fields
from ..engine.wording import listed
from ..model import Pod, Quantity, Report, Resource, Wait
from ._dump import Dump, see, warning
from ._loose import amounts, at, condition, items, text

MOST_ALIKE = 10  # findings of one sort, beyond which the rest are only counted
_MOST_EVENTS = 3
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_EVENT_TIMES = (
    ("series", "lastObservedTime"),
    ("lastTimestamp",),
    ("deprecatedLastTimestamp",),
    ("eventTime",),
    ("metadata", "creationTimestamp"),
)


def account(fields: Fields) -> str:
    """The reason and message of a condition or an Event."""
    return ": ".join(filter(None, (text(fields, "reason"), text(fields, "message") or text(fields, "note"))))


def _last_seen(event: Fields) -> str:
    return next((str(time) for keys in _EVENT_TIMES if (time := at(event, *keys))), "")


def latest_events(dump: Dump, obj: Pod | Resource, but: Collection[str] = ()) -> list[Fields]:
    """An object's last few warnings that differ, newest first, less those with a reason in `but`."""
    found: dict[str, Fields] = {}
    for event in sorted(dump.about("Event", obj), key=lambda e: (_last_seen(e), account(e)), reverse=True):
        if text(event, "reason") not in but:
            found.setdefault(account(event), event)
    return list(found.values())[:_MOST_EVENTS]


def events_of(dump: Dump, root: Resource, obj: Resource) -> Iterator[Report]:
    """The last warning for each reason. Each retry of a refused create names another pod."""
    for event in {text(event, "reason"): event for event in reversed(latest_events(dump, obj))}.values():
        kind = dump.operator.kinds[obj.kind].name
        message = f"{kind} {obj.name} has the Event {dump.quote(root, account(event))}"
        yield warning(root, "WarningEvent", message, remedy=see(obj.meta.namespace, kind, obj.name))


def awaited(dump: Dump, root: Resource, waits: Iterable[Wait]) -> Iterator[Report]:
    """What is wrong with the other projects' objects that a root waits for, such as a Gateway."""
    targets = (wait.target for wait in waits if wait.awaiting in ("readiness", "update"))
    others = [ref for ref in dict.fromkeys(targets) if ref.kind not in dump.operator.by_root]
    for obj in map(dump.objects.peek, others[:MOST_ALIKE]):
        if not isinstance(obj, Resource):
            continue
        yield from events_of(dump, root, obj)
        kind, status = dump.operator.kinds[obj.kind].name, dump.fields(obj.ref).get("status")
        holders = [status, *items(status, "parents")]  # a route has conditions for each Gateway
        unmet = [c for one in holders for c in items(one, "conditions") if text(c, "status") == "False"]
        # A Certificate's condition is given with the pods that need it.
        for found in unmet[:1] if kind != "Certificate" else ():
            message = f"{kind} {obj.name} is not {text(found, 'type')}: {dump.quote(root, account(found))}"
            yield warning(root, "DependentNotReady", message, remedy=see(obj.meta.namespace, kind, obj.name))


def nodes(dump: Dump, root: Resource, pods: Iterable[Pod]) -> Iterator[Report]:
    """A lost node's pods look healthy for a while, so every pod's node counts."""
    by_node: dict[str, list[Pod]] = {}
    for pod in pods if dump.nodes else ():
        by_node.setdefault(pod.node, []).append(pod)
    faults = [
        (name, fault)
        for name, guests in sorted(by_node.items())
        if (fault := _node_fault(dump.nodes.get(name, {}), all(pod.ready for pod in guests)))
    ]
    for name, fault in faults[:MOST_ALIKE]:
        lost = fault["type"] == "Ready"
        state = "is NotReady" if lost else f"has {fault['type']}"
        since = f" since {time}" if (time := text(fault, "lastTransitionTime")) else ""
        remedy = see("", "node", name)
        if lost:
            remedy += "; if the machine is gone for good, delete the Node, and its pods go with it"
        yield warning(
            root,
            "NodeNotReady" if lost else "NodeUnderPressure",
            f"Node {name} {state}{since}: {dump.quote(root, account(fault))}",
            f"on it: {listed(sorted(pod.name for pod in by_node[name]))}",
            remedy=remedy,
        )
    if rest := [name for name, _ in faults[MOST_ALIKE:]]:
        yield warning(root, "NodeNotReady", f"more Nodes are in trouble: {listed(rest)}")


def _node_fault(node: Fields, pods_are_well: bool) -> Fields | None:
    if text(ready := condition(node, "Ready"), "status") not in ("", "True"):
        return ready
    pressures = () if pods_are_well else (condition(node, type_) for type_ in _PRESSURES)
    return next((pressure for pressure in pressures if pressure.get("status") == "True"), None)


def quotas(dump: Dump, root: Resource, whom: str, needs: Mapping[str, Quantity]) -> Iterator[Report]:
    """The quotas with no room for one more pod. `needs` has a quota's own keys, such as `requests.cpu`."""
    for quota in dump.quotas.get(root.meta.namespace, ()):
        if at(quota, "spec", "scopes") or at(quota, "spec", "scopeSelector"):  # it may not count this pod
            continue
        hard, used = (
            amounts(quota, "spec", "hard") | amounts(quota, "status", "hard"),
            amounts(quota, "status", "used"),
        )
        full = [
            f"{key} is at {used.get(key, Quantity())} of {limit}, and it needs {needs[key]}"
            for key, limit in sorted(hard.items())
            if needs.get(key) and used.get(key, Quantity()) + needs[key] > limit
        ]
        if full:
            name = text(quota, "metadata", "name")
            message = f"ResourceQuota {name} has no room for {whom}: {'; '.join(full)}"
            remedy = f"raise it, or free some of it; {see(root.meta.namespace, 'resourcequota', name)}"
            yield warning(root, "QuotaExhausted", message, remedy=remedy)


def workloads(dump: Dump, root: Resource) -> Iterator[Report]:
    """Kueue's reasons for holding a root, or the pods that it has grown by."""
    for workload in dump.about("Workload", root)[-MOST_ALIKE:]:
        if _is(workload, "Finished") or (_is(workload, "Admitted") and not _is(workload, "Evicted")):
            continue
        name, queue = text(workload, "metadata", "name"), text(workload, "spec", "queueName")
        reasons = "; ".join(dict.fromkeys(_obstacles(workload))) or "Kueue has given no reason yet"
        message = f"Kueue's Workload {name} is not admitted: {dump.quote(root, reasons)}"
        where = see(root.meta.namespace, "localqueue", queue)
        remedy = f"ask for less, or give its queue more quota; {where}"
        yield warning(root, "WorkloadNotAdmitted", message, remedy=remedy if queue else "")


def _is(workload: Fields, type_: str) -> bool:
    return condition(workload, type_).get("status") == "True"


def _obstacles(workload: Fields) -> Iterator[str]:
    if at(workload, "spec", "active") is False:
        yield "it is deactivated"
    evicted, reserved = condition(workload, "Evicted"), condition(workload, "QuotaReserved")
    if _is(workload, "Evicted"):
        yield f"it was evicted: {account(evicted)}"
    if reserved.get("status") == "False" and reserved.get("message") != evicted.get("message", 0):
        yield account(reserved)
    for check in items(workload, "status", "admissionChecks") if reserved.get("status") == "True" else ():
        if text(check, "state") != "Ready":
            yield f"admission check {text(check, 'name')} is {text(check, 'state')}: {text(check, 'message')}"
