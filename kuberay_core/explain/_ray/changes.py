"""What a rehearsal cannot show of an edit to one of Ray's kinds, and where KubeRay would do otherwise."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._codec.fields import Fields
from ...model import RayCluster, RayCronJob, RayJob, RayService, Ref
from ...model.ray import keys
from ...model.ray.job_words import State
from ...ray.cluster.census import Census
from ...ray.cluster.recreate import recreates
from ...ray.cluster.spec_hash import spec_hash, stamp
from ...ray.gangs.labels import scheduler_meant
from ...ray.job.cluster_manifest import job_cluster
from ...ray.roots import Root, cluster_spec
from ...ray.service.cluster_manifest import service_cluster
from ...ray.service.goal import newest_cluster
from .._apply import Edit
from .._changes import Effect, Part
from .._dump import Dump
from .._pods import KUBERAY
from .._rehearsal import Rehearsal
from .._trimmed import is_applied
from .clusters import outdated_pods

_GROUP = r"workerGroupSpecs\[[^]]*\]"
_SIZE = re.compile(
    rf"{_GROUP}(\.(replicas|minReplicas|maxReplicas|numOfHosts|suspend|scaleStrategy\..*))?|suspend|idleSuspend"
)
# The operator or Ray's autoscaler reads these from the RayCluster as it runs.
_READ_LIVE = re.compile(
    rf"{_GROUP}(\.(minReplicas|maxReplicas|idleTimeoutSeconds|priority))?|upgradeStrategy\..*|idleTerminationOptions.*"
    r"|autoscalerOptions\.(idleTimeoutSeconds|upscalingMode)"
)
_OF_OTHER_OBJECTS = re.compile(
    r"headGroupSpec\.(serviceType|headService|enableIngress|ingressOptions).*|headServiceAnnotations.*|networkPolicy.*"
    r"|gcsFaultToleranceOptions\.storage\.(size|deletionPolicy)"
)
_READ_AT_START = re.compile(
    r"spec\.(entrypoint|runtimeEnvYAML|metadata|jobId|submi|clusterSelector|jobTemplate).*"
    r"|metadata\.annotations\.ray\.io/(ft-enabled|external-storage-namespace|overwrite-container-cmd)"
)
_UNREAD = re.compile(r"spec\.\w+UnhealthySecondThreshold")
# The warnings by which a planner says that it leaves an edit of these fields unapplied.
_TURNED_DOWN = {
    "ClaimDiffers": re.compile(r"\.storage\.(size|accessModes|storageClassName)"),
    "PodGroupOutdated": re.compile(r"^metadata\.labels\.(volcano\.sh/|ray\.io/priority-class-name)"),
    "UpgradeSharesClaim": re.compile(r"^spec\.rayClusterConfig\."),
}
NOT_APPLIED = {"ChangeNotApplied", "MTLSNotApplied", *_TURNED_DOWN}


class Outcome(NamedTuple):
    pods: Effect  # the gravest thing that happens to any
    kept: bool  # whether any stays
    others: bool  # whether any other object changes


def presume(dump: Dump, world: Rehearsal) -> None:
    """Supply what the dump leaves out: the cluster that a status names, and what its pods were built from."""
    root = dump.objects.peek(world.root)
    left_out = "RayCluster" not in dump.kinds or not is_applied(dump.fields(world.root))
    if isinstance(root, RayCluster):  # KubeRay's hash is not ours, so the spec before stands for it
        census = Census(dump.objects, root)
        outdated = not recreates(root) and outdated_pods(dump, root, census)
        digest = "an earlier spec" if outdated else spec_hash(root.spec)
        for pod in census.live:
            if not pod.spec_hash:
                world.patch(pod.ref, {"metadata": {"annotations": stamp(digest)}})
    elif isinstance(root, RayService) and left_out and not root.spec.suspend:
        name = root.status.active_service_status.ray_cluster_name or f"{root.name}-xxxxx"
        world.patch(root.ref, {"status": {"activeServiceStatus": {"rayClusterName": name}}})
        world.create(_cluster(root, name), service_cluster(root, name, beside_another=False))
    elif isinstance(root, RayJob) and left_out and not root.spec.cluster_selector:
        name, spec = root.status.ray_cluster_name, root.spec.ray_cluster_spec
        if name and spec and root.status.job_deployment_status in (State.WAITING, State.RUNNING):
            world.create(_cluster(root, name), job_cluster(root, spec, dump.snapshot))


def _cluster(owner: Root, name: str) -> Ref:
    return owner.ref._replace(kind="RayCluster", name=name)


def _newest(service: object) -> str:
    return newest_cluster(service) if isinstance(service, RayService) else ""


def conclude(world: Rehearsal, before: object) -> None:
    """If the edit gives a service another cluster, in the end it has only that one, at its full size."""
    service = world.snapshot.objects.peek(world.root)
    if isinstance(service, RayService) and (newest := _newest(service)) != _newest(before):
        for ref in [ref for ref in world.family if ref.kind == "RayCluster" and ref.name != newest]:
            world.remove(ref)
        if service.spec.incremental:
            world.patch(_cluster(service, newest), {"spec": service.spec.ray_cluster_config.document.thaw()})
            world.settle(with_root=False)


def drop_retired(world: Rehearsal) -> None:
    """A cluster that already waits for its deletion goes whatever the edit."""
    service = world.snapshot.objects.peek(world.root)
    for cluster in (
        world.snapshot.objects.owned(RayCluster, service) if isinstance(service, RayService) else ()
    ):
        if keys.DELETE_AFTER in cluster.meta.annotations:
            world.remove(cluster.ref)


def second_cluster(world: Rehearsal, before: Mapping[Ref, Fields]) -> str | None:
    """How a service's new cluster takes over, if it has one."""
    service = world.snapshot.objects.peek(world.root)
    if not isinstance(service, RayService) or all(
        r in before for r in world.family if r.kind == "RayCluster"
    ):
        return None
    if not any(ref.kind == "RayCluster" for ref in before):
        return ""
    if service.spec.incremental:
        return " in the end; it grows as the old one shrinks, so that both stay within maxSurgePercent"
    return ", beside the old one, which goes once the new one serves"


