"""Histories that are run before the random ones: each single fault, on each plain resource.

Chance reaches the deep cases, but would leave a shallow one to luck.
"""

from collections.abc import Iterator
from datetime import timedelta
from itertools import zip_longest

from ...model._frozen import Json
from ...sim import Scenario
from ...sim import events as e
from .._histories import ENVIRONMENT
from .manifests import bystander, plain_cluster_spec, resource, serve_config, template

_UPGRADE = e.SetImage(image="ray:2")
_ANYWHERE: list[list[e.Event]] = [
    [],
    [e.LoseNode()],
    [e.PinPod(), e.FailPod()],
    [e.LagCache(kind="Pod")],
    [e.LagCache(kind="RayCluster")],
    [e.EvictPod(group="head")],
    [e.FailPod(group="head")],
    [e.LoseNode(group="head")],
    [e.FailContainer()],
    [e.RefuseRequests(lasting=timedelta(seconds=20))],
    [e.LoseReply()],
    [e.CrashController()],
    [e.StallPods()],
    [e.Suspend(), e.LagCache(kind="")],
    [e.Recreate()],
]
_OF_RAY: list[list[e.Event]] = [[e.ForgetJobs()], [e.CutDashboard()], [e.Remove(cluster=True)]]
_OF_JOBS: list[list[e.Event]] = [[e.FailSubmitter()], [e.StallPods(), e.FailSubmitter()], [e.FailJob()]]


def _each(root: Json, faults: list[list[e.Event]], at: int, *then: e.Event) -> Iterator[Scenario]:
    """Each fault at one time, followed by edits that make the controller act under it."""
    edits = [(timedelta(seconds=at + 1 + 50 * number), edit) for number, edit in enumerate(then)]
    for fault in faults:
        events = [*((timedelta(seconds=at), event) for event in fault), *edits]
        yield Scenario(objects=[root], events=events, environment=ENVIRONMENT)


def _cluster(group: Json, **spec: object) -> Json:
    return resource("RayCluster", {**plain_cluster_spec(2, **group), **spec})


def _in_turns(*families: Iterator[Scenario]) -> list[Scenario]:
    return [scenario for row in zip_longest(*families) for scenario in row if scenario]


def of_clusters() -> list[Scenario]:
    down, up = e.Scale(replicas=1), e.Scale(replicas=3)
    long_lag: list[e.Event] = [e.LagCache(kind="Pod", by=timedelta(seconds=70))]
    autoscaled = _cluster({}, enableInTreeAutoscaling=True)
    return _in_turns(
        _each(_cluster({"template": template(terminationGracePeriodSeconds=900)}), _ANYWHERE, 30, down, up),
        _each(_cluster({}), [long_lag], 30, down, e.Scale(replicas=0)),
        _each(_cluster({"maxReplicas": 2}), [[], [e.Apply(manifest=bystander())]], 30, up, down),
        _each(_cluster({"numOfHosts": 2, "minReplicas": 2}), _ANYWHERE, 30, up, down),
        _each(autoscaled, _ANYWHERE, 30, e.Autoscale(replicas=1), e.Autoscale(replicas=3)),
        _each(_cluster({}, upgradeStrategy={"type": "Recreate"}), _ANYWHERE, 30, _UPGRADE),
    )


def of_jobs() -> list[Scenario]:
    job = {"entrypoint": "python job.py", "shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 30}
    jobs = [
        resource("RayJob", {**job, "submissionMode": mode, "rayClusterSpec": plain_cluster_spec(1)})
        for mode in ("SidecarMode", "HTTPMode", "K8sJobMode")
    ]
    # With its head lost before it is ready, a job ends only by what its own spec says.
    headless: list[e.Event] = [e.LoseNode(group="head")]
    limits = [{"activeDeadlineSeconds": 70}, {"preRunningDeadlineSeconds": 50}]
    return _in_turns(
        *(_each(resource("RayJob", jobs[1]["spec"] | limit), [headless], 2) for limit in limits),
        _each(jobs[1], [headless], 2, e.Suspend()),
        _each(resource("RayJob", jobs[1]["spec"] | {"backoffLimit": 1}), [[e.FailJob()]], 30),
        *(_each(root, _OF_JOBS + _OF_RAY + _ANYWHERE, at) for root in jobs for at in (7, 30)),
    )


def of_services() -> list[Scenario]:
    service = resource(
        "RayService", {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(1)}
    )
    reconfigure = e.Edit(patch={"spec": {"serveConfigV2": serve_config(2)}})
    return _in_turns(
        _each(service, _OF_RAY, 60, reconfigure, e.Remove()),
        _each(service, [[]], 60, reconfigure),
        _each(service, _ANYWHERE + _OF_RAY, 60, _UPGRADE),
    )
