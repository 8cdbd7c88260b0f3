"""The PodGroups of Volcano and scheduler-plugins. Every template asks for 1 CPU and 2Gi."""

from datetime import timedelta

import pytest

from kuberay_core import KUBERAY, Create, CreatePod, DeletePod, Feature, NewPod, Patch, plan
from kuberay_core.kinds import RAY_CLUSTER
from kuberay_core.sim import events as e
from kuberay_core.wire import Request
from tests import builders as b
from tests.ray.gangs.support import GANG, KINDS, Run, cluster, job, settings
from tests.support import codes, first_root, new_status, of_type, planned

both = pytest.mark.parametrize("scheduler", ["volcano", "scheduler-plugins"])
VOLCANO, QUEUE = KINDS["volcano"], "volcano.sh/queue-name"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier-allowed"
NOTHING = None, {}


def pods(count):
    return count, {"cpu": str(count), "memory": f"{2 * count}Gi"}


def pod_group(scheduler, owner=None, name="", **spec):
    version = {"volcano": "scheduling.volcano.sh/v1beta1"}.get(scheduler, "scheduling.x-k8s.io/v1alpha1")
    name = name or ("ray-c-pg" if scheduler == "volcano" else "c")
    return b.resource("PodGroup", name, owner=owner, spec=spec) | {"apiVersion": version}


def asked(objects, scheduler="volcano", **options):
    result = planned(objects, **{"settings": settings(scheduler), **options})
    (create,) = [a for a in of_type(result, Create) if a.target.kind == KINDS[scheduler]]
    return create.manifest.thaw()["spec"]


def relabel(labels):
    return e.Edit(patch={"metadata": {"labels": labels}})


@both
def test_the_size_follows_the_spec_so_that_a_replaced_pod_starts(scheduler):
    run = Run(scheduler, cluster(b.group(replicas=3)))
    assert run.size == pods(4)
    assert run.after(e.Scale(replicas=1)).after(e.FailPod()).size == pods(2)
    assert [pod["status"]["phase"] for pod in run.pods] == ["Running"] * 2


@both
@pytest.mark.parametrize(
    ("group", "count"),
    [
        ({"replicas": 10, "maxReplicas": 2}, 3),
        ({"replicas": 0, "minReplicas": 2, "numOfHosts": 2}, 5),
        ({"replicas": 3, "suspend": True}, 1),
    ],
)
def test_count_and_resources_both_go_by_the_pods_that_are_made(scheduler, group, count):
    spec = asked([cluster(b.group() | group)], scheduler)
    assert (spec["minMember"], spec["minResources"]) == pods(count)


@both
def test_with_autoscaling_it_is_the_minimum_with_the_autoscalers_container(scheduler):
    spec = asked([cluster(b.group(replicas=5, minReplicas=1), enableInTreeAutoscaling=True)], scheduler)
    assert spec == {"minMember": 2, "minResources": {"cpu": "2500m", "memory": "4608Mi"}}


def _add_proxy(pod):
    pod.manifest["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": "100m"}}})


def test_pods_are_measured_as_they_are_built():
    """With the operator's sidecars, another feature's container, and an init container's peak."""
    group = b.group(replicas=1)
    group["template"]["spec"]["initContainers"] = [
        {"name": "load", "resources": {"limits": {"memory": "9Gi"}}}
    ]
    sidecar = {"name": "logs", "resources": {"requests": {"cpu": "10m"}}}
    operator = KUBERAY.extended(Feature(name="proxy", of=RAY_CLUSTER, edits={NewPod: _add_proxy}))
    spec = asked([cluster(group)], settings=settings("volcano", head_sidecars=[sidecar]), operator=operator)
    assert spec["minResources"] == {"cpu": "2210m", "memory": "11Gi"}


def test_a_limit_range_fills_only_what_a_container_leaves_out():
    limits = [{"type": "Container", "defaultRequest": {"cpu": "100m", "ephemeral-storage": "1Gi"}}]
    spec = asked([cluster(b.group()), b.resource("LimitRange", "usual", spec={"limits": limits})])
    assert spec["minResources"] == {"cpu": "3", "memory": "6Gi", "ephemeral-storage": "3Gi"}


@both
def test_a_suspended_cluster_holds_nothing_and_is_sized_before_its_first_pod(scheduler):
    run = Run(scheduler, cluster(b.group())).after(e.Suspend())
    assert (run.size, run.pods) == (NOTHING, ())
    run.after(e.RefuseRequests(kind=KINDS[scheduler], lasting=timedelta(seconds=30)), e.Resume())
    assert (run.size, run.pods) == (NOTHING, ())
    assert (run.after(seconds=60).size, len(run.pods)) == (pods(3), 3)


@both
def test_even_an_invalid_cluster_gives_up_its_queue_when_suspended(scheduler):
    broken = e.Edit(patch={"spec": {"suspend": True, "upgradeStrategy": {"type": "Rolling"}}})
    assert Run(scheduler, cluster(b.group())).after(broken).size == NOTHING


@both
@pytest.mark.parametrize("root", [cluster(suspend=True), job(suspend=True, shutdownAfterJobFinishes=True)])
def test_none_is_made_only_to_stand_empty(scheduler, root):
    assert Run(scheduler, root).groups == ()


