"""What is particular to Ray's workers. tests/engine/test_replicas.py has the rule that they share."""

import pytest

from kuberay_core import CreatePod, DeletePod
from tests import builders as b
from tests.support import Api, codes, deleted, of_type, planned

START = {"name": "ray", "args": ["ulimit -n 65536; ray start --block"]}


def test_workers_to_delete_reaches_any_group_with_the_whole_replica_and_nothing_else():
    naming = b.group("a", 0, scaleStrategy={"workersToDelete": ["c-g-1-0", "c-head", "d-g-0"]})
    cluster = b.ray_cluster(naming, b.group(numOfHosts=2), enableInTreeAutoscaling=True)
    pods = [b.worker(cluster, index, host=host) for index in (0, 1) for host in (0, 1)]
    result = planned([*b.with_head(cluster), *pods, b.worker(b.ray_cluster(name="d"), 0)])
    assert [(a.name, a.cause) for a in of_type(result, DeletePod)] == [
        ("c-g-1-0", "named"),
        ("c-g-1-1", "named"),
    ]
    assert codes(result) == ["ForeignWorkerToDelete"]
    assert "c-head, d-g-0" in result.reports[0].message


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        (b.ray_cluster(b.group(suspend=True)), "suspended"),
        (b.ray_cluster(), "unwanted"),
        (b.ray_cluster(b.group(replicas=0)), "surplus"),
        (b.ray_cluster(b.group(numOfHosts=2)), "misshapen"),
        (
            b.ray_cluster(
                b.group(), suspend=True, status={"conditions": [b.condition("RayClusterSuspending")]}
            ),
            "suspended",
        ),
    ],
)
def test_a_delete_says_why(cluster, cause):
    assert [a.cause for a in of_type(planned([cluster, b.worker(cluster, 0)]), DeletePod)] == [cause]


def rule(operator, *values):
    return [{"action": "Restart", "exitCodes": {"operator": operator, "values": list(values)}}]


def is_replaced(containers, ended, code=1, policy="Never"):
    cluster = b.ray_cluster(b.group(replicas=1))
    pod = b.worker(cluster, 0, ready=False)
    pod["spec"] = {"containers": containers, "restartPolicy": policy}
    pod["status"]["containerStatuses"] = [
        {"name": c["name"], "state": b.exited(code) if c["name"] == ended else {"running": {}}}
        for c in containers
    ]
    return deleted(planned([*b.with_head(cluster), pod])) == {"c-g-0"}


@pytest.mark.parametrize(
    ("policy", "own", "code", "replaced"),
    [
        ("Never", {}, 0, True),
        ("Always", {}, 0, False),
        (None, {}, 1, False),
        ("OnFailure", {}, 0, True),
        ("OnFailure", {}, 1, False),
        ("Always", {"restartPolicy": "Never"}, 1, True),
        ("Never", {"restartPolicy": "Always"}, 1, False),
        ("Never", {"restartPolicy": "Never", "restartPolicyRules": rule("In", 42)}, 42, False),
        ("Always", {"restartPolicy": "Never", "restartPolicyRules": rule("In", 42)}, 1, True),
        ("Never", {"restartPolicy": "Never", "restartPolicyRules": rule("NotIn", 42)}, 1, False),
        ("Never", {"restartPolicy": "Never", "restartPolicyRules": rule("NotIn", 42)}, 42, True),
    ],
)
def test_ray_has_ended_when_the_kubelet_will_not_restart_it(policy, own, code, replaced):
    assert is_replaced([START | own], "ray", code, policy) == replaced


@pytest.mark.parametrize(
    "containers",
    [
        [{"name": "other"}, START],
        [
            {"name": "other", "args": ["echo ray start"]},
            {"name": "ray", "env": [{"name": "KUBERAY_GEN_RAY_START_CMD"}]},
        ],
        [{"name": "ray"}, {"name": "other"}],
    ],
)
def test_rays_container_is_found_wherever_it_is(containers):
    assert (is_replaced(containers, "ray"), is_replaced(containers, "other")) == (True, False)


def test_unlabelled_hosts_still_count_once_they_are_stamped():
    cluster = b.ray_cluster(b.group(replicas=1, numOfHosts=2), upgradeStrategy={"type": "Recreate"})
    labels = {"ray.io/node-type": "worker", "ray.io/group": "g"}
    api = Api([*b.with_head(cluster), b.pod(cluster, "one", labels), b.pod(cluster, "two", labels)])
    for result in (api.run().plan, api.run(600).plan):
        assert not of_type(result, DeletePod) + of_type(result, CreatePod)
    assert "kuberay-core/spec-hash" in api.objects[-1]["metadata"]["annotations"]


def test_a_thousand_huge_groups_plan_one_replica():
    groups = [b.group(f"g{number}", numOfHosts=10_000) for number in range(1000)]
    created = of_type(planned(b.with_head(b.ray_cluster(*groups))), CreatePod)
    assert (len(created), {action.group for action in created}) == (10_000, {"g0"})


def test_nothing_is_remembered_of_a_group_that_has_left_the_spec():
    cluster = b.ray_cluster(b.group(replicas=1))
    api = Api([*b.with_head(cluster), b.worker(cluster, 0, phase="Pending")])
    memory = api.run().memory
    assert memory.of("uid-raycluster-c").notes
    api.objects[0]["spec"]["workerGroupSpecs"] = []
    assert not api.run(1, memory=memory).memory.of("uid-raycluster-c").notes


def taken_over(*groups):
    """A cluster whose spec KubeRay has seen, with a pod of the group `old`."""
    cluster = b.ray_cluster(*groups, status=b.ready_status() | {"observedGeneration": 1})
    return Api([*b.with_head(cluster), b.worker(cluster, 0, group="old")])


def edit(api, *groups):
    api.objects[0]["spec"]["workerGroupSpecs"] = list(groups)
    api.objects[0]["metadata"]["generation"] += 1


def test_a_takeover_leaves_the_pods_of_a_group_that_was_removed_before_it():
    api = taken_over()
    first = api.run().plan
    assert (deleted(first), codes(first)) == (set(), ["RemovedGroupLeftRunning"])
    edit(api, b.group("other", 0))
    assert not deleted(api.run(1).plan)
    api.objects[-1]["status"]["phase"] = "Failed"
    assert deleted(api.run(2).plan) == {"c-old-0"}


@pytest.mark.parametrize("groups", [[], [b.group("old", 1)]])
def test_a_group_that_is_removed_after_a_takeover_goes_even_if_a_delete_is_refused(groups):
    api = taken_over(*groups)
    api.run()
    edit(api, b.group("old", 1))
    assert not deleted(api.run(1).plan)
    edit(api)
    api.replies["DELETE /c-old-0"] = 403, {}
    api.run(2)
    assert deleted(api.run(3).plan) == {"c-old-0"}  # with no memory, as after a restart
    del api.objects[-1]
    api.run(4)
    assert api.objects[0]["status"]["observedGeneration"] == 3


def test_a_workers_create_that_the_cache_never_showed_is_tried_again_under_its_name():
    api, memory, names = Api(b.with_head(b.ray_cluster(b.group(replicas=1)))), None, []
    for after in (0, 31):
        memory = api.run(after, memory=memory).memory
        names += [request.body["metadata"]["name"] for request in api.sent("POST", "/pods")]
    assert names == names[:1] * 2
