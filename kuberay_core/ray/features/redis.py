"""GCS fault tolerance: the head keeps its state in Redis, and workers outlive it."""

from collections.abc import Iterator

from ..._codec.kubernetes import JOB
from ...engine.controller import Owns, Reads
from ...engine.draft import Draft
from ...engine.feature import CleanUp, Feature
from ...model import ClusterSpec, Problem, RayCluster, Settings
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.cluster import Credential
from ...model.ray.setup import ADDRESS_ENV, NAMESPACE_ENV, PASSWORD_ENV, USERNAME_ENV
from .. import names
from ..kinds import RAY_CLUSTER
from ..manifests import append, append_missing, env, filled
from ..pods.hooks import NewCluster, RayStart
from .live import live_head
from .redis_cleanup import FINALIZER, clean_up, record
from .redis_storage import Storage, by_spec, default_namespace, other_holders, recorded, used_by

_OPTIONS = "gcsFaultToleranceOptions"


def _applies(cluster: RayCluster) -> bool:
    """The finalizer tells of a head that may still use Redis after the spec has stopped asking."""
    return cluster.uses_redis or FINALIZER in cluster.meta.finalizers


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    annotations = cluster.meta.annotations
    return _problems(
        cluster.spec, annotations.get(keys.FT_ENABLED, ""), bool(annotations.get(keys.STORAGE_NAMESPACE))
    )


@cached_on
def _problems(spec: ClusterSpec, ft_annotation: str, namespace_annotated: bool) -> tuple[Problem, ...]:
    return tuple(problem.under("spec") for problem in _broken_rules(spec, ft_annotation, namespace_annotated))


def _broken_rules(spec: ClusterSpec, ft_annotation: str, namespace_annotated: bool) -> Iterator[Problem]:
    head, options = spec.head_group_spec, spec.gcs_fault_tolerance_options
    variables = {entry.name for entry in head.ray_container.env}
    if options is not None:
        rivals = {
            f"annotation {keys.FT_ENABLED}": ft_annotation,
            "the head's redis-password parameter": head.ray_start_params.get("redis-password"),
            f"the head's {PASSWORD_ENV} variable": PASSWORD_ENV in variables,
            f"the head's {ADDRESS_ENV} variable": ADDRESS_ENV in variables,
            f"annotation {keys.STORAGE_NAMESPACE}": namespace_annotated,
        }
        yield from (
            Problem(_OPTIONS, f"cannot be combined with {rival}") for rival, given in rivals.items() if given
        )
        if options.storage is not None and spec.embedded_storage is None:
            yield Problem(f"{_OPTIONS}.storage", "applies only to the rocksdb backend")
    elif ft_annotation.lower() != "true" and ADDRESS_ENV in variables:
        path = "headGroupSpec.template.spec.containers[0].env"
        yield Problem(path, f"sets {ADDRESS_ENV} without fault tolerance; use {_OPTIONS}")
    if head.ray_start_params.get("redis-username") or USERNAME_ENV in variables:
        yield Problem("headGroupSpec", f"sets a Redis user name; use {_OPTIONS}.redisUsername")


def _cleans_up(settings: Settings) -> bool:
    return settings.redis_cleanup


def _record_use(draft: Draft[RayCluster]) -> None:
    """The last head may be long gone when the cluster is deleted, and the spec may have changed since."""
    cluster = draft.root
    if head := live_head(draft.objects, cluster):
        record(draft, used_by(head))
    elif not (FINALIZER in cluster.meta.finalizers or cluster.status.conditions or recorded(cluster.meta)):
        record(draft, Storage())


def _connect(pod: RayStart) -> None:
    cluster = pod.cluster
    if not cluster.uses_redis:
        return
    if not pod.head:
        append_missing(pod.ray, "env", env("RAY_gcs_rpc_server_reconnect_timeout_s", "600"))
        return
    namespace, options = default_namespace(cluster), cluster.spec.gcs_fault_tolerance_options
    pod.manifest["metadata"]["annotations"] |= {keys.FT_ENABLED: "true", keys.STORAGE_NAMESPACE: namespace}
    append_missing(pod.ray, "env", env(NAMESPACE_ENV, namespace))
    if options is None:
        if (password := pod.group.ray_start_params.get("redis-password")) is not None:
            append_missing(pod.ray, "env", env(PASSWORD_ENV, password))
        return
    append(pod.ray, "env", env(ADDRESS_ENV, options.redis_address))
    for param, variable, credential in (
        ("redis-username", USERNAME_ENV, options.redis_username),
        ("redis-password", PASSWORD_ENV, options.redis_password),
    ):
        if credential is not None:
            append(pod.ray, "env", _credential_env(variable, credential))
            pod.params[param] = f'"${variable}"'


def _credential_env(name: str, credential: Credential) -> Json:
    source = credential.value_from and credential.value_from.thaw()
    return filled({"name": name, "value": credential.value, "valueFrom": source})


def _keep_apart(new: NewCluster) -> None:
    """Two heads in one storage namespace would overwrite each other's state."""
    storage, spec = by_spec(new.cluster), new.manifest["spec"]
    fixed = storage.entries.get(NAMESPACE_ENV, {}).get("value")
    if not (fixed and other_holders(new.snapshot.objects, new.cluster, storage)):
        return
    own, annotations = f"{fixed}-{new.cluster.name}", new.manifest["metadata"].setdefault("annotations", {})
    # Ours outlasts the service's annotations being copied again; the user's field is what KubeRay reads.
    annotations[keys.OWN_STORAGE_NAMESPACE] = own
    if spec.get(_OPTIONS) is None:
        annotations[keys.STORAGE_NAMESPACE] = own
    else:
        spec[_OPTIONS]["externalStorageNamespace"] = own
    for entry in spec["headGroupSpec"]["template"]["spec"]["containers"][0].get("env") or ():
        if entry["name"] == NAMESPACE_ENV:
            entry["value"] = own


FAULT_TOLERANCE = Feature(
    name="GCS fault tolerance",
    of=RAY_CLUSTER,
    owns=[Owns(JOB, ["create"])],
    reads=[Reads(JOB, names.own, label=keys.CLUSTER)],
    applies=_applies,
    validate=_validate,
    wanted=_record_use,
    edits={RayStart: _connect, NewCluster: _keep_apart},
    clean_up=CleanUp(FINALIZER, clean_up, enabled=_cleans_up),
)
