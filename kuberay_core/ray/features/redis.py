"""GCS fault tolerance: how pods reach Redis, and the Job that clears it afterwards."""

import shlex

from ...model import RayCluster, Settings
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.cluster import Credential
from .. import names
from ..manifests import append, append_missing, env, filled, fixed_resources, has_named, owned, shell

CLEANUP_REQUESTS = {"cpu": "200m", "memory": "256Mi"}

_CLEANUP = """\
import os, sys, urllib.parse
from ray._private.gcs_utils import cleanup_redis_storage
address = os.environ.get("RAY_REDIS_ADDRESS", "").split(",")[0]
url = urllib.parse.urlparse(address if "://" in address else "redis://" + address)
login = dict(password=os.environ.get("REDIS_PASSWORD", url.password or ""))
{username}
sys.exit(0 if cleanup_redis_storage(
    host=url.hostname, port=url.port, use_ssl=url.scheme == "rediss",
    storage_namespace=os.environ.get("RAY_external_storage_namespace"), **login) else 1)
"""
# Older versions of Ray take no user name, so it is passed only when the head has one.
_USERNAME = 'login.update(username=os.environ.get("REDIS_USERNAME", url.username))'


def storage_namespace(cluster: RayCluster) -> str:
    options = cluster.spec.gcs_fault_tolerance_options
    fallback = cluster.meta.annotations.get(keys.STORAGE_NAMESPACE, cluster.uid)
    return (options and options.external_storage_namespace) or fallback


def connect_head(ray: Json, cluster: RayCluster) -> dict[str, str]:
    """Give the head's Ray container its Redis settings, and return the start parameters that use them."""
    append_missing(ray, "env", env("RAY_external_storage_namespace", storage_namespace(cluster)))
    options = cluster.spec.gcs_fault_tolerance_options
    if options is None:
        password = cluster.spec.head_group_spec.ray_start_params.get("redis-password")
        if password is not None:
            append_missing(ray, "env", env("REDIS_PASSWORD", password))
        return {}
    append(ray, "env", env("RAY_REDIS_ADDRESS", options.redis_address))
    params = {}
    for part, credential in (("username", options.redis_username), ("password", options.redis_password)):
        if credential is not None:
            variable = f"REDIS_{part.upper()}"
            append(ray, "env", _credential_env(variable, credential))
            params[f"redis-{part}"] = f"${variable}"
    return params


def _credential_env(name: str, credential: Credential) -> Json:
    source = credential.value_from and credential.value_from.thaw()
    return filled({"name": name, "value": credential.value, "valueFrom": source})


def cleanup_job(cluster: RayCluster, head_pod: Json, settings: Settings) -> Json:
    """A head pod cut down to one container that deletes the cluster's keys from Redis."""
    metadata, spec = head_pod["metadata"], head_pod["spec"]
    metadata["labels"][keys.NODE_TYPE] = "redis-cleanup"
    ray = {k: v for k, v in spec["containers"][0].items() if k not in ("livenessProbe", "readinessProbe")}
    append(
        ray,
        "env",
        env("RAY_redis_db_connect_retries", "120"),
        env("RAY_redis_db_connect_wait_milliseconds", "500"),
    )
    program = _CLEANUP.format(username=_USERNAME if has_named(ray["env"], "REDIS_USERNAME") else "")
    advice = "If this fails, delete the keys of $RAY_external_storage_namespace from Redis by hand."
    ray |= {
        "resources": fixed_resources(**CLEANUP_REQUESTS),
        "command": shell(settings),
        "args": [f'echo "{advice}"\npython -c {shlex.quote(program)}'],
    }
    template = {"metadata": metadata, "spec": {**spec, "containers": [ray], "restartPolicy": "Never"}}
    return {
        **owned(names.cleanup_job(cluster), cluster, metadata["labels"], metadata["annotations"]),
        "spec": {"backoffLimit": 0, "activeDeadlineSeconds": 300, "template": template},
    }
