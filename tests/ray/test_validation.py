"""Each rule of validation, on both of its sides. A case names the field at fault, or None if it is valid."""

import pytest

from tests import builders as b
from tests.ray.features.gated import planned_on
from tests.support import merged

AUTOSCALING = {"enableInTreeAutoscaling": True}
V2 = {**AUTOSCALING, "autoscalerOptions": {"version": "v2"}}
REDIS = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
K8S_TOKEN = {"authOptions": {"mode": "token", "enableK8sTokenAuth": True}}
SELECTED = {"clusterSelector": {"ray.io/cluster": "c"}, "rayClusterSpec": None}
SHUTDOWN, SIDECAR = {"shutdownAfterJobFinishes": True}, {"submissionMode": "SidecarMode"}


def check(root, field):
    paths = [report.path for report in planned_on([root]).reports if report.level == "invalid"]
    assert [field in path for path in paths] == [True] if field else paths == []


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def head(pod=None, container=None, **fields):
    template = merged(b.template(**(container or {})), {"spec": pod or {}})
    return {"headGroupSpec": {"template": template, **fields}}


def head_env(**values):
    return head(container={"env": env(**values)})


def workers(name="g", **fields):
    return {"workerGroupSpecs": [b.group(name, **fields)]}


def rocksdb(**options):
    return {"gcsFaultToleranceOptions": {"backend": "rocksdb", **options}}


def collector(image="collector", **values):
    return {"historyServerOptions": {"collectorOptions": {"image": image, "env": env(**values)}}}


def azure(mode, **values):
    return collector(STORAGE_BACKEND="azureblob", AZURE_STORAGE_AUTH_MODE=mode, **values)


