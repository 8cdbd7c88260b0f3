"""The Ingress in front of a cluster's dashboard."""

from ..._codec.kubernetes import INGRESS
from ..._codec.objects import written
from ...engine.draft import Draft
from ...engine.patches import KEPT_FIELDS, patch_towards
from ...model import Document, Problem, RayCluster, Resource
from ...model._dependents import Ingress
from ...model._memo import cached_on
from ...model.ray import keys
from .. import names
from ..last_applied import drop_copied_last_applied
from ..manifests import OPERATOR_LABELS, filled, has_unobserved_edit, inherited_annotations
from .ports import head_ports

_INGRESS_CLASS = "kubernetes.io/ingress.class"
_MERGED = ("metadata.labels", "metadata.annotations", "spec.ingressClassName", "spec.tls")


def plan_ingress(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    if not cluster.spec.head_group_spec.enable_ingress:
        for own in draft.objects.owned(Ingress, cluster):
            if own.name == names.ingress(cluster):
                close_entrance(draft, own)
        return
    if draft.settings.openshift:  # a Route takes its place
        return
    name = names.ingress(cluster)
    found = draft.objects.get(INGRESS, draft.namespace, name)
    if found and found.owner_uid == cluster.uid:
        drop_copied_last_applied(draft, found)
    # With no record, a TLS section is one that an earlier controller wrote.
    replace = (
        ("spec.rules",) if found and KEPT_FIELDS in found.meta.annotations else ("spec.rules", "spec.tls")
    )
    draft.keep(
        INGRESS,
        name,
        lambda: _manifest(cluster).thaw(),
        "enableIngress is set",
        merge=_MERGED,
        replace=replace,
        is_current=lambda live: _matches(live, _manifest(cluster), replace),
    )


@cached_on
def _matches(found: Ingress, wanted: Document, replace: tuple[str, ...]) -> bool:
    return not patch_towards(written(found), wanted.thaw(), _MERGED, replace)


def close_entrance(draft: Draft[RayCluster], found: Resource) -> None:
    """An Ingress or Route goes on an edit that we saw, and not on a takeover."""
    if KEPT_FIELDS in found.meta.annotations:
        draft.delete(found, "enableIngress has been turned off")
        return
    if has_unobserved_edit(draft.root):  # recorded first, since the status is about to call the edit observed
        draft.annotate(found, {KEPT_FIELDS: "{}"}, "enableIngress has been turned off", "record")
        return
    drop_copied_last_applied(draft, found)
    message = f"was already off when the cluster was taken over, and {found.ref} still leads to the dashboard"
    path, remedy = "spec.headGroupSpec.enableIngress", f"delete that {draft.operator.kinds[found.kind].name}"
    draft.report_problem(Problem(path, message, code="IngressLeftOpen", level="warning", remedy=remedy))


@cached_on
def _manifest(cluster: RayCluster) -> Document:
    options = cluster.spec.head_group_spec.ingress_options
    annotations = inherited_annotations(cluster)
    port = {"number": head_ports(cluster.spec).get("dashboard", 8265)}
    backend = {"service": {"name": names.head_service(cluster), "port": port}}
    path = {"path": options.path, "pathType": options.path_type, "backend": backend}
    spec = {
        "ingressClassName": annotations.pop(_INGRESS_CLASS, None),
        "rules": [filled({"host": options.host, "http": {"paths": [path]}})],
        "tls": options.tls and options.tls.thaw(),
    }
    labels = entrance_labels(cluster)
    return Document.of(
        {"metadata": filled({"labels": labels, "annotations": annotations}), "spec": filled(spec)}
    )


def entrance_labels(cluster: RayCluster) -> dict[str, str]:
    identifier = names.label_sized(f"{cluster.name}-head")
    return {keys.CLUSTER: cluster.name, keys.IDENTIFIER: identifier, **OPERATOR_LABELS}
