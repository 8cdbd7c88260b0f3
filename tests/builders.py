"""Small builders of camelCase API objects, as the API server would return them."""

import base64
import json
from datetime import UTC, datetime, timedelta
from typing import Any

Json = dict[str, Any]

NOW = datetime(2030, 1, 1, 12, 0, tzinfo=UTC)
NAMESPACE = "ml"
SERVE_CONFIG = "applications:\n- name: app\n  import_path: main:app\n"

_API_VERSIONS = {"Job": "batch/v1", "EndpointSlice": "discovery.k8s.io/v1"}


def at(seconds: float) -> str:
    """The time this many seconds after NOW, as Kubernetes spells it."""
    return (NOW + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def resource(
    kind: str, name: str, *, owner: Json | None = None, meta: Json | None = None, **body: Any
) -> Json:
    """Any object. `meta` is laid over its metadata."""
    metadata: Json = {
        "name": name,
        "namespace": NAMESPACE,
        "uid": f"uid-{kind.lower()}-{name}",
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": at(-3600),
    }
    if owner:
        identity = {field: owner["metadata"][field] for field in ("name", "uid")}
        metadata["ownerReferences"] = [
            {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}
        ]
    api_version = "ray.io/v1" if kind.startswith("Ray") else _API_VERSIONS.get(kind, "v1")
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata | (meta or {}), **body}


def condition(type_: str, status: str = "True", reason: str = "Set", since: float = -600) -> Json:
    return {"type": type_, "status": status, "reason": reason, "message": "", "lastTransitionTime": at(since)}


def template(**container: Any) -> Json:
    ray = {"name": "ray", "image": "ray:2.55", "resources": {"limits": {"cpu": "1", "memory": "2Gi"}}}
    return {"spec": {"containers": [ray | container]}}


def group(name: str = "g", replicas: int = 2, **fields: Any) -> Json:
    return {"groupName": name, "replicas": replicas, "template": template(), **fields}


def cluster_spec(*groups: Json, **fields: Any) -> Json:
    head = {"template": template()}
    return {"rayVersion": "2.55.0", "headGroupSpec": head, "workerGroupSpecs": list(groups), **fields}


def ray_cluster(
    *groups: Json,
    name: str = "c",
    owner: Json | None = None,
    meta: Json | None = None,
    status: Json | None = None,
    **spec: Any,
) -> Json:
    body = {"spec": cluster_spec(*groups, **spec), "status": status or {}}
    return resource("RayCluster", name, owner=owner, meta=meta, **body)


def ready_status() -> Json:
    """The status of a cluster that is up."""
    return {"state": "ready", "conditions": [condition("HeadPodReady"), condition("RayClusterProvisioned")]}


def pod(
    cluster: Json,
    name: str,
    labels: Json,
    *,
    phase: str = "Running",
    ready: bool = True,
    deleted: float | None = None,
    grace: int = 30,
    meta: Json | None = None,
) -> Json:
    """`deleted` is when the delete was sent, in seconds after NOW."""
    metadata: Json = {"labels": {"ray.io/cluster": cluster["metadata"]["name"], **labels}}
    if deleted is not None:
        metadata |= {"deletionTimestamp": at(deleted + grace), "deletionGracePeriodSeconds": grace}
    running = phase == "Running"
    status = {
        "phase": phase,
        "podIP": "192.0.2.1",
        "conditions": [{"type": "Ready", "status": str(ready and running)}],
        "containerStatuses": [{"name": "ray", "state": {"running" if running else "waiting": {}}}],
    }
    spec = {**template()["spec"], "nodeName": "node-1", "restartPolicy": "Never"}
    return resource("Pod", name, owner=cluster, meta=metadata | (meta or {}), spec=spec, status=status)


def head(cluster: Json, *, name: str = "", submitter: Json | None = None, **options: Any) -> Json:
    """`submitter` is the state of the sidecar's container."""
    labels = {"ray.io/node-type": "head", "ray.io/group": "headgroup", "ray.io/serve": "true"}
    labels["ray.io/identifier"] = f"{cluster['metadata']['name']}-head"
    built = pod(cluster, name or f"{cluster['metadata']['name']}-head", labels, **options)
    if submitter:
        built["status"]["containerStatuses"].append({"name": "ray-job-submitter", "state": submitter})
    return built


