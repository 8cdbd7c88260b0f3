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
