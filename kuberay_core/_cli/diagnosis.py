"""Why a resource is as it is, down to the cause. A dump holds no expectations, so none is claimed."""

from collections.abc import Iterator

import attrs

from .._planners.cluster.census import Census
from .._planners.job.polling import named_cluster
from .._planners.job.submitter import sidecar_ended, sidecar_head
from .._planners.wording import counted, duration
from ..model import (
    Action,
    Create,
    CreatePod,
    DeletePod,
    MarkFailed,
    Patch,
    RayCluster,
    RayJob,
    RayService,
    Ref,
    Report,
    Snapshot,
    Wait,
)
from ..model import _keys as keys
from ..model._frozen import timestamp
from ..model._meta import Resource, find_condition
from ..model._store import UnreadableError
from . import pod_findings
from .dump import Dump
from .pod_findings import Finding
from .terminal import kubectl

_EVERYTHING = (
    "rayclusters,rayjobs,rayservices,pods,services,jobs,"
    "endpointslices,serviceaccounts,roles,rolebindings,ingresses"
)
_KUBERAY = "KubeRay v1.7.0"


@attrs.define
class Section:
    """One root's share of a plan."""

    root: Ref
    actions: list[Action] = attrs.Factory(list)
    waits: list[Wait] = attrs.Factory(list)
    reports: list[Report] = attrs.Factory(list)


def diagnose(section: Section, dump: Dump) -> list[Finding]:
    """Never empty. What is wrong with the input comes first, since it colours all the rest."""
    snapshot, root = dump.snapshot, dump.snapshot.objects.peek(section.root)
    findings = [Finding(report.level, report.code, dump.located(report)) for report in section.reports]
    refused = any(
        r.level in ("invalid", "unsupported") or r.code == "ManagedElsewhere" for r in section.reports
    )
    if refused or not isinstance(root, RayCluster | RayJob | RayService):
        return findings
    if not (root.resource_version or root.meta.created):
        return [
            *findings,
            Finding("info", "NotApplied", "not applied yet; this is its first pass once it is"),
        ]
    try:
        findings = [*_gaps(root, section, dump), *findings]
        if isinstance(root, RayCluster):
            findings += _cluster(root, section, snapshot)
        else:
            findings += _job(root, section, snapshot) if isinstance(root, RayJob) else _service(root)
            findings += _what_it_waits_for(section, snapshot)
    except UnreadableError as error:
        findings.append(Finding("warning", "DependsOnUnreadable", str(error)))
    return [*findings, *_differences(root, section)]


def _gaps(root: RayCluster | RayJob | RayService, section: Section, dump: Dump) -> Iterator[Finding]:
    """A plan takes what is not in the input for absent, which is more often a short `kubectl get`."""
    fetch = f"fetch everything: {kubectl(root.meta.namespace, 'get', _EVERYTHING, '-o', 'yaml')}"
    wanted = {action.target.kind for action in section.actions if isinstance(action, Create)}
    if isinstance(root, RayCluster):
        if not root.spec.suspend and Census(dump.snapshot.objects, root).empty:
            yield Finding(
                "warning", "NoPods", "the input has no pods of this cluster; were they left out?", (fetch,)
            )
            return
    elif isinstance(root, RayService):
        wanted |= {"RayCluster", "EndpointSlice"} if root.status.num_serve_endpoints else set()
    elif root.status.job_deployment_status == "Running":
        wanted |= {"RayCluster", *(["Job"] if root.spec.submission_mode == "K8sJobMode" else [])}
    if missing := sorted(wanted - dump.kinds):
        message = f"the input has no {' or '.join(missing)} at all, so the plan takes it that none exists"
        yield Finding("info", "KindsLeftOut", message, () if missing == ["Secret"] else (fetch,))


def _pods(cluster: RayCluster, creates: list[CreatePod], snapshot: Snapshot) -> list[Finding]:
    census = Census(snapshot.objects, cluster)
    troubled = [pod for pods in census.workers.values() for pod in pods if not pod.ready]
    return [
        *pod_findings.terminating(census.terminating, creates, snapshot),
        *pod_findings.unready([*census.heads, *sorted(troubled, key=lambda pod: pod.name)], snapshot),
    ]


