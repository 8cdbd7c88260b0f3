"""Getting from the cluster that serves to the one that the spec asks for, without dropping traffic.

Traffic moves only to a cluster that matches today's spec, runs today's config and has a pod to take
it. The serve Service is written first: that write is the switch, and the rest follows it.
"""

from attrs import evolve

from ...engine.draft import Draft
from ...engine.names import generated
from ...model import Problem, RayCluster, RayService, Ref, Service
from ...model._meta import holds
from ...model.ray import keys
from ...model.ray.cluster import ClusterCondition
from ...model.ray.service import ServiceUpgrade
from .. import gates, names
from ..features.storage import shared_claim
from ..kinds import RAY_CLUSTER
from ..network.stable_services import (
    keep_renamed_service,
    keep_serve_service,
    keep_stable_head_service,
    selected_cluster,
    serve_service_spec,
)
from ..pods.hooks import new_cluster
from . import gateway
from .capacity import in_doubt, is_full, resize
from .cluster_manifest import service_cluster
from .goal import matches_goal, update_in_place
from .retirement import retire_clusters
from .serve import Reading, has_serving_pod, label_head, plan_serve
from .serve_config import ProxyLocation, last_config, proxy_location, record_configs
from .sides import Sides, read_sides, stable_names
from .status import Routing, plan_status, side_status
from .stepping import ALL


def plan_rollout(draft: Draft[RayService]) -> None:
    service = draft.root
    sides = choose_pending(draft, read_sides(draft.objects, service))
    live = list(filter(None, (sides.active, sides.pending)))
    record_configs(draft, live)
    readings: dict[str, Reading] = {}
    for cluster in live:
        reading = tend(draft, cluster, outgoing=is_outgoing(service, sides, cluster))
        if not is_full(service, cluster):
            resize(draft, cluster, ALL, "upgrades are no longer incremental")
            reading = evolve(reading, obstacle="it is being given its full capacity")
        if reading.obstacle:
            draft.wait(cluster.ref, "readiness" if reading.asked else "ray", reading.obstacle)
        readings[cluster.name] = reading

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
        _point_former_route(draft, sides.active, readings[sides.active.name])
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
        Routing(fronts=[names.serve_service(service)]),
        may_time_out=sides.active is None and all(reading.asked for reading in readings.values()),
        needs=switch,
    )


def tend(draft: Draft[RayService], cluster: RayCluster, *, outgoing: bool) -> Reading:
    """Keep a live cluster, and Serve on it, as wanted."""
    service = draft.root
    update_in_place(draft, cluster, outgoing=outgoing)
    label_head(draft, cluster)
    # Today's config may need the new image, so a cluster that is being replaced keeps its own.
    return plan_serve(
        draft, cluster, last_config(service, cluster) if outgoing else service.spec.serve_config_v2
    )


def is_outgoing(service: RayService, sides: Sides, cluster: RayCluster) -> bool:
    """Whether today's spec is meant for this cluster's successor, even one that is refused."""
    if cluster is not sides.active:
        return False
    refused = shared_claim(service.spec.ray_cluster_config, cluster) and not matches_goal(service, cluster)
    return bool(sides.pending_name or refused)


def locked_out(service: RayService, active: RayCluster) -> Problem | None:
    """For a pending cluster that KubeRay made. It may yet get the store if the active head has let go."""
    return shared_claim(service.spec.ray_cluster_config, active) if _has_head(active) else None


def _has_head(cluster: RayCluster) -> bool:
    return holds(cluster.status.conditions, ClusterCondition.HEAD_READY) and not cluster.terminating


def choose_pending(draft: Draft[RayService], sides: Sides) -> Sides:
    """Drop, create or replace the pending cluster. A name is stored a pass before its cluster is created."""
    service, active, pending = draft.root, sides.active, sides.pending
    if active and matches_goal(service, active) and not (active.terminating and sides.pending_name):
        return evolve(sides, pending_name="", pending=None)
    if pending and matches_goal(service, pending) and not (active and locked_out(service, active)):
        return sides
    if refusal := active and shared_claim(service.spec.ray_cluster_config, active):
        draft.report_problem(refusal)
        return evolve(sides, pending_name="", pending=None)
    if sides.pending_name and not pending:
        namesake = draft.objects.get(RayCluster, draft.namespace, sides.pending_name)
        if namesake is None:
            reason = f"replace cluster {active.name}" if active else "the service has no cluster"
            draft.keep(
                RAY_CLUSTER,
                sides.pending_name,
                lambda: new_cluster(
                    draft.snapshot, service_cluster(service, sides.pending_name, beside_another=bool(active))
                ),
                reason,
            )
            return sides
    strategy = service.spec.upgrade_strategy.type
    upgrades = draft.settings.zero_downtime if strategy is None else strategy != ServiceUpgrade.NONE
    if active and not upgrades:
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
    # A first cluster has no traffic to lose, and one without proxies is meant to take none.
    has_traffic = sides.active and proxy_location(draft.root.spec) is not ProxyLocation.DISABLED
    if front and front.owner_uid != draft.root.uid:
        draft.name_taken(front)
    elif not serve_service_spec(draft.root.spec.serve_service, pending.spec).get("ports"):
        draft.report(
            "warning", "NoServePort", "the head has no port named serve, and serveService gives none"
        )
    elif has_traffic and not has_serving_pod(draft, pending):
        draft.wait(pending.ref, "readiness", f"none of its pods is both ready and labelled {keys.SERVE}=true")
    else:
        return not pending.terminating
    return False


def _point_services(draft: Draft[RayService], cluster: RayCluster) -> tuple[str, ...]:
    """Returns the step that moves the traffic, if there is one."""
    switch = keep_serve_service(draft, cluster)
    keep_stable_head_service(draft, cluster, switch)
    point_former_services(draft, cluster, switch)
    return switch


def point_former_services(draft: Draft[RayService], cluster: RayCluster, needs: tuple[str, ...] = ()) -> None:
    """Those that a rename, or a change to incremental upgrades, has left behind."""
    service = draft.root
    in_use = [names.stable_head_service(service)] if service.spec.incremental else stable_names(service)
    for other in draft.objects.owned(Service, service):
        if other.name not in in_use:
            keep_renamed_service(draft, other, cluster.name, needs)


def _point_former_route(draft: Draft[RayService], cluster: RayCluster, reading: Reading) -> None:
    """A route that incremental upgrades have left behind keeps its weights until the cluster can take all."""
    service = draft.root
    route = gateway.own(draft.objects, service, gateway.HTTP_ROUTE)
    if not (route and gates.INCREMENTAL(draft.settings)):
        return
    others = gateway.weighted_clusters(route) - {cluster.name}
    shared = any(c.name in others and _has_head(c) for c in draft.objects.owned(RayCluster, service))
    if shared and reading.asked and reading.obstacle:
        return
    front = draft.objects.get(Service, draft.namespace, names.serve_service(service))
    if (
        front
        and selected_cluster(front) == cluster.name
        and is_full(service, cluster)
        and not in_doubt(cluster)
    ):
        gateway.route_to_serve_service(draft, [{"name": p.name, "port": p.port} for p in front.spec.ports])