def judged(world: Rehearsal, edit: Edit, outcome: Outcome) -> Part:
    """What comes of one field's change."""
    root = world.snapshot.objects.peek(world.root)
    if not isinstance(root, Root | RayCronJob):
        idle = Effect.IN_PLACE if outcome.others or edit.path.startswith("metadata.") else Effect.IGNORED
        return Part(idle if outcome.pods is Effect.NONE else outcome.pods, str(edit))
    prefix = "spec.jobTemplate.rayClusterSpec" if isinstance(root, RayCronJob) else cluster_spec(root)[0]
    within = edit.path.startswith(f"{prefix}.") or edit.path == prefix
    field = edit.path.removeprefix(f"{prefix}.") if within else ""
    label = edit.path.removeprefix("metadata.labels.")
    for_new_pods = label != edit.path and scheduler_meant([label]) and outcome.kept and not outcome.others
    later = within or for_new_pods or _READ_AT_START.fullmatch(edit.path)
    sizes = _SIZE.fullmatch(field) or edit.path == "spec.suspend"
    if outcome.pods is not Effect.NONE and (sizes or (later and not outcome.kept)):
        return Part(outcome.pods, str(edit))
    passed_on = isinstance(root, RayCluster) or (isinstance(root, RayService) and sizes and not _held(world))
    if (passed_on and _READ_LIVE.fullmatch(field)) or (outcome.others and _OF_OTHER_OBJECTS.fullmatch(field)):
        return Part(Effect.IN_PLACE, str(edit))
    if _is_turned_down(world, edit):
        return Part(Effect.IGNORED, f"{edit}; it is not applied")
    if _UNREAD.fullmatch(edit.path):
        return Part(Effect.IGNORED, f"{edit}; it has no effect")
    return (
        Part(Effect.IGNORED, f"{edit}; {_why_not(root, field)}")
        if later
        else Part(Effect.IN_PLACE, str(edit))
    )


def _held(world: Rehearsal) -> bool:
    return any(report.path == "spec.rayClusterConfig" for report in world.reports)


def _is_turned_down(world: Rehearsal, edit: Edit) -> bool:
    return any(
        report.code in _TURNED_DOWN and _TURNED_DOWN[report.code].search(edit.path)
        for report in world.reports
    )


def _why_not(root: Root | RayCronJob, field: str) -> str:
    if isinstance(root, RayJob | RayCronJob):
        return f"only a later {'attempt' if isinstance(root, RayJob) else 'run'} takes it"
    spec = cluster_spec(root)[1]
    if field.endswith(".replicas") and spec and spec.enable_in_tree_autoscaling:
        return "the autoscaler decides how many pods there are"
    if _SIZE.fullmatch(field):
        return "the number of pods stays"
    hashed = field and not field.endswith(("tolerations", "Gates"))
    if isinstance(root, RayCluster) and hashed and not recreates(root):
        return "running pods stay as they are, since upgradeStrategy.type is not Recreate"
    return "running pods stay as they are"


def kuberay_differs(
    world: Rehearsal, changed: Sequence[Edit], outcome: Outcome, rewritten: Sequence[Ref]
) -> Iterator[str]:
    root, notes = world.snapshot.objects.peek(world.root), []

    def edited(pattern: str) -> list[Edit]:
        return [edit for edit in changed if re.search(pattern, edit.path)]

    if isinstance(root, RayCluster) and outcome.kept:
        if any(edit.new is None for edit in edited(f"{_GROUP}$")):
            notes.append("leaves the pods of a removed group running")
        if edited(r"\.numOfHosts$"):
            notes.append("leaves pods that do not fit the new numOfHosts running")
        if recreates(root) and edited(rf"{_GROUP}\.suspend$"):
            notes.append("restarts every pod, since its Recreate takes a group's suspend for an edit")
    if isinstance(root, RayService) and outcome.pods is not Effect.ROLLOUT:
        appended = any(edit.old is None for edit in edited(f"{_GROUP}$"))
        sizes = "" if root.spec.ray_cluster_config.enable_in_tree_autoscaling else "|replicas"
        muted = (
            rf"{_GROUP}\.(minReplicas|maxReplicas{sizes})$|\.(tolerations|schedulingGates)|Config\.suspend$"
        )
        if edited(muted) and not appended:
            notes.append("ignores an edit of sizes, tolerations, gates or suspend until its next upgrade")
    if isinstance(root, Root) and outcome.kept:
        stale = (ref.kind for ref in rewritten)
        if kinds := sorted({"Service", "Ingress"}.intersection(stale)):
            notes.append(f"leaves an existing {' or '.join(kinds)} as it is")
    return (f"{KUBERAY} {note}" for note in notes)
