"""Embedded GCS storage: the head keeps its state on a claim, and workers outlive it.

We never delete a claim. The garbage collector does, if the cluster owns it, and a cluster owns only one
that was made for it and is not to be retained.
"""

from collections.abc import Iterator
from contextlib import suppress

from ..._codec.kubernetes import CLAIM
from ...engine.controller import Owns, Permission, Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need
from ...model import ClusterSpec, InputError, Problem, Quantity, RayCluster
from ...model._dependents import Claim
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.options import StorageOptions
from .. import gates
from ..kinds import RAY_CLUSTER
from ..manifests import append, append_missing, env, filled
from ..pods.hooks import RayStart

_OPTIONS = "spec.gcsFaultToleranceOptions"
_VOLUME, _PATH = "gcs-storage", "/data/gcs"
_ENV = {"RAY_gcs_storage": "rocksdb", "RAY_gcs_storage_path": _PATH}
_RETAIN, _POLICIES = "Retain", ("DeleteWithCluster", "Retain")
_DEFAULT_SIZE, _DEFAULT_MODES = Quantity.parse("1Gi"), ("ReadWriteOnce",)


def _applies(cluster: RayCluster) -> bool:
    return cluster.spec.embedded_storage is not None


def claim_names(cluster: RayCluster) -> list[str]:
    storage = cluster.spec.embedded_storage
    return [] if storage is None else [storage.claim_name or f"{cluster.name}-gcs-pvc"]


def shared_claim(goal: ClusterSpec, active: RayCluster) -> Problem | None:
    """Why a RayService's next cluster cannot start beside this one: only one head can lock the store."""
    storage = goal.embedded_storage
    if storage is None or active.terminating or storage.claim_name not in claim_names(active):
        return None
    return Problem(
        "spec.rayClusterConfig.gcsFaultToleranceOptions.storage.claimName",
        f"is in use by cluster {active.name}, so the upgrade is refused and that cluster serves on",
        code="UpgradeSharesClaim",
        level="warning",
        remedy="name another claim, or none; or, to keep the state, set spec.suspend and then clear it",
    )


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    if not _applies(cluster):
        return ()
    return _problems(cluster.spec, cluster.meta.labels.get(keys.ORIGIN_KIND, ""))


@cached_on
def _problems(spec: ClusterSpec, origin: str) -> tuple[Problem, ...]:
    return tuple(_broken_rules(spec, origin))


def _broken_rules(spec: ClusterSpec, origin: str) -> Iterator[Problem]:
    options, storage, head = spec.gcs_fault_tolerance_options, spec.embedded_storage, spec.head_group_spec
    assert options is not None
    assert storage is not None
    for field in filled(
        {
            "redisAddress": options.redis_address,
            "redisUsername": options.redis_username,
            "redisPassword": options.redis_password,
            "externalStorageNamespace": options.external_storage_namespace,
        }
    ):
        yield Problem(f"{_OPTIONS}.{field}", "applies only to the redis backend")
    shaped = storage.size is not None or storage.storage_class_name is not None or storage.access_modes
    if storage.claim_name and shaped:
        message = "cannot be combined with size, storageClassName or accessModes, which shape a new claim"
        yield Problem(f"{_OPTIONS}.storage.claimName", message)
    if storage.deletion_policy not in _POLICIES:
        yield Problem(f"{_OPTIONS}.storage.deletionPolicy", f"must be {' or '.join(_POLICIES)}")
    pod, ray, ours = (
        "spec.headGroupSpec.template.spec",
        head.ray_container,
        "which the rocksdb backend generates",
    )
    for entry in ray.env:
        if entry.name in _ENV:
            yield Problem(f"{pod}.containers[0].env", f"sets {entry.name}, {ours}")
    if any(mount.name == _VOLUME or mount.mount_path == _PATH for mount in ray.volume_mounts):
        yield Problem(f"{pod}.containers[0].volumeMounts", f"uses {_VOLUME} or {_PATH}, {ours}")
    if any(volume.name == _VOLUME for volume in head.template.spec.volumes):
        yield Problem(f"{pod}.volumes", f"has {_VOLUME}, {ours}")
    if origin in ("RayJob", "RayService") and storage.deletion_policy == _RETAIN and not storage.claim_name:
        yield Problem(
            f"{_OPTIONS}.storage.deletionPolicy",
            f"is Retain, so each cluster of the {origin} leaves a claim behind that the next does not use",
            code="ClaimsAccumulate",
            level="warning",
            remedy="delete the claims that you no longer need, or use DeleteWithCluster",
        )


def _wanted(draft: Draft[RayCluster]) -> list[Need]:
    cluster, storage = draft.root, draft.root.spec.embedded_storage
    assert storage is not None
    (name,) = claim_names(cluster)
    claim = draft.objects.get(CLAIM, draft.namespace, name)
    if claim is None and storage.claim_name:
        message = f"storage.claimName names {name}, which does not exist, so the head cannot start"
        draft.report("warning", "ClaimNotFound", message)
        return []
    if claim is None:
        wanted, owned = _manifest(cluster, storage), storage.deletion_policy != _RETAIN
        kept = draft.keep(CLAIM, name, wanted, "the head keeps its state there", noun="PVC", owned=owned)
        return [kept.need(keys.HEAD_GROUP)]
    if claim.terminating:
        draft.wait(claim.ref, "delete", "a new head could not mount it", keys.HEAD_GROUP)
    elif claim.owner_uid not in ("", cluster.uid) and not storage.claim_name:
        draft.name_taken(claim)
    else:
        _follow(draft, storage, claim)
        return []
    return [Need(met=False, group=keys.HEAD_GROUP)]