RESTARTING = merged(b.template(), {"spec": {"restartPolicy": "Always"}})
CLUSTER_SPECS = [
    (head({"containers": []}), "headGroupSpec.template.spec.containers"),
    (workers(template={"spec": {"containers": []}}), "[0].template.spec.containers"),
    *(
        (head(resources={"CPU": "1"}, rayStartParams={param: "1"}), param)
        for param in ("num-cpus", "num-gpus", "memory", "resources")
    ),
    (head(resources={"CPU": "1"}, rayStartParams={"num-cpus": ""}), None),
    (workers(resources={"CPU": "1"}, rayStartParams={"memory": "1"}), "[0].rayStartParams.memory"),
    (head(rayStartParams={"labels": ""}), "labels"),
    (head(labels={"k" * 63: "v" * 63, "example.com/a_b": "", f"{'d' * 253}/k": "v"}), None),
    *((head(labels={key: "v"}), "labels") for key in ("k" * 64, "A.com/k", "/k", "a/", f"{'d' * 254}/k")),
    *((workers(labels={"k": value}), "labels") for value in ("v" * 64, "-v", "a b")),
    (workers(minReplicas=-1), "minReplicas"),
    (workers(maxReplicas=-1), "maxReplicas"),
    (workers(minReplicas=2, maxReplicas=1), "minReplicas"),
    (workers(minReplicas=0, maxReplicas=0), None),
    (workers(numOfHosts=-1), "numOfHosts"),
    (workers(numOfHosts=10_001), "numOfHosts"),
    (workers(numOfHosts=10_000, replicas=0), None),
    *((workers(name), "groupName") for name in ("", "headgroup", "a_b", "g" * 64)),
    *((workers(name), None) for name in ("GPU", "g" * 63)),
    (workers("g" * 57, numOfHosts=2), None),
    (workers("g" * 58, numOfHosts=2), "groupName"),
    ({"workerGroupSpecs": [b.group(), b.group()]}, "[1].groupName"),
    # The autoscaler
    (AUTOSCALING | workers(idleTimeoutSeconds=0), "idleTimeoutSeconds"),
    (V2 | workers(idleTimeoutSeconds=0), None),
    (V2 | workers(idleTimeoutSeconds=-1), "idleTimeoutSeconds"),
    (AUTOSCALING | head_env(RAY_enable_autoscaler_v2="1") | workers(idleTimeoutSeconds=9), None),
    (V2 | workers(priority=1), "priority"),
    (V2 | workers(priority=1) | {"rayVersion": "2.56.0"}, None),
    (AUTOSCALING | workers(priority=1) | {"rayVersion": "2.56.0"}, "priority"),
    (head_env(RAY_enable_autoscaler_v2="true"), "env"),
    (head_env(RAY_enable_autoscaler_v2="false"), None),
    (V2 | head_env(RAY_enable_autoscaler_v2="false"), "version"),
    (AUTOSCALING | workers(suspend=True), "suspend"),
    (workers(suspend=True), None),
    (V2 | workers(template=RESTARTING), "[0].template.spec.restartPolicy"),
    (V2 | head({"restartPolicy": "OnFailure"}), "headGroupSpec.template.spec.restartPolicy"),
    (V2 | head({"restartPolicy": "Never"}), None),
    (V2 | workers(template=RESTARTING) | {"rayVersion": "2.56.0"}, None),
    ({"autoscalerOptions": {"idleTimeoutSeconds": -1}}, "idleTimeoutSeconds"),
    ({"autoscalerOptions": {"idleTimeoutSeconds": 0, "env": env(A="1")}}, None),
    ({"autoscalerOptions": {"env": env(KUBERAY_GEN_AUTOSCALER_START_CMD="x")}}, "autoscalerOptions.env"),
    # Authentication
    ({"authOptions": {"mode": "token"}, "rayVersion": "2.51.9"}, "mode"),
    ({"authOptions": {"mode": "token"}, "rayVersion": "2.52"}, None),
    (K8S_TOKEN, None),
    (K8S_TOKEN | {"rayVersion": "2.54.0"}, "enableK8sTokenAuth"),
    (merged(K8S_TOKEN, {"authOptions": {"mode": "disabled"}}), "enableK8sTokenAuth"),
    (merged(K8S_TOKEN, {"authOptions": {"secretName": "mine"}}), "secretName"),
    # Fault tolerance
    (head_env(RAY_REDIS_ADDRESS="redis"), "env"),
    (REDIS | head_env(RAY_REDIS_ADDRESS="redis"), "gcsFaultToleranceOptions"),
    (REDIS | head_env(REDIS_PASSWORD="x"), "gcsFaultToleranceOptions"),
    (REDIS | head(rayStartParams={"redis-password": "x"}), "gcsFaultToleranceOptions"),
    (head_env(REDIS_USERNAME="me"), "headGroupSpec"),
    (head(rayStartParams={"redis-username": "me"}), "headGroupSpec"),
    ({"gcsFaultToleranceOptions": {"storage": {}}}, "storage"),
    (rocksdb(redisAddress="redis"), "redisAddress"),
    (rocksdb(externalStorageNamespace="x"), "externalStorageNamespace"),
    *(
        (rocksdb(storage={"claimName": "mine", **shape}), "claimName")
        for shape in ({"size": "1Gi"}, {"storageClassName": "ssd"}, {"accessModes": ["ReadWriteOnce"]})
    ),
    (rocksdb(storage={"claimName": "mine", "subPath": "a"}), None),
    (rocksdb() | head_env(RAY_gcs_storage_path="/a"), "env"),
    (rocksdb() | head(container={"volumeMounts": [{"name": "gcs-storage", "mountPath": "/a"}]}), "Mounts"),
    (rocksdb() | head(container={"volumeMounts": [{"name": "a", "mountPath": "/data/gcs"}]}), "Mounts"),
    (rocksdb() | head({"volumes": [{"name": "gcs-storage"}]}), "volumes"),
    (
        rocksdb()
        | head(
            {"volumes": [{"name": "a"}]},
            {"env": env(A=""), "volumeMounts": [{"name": "a", "mountPath": "/a"}]},
        ),
        None,
    ),
    # The history collector
    ({"historyServerOptions": {}}, "collectorOptions"),
    (collector("", STORAGE_BACKEND="s3", S3_REGION="x"), "image"),
    (collector(), "env"),
    (collector(STORAGE_BACKEND="s3", S3_REGION=""), "env"),
    (collector(STORAGE_BACKEND="s3", S3_REGION="x"), None),
    (collector(STORAGE_BACKEND="s3", S3_REGION="x", RAY_ROLE="Head"), "env"),
    (azure("", AZURE_STORAGE_ACCOUNT_URL="x"), None),
    (azure(" Default ", AZURE_STORAGE_ACCOUNT_URL="x"), None),
    (azure("connection_string", AZURE_STORAGE_ACCOUNT_URL="x"), "env"),
    # Network policies
    ({"networkPolicy": {"mode": "DenyAllEgress", "head": {"ingressRules": [{}]}}}, "head.ingressRules"),
    ({"networkPolicy": {"mode": "DenyAllIngress", "worker": {"egressRules": [{}]}}}, "worker.egressRules"),
    ({"networkPolicy": {"workerGroups": [{"groupName": "absent"}]}}, "groupName"),
    ({"networkPolicy": {}} | workers("GPU"), "groupName"),
    ({"networkPolicy": {}} | workers("g" * 63), None),
    ({"upgradeStrategy": {"type": "NewCluster"}}, "upgradeStrategy.type"),
    ({"upgradeStrategy": {"type": "None"}}, None),
]


