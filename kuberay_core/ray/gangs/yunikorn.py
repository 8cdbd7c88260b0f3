"""Apache YuniKorn. A gang is described on each of its pods, and YuniKorn may give up on it."""

import json

from ...engine.draft import Draft
from ...engine.feature import Feature, Need, NewPod
from ...model import RayCluster, RayJob, Resource, Snapshot
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.job_words import FINISHED, Cause, Mode
from ..as_built import cluster_to_be
from ..cluster.census import may_use
from ..job.hooks import Attempt, JobCluster, Submitter
from ..kinds import RAY_CLUSTER, RAY_JOB
from ..manifests import filled
from ..pods.requests import LIMIT_RANGE, spelt
from . import common
from .size import SUBMITTER_GROUP, Members, members

NAME = "yunikorn"
APP_ID, QUEUE = "yunikorn.apache.org/app-id", "yunikorn.apache.org/queue"
TASK_GROUPS = "yunikorn.apache.org/task-groups"
GAVE_UP = keys.OWN_PREFIX + "gang-timed-out"  # on a RayJob's cluster: a pod that YuniKorn failed
_PLACING = ("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")


def _task_group(group: Members) -> Json:
    spec = group.pod.document.thaw()["spec"]
    placing = filled({field: spec.get(field) for field in _PLACING})
    return {"name": group.name, "minMember": group.pods, "minResource": spelt(group.requests), **placing}


def _task_groups(snapshot: Snapshot, cluster: RayCluster, job: RayJob | None = None) -> str:
    """The cluster's own list, which is the user's or its RayJob's, or else one for today's spec."""
    return cluster.meta.annotations.get(TASK_GROUPS) or json.dumps(
        [_task_group(group) for group in members(snapshot, cluster, job)], separators=(",", ":")
    )


def _mark(manifest: Json, parent: Resource, task_groups: str, group: str = "") -> None:
    annotations = filled({TASK_GROUPS: task_groups, keys.TASK_GROUP: group})
    labels = common.copied(parent, {APP_ID: "applicationId", QUEUE: "queue"})
    common.mark(manifest, labels=labels, annotations=annotations if task_groups else {})
    if group:
        manifest["spec"]["schedulerName"] = NAME


def _edit_pod(pod: NewPod) -> None:
    assert isinstance(pod.root, RayCluster)
    groups = _task_groups(pod.snapshot, pod.root) if common.asks_for_gang(pod.root) else ""
    _mark(pod.manifest, pod.root, groups, pod.group)


def _edit_cluster(new: JobCluster) -> None:
    """Only the job knows of its submitter Job, so the cluster's pods get the list from here."""
    job, spec, groups = new.job, new.job.spec.ray_cluster_spec, ""
    if spec and job.spec.submission_mode == Mode.K8S_JOB:
        if common.asks_for_gang(job):
            groups = _task_groups(new.snapshot, cluster_to_be(new.snapshot, job, spec), job)
        _mark(new.manifest, job, groups)


def _edit_submitter(submitter: Submitter) -> None:
    job = submitter.job
    in_gang = common.asks_for_gang(job) and common.has_own_cluster(job)
    groups = _task_groups(submitter.snapshot, submitter.cluster, job) if in_gang else ""
    _mark(submitter.manifest, job, groups, SUBMITTER_GROUP)


def _timed_out(snapshot: Snapshot, cluster: RayCluster) -> str:
    """The name of a pod that YuniKorn failed when it gave up on the gang."""
    failed = (
        pod.name
        for pod in snapshot.objects.pods(cluster.meta.namespace, cluster.name)
        if pod.trouble and pod.trouble.reason == Cause.GANG_TIMEOUT and may_use(cluster, pod)
    )
    return cluster.meta.annotations.get(GAVE_UP) or min(failed, default="")


def _why(cluster: RayCluster, pod: str) -> str:
    return f"YuniKorn found no room for the gang of cluster {cluster.name} in time, and failed pod {pod}"


def _for_cluster(draft: Draft[RayCluster]) -> list[Need]:
    """A dead pod is deleted at once, so a job's cluster keeps the fact for its job. Others try again."""
    cluster = draft.root
    common.report_overridden(draft, NAME)
    pod = draft.notes.pop(GAVE_UP, "") or _timed_out(draft.snapshot, cluster)
    if not pod:
        return []
    if not (cluster.owner_uid and common.job_name(cluster)):
        draft.report("warning", Cause.GANG_TIMEOUT.value, _why(cluster, pod))
        return []
    draft.report("warning", Cause.GANG_TIMEOUT.value, f"{_why(cluster, pod)}; no pod is replaced")
    if GAVE_UP not in cluster.meta.annotations:
        draft.notes[GAVE_UP] = pod
        draft.annotate(cluster, {GAVE_UP: pod}, "its RayJob has to learn that YuniKorn gave up", "flag")
    return [Need(met=False)]


def _for_job(draft: Draft[RayJob]) -> None:
    job = draft.root
    if job.spec.submission_mode == Mode.K8S_JOB and job.status.job_deployment_status not in FINISHED:
        common.report_overridden_submitter(draft, NAME)


def _judge(attempt: Attempt) -> None:
    cluster = common.live_cluster(attempt.snapshot, attempt.job)
    if cluster and (pod := _timed_out(attempt.snapshot, cluster)):
        attempt.failures.append((Cause.GANG_TIMEOUT, _why(cluster, pod)))


FEATURES = (
    Feature(
        name="YuniKorn",
        of=RAY_CLUSTER,
        enabled=common.Chosen(NAME),
        reads=[LIMIT_RANGE],
        wanted=_for_cluster,
        edits={NewPod: _edit_pod},
    ),
    Feature(
        name="YuniKorn",
        of=RAY_JOB,
        enabled=common.Chosen(NAME),
        reads=[LIMIT_RANGE],
        wanted=_for_job,
        edits={JobCluster: _edit_cluster, Submitter: _edit_submitter, Attempt: _judge},
    ),
)
