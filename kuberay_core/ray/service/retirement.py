"""Deleting clusters that no longer serve.

The deadline is an annotation on the old cluster, so it is set once and survives a restart.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from ..._codec.strict import moment
from ...engine.draft import Draft
from ...engine.wording import duration
from ...model import InputError, RayCluster, RayService, Service
from ...model.ray import keys
from ..network.stable_services import selected_cluster
from . import gateway
from .sides import stable_names


def _stored_time(cluster: RayCluster, key: str) -> datetime | None:
    try:
        return moment(cluster.meta.annotations.get(key))
    except InputError:
        return None


def retire_clusters(draft: Draft[RayService], wanted: Collection[str] = ()) -> None:
    """`wanted` are the clusters that this pass is about to name in the status."""
    service = draft.root
    # Traffic follows a selector, whoever owns the Service that bears the name.
    fronts = [draft.objects.get(Service, draft.namespace, name) for name in stable_names(service)]
    route = gateway.own(draft.objects, service, gateway.HTTP_ROUTE)
    in_use = {
        *wanted,
        *gateway.weighted_clusters(route),
        service.status.active_service_status.ray_cluster_name,
        service.status.pending_service_status.ray_cluster_name,
        *map(selected_cluster, [*fronts, *draft.objects.owned(Service, service)]),
    }
    for cluster in draft.objects.owned(RayCluster, service):
        if cluster.name not in in_use and not cluster.terminating:
            if route and keys.DELETE_AFTER not in cluster.meta.annotations and gateway.lags(route):
                draft.wait(route.ref, "readiness", f"its Gateway may still route to cluster {cluster.name}")
            else:
                _retire(draft, cluster)
        elif cluster.name in in_use and keys.DELETE_AFTER in cluster.meta.annotations:
            draft.annotate(
                cluster, {keys.DELETE_AFTER: None, keys.RETIRED_AT: None}, "it is in use again", "reprieve"
            )


def _retire(draft: Draft[RayService], cluster: RayCluster) -> None:
    deadline = _stored_time(cluster, keys.DELETE_AFTER)
    if deadline is None:
        delay = timedelta(seconds=draft.root.spec.ray_cluster_deletion_delay_seconds)
        if delay < timedelta(0):  # an invalid delay sets no deadline, not even the default
            return
        deadline = draft.now + delay
        reason = f"cluster {cluster.name} no longer serves, and will be deleted in {duration(delay)}"
        times = {keys.DELETE_AFTER: deadline.isoformat(), keys.RETIRED_AT: draft.now.isoformat()}
        step = draft.annotate(cluster, times, reason, "retire")
        draft.announce("ScheduledRayClusterDeletion", reason, needs=(step,))
        if draft.hold_back(step):  # no deadline is stored, so there is none to wake for
            return
    else:
        if since := _stored_time(cluster, keys.RETIRED_AT):  # the first release stored only the deadline
            deadline = draft.by_our_clock(since) + (deadline - since)
        if draft.now >= deadline:
            draft.delete(cluster, "it no longer serves, and its deletion delay has passed")
            return
    draft.wait(
        cluster.ref, "deadline", "it no longer serves, and is deleted when its delay ends", until=deadline
    )
