"""Volcano. Every cluster is a gang with a PodGroup, which for a RayJob's cluster is the job's."""

import re
from typing import Any

from ...engine.controller import Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need, NewPod
from ...engine.patches import parsed_record
from ...model import Document, Problem, RayCluster, RayJob, Ref, Resource
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.job_words import FINISHED, Mode, State
from ..as_built import cluster_to_be
from ..cluster.census import Census
from ..cluster.suspension import Suspension
from ..cluster.validation import cluster_problem
from ..job.hooks import JobCluster, Submitter
from ..job.validation import job_problem
from ..kinds import RAY_CLUSTER, RAY_JOB
from ..manifests import filled, inherited_annotations
from ..pods.requests import LIMIT_RANGE
from . import common
from .kinds import VOLCANO_POD_GROUP, PodGroup
from .pod_group import empty_pod_group, keep_pod_group
from .size import EMPTY, SUBMITTER_GROUP, Size, is_active, size

NAME = "volcano"
QUEUE, PRIORITY = "volcano.sh/queue-name", "ray.io/priority-class-name"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier-allowed"
# What a PodGroup was made with. Its own spec cannot tell, since Volcano's webhook may choose a queue.
_PLACEMENT = keys.OWN_PREFIX + "placement"


def _group_name(root: Resource) -> str:
    return f"ray-{common.job_name(root) or root.name}-pg"


def _group_names(root: Resource) -> list[str]:
    return [_group_name(root)]


def _mark(manifest: Json, parent: Resource, group: str) -> None:
    annotations = {keys.VOLCANO_GROUP: _group_name(parent), "volcano.sh/task-spec": group}
    labels = common.copied(parent, {QUEUE: QUEUE, PRIORITY: PRIORITY})
    common.mark(manifest, labels=labels, annotations=annotations)
    if group:
        manifest["spec"]["schedulerName"] = NAME


def _edit_pod(pod: NewPod) -> None:
    _mark(pod.manifest, pod.root, pod.group)


def _edit_cluster(cluster: JobCluster) -> None:
    if cluster.job.spec.submission_mode == Mode.K8S_JOB:
        _mark(cluster.manifest, cluster.job, "")


def _edit_submitter(submitter: Submitter) -> None:
    _mark(submitter.manifest, submitter.job, SUBMITTER_GROUP)


def _for_cluster(draft: Draft[RayCluster]) -> list[Need]:
    cluster = draft.root
    common.report_overridden(draft, NAME)
    if not is_active(cluster):
        return []
    if not common.job_name(cluster):
        return [_keep(draft, size(draft.snapshot, cluster, gang=_group_name(cluster)), cluster)]
    found = draft.objects.get(VOLCANO_POD_GROUP, draft.namespace, _group_name(cluster))
    if not cluster.owner_uid:  # no job will ever make it
        if found is None:
            message = f"says RayJob, so new pods wait for that job's PodGroup {_group_name(cluster)}"
            message += ", but no job owns the cluster"
            path, remedy = (
                f"metadata.labels.{keys.ORIGIN_KIND}",
                "remove the label, then suspend and resume it",
            )
            draft.report_problem(Problem(path, message, code="NoPodGroup", level="warning", remedy=remedy))
        return []
    sized = found and found.owner_uid == cluster.owner_uid and found.spec.min_member
    if found and (sized or not found.owner_uid) and not found.terminating:
        return []
    draft.require(VOLCANO_POD_GROUP)
    target = Ref(VOLCANO_POD_GROUP.key, draft.namespace, _group_name(cluster))
    draft.wait(target, "update", "new pods need it, and the cluster's RayJob has yet to size it")
    return [Need(met=False)]


def _release(suspension: Suspension) -> None:
    empty_pod_group(suspension.draft, VOLCANO_POD_GROUP, _group_name(suspension.draft.root))


