"""Histories that are run before the random ones: each single fault on each plain resource, and each rule.

Chance reaches the deep cases, but would leave a shallow one to luck.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import attrs

from ...model._frozen import Json
from ...sim import Scenario
from ...sim import events as e
from .._histories import ENVIRONMENT, SETTINGS, seconds
from .endings import FOREIGN_FINALIZER
from .manifests import (
    REDIS,
    TOKEN,
    bystander,
    plain_cluster,
    plain_cluster_spec,
    plain_job,
    plain_service,
    resource,
    rule,
    serve_config,
    template,
    worker_group,
)

_UPGRADE, _DOWN, _UP = e.SetImage(image="ray:2"), e.Scale(replicas=1), e.Scale(replicas=3)
_LONG_LAG = e.LagCache(kind="Pod", by=seconds(70))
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
    [e.RefuseRequests(lasting=seconds(40))],
    [e.LoseReply()],
    [e.CrashController()],
    [e.StallPods()],
    [e.Suspend(), e.LagCache(kind="")],
    [e.Recreate()],
]
_OF_RAY: list[list[e.Event]] = [[e.ForgetJobs()], [e.CutDashboard()], [e.Remove(cluster=True)]]
_OF_JOBS: list[list[e.Event]] = [[e.FailSubmitter()], [e.StallPods(), e.FailSubmitter()], [e.FailJob()]]


def _history(
    description: str, objects: Json | list[Json], *timed: tuple[float, e.Event], **changes: Any
) -> Scenario:
    """`changes` are to the environment or the settings."""
    outside = {name: changes.pop(name) for name in list(changes) if hasattr(ENVIRONMENT, name)}
    return Scenario(
        description=description,
        objects=objects if isinstance(objects, list) else [objects],
        events=[(seconds(at), event) for at, event in timed],
        environment=attrs.evolve(ENVIRONMENT, **outside),
        settings=attrs.evolve(SETTINGS, **changes),
    )


def _each(
    what: str, root: Json, faults: Sequence[list[e.Event]], at: int, *then: e.Event
) -> Iterator[Scenario]:
    """Each fault at one time, followed by edits that make the controller act under it."""
    edits = [(at + 1 + 50 * number, edit) for number, edit in enumerate(then)]
    for fault in faults:
        words = ", and ".join(map(str, fault)) or "no fault"
        yield _history(f"{what}: {words}", root, *((at, event) for event in fault), *edits)


def _in_turns(*families: Iterator[Scenario]) -> list[Scenario]:
    return [scenario for row in zip_longest(*families) for scenario in row if scenario]


def _edit(**spec: object) -> e.Edit:
    return e.Edit(patch={"spec": spec})


def _refused(kind: str, verb: Any) -> e.RefuseRequests:
    return e.RefuseRequests(kind=kind, verb=verb, lasting=seconds(40))


def _with_two_groups() -> Json:
    return plain_cluster_spec(0) | {"workerGroupSpecs": [worker_group("g1", 1), worker_group("g2", 1)]}


def _held_by_another(root: Json, at: int) -> Scenario:
    """The other controller lets go a little after the delete."""
    held = {**root, "metadata": {**root["metadata"], "finalizers": [FOREIGN_FINALIZER]}}
    release = e.Edit(patch={"metadata": {"finalizers": []}})
    return _history(f"a {root['kind']} has another's finalizer", held, (at, e.Remove()), (at + 12, release))


def of_clusters() -> list[Scenario]:
    patient = plain_cluster({"template": template(terminationGracePeriodSeconds=900)})
    autoscaled = plain_cluster(enableInTreeAutoscaling=True)
    return _in_turns(
        _each("long grace", patient, _ANYWHERE, 30, _DOWN, _UP),
        _cluster_rules(),
        _each("long lag", plain_cluster(), [[_LONG_LAG]], 30, _DOWN, e.Scale(replicas=0)),
        _each(
            "bounded",
            plain_cluster({"maxReplicas": 2}),
            [[], [e.Apply(manifest=bystander())]],
            30,
            _UP,
            _DOWN,
        ),
        _each(
            "multi-host", plain_cluster({"numOfHosts": 2, "minReplicas": 2}), _ANYWHERE[:10], 30, _UP, _DOWN
        ),
        _each("autoscaled", autoscaled, _ANYWHERE[:12], 30, e.Autoscale(replicas=1), e.Autoscale(replicas=3)),
        _each("recreate", plain_cluster(upgradeStrategy={"type": "Recreate"}), _ANYWHERE[:12], 30, _UPGRADE),
    )


def _cluster_rules() -> Iterator[Scenario]:
    plain, redis = plain_cluster(), plain_cluster(**REDIS)
    yield _history("redis is cleared", redis, (30, e.Remove()), pod_stop=seconds(20))
    yield _history("suspension", plain, (30, e.Suspend()), (80, e.Resume()))
    full = plain_cluster(enableInTreeAutoscaling=True, **TOKEN)
    full["spec"]["headGroupSpec"]["enableIngress"] = True
    full["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["ports"] = [
        {"name": "serve", "containerPort": 8000}
    ]
    full["metadata"]["annotations"] = {"ray.io/enable-serve-service": "true"}
    kinds = "Service", "Ingress", "Secret", "Role", "RoleBinding", "ServiceAccount"
    yield _history("companions are deleted", full, *((30, e.DeleteOwned(kind=kind)) for kind in kinds))
    yield _history("companions are refused", full, (0, _refused("", "create")))
    yield _history(
        "companions are edited",
        full,
        (30, _edit(headGroupSpec={"enableIngress": False, "serviceType": "NodePort"})),
    )
    selector = {"selector": {"app": "other"}, "clusterIP": "None", "ports": [{"name": "x", "port": 1}]}
    by_hand = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "demo-head-svc"}, "spec": selector}
    yield _history("a selector is edited by hand", plain, (30, e.Apply(manifest=by_hand)))
    groups = [worker_group(name, 1) for name in ("gpu", "cpu", "tpu", "spot")]
    fewer = [{**groups[0], "suspend": True}, groups[1], worker_group("new", 2)]
    yield _history(
        "groups come and go", plain_cluster(workerGroupSpecs=groups), (30, _edit(workerGroupSpecs=fewer))
    )
    invalid = [worker_group("g1", 2, minReplicas=3, maxReplicas=2)]
    mend = _edit(workerGroupSpecs=plain["spec"]["workerGroupSpecs"])
    yield _history("an invalid edit is mended", plain, (30, _edit(workerGroupSpecs=invalid)), (80, mend))
    yield _history("an invalid cluster", plain_cluster(workerGroupSpecs=invalid))
    yield _history("a quota", plain, (0, e.SetQuota(pods=2)))
    yield _history("a large group is refused", plain_cluster({"replicas": 15}), (0, e.SetQuota(pods=1)))
    for verb, edit in (("create", _UP), ("delete", _DOWN), ("status", _UP)):
        yield _history(f"refused {verb}", plain, (30, _refused("", verb)), (31, edit))
    yield _history("a Service is late in the cache", plain, (0, e.LagCache(kind="Service")))
    yield _history("a pod is stuck under lag", plain, (29, e.LagCache()), (30, e.LoseNode()))
    yield _history("a group is below its minimum", plain_cluster({"replicas": 1, "minReplicas": 2}))
    retype = _edit(headGroupSpec={"serviceType": "LoadBalancer"})
    yield _history("a Service with an address is edited", plain, (30, retype), head_cluster_ip_service=True)
    yield _history("a head is late in the cache", plain, (0, _LONG_LAG))
    yield _history("an earlier head lingers", plain, (30, e.LoseNode(group="head")), (31, e.Recreate()))
    yield _history("an index is handed over", plain, (30, e.EvictPod()), pod_stop=seconds(20))
    yield _history(
        "ray exits for good",
        plain_cluster({"template": template(restartPolicy="Never")}),
        (30, e.FailContainer()),
    )
    deaths = [(at, e.FailPod()) for at in (1, 2, 3, 4, 5, 7, 10)]
    yield _history("pods keep dying", plain_cluster({"replicas": 1}), *deaths, pod_start=seconds(30))
    yield _history(
        "an idle cluster", plain_cluster(enableInTreeAutoscaling=True), (30, _edit(idleSuspend=True))
    )
    yield _history("only stuck pods are left", plain, (30, e.LoseNode(group="head")), (31, e.Suspend()))
    yield _history("redis outlasts a stuck head", redis, (30, e.LoseNode(group="head")), (31, e.Remove()))
    yield _history("redis under lag", redis, (30, e.LagCache(kind="")), (31, e.Remove()))
    yield _history("redis is left alone", redis, (30, e.Remove()), redis_cleanup=False)
    shared = plain_cluster(
        gcsFaultToleranceOptions={"redisAddress": "redis:6379", "externalStorageNamespace": "x"}
    )
    yield _history(
        "redis is shared", [shared, {**shared, "metadata": {"name": "heir"}}], (30, e.Remove(name="demo"))
    )
    yield _history(
        "random deletes", plain_cluster(enableInTreeAutoscaling=True), (30, _DOWN), random_pod_delete=True
    )
    yield _history("a fixed head name", plain, (30, e.FailPod(group="head")), deterministic_head_name=True)
    yield _history("small batches", plain, (30, e.Scale(replicas=7)), max_creates_per_group=2)
    yield _history(
        "the clock goes back",
        plain,
        (30, e.ShiftClock(by=seconds(86400))),
        (31, e.LoseNode()),
        (32, _DOWN),
        (40, _UP),
        (50, e.Heal()),
    )
    yield _history(
        "a dozen", plain_cluster({"replicas": 12}), (30, e.LoseNode(index=10)), (31, e.Scale(replicas=11))
    )
    yield _history(
        "slices", plain_cluster({"replicas": 3, "numOfHosts": 8}), (30, e.FailPod(index=1)), (70, _DOWN)
    )
    yield _history(
        "hundreds", plain_cluster({"replicas": 40}), (30, e.Scale(replicas=260)), (70, e.Scale(replicas=130))
    )
    many = [
        {**plain_cluster({"replicas": 1}), "metadata": {"name": f"demo-{number}"}} for number in range(12)
    ]
    yield _history("many clusters", many, (30, e.Scale(name="demo-9", replicas=2)), plans_together=True)


def of_jobs() -> list[Scenario]:
    tidy = {"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 30}
    sidecar, http, k8s = (
        plain_job(submissionMode=mode, **tidy) for mode in ("SidecarMode", "HTTPMode", "K8sJobMode")
    )
    own = _OF_JOBS + _OF_RAY
    return _in_turns(
        _job_rules(),
        _each("sidecar job, early", sidecar, own + _ANYWHERE, 7),
        _each("sidecar job", sidecar, own + _ANYWHERE[5:8], 30),
        _each("http job, early", http, _ANYWHERE[3:5] + _ANYWHERE[9:12] + [[e.LoseReply(kind="Ray")]], 7),
        _each("http job", http, own[2:] + _ANYWHERE[:9] + _ANYWHERE[13:], 30),
        _each("submitted job, early", k8s, own[:2] + _ANYWHERE[9:12] + [[e.LagCache(kind="Job")]], 7),
        _each("submitted job", k8s, own + _ANYWHERE[:1] + _ANYWHERE[5:8] + _ANYWHERE[13:], 30),
    )


def _job_rules() -> Iterator[Scenario]:
    long, headless = seconds(400), e.LoseNode(group="head")
    tidy = plain_job(shutdownAfterJobFinishes=True)
    for mode in ("HTTPMode", "K8sJobMode"):
        late = plain_job(submissionMode=mode, activeDeadlineSeconds=70)
        yield _history(f"a deadline stops a job in {mode}", late, job_run=long)
        on_shared = [
            plain_job(submissionMode=mode, rayClusterSpec=None, clusterSelector={"ray.io/cluster": "shared"})
        ]
        on_shared += [resource("RayCluster", plain_cluster_spec(1), name="shared")]
        yield _history(f"a deleted job is stopped in {mode}", on_shared, (40, e.Remove()), job_run=long)
        secured = plain_job(submissionMode=mode, runtimeEnvYAML="pip: [torch]", metadata={"team": "vision"})
        secured["spec"]["rayClusterSpec"] |= TOKEN
        yield _history(f"a job with a token in {mode}", secured)
    hasty = plain_job(submissionMode="K8sJobMode", activeDeadlineSeconds=12)
    yield _history("a deadline comes before the submitter", hasty, job_run=long)
    yield _history("a stop is repeated", on_shared, (39, e.CutDashboard()), (40, e.Remove()), job_run=long)
    yield _history("a selected cluster is missing", on_shared[0], (40, e.Apply(manifest=on_shared[1])))
    first = resource("RayJob", on_shared[0]["spec"] | {"jobId": "fixed"})
    second = resource("RayJob", first["spec"] | {"submissionMode": "HTTPMode"}, name="later")
    yield _history("a job ID is taken", [first, on_shared[1]], (40, e.Apply(manifest=second)))
    for mode in ("HTTPMode", "K8sJobMode", "SidecarMode"):
        options = {"runtimeEnvYAML": "pip: [torch]", "metadata": {"team": "vision"}, "jobId": "mine"}
        sized = plain_job(submissionMode=mode, entrypointNumCpus=1, entrypointNumGpus=0.5, **options)
        sized["spec"]["rayClusterSpec"] = plain_cluster_spec(1, maxReplicas=2) | {
            "enableInTreeAutoscaling": True
        }
        yield _history(f"a job with options in {mode}", sized, job_run=seconds(15))
    yield _held_by_another(plain_job(), 30)
    for limit in ({"activeDeadlineSeconds": 70}, {"preRunningDeadlineSeconds": 50}):
        yield _history(f"{next(iter(limit))} with no head", plain_job(**limit), (2, headless))
    yield _history("a job is suspended with no head", tidy, (2, headless), (3, e.Suspend()))
    yield _history("a job is resumed", tidy, (30, e.Suspend()), (32, e.Resume()), pod_stop=seconds(20))
    yield _history(
        "a job is born suspended", plain_job(shutdownAfterJobFinishes=True, suspend=True), (30, e.Resume())
    )
    yield _history(
        "a job is retried",
        plain_job(backoffLimit=1),
        (30, e.FailJob()),
        (110, e.FailJob()),
        pod_stop=seconds(20),
        job_run=seconds(100),
    )
    failures = [(at, e.FailJob()) for at in (30, 90, 150)]
    yield _history("a third retry", plain_job(backoffLimit=3), *failures, job_run=seconds(100))
    retried = plain_job(backoffLimit=2, activeDeadlineSeconds=70)
    yield _history("a retry meets its deadline", retried, (30, e.FailJob()), job_run=long)
    patient = plain_job(submissionMode="InteractiveMode", entrypoint=None, activeDeadlineSeconds=4000)
    yield _history("nobody submits before a long deadline", patient, (4100, e.Heal()))
    yield _history(
        "a long TTL", plain_job(shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=7200), (7500, e.Heal())
    )
    yield _history("a job deletes itself", tidy, delete_job_after_finish=True)
    rules = [
        rule("DeleteWorkers", "SUCCEEDED", 0),
        rule("DeleteCluster", "SUCCEEDED", 60),
        rule("DeleteSelf", "SUCCEEDED", 200),
    ]
    yield _history(
        "deletion rules",
        plain_job(
            deletionStrategy={"deletionRules": [*rules, rule("DeleteSelf", "FAILED", 0)]},
            rayClusterSpec=_with_two_groups(),
        ),
    )
    either = plain_job(
        deletionStrategy={"onSuccess": {"policy": "DeleteNone"}, "onFailure": {"policy": "DeleteCluster"}}
    )
    yield _history("a policy on success", either)
    yield _history("a policy on failure", either, (30, e.FailJob()))
    interactive = plain_job(submissionMode="InteractiveMode", entrypoint=None, activeDeadlineSeconds=120)
    yield _history("an interactive job", interactive, (40, _edit(jobId="mine")))
    yield _history("an invalid job", plain_job(ttlSecondsAfterFinished=30))
    yield _history("a job's cluster is late in the cache", tidy, (0, e.LagCache(kind="RayCluster")))
    yield _history("a job is late in the cache", tidy, (0, e.LagCache(kind="RayJob")))
    yield _history("a job's cluster is refused", tidy, (0, _refused("RayCluster", "create")))
    yield _history("a job's finalizer is refused", tidy, (0, _refused("RayJob", "update")))
    yield _history("a job's clean-up is refused", tidy, (70, _refused("RayCluster", "delete")))
    yield _history(
        "a clock is a little ahead",
        plain_job(submissionMode="SidecarMode"),
        (0, e.ShiftClock(by=seconds(55))),
    )
    yield _history(
        "a job's head is slow",
        plain_job(),
        (0, e.StallPods(heads=True, lasting=seconds(100))),
        (110, e.Heal()),
    )


def of_services() -> list[Scenario]:
    service, reconfigure = plain_service(), _edit(serveConfigV2=serve_config(2))
    return _in_turns(
        _each("upgrade", service, _ANYWHERE + _OF_RAY, 60, _UPGRADE),
        _service_rules(),
        _each("new Serve config", service, [[]], 60, reconfigure),
        _each("deleted service", service, _OF_RAY, 60, reconfigure, e.Remove()),
    )


def _service_rules() -> Iterator[Scenario]:
    service = plain_service()
    yield _history("a service is scaled", service, (60, _UP))
    yield _history("a service is resumed", service, (60, e.Suspend()), (110, e.Resume()))
    yield _history(
        "a long deletion delay",
        plain_service(rayClusterDeletionDelaySeconds=330),
        (60, _UPGRADE),
        (200, e.RestartController()),
    )
    yield _history("an upgrade is reverted", service, (60, _UPGRADE), (63, e.SetImage(image="ray:1")))
    yield _history("no upgrades", plain_service(upgradeStrategy={"type": "None"}), (60, _UPGRADE))
    yield _history("no zero downtime", service, (60, _UPGRADE), zero_downtime=False)
    yield _held_by_another(service, 30)
    yield _history("a head takes no traffic", plain_service(excludeHeadPodFromServeSvc=True))
    yield _history("a Service is deleted", service, (60, e.DeleteOwned(kind="Service")))
    yield _history("a switch is refused", service, (60, _UPGRADE), (85, _refused("Service", "update")))
    yield _history("a switch is late in the cache", service, (60, _UPGRADE), (61, e.LagCache(kind="Service")))
    yield _history("an invalid service", plain_service(rayClusterDeletionDelaySeconds=-1))
    asleep = plain_service(rayClusterConfig=plain_cluster_spec(1) | {"suspend": True})
    yield _history("a service's cluster is resumed", asleep, (30, _edit(rayClusterConfig={"suspend": False})))
    secured = plain_service(rayClusterConfig=_with_two_groups() | TOKEN | REDIS)
    yield _history("a service with a token and redis", secured, (60, _UPGRADE))
