"""Head and worker pods. What a spec has to ask for is added by features, through `hooks`."""

import shlex

from ...model import RayCluster, Snapshot, WorkerGroup
from ...model._frozen import Json
from ...model.ray import keys
from ...model.ray.cluster import Group
from .. import names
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
from .hooks import RayPod, RayStart, connect
from .probes import param_port, probes
from .start_command import after_own_command, render, start_params

CLUSTER_ENV = (
    field_env("RAY_CLUSTER_NAME", f"metadata.labels['{keys.CLUSTER}']"),
    field_env("RAY_CLUSTER_NAMESPACE", "metadata.namespace"),
)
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


def group_pod(snapshot: Snapshot, cluster: RayCluster, group: Group, stamp: dict[str, str]) -> Json:
    """The pod that every member of a group starts from. `stamp` is added to its annotations."""
    return _PodBuilder(snapshot, cluster, group).build(stamp)


def attach(pod_spec: Json, container: Json, name: str, path: str, empty_dir: Json) -> None:
    """Mount a new volume, unless the container has one there already."""
    if all(mount["mountPath"] != path for mount in container.get("volumeMounts", ())):
        append_missing(pod_spec, "volumes", {"name": name, "emptyDir": empty_dir})
        append(container, "volumeMounts", {"name": name, "mountPath": path})


