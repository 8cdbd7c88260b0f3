"""Head and worker pods."""

from ...model import RayCluster, Settings, WorkerGroup
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.cluster import Group
from .. import names
from ..features import autoscaler, redis
from ..features.auth import authenticate
from ..manifests import (
    OPERATOR_LABELS,
    append,
    append_missing,
    env,
    field_env,
    filled,
    fixed_resources,
    owned,
    shell,
)
from .probes import probes
from .start_command import render, start_params

_KEEP_COMMAND = "ray.io/overwrite-container-cmd"
_WAITER = "wait-gcs-ready"
_WAIT_SCRIPT = """\
until if (( SECONDS <= 120 )); then {check} >/dev/null 2>&1; else {check}; fi; do
  echo "The head has not answered after $SECONDS seconds."
  sleep 5
done
echo "The head is ready."
"""
_SERVE_ENV = (
    env("RAY_timeout_ms_task_wait_for_death_info", "0"),
    env("RAY_gcs_server_request_timeout_seconds", "5"),
    env("RAY_SERVE_KV_TIMEOUT_S", "5"),
)


def group_pod(cluster: RayCluster, group: Group, settings: Settings, stamp: dict[str, str]) -> Json:
    """The pod that every member of a group starts from. `stamp` is added to its annotations."""
    return _PodBuilder(cluster, group, settings).build(stamp)


