"""The Services that a cluster owns."""

from functools import partial

from ..._codec.kubernetes import SERVICE
from ...engine.draft import Draft
from ...model import RayCluster, Service
from ...model.ray import keys
from .. import names
from ..cluster.census import may_use
from . import services


def head_services(draft: Draft[RayCluster]) -> list[Service]:
    cluster = draft.root
    identity = services.head_identity(cluster).items()
    labelled = draft.objects.labelled(Service, draft.namespace, keys.CLUSTER, cluster.name)
    return [
        service
        for service in labelled
        if identity <= service.meta.labels.items() and may_use(cluster, service)
    ]


def plan_services(draft: Draft[RayCluster], found: list[Service]) -> None:
    cluster = draft.root
    if not found:
        build = partial(services.head_service, cluster, draft.settings)
        draft.keep(SERVICE, names.head_service(cluster), build, "the cluster has no head Service")
    elif len(found) > 1:
        message = f"{len(found)} Services have the head's labels; keep only {names.head_service(cluster)}"
        draft.report("warning", "MultipleHeadServices", message)
    if any(group.num_of_hosts > 1 for group in cluster.spec.worker_group_specs):
        headless = draft.objects.labelled(Service, draft.namespace, keys.HEADLESS_FOR, cluster.name)
        if not any(may_use(cluster, service) for service in headless):
            build = partial(services.headless_service, cluster)
            draft.keep(
                SERVICE, f"{cluster.name}-headless", build, "the hosts of a replica need to find each other"
            )
    if cluster.meta.annotations.get("ray.io/enable-serve-service") == "true":
        name = f"{cluster.name}-serve-svc"
        if draft.objects.get(Service, draft.namespace, name):
            return
        if services.serve_ports(cluster.spec):
            draft.keep(
                SERVICE, name, partial(services.cluster_serve_service, cluster), "an annotation asks for it"
            )
        else:
            draft.report(
                "warning", "NoServePort", "the head has no port named serve, so there is no serve Service"
            )
