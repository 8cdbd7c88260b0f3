"""A RayService's status."""

from collections.abc import Sequence

from attrs import evolve, frozen

from ...engine.conditions import Conditions
from ...engine.draft import Draft
from ...engine.wording import counted, duration
from ...model import Problem, RayCluster, RayService, RayServiceStatus
from ...model._dependents import EndpointSlice
from ...model.ray import keys
from ...model.ray.service import ServiceCondition, ServiceReason, SideStatus
from .serve import Reading
from .validation import initializing_timeout

_VERDICTS = frozenset(ServiceReason) - {ServiceReason.INVALID}


@frozen(kw_only=True)
class Routing:
    """How requests reach the clusters."""

    fronts: Sequence[str]  # the Services that get them
    blocked: Problem | None = None  # why none can
    note: str = ""  # what is awaited
    rolling_back: bool = False
    rolled_back: bool = False


def working_conditions(draft: Draft[RayService]) -> Conditions:
    return Conditions(draft.root.status.conditions, draft.now, draft.root.meta.generation)


def side_status(
    name: str, cluster: RayCluster | None, reading: Reading | None, stored: SideStatus
) -> SideStatus:
    if cluster is None or reading is None:
        return SideStatus(ray_cluster_name=name)
    unchanged = not reading.asked and stored.ray_cluster_name == name
    applications = stored.application_statuses if unchanged else reading.applications
    return SideStatus(
        ray_cluster_name=name, ray_cluster_status=cluster.status, application_statuses=applications
    )


def plan_status(
    draft: Draft[RayService],
    active: SideStatus,
    pending: SideStatus,
    routing: Routing,
    *,
    may_time_out: bool,
    needs: tuple[str, ...] = (),
) -> None:
    conditions = working_conditions(draft)
    slices = [
        draft.objects.labelled(EndpointSlice, draft.namespace, keys.SLICE_OF, f) for f in routing.fronts
    ]
    endpoints = len({uid for some in slices for found in some for uid in found.ready_uids})
    awaited = "; ".join(filter(None, (routing.note, _trouble(active), _trouble(pending))))
    note = draft.hide_secrets(str(next(iter(draft.obstacles), awaited)))

    def say(type_: str, status: bool, reason: str, message: str) -> None:
        """KubeRay's words stay unless there is something to add."""
        ours = (old := conditions.get(type_)) is not None and old.message.startswith(message)
        conditions.set(
            type_, status, reason, f"{message}. {note}" if note else message, reword=ours or bool(note)
        )

    # Once what Ready blames is mended, it must stop blaming it.
    unjudged = conditions.reason(ServiceCondition.READY) not in _VERDICTS
    if routing.blocked:
        say(ServiceCondition.READY, False, routing.blocked.code, "No request can be routed")
    elif endpoints:
        say(ServiceCondition.READY, True, ServiceReason.ENDPOINTS, "The serve Service has endpoints")
    elif (
        conditions.holds(ServiceCondition.READY)
        or conditions.reason(ServiceCondition.READY) == ServiceReason.NO_ENDPOINTS
        or (
            unjudged and conditions.reason(ServiceCondition.UPGRADING) not in ("", ServiceReason.INITIALIZING)
        )
    ):
        say(ServiceCondition.READY, False, ServiceReason.NO_ENDPOINTS, "The serve Service has no endpoints")
    elif not unjudged and may_time_out and _timed_out(draft, conditions):
        active, pending = evolve(active, ray_cluster_name=""), evolve(pending, ray_cluster_name="")
    elif unjudged or conditions.reason(ServiceCondition.READY) == ServiceReason.INITIALIZING:
        if unjudged:
            conditions.remove(ServiceCondition.READY)
        say(ServiceCondition.READY, False, ServiceReason.INITIALIZING, "The first cluster has yet to serve")
    else:
        conditions.set(ServiceCondition.READY, False, conditions.reason(ServiceCondition.READY))

    if routing.rolling_back:
        say(ServiceCondition.ROLLING_BACK, True, ServiceReason.GOAL_CHANGED, "The traffic is going back")
    elif routing.rolled_back or conditions.holds(ServiceCondition.ROLLING_BACK):
        conditions.remove(ServiceCondition.ROLLING_BACK)
    if active.ray_cluster_name and pending.ray_cluster_name:
        say(ServiceCondition.UPGRADING, True, ServiceReason.BOTH_CLUSTERS, "A new cluster is being prepared")
    elif active.ray_cluster_name:
        conditions.set(
            ServiceCondition.UPGRADING, False, ServiceReason.NO_PENDING, "Only the active cluster exists"
        )
    elif conditions.reason(ServiceCondition.UPGRADING) in (
        "",
        ServiceReason.INITIALIZING,
        ServiceReason.TIMED_OUT,
    ):
        conditions.set(
            ServiceCondition.UPGRADING,
            False,
            conditions.reason(ServiceCondition.UPGRADING) or ServiceReason.INITIALIZING,
            "No cluster is active yet",
        )
    else:
        conditions.set(ServiceCondition.UPGRADING, "Unknown", ServiceReason.NO_ACTIVE, "No cluster is active")
    status = RayServiceStatus(
        num_serve_endpoints=endpoints, active_service_status=active, pending_service_status=pending
    )
    sides = f"active {active.ray_cluster_name or 'none'}, pending {pending.ray_cluster_name or 'none'}"
    store(draft, status, conditions, f"{sides}, {counted(endpoints, 'endpoint')}", needs)


def _trouble(side: SideStatus) -> str:
    """What holds a cluster up. Its own status would not show it here, since that copy causes no write."""
    reason = side.ray_cluster_status.reason
    return reason and f"RayCluster {side.ray_cluster_name}: {reason}"


def _timed_out(draft: Draft[RayService], conditions: Conditions) -> bool:
    ready, timeout = conditions.get(ServiceCondition.READY), initializing_timeout(draft.root)
    if (
        timeout is None
        or ready is None
        or ready.reason != ServiceReason.INITIALIZING
        or ready.last_transition_time is None
    ):
        return False
    if not draft.due(ready.last_transition_time, timeout, "the initializing timeout gives up on it"):
        return False
    conditions.set(
        ServiceCondition.READY, False, ServiceReason.TIMED_OUT, f"Not ready after {duration(timeout)}"
    )
    return True


def store(
    draft: Draft[RayService],
    status: RayServiceStatus,
    conditions: Conditions,
    reason: str,
    needs: tuple[str, ...] = (),
) -> None:
    """Write the status with these conditions, if it says anything new."""
    stored = draft.root.status
    status = evolve(
        status,
        conditions=conditions.frozen(),
        service_status="Running" if conditions.holds(ServiceCondition.READY) else "",
    )
    if _significant(status) != _significant(stored):
        now = draft.now.replace(microsecond=0)
        status = evolve(status, observed_generation=draft.root.meta.generation, last_update_time=now)
        draft.write_status(status, reason, needs)


def _significant(status: RayServiceStatus) -> tuple[object, ...]:
    """The copies of the clusters' statuses are refreshed by other writes, and cause none."""
    sides = status.active_service_status, status.pending_service_status
    return (
        status.service_status,
        status.num_serve_endpoints,
        status.conditions,
        [
            (s.ray_cluster_name, s.application_statuses, s.target_capacity, s.traffic_routed_percent)
            for s in sides
        ],
    )