class _PodBuilder:
    def __init__(self, snapshot: Snapshot, cluster: RayCluster, group: Group) -> None:
        self.snapshot, self.cluster, self.group, self.settings = snapshot, cluster, group, snapshot.settings
        self.head = not isinstance(group, WorkerGroup)
        self.node_type = "head" if self.head else "worker"
        self.group_name = group.group_name if isinstance(group, WorkerGroup) else keys.HEAD_GROUP
        origin = cluster.meta.labels.get(keys.ORIGIN_KIND, "")
        self.origin = origin if origin in ("RayJob", "RayService") else "RayCluster"
        self.port = cluster.spec.head_group_spec.ray_start_params.get("port", "6379")
        self.host = names.head_host(cluster, self.settings)
        self.address = f"{shlex.quote(self.host)}:{self.port}"  # as shell text, which a parameter already is
        self.host_env = env("FQ_RAY_IP", self.host), env("RAY_IP", self.host.partition(".")[0])
        self.template: Json = group.template.document.thaw()
        self.spec: Json = self.template["spec"]
        self.ray: Json = self.spec["containers"][0]

    def build(self, stamp: dict[str, str]) -> Json:
        annotations = self._annotations()
        base = {**self.template.get("metadata", {}), "generateName": self._prefix()}
        metadata = {
            **owned("", self.cluster, self._labels(), base=base)["metadata"],
            "annotations": annotations,
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.spec}
        if not self.head and self.settings.init_container_injection:
            append(self.spec, "initContainers", self._waiter())  # first: it copies the user's own env
        defaults = {"dashboard-host": "0.0.0.0"} if self.head else {"address": self.address}
        params = start_params(self.group, defaults)
        RayStart(
            snapshot=self.snapshot, cluster=self.cluster, group=self.group, manifest=pod, params=params
        ).offer()
        connect(self.snapshot, self.cluster, self.ray, self.spec, self.node_type)
        self._start(params, keep_command=annotations.get(keys.KEEP_COMMAND, ""))
        if self.settings.probes_injection:
            port = self.group.ray_container.port("serve", 8000) if self._has_worker_proxy() else None
            for name, probe in probes(
                params, self.cluster.spec.ray_version, head=self.head, serve_port=port
            ).items():
                self.ray.setdefault(name, probe)
        self._add_neighbours(shared_memory="plasma-directory" not in params)
        RayPod(snapshot=self.snapshot, cluster=self.cluster, group=self.group, manifest=pod).offer()
        sidecars = self.settings.head_sidecars if self.head else self.settings.worker_sidecars
        append_missing(self.spec, "containers", *(sidecar.thaw() for sidecar in sidecars))
        metadata["annotations"] |= stamp
        return pod

    def _prefix(self) -> str:
        if not self.head:
            return names.worker_pod_prefix(self.cluster.name, self.group_name)
        return "" if self.settings.deterministic_head_name else names.head_pod_stem(self.cluster.name) + "-"

    def _has_worker_proxy(self) -> bool:
        """Whether this is a RayService's worker that takes requests. A head's label follows its health."""
        serving = self.origin == "RayService" and not self.head
        return serving and keys.NO_WORKER_PROXY not in self.cluster.meta.annotations

    def _labels(self) -> dict[str, str]:
        labels = {
            **self.settings.default_pod_labels,
            **OPERATOR_LABELS,
            "ray.io/is-ray-node": "yes",
            keys.IDENTIFIER: names.label_sized(f"{self.cluster.name}-{self.node_type}"),
            **self.group.template.metadata.labels,
            **self.group.labels,
            keys.CLUSTER: self.cluster.name,
            keys.NODE_TYPE: self.node_type,
            keys.GROUP: self.group_name,
        }
        if self.origin == "RayService":
            labels[keys.SERVE] = "true" if self._has_worker_proxy() else "false"
        # A template that carried this label would make each single-host pod look misshapen.
        labels.pop(keys.REPLICA_NAME, None)
        return labels

    def _annotations(self) -> dict[str, str]:
        annotations = {**self.settings.default_pod_annotations, **self.group.template.metadata.annotations}
        if self.cluster.meta.annotations.get(keys.KEEP_COMMAND, "").lower() == "true":
            annotations[keys.KEEP_COMMAND] = "true"
        if self.head:
            annotations[keys.FT_ENABLED] = "false"  # every head says, and a feature may say otherwise
        return annotations

    def _waiter(self) -> Json:
        inherited = ("image", "imagePullPolicy", "securityContext", "env", "volumeMounts")
        return {
            **filled({field: self.ray.get(field) for field in inherited}),
            "name": _WAITER,
            "command": shell(self.settings),
            "args": [_WAIT_SCRIPT.format(check=f"ray health-check --address {self.address}")],
            "resources": fixed_resources("200m", "256Mi"),
        }

    def _start(self, params: dict[str, str], keep_command: str) -> None:
        ray, start = self.ray, render(params, head=self.head)
        own = *self.group.ray_container.command, *self.group.ray_container.args
        if keep_command.lower() != "true" and "ray start" not in " ".join(own):
            script = f"ulimit -n ${{RAY_START_ULIMIT_OPEN_FILES:-65536}}; {start}"
            ray |= {"command": shell(self.settings), "args": after_own_command(own, script)}
        metrics = param_port(params, "metrics-export-port", 8080)
        append_missing(
            ray, "ports", {"name": "metrics", "containerPort": metrics if 0 < metrics < 2**16 else 8080}
        )
        append_missing(ray, "env", *(entry.thaw() for entry in self.settings.default_container_envs))
        append(
            ray,
            "env",
            *(() if self.head else self.host_env),
            *CLUSTER_ENV,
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
        """Shared memory, and what our other containers need to reach the head."""
        for init in self.spec.get("initContainers", ()):
            if init["name"] == _WAITER:
                connect(self.snapshot, self.cluster, init, self.spec, self.node_type)
            append(init, "env", *self.host_env)
        for container in self.spec["containers"][1:]:
            if container["name"] == keys.SUBMITTER:  # written with the cluster, perhaps for an earlier head
                connect(self.snapshot, self.cluster, container, self.spec)
        if shared_memory:
            resources = self.group.ray_container.resources
            size = resources.limits.get("memory", resources.requests.get("memory"))
            limit = {} if size is None else {"sizeLimit": str(size)}
            attach(self.spec, self.ray, "shared-mem", "/dev/shm", {"medium": "Memory", **limit})
