import base64
import json
from datetime import timedelta

import pytest
import yaml

from kuberay_core.sim import World, events
from kuberay_core.testing.ray.manifests import plain_cluster_spec, resource, serve_config

from .. import builders as b
from ..builders import objects_with_secrets
from .conftest import NOON, STUCK


def items():
    return json.loads(json.dumps(yaml.safe_load(STUCK.read_text())["items"]))


def dumped(world):
    kinds = ("RayJob", "RayService", "RayCluster", "Pod", "Service", "Job", "EndpointSlice")
    return [obj for kind in kinds for obj in world.list(kind)]


def after(seconds, root, *faults):
    world = World.start([root])
    for fault in faults:
        world = world.apply(fault)
    return world.advance(world.now + timedelta(seconds=seconds))


def job(**spec):
    return resource("RayJob", {"entrypoint": "x", "rayClusterSpec": plain_cluster_spec(1), **spec})


def test_the_diagnosis_of_a_stuck_pod_leads(cli):
    result = cli("plan", STUCK, "--now", NOON)
    diagnosis = result.stdout.partition("Actions")[0]
    assert result.exit_code == 0
    for fact in (
        "ml/train",
        NOON,
        "42m ago",
        "gpu-node-7",
        "finalizers: none",
        "low on resource",
        "gets index 3",
        "v1.7.0",
    ):
        assert fact in diagnosis
    assert "Insufficient nvidia.com/gpu" in diagnosis
    assert "expectation" not in result.stdout


def test_a_pod_within_its_grace_period_is_not_stuck(cli):
    output = cli("plan", STUCK, "--now", "2030-01-01T11:18:10Z").stdout
    assert "20s of its 30s grace period left" in output
    assert "stuck" not in output


def test_json_has_actions_waits_and_diagnoses(cli):
    result = json.loads(cli("plan", STUCK, "--now", NOON, "-o", "json").stdout)
    assert [(a["type"], a.get("index")) for a in result["actions"]] == [
        ("CreatePod", 3),
        ("WriteStatus", None),
        ("Requeue", None),
    ]
    assert all(action["reason"] for action in result["actions"])
    assert [(w["target"]["name"], w["since"]) for w in result["waits"]] == [
        ("train-gpu-worker-b4nqz", "2030-01-01T11:18:00Z")
    ]
    assert result["diagnoses"][0]["code"] == "PodStuck"


def test_an_applied_cluster_without_pods_gets_the_command_that_fetches_them(cli):
    assert "kubectl -n ml get rayclusters," in cli("plan", "-", given=items()[0]).stdout
    assert "kubectl" not in cli("plan", "-", given=resource("RayCluster", plain_cluster_spec(1))).stdout


@pytest.mark.parametrize(
    ("spec", "ending"),
    [
        ({}, "no deadline ends this wait"),
        ({"preRunningDeadlineSeconds": 600}, "in 9m30s, preRunningDeadlineSeconds"),
    ],
)
def test_a_waiting_job_is_followed_down_to_its_cause(cli, spec, ending):
    world = after(30, job(**spec), events.StallPods(heads=True))
    section = cli("plan", "-", "--now", world.now.isoformat(), given=dumped(world)).stdout.partition(
        "Actions"
    )[0]
    for fact in ("RayJob default/demo", "waits for RayCluster", "head pod", "ImagePullBackOff", ending):
        assert fact in section


def test_a_failed_sidecar_gives_its_exit_code_and_the_logs_command(cli):
    world = after(8, job(submissionMode="SidecarMode")).apply(events.FailSubmitter()).step()
    while "exitCode" not in str(world.list("Pod")):
        world = world.step()
    output = cli("plan", "-", "--now", world.now.isoformat(), given=dumped(world)).stdout
    for fact in (
        "exited with code 1",
        "-c ray-job-submitter",
        "MarkFailed SubmissionFailed",
        "Ray was not asked",
    ):
        assert fact in output


def test_a_serving_service_is_said_not_to_have_been_asked_and_is_left_alone(cli):
    world = after(
        60,
        resource("RayService", {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(1)}),
    )
    result = json.loads(
        cli("plan", "-", "--now", world.now.isoformat(), "-o", "json", given=dumped(world)).stdout
    )
    assert {action["type"] for action in result["actions"]} == {"Requeue"}
    assert "RayNotAsked" in [finding["code"] for finding in result["diagnoses"]]


@pytest.mark.parametrize(
    ("group", "code", "message"),
    [
        (
            {"replicas": "two"},
            1,
            'standard input: spec.workerGroupSpecs[0].replicas: expected an integer, got "two"',
        ),
        ({"minReplicas": 5, "maxReplicas": 1}, 1, "above maxReplicas"),
        ({"replica": 2}, 0, "did you mean replicas?"),
        ({"replicas": 2147483647}, 0, "and 497 more"),
    ],
)
def test_a_bad_resource_is_reported_and_the_rest_planned(cli, group, code, message):
    result = cli(
        "plan", "-", STUCK, "--now", NOON, given=resource("RayCluster", plain_cluster_spec(1, **group))
    )
    assert (result.exit_code, message in result.stdout, "index 3" in result.stdout) == (code, True, True)


def test_unrelated_objects_get_one_line_and_no_ray_resource_is_said(cli):
    result = cli("plan", "-", given=[{"kind": "ConfigMap"}, {"kind": "ConfigMap"}, {"kind": "Deployment"}])
    assert "holds no RayCluster" in result.stdout
    assert "Ignored 3 unrelated objects: 2 ConfigMap, 1 Deployment." in result.stdout


