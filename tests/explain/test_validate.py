import copy
import json
import random

import pytest

from kuberay_core import Settings
from kuberay_core.explain import validate
from kuberay_core.explain._codes import STAGES, Code

from .. import builders as b
from .breakages import EVERYTHING, breakages
from .test_diagnose import example, own
from .test_diff import CONFIG, GROUP, RAY, edited, manifest_of

CLUSTER = manifest_of(b.ray_cluster(b.group()))
JOB = manifest_of(b.ray_job())
SERVICE = manifest_of(b.ray_service(rayClusterConfig=b.cluster_spec(b.group())))
CRON = manifest_of(b.resource("RayCronJob", "n", spec={"schedule": "0 * * * *", "jobTemplate": JOB["spec"]}))
POD, WORKER, HEAD = f"{GROUP}.template.spec", f"{GROUP}.{RAY}", f"headGroupSpec.{RAY}"
PARAMS = f"{GROUP}.rayStartParams"
MOUNT = {"name": "data", "mountPath": "/data"}
SCALED = {"name": "d", "autoscaling_config": {"max_replicas": 2}}
SUBMITTER = {
    "spec": {"restartPolicy": "Never", "containers": [{"name": "s", "image": "ray", "command": ["x"]}]}
}


def found(manifest, **options):
    return [(report.code, report.path) for report in validate(manifest, **options)]


def serve(text):
    return {"serveConfigV2": b.SERVE_CONFIG + text}


def ports(**numbers):
    return [{"name": name, "containerPort": number} for name, number in numbers.items()]


def application(**fields):
    return {"serveConfigV2": json.dumps({"applications": [{"import_path": "a:app", **fields}]})}


def autoscaler(**options):
    return {"enableInTreeAutoscaling": True, "autoscalerOptions": options}


def scratch(**fields):
    return {f"{POD}.volumes": [{"name": "a", "emptyDir": fields}]}


def submitter(**fields):
    containers = [SUBMITTER["spec"]["containers"][0] | fields]
    return {"submitterPodTemplate": {"spec": SUBMITTER["spec"] | {"containers": containers}}}


def stored(**fields):
    return {"gcsFaultToleranceOptions": {"backend": "rocksdb", "storage": fields}}


def let_in(*peers, **port):
    rule = {"from": list(peers), "ports": [port]}
    return {"networkPolicy": {"mode": "DenyAllIngress", "head": {"ingressRules": [rule]}}}


def block(cidr, *holes):
    return {"ipBlock": {"cidr": cidr, "except": list(holes)}}


def collector(**fields):
    env = [{"name": "STORAGE_BACKEND", "value": "GCS"}, {"name": "GCS_BUCKET", "value": "logs"}]
    return {"historyServerOptions": {"collectorOptions": {"image": "collector:1", "env": env, **fields}}}


