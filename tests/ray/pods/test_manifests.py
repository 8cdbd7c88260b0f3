"""What head and worker pods hold. The expected values are those of KubeRay v1.7.0's pods."""

import re

import pytest

from kuberay_core import Create, CreatePod, Settings
from tests import builders as b
from tests.ray.features.support import FINALIZER, created, env_of, new_pods, ray_env
from tests.support import merged, of_type, planned

HOST = "c-head-svc.ml.svc.cluster.local"
OF_A_SERVICE = {"labels": {"ray.io/originated-from-crd": "RayService"}}


def pods(group=None, settings=None, **options):
    """The head and a worker. `group` holds fields of both of their groups."""
    group = {"template": b.template(), **(group or {})}
    result = planned([b.ray_cluster(b.group(**group), headGroupSpec=group, **options)], settings=settings)
    return new_pods(result, "headgroup")[0], new_pods(result, "g")[0]


def ray(pod):
    return pod["spec"]["containers"][0]


def flags(limits=None, requests=None, **group):
    template = b.template(resources={"limits": limits or {}, "requests": requests or {}})
    command = ray_env(pods({"template": template, **group})[1])["KUBERAY_GEN_RAY_START_CMD"]
    return dict(re.findall(r" --([\w-]+)=?(\S*)", command))


def test_the_start_commands():
    head, worker = (ray(pod)["args"] for pod in pods({"template": b.template(resources={})}))
    limit, ports = "ulimit -n ${RAY_START_ULIMIT_OPEN_FILES:-65536}; ", " --metrics-export-port=8080 "
    shared = " --block  --dashboard-agent-listen-port=52365 "
    assert head == [f"{limit}ray start --head {shared} --dashboard-host=0.0.0.0 {ports}"]
    assert worker == [f"{limit}ray start  --address={HOST}:6379 {shared}{ports}"]


def test_a_boolean_parameter_is_a_bare_flag_unless_ray_wants_its_value():
    found = flags(rayStartParams={"a": "TRUE", "b": "False", "include-dashboard": "false", "block": "false"})
    assert (found["a"], "b" in found, found["include-dashboard"], found["block"]) == ("", False, "false", "")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"limits": {"cpu": "1500m", "memory": "2Gi"}}, {"num-cpus": "2", "memory": "2147483648"}),
        ({"limits": {"cpu": "4"}, "requests": {"cpu": "1", "memory": "1Gi"}}, {"num-cpus": "4"}),
        ({"limits": {"cpu": "0"}, "requests": {"cpu": "3"}}, {"num-cpus": "3"}),
        ({"limits": {"cpu": "4"}, "rayStartParams": {"num-cpus": "0"}}, {"num-cpus": "0"}),
        ({"limits": {"amd.com/gpu": 0, "b.com/gpu": 2, "nvidia.com/gpu": 4}}, {"num-gpus": "2"}),
        ({"limits": {"nvidia.com/mig-1g.5gb": 3}}, {"num-gpus": "3"}),
        ({"limits": {"google.com/tpu": 4}}, {"resources": """'{"TPU":4}'"""}),
        (
            {"limits": {"google.com/tpu": 4, "aws.amazon.com/neuroncore": 2}},
            {"resources": """'{"neuron_cores":2}'"""},
        ),
        (
            {"resources": {"CPU": "500m", "GPU": "0", "memory": "1Ki", "a<": "1500m", "z": "2", "bad": "x"}},
            {"num-cpus": "1", "num-gpus": "0", "memory": "1024", "resources": r"""'{"a\u003c":1.5,"z":2}'"""},
        ),
        ({"labels": {"zone": "b", "disk": "ssd"}}, {"labels": "disk=ssd,zone=b"}),
    ],
)
def test_what_ray_is_told_of_its_resources(given, expected):
    told = ("num-cpus", "num-gpus", "memory", "resources", "labels")
    assert {flag: value for flag, value in flags(**given).items() if flag in told} == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("""'{"z":0.5,"a":null}'""", """'{"TPU":4,"a":0,"z":0.5}'"""),
        ("null", """'{"TPU":4}'"""),
        *((text, text) for text in ("""'{"TPU":1}'""", """'{"a":"1"}'""", "'[1]'", r'"{\"a\":1}"')),
    ],
)
def test_an_accelerator_joins_the_resources_parameter_only_if_that_parses_and_has_none(written, expected):
    assert flags({"google.com/tpu": 4}, rayStartParams={"resources": written})["resources"] == expected