class _PodBuilder:
    def __init__(self, cluster: RayCluster, group: Group, settings: Settings) -> None:
        self.cluster, self.group, self.settings = cluster, group, settings
        self.head = not isinstance(group, WorkerGroup)
        self.group_name = group.group_name if isinstance(group, WorkerGroup) else keys.HEAD_GROUP
        origin = cluster.meta.labels.get(keys.ORIGIN_KIND, "")
        self.origin = origin if origin in ("RayJob", "RayService") else "RayCluster"
        self.autoscaling = cluster.spec.enable_in_tree_autoscaling
        self.port = cluster.spec.head_group_spec.ray_start_params.get("port", "6379")
        self.host = names.head_host(cluster, settings)
        self.host_env = env("FQ_RAY_IP", self.host), env("RAY_IP", self.host.partition(".")[0])
        self.template: Json = group.template.document.thaw()
        self.spec: Json = self.template["spec"]
        self.ray: Json = self.spec["containers"][0]

    def build(self, stamp: dict[str, str]) -> Json:
        annotations = self._annotations()
        if not self.head and self.settings.init_container_injection:
            append(self.spec, "initContainers", self._waiter())  # first: it copies the user's own env
        params = self._configure_ray()
        self._start(render(params, head=self.head), keep_command=annotations.get(_KEEP_COMMAND, ""))
        if self.settings.probes_injection:
            serves = self.origin == "RayService" and not self.head
            port = self.group.ray_container.port("serve", 8000) if serves else None
            for name, probe in probes(
                params, self.cluster.spec.ray_version, head=self.head, serve_port=port
            ).items():
                self.ray.setdefault(name, probe)
        self._add_neighbours(shared_memory="plasma-directory" not in params)
        base = {**self.template.get("metadata", {}), "generateName": self._prefix()}
        pod = owned("", self.cluster, self._labels(), {**annotations, **stamp}, base)
        return {"apiVersion": "v1", "kind": "Pod", **pod, "spec": self.spec}

    def _prefix(self) -> str:
        if not self.head:
            return names.worker_pod_prefix(self.cluster.name, self.group_name)
        return "" if self.settings.deterministic_head_name else names.head_pod_stem(self.cluster.name) + "-"

    def _labels(self) -> dict[str, str]:
        node_type = "head" if self.head else "worker"
        labels = {
            **self.settings.default_pod_labels,
            **OPERATOR_LABELS,
            "ray.io/is-ray-node": "yes",
            keys.IDENTIFIER: names.label_sized(f"{self.cluster.name}-{node_type}"),
            **self.group.template.metadata.labels,
            **self.group.labels,
            keys.CLUSTER: self.cluster.name,
            keys.NODE_TYPE: node_type,
            keys.GROUP: self.group_name,
        }
        if self.origin == "RayService":
            labels[keys.SERVE] = "false" if self.head else "true"
        # A template that carried this label would make each single-host pod look misshapen.
        labels.pop(keys.REPLICA_NAME, None)
        return labels

    def _annotations(self) -> dict[str, str]:
        annotations = {**self.settings.default_pod_annotations, **self.group.template.metadata.annotations}
        if self.cluster.meta.annotations.get(_KEEP_COMMAND, "").lower() == "true":
            annotations[_KEEP_COMMAND] = "true"
        if self.head:
            annotations[keys.FT_ENABLED] = str(self.cluster.fault_tolerant).lower()
            if self.cluster.fault_tolerant:
                annotations[keys.STORAGE_NAMESPACE] = redis.storage_namespace(self.cluster)
        return annotations

    def _waiter(self) -> Json:
        inherited = ("image", "imagePullPolicy", "securityContext", "env", "volumeMounts")
        return {
            **filled({field: self.ray.get(field) for field in inherited}),
            "name": _WAITER,
            "command": shell(self.settings),
            "args": [_WAIT_SCRIPT.format(check=f"ray health-check --address {self.host}:{self.port}")],
            "resources": fixed_resources("200m", "256Mi"),
        }

    def _configure_ray(self) -> dict[str, str]:
        """Apply autoscaling, fault tolerance and auth, and return the start parameters."""
        forced = {}
        version = self.cluster.spec.autoscaler_options.version
        if self.head and self.autoscaling:
            forced["no-monitor"] = "true"
            if version:
                append(self.ray, "env", env("RAY_enable_autoscaler_v2", str(version == "v2").lower()))
        if self.autoscaling and version == "v2":
            self.spec["restartPolicy"] = "Never"
        if self.cluster.fault_tolerant and self.head:
            forced |= redis.connect_head(self.ray, self.cluster)
        elif self.cluster.fault_tolerant:
            append_missing(self.ray, "env", env("RAY_gcs_rpc_server_reconnect_timeout_s", "600"))
        authenticate(self.ray, self.spec, self.cluster)
        defaults = {"dashboard-host": "0.0.0.0"} if self.head else {"address": f"{self.host}:{self.port}"}
        return start_params(self.group, defaults, forced)

    def _start(self, start: str, keep_command: str) -> None:
        ray, written = self.ray, self.group.ray_container
        own = "".join(f" {word} " for word in (*written.command, *written.args))
        if keep_command.lower() != "true" and "ray start" not in own:
            script = f"ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}"
            ray |= {"command": shell(self.settings), "args": [f"{own} && {script}" if own else script]}
        append_missing(ray, "ports", {"name": "metrics", "containerPort": 8080})
        append_missing(ray, "env", *(entry.thaw() for entry in self.settings.default_container_envs))
        append(
            ray,
            "env",
            *(() if self.head else self.host_env),
            *autoscaler.CLUSTER_ENV,
            field_env("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
            field_env("RAY_NODE_TYPE_NAME", f"metadata.labels['{keys.GROUP}']"),
            env("KUBERAY_GEN_RAY_START_CMD", start),
        )
        append_missing(
            ray,
            "env",
            env("RAY_PORT", self.port),
            *(_SERVE_ENV if self.origin == "RayService" else ()),
            env("RAY_ADDRESS", f"{'127.0.0.1' if self.head else self.host}:{self.port}"),
            env("RAY_USAGE_STATS_KUBERAY_IN_USE", "1"),
        )
        if self.head:
            append(
                ray,
                "env",
                env("RAY_USAGE_STATS_EXTRA_TAGS", f"kuberay_version=v1.7.0;kuberay_crd={self.origin}"),
            )
        append_missing(ray, "env", env("RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE", "1"))

    def _add_neighbours(self, *, shared_memory: bool) -> None:
        """Volumes, the other containers, and what init containers need to find the head."""
        for init in self.spec.get("initContainers", ()):
            if init["name"] == _WAITER:
                authenticate(init, self.spec, self.cluster)
            append(init, "env", *self.host_env)
        if shared_memory:
            resources = self.group.ray_container.resources
            size = resources.limits.get("memory", resources.requests.get("memory"))
            limit = {} if size is None else {"sizeLimit": str(size)}
            self._attach(self.ray, "shared-mem", "/dev/shm", {"medium": "Memory", **limit})
        if self.head and self.autoscaling:
            sidecar = autoscaler.container(self.cluster, self.spec, self.settings)
            append(self.spec, "containers", sidecar)
            self.spec["serviceAccountName"] = names.service_account(self.cluster)
            for container in (self.ray, sidecar):
                self._attach(container, "ray-logs", "/tmp/ray", {})
        sidecars = self.settings.head_sidecars if self.head else self.settings.worker_sidecars
        append(self.spec, "containers", *(sidecar.thaw() for sidecar in sidecars))

    def _attach(self, container: Json, name: str, path: str, empty_dir: Json) -> None:
        if all(mount["mountPath"] != path for mount in container.get("volumeMounts", ())):
            append_missing(self.spec, "volumes", {"name": name, "emptyDir": empty_dir})
            append(container, "volumeMounts", {"name": name, "mountPath": path})
