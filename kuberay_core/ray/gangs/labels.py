"""A label that is meant for a batch scheduler is never ignored without a word."""

from collections.abc import Collection, Iterator
from typing import Any

from ...engine.draft import Draft
from ...engine.feature import Feature
from ...model import Problem, RayJob, Resource, Settings
from ...model.ray import keys
from ...model.ray.job_words import FINISHED
from .. import gates
from ..kinds import RAY_CLUSTER, RAY_JOB, RAY_SERVICE
from . import common, kai, plugins, volcano, yunikorn

_SCHEDULER_NAME = "ray.io/scheduler-name"  # KubeRay once chose the scheduler by it
_READ_BY = {
    **dict.fromkeys((volcano.QUEUE, volcano.PRIORITY, volcano.MODE, volcano.TIER), volcano.NAME),
    **dict.fromkeys((yunikorn.APP_ID, yunikorn.QUEUE), yunikorn.NAME),
    kai.QUEUE: kai.NAME,
}
_LABELS = frozenset({*_READ_BY, common.GANG, _SCHEDULER_NAME})


def scheduler_meant(labels: Collection[str]) -> str:
    """One that reads a resource's labels, for judging it where the operator's settings are not known."""
    readers = [reader for label, reader in _READ_BY.items() if label in labels]
    return readers[0] if readers else plugins.NAME if common.GANG in labels else ""


def _has_any(root: Resource) -> bool:
    return not _LABELS.isdisjoint(root.meta.labels)


def _report(draft: Draft[Any]) -> None:
    root = draft.root
    if root.owner_uid and root.kind == RAY_CLUSTER.key and keys.ORIGIN_KIND in root.meta.labels:
        return  # they are its owner's, which reports them
    if not (isinstance(root, RayJob) and root.status.job_deployment_status in FINISHED):
        if problem := volcano.label_problem(root):
            draft.report_problem(problem)
        for label, why, remedy in _ignored(root, draft.settings):
            found = Problem(f"metadata.labels.{label}", f"is ignored: {why}", level="warning", remedy=remedy)
            draft.report_problem(found, "SchedulerLabelIgnored")


def _ignored(root: Resource, settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each label, why, and what to do about it."""
    chosen, labels = settings.batch_scheduler, root.meta.labels
    selects = isinstance(root, RayJob) and not common.has_own_cluster(root)
    operator = f"the operator uses {chosen or 'no batch scheduler'}"
    for label in sorted(_LABELS.intersection(labels)):
        if label == common.GANG:
            if not common.asks_for_gang(root):
                if chosen in (volcano.NAME, kai.NAME) and not selects:
                    yield label, f"{chosen} makes a gang of every cluster", "remove the label"
            elif selects:
                yield label, "a job on a selected cluster is no gang", "label that cluster instead"
            elif not (chosen or gates.WORKLOADS(settings)):
                choices = f"--batch-scheduler={yunikorn.NAME} or {plugins.NAME}"
                remedy = f"run it with {choices}, or with the feature gate {gates.WORKLOADS.name}"
                yield label, operator, remedy
        elif (reader := _READ_BY.get(label, labels[label])) != chosen:
            flag = f"run it with --batch-scheduler={reader}, or " if label in _READ_BY else ""
            yield label, operator, f"{flag}remove the label"
        elif selects and chosen != yunikorn.NAME:  # which at least takes the submitter
            yield label, "a job on a selected cluster is no gang", "label that cluster instead"
        elif label == volcano.TIER and volcano.MODE not in labels:
            yield label, f"it needs {volcano.MODE}", "set that label to hard or soft"


FEATURES = tuple(
    Feature[Any](name="batch-scheduler labels", of=kind, applies=_has_any, wanted=_report)
    for kind in (RAY_CLUSTER, RAY_JOB, RAY_SERVICE)
)
