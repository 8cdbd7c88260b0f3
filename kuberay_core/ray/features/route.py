"""On OpenShift a Route takes the place of the Ingress. No pod waits for it."""

from ..._codec.kubernetes import ROUTE
from ...engine import syntax
from ...engine.controller import Permission, Reads
from ...engine.draft import Draft
from ...engine.feature import Feature
from ...engine.names import generated
from ...engine.patches import KEPT_FIELDS
from ...model import Document, Problem, RayCluster, Ref, Settings
from ...model._memo import cached_on
from ...model.ray import keys
from .. import names
from ..cluster.census import may_use
from ..kinds import RAY_CLUSTER
from ..last_applied import drop_copied_last_applied
from ..manifests import filled, has_unobserved_edit, inherited_annotations
from ..network.ingress import close_entrance, entrance_labels
from ..network.ports import head_ports

_OPTIONS = "spec.headGroupSpec.ingressOptions"
# The router fills in a host, and users add TLS by hand, so these take only what an edit changes.
_FOLLOWED = ("spec.host", "spec.path", "spec.tls", "spec.to", "spec.port")


def _names(cluster: RayCluster) -> list[str]:
    """KubeRay's name if that is valid, then one with a hash.

    A generated host starts with `<name>-<namespace>`, which must be a label of at most 63 characters.
    """
    whole, space = f"{cluster.name}-head-route", len(cluster.meta.namespace)
    cut = whole[: max(51 - space, 0)]
    usual = [names.short(cut)] if cut and syntax.is_dns_label(names.short(cut)) else []
    stem = whole[: max(56 - space, 0)].rstrip("-")
    return [*usual, generated(f"{stem}-" if stem else "", cluster.name)]


def _wanted(draft: Draft[RayCluster]) -> None:
    cluster, head = draft.root, draft.root.spec.head_group_spec
    if not head.enable_ingress:
        for own in draft.objects.owned(ROUTE, cluster):
            if own.name in _names(cluster):
                close_entrance(draft, own)
        return
    labelled = draft.objects.labelled(ROUTE, draft.namespace, keys.CLUSTER, cluster.name)
    usable = [route for route in labelled if may_use(cluster, route)]
    ours = [route for route in draft.objects.owned(ROUTE, cluster) if route.name in _names(cluster)]
    if usable and not ours:  # the user's own
        return
    # A predecessor's is waited for. It may have gone already, and given way to one of ours.
    passing = [None, *labelled]
    free = [name for name in _names(cluster) if draft.objects.get(ROUTE, draft.namespace, name) in passing]
    # One that was just made keeps its place, though the first name may have come free meanwhile.
    free.sort(key=lambda name: not draft.expects("create", Ref(ROUTE.key, draft.namespace, name)))
    for route in ours:
        drop_copied_last_applied(draft, route)
    draft.keep(
        ROUTE,
        ours[0].name if ours else free[0] if free else _names(cluster)[-1],
        _manifest(cluster).thaw,
        "enableIngress is set",
        merge=("metadata.labels", "metadata.annotations"),
        follow=_FOLLOWED,
        edited=has_unobserved_edit(cluster),
    )
    if head.ingress_options.tls and head.ingress_options.tls.thaw():
        bare = bool(ours) and KEPT_FIELDS in ours[0].meta.annotations and not ours[0].spec.thaw().get("tls")
        outcome = "has no TLS" if bare else "ends TLS with the router's own certificate"
        message = f"cannot give a Route its certificate, so the Route {outcome}"
        remedy = "set spec.tls on the Route, where it is kept"
        draft.report_problem(
            Problem(f"{_OPTIONS}.tls", message, code="RouteTLS", level="warning", remedy=remedy)
        )


@cached_on
def _manifest(cluster: RayCluster) -> Document:
    options = cluster.spec.head_group_spec.ingress_options
    secure = options.tls and options.tls.thaw()
    spec = {
        "host": options.host,
        "path": options.path if options.path != "/" else "",
        "tls": secure and {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"},
        "to": {"kind": "Service", "name": names.head_service(cluster), "weight": 100},
        "port": {"targetPort": head_ports(cluster.spec).get("dashboard", 8265)},
        "wildcardPolicy": "None",
    }
    metadata = {"labels": entrance_labels(cluster), "annotations": inherited_annotations(cluster)}
    return Document.of({"metadata": filled(metadata), "spec": filled(spec)})


def _own_name(cluster: RayCluster) -> list[str]:
    return [cluster.name] if cluster.spec.head_group_spec.enable_ingress else []


def _wanted_names(cluster: RayCluster) -> list[str]:
    return _names(cluster) if cluster.spec.head_group_spec.enable_ingress else []


def _on_openshift(settings: Settings) -> bool:
    return settings.openshift


ROUTES = Feature(
    name="the OpenShift Route",
    of=RAY_CLUSTER,
    owns=[ROUTE],
    permissions=[Permission("route.openshift.io", "routes/custom-host", ["create", "update"])],
    reads=[Reads(ROUTE, _own_name, label=keys.CLUSTER), Reads(ROUTE, _wanted_names)],
    enabled=_on_openshift,
    wanted=_wanted,
)
