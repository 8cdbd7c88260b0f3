import runpy
from datetime import timedelta

import pytest

from kuberay_core import KUBERAY, Settings
from kuberay_core._codec.dumps import last_moment
from kuberay_core.explain import current, diagnose

from .. import builders as b
from ..cli.conftest import ROOT

QUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "team"}}


def findings(objects, kind="RayCluster", levels=("warning", "invalid"), **options):
    """Of the first root of a kind, each as a line."""
    found = next(one for one in diagnose(objects, now=b.NOW, **options).diagnoses if one.root.kind == kind)
    return [" | ".join((str(f), *f.details, f.remedy)) for f in found.findings if f.level in levels]


def only(lines, *facts):
    (line,) = [line for line in lines if facts[0] in line]
    assert [fact for fact in facts if fact not in line] == []


def event(about, reason, message, when=-60, **subject):
    named = {key: about["metadata"][key] for key in ("name", "namespace", "uid")} | subject
    fields = {"reason": reason, "message": message, "type": "Warning", "lastTimestamp": b.at(when)}
    return b.resource("Event", f"{reason}{when}", involvedObject={"kind": about["kind"], **named}, **fields)


def node(type_, status, message):
    conditions = [b.condition(type_, status) | {"message": message}]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "node-1"},
        "status": {"conditions": conditions},
    }


def waiting(pod, reason):
    pod["status"]["containerStatuses"][0]["state"] = {"waiting": {"reason": reason}}
    return pod


def waiting_job(**head):
    job = b.ray_job("Initializing")
    return [job, *b.with_head(b.job_cluster(job, ready=False), **head)]


def test_a_job_is_followed_to_the_node_that_was_lost():
    dump = [*waiting_job(ready=False), node("Ready", "Unknown", "Kubelet stopped\nposting node status.")]
    only(
        findings(dump, "RayJob"), "Node node-1 is NotReady", "Kubelet stopped posting", "describe node node-1"
    )


def test_a_sound_node_and_a_sound_pods_old_events_are_no_cause():
    cluster, service, head = b.with_head(b.ray_cluster())
    dump = [cluster, service, head, node("Ready", "True", "fine"), event(head, "FailedMount", "long ago")]
    assert findings(dump) == []


@pytest.mark.parametrize("api", ["v1", "events.k8s.io/v1"])
def test_an_event_is_quoted_once(api):
    dump = waiting_job(phase="Pending")
    message = 'MountVolume.SetUp failed: configmap "code" not found'
    events = [
        event(waiting(dump[-1], "ContainerCreating"), "FailedMount", message, when) for when in (-9, -5)
    ]
    for one in events if api != "v1" else ():
        one |= {"apiVersion": api, "regarding": one.pop("involvedObject"), "note": one.pop("message")}
    assert "\n".join(findings([*dump, *events], "RayJob")).count(message) == 1


def test_the_events_of_an_earlier_pod_or_an_earlier_stage_are_passed_over():
    dump = b.with_head(b.ray_cluster(), phase="Pending")
    head = waiting(dump[-1], "ImagePullBackOff")
    events = [event(head, "Failed", "stale", uid="another"), event(head, "FailedScheduling", "stale", -50)]
    events += [event(head, "FailedMount", "stale", -40), event(head, "Failed", "manifest unknown", -5)]
    (line,) = findings([*dump, *events])
    assert ("manifest unknown" in line, "stale" in line) == (True, False)


def test_a_running_native_sidecar_is_not_blamed():
    dump = b.with_head(b.ray_cluster(), phase="Pending")
    head = waiting(dump[-1], "ErrImagePull")
    head["spec"]["initContainers"] = [{"name": "mesh", "restartPolicy": "Always"}]
    mesh = {"name": "mesh", "started": True, "ready": True, "state": {"running": {}}}
    head["status"]["initContainerStatuses"] = [mesh]
    (line,) = findings(dump)
    assert ("container ray is waiting: ErrImagePull" in line, "mesh" in line) == (True, False)


