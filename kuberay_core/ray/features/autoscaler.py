"""The autoscaler's container and its permissions."""

from ...model import RayCluster, Settings
from ...model._frozen import Json
from ...model.ray import keys
from .. import names
from ..manifests import OPERATOR_LABELS, append, env, field_env, fixed_resources, owned, shell
from .auth import authenticate

CLUSTER_ENV = (
    field_env("RAY_CLUSTER_NAME", f"metadata.labels['{keys.CLUSTER}']"),
    field_env("RAY_CLUSTER_NAMESPACE", "metadata.namespace"),
)
RESOURCES = fixed_resources("500m", "512Mi")
_COMMAND = (
    "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)"
)
_RBAC = "rbac.authorization.k8s.io"


def container(cluster: RayCluster, pod_spec: Json, settings: Settings) -> Json:
    options = cluster.spec.autoscaler_options.document.thaw()
    built: Json = {
        "name": "autoscaler",
        "image": cluster.spec.head_group_spec.ray_container.image,
        "imagePullPolicy": "IfNotPresent",
        "command": options.get("command") or shell(settings),
        "args": options.get("args") or [_COMMAND],
        "resources": RESOURCES,
        "env": [
            *CLUSTER_ENV,
            field_env("RAY_HEAD_POD_NAME", "metadata.name"),
            env("KUBERAY_CRD_VER", "v1"),
            env("KUBERAY_GEN_AUTOSCALER_START_CMD", _COMMAND),
        ],
    }
    authenticate(built, pod_spec, cluster)
    for field in ("image", "imagePullPolicy", "resources", "securityContext", "envFrom"):
        if field in options:
            built[field] = options[field]
    for field in ("env", "volumeMounts"):
        append(built, field, *options.get(field, ()))
    return built


def _rbac_object(cluster: RayCluster) -> Json:
    return owned(names.short(cluster.name), cluster, {keys.CLUSTER: cluster.name, **OPERATOR_LABELS})


def service_account(cluster: RayCluster) -> Json:
    return _rbac_object(cluster)


def role(cluster: RayCluster) -> Json:
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
        {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
    ]
    return {**_rbac_object(cluster), "rules": rules}


def role_binding(cluster: RayCluster) -> Json:
    subject = {
        "kind": "ServiceAccount",
        "name": names.service_account(cluster),
        "namespace": cluster.meta.namespace,
    }
    return {
        **_rbac_object(cluster),
        "subjects": [subject],
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": names.short(cluster.name)},
    }
