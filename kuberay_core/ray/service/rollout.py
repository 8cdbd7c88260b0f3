"""Getting from the cluster that serves to the one that the spec asks for, without dropping traffic.

Traffic moves only to a cluster that matches today's spec, runs today's config and has a pod to take
it. The serve Service is written first: that write is the switch, and the rest follows it.
"""

from functools import partial

from attrs import evolve

from ...engine.draft import Draft
from ...engine.names import generated
from ...model import RayCluster, RayService, Ref, Service
from ...model.ray import keys
from .. import names
from ..kinds import RAY_CLUSTER
from ..network import services
from ..network.stable_services import point_service, selected_cluster
from ..pods.hooks import new_cluster
from .cluster_manifest import service_cluster
from .goal import Goal
from .retirement import retire_clusters
from .serve import Reading, has_serving_pod, label_head, last_config, plan_serve
from .sides import Sides, read_sides, stable_names
from .status import plan_status, side_status


def plan_rollout(draft: Draft[RayService]) -> None:
    service, goal = draft.root, Goal(draft)
    sides = _choose_pending(draft, goal, read_sides(draft.objects, service))
    readings: dict[str, Reading] = {}
    for cluster in filter(None, (sides.active, sides.pending)):
        goal.update_in_place(cluster)
        label_head(draft, cluster)
        # Today's config may need the new image, so a cluster that is being replaced keeps its own.
        outgoing = cluster is sides.active and sides.pending_name
        readings[cluster.name] = plan_serve(
            draft, cluster, last_config(cluster) if outgoing else service.spec.serve_config_v2
        )
        if obstacle := readings[cluster.name].obstacle:
            draft.wait(cluster.ref, "readiness" if readings[cluster.name].asked else "ray", obstacle)

    switch: tuple[str, ...] = ()
    if (
        sides.pending
        and not readings[sides.pending.name].obstacle
        and _can_take_traffic(draft, sides, sides.pending)
    ):
        switch = _point_services(draft, sides.pending)
        sides = Sides(active_name=sides.pending_name, active=sides.pending, pending_name="", pending=None)
    elif sides.active:
        _point_services(draft, sides.active)
    retire_clusters(draft, (sides.active_name, sides.pending_name))

    stored = service.status
    plan_status(
        draft,
        side_status(
            sides.active_name, sides.active, readings.get(sides.active_name), stored.active_service_status
        ),
        side_status(
            sides.pending_name, sides.pending, readings.get(sides.pending_name), stored.pending_service_status
        ),
        may_time_out=sides.active is None and all(reading.asked for reading in readings.values()),
        needs=switch,
    )


def _choose_pending(draft: Draft[RayService], goal: Goal, sides: Sides) -> Sides:
    """Drop, create or replace the pending cluster. A name is stored a pass before its cluster is created."""
    service, active, pending = draft.root, sides.active, sides.pending
    if active and goal.matches(active) and not (active.terminating and sides.pending_name):
        return evolve(sides, pending_name="", pending=None)
    if pending and goal.matches(pending):
        return sides
    if sides.pending_name and not pending:
        namesake = draft.objects.get(RayCluster, draft.namespace, sides.pending_name)
        if namesake is None:
            reason = f"replace cluster {active.name}" if active else "the service has no cluster"
            draft.keep(
                RAY_CLUSTER,
                sides.pending_name,
                lambda: new_cluster(draft.snapshot, service_cluster(service, sides.pending_name)),
                reason,
            )
            return sides
    strategy = service.spec.upgrade_strategy.type
    if (active or pending) and not (
        strategy == "NewCluster" or (strategy is None and draft.settings.zero_downtime)
    ):
        message = "has changed, but zero-downtime upgrades are off, so the change is not applied"
        draft.report("warning", "ChangeNotApplied", message, "spec.rayClusterConfig")
        return sides

    def taken(name: str) -> bool:
        return draft.objects.peek(Ref("RayCluster", draft.namespace, name)) is not None

    return evolve(
        sides,
        pending_name=generated(f"{service.name}-", f"{service.uid}/{draft.now}", taken),
        pending=None,
    )


def _can_take_traffic(draft: Draft[RayService], sides: Sides, pending: RayCluster) -> bool:
    front = draft.objects.get(Service, draft.namespace, names.serve_service(draft.root))
    if front and front.owner_uid != draft.root.uid:
        draft.name_taken(front)
    elif not services.serve_service(draft.root, pending)["spec"].get("ports"):
        draft.report(
            "warning", "NoServePort", "the head has no port named serve, and serveService gives none"
        )
    elif sides.active and not has_serving_pod(draft, pending):  # a first cluster has no traffic to lose
        draft.wait(pending.ref, "readiness", f"none of its pods is both ready and labelled {keys.SERVE}=true")
    else:
        return not pending.terminating
    return False


def _point_services(draft: Draft[RayService], cluster: RayCluster) -> tuple[str, ...]:
    """Returns the step that moves the traffic, if there is one."""
    service = draft.root
    front, head = stable_names(service)
    step = point_service(draft, front, cluster, partial(services.serve_service, service, cluster))
    switch = (step,) if step else ()
    point_service(
        draft, head, cluster, partial(services.stable_head_service, service, cluster, draft.settings), switch
    )
    for other in draft.objects.owned(Service, service):  # left by a rename, and perhaps still in use
        if other.name not in (front, head) and selected_cluster(other) != cluster.name:
            patch = {"spec": {"selector": {keys.CLUSTER: cluster.name}}}
            draft.patch(other, patch, f"select cluster {cluster.name}", "point", switch, "Service")
    return switch
