"""The history server's collector, as a container beside each of Ray's. It stores their logs and events."""

import re
from collections.abc import Iterator

from ...engine.feature import Feature
from ...model import ClusterSpec, Problem, RayCluster
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.options import CollectorOptions
from .. import gates, names
from ..kinds import RAY_CLUSTER
from ..manifests import append, append_missing, env, field_env, filled, has_named
from ..pods.builder import attach
from ..pods.hooks import RayPod, connect
from ..pods.probes import param_port

NAME = "ray-history-collector"
RESOURCES = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "256Mi"}}

_PATH = "spec.historyServerOptions.collectorOptions"
_LOGS, _PORT = "/tmp/ray", "8084"
_REFERENCE = re.compile(r"\$\$|\$\(([^)]+)\)")  # as the kubelet reads them: `$$` is an escape
_GENERATED = (
    *("POD_IP", "FQ_RAY_IP", "RAY_CLUSTER_NAME", "RAY_CLUSTER_NAMESPACE"),
    *("RAY_ROLE", "OWNER_KIND", "OWNER_NAME", "EVENTS_PORT"),
)
# What each backend needs. Of the variables in one tuple, any will do.
_BY_STRING, _BY_URL = "AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_URL"
_BACKENDS: dict[str, list[tuple[str, ...]]] = {
    "GCS": [("GCS_BUCKET",)],
    "S3": [("S3_REGION",)],
    "AZUREBLOB": [(_BY_STRING, _BY_URL)],
    "ALIYUNOSS": [("OSS_BUCKET",), ("OSS_ENDPOINT",), ("OSS_REGION",)],
}
_AZURE_MODES = {"connection_string": _BY_STRING, "workload_identity": _BY_URL, "default": _BY_URL}
_EVENTS = (
    "TASK_DEFINITION_EVENT,TASK_LIFECYCLE_EVENT,ACTOR_TASK_DEFINITION_EVENT,TASK_PROFILE_EVENT,"
    "DRIVER_JOB_DEFINITION_EVENT,DRIVER_JOB_LIFECYCLE_EVENT,ACTOR_DEFINITION_EVENT,ACTOR_LIFECYCLE_EVENT,"
    "NODE_DEFINITION_EVENT,NODE_LIFECYCLE_EVENT"
)
_EXPORT_ENV = (
    env("RAY_enable_ray_event", "true"),
    env("RAY_enable_core_worker_ray_event_to_aggregator", "true"),
    env("RAY_DASHBOARD_AGGREGATOR_AGENT_EVENTS_EXPORT_ADDR", f"http://localhost:{_PORT}/v1/events"),
    env("RAY_DASHBOARD_AGGREGATOR_AGENT_EXPOSABLE_EVENT_TYPES", _EVENTS),
    env("RAY_DASHBOARD_AGGREGATOR_AGENT_PUBLISHER_HTTP_ENDPOINT_EXPOSABLE_EVENT_TYPES", _EVENTS),
)


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    return () if cluster.spec.history_server_options is None else _problems(cluster.spec)


@cached_on
def _problems(spec: ClusterSpec) -> tuple[Problem, ...]:
    options = spec.history_server_options.collector_options if spec.history_server_options else None
    if options is None:
        return (Problem(_PATH, "is required"),)
    namesakes = [
        Problem(f"spec.{path}.template.spec.containers", f"has a container {NAME}, which is generated")
        for path, group in spec.groups_by_path.items()
        if any(container.name == NAME for container in group.template.spec.containers)
    ]
    return (*(problem.under(_PATH) for problem in _broken_rules(options)), *namesakes)


def _broken_rules(options: CollectorOptions) -> Iterator[Problem]:
    if not options.image:
        yield Problem("image", "is required")
    variables = {entry.name: entry for entry in options.env}
    yield from (
        Problem("env", f"sets {name}, which is generated") for name in variables if name in _GENERATED
    )
    literal = {name: entry.value for name, entry in variables.items()}
    backend = literal.get("STORAGE_BACKEND", "").upper()
    needed = _BACKENDS.get(backend, [])
    if not backend:
        yield Problem("env", "needs STORAGE_BACKEND, with a literal value")
    elif not needed:
        message = "has a STORAGE_BACKEND that the collector may not know, and its failure keeps pods unready"
        remedy = f"use one of {', '.join(_BACKENDS)}"
        yield Problem("env", message, code="UnknownStorageBackend", level="warning", remedy=remedy)
    mode = literal.get("AZURE_STORAGE_AUTH_MODE", "").strip().lower()
    if backend == "AZUREBLOB" and mode in _AZURE_MODES:
        needed = [(_AZURE_MODES[mode],)]
    given = {name for name, entry in variables.items() if entry.value or entry.value_from is not None}
    for choices in filter(given.isdisjoint, needed):
        yield Problem("env", f"needs {' or '.join(choices)} for the backend {backend}")


