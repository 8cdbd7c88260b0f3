"""Token authentication: the Secret, and what a container needs to present the token."""

from ...model import RayCluster
from ...model._frozen import Json
from ...model.ray import keys
from .. import names
from ..manifests import append_missing, env, owned


def wants_secret(cluster: RayCluster) -> bool:
    auth = cluster.spec.auth_options
    return (
        auth is not None and auth.mode != "disabled" and not (auth.enable_k8s_token_auth or auth.secret_name)
    )


def secret(cluster: RayCluster) -> Json:
    """Without its token, which must be unguessable and so is added by `wire`."""
    return owned(names.short(cluster.name), cluster, {keys.CLUSTER: cluster.name})


def authenticate(container: Json, pod_spec: Json, cluster: RayCluster) -> None:
    auth = cluster.spec.token_auth
    if auth is None:
        return
    append_missing(container, "env", env("RAY_AUTH_MODE", "token"))
    if auth.enable_k8s_token_auth:
        mount = {"name": "ray-token", "mountPath": "/var/run/secrets/ray.io/serviceaccount", "readOnly": True}
        volume = {"name": "ray-token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
        append_missing(container, "env", env("RAY_ENABLE_K8S_TOKEN_AUTH", "true"))
        append_missing(container, "volumeMounts", mount)
        append_missing(pod_spec, "volumes", volume)
    else:
        source = {"secretKeyRef": {"name": names.token_secret(cluster), "key": "auth_token"}}
        append_missing(container, "env", {"name": "RAY_AUTH_TOKEN", "valueFrom": source})
