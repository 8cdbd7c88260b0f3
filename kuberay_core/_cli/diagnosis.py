"""Why a resource is as it is, down to the cause. A dump holds no expectations, so none is claimed."""

from collections.abc import Iterator

from ..engine.wording import counted, duration
from ..model import (
    CreatePod,
    Job,
    MarkFailed,
    Plan,
    RayCluster,
    RayJob,
    RayService,
    Ref,
    Snapshot,
    UnreadableError,
)
from ..model._frozen import timestamp
from ..model._meta import find_condition
from ..model.ray import keys
from ..ray.cluster.census import Census
from ..ray.job.polling import named_cluster
from ..ray.job.submitter import sidecar_ended, sidecar_head
from . import caveats, pod_findings
from .dump import Dump
from .pod_findings import KUBERAY, Finding
from .terminal import kubectl


def diagnose(ref: Ref, share: Plan, dump: Dump) -> list[Finding]:
    """`share` is the root's part of the plan. Doubts about the input come first: they colour the rest."""
    snapshot, root = dump.snapshot, dump.snapshot.objects.peek(ref)
    findings = [Finding(report.level, report.code, dump.located(report)) for report in share.reports]
    refused = any(
        r.level in ("invalid", "unsupported") or r.code == "ManagedElsewhere" for r in share.reports
    )
    if refused or not isinstance(root, RayCluster | RayJob | RayService):
        return findings
    if not (root.resource_version or root.meta.created):
        return [
            *findings,
            Finding("info", "NotApplied", "not applied yet; this is its first pass once it is"),
        ]
    try:
        findings = [*caveats.gaps(root, share, dump), *findings]
        if isinstance(root, RayCluster):
            findings += _cluster(root, share, snapshot)
        else:
            findings += _job(root, share, dump) if isinstance(root, RayJob) else _service(root)
            findings += _what_it_waits_for(share, snapshot)
    except UnreadableError as error:
        findings.append(Finding("warning", "DependsOnUnreadable", str(error)))
    return [*findings, *caveats.differences(root, share, snapshot)]


def _pods(census: Census, creates: list[CreatePod], snapshot: Snapshot) -> list[Finding]:
    troubled = [pod for pods in census.workers.values() for pod in pods if not pod.ready]
    return [
        *pod_findings.terminating(census.terminating, creates, snapshot),
        *pod_findings.unready([*census.heads, *sorted(troubled, key=lambda pod: pod.name)], snapshot),
    ]


def _cluster(cluster: RayCluster, share: Plan, snapshot: Snapshot) -> Iterator[Finding]:
    census, groups = Census(snapshot.objects, cluster), cluster.spec.worker_group_specs
    yield from _pods(census, [a for a in share.actions if isinstance(a, CreatePod) and not a.host], snapshot)
    failure = find_condition(cluster.status.conditions, "ReplicaFailure")
    if failure and failure.status == "True":
        yield Finding("warning", "ReplicaFailure", f"its status reports {failure.reason}: {failure.message}")
    ready = sum(pod.ready for pods in census.workers.values() for pod in pods)
    wanted = sum(group.target * group.hosts for group in groups)
    head = "the head is ready" if any(pod.ready for pod in census.heads) else "no head is ready"
    summary = f"{head}; workers ready: {ready} of {wanted}"
    if cluster.terminating or cluster.spec.suspend:
        summary = f"it is {'being deleted' if cluster.terminating else 'suspended'}, and has "
        summary += counted(len(census.live) + len(census.terminating), "pod")
    yield Finding("info", "Summary", summary)
    for group in groups:
        if group.replicas and group.replicas != group.clamped_replicas:
            bound = "maxReplicas" if group.replicas > group.clamped_replicas else "minReplicas"
            message = f"group {group.group_name} has replicas {group.replicas}, but {bound} makes that"
            yield Finding("info", "Clamped", f"{message} {group.clamped_replicas}")


