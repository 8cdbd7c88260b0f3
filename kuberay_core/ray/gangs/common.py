"""What the schedulers' features share."""

from collections.abc import Mapping

import attrs

from ...engine.draft import Draft
from ...model import RayCluster, RayJob, Resource, Settings, Snapshot
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys

GANG = "ray.io/gang-scheduling-enabled"


@attrs.frozen
class Chosen:
    """Whether the operator has this batch scheduler."""

    name: str

    def __call__(self, settings: Settings) -> bool:
        return settings.batch_scheduler == self.name


def asks_for_gang(root: Resource) -> bool:
    return root.meta.labels.get(GANG, "false").lower() != "false"


def has_own_cluster(job: RayJob) -> bool:
    return not job.spec.cluster_selector


def live_cluster(snapshot: Snapshot, job: RayJob) -> RayCluster | None:
    """That of the job's current attempt, if it is the job's own."""
    cluster = snapshot.objects.get(RayCluster, job.meta.namespace, job.status.ray_cluster_name)
    return cluster if cluster and cluster.owner_uid == job.uid and not cluster.terminating else None


def job_name(root: Resource) -> str:
    """Of the RayJob that a cluster was made for, if any."""
    of_a_job = isinstance(root, RayCluster) and root.meta.labels.get(keys.ORIGIN_KIND) == "RayJob"
    return root.meta.labels.get(keys.ORIGIN_NAME, "") if of_a_job else ""


def copied(parent: Resource, names: Mapping[str, str]) -> dict[str, str]:
    """Those of the parent's labels that are not empty, each under its name on a child."""
    return {new: value for old, new in names.items() if (value := parent.meta.labels.get(old))}


def mark(manifest: Json, **metadata: Mapping[str, str]) -> None:
    for field, entries in metadata.items():
        if entries:
            holder = manifest.setdefault("metadata", {})
            holder[field] = {**holder.get(field, {}), **entries}


def report_overridden(draft: Draft[RayCluster], scheduler: str) -> None:
    for path, named in _named_schedulers(draft.root):
        report_if_another(draft, path, named, scheduler)


def report_overridden_submitter(draft: Draft[RayJob], scheduler: str) -> None:
    if template := draft.root.spec.submitter_pod_template:
        named = template.document.thaw().get("spec", {}).get("schedulerName")
        report_if_another(draft, "spec.submitterPodTemplate", named, scheduler)


def report_if_another(draft: Draft[Resource], path: str, named: object, scheduler: str) -> None:
    if named and named != scheduler:
        message = f"is {named}, but the operator gives every pod to {scheduler}"
        draft.report("warning", "SchedulerOverridden", message, f"{path}.spec.schedulerName")


@cached_on
def _named_schedulers(cluster: RayCluster) -> list[tuple[str, object]]:
    return [
        (f"spec.{path}.template", group.template.document.thaw()["spec"].get("schedulerName"))
        for path, group in cluster.spec.groups_by_path.items()
    ]
