"""The objects that a cluster needs beside its pods. One that fails holds back only what needs it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from ..._codec.kinds import Kind
from ..._codec.kubernetes import INGRESS, ROLE, ROLE_BINDING, SECRET, SERVICE, SERVICE_ACCOUNT
from ..._codec.merge import replacement
from ...engine.draft import Draft
from ...model import RayCluster, Service
from ...model._dependents import ServiceAccount
from ...model._frozen import Json
from ...model.ray import keys
from .. import names
from ..features import auth, autoscaler
from ..network import services
from .census import may_use


@attrs.frozen
class Needs:
    """The steps that a new pod depends on. None means that no such pod can be created."""

    head: tuple[str, ...] | None
    workers: tuple[str, ...] | None


def head_services(draft: Draft[RayCluster]) -> list[Service]:
    cluster = draft.root
    identity = services.head_identity(cluster).items()
    labelled = draft.objects.labelled(Service, draft.namespace, keys.CLUSTER, cluster.name)
    return [
        service
        for service in labelled
        if identity <= service.meta.labels.items() and may_use(cluster, service)
    ]


def plan_dependents(draft: Draft[RayCluster], found: list[Service]) -> Needs:
    """`found` are the cluster's head Services."""
    cluster = draft.root
    account = _rbac(draft) if cluster.spec.enable_in_tree_autoscaling else ()
    if cluster.spec.head_group_spec.enable_ingress:
        _ingress(draft)
    secret: tuple[str, ...] = ()
    if auth.wants_secret(cluster):
        name, build = names.short(cluster.name), partial(auth.secret, cluster)
        reason = "the cluster has authOptions and no Secret for its token"
        secret = draft.keep(SECRET, name, build, reason, borrow=True, token_key="auth_token").steps
    _services(draft, found)
    return Needs(head=None if account is None else (*account, *secret), workers=secret)


def _rbac(draft: Draft[RayCluster]) -> tuple[str, ...] | None:
    cluster = draft.root
    builders: dict[Kind[Any], Callable[[RayCluster], Json]] = {
        ROLE: autoscaler.role,
        ROLE_BINDING: autoscaler.role_binding,
    }
    chosen = cluster.spec.head_group_spec.template.spec.service_account_name
    if not chosen:
        builders = {SERVICE_ACCOUNT: autoscaler.service_account, **builders}
    elif not draft.objects.get(ServiceAccount, draft.namespace, chosen):
        message = (
            f"the head names ServiceAccount {chosen}, which does not exist; no head is created without it"
        )
        draft.report("warning", "AutoscalerServiceAccountNotFound", message)
        return None
    name, steps = names.short(cluster.name), {}
    for kind, build in builders.items():
        kept = draft.keep(kind, name, partial(build, cluster), "the autoscaler needs it", borrow=True)
        steps[kind] = kept.steps
    return steps.get(SERVICE_ACCOUNT, ())


def _services(draft: Draft[RayCluster], found: list[Service]) -> None:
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


def _ingress(draft: Draft[RayCluster]) -> None:
    cluster, name = draft.root, names.ingress(draft.root)
    wanted = services.ingress(cluster)
    if found := draft.keep(INGRESS, name, wanted, "enableIngress is set").found:
        spec = found.spec.thaw()
        if "ingressClassName" in spec:  # the server fills in the default class
            wanted["spec"].setdefault("ingressClassName", spec["ingressClassName"])
        old = {"metadata": {"labels": found.meta.labels, "annotations": found.meta.annotations}, "spec": spec}
        metadata = {field: wanted["metadata"].get(field, {}) for field in ("labels", "annotations")}
        new = {"metadata": metadata, "spec": wanted["spec"]}
        if old != new:
            draft.patch(
                found, replacement(old, new), "it no longer matches the cluster's spec", noun="Ingress"
            )
