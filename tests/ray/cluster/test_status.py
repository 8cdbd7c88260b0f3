"""A cluster's status tells the truth."""

import json
from datetime import timedelta

import pytest

from tests import builders as b
from tests.support import Api, new_status, planned

CLUSTER = b.ray_cluster(b.group(replicas=1))
HEAD, WORKER = b.head(CLUSTER), b.worker(CLUSTER, 0)


def states(*steps):
    """The state after each step, which is its pods and changes to the spec. Memory is lost each time."""
    api, seen = Api([CLUSTER, b.head_service(CLUSTER)]), []
    for number, (pods, spec) in enumerate(steps):
        api.objects[2:] = pods
        api.objects[0]["spec"] |= spec
        for _ in range(3):
            api.run(number)
        seen.append(api.objects[0]["status"].get("state", ""))
    return seen


@pytest.mark.parametrize(
    ("pods", "state"),
    [
        ([HEAD], "ready"),
        ([b.head(CLUSTER, ready=False)], "ready"),
        ([b.head(CLUSTER, deleted=-900)], "ready"),
        ([b.head(CLUSTER, phase="Pending"), WORKER], ""),
        ([b.head(CLUSTER, phase="Failed"), WORKER], ""),
        ([WORKER], ""),
    ],
)
def test_ready_lasts_while_a_head_runs(pods, state):
    assert states(([HEAD, WORKER], {}), (pods, {})) == ["ready", state]


def test_ready_returns_with_a_ready_head_but_first_needs_every_pod():
    steps = [HEAD], [HEAD, WORKER], [], [b.head(CLUSTER, ready=False)], [HEAD]
    assert states(*((pods, {}) for pods in steps)) == ["", "ready", "", "", "ready"]


@pytest.mark.parametrize("field", ["suspend", "idleSuspend"])
def test_after_a_resume_ready_needs_every_pod_again(field):
    steps = (
        ([HEAD, WORKER], {}),
        ([], {field: True}),
        ([], {field: False}),
        ([HEAD], {}),
        ([HEAD, WORKER], {}),
    )
    assert states(*steps) == ["ready", "suspended", "", "", "ready"]


@pytest.mark.parametrize("clock", [0, -86400])
def test_a_suspension_with_only_stuck_pods_left_is_not_ready(clock):
    """Or Kueue would never free its quota. The plan wakes for it, even if the clock has gone back."""
    status = {"state": "ready", "conditions": [b.condition("RayClusterSuspending")]}
    api, memory, seen = Api(b.with_head(b.ray_cluster(suspend=True, status=status), deleted=0)), None, []
    for after in (0, 100, 150, 151):
        outcome = api.run(clock + after, memory=memory)
        memory = outcome.memory
        seen.append(api.objects[0]["status"].get("state"))
        assert after != 100 or outcome.requeue_after == timedelta(seconds=50)
    assert seen == ["ready", "ready", "ready", None]


@pytest.mark.parametrize("status", [{}, b.ready_status()])
def test_an_invalid_cluster_says_why_until_it_is_mended(status):
    api = Api(b.with_head(b.ray_cluster(b.group(minReplicas=-1), status=status)))
    api.run()
    assert (
        api.objects[0]["status"]["reason"]
        == "spec.workerGroupSpecs[0].minReplicas: is -1, and must not be negative"
    )
    api.run(1)
    assert not api.sent("PATCH", "status")
    api.objects[0]["spec"]["workerGroupSpecs"][0]["minReplicas"] = 0
    api.run(2)
    assert "reason" not in api.objects[0]["status"]


def test_totals_multiply_by_replicas_and_hosts():
    limits = {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": "2", "google.com/tpu": "4"}
    big = b.group(
        "big",
        3,
        numOfHosts=2,
        minReplicas=1,
        maxReplicas=5,
        template=b.template(resources={"limits": limits}),
    )
    clamped, off = b.group("clamped", 9, maxReplicas=4), b.group("off", 7, suspend=True)
    api = Api(b.with_head(b.ray_cluster(big, clamped, off)))
    api.run()
    assert {
        key: value for key, value in api.objects[0]["status"].items() if key[:3] in ("des", "min", "max")
    } == {
        "desiredCPU": "8",
        "desiredMemory": "16Gi",
        "desiredGPU": "12",
        "desiredTPU": "24",
        "desiredWorkerReplicas": 10,
        "minWorkerReplicas": 2,
        "maxWorkerReplicas": 14,
    }


def head_that_says(cluster, message):
    head = b.head(cluster, phase="Pending")
    head["status"]["conditions"][0] |= {"reason": "ContainersNotReady", "message": "unready"}
    head["status"]["containerStatuses"][0]["state"] = {
        "waiting": {"reason": "RunContainerError", "message": message}
    }
    return head


def test_a_pods_message_is_copied_without_its_secrets():
    cluster = b.ray_cluster(
        headGroupSpec={"template": b.template(env=[{"name": "KEY", "value": "hunter2&x"}])}
    )
    status = new_status(planned([cluster, head_that_says(cluster, "bad value hunter2\\u0026x")]))
    assert [c.message for c in status.conditions if c.type == "HeadPodReady"] == [
        "unready; ray: bad value <hidden>"
    ]


def test_a_status_stays_small_whatever_it_quotes():
    cluster = b.ray_cluster(b.group(labels={"x" * 500_000: ""}), status=b.ready_status())
    service = b.head_service(cluster)
    service["spec"]["ports"] = [{"name": f"p{n}", "port": n, "targetPort": n} for n in range(1, 5000)]
    api = Api([cluster, service, head_that_says(cluster, "y" * 2_000_000)])
    api.run()
    assert 5000 < len(json.dumps(api.objects[0]["status"])) < 30_000