def _for_job(draft: Draft[RayJob]) -> None:
    """From what is there, in every state. Nothing of the job waits for it: its cluster's pods do."""
    job, state = draft.root, draft.root.status.job_deployment_status
    cluster = live = common.live_cluster(draft.snapshot, job)
    spec = job.spec.ray_cluster_spec
    if live is None and spec and state == State.INITIALIZING and not job.spec.suspend:
        cluster = None if job_problem(job, draft.operator) else cluster_to_be(draft.snapshot, job, spec)
    if cluster is None:
        _keep(draft, EMPTY, None)
    elif not (is_active(cluster) and cluster_problem(cluster, draft.operator)):
        submits = state not in FINISHED and not job_problem(job, draft.operator)
        if submits and job.spec.submission_mode == Mode.K8S_JOB:
            common.report_overridden_submitter(draft, NAME)
        _keep(draft, size(draft.snapshot, cluster, job if submits else None, gang=_group_name(job)), live)


def _keep(draft: Draft[Any], wanted: Size, cluster: RayCluster | None) -> Need:
    root, name = draft.root, _group_name(draft.root)
    if wanted == EMPTY:
        return empty_pod_group(draft, VOLCANO_POD_GROUP, name)
    found = draft.objects.get(VOLCANO_POD_GROUP, draft.namespace, name)
    if problem := label_problem(root):  # reported with the other labels
        if found:
            return keep_pod_group(draft, VOLCANO_POD_GROUP, name, wanted, {})
        draft.obstacles.append(problem)
        return Need(met=False)
    placement = _placement(root)
    if found and found.owner_uid == root.uid and (changed := _differences(found, placement)):
        what = f"its {' and '.join(changed)} no longer {'follow' if changed[1:] else 'follows'} the labels"
        if cluster is None or not (Census(draft.objects, cluster).live or draft.expects_any("create")):
            draft.delete(found, f"{what}, and it has no pods, so it is made anew")
            return Need(met=False)
        message = f"PodGroup {name} has pods, so {what}; suspend and resume to move it"
        draft.report("warning", "PodGroupOutdated", message)
    annotations = {**inherited_annotations(root), _PLACEMENT: Document.of(placement).text}
    fields = {"metadata": {"annotations": annotations}, "spec": placement, "status": {"phase": "Pending"}}
    return keep_pod_group(draft, VOLCANO_POD_GROUP, name, wanted, fields)


def label_problem(root: Resource) -> Problem | None:
    labels = root.meta.labels
    if labels.get(MODE, "") not in ("", "hard", "soft"):
        label, expected = MODE, "hard or soft"
    elif MODE in labels and not re.fullmatch(r"[0-9]{1,9}", labels.get(TIER, "0")):
        label, expected = TIER, "a whole number"
    else:
        return None
    message = f"must be {expected}; until it is, no PodGroup is made, and no pod without one"
    return Problem(f"metadata.labels.{label}", message, code="BadSchedulerLabel", level="warning")


def _placement(root: Resource) -> Json:
    labels = root.meta.labels
    placement: Json = common.copied(root, {QUEUE: "queue", PRIORITY: "priorityClassName"})
    if MODE in labels:
        tier = {"highestTierAllowed": int(labels[TIER])} if TIER in labels else {}
        placement["networkTopology"] = {"mode": labels[MODE] or "hard", **tier}
    return placement


def _differences(found: PodGroup, placement: Json) -> list[str]:
    if _PLACEMENT in found.meta.annotations:
        made = parsed_record(found.meta.annotations[_PLACEMENT])
    else:  # by KubeRay
        spec = found.spec.document.thaw()
        made = filled({field: spec.get(field) for field in placement})
        if isinstance(topology := made.get("networkTopology"), dict):
            made["networkTopology"] = {key: topology.get(key) for key in placement["networkTopology"]}
    return sorted(field for field in {*made, *placement} if made.get(field) != placement.get(field))


_SHARED: dict[str, Any] = {
    "name": "Volcano",
    "enabled": common.Chosen(NAME),
    "owns": [VOLCANO_POD_GROUP],
    "reads": [Reads(VOLCANO_POD_GROUP, _group_names), LIMIT_RANGE],
}
FEATURES = (
    Feature(of=RAY_CLUSTER, wanted=_for_cluster, edits={NewPod: _edit_pod, Suspension: _release}, **_SHARED),
    Feature(
        of=RAY_JOB,
        applies=common.has_own_cluster,
        wanted=_for_job,
        edits={JobCluster: _edit_cluster, Submitter: _edit_submitter},
        **_SHARED,
    ),
)