def _cluster(cluster: RayCluster, section: Section, snapshot: Snapshot) -> Iterator[Finding]:
    creates = [action for action in section.actions if isinstance(action, CreatePod) and not action.host]
    yield from _pods(cluster, creates, snapshot)
    failure = find_condition(cluster.status.conditions, "ReplicaFailure")
    if failure and failure.status == "True":
        yield Finding("warning", "ReplicaFailure", f"its status reports {failure.reason}: {failure.message}")
    census = Census(snapshot.objects, cluster)
    ready = sum(pod.ready for pods in census.workers.values() for pod in pods)
    wanted = sum(group.target * group.hosts for group in cluster.spec.worker_group_specs)
    head = "the head is ready" if any(pod.ready for pod in census.heads) else "no head is ready"
    summary = f"{head}, and {ready} of {counted(wanted, 'worker')}"
    if cluster.terminating or cluster.spec.suspend:
        summary = f"it is {'being deleted' if cluster.terminating else 'suspended'}, and has "
        summary += counted(len(census.live) + len(census.terminating), "pod")
    yield Finding("info", "Summary", summary)


def _job(job: RayJob, section: Section, snapshot: Snapshot) -> Iterator[Finding]:
    status, cluster = job.status, named_cluster(snapshot, job)
    head = sidecar_head(snapshot.objects, cluster) if cluster else None
    if head and (ended := sidecar_ended(head)) and ended.failed:
        details = [f"see: {kubectl(head.namespace, 'logs', head.name, '-c', keys.SUBMITTER)}"]
        if status.job_deployment_status == "Initializing":
            details.append(
                f"{_KUBERAY} ignores the sidecar while Initializing, and waits until a deadline, if any"
            )
        yield Finding(
            "warning", "SidecarFailed", f"the submitter has failed: {ended.account}", tuple(details)
        )
    elif verdict := next((a for a in section.actions if isinstance(a, MarkFailed)), None):
        yield Finding("warning", verdict.cause, f"the attempt fails: {verdict.reason}")
    summary = f"it is {status.job_deployment_status or 'new'}" + (
        f" ({status.reason})" if status.reason else ""
    )
    summary += f", started {duration(snapshot.now - status.start_time)} ago" if status.start_time else ""
    summary += f"; Ray last reported {status.job_status}" if status.job_status else ""
    yield Finding("info", "Summary", summary)


def _service(service: RayService) -> Iterator[Finding]:
    status = service.status
    ready = find_condition(status.conditions, "Ready")
    state = "ready" if ready and ready.status == "True" else f"not ready ({ready.reason if ready else 'new'})"
    sides = {"active": status.active_service_status, "pending": status.pending_service_status}
    clusters = ", ".join(f"{name} cluster {side.ray_cluster_name or 'none'}" for name, side in sides.items())
    yield Finding("info", "Summary", f"it is {state}; {clusters}")
    for side in sides.values():
        for name, app in sorted(side.application_statuses.items()):
            if app.status != "RUNNING":
                message = f"application {name} on cluster {side.ray_cluster_name} was last {app.status}"
                yield Finding("warning", "ApplicationNotRunning", message)


def _what_it_waits_for(section: Section, snapshot: Snapshot) -> Iterator[Finding]:
    deadlines = [wait for wait in section.waits if wait.until and wait.target == section.root]
    first = min(deadlines, key=lambda wait: wait.until or snapshot.now, default=None)
    ending = "no deadline ends this wait"
    if first and first.until:
        ending = f"at {timestamp(first.until)}, in {duration(first.until - snapshot.now)}, {first.reason}"
    for wait in section.waits:
        cluster = snapshot.objects.peek(wait.target)
        if wait.awaiting in ("readiness", "ray") and isinstance(cluster, RayCluster):
            causes = [f"because {finding.message}" for finding in _pods(cluster, [], snapshot)]
            if wait.awaiting == "readiness" or causes:
                message = f"it waits for RayCluster {cluster.name}: {wait.reason}"
                yield Finding("warning", "WaitingForCluster", message, (*causes, ending))
    verdict = any(isinstance(action, MarkFailed) for action in section.actions)
    if verdict or any(wait.awaiting == "ray" for wait in section.waits):
        yield Finding(
            "info", "RayNotAsked", "Ray was not asked; a controller asks it first, and may decide otherwise"
        )


def _differences(root: Resource, section: Section) -> Iterator[Finding]:
    """The rest of where the operator that runs this cluster will not do what the plan does."""
    notes = []
    if any(isinstance(a, Patch) and keys.OWN_PREFIX in a.patch.text for a in section.actions):
        notes.append(f"writes no {keys.OWN_PREFIX} annotations, and keeps such facts in memory or in its own")
    if isinstance(root, RayCluster):
        groups = {keys.HEAD_GROUP, *(group.group_name for group in root.spec.worker_group_specs)}
        if any(isinstance(a, DeletePod) and a.group not in groups for a in section.actions):
            notes.append("leaves the pods of a group that is no longer in the spec running")
        if any(wait.awaiting == "termination" for wait in section.waits):
            notes.append(
                "counts terminating pods as members, so its scaling and status can differ from this plan"
            )
    return (Finding("info", "KubeRayDiffers", f"{_KUBERAY} {note}") for note in notes)
