"""KAI Scheduler, which forms its own gangs from the pods' owners. A submitter Job stays outside."""

from ...engine.draft import Draft
from ...engine.feature import Feature, NewPod
from ...model import RayCluster
from ..kinds import RAY_CLUSTER
from . import common

NAME = "kai-scheduler"
QUEUE = "kai.scheduler/queue"


def _edit_pod(pod: NewPod) -> None:
    common.mark(pod.manifest, labels=common.copied(pod.root, {QUEUE: QUEUE}))
    pod.manifest["spec"]["schedulerName"] = NAME


def _warn(draft: Draft[RayCluster]) -> None:
    cluster = draft.root
    common.report_overridden(draft, NAME)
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
