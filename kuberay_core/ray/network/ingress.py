"""The Ingress in front of a cluster's dashboard."""

from ..._codec.kubernetes import INGRESS
from ..._codec.merge import replacement
from ...engine.draft import Draft
from ...model import RayCluster
from ...model._frozen import Json
from ...model.ray import keys
from .. import names
from ..manifests import OPERATOR_LABELS, filled, inherited_annotations, owned
from .services import head_ports

_INGRESS_CLASS = "kubernetes.io/ingress.class"


def plan_ingress(draft: Draft[RayCluster]) -> None:
    cluster, name = draft.root, names.ingress(draft.root)
    if not cluster.spec.head_group_spec.enable_ingress:
        return
    wanted = ingress(cluster)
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


def ingress(cluster: RayCluster) -> Json:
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
    identifier = names.label_sized(f"{cluster.name}-head")
    labels = {keys.CLUSTER: cluster.name, keys.IDENTIFIER: identifier, **OPERATOR_LABELS}
    return {**owned(names.ingress(cluster), cluster, labels, annotations), "spec": filled(spec)}
