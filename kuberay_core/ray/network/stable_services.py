"""The Services of a RayJob or RayService, which keep their names while clusters come and go."""

from collections.abc import Callable

from ..._codec.kubernetes import SERVICE
from ..._codec.merge import replacement
from ...engine.draft import Draft
from ...model import RayCluster, Service
from ...model._frozen import Json
from ...model._meta import Resource
from ...model.ray import keys

# The server allocates these, and keeps them when a Service's spec is replaced.
_ALLOCATED = ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")


def selected_cluster(service: Service | None) -> str:
    return service.spec.selector.get(keys.CLUSTER, "") if service else ""


def point_service(
    draft: Draft[Resource],
    name: str,
    cluster: RayCluster,
    build: Callable[[], Json],
    needs: tuple[str, ...] = (),
) -> str | None:
    """Make the Service select the cluster. Returns the step that does it, or None if no write can or need."""
    kept = draft.keep(SERVICE, name, build, f"give cluster {cluster.name} a name that lasts", needs=needs)
    if (found := kept.found) is None:
        return next(iter(kept.steps), None)
    if selected_cluster(found) == cluster.name:
        return None
    spec = build()["spec"]
    if found.spec.cluster_ip == "None" and spec.get("type", "ClusterIP") != "ClusterIP":
        return draft.delete(found, f"a headless Service cannot become {spec['type']}, so it is made anew")
    old = dict.fromkeys(found.spec_fields) | {"selector": found.spec.selector}
    patch = {field: value for field, value in replacement(old, spec).items() if field not in _ALLOCATED}
    reason = f"select cluster {cluster.name}, not {selected_cluster(found) or 'nothing'}"
    return draft.patch(found, {"spec": patch}, reason, "point", needs, "Service")