def worker(cluster: Json, index: int, *, group: str = "g", host: int | None = None, **options: Any) -> Json:
    """With `host`, one host of a multi-host replica."""
    name = f"{cluster['metadata']['name']}-{group}-{index}"
    labels = {
        "ray.io/node-type": "worker",
        "ray.io/group": group,
        "ray.io/worker-group-replica-index": str(index),
    }
    if host is not None:
        labels |= {"ray.io/worker-group-replica-name": f"{group}-{index}"}
        name += f"-{host}"
    return pod(cluster, name, labels, **options)


def exited(code: int, when: float = -1) -> Json:
    """The state of a container that has ended."""
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": at(when)}}


def head_service(cluster: Json) -> Json:
    name = cluster["metadata"]["name"]
    labels = {"ray.io/cluster": name, "ray.io/node-type": "head", "ray.io/identifier": f"{name}-head"}
    numbers = {"client": 10001, "dashboard": 8265, "gcs-server": 6379, "metrics": 8080, "serve": 8000}
    ports = [{"name": name, "port": port, "targetPort": port} for name, port in numbers.items()]
    spec = {"clusterIP": "None", "selector": dict(labels), "ports": ports}
    return resource("Service", f"{name}-head-svc", owner=cluster, meta={"labels": labels}, spec=spec)


def with_head(cluster: Json, **options: Any) -> list[Json]:
    """The cluster, its head Service and its head pod."""
    return [cluster, head_service(cluster), head(cluster, **options)]


def ray_job(
    state: str = "", *, name: str = "j", meta: Json | None = None, status: Json | None = None, **spec: Any
) -> Json:
    """A RayJob whose status holds what it would in that state. Its cluster is `<name>-c`."""
    stored: Json = {"jobDeploymentStatus": state}
    if state not in ("", "Suspended", "ValidationFailed"):
        stored |= {"jobId": f"{name}-id", "rayClusterName": f"{name}-c", "startTime": at(-100)}
    if state in ("Waiting", "Running", "Complete", "Failed"):
        stored["dashboardURL"] = f"{name}-c-head-svc.{NAMESPACE}.svc.cluster.local:8265"
    if state in ("Complete", "Failed"):
        stored |= {"endTime": at(-10), "jobStatus": "SUCCEEDED" if state == "Complete" else "FAILED"}
    return resource(
        "RayJob",
        name,
        meta={"finalizers": ["ray.io/rayjob-finalizer"], **(meta or {})},
        spec={"entrypoint": "python main.py", "rayClusterSpec": cluster_spec(group()), **spec},
        status=stored | (status or {}),
    )


def job_cluster(job: Json, *, ready: bool = True) -> Json:
    labels = {
        "ray.io/originated-from-crd": "RayJob",
        "ray.io/originated-from-cr-name": job["metadata"]["name"],
    }
    sidecar = job["spec"].get("submissionMode") == "SidecarMode"
    meta = {
        "labels": labels,
        "annotations": {"ray.io/disable-provisioned-head-restart": "true"} if sidecar else {},
    }
    name, status = f"{job['metadata']['name']}-c", ready_status() if ready else None
    return ray_cluster(name=name, owner=job, meta=meta, status=status, **job["spec"]["rayClusterSpec"])


def submitter_job(job: Json, verdict: str = "") -> Json:
    """`verdict` is Complete or Failed, or empty while it runs."""
    status = {"conditions": [condition(verdict, since=-1)] if verdict else []}
    return resource("Job", job["metadata"]["name"], owner=job, spec={"backoffLimit": 2}, status=status)


def ray_service(
    active: str = "",
    pending: str = "",
    *,
    name: str = "s",
    meta: Json | None = None,
    status: Json | None = None,
    **spec: Any,
) -> Json:
    sides = {
        "activeServiceStatus": {"rayClusterName": active},
        "pendingServiceStatus": {"rayClusterName": pending},
    }
    return resource(
        "RayService",
        name,
        meta={"finalizers": ["ray.io/rayservice-finalizer"], **(meta or {})},
        spec={"serveConfigV2": SERVE_CONFIG, "rayClusterConfig": cluster_spec(), **spec},
        status=sides | (status or {}),
    )


def service_cluster(service: Json, name: str, **annotations: str) -> Json:
    """A ready cluster that runs the service's present spec and Serve config."""
    labels = {
        "ray.io/originated-from-crd": "RayService",
        "ray.io/originated-from-cr-name": service["metadata"]["name"],
    }
    annotations = {"kuberay-core/serve-config": service["spec"]["serveConfigV2"], **annotations}
    meta, spec = {"labels": labels, "annotations": annotations}, service["spec"]["rayClusterConfig"]
    return ray_cluster(name=name, owner=service, meta=meta, status=ready_status(), **spec)