def _collect(pod: RayPod) -> None:
    """A collector of the user's own, or among the operator's sidecars, is connected in the same way."""
    spec, settings = pod.manifest["spec"], pod.snapshot.settings
    if pod.cluster.spec.history_server_options and pod.cluster.spec.history_server_options.collector_options:
        append(spec, "containers", _container(pod))
    sidecars = [
        sidecar.thaw() for sidecar in (settings.head_sidecars if pod.head else settings.worker_sidecars)
    ]
    if has_named(sidecars, NAME):
        append_missing(spec, "containers", *sidecars)
    for collector in (container for container in spec["containers"][1:] if container["name"] == NAME):
        if not (logs := _logs_mount(pod.ray)):
            attach(spec, pod.ray, "ray-logs", _LOGS, {})
            logs = _logs_mount(pod.ray)
        if not _logs_mount(collector):
            shared = {field: logs.get(field) for field in ("name", "mountPath", "subPath", "subPathExpr")}
            append(collector, "volumeMounts", filled(shared))
            if shared["subPathExpr"]:
                append_missing(collector, "env", *_variables_of(shared["subPathExpr"], pod.ray))
        append_missing(pod.ray, "env", *_EXPORT_ENV)


def _variables_of(expression: str, container: Json) -> list[Json]:
    """The `env` entries that it refers to, at any depth. A container that lacks one is never started."""
    wanted, found = set(_REFERENCE.findall(expression)), list[Json]()
    for entry in reversed(container.get("env", ())):  # the last of a name counts, and sees only earlier ones
        if entry["name"] in wanted:
            wanted = (wanted - {entry["name"]}) | set(_REFERENCE.findall(entry.get("value", "")))
            found.insert(0, entry)
    return found


def _logs_mount(container: Json) -> Json:
    mounts = container.get("volumeMounts", ())
    return next((mount for mount in mounts if mount["mountPath"].rstrip("/") == _LOGS), {})


def _container(pod: RayPod) -> Json:
    cluster = pod.cluster
    options = cluster.spec.document.thaw()["historyServerOptions"]["collectorOptions"]
    owner = {"OWNER_KIND": keys.ORIGIN_KIND, "OWNER_NAME": keys.ORIGIN_NAME}
    built: Json = {
        "name": NAME,
        "image": options.get("image", ""),
        "imagePullPolicy": options.get("imagePullPolicy") or "IfNotPresent",
        "resources": options.get("resources", RESOURCES),
        # It reads Ray's files, and must pass the same admission.
        **filled({"securityContext": pod.ray.get("securityContext")}),
        "env": [
            field_env("POD_IP", "status.podIP"),
            env("RAY_CLUSTER_NAME", cluster.name),
            env("RAY_CLUSTER_NAMESPACE", cluster.meta.namespace),
            env("RAY_ROLE", "Head" if pod.head else "Worker"),
            env("EVENTS_PORT", _PORT),
            env("FQ_RAY_IP", names.head_host(cluster, pod.snapshot.settings)),
            *(env(name, value) for name, label in owner.items() if (value := cluster.meta.labels.get(label))),
        ],
    }
    if pod.head and not has_named(options.get("env", ()), "RAY_DASHBOARD_ADDRESS"):
        port = param_port(pod.group.ray_start_params, "dashboard-port", 8265)
        append(built, "env", env("RAY_DASHBOARD_ADDRESS", f"http://localhost:{port}"))
    append(built, "env", *options.get("env", ()))
    connect(pod.snapshot, cluster, built, pod.manifest["spec"])
    return built


HISTORY_COLLECTOR = Feature(
    name="the history collector",
    of=RAY_CLUSTER,
    enabled=gates.HISTORY,
    validate=_validate,
    edits={RayPod: _collect},
)
