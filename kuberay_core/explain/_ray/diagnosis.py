"""Following a job or a service to its cluster, and a cluster to its pods."""

from collections.abc import Iterator, Mapping

import attrs

from ...engine.wording import duration
from ...model import CreatePod, Job, MarkFailed, Plan, RayCluster, RayJob, RayService, Ref, Report, Resource
from ...model._actions import target_of
from ...model._frozen import timestamp
from ...model._meta import find_condition
from ...model.ray import keys
from ...model.ray.job_words import Mode, State
from ...ray.cluster.census import Census, all_heads
from ...ray.features.network_policy import shuts_out_jobs
from ...ray.job.submitter import sidecar_ended
from ...ray.roots import Root
from .. import _causes
from .._dump import Dump, kubectl, note, warning
from .._gaps import unless_left_out
from .._pods import KUBERAY, diagnose_pods
from . import clusters
from .kuberay import differences

_RAY_ENDS = ("SUCCEEDED", "FAILED")


class RayDiagnosis:
    """Any number of jobs may select one cluster, so what is found of a cluster is found once."""

    def __init__(self, dump: Dump, reports: Mapping[Ref, list[Report]]) -> None:
        self._dump, self._reports = dump, reports
        self._causes: dict[Ref, list[Report]] = {}

    def implied_kinds(self, root: Resource) -> set[str]:
        if isinstance(root, RayService) and root.status.num_serve_endpoints:
            return {"RayCluster", "EndpointSlice"}
        if isinstance(root, RayJob) and root.status.job_deployment_status == State.RUNNING:
            return {"RayCluster", *(["Job"] if root.spec.submission_mode == Mode.K8S_JOB else [])}
        return set()

    def of(self, root: Root, share: Plan) -> Iterator[Report]:
        dump = self._dump
        if isinstance(root, RayCluster):
            census = Census(dump.objects, root)
            creates = [
                action for action in share.actions if isinstance(action, CreatePod) and not action.host
            ]
            yield from self._of_pods(root, census, creates)
            yield from clusters.mismatches(dump, root, census)
            yield clusters.summary(root, census)
        elif isinstance(root, RayJob):
            yield from self._waits(root, share)
            yield from _job(dump, root, share)
        else:
            yield from self._waits(root, share)
            yield from _service(dump, root)
        yield from differences(root, share, dump.snapshot)

    def _obstacles(self, cluster: RayCluster) -> list[Report]:
        """What its own planner says is in its way."""
        found = (unless_left_out(one, self._dump, cluster) for one in self._reports.get(cluster.ref, ()))
        return [one for one in found if one.level != "info" and (one.level != "warning" or not one.path)]

    def _of_pods(self, cluster: RayCluster, census: Census, creates: list[CreatePod]) -> list[Report]:
        found = clusters.causes(self._dump, cluster, census, creates)
        return [one for one in found if one.code != "NoPods" or not self._obstacles(cluster)]

    def _causes_in(self, cluster: RayCluster) -> list[Report]:
        if cluster.ref not in self._causes:
            found = [
                warning(cluster, one.code, f"RayCluster {cluster.name}: {one}", remedy=one.remedy)
                for one in self._obstacles(cluster)
            ]
            found += self._of_pods(cluster, Census(self._dump.objects, cluster), [])
            self._causes[cluster.ref] = [cause for cause in found if cause.level != "info"]
        return self._causes[cluster.ref]

    def _waits(self, root: RayJob | RayService, share: Plan) -> Iterator[Report]:
        verdict = any(isinstance(action, MarkFailed) for action in share.actions)
        deadlines = [
            (wait.until, wait.reason) for wait in share.waits if wait.until and wait.target == wait.root
        ]
        ending = "no deadline ends this wait"
        if deadlines:
            until, consequence = min(deadlines)
            ending = f"at {timestamp(until)}, in {duration(until - self._dump.now)}, {consequence}"
        followed = set()
        if isinstance(root, RayService) and clusters.is_serving(root):  # it does not wait for that one
            followed.add(root.status.active_service_status.ray_cluster_name)
        for wait in () if verdict else share.waits:
            cluster = self._dump.objects.peek(wait.target)
            if (
                wait.awaiting not in ("readiness", "ray")
                or not isinstance(cluster, RayCluster)
                or cluster.name in followed
            ):
                continue
            causes = self._causes_in(cluster)
            if wait.awaiting == "readiness" or causes:
                followed.add(cluster.name)
                if isinstance(root, RayJob) and root.status.job_deployment_status == State.RUNNING:
                    yield warning(root, "ClusterInTrouble", f"its RayCluster {cluster.name} is in trouble")
                else:
                    message = f"it waits for RayCluster {cluster.name}: {wait.reason}"
                    yield warning(root, "WaitingForCluster", message, ending)
                yield from (attrs.evolve(cause, root=root.ref) for cause in causes)
        if verdict or any(wait.awaiting == "ray" for wait in share.waits):
            yield note(
                root, "RayNotAsked", "Ray was not asked; a controller asks it first, and may decide otherwise"
            )