def test_control_characters_never_reach_the_terminal(cli):
    objects = items()
    objects[3]["status"]["message"] = "\x1b[2J\x07\r\u202e\x9b"
    objects[0]["spec"]["workerGroupSpecs"].append(
        {**objects[0]["spec"]["workerGroupSpecs"][0], "groupName": "g"}
    )
    for arguments in (["plan"], ["plan", "-o", "json"], ["podsets"]):
        assert cli(*arguments, "-", given=objects).output.replace("\n", "").isprintable()
    assert r"\x1b[2J" in cli("plan", "-", given=objects).stdout


@pytest.mark.parametrize("command", ["plan", "podsets", "simulate"])
@pytest.mark.parametrize("output", ["text", "json"])
def test_no_secret_is_printed(cli, command, output):
    marker = "s3cr3t-marker"
    objects = objects_with_secrets(marker)
    sound = [obj for obj in objects if not obj["metadata"]["name"].startswith("bad-")]
    for given in (objects, sound):
        result = cli(command, "-", "-o", output, given=yaml.safe_dump_all(json.loads(json.dumps(given))))
        assert marker not in result.output
        assert base64.b64encode(marker.encode()).decode() not in result.output
    assert len(result.stdout) > 200


def test_podsets_gives_the_clamped_count(cli):
    manifest = resource("RayCluster", plain_cluster_spec(1, minReplicas=3, numOfHosts=2))
    (workload,) = json.loads(cli("podsets", "-", "-o", "json", given=manifest).stdout)
    assert (workload["kind"], workload["name"]) == ("RayCluster", "demo")
    assert [(s["name"], s["count"]) for s in workload["podSets"]] == [("head", 1), ("g1", 6)]
    assert cli("podsets", "-", given=manifest).stdout.splitlines()[2].split()[2:4] == ["g1", "6"]


def test_every_sample_gives_a_plan_or_says_what_is_unsupported(cli, shared):
    for sample in sorted((shared / "kuberay" / "samples").rglob("*.yaml")):
        result = cli("plan", sample)
        assert result.exit_code == 0 or "unsupported:" in result.stdout, sample.name


def diagnosis(cli, objects, now=None):
    return cli("plan", "-", "--now", now or b.NOW.isoformat(), given=objects).stdout.partition("Actions")[0]


def test_a_submitter_pod_that_will_not_start_is_found(cli):
    ray_job = b.ray_job("Running")
    submitter = b.submitter_job(ray_job)
    waiting = {"name": "s", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    pod = b.resource("Pod", "j-abcde", owner=submitter, status={"containerStatuses": [waiting]})
    text = diagnosis(cli, [ray_job, submitter, pod, *b.with_head(b.job_cluster(ray_job))])
    assert "! pod j-abcde is Pending, created 1h ago: container s is waiting: ImagePullBackOff" in text


def test_a_crash_loop_is_given_with_how_the_container_last_ended(cli):
    cluster, service, head = b.with_head(b.ray_cluster(), ready=False)
    head["status"]["containerStatuses"][0] |= {
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
    }
    assert "it last exited with code 137 (OOMKilled)" in diagnosis(cli, [cluster, service, head])


def test_a_job_that_is_being_failed_is_not_also_said_to_wait(cli):
    ray_job = b.ray_job("Initializing", submissionMode="SidecarMode")
    text = diagnosis(cli, [ray_job, *b.with_head(b.job_cluster(ray_job), submitter=b.exited(1), ready=False)])
    assert "the submitter has failed" in text
    assert "it waits for" not in text


@pytest.mark.parametrize(
    ("objects", "now", "finding"),
    [
        ([b.ray_job("Running")], None, "! the input has no Job or RayCluster"),
        ([b.ray_job("Failed")], None, "kubectl -n ml get rayjob j -o 'jsonpath={.status.message}'"),
        (b.with_head(b.ray_cluster()), "2020-01-01T00:00:00Z", "after the clock; set --now"),
        (b.with_head(b.ray_cluster(b.group("g", 5, maxReplicas=1))), None, "maxReplicas makes that 1"),
        ([b.ray_cluster(meta={"namepsace": "x"})], None, "did you mean namespace?"),
        ([b.ray_cluster() | {"stauts": {}}], None, "did you mean status?"),
        ({"kind": "List", "metadata": {"continue": "x"}, "items": [b.ray_cluster()]}, None, "one page"),
    ],
)
def test_what_could_mislead_is_pointed_out(cli, objects, now, finding):
    assert finding in diagnosis(cli, objects, now)


def test_a_cluster_that_kuberay_may_replace_is_pointed_out(cli):
    service = b.ray_service("s-a")
    cluster = b.service_cluster(service, "s-a")
    assert "may replace" not in diagnosis(cli, [service, cluster])
    cluster["spec"]["rayVersion"] = "2.40.0"
    assert "KubeRay v1.7.0 may replace cluster s-a" in diagnosis(cli, [service, cluster])


def test_on_openshift_a_route_is_planned_for_an_ingress(cli):
    cluster = b.ray_cluster()
    cluster["spec"]["headGroupSpec"]["enableIngress"] = True
    plain, routed = (cli("plan", "-", *flags, given=cluster).stdout for flags in ([], ["--openshift"]))
    assert ("c-head-ingress" in plain, "c-head-route" in plain) == (True, False)
    assert ("c-head-ingress" in routed, "c-head-route" in routed) == (False, True)