@pytest.mark.parametrize(("spec", "field"), CLUSTER_SPECS)
def test_a_clusters_spec(spec, field):
    check(b.ray_cluster(**spec), field)


@pytest.mark.parametrize(
    ("meta", "spec", "field"),
    [
        ({"annotations": {"ray.io/ft-enabled": "TRUE"}}, head_env(RAY_REDIS_ADDRESS="redis"), None),
        ({"annotations": {"ray.io/ft-enabled": "false"}}, REDIS, "gcsFaultToleranceOptions"),
        ({"annotations": {"ray.io/external-storage-namespace": "x"}}, REDIS, "gcsFaultToleranceOptions"),
        ({"labels": {"ray.io/originated-from-crd": "RayJob"}}, {"upgradeStrategy": {"type": "None"}}, "type"),
    ],
)
def test_a_clusters_spec_against_its_metadata(meta, spec, field):
    check(b.ray_cluster(meta=meta, **spec), field)


@pytest.mark.parametrize(("build", "limit"), [(b.ray_cluster, 53), (b.ray_job, 47), (b.ray_service, 47)])
def test_a_name(build, limit):
    check(build(name="n" * limit), None)
    for name in ("n" * (limit + 1), "1n", "n.n", "n-"):
        check(build(name=name), "metadata.name")


def test_autoscaler_v1_only_warns_of_workers_that_restart():
    def reports(**fields):
        cluster = b.ray_cluster(
            **AUTOSCALING, autoscalerOptions={"version": "v1"}, **workers("gpu", **fields)
        )
        return [(report.level, "gpu" in report.message) for report in planned_on([cluster]).reports]

    assert (reports(template=RESTARTING), reports()) == ([("warning", True)], [])


def on_end(success, failure):
    return {"deletionStrategy": {"onSuccess": {"policy": success}, "onFailure": {"policy": failure}}}


def rule(policy, ttl=0, **condition):
    return {"policy": policy, "condition": {"ttlSeconds": ttl, **(condition or {"jobStatus": "FAILED"})}}


def rules(*entries):
    return {"deletionStrategy": {"deletionRules": list(entries)}}


def its_cluster(spec):
    return {"rayClusterSpec": spec}


def submitter(**pod):
    return {"submitterPodTemplate": merged(b.template(), {"spec": pod})}