def _where_to_read(root: RayJob | RayService, path: str) -> str:
    """Ray's messages are never printed, since they can quote a job's logs and environment."""
    command = kubectl(root.meta.namespace, "get", root.kind.lower(), root.name, "-o", f"jsonpath={{{path}}}")
    return f"for the message, see: {command}"


def _job(job: RayJob, share: Plan, dump: Dump) -> Iterator[Finding]:
    snapshot, status = dump.snapshot, job.status
    cluster = named_cluster(snapshot, job)
    head = sidecar_head(snapshot.objects, cluster) if cluster else None
    if head and (ended := sidecar_ended(head)) and ended.failed:
        details = [f"see: {kubectl(head.namespace, 'logs', head.name, '-c', keys.SUBMITTER)}"]
        if status.job_deployment_status == "Initializing":
            details.append(
                f"{KUBERAY} ignores the sidecar while Initializing, and waits until a deadline, if any"
            )
        yield Finding(
            "warning", "SidecarFailed", f"the submitter has failed: {ended.account}", tuple(details)
        )
    elif verdict := next((a for a in share.actions if isinstance(a, MarkFailed)), None):
        yield Finding("warning", verdict.cause, f"the attempt fails: {verdict.reason}")
    for submitter in snapshot.objects.owned(Job, job):
        pods = [pod for pod in dump.other_pods.get(submitter.uid, ()) if pod.phase != "Succeeded"]
        yield from pod_findings.unready(pods, snapshot)
    summary = f"it is {status.job_deployment_status or 'new'}"
    summary += f" ({status.reason})" if status.reason else ""
    summary += f", started {duration(snapshot.now - status.start_time)} ago" if status.start_time else ""
    summary += f"; Ray last reported {status.job_status}" if status.job_status else ""
    if status.job_deployment_status == "Failed":
        yield Finding("warning", "Summary", summary, (_where_to_read(job, ".status.message"),))
    else:
        yield Finding("info", "Summary", summary)


def _service(service: RayService) -> Iterator[Finding]:
    status = service.status
    ready = find_condition(status.conditions, "Ready")
    state = "ready" if ready and ready.status == "True" else f"not ready ({ready.reason if ready else 'new'})"
    sides = {"active": status.active_service_status, "pending": status.pending_service_status}
    clusters = ", ".join(f"{name} cluster {side.ray_cluster_name or 'none'}" for name, side in sides.items())
    yield Finding("info", "Summary", f"it is {state}; {clusters}")
    for which, side in sides.items():
        for name, app in sorted(side.application_statuses.items()):
            if app.status != "RUNNING":
                message = f"application {name} on cluster {side.ray_cluster_name} was last {app.status}"
                more = _where_to_read(service, f".status.{which}ServiceStatus.applicationStatuses")
                yield Finding("warning", "ApplicationNotRunning", message, (more,))


def _what_it_waits_for(share: Plan, snapshot: Snapshot) -> Iterator[Finding]:
    verdict = any(isinstance(action, MarkFailed) for action in share.actions)
    deadlines = [(wait.until, wait.reason) for wait in share.waits if wait.until and wait.target == wait.root]
    ending = "no deadline ends this wait"
    if deadlines:
        until, consequence = min(deadlines)
        ending = f"at {timestamp(until)}, in {duration(until - snapshot.now)}, {consequence}"
    for wait in () if verdict else share.waits:
        cluster = snapshot.objects.peek(wait.target)
        if wait.awaiting in ("readiness", "ray") and isinstance(cluster, RayCluster):
            findings = _pods(Census(snapshot.objects, cluster), [], snapshot)
            causes = [f"because {finding.message}" for finding in findings]
            if wait.awaiting == "readiness" or causes:
                message = f"it waits for RayCluster {cluster.name}: {wait.reason}"
                yield Finding("warning", "WaitingForCluster", message, (*causes, ending))
    if verdict or any(wait.awaiting == "ray" for wait in share.waits):
        message = "Ray was not asked; a controller asks it first, and may decide otherwise"
        yield Finding("info", "RayNotAsked", message)
