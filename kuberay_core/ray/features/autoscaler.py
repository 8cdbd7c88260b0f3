"""Ray's autoscaler, as a container beside the head."""

from collections.abc import Iterator

from ..._codec.kubernetes import ROLE, ROLE_BINDING, SERVICE_ACCOUNT
from ...engine.controller import Owns, Permission, Reads
from ...engine.feature import Feature
from ...model import ClusterSpec, Problem, RayCluster
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.cluster import Group
from .. import names
from ..cluster.census import may_use
from ..kinds import RAY_CLUSTER
from ..manifests import append, env, field_env, fixed_resources, ray_at_least, runs_at_least, shell
from ..pods.builder import CLUSTER_ENV, attach
from ..pods.hooks import CleanUpPod, RayPod, RayStart, connect
from .autoscaler_access import account, keep_access, named_account

RESOURCES = fixed_resources("500m", "512Mi")
_COMMAND = (
    "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)"
)
_V2_ENV = "RAY_enable_autoscaler_v2"


def _applies(cluster: RayCluster) -> bool:
    return cluster.spec.enable_in_tree_autoscaling


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    return _problems(cluster.spec)


@cached_on
def _problems(spec: ClusterSpec) -> tuple[Problem, ...]:
    return tuple(problem.under("spec") for rules in (_workers, _options) for problem in rules(spec))


def _v2_by_env(spec: ClusterSpec) -> bool:
    return spec.head_group_spec.ray_container.env_value(_V2_ENV) in ("1", "true")


def _restarts(group: Group) -> bool:
    return group.template.spec.restart_policy not in ("", "Never")


def _workers(spec: ClusterSpec) -> Iterator[Problem]:
    v2 = spec.autoscaler_options.version == "v2" or _v2_by_env(spec)
    for position, group in enumerate(spec.worker_group_specs):
        path = f"workerGroupSpecs[{position}]"
        if group.idle_timeout_seconds is not None and not v2:
            yield Problem(f"{path}.idleTimeoutSeconds", "needs autoscaler v2")
        if group.priority and not (v2 and ray_at_least(spec.ray_version, 2, 56)):
            yield Problem(f"{path}.priority", "needs autoscaler v2 and rayVersion 2.56.0 or later")
        if group.suspend and spec.enable_in_tree_autoscaling:
            yield Problem(f"{path}.suspend", "cannot be used with autoscaling")


def _options(spec: ClusterSpec) -> Iterator[Problem]:
    options, head = spec.autoscaler_options, spec.head_group_spec
    if spec.enable_in_tree_autoscaling:
        if options.version and head.ray_container.env_value(_V2_ENV) is not None:
            yield Problem(
                "autoscalerOptions.version", f"cannot be combined with the head's {_V2_ENV} variable"
            )
        for path, group in spec.groups_by_path.items():
            if options.version == "v2" and _restarts(group) and not runs_at_least(spec, 2, 56):
                message = "must be Never with autoscaler v2 before Ray 2.56"
                yield Problem(f"{path}.template.spec.restartPolicy", message)
        restarting = ", ".join(group.group_name for group in spec.worker_group_specs if _restarts(group))
        if options.version == "v1" and restarting:
            message = f"the autoscaler expects restartPolicy Never in {restarting}"
            yield Problem("workerGroupSpecs", message, level="warning")
    elif _v2_by_env(spec):
        path = "headGroupSpec.template.spec.containers[0].env"
        yield Problem(path, f"sets {_V2_ENV}, but enableInTreeAutoscaling is off")
    if options.idle_timeout_seconds < 0:
        yield Problem("autoscalerOptions.idleTimeoutSeconds", "must not be negative")
    if any(entry.name == "KUBERAY_GEN_AUTOSCALER_START_CMD" for entry in options.env):
        yield Problem("autoscalerOptions.env", "sets KUBERAY_GEN_AUTOSCALER_START_CMD, which is generated")


def _hand_over_scaling(pod: RayStart) -> None:
    version = pod.cluster.spec.autoscaler_options.version
    if pod.head:
        pod.params["no-monitor"] = "true"
    if pod.head and version:
        append(pod.ray, "env", env(_V2_ENV, str(version == "v2").lower()))
    if version == "v2" and not _restarts(pod.group):
        pod.manifest["spec"]["restartPolicy"] = "Never"


def _add_sidecar(pod: RayPod) -> None:
    if pod.head:
        spec, sidecar = pod.manifest["spec"], _container(pod)
        append(spec, "containers", sidecar)
        spec["serviceAccountName"] = account(pod.cluster)
        for container in (pod.ray, sidecar):
            attach(spec, container, "ray-logs", "/tmp/ray", {})


def _container(pod: RayPod) -> Json:
    options = pod.cluster.spec.autoscaler_options.document.thaw()
    built: Json = {
        "name": "autoscaler",
        "image": pod.group.ray_container.image,
        "imagePullPolicy": "IfNotPresent",
        "command": options.get("command") or shell(pod.snapshot.settings),
        "args": options.get("args") or [_COMMAND],
        "resources": RESOURCES,
        "env": [
            *CLUSTER_ENV,
            field_env("RAY_HEAD_POD_NAME", "metadata.name"),
            env("KUBERAY_CRD_VER", "v1"),
            env("KUBERAY_GEN_AUTOSCALER_START_CMD", _COMMAND),
        ],
    }
    connect(pod.snapshot, pod.cluster, built, pod.manifest["spec"], "head")
    for field in ("image", "imagePullPolicy", "resources", "securityContext", "envFrom"):
        if field in options:
            built[field] = options[field]
    for field in ("env", "volumeMounts"):
        append(built, field, *options.get(field, ()))
    return built


def _drop_lost_account(pod: CleanUpPod) -> None:
    if not named_account(pod.cluster):
        found = pod.snapshot.objects.get(SERVICE_ACCOUNT, pod.cluster.meta.namespace, account(pod.cluster))
        if found is None or found.terminating or not may_use(pod.cluster, found):
            del pod.manifest["spec"]["serviceAccountName"]


def _accounts(cluster: RayCluster) -> list[str]:
    return [account(cluster)] if _applies(cluster) else []


def _roles(cluster: RayCluster) -> list[str]:
    return names.generated_for(cluster) if _applies(cluster) else []


AUTOSCALER = Feature(
    name="the autoscaler",
    of=RAY_CLUSTER,
    owns=[
        Owns(SERVICE_ACCOUNT, ["create"], label=keys.CLUSTER),
        *(Owns(kind, ["create", "patch"], label=keys.CLUSTER) for kind in (ROLE, ROLE_BINDING)),
    ],
    # Kubernetes lets an account grant only what it holds, and the Role has these.
    permissions=[
        Permission("", "pods", ["get"]),
        Permission("", "pods/resize", ["patch"]),
        Permission("ray.io", "rayclusters", ["get", "delete"]),
    ],
    reads=[
        Reads(SERVICE_ACCOUNT, _accounts),
        Reads(ROLE, _roles),
        Reads(ROLE_BINDING, _roles),
    ],
    applies=_applies,
    validate=_validate,
    wanted=keep_access,
    edits={RayStart: _hand_over_scaling, RayPod: _add_sidecar, CleanUpPod: _drop_lost_account},
)