def test_a_pod_that_is_being_taken_away_says_by_whom():
    dump = b.with_head(b.ray_cluster(), deleted=-5)
    preempted = b.condition("DisruptionTarget", reason="PreemptionByScheduler") | {
        "message": "for a higher priority"
    }
    dump[-1]["status"]["conditions"].append(preempted)
    only(findings(dump), "being taken away", "c-head", "PreemptionByScheduler: for a higher priority")


@pytest.mark.parametrize(("used", "full"), [("39500m", True), ("39", False)])
def test_a_quota_is_a_cause_only_if_it_has_no_room(used, full):
    status = {"hard": {"requests.cpu": "40"}, "used": {"requests.cpu": used}}
    lines = findings([*waiting_job(), b.resource("ResourceQuota", "team", status=status)], "RayJob")
    assert any("ResourceQuota team has no room for a worker of group g" in line for line in lines) == full


def test_a_workload_that_can_never_fit_is_the_cause_of_a_suspension():
    job = b.ray_job("Suspended", meta=QUEUED, suspend=True, shutdownAfterJobFinishes=True)
    pending = b.condition("QuotaReserved", "False", "Pending") | {
        "message": "request > maximum capacity (9 > 8)"
    }
    workload = b.resource(
        "Workload", "w", owner=job, spec={"queueName": "team"}, status={"conditions": [pending]}
    )
    workload["apiVersion"] = "kueue.x-k8s.io/v1beta2"
    only(findings([job, workload], "RayJob"), "Workload w is not admitted", "(9 > 8)", "localqueue team")
    only(
        findings([job], "RayJob", ["info"]), "no Workloads", "resourcequotas,workloads.kueue.x-k8s.io -o yaml"
    )


def test_a_job_is_told_what_its_clusters_planner_waits_for():
    job = b.ray_job("Initializing")
    job["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"] = True
    job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["serviceAccountName"] = "mine"
    dump = [job, b.job_cluster(job, ready=False)]
    lines = findings([*dump, b.resource("ServiceAccount", "default")], "RayJob")
    only(lines, "ServiceAccount mine", "RayCluster j-c")
    assert not any("left out" in line for line in lines)
    assert not any("mine" in line for line in findings(dump, "RayJob"))


def test_a_jobs_own_service_that_selects_nothing_is_found():
    dump = waiting_job()
    selector = {"ray.io/cluster": "j-c", "ray.io/node-type": "head", "app.kubernetes.io/name": "old"}
    dump.append(b.resource("Service", "j-head-svc", owner=dump[0], spec={"selector": selector}))
    only(findings(dump), "Service j-head-svc selects nothing", "name=old")


def test_a_cause_never_shows_a_secret():
    dump = waiting_job(phase="Pending")
    dump[-1]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "injected-s3cr3t"}]
    lines = findings([*dump, event(dump[-1], "Failed", "bad value injected-s3cr3t")], "RayJob")
    only(lines, "bad value <hidden>")


def test_a_gateway_that_is_not_programmed_is_the_cause_of_a_slow_upgrade():
    options = {"gatewayClassName": "istio", "stepSizePercent": 10, "intervalSeconds": 5}
    strategy = {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}
    config = b.cluster_spec(enableInTreeAutoscaling=True)
    service = b.ray_service("s-a", "s-b", upgradeStrategy=strategy, rayClusterConfig=config)
    new = b.service_cluster(service, "s-b")
    old = b.service_cluster(
        service, "s-a", **{"kuberay-core/spec-hash": "x", "kuberay-core/hash-version": "2"}
    )
    refused = b.condition("Accepted", "False", "InvalidGatewayClass") | {"message": "no class istio"}
    gateway = b.resource("Gateway", "s-gateway", owner=service, spec={}, status={"conditions": [refused]})
    gateway["apiVersion"] = "gateway.networking.k8s.io/v1"
    dump = [service, *b.with_head(old), *b.with_head(new), gateway]
    only(findings(dump, "RayService"), "Gateway s-gateway is not Accepted", "no class istio")