def test_it_does_not_inherit_the_last_applied_manifest():
    annotations = {"team": "ml", "kubectl.kubernetes.io/last-applied-configuration": "{}"}
    (group,) = Run("volcano", cluster(annotations=annotations)).groups
    assert set(group["metadata"]["annotations"]) == {"team", "kuberay-core/placement"}


def test_a_job_and_a_cluster_of_one_name_do_not_share_one():
    run = Run("volcano", cluster(b.group(replicas=4), name="j"))
    run.after(e.Apply(manifest=job()))
    assert (run.size, len(run.pods), run.state) == (pods(5), 5, "Initializing")
    assert "does not belong to this RayJob" in run.get("RayJob", "j")["status"]["message"]
    remove = Request(method="DELETE", url=f"/apis/ray.io/v1/namespaces/{b.NAMESPACE}/rayclusters/j")
    run.world, _ = run.world.request(remove)
    assert (run.after(seconds=30).size[0], run.state) == (3, "Running")
    assert "belong" not in run.get("RayJob", "j")["status"].get("message", "")


@both
def test_one_that_nobody_owns_is_used_and_never_written(scheduler):
    result = planned([cluster(), pod_group(scheduler, minMember=7)], settings=settings(scheduler))
    assert (codes(result), of_type(result, Patch)) == (["UnownedPodGroup"], [])
    assert len(of_type(result, CreatePod)) == 1


def test_one_that_kuberay_made_for_scheduler_plugins_is_taken_over():
    root = cluster(b.group(replicas=1))
    group = pod_group(
        "scheduler-plugins", root, minMember=4, minResources={"cpu": "4", "nvidia.com/gpu": "1"}
    )
    del group["metadata"]["ownerReferences"][0]["controller"]
    run = Run("scheduler-plugins", root, group)
    assert run.size == pods(2)
    assert run.groups[0]["metadata"]["ownerReferences"][0]["controller"] is True


def test_one_that_volcano_has_given_a_queue_is_left_as_it_is():
    """Its webhook takes the namespace's queue for a PodGroup that names none."""
    root = cluster()
    group = pod_group(
        "volcano", root, minMember=1, minResources={"cpu": "1000m", "memory": "2Gi"}, queue="team"
    )
    assert [kind for _, kind in Run("volcano", root, group).writes() if kind == VOLCANO] == []


@pytest.mark.parametrize(
    "root", [cluster(labels={QUEUE: "a"}), job({QUEUE: "a"}, shutdownAfterJobFinishes=True)]
)
def test_it_moves_to_another_queue_only_while_it_has_no_pods(root):
    run = Run("volcano", root).after(relabel({QUEUE: "b"}))
    assert run.groups[0]["spec"]["queue"] == "a"
    assert "PodGroupOutdated" in codes(plan(run.world.snapshot))
    run.after(e.Suspend()).after(e.Resume())
    assert run.groups[0]["spec"]["queue"] == "b"
    assert {pod["metadata"]["labels"][QUEUE] for pod in run.pods} == {"b"}
    assert "PodGroupOutdated" not in codes(plan(run.world.snapshot))


def test_a_running_jobs_group_follows_its_cluster_and_counts_the_submitter_once():
    run = Run("volcano", job())
    assert (run.state, run.size) == ("Running", (3, {"cpu": "3500m", "memory": "6344Mi"}))
    (live,) = run.world.list("RayCluster")
    run.after(e.Scale(name=live["metadata"]["name"], replicas=1), seconds=5)
    assert run.after(e.DeleteOwned(kind=VOLCANO), seconds=5).size == (2, {"cpu": "2500m", "memory": "4296Mi"})
    assert Run("volcano", job(submissionMode="SidecarMode")).size == (3, {"cpu": "3500m", "memory": "6344Mi"})


def test_a_finished_jobs_queue_is_freed_although_the_first_writes_fail():
    run = Run("volcano", job(shutdownAfterJobFinishes=True))
    run.after(e.RefuseRequests(kind=VOLCANO, code=500, lasting=timedelta(seconds=90)), seconds=80)
    assert (run.state, run.size[0]) == ("Complete", 3)
    assert run.after(seconds=120).size == NOTHING


@pytest.mark.parametrize(
    ("labels", "lacking", "code"),
    [
        ({MODE: "hard", TIER: "two"}, "", "BadSchedulerLabel"),
        ({MODE: "strict"}, "", "BadSchedulerLabel"),
        ({}, "not served", "KindUnavailable"),
    ],
)
def test_trouble_with_it_is_said_and_holds_back_only_new_pods(labels, lacking, code):
    root = cluster(b.group(), labels=labels)
    loaded = first_root([root, b.worker(root, 0, phase="Failed")], settings=settings("volcano"))
    result = plan(loaded.without(VOLCANO, lacking) if lacking else loaded)
    assert (codes(result), len(of_type(result, DeletePod)), of_type(result, CreatePod)) == ([code], 1, [])
    assert [action.target.kind for action in of_type(result, Create)] == ["Service"]
    assert result.reports[0].message in new_status(result).reason


def test_the_topology_comes_from_two_labels():
    spec = asked([cluster(labels={MODE: "soft", TIER: "2"})])
    assert spec["networkTopology"] == {"mode": "soft", "highestTierAllowed": 2}


def test_without_the_gang_label_scheduler_plugins_waits_for_nobody():
    run = Run("scheduler-plugins", cluster(b.group()))
    assert run.after(relabel(dict.fromkeys(GANG, "false"))).size == NOTHING
