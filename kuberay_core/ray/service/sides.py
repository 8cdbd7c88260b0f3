"""Which cluster is active and which is pending.

The serve Service's selector, or the route, is the truth about where traffic goes, and the status follows it.
So a status that was lost, or whose write was, cannot leave the serving cluster unnamed.
"""

import attrs

from ...model import RayCluster, RayService, Service, Store
from .. import names
from ..network.stable_services import selected_cluster
from . import gateway


@attrs.frozen(kw_only=True)
class Sides:
    """A name without a cluster is one that has been deleted, or that has yet to be created."""

    active_name: str
    pending_name: str
    active: RayCluster | None
    pending: RayCluster | None


def stable_names(service: RayService) -> tuple[str, str]:
    """The names of the serve Service and the head Service, which outlast clusters."""
    return names.serve_service(service), names.stable_head_service(service)


def read_sides(objects: Store, service: RayService) -> Sides:
    own = {cluster.name: cluster for cluster in objects.owned(RayCluster, service)}
    active = service.status.active_service_status.ray_cluster_name
    pending = service.status.pending_service_status.ray_cluster_name
    front = objects.get(Service, service.meta.namespace, names.serve_service(service))
    if service.spec.incremental and (route := gateway.own(objects, service, gateway.HTTP_ROUTE)):
        routed = gateway.split_of(route, own).shares
        first, second, *_ = *routed, "", ""
        lost = not (active or pending)
        # A cluster that has traffic takes the place of one that has gone.
        active = next(
            (name for name in (first, second) if name in own and (name == first or routed[name])), active
        )
        # One with no claim on the place must not oust the successor that the status has just named.
        if second not in ("", active) and (routed[second] or lost):
            pending = second
    elif front and front.owner_uid == service.uid and selected_cluster(front) in own:
        active = selected_cluster(front)
    if service.spec.incremental and active not in own:
        active = ""
    pending = "" if pending == active else pending
    return Sides(active_name=active, pending_name=pending, active=own.get(active), pending=own.get(pending))