NO_DASHBOARD = {"ports": [{"name": "client", "containerPort": 10001}]}
METADATA = {"metadata": {"team": "a"}}
JOB_SPECS = [
    ({"suspend": True}, "suspend"),
    ({"suspend": True} | SHUTDOWN, None),
    ({"ttlSecondsAfterFinished": 1}, "ttlSecondsAfterFinished"),
    ({"ttlSecondsAfterFinished": 1} | SHUTDOWN, None),
    ({"ttlSecondsAfterFinished": -1} | SHUTDOWN, "ttlSecondsAfterFinished"),
    ({"activeDeadlineSeconds": 0}, "activeDeadlineSeconds"),
    ({"preRunningDeadlineSeconds": 0}, "preRunningDeadlineSeconds"),
    ({"backoffLimit": -1}, "backoffLimit"),
    ({"activeDeadlineSeconds": 1, "preRunningDeadlineSeconds": 1, "backoffLimit": 0}, None),
    ({"rayClusterSpec": None}, "rayClusterSpec"),
    ({"runtimeEnvYAML": "- a list"}, "runtimeEnvYAML"),
    ({"runtimeEnvYAML": "null"}, None),
    ({"submissionMode": "httpmode"}, "submissionMode"),
    ({"submissionMode": "InteractiveMode", "backoffLimit": 1}, "backoffLimit"),
    ({"submissionMode": "InteractiveMode"}, None),
    (SELECTED, None),
    ({"clusterSelector": {"name": "c"}}, "clusterSelector"),
    (SELECTED | SIDECAR, "clusterSelector"),
    (SELECTED | SHUTDOWN | {"suspend": True}, "clusterSelector"),
    (SELECTED | {"backoffLimit": 1}, "clusterSelector"),
    (SIDECAR | submitter(restartPolicy="Never"), "submitterPodTemplate"),
    (SIDECAR | {"submitterConfig": {"backoffLimit": 1}}, "submitterConfig"),
    (SIDECAR | its_cluster(head({"restartPolicy": "Always"})), "restartPolicy"),
    (SIDECAR | its_cluster(head({"restartPolicy": "Never"})), None),
    (SIDECAR | its_cluster(head(container={"name": "ray-job-submitter"})), "containers"),
    (its_cluster(head({"restartPolicy": "Always"}, {"name": "ray-job-submitter"})), None),
    (submitter(), "restartPolicy"),
    (submitter(restartPolicy="OnFailure"), None),
    (submitter(restartPolicy="Never", containers=[]), "containers"),
    (its_cluster(K8S_TOKEN), "enableK8sTokenAuth"),
    (its_cluster(workers(minReplicas=-1)), "rayClusterSpec.workerGroupSpecs[0].minReplicas"),
    (its_cluster({"upgradeStrategy": {"type": "None"}}), "upgradeStrategy"),
    (its_cluster(head(container=NO_DASHBOARD)), "ports"),
    (SELECTED | its_cluster(head(container=NO_DASHBOARD)), None),
    (
        its_cluster(
            head(container=NO_DASHBOARD, headService={"spec": {"ports": [{"name": "dashboard", "port": 80}]}})
        ),
        None,
    ),
    (METADATA | its_cluster({"rayVersion": "2.5.1"}), "rayVersion"),
    (METADATA | its_cluster({"rayVersion": "1.13.0"}), "rayVersion"),
    (METADATA | its_cluster({"rayVersion": "2.6.0"}), None),
    (METADATA | its_cluster({"rayVersion": "2.5.1"}) | {"submissionMode": "HTTPMode"}, None),
    (its_cluster({"rayVersion": "2.5.1"}), None),
    # What is deleted at the end
    ({"deletionStrategy": {}}, "deletionStrategy"),
    ({"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}}, "onFailure"),
    (on_end("DeleteAll", "DeleteSelf"), "onSuccess.policy"),
    (on_end("DeleteWorkers", "DeleteNone"), None),
    (on_end("DeleteWorkers", "DeleteNone") | SHUTDOWN, "onFailure.policy"),
    (on_end("DeleteWorkers", "DeleteSelf") | SHUTDOWN, None),
    (on_end("DeleteWorkers", "DeleteSelf") | its_cluster(AUTOSCALING), "onSuccess.policy"),
    (on_end("DeleteCluster", "DeleteSelf") | its_cluster(AUTOSCALING), None),
    (on_end("DeleteSelf", "DeleteCluster") | SELECTED, "onFailure.policy"),
    (on_end("DeleteSelf", "DeleteNone") | SELECTED, None),
    (rules(rule("DeleteSelf")) | SHUTDOWN, "deletionRules"),
    (merged(rules(rule("DeleteSelf")), on_end("DeleteSelf", "DeleteSelf")), "deletionRules"),
    (rules(rule("DeleteWorkers")) | SELECTED, "[0].policy"),
    (rules(rule("DeleteSelf", -1)), "ttlSeconds"),
    (rules({"policy": "DeleteSelf", "condition": {}}), "[0].condition"),
    (rules(rule("DeleteSelf", jobStatus="FAILED", jobDeploymentStatus="Failed")), "[0].condition"),
    (rules(rule("DeleteSelf"), rule("DeleteSelf", 5)), "deletionRules[1]"),
    (rules(rule("DeleteSelf"), rule("DeleteSelf", jobDeploymentStatus="Failed")), None),
    (rules(rule("DeleteWorkers", 2), rule("DeleteCluster", 1)), "deletionRules"),
    (rules(rule("DeleteSelf", 1), rule("DeleteWorkers", 2)), "deletionRules"),
    (rules(rule("DeleteSelf", 1), rule("DeleteCluster", 1), rule("DeleteNone", 9)), None),
    (rules(rule("DeleteSelf", 1), rule("DeleteCluster", 2, jobStatus="SUCCEEDED")), None),
]


@pytest.mark.parametrize(("spec", "field"), JOB_SPECS)
def test_a_jobs_spec(spec, field):
    check(merged(b.ray_job(), {"spec": spec}), field)


def test_only_an_interactive_job_may_be_waiting():
    check(b.ray_job("Waiting"), "submissionMode")
    check(b.ray_job("Waiting", submissionMode="InteractiveMode"), None)


def incremental(**changes):
    options = {"maxSurgePercent": 50, "stepSizePercent": 5, "intervalSeconds": 1, "gatewayClassName": "a"}
    strategy = {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options | changes}
    return {"upgradeStrategy": strategy, "rayClusterConfig": AUTOSCALING}


SERVICE_SPECS = [
    ({"rayClusterConfig": K8S_TOKEN}, "enableK8sTokenAuth"),
    ({"rayClusterConfig": {"authOptions": {"mode": "token"}}}, None),
    ({"rayClusterConfig": workers(minReplicas=-1)}, "rayClusterConfig.workerGroupSpecs[0].minReplicas"),
    ({"rayClusterConfig": head(headService={"metadata": {"name": "mine"}})}, "headService.metadata.name"),
    ({"rayClusterConfig": head(headService={"metadata": {"labels": {"a": "b"}}})}, None),
    ({"rayClusterConfig": {"upgradeStrategy": {"type": "None"}}}, "rayClusterConfig.upgradeStrategy"),
    ({"upgradeStrategy": {"type": "Recreate"}}, "upgradeStrategy.type"),
    ({"serveService": {"metadata": {"name": "s" * 63}}}, None),
    ({"serveService": {"metadata": {"name": "s" * 64}}}, "serveService"),
    ({"rayClusterDeletionDelaySeconds": 0}, None),
    ({"rayClusterDeletionDelaySeconds": -1}, "rayClusterDeletionDelaySeconds"),
    (incremental(maxSurgePercent=1, stepSizePercent=1), None),
    (incremental(maxSurgePercent=100, stepSizePercent=100), None),
    *((incremental(maxSurgePercent=surge), "maxSurgePercent") for surge in (0, 101)),
    *((incremental(stepSizePercent=step), "stepSizePercent") for step in (0, 51)),
    (incremental(intervalSeconds=0), "intervalSeconds"),
    (incremental(gatewayClassName=""), "gatewayClassName"),
    (incremental() | {"rayClusterConfig": {}}, "enableInTreeAutoscaling"),
    (merged(incremental(), {"upgradeStrategy": {"clusterUpgradeOptions": None}}), "clusterUpgradeOptions"),
]


@pytest.mark.parametrize(("spec", "field"), SERVICE_SPECS)
def test_a_services_spec(spec, field):
    check(merged(b.ray_service(), {"spec": spec}), field)


@pytest.mark.parametrize(
    ("text", "valid"),
    [*((text, True) for text in ("", "1", "1.5h", "1h30m")), *((t, False) for t in ("0", "-5", "0s", "1d"))],
)
def test_a_services_initializing_timeout(text, valid):
    service = b.ray_service(meta={"annotations": {"ray.io/initializing-timeout": text}})
    check(service, None if valid else "initializing-timeout")