def _where_to_read(root: RayJob | RayService, path: str) -> str:
    """Ray's messages are never printed, since they can quote a job's logs and environment."""
    command = kubectl(root.meta.namespace, "get", root.kind.lower(), root.name, "-o", f"jsonpath={{{path}}}")
    return f"for the message, see: {command}"


def _job(dump: Dump, job: RayJob, share: Plan) -> Iterator[Report]:
    status, state = job.status, job.status.job_deployment_status
    cluster = dump.objects.get(RayCluster, job.meta.namespace, status.ray_cluster_name)
    sidecar = job.spec.submission_mode == Mode.SIDECAR and cluster and not job.spec.cluster_selector
    heads = all_heads(dump.objects, cluster) if cluster and sidecar else []
    head = next((pod for pod in heads if pod.submitter and pod.submitter.exit_code), None)
    if head and head.submitter and sidecar_ended(head):  # not one that is yet to be restarted
        message = f"the submitter has failed: it exited with code {head.submitter.exit_code}"
        message += f" ({head.submitter.reason})" if head.submitter.reason else ""
        ignored = [f"{KUBERAY} ignores the sidecar while Initializing, and waits until a deadline, if any"]
        logs = kubectl(head.namespace, "logs", head.name, "-c", keys.SUBMITTER)
        yield warning(
            job, "SidecarFailed", message, *ignored * (state == State.INITIALIZING), remedy=f"see: {logs}"
        )
    elif verdict := next((a for a in share.actions if isinstance(a, MarkFailed)), None):
        yield warning(job, verdict.cause, f"the attempt fails: {verdict.reason}")
    if cluster and job.spec.cluster_selector and state != State.COMPLETE and shuts_out_jobs(cluster):
        message = f"RayCluster {cluster.name} lets neither the operator nor a submitter reach its dashboard"
        remedy = "allow them in its spec.networkPolicy.head.ingressRules"
        yield warning(job, "NetworkPolicyCutsOff", message, remedy=remedy)
    for submitter in dump.objects.owned(Job, job):
        pods = dump.pods_of(submitter)
        yield from diagnose_pods(dump, job, [pod for pod in pods if pod.phase != "Succeeded"])
        if not pods and state == State.RUNNING:
            yield from _causes.events_of(dump, job, submitter)
    if state in ("", State.INITIALIZING):
        yield from _causes.events_of(dump, job, job)
    if (
        state in (State.COMPLETE, State.FAILED)
        and cluster
        and cluster.owner_uid == job.uid
        and not cluster.terminating
    ):
        yield from _kept_cluster(job, cluster, share)
    summary = f"it is {state or 'new'}"
    summary += f" ({status.reason})" if status.reason else ""
    summary += f", started {duration(dump.now - status.start_time)} ago" if status.start_time else ""
    summary += f"; Ray last reported {status.job_status}" if status.job_status else ""
    if state in (State.FAILED, State.VALIDATION_FAILED):
        yield warning(job, "Summary", summary, remedy=_where_to_read(job, ".status.message"))
    else:
        yield note(job, "Summary", summary)


def _kept_cluster(job: RayJob, cluster: RayCluster, share: Plan) -> Iterator[Report]:
    """No rule for an end that Ray reported is a choice. None for another end is a slip."""
    strategy, status = job.spec.deletion_strategy, job.status
    if strategy is None or any(
        rule.condition.job_status in ("", status.job_status)
        and rule.condition.job_deployment_status in ("", status.job_deployment_status)
        for rule in strategy.deletion_rules
    ):
        return
    due = any(target_of(action) == cluster.ref for action in share.actions) or any(
        w.until for w in share.waits
    )
    if due or (not strategy.deletion_rules and status.job_status in _RAY_ENDS):
        return
    message = (
        f"RayCluster {cluster.name} is kept for good: nothing in spec.deletionStrategy matches a job that is "
        f"{status.job_deployment_status} with jobStatus {status.job_status or 'unset'}"
    )
    remedy = f"add to deletionRules a rule for jobDeploymentStatus: {status.job_deployment_status}"
    yield (note if status.job_status in _RAY_ENDS else warning)(job, "ClusterKept", message, remedy=remedy)


def _service(dump: Dump, service: RayService) -> Iterator[Report]:
    status = service.status
    if ready := find_condition(status.conditions, "Ready"):
        state = "it is ready" if ready.status == "True" else f"it is not ready ({ready.reason})"
    elif status.service_status:  # an older operator writes no conditions
        state = f"its serviceStatus is {status.service_status}"
    else:
        state = "it is not ready (new)"
    sides = {"active": status.active_service_status, "pending": status.pending_service_status}
    for which, side in sides.items():
        for name, app in sorted(side.application_statuses.items()):
            if app.status != "RUNNING":
                message = f"application {name} on cluster {side.ray_cluster_name} was last {app.status}"
                more = _where_to_read(service, f".status.{which}ServiceStatus.applicationStatuses")
                yield warning(service, "ApplicationNotRunning", message, remedy=more)
    if not clusters.is_serving(service) or sides["pending"].ray_cluster_name:
        yield from _causes.events_of(dump, service, service)
    names = ", ".join(f"{which} cluster {side.ray_cluster_name or 'none'}" for which, side in sides.items())
    yield note(service, "Summary", f"{state}; {names}")
