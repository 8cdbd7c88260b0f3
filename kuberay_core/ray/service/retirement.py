"""Deleting clusters that no longer serve.

The deadline is an annotation on the old cluster, so it is set once and survives a restart.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from ..._codec.scalars import moment
from ...engine.draft import Draft
from ...engine.wording import duration
from ...model import InputError, RayCluster, RayService, Service
from ...model.ray import keys
from ..network.stable_services import selected_cluster
from . import gateway
from .sides import stable_names

_LENGTH = "retirement/"  # a note for each old cluster: the seconds that its wait had left when first seen


def _stored_deadline(cluster: RayCluster) -> datetime | None:
    try:
        return moment(cluster.meta.annotations.get(keys.DELETE_AFTER))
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
    lengths = {key: draft.notes.pop(key) for key in list(draft.notes) if key.startswith(_LENGTH)}
    for cluster in draft.objects.owned(RayCluster, service):
        if cluster.name not in in_use and not cluster.terminating:
            if route and keys.DELETE_AFTER not in cluster.meta.annotations and gateway.lags(route):
                draft.wait(route.ref, "readiness", f"its Gateway may still route to cluster {cluster.name}")
            else:
                _retire(draft, cluster, lengths.get(_LENGTH + cluster.name))
        elif cluster.name in in_use and keys.DELETE_AFTER in cluster.meta.annotations:
            draft.annotate(cluster, {keys.DELETE_AFTER: None}, "it is in use again", "reprieve")


def _retire(draft: Draft[RayService], cluster: RayCluster, length: str | None) -> None:
    deadline = _stored_deadline(cluster)
    if deadline is None:
        delay = timedelta(seconds=draft.root.spec.ray_cluster_deletion_delay_seconds)
        if delay < timedelta(0):  # an invalid delay sets no deadline, not even the default
            return
        deadline = draft.now + delay
        reason = f"cluster {cluster.name} no longer serves, and will be deleted in {duration(delay)}"
        draft.notes[_LENGTH + cluster.name] = str(delay.total_seconds())
        step = draft.annotate(cluster, {keys.DELETE_AFTER: deadline.isoformat()}, reason, "retire")
        draft.announce("ScheduledRayClusterDeletion", reason, needs=(step,))
        if draft.hold_back(step):  # no deadline is stored, so there is none to wake for
            return
    else:
        # A clock that goes back must not lengthen the wait, and an edit of the delay must not move it.
        delay = timedelta(seconds=float(length)) if length else max(deadline - draft.now, timedelta(0))
        draft.notes[_LENGTH + cluster.name] = str(delay.total_seconds())
        deadline = draft.by_our_clock(deadline - delay) + delay
        if draft.now >= deadline:
            draft.delete(cluster, "it no longer serves, and its deletion delay has passed")
            return
    draft.wait(
        cluster.ref, "deadline", "it no longer serves, and is deleted when its delay ends", until=deadline
    )
