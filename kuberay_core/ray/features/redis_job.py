"""The Job that clears a cluster's keys from Redis."""

import shlex

import attrs

from ..._codec.strict import read
from ...engine import syntax
from ...model import PodTemplate, RayCluster, Snapshot
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.setup import ADDRESS_ENV, NAMESPACE_ENV, USERNAME_ENV, without_login
from .. import names
from ..manifests import CREATED_BY, append, env, filled, fixed_resources, has_named, owned, shell
from ..pods.builder import group_pod
from ..pods.hooks import CleanUpPod
from .redis_storage import Storage, by_spec

NODE_TYPE = "redis-cleanup"
REQUESTS = {"cpu": "200m", "memory": "256Mi"}

_PROGRAM = """\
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
_ONLY_FOR_RAY = ("livenessProbe", "readinessProbe", "startupProbe", "lifecycle")


def cleanup_job(snapshot: Snapshot, cluster: RayCluster, storage: Storage) -> Json:
    """A head pod, cut down to one container that deletes the keys. The spec need not be valid."""
    head = cluster.spec.head_group_spec
    if not head.template.spec.containers:
        bare = {"spec": {"containers": [{"name": "ray", "image": storage.image}]}}
        head = attrs.evolve(head, template=read(bare, PodTemplate))
    pod = group_pod(snapshot, cluster, head, {})
    metadata, spec = pod["metadata"], pod["spec"]
    labels = {
        k: v for k, v in metadata["labels"].items() if syntax.is_label_key(k) and syntax.is_label_value(v)
    }
    metadata["labels"] = labels | CREATED_BY | {keys.NODE_TYPE: NODE_TYPE}
    metadata["annotations"].pop(keys.REPLACES_WORKERS, None)
    if keys.STORAGE_NAMESPACE in metadata["annotations"] and storage.namespace != by_spec(cluster).namespace:
        metadata["annotations"][keys.STORAGE_NAMESPACE] = storage.namespace
    ray = {field: value for field, value in spec["containers"][0].items() if field not in _ONLY_FOR_RAY}
    _aim(ray, storage)
    append(
        ray,
        "env",
        env("RAY_redis_db_connect_retries", "120"),
        env("RAY_redis_db_connect_wait_milliseconds", "500"),
    )
    program = _PROGRAM.format(username=_USERNAME if has_named(ray["env"], USERNAME_ENV) else "")
    advice = f"If this fails, delete the keys of ${NAMESPACE_ENV} from Redis by hand."
    ray |= {
        "resources": fixed_resources(**REQUESTS),
        "command": shell(snapshot.settings),
        "args": [f'echo "{advice}"\npython -c {shlex.quote(program)}'],
    }
    template = {"metadata": metadata, "spec": {**spec, "containers": [ray], "restartPolicy": "Never"}}
    CleanUpPod(snapshot=snapshot, cluster=cluster, manifest=template).offer()
    return {
        **owned(names.cleanup_job(cluster), cluster, metadata["labels"], metadata["annotations"]),
        "spec": {"backoffLimit": 0, "activeDeadlineSeconds": 300, "template": template},
    }


def _aim(ray: Json, storage: Storage) -> None:
    """At what the last head used. An inline credential is not recorded, so it comes from the spec."""
    address = next((entry.get("value", "") for entry in ray["env"] if entry["name"] == ADDRESS_ENV), "")
    same_server = bool(address) and without_login(address) == storage.address
    for name, source in storage.entries.items():
        used = filled({**source, "name": name})
        if not has_named(ray["env"], name):
            append(ray, "env", used)
        elif name == NAMESPACE_ENV or not same_server:  # for one server, the spec has the newer login
            ray["env"] = [used if entry["name"] == name else entry for entry in ray["env"]]