def wget(seconds, port, path):
    return f"wget --tries 1 -T {seconds} -q -O- http://localhost:{port}/{path} | grep success"


def by_shell(*checks):
    return {"exec": {"command": ["bash", "-c", " && ".join(checks)]}}


RAYLET = wget(2, 52365, "api/local_raylet_healthz")
BY_HTTP = {"httpGet": {"path": "/api/healthz", "port": 52365}}
OLD_CHECKS = by_shell(RAYLET, wget(10, 8265, "api/gcs_healthz")), by_shell(RAYLET)


@pytest.mark.parametrize(
    ("version", "checks"),
    [
        *((version, (BY_HTTP, BY_HTTP)) for version in ("2.53", "v2.53.0rc1", "3.0.0")),
        *((version, OLD_CHECKS) for version in ("2.52.9", "1.60.0", "nightly", "3")),
    ],
)
def test_the_probes(version, checks):
    for pod, check, timeout in zip(pods(rayVersion=version), checks, (5, 2), strict=True):
        common = {**check, "timeoutSeconds": timeout, "periodSeconds": 5, "successThreshold": 1}
        assert ray(pod)["livenessProbe"] == {**common, "initialDelaySeconds": 30, "failureThreshold": 120}
        assert ray(pod)["readinessProbe"] == {**common, "initialDelaySeconds": 10, "failureThreshold": 10}


@pytest.mark.parametrize(
    ("text", "port"), [("9", 9), ("2147483647", 2**31 - 1), ("2147483648", 52365), ("$A", 52365)]
)
def test_a_probes_port_follows_a_parameter_that_is_a_32_bit_integer(text, port):
    head, _ = pods({"rayStartParams": {"dashboard-agent-listen-port": text}})
    assert ray(head)["livenessProbe"]["httpGet"]["port"] == port


@pytest.mark.parametrize(("ports", "number"), [([], 8000), ([{"name": "serve", "containerPort": 90}], 90)])
def test_a_services_worker_is_ready_only_while_its_proxy_is(ports, number):
    head, worker = pods({"template": b.template(ports=ports)}, meta=OF_A_SERVICE)
    probe = ray(worker)["readinessProbe"]
    assert probe.items() >= {**by_shell(RAYLET, wget(10, number, "-/healthz")), "failureThreshold": 1}.items()
    assert ray(head)["readinessProbe"].items() >= BY_HTTP.items()
    assert [pod["metadata"]["labels"]["ray.io/serve"] for pod in (head, worker)] == ["false", "true"]
    assert ray_env(head)["RAY_SERVE_KV_TIMEOUT_S"] == "5"


def test_the_environment():
    head, worker = map(ray_env, pods({"rayStartParams": {"port": "7000"}}))
    assert (head["RAY_ADDRESS"], worker["RAY_ADDRESS"]) == ("127.0.0.1:7000", f"{HOST}:7000")
    assert (worker["FQ_RAY_IP"], worker["RAY_IP"], worker["RAY_PORT"]) == (HOST, "c-head-svc", "7000")
    assert head["RAY_USAGE_STATS_EXTRA_TAGS"] == "kuberay_version=v1.7.0;kuberay_crd=RayCluster"
    assert head.keys() ^ worker.keys() == {"FQ_RAY_IP", "RAY_IP", "RAY_USAGE_STATS_EXTRA_TAGS"}
    assert "RAY_SERVE_KV_TIMEOUT_S" not in head


def test_only_workers_wait_for_the_head_and_every_init_container_learns_its_name():
    template = merged(b.template(), {"spec": {"initContainers": [{"name": "mine"}]}})
    head, worker = (pod["spec"]["initContainers"] for pod in pods({"template": template}))
    assert [init["name"] for init in head + worker] == ["mine", "mine", "wait-gcs-ready"]
    assert all(env_of(init) == {"FQ_RAY_IP": HOST, "RAY_IP": "c-head-svc"} for init in head + worker)
    assert f"ray health-check --address {HOST}:6379" in worker[1]["args"][0]


@pytest.mark.parametrize(
    ("resources", "size"),
    [
        ({"limits": {"memory": "2Gi"}, "requests": {"memory": "1Gi"}}, {"sizeLimit": "2Gi"}),
        ({"requests": {"memory": "1Gi"}}, {"sizeLimit": "1Gi"}),
        ({}, {}),
    ],
)
def test_shared_memory_is_as_large_as_the_containers(resources, size):
    head, _ = pods({"template": b.template(resources=resources)})
    assert head["spec"]["volumes"] == [{"name": "shared-mem", "emptyDir": {"medium": "Memory", **size}}]
    assert ray(head)["volumeMounts"] == [{"name": "shared-mem", "mountPath": "/dev/shm"}]


