"""KAI Scheduler, which forms its own gangs from the pods' owners. A submitter Job stays outside."""

from ...engine.draft import Draft
from ...engine.feature import Feature, NewPod
from ...model import Problem, RayCluster, Snapshot
from ..kinds import RAY_CLUSTER
from . import common
from .size import holds_a_place

NAME = "kai-scheduler"
QUEUE = "kai.scheduler/queue"


def _started_elsewhere(snapshot: Snapshot, cluster: RayCluster) -> bool:
    """KAI sizes a gang from the spec, so it would wait for good for pods that another scheduler has."""
    pods = snapshot.objects.pods(cluster.meta.namespace, cluster.name)
    return any(pod.scheduler != NAME and holds_a_place(cluster, pod) for pod in pods)


def _edit_pod(pod: NewPod) -> None:
    common.mark(pod.manifest, labels=common.copied(pod.root, {QUEUE: QUEUE}))
    assert isinstance(pod.root, RayCluster)
    if not _started_elsewhere(pod.snapshot, pod.root):
        pod.manifest["spec"]["schedulerName"] = NAME


def _warn(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    common.report_overridden(draft, NAME)
    if _started_elsewhere(draft.snapshot, cluster):
        message = f"some of its pods are not {NAME}'s, which would wait for them, so new ones are not either"
        remedy = "suspend and resume it when its work allows"
        draft.report_problem(Problem("", message, code="OutsideTheGang", level="warning", remedy=remedy))
    groups = cluster.spec.head_group_spec, *cluster.spec.worker_group_specs
    everywhere = {**draft.settings.default_pod_labels, **cluster.meta.labels}
    if not all(everywhere.get(QUEUE) or g.template.metadata.labels.get(QUEUE) for g in groups):
        message = "is not set, so KAI Scheduler is given no queue for the pods"
        draft.report("warning", "NoQueue", message, f"metadata.labels.{QUEUE}")


FEATURES = (
    Feature(
        name="KAI Scheduler",
        of=RAY_CLUSTER,
        enabled=common.Chosen(NAME),
        wanted=_warn,
        edits={NewPod: _edit_pod},
    ),
)