INCREMENTAL = {
    f"{CONFIG}.enableInTreeAutoscaling": True,
    "upgradeStrategy": {
        "type": "NewClusterWithIncrementalUpgrade",
        "clusterUpgradeOptions": {"stepSizePercent": 5, "intervalSeconds": 5, "gatewayClassName": "istio"},
    },
}
MISTAKES = [
    (CLUSTER, stored(accessModes=["RWO"]), "BadClaim", "storage.accessModes[0]"),
    (CLUSTER, stored(accessModes=["ReadWriteOncePod", "ReadWriteOnce"]), "BadClaim", "accessModes"),
    (CLUSTER, stored(size="0"), "BadClaim", "storage.size"),
    (CLUSTER, stored(storageClassName="${CLASS}"), "BadClaim", "storageClassName"),
    (CLUSTER, stored(size="500m"), "OddUnit", "storage.size"),
    (CLUSTER, stored(claimName="<mine>"), "BadReference", "storage.claimName"),
    (CLUSTER, let_in(protocol="tcp"), "BadNetworkRule", "head.ingressRules[0].ports[0].protocol"),
    (CLUSTER, let_in(port=70000), "BadNetworkRule", "ports[0].port"),
    (CLUSTER, let_in(port="8265"), "BadNetworkRule", "ports[0].port"),
    (CLUSTER, let_in(port=90, endPort=80), "BadNetworkRule", "endPort"),
    (CLUSTER, let_in(port="serve", endPort=80), "BadNetworkRule", "endPort"),
    (CLUSTER, let_in({}), "BadNetworkRule", "ingressRules[0].from[0]"),
    (CLUSTER, let_in(block("10.0.0.0/8") | {"podSelector": {}}), "BadNetworkRule", "from[0]"),
    (CLUSTER, let_in(block("10.0.0.1")), "BadNetworkRule", "cidr"),
    (CLUSTER, let_in(block("10.0.0.0/8", "11.0.0.0/16")), "BadNetworkRule", "except[0]"),
    (CLUSTER, let_in(block("10.0.0.0/8", "fd00::/16")), "BadNetworkRule", "except[0]"),
    (CLUSTER, collector(image="${IMAGE}"), "BadImage", "collectorOptions.image"),
    (CLUSTER, collector(imagePullPolicy="always"), "BadPodField", "collectorOptions.imagePullPolicy"),
    (CLUSTER, collector(resources={"limits": {"gpu": 1}}), "BadResources", "Options.resources.limits.gpu"),
    (SERVICE, INCREMENTAL | {"serveService": {"metadata": {"name": "a"}}}, "NoEffect", "serveService"),
    (CLUSTER, {"headGroupSpec.serviceType": "nodeport"}, "BadService", "serviceType"),
    (CLUSTER, {"headGroupSpec.headService": {"metadata": {"name": "A_b"}}}, "BadService", "name"),
    (SERVICE, {"serveService": {"spec": {"type": "Ingress"}}}, "BadService", "serveService.spec.type"),
    (CLUSTER, {f"{POD}.serviceAccount": "${A}"}, "BadName", "serviceAccount"),
    (CLUSTER, {f"{POD}.imagePullSecrets": [{"name": "<mine>"}]}, "BadReference", "[0].name"),
    (CLUSTER, {f"{WORKER}.resources.limits": {"nvidia/gpu": 1}}, "BadReference", "gpu"),
    (CLUSTER, {f"{WORKER}.resources.limits.memory": "8Mi"}, "OddUnit", "memory"),
    (CLUSTER, {f"{WORKER}.resources.limits.cpu": 500}, "OddUnit", "cpu"),
    (CLUSTER, {f"{GROUP}.resources": {"memory": "4GB"}}, "NoEffect", "resources.memory"),
    (CLUSTER, scratch(sizeLimit="512m"), "OddUnit", "sizeLimit"),
    (CLUSTER, scratch(medium="memory"), "DoubtfulSetting", "medium"),
    (CLUSTER, autoscaler(image="${IMAGE}"), "BadImage", "autoscalerOptions.image"),
    (CLUSTER, autoscaler(volumeMounts=[MOUNT]), "MountWithoutVolume", "autoscalerOptions.volumeMounts"),
    (CLUSTER, autoscaler(resources={"limits": {"gpu": 1}}), "BadResources", "Options.resources.limits.gpu"),
    (CLUSTER, {f"{WORKER}.args": ["while true; do sleep 9; done"]}, "RayNeverStarts", "args"),
    (CLUSTER, {f"{WORKER}.command": ["sleep", "360000"]}, "RayNeverStarts", "command"),
    (CLUSTER, {PARAMS: {"num-gpu": "1"}}, "BadStartParam", "num-gpu"),
    (CLUSTER, {PARAMS: {"port": "6379"}}, "BadStartParam", "port"),
    (CLUSTER, {PARAMS: {"temp-dir": "/my dir"}}, "BadStartParam", "temp-dir"),
    (CLUSTER, {PARAMS: {"resources": """'{"GPU": 1}'"""}}, "BadStartParam", "resources"),
    (CLUSTER, {PARAMS: {"object-store-memory": "2000"}}, "BadStartParam", "object-store-memory"),
    (JOB, submitter(image="${IMAGE}"), "BadImage", "submitterPodTemplate.spec.containers[0].image"),
    (JOB, submitter(volumeMounts=[MOUNT | {"name": "ray-logs"}]), "MountWithoutVolume", "[0].name"),
    (JOB, {"runtimeEnvYAML": "env_vars: {A: 1}"}, "BadRuntimeEnv", "runtimeEnvYAML"),
    (JOB, {"runtimeEnvYAML": "env_vars: [{name: A}]"}, "BadRuntimeEnv", "runtimeEnvYAML"),
    (CRON, {"jobTemplate.runtimeEnvYAML": "workingDir: ."}, "BadRuntimeEnv", "Template.runtimeEnvYAML"),
    (SERVICE, application(import_path="app"), "BadServeConfig", "serveConfigV2"),
    (SERVICE, application(import_path="main.py:app"), "BadServeConfig", "serveConfigV2"),
    (SERVICE, application(route_prefix="/api/"), "BadServeConfig", "serveConfigV2"),
    (SERVICE, application(runtime_env={"env_vars": {"A": True}}), "BadServeConfig", "serveConfigV2"),
    (SERVICE, application(deployments=[{"num_replicas": 1}]), "BadServeConfig", "serveConfigV2"),
    (SERVICE, application(deployments=[SCALED | {"num_replicas": 1}]), "BadServeConfig", "serveConfigV2"),
    (CLUSTER, {f"{GROUP}.replica": 1}, "UnknownField", "[0].replica"),
    (CLUSTER, {f"{WORKER}.env": [{"name": "A", "value": 1}]}, "WrongType", "env[0].value"),
    (CLUSTER, {f"{WORKER}.env": {"name": "A"}}, "WrongType", "containers[0].env"),
    (CLUSTER, {f"{WORKER}.resources.limits.cpu": 0.5}, "WrongType", "limits.cpu"),
    (CLUSTER, {f"{WORKER}.resources.limits.memory": "4GB"}, "BadValue", "limits.memory"),
    (CLUSTER, {f"{GROUP}.groupName": None}, "MissingField", "groupName"),
    (CLUSTER, {"upgradeStrategy": {"type": "recreate"}}, "BadValue", "upgradeStrategy.type"),
    (CLUSTER, {"managedBy": "me"}, "BadValue", "managedBy"),
    (
        CLUSTER,
        {f"{WORKER}.ports": [{"containerPort": 80}, {"containerPort": 80}]},
        "RepeatedEntry",
        "ports[1]",
    ),
    (CLUSTER, {f"{WORKER}.image": None}, "NoImage", "containers[0].image"),
    (
        CLUSTER,
        {f"{WORKER}.volumeMounts": [MOUNT]},
        "MountWithoutVolume",
        "containers[0].volumeMounts[0].name",
    ),
    (CLUSTER, {f"{WORKER}.volumeMounts": [MOUNT | {"name": "ray-logs"}]}, "MountWithoutVolume", "[0].name"),
    (CLUSTER, {f"{WORKER}.resources.requests": {"cpu": "2"}}, "BadResources", "requests.cpu"),
    (CLUSTER, {f"{WORKER}.resources.requests": {"nvidia.com/gpu": 1}}, "BadResources", "nvidia.com/gpu"),
    (CLUSTER, {f"{WORKER}.resources.limits.gpu": 1}, "BadResources", "limits.gpu"),
    (CLUSTER, {f"{WORKER}.name": "Ray_Worker"}, "BadName", "containers[0].name"),
    (
        CLUSTER,
        {f"{POD}.tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]},
        "BadPodField",
        "value",
    ),
    (
        CLUSTER,
        {f"{POD}.containers.1": {"name": "wait-gcs-ready", "image": "x"}},
        "BadPodField",
        "template.spec",
    ),
    (CLUSTER, {f"{WORKER}.image": "${IMAGE}"}, "BadImage", "image"),
    (CLUSTER, {f"{WORKER}.resources.limits.memory": "4m"}, "OddUnit", "memory"),
    (CLUSTER, {f"{WORKER}.resources.limits.cpu": "500M"}, "OddUnit", "cpu"),
    (CLUSTER, {f"{GROUP}.maxReplicas": 1}, "ReplicasOutOfBounds", "replicas"),
    (CLUSTER, {f"{HEAD}.image": "ray:2.55.0", f"{WORKER}.image": "ray:2.55.1"}, "VersionsDiffer", "image"),
    (
        CLUSTER,
        {f"{HEAD}.image": "ray:2.55.0-py310", f"{WORKER}.image": "ray:2.55.0-py311"},
        "VersionsDiffer",
        "e",
    ),
    (CLUSTER, {f"{HEAD}.image": "rayproject/ray-ml:2.9.0"}, "VersionsDiffer", "rayVersion"),
    (CLUSTER, {f"{WORKER}.args": ["pip install x && sleep infinity"]}, "RayNeverStarts", "args"),
    (CLUSTER, {PARAMS: {"num-cpus": "500m"}}, "BadStartParam", "num-cpus"),
    (CLUSTER, {PARAMS: {"num_gpus": "1"}}, "BadStartParam", "num_gpus"),
    (CLUSTER, {PARAMS: {"resources": '"{"a":1}"'}}, "BadStartParam", "resources"),
    (CLUSTER, {"enableInTreeAutoscaling": True, f"{WORKER}.resources": None}, "AutoscalerFails", "resources"),
    (CLUSTER, {"enableInTreeAutoscaling": True, "workerGroupSpecs": None}, "AutoscalerFails", "Autoscaling"),
    (CLUSTER, {PARAMS: {"object-store-memory": "3000000000"}}, "BadStartParam", "object-store-memory"),
    (CLUSTER, {f"{POD}.volumes": [{"name": "a", "secret": {"secretName": "$X"}}]}, "BadReference", "Name"),
    (SERVICE, {f"{CONFIG}.{HEAD}.ports": ports(serve=8000)}, "DashboardOutOfReach", "ports"),
    (JOB, {"entrypoint": None}, "NoEntrypoint", "spec.entrypoint"),
    (JOB, {"submissionMode": "HTTPMode", "submitterPodTemplate": SUBMITTER}, "NoEffect", "PodTemplate"),
    (JOB, {"rayClusterSpec.idleSuspend": True}, "NoEffect", "idleSuspend"),
    (JOB, {f"rayClusterSpec.{WORKER}.image": None}, "NoImage", "image"),
    (
        JOB,
        {"rayClusterSpec.headGroupSpec.rayStartParams": {"dashboard-port": "80"}},
        "DashboardOutOfReach",
        "t",
    ),
    (CRON, {"jobTemplate.entrypoint": None}, "NoEntrypoint", "spec.jobTemplate.entrypoint"),
    (CRON, {"schedule": "often"}, "InvalidRayCronJobSpec", "spec.schedule"),
    (SERVICE, {"serveConfigV2": None}, "BadServeConfig", "serveConfigV2"),
    (SERVICE, serve("- {name: other, import_path: b:app}\n"), "BadServeConfig", "serveConfigV2"),
    (SERVICE, serve("http_options: {port: 9000}\n"), "ProxyOutOfReach", "serveConfigV2"),
    (SERVICE, serve("http_options: {host: 127.0.0.1}\n"), "ProxyOutOfReach", "serveConfigV2"),
    (SERVICE, serve("proxy_location: Disabled\n"), "ProxyOutOfReach", "serveConfigV2"),
]


@pytest.mark.parametrize(("manifest", "edits", "code", "ending"), MISTAKES)
def test_a_mistake_gets_one_finding(manifest, edits, code, ending):
    (report,) = validate(edited(manifest, edits))
    assert (report.code, report.path.endswith(ending)) == (code, True), report


INNOCENT = [
    (EVERYTHING | {"metadata": {"name": "a", "namespace": "b"}}, {}),
    (CRON, {}),
    (SERVICE, INCREMENTAL),
    (CLUSTER, stored(size="2Gi", storageClassName="", accessModes=["ReadWriteOncePod"])),
    (CLUSTER, let_in({"namespaceSelector": {}}, block("0.0.0.0/0", "10.0.0.0/8"), port=80, endPort=90)),
    (CLUSTER, let_in(block("fd00::/8"), port="serve", protocol="UDP")),
    (CLUSTER, {f"{HEAD}.image": "me.example/team/ray:1.0.3"}),
    (CLUSTER, {f"{WORKER}.resources.limits": {"nvidia.com/gpu.shared": 1}}),
    (CLUSTER, {f"{WORKER}.args": ["while true; do nc -z db 1 && break; done"]}),
    (CLUSTER, {f"{WORKER}.args": ["while true; do sync; done &"]}),
    (CLUSTER, {PARAMS: {"dashboard-agent-grpc-port": "1", "node-name": "a --verbose", "new-option": "1"}}),
    (CLUSTER, scratch(medium="Memory", sizeLimit="1Gi")),
    (JOB, {"runtimeEnvYAML": "{env_vars: {A: '1'}, py_executable: uv run, my_plugin: 1}"}),
    (
        SERVICE,
        application(import_path="a.b", route_prefix=None, deployments=[SCALED | {"num_replicas": "auto"}]),
    ),
    (CLUSTER, {f"{GROUP}.template.metadata": {"creationTimestamp": None, "labels": None}}),
    (CLUSTER, {"enableInTreeAutoscaling": True, "idleTerminationOptions": {"timeoutSeconds": 60}}),
    (CLUSTER, {"tlsOptions": {}}),
    (CLUSTER, {f"{GROUP}.replicas": None, f"{GROUP}.minReplicas": 2}),
    (CLUSTER, {f"{HEAD}.image": "me/trainer:1.2.3", f"{WORKER}.image": "localhost:5000/me/x-ray:4.5.6"}),
    (CLUSTER, {f"{WORKER}.resources.limits.memory": "1288490188800m"}),
    (CLUSTER, {f"{WORKER}.args": ["python -m http.server > log 2>&1 &"]}),
    (CLUSTER, {f"{WORKER}.args": ["pip install uvicorn"]}),
    (CLUSTER, {f"{WORKER}.args": ["ray start --address=$HEAD; sleep infinity"]}),
    (CLUSTER, {PARAMS: {"resources": '"{\\"a\\": 1}"', "num-cpus": "$CORES"}}),
    (
        CLUSTER,
        {WORKER: {"name": "main", "image": "me/app"}, f"{POD}.containers.1": {"name": "log", "image": "ray"}},
    ),
    (JOB, {"entrypoint": None, "submissionMode": "InteractiveMode"}),
    (JOB, {"entrypoint": None, "submitterPodTemplate": SUBMITTER}),
    (SERVICE, serve("proxy_location: HeadOnly\n")),
    (
        SERVICE,
        serve("http_options: {port: 9000}\n") | {f"{CONFIG}.{HEAD}.ports": ports(serve=9000, dashboard=8265)},
    ),
]


@pytest.mark.parametrize(("manifest", "edits"), INNOCENT)
def test_what_only_looks_like_a_mistake_gets_none(manifest, edits):
    assert validate(edited(manifest, edits)) == ()


@pytest.mark.parametrize(
    ("edits", "remedy"),
    [
        ({f"{GROUP}.replica": 1}, "did you mean replicas?"),
        ({f"{GROUP}.template.volumes": []}, "move it into spec"),
        ({f"{WORKER}.nodeSelector": {}}, "move it out to spec.workerGroupSpecs[0].template.spec"),
        ({f"{GROUP}.replicas": "1"}, "remove its quotes"),
    ],
)
def test_a_finding_says_how_to_mend_it(edits, remedy):
    assert [report.remedy for report in validate(edited(CLUSTER, edits))] == [remedy]


def test_every_fault_is_given_whoever_manages_the_resource():
    edits = {
        "managedBy": "kueue.x-k8s.io/multikueue",
        "backoffLimit": -1,
        "ttlSecondsAfterFinished": 5,
        f"rayClusterSpec.{GROUP}.numOfHosts": -1,
        f"rayClusterSpec.{PARAMS}": {"labels": "a=b"},
        f"rayClusterSpec.{WORKER}.image": None,
        "entrypoint": None,
        "shutdown": True,
    }
    codes = sorted(code for code, _ in found(edited(JOB, edits)))
    assert codes == [*["InvalidRayJobSpec"] * 4, "NoEntrypoint", "NoImage", "UnknownField"]


def test_a_gate_counts_as_on_unless_the_settings_are_given():
    assert found(CRON, settings=Settings()) == [("FeatureGateOff", "kind")]
    assert found(CRON, settings=Settings(feature_gates={"RayCronJob": True})) == []


@pytest.mark.parametrize(
    ("api_version", "kind", "expected"),
    [
        ("ray.io/v1", "Raycluster", [("UnknownKind", "kind")]),
        ("ray.io/v1", None, [("UnknownKind", "kind")]),
        ("ray.io/v2", "RayCluster", [("UnknownKind", "apiVersion")]),
        ("v1", "RayCluster", [("UnknownKind", "apiVersion")]),
        (None, "RayCluster", [("UnknownKind", "apiVersion")]),
        ("cluster.x-k8s.io/v1", "Cluster", []),
        ("orchestration.aibrix.ai/v1alpha1", "RayClusterFleet", []),
        ("config.ray.io/v1alpha1", "Configuration", []),
        ("apps/v1", "Deployment", []),
        ("v1", "Service", []),
    ],
)
def test_a_misspelt_kind_is_an_error_and_anothers_is_not(api_version, kind, expected):
    assert found(CLUSTER | {"apiVersion": api_version, "kind": kind}) == expected


def test_an_annotation_switches_off_a_warning_and_no_error():
    manifest = edited(CLUSTER, {f"{GROUP}.maxReplicas": 1, f"{WORKER}.image": None})
    manifest["metadata"]["annotations"] = {"kuberay-core/lint-ignore": "NoImage, ReplicasOutOfBounds"}
    assert [code for code, _ in found(manifest)] == ["NoImage"]


def test_a_users_kind_is_checked_by_its_class_and_by_what_it_makes():
    pool, workspace = example("pool"), example("workspace")
    assert found(own("Pool"), operator=pool) == found(own("Workspace"), operator=workspace) == []
    assert found(own("Pool", replicas="two"), operator=pool) == [("Unreadable", "spec.replicas")]
    assert found(own("Pool", replica=2), operator=pool) == [("MisspeltField", "spec.replica")]
    assert found(own("Pool", image=""), operator=pool) == [("NoImage", "spec")]
    assert {code for code, _ in found(own("Workspace", image="<image>"), operator=workspace)} == {"BadImage"}


@pytest.mark.parametrize("manifest", [EVERYTHING, JOB, SERVICE, CRON], ids=lambda manifest: manifest["kind"])
def test_no_broken_manifest_raises_or_is_changed_and_a_code_has_one_level(manifest):
    levels = {code.value: code.level for code in Code}
    for words, make in random.Random(0).sample(breakages(manifest), 40):
        untouched = copy.deepcopy(broken := make())
        for report in validate(broken):
            assert (report.code in STAGES and levels[report.code]) == report.level, words
        assert broken == untouched


def test_no_value_is_quoted():
    env = [
        "A=s3cr3t",
        {"name": "B=s3cr3t"},
        {"name": "C", "value": ["s3cr3t"]},
        {"name": "D", "value": 735737},
    ]
    edits = {f"{WORKER}.env": env, PARAMS: {"redis-password": "'s3cr3t"}, f"{HEAD}.args": "s3cr3t"}
    for some in (edits, {**edits, f"{WORKER}.env": env[1:]}):
        said = repr(validate(edited(CLUSTER, some)))
        assert said.count("Report") >= 4
        assert ("s3cr3t" in said, "735737" in said) == (False, False)


def test_empty_text_is_refused_only_where_kubernetes_tells_it_from_none():
    mount = {**MOUNT, "mountPropagation": ""}
    cluster = copy.deepcopy(CLUSTER)
    pod = cluster["spec"]["headGroupSpec"]["template"]["spec"]
    pod |= {"volumes": [{"name": "data", "emptyDir": {}}], "dnsPolicy": ""}
    pod["containers"][0] |= {"volumeMounts": [mount], "imagePullPolicy": ""}
    path = "template.spec.containers[0].volumeMounts[0].mountPropagation"
    assert found(cluster) == [("BadPodField", f"spec.headGroupSpec.{path}")]