def example(name):
    return runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))["operator"]


def own(kind, **spec):
    return b.resource(kind, "own", spec={"image": "ray", **spec}) | {"apiVersion": "example.com/v1"}


def test_the_pods_of_a_users_kind_are_diagnosed():
    pool = own("Pool", replicas=2)
    stuck = b.pod(pool, "own-0", {"example.com/pool-index": "0"}, deleted=-900)
    unready = waiting(b.pod(pool, "own-1", {"example.com/pool-index": "1"}, phase="Pending"), "ErrImagePull")
    lines = findings([pool, stuck, unready], "Pool.example.com", operator=example("pool"))
    only(lines, "pod own-0 is stuck terminating", "its replacement gets index 2")
    only(lines, "pod own-1 is Pending", "ErrImagePull")


def test_a_users_kind_is_followed_into_the_cluster_that_it_owns():
    workspace = own("Workspace")
    dump = [workspace, *b.with_head(b.ray_cluster(name="own", owner=workspace), ready=False)]
    dump.append(node("Ready", "False", "runtime is down"))
    lines = findings(dump, "Workspace.example.com", operator=example("workspace"))
    only(lines, "its RayCluster own: Node node-1 is NotReady", "runtime is down")


def test_a_manifest_beside_the_dump_of_its_name_is_planned_apart():
    cluster, *rest = b.with_head(b.ray_cluster())
    manifest = {**cluster, "metadata": {"name": "c", "namespace": "ml"}}
    result = diagnose([manifest, cluster, *rest], now=b.NOW, operator=KUBERAY, settings=Settings())
    assert [one.position for one in result.diagnoses] == [1, 0]
    assert {found.level for one in result.diagnoses for found in one.findings} == {"info"}


def test_a_watch_reads_as_it_stands_at_its_end():
    first, second = b.resource("Pod", "a"), b.resource("Pod", "b")
    later = first | {"status": {"phase": "Running"}}
    changes = [
        ("ADDED", first),
        ("ADDED", second),
        ("MODIFIED", later),
        ("BOOKMARK", {}),
        ("DELETED", second),
    ]
    assert current({"type": type_, "object": obj} for type_, obj in changes) == [later]


def test_the_latest_time_of_a_dump_is_one_that_had_passed():
    cluster, service, head = b.with_head(b.ray_cluster(), deleted=-20, grace=600)
    assert last_moment([cluster, service, head]) == b.NOW - timedelta(seconds=20)
    assert last_moment([cluster, event(cluster, "X", "", -3)]) == b.NOW - timedelta(seconds=3)
    assert last_moment([{"kind": "Pod", "metadata": {"name": "manifest"}}]) is None


def trimmed(dump, *more):
    cut = ("uid", "resourceVersion", "creationTimestamp", *more)
    return [obj | {"metadata": {k: v for k, v in obj["metadata"].items() if k not in cut}} for obj in dump]


@pytest.mark.parametrize("more", [(), ("ownerReferences",)])
def test_a_trimmed_dump_reaches_the_same_cause(more):
    dump = waiting_job(phase="Pending")
    waiting(dump[-1], "ImagePullBackOff")
    waits, cause = findings(trimmed(dump, *more), "RayJob")
    assert "waits for RayCluster" in waits
    assert "ImagePullBackOff" in cause


def test_a_sidecar_is_not_blamed_when_the_pods_spec_is_cut():
    dump = waiting_job(phase="Pending")
    head = waiting(dump[-1], "ImagePullBackOff")
    head["status"]["initContainerStatuses"] = [{"name": "proxy", "ready": True, "state": {"running": {}}}]
    del head["spec"]
    only(findings(dump), "is Pending", "ImagePullBackOff")
