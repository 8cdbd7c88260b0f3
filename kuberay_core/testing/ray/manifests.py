"""Small, valid Ray resources, chosen option by option. The first option is always the plainest."""

from ...model._frozen import Json
from ...model.ray import keys
from .._suite import Choose

REDIS: Json = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
TOKEN: Json = {"rayVersion": "2.56.0", "authOptions": {"mode": "token"}}


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def template(**pod_spec: object) -> Json:
    return {"spec": {"containers": [{"name": "ray", "image": "ray:1"}], **_given(pod_spec)}}


def resource(kind: str, spec: Json, **metadata: object) -> Json:
    return {
        "apiVersion": "ray.io/v1",
        "kind": kind,
        "metadata": _given({"name": "demo", **metadata}),
        "spec": _given(spec),
    }


def worker_group(name: str, replicas: int, /, **fields: object) -> Json:
    return {"groupName": name, "replicas": replicas, "template": template(), **fields}


def plain_cluster_spec(workers: int, **group: object) -> Json:
    groups = [worker_group("g1", workers, **group)] if workers else []
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": groups}


def plain_cluster(group: Json | None = None, **spec: object) -> Json:
    return resource("RayCluster", {**plain_cluster_spec(2, **(group or {})), **spec})


def plain_job(**spec: object) -> Json:
    usual = {
        "submissionMode": "HTTPMode",
        "entrypoint": "python job.py",
        "rayClusterSpec": plain_cluster_spec(1),
    }
    return resource("RayJob", usual | spec)


def plain_service(**spec: object) -> Json:
    usual = {"serveConfigV2": serve_config(1), "rayClusterConfig": plain_cluster_spec(1)}
    return resource("RayService", usual | spec)


def rule(policy: str, job_status: str, ttl: int) -> Json:
    return {"policy": policy, "condition": {"jobStatus": job_status, "ttlSeconds": ttl}}


def serve_config(version: int) -> str:
    return f"applications: [{{name: app, import_path: 'app:v{version}'}}]"


def _worker_group(choose: Choose, name: str) -> Json:
    pod = template(
        terminationGracePeriodSeconds=choose([None, None, 900]), restartPolicy=choose([None, "Never"])
    )
    return _given(
        {
            "groupName": name,
            "replicas": choose([1, 2, 2, 3, 0]),
            "minReplicas": choose([None, None, 1, 2]),
            "maxReplicas": choose([None, None, 3]),
            "numOfHosts": choose([None, None, None, 2]),
            "template": pod,
        }
    )


def cluster_spec(choose: Choose, max_groups: int) -> Json:
    count = choose([min(1, max_groups), min(1, max_groups), *range(1, max_groups + 1)])
    return _given(
        {
            "headGroupSpec": {"template": template()},
            "workerGroupSpecs": [_worker_group(choose, f"g{number + 1}") for number in range(count)],
            "enableInTreeAutoscaling": choose([None, None, None, True]),
        }
    )


def ray_cluster(choose: Choose, max_groups: int = 2) -> Json:
    extras: list[Json] = [
        {},
        {"upgradeStrategy": {"type": "Recreate"}},
        REDIS,
        TOKEN,
        {"headGroupSpec": {"template": template(), "enableIngress": True}},
    ]
    spec = cluster_spec(choose, max_groups) | choose([{}, {}, extras[1], *extras])
    return resource("RayCluster", spec, annotations=choose([None, None, None, {keys.KUEUE_ELASTIC: "true"}]))


def ray_job(choose: Choose, max_groups: int = 1) -> Json:
    shutdown = choose([True, True, None])
    spec: Json = {
        "submissionMode": choose(["SidecarMode", "K8sJobMode", "HTTPMode", "SidecarMode"]),
        "entrypoint": "python job.py",
        "rayClusterSpec": cluster_spec(choose, max_groups) | choose([{}, {}, {}, {}, TOKEN]),
        "backoffLimit": choose([None, None, 1]),
        "shutdownAfterJobFinishes": shutdown,
        "ttlSecondsAfterFinished": choose([None, 60]) if shutdown else None,
        **choose([{}, {}, {}, {"activeDeadlineSeconds": 70}, {"preRunningDeadlineSeconds": 50}]),
    }
    rules = [rule("DeleteWorkers", "FAILED", 0), rule("DeleteCluster", "SUCCEEDED", 20)]
    if not shutdown and not spec["rayClusterSpec"].get("enableInTreeAutoscaling") and choose([False, True]):
        spec["deletionStrategy"] = {"deletionRules": rules}
    return resource("RayJob", spec)


def ray_service(choose: Choose, max_groups: int = 1) -> Json:
    spec = {
        "serveConfigV2": serve_config(1),
        "rayClusterConfig": cluster_spec(choose, max_groups) | choose([{}, {}, {}, {}, TOKEN, REDIS]),
        "rayClusterDeletionDelaySeconds": choose([None, 0, 120]),
    }
    return resource("RayService", spec)


def bystander() -> Json:
    """A pod that has a worker's labels and another owner."""
    labels = {keys.CLUSTER: "demo", keys.NODE_TYPE: "worker", keys.GROUP: "g1"}
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "other",
        "uid": "other",
        "controller": True,
    }
    metadata = {"name": "bystander", "labels": labels, "ownerReferences": [owner]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, **template()}