def stable_services(service: Json, cluster: str) -> list[Json]:
    """A RayService's serve and head Services, selecting this cluster."""
    return [
        resource(
            "Service",
            f"{service['metadata']['name']}-{role}-svc",
            owner=service,
            spec={"selector": {"ray.io/cluster": cluster}, "ports": [{"name": role, "port": 8000}]},
        )
        for role in ("serve", "head")
    ]


def endpoints(service: Json, count: int = 1) -> Json:
    front = f"{service['metadata']['name']}-serve-svc"
    ready = [{"targetRef": {"uid": f"pod-{n}"}, "conditions": {"ready": True}} for n in range(count)]
    meta = {"labels": {"kubernetes.io/service-name": front}}
    return resource("EndpointSlice", f"{front}-1", meta=meta, addressType="IPv4", endpoints=ready)


def objects_with_secrets(marker: str) -> list[Json]:
    """Objects with `marker` in every place that holds a secret. A Secret's `data` holds it in base64.

    Those whose names start with `bad-` are invalid or unreadable right where the marker is.
    """
    env = [{"name": "PASSWORD", "value": marker}]
    applied = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"env": env})}}
    runtime_env = f"env_vars:\n  PASSWORD: {marker}\n"
    serve_config = f"{SERVE_CONFIG}  args:\n    password: {marker}\n"

    def pod_template() -> Json:
        built = template(env=env, args=[f"--password={marker}"])
        built["spec"]["initContainers"] = [{"name": "init", "image": "busybox", "env": env}]
        return {"metadata": applied, **built}

    def spec(**fields: Any) -> Json:
        head_group = {"template": pod_template(), "enableIngress": True}
        base = cluster_spec(group(template=pod_template()), headGroupSpec=head_group)
        return base | {"authOptions": {"mode": "token", "secretName": "token"}} | fields

    redis = {
        "redisAddress": f"redis://:{marker}@redis:6379",
        "redisUsername": {"value": marker},
        "redisPassword": {"value": marker},
    }
    new = ray_cluster(
        name="new",
        meta=applied,
        **spec(
            gcsFaultToleranceOptions=redis,
            enableInTreeAutoscaling=True,
            autoscalerOptions={"env": env},
            authOptions={"mode": "token"},
        ),
    )
    legacy = ray_cluster(name="legacy", meta={"annotations": {"ray.io/ft-enabled": "true"}}, **spec())
    legacy["spec"]["headGroupSpec"]["rayStartParams"] = {"redis-password": marker}
    stuck = worker(legacy, 0, deleted=-900, meta=applied)
    stuck["spec"]["containers"][0]["env"] = env
    found = [
        resource(
            "Secret", "token", meta=applied, data={"auth_token": base64.b64encode(marker.encode()).decode()}
        ),
        resource("Secret", "unapplied", stringData={"auth_token": marker, "other": marker}),
        new,
        legacy,
        stuck,
    ]

    submitter = pod_template()
    submitter["spec"]["restartPolicy"] = "Never"
    job_spec: Json = {"entrypoint": f"python main.py --password {marker}", "runtimeEnvYAML": runtime_env}
    for name, state, extra in (
        ("http", "Running", {"submissionMode": "HTTPMode", "metadata": {"password": marker}}),
        ("k8s", "Initializing", {"submitterPodTemplate": submitter}),
        ("sidecar", "Initializing", {"submissionMode": "SidecarMode"}),
    ):
        job = ray_job(state, name=name, meta=applied, rayClusterSpec=spec(), **job_spec, **extra)
        found += [job] if name == "sidecar" else [job, *with_head(job_cluster(job))]

    service = ray_service(
        "serve-a", name="serve", meta=applied, rayClusterConfig=spec(), serveConfigV2=serve_config
    )
    broken = f"key: [{marker}\nnext: *{marker}"
    bad_service = ray_service("bad-serve-a", name="bad-serve", serveConfigV2=broken)
    return [
        *found,
        service,
        *with_head(service_cluster(service, "serve-a")),
        bad_service,
        *with_head(service_cluster(bad_service, "bad-serve-a")),
        ray_job(name="bad-yaml", runtimeEnvYAML=broken),
        ray_job(name="bad-alias", runtimeEnvYAML=f"password: *{marker}"),
        ray_cluster(group(template=template(env=[f"PASSWORD={marker}"])), name="bad-env"),
        ray_cluster(group(template=template(env=[{"name": "A", "value": [marker]}])), name="bad-value"),
        ray_cluster(name="bad-redis", gcsFaultToleranceOptions={"redisPassword": marker}),
    ]