def _size(storage: StorageOptions) -> Quantity:
    return _DEFAULT_SIZE if storage.size is None else storage.size


def _marks(cluster: RayCluster, storage: StorageOptions) -> dict[str, str]:
    return {keys.CLAIM_OF: cluster.uid, keys.CLAIM_SIZE: str(_size(storage))}


def _manifest(cluster: RayCluster, storage: StorageOptions) -> Json:
    spec: Json = {
        "accessModes": list(storage.access_modes or _DEFAULT_MODES),
        "resources": {"requests": {"storage": str(_size(storage))}},
    }
    if storage.storage_class_name is not None:  # the empty name asks for a volume without a class
        spec["storageClassName"] = storage.storage_class_name
    metadata = {"labels": {keys.CLUSTER: cluster.name}, "annotations": _marks(cluster, storage)}
    return {"metadata": metadata, "spec": spec}


def _follow(draft: Draft[RayCluster], storage: StorageOptions, claim: Claim) -> None:
    cluster, marks = draft.root, claim.meta.annotations
    owned, retain = claim.owner_uid == cluster.uid, storage.deletion_policy == _RETAIN
    ours = owned or marks.get(keys.CLAIM_OF) == cluster.uid
    others = [owner for owner in claim.owners.thaw() if owner.get("uid") != cluster.uid]
    change: Json = {}
    if owned and retain:
        change["ownerReferences"] = others or None
    elif ours and not (owned or retain or storage.claim_name):
        change["ownerReferences"] = [*others, draft.owner_reference()]
    if ours and marks.get(keys.CLAIM_OF) != cluster.uid:  # KubeRay made it
        change["annotations"] = _marks(cluster, storage)
    if change:
        reason = f"record that it was made for this cluster, under the policy {storage.deletion_policy}"
        draft.patch(claim, {"metadata": change}, reason, "mark")
    if storage.claim_name:
        _warn_of_other_clusters(draft, claim, others)
        return
    if not ours and not retain:
        draft.report(
            "info", "ClaimNotOwned", f"{claim.ref} was there before the cluster, and will outlast it"
        )
    if ours and _was_raised(storage, claim):
        size = str(_size(storage))
        patch = {
            "metadata": {"annotations": {keys.CLAIM_SIZE: size}},
            "spec": {"resources": {"requests": {"storage": size}}},
        }
        draft.patch(claim, patch, f"storage.size has grown from {claim.size} to {size}", "expand", noun="PVC")
    else:
        _report_differences(draft, storage, claim)


def _warn_of_other_clusters(draft: Draft[RayCluster], claim: Claim, owners: list[Json]) -> None:
    for name in (owner.get("name") for owner in owners if owner.get("kind") == RAY_CLUSTER.name):
        message = f"names {claim.ref}, which RayCluster {name} owns, so it is deleted with that cluster"
        remedy = (
            "give that cluster deletionPolicy: Retain, and then delete it: only one head can lock the store"
        )
        path = f"{_OPTIONS}.storage.claimName"
        draft.report_problem(Problem(path, message, code="ClaimOfAnother", level="warning", remedy=remedy))


def _was_raised(storage: StorageOptions, claim: Claim) -> bool:
    """Only an edit since our mark counts, so that a takeover resizes nothing."""
    with suppress(KeyError, InputError):
        return _size(storage) > claim.size and _size(storage) != Quantity.parse(
            claim.meta.annotations[keys.CLAIM_SIZE]
        )
    return False


def _report_differences(draft: Draft[RayCluster], storage: StorageOptions, claim: Claim) -> None:
    modes, wanted_class = storage.access_modes or _DEFAULT_MODES, storage.storage_class_name
    for field, differs, has in (
        ("size", _size(storage) != claim.size, claim.size),
        ("accessModes", set(modes) != set(claim.access_modes), ", ".join(claim.access_modes)),
        ("storageClassName", wanted_class not in (None, claim.storage_class), claim.storage_class or "none"),
    ):
        if differs:
            message = f"is not applied: {claim.ref} has {has}, and is used as it is"
            draft.report("warning", "ClaimDiffers", message, f"{_OPTIONS}.storage.{field}")


def _mount(pod: RayStart) -> None:
    storage = pod.cluster.spec.embedded_storage
    assert storage is not None
    if not pod.head:
        append_missing(pod.ray, "env", env("RAY_gcs_rpc_server_reconnect_timeout_s", "600"))
        return
    pod.manifest["metadata"]["annotations"][keys.FT_ENABLED] = "true"
    append(pod.ray, "env", *(env(name, value) for name, value in _ENV.items()))
    append(
        pod.ray, "volumeMounts", filled({"name": _VOLUME, "mountPath": _PATH, "subPath": storage.sub_path})
    )
    source = {"claimName": claim_names(pod.cluster)[0]}
    append(pod.manifest["spec"], "volumes", {"name": _VOLUME, "persistentVolumeClaim": source})


EMBEDDED_STORAGE = Feature(
    name="embedded GCS storage",
    of=RAY_CLUSTER,
    owns=[Owns(CLAIM, ["create", "patch"])],
    # To change a claim's owner, where OwnerReferencesPermissionEnforcement is on. No plan may use it.
    permissions=[Permission("", CLAIM.plural, ["delete"])],
    reads=[Reads(CLAIM, claim_names)],
    enabled=gates.STORAGE,
    applies=_applies,
    validate=_validate,
    wanted=_wanted,
    edits={RayStart: _mount},
)