def test_a_users_own_shared_memory_probe_and_command_stay():
    own = {
        "volumeMounts": [{"name": "mine", "mountPath": "/dev/shm"}],
        "livenessProbe": {"tcpSocket": {"port": 1}},
        "args": ["ray start --head"],
    }
    head, _ = pods({"template": b.template(**own)})
    assert ray(head).items() >= own.items()
    assert "volumes" not in pods({"rayStartParams": {"plasma-directory": "/tmp"}})[0]["spec"]
    assert "args" not in ray(pods(meta={"annotations": {"ray.io/overwrite-container-cmd": "True"}})[0])


def test_the_operators_settings():
    settings = Settings(
        init_container_injection=False, probes_injection=False, login_shell=True, cluster_domain="lab"
    )
    _, worker = pods(settings=settings)
    assert "initContainers" not in worker["spec"]
    assert ray(worker).keys().isdisjoint({"livenessProbe", "readinessProbe"})
    assert ray(worker)["command"] == ["/bin/bash", "-cl", "--"]
    assert ray_env(worker)["FQ_RAY_IP"] == "c-head-svc.ml.svc.lab"


@pytest.mark.parametrize(
    ("version", "value", "policy"), [("v2", "true", "Never"), ("v1", "false", None), ("", None, None)]
)
def test_the_autoscalers_version(version, value, policy):
    head, worker = pods(
        enableInTreeAutoscaling=True, autoscalerOptions={"version": version} if version else {}
    )
    assert [ray_env(pod).get("RAY_enable_autoscaler_v2") for pod in (head, worker)] == [value, None]
    assert [pod["spec"].get("restartPolicy") for pod in (head, worker)] == [policy, policy]
    assert ["--no-monitor" in ray(pod)["args"][0] for pod in (head, worker)] == [True, False]


def test_the_autoscalers_options_replace_or_add_to_its_container():
    replaced = {"image": "mine", "command": ["a"], "args": ["b"], "resources": {"limits": {"cpu": "2"}}}
    options = {**replaced, "env": [{"name": "A", "value": "1"}]}
    _, sidecar = pods(enableInTreeAutoscaling=True, autoscalerOptions=options)[0]["spec"]["containers"]
    assert sidecar.items() >= replaced.items()
    assert env_of(sidecar).items() >= {"A": "1", "KUBERAY_CRD_VER": "v1"}.items()
    assert sidecar["volumeMounts"] == [{"name": "ray-logs", "mountPath": "/tmp/ray"}]


@pytest.mark.parametrize(("fourth", "first"), [("d", "d"), ("-", "r"), ("4", "r")])
def test_long_names_keep_their_last_50_characters_and_pods_their_first(fourth, first):
    tail = "x" * 46 + "end"
    name = f"abc{fourth}{tail}"
    result = planned([b.ray_cluster(b.group(replicas=1), name=name, enableInTreeAutoscaling=True)])
    assert {a.target.name for a in of_type(result, Create) if a.target.kind != "Service"} == {first + tail}
    prefixes = [action.name[:-5] for action in of_type(result, CreatePod)]
    assert prefixes == [f"{name[:50]}-head-", f"{name[:50]}-worker-"]


@pytest.mark.parametrize(("fifth", "first"), [("e", "e"), ("5", "5"), ("-", "r")])
def test_a_clean_up_jobs_name_keeps_its_last_63_characters(fifth, first):
    meta = {"deletionTimestamp": b.at(0), "finalizers": [FINALIZER]}
    options = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}, "status": b.ready_status()}
    job = created(planned([b.ray_cluster(name=f"abcd{fifth}{'x' * 48}", meta=meta, **options)]), "Job")
    assert job["metadata"]["name"] == f"{first}{'x' * 48}-redis-cleanup"
    assert (job["spec"]["backoffLimit"], job["spec"]["activeDeadlineSeconds"]) == (0, 300)


def test_a_deterministic_head_has_one_name():
    result = planned([b.ray_cluster()], settings=Settings(deterministic_head_name=True))
    assert [action.name for action in of_type(result, CreatePod)] == ["c-head"]
