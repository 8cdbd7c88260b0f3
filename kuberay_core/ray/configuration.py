"""KubeRay's flags, config file and environment variables, read into one value."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import attrs

from .._codec.scalars import ShapeError, describe
from .._codec.spelling import suggestion
from .._codec.strict import read
from ..model import Document, FrozenMap, InputError, Problem, Settings
from ..model._whole import json_names
from .gates import CRON_JOBS

Encoder = Literal["json", "console", ""]


@attrs.frozen(kw_only=True)
class Fields:
    """Those of KubeRay's config file, with its defaults."""

    watch_namespace: str = ""
    reconcile_concurrency: int = 1
    enable_leader_election: bool = True
    leader_election_namespace: str = ""
    metrics_addr: str = ":8080"
    enable_metrics: bool = False
    probe_addr: str = ":8082"
    qps: float = 100
    burst: int = 200
    use_kubernetes_proxy: bool = False
    batch_scheduler: str = ""
    enable_batch_scheduler: bool = False
    log_file: str = ""
    log_stdout_encoder: Encoder = "json"
    log_file_encoder: Encoder = "json"
    head_sidecar_containers: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False)
    worker_sidecar_containers: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False)
    default_container_envs: tuple[dict[str, Any], ...] = attrs.field(default=(), repr=False)
    default_pod_labels: dict[str, str] = FrozenMap()
    default_pod_annotations: dict[str, str] = attrs.field(default=FrozenMap(), repr=False)
    delete_ray_job_after_job_finishes: bool = False


class Flag(NamedTuple):
    field: str  # of the config file
    type: type
    help: str


FLAGS = {
    "feature-gates": Flag("", str, "As in RayCronJob=true,AllAlpha=false."),
    "watch-namespace": Flag("watchNamespace", str, "Namespaces to watch, with commas between. Default: all."),
    "reconcile-concurrency": Flag("reconcileConcurrency", int, "Passes that may write at once; at least 8."),
    "enable-leader-election": Flag("enableLeaderElection", bool, "Work only while holding the Lease."),
    "leader-election-namespace": Flag("leaderElectionNamespace", str, "Of the Lease. Default: the pod's."),
    "metrics-addr": Flag("metricsAddr", str, "Where /metrics is served, or 0. Default: :8080."),
    "enable-metrics": Flag("enableMetrics", bool, "Add the kuberay_* metrics."),
    "health-probe-bind-address": Flag("probeAddr", str, "Of /healthz and /readyz, or 0. Default: :8082."),
    "qps": Flag("qps", float, "Writes a second for each kind; negative for no limit. Default: 100."),
    "burst": Flag("burst", int, "Writes at once for each kind. Default: 200."),
    "use-kubernetes-proxy": Flag("useKubernetesProxy", bool, "Reach Ray through the API server."),
    "batch-scheduler": Flag("batchScheduler", str, "volcano, yunikorn, kai-scheduler or scheduler-plugins."),
    "enable-batch-scheduler": Flag("enableBatchScheduler", bool, "The same as --batch-scheduler=volcano."),
    "log-file-path": Flag("logFile", str, "Also log to this file."),
    "log-stdout-encoder": Flag("logStdoutEncoder", str, "json or console."),
    "log-file-encoder": Flag("logFileEncoder", str, "json or console."),
}
# By variable: the field of `Settings`, whose default also says what sort of value it takes.
VARIABLES = {
    "RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV": "idle_requeue",
    "RAYJOB_DEPLOYMENT_STATUS_TRANSITION_GRACE_PERIOD_SECONDS": "job_transition_grace",
    "RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS": "job_status_check_timeout",
    "CLUSTER_DOMAIN": "cluster_domain",
    "ENABLE_GCS_FT_REDIS_CLEANUP": "redis_cleanup",
    "ENABLE_ZERO_DOWNTIME": "zero_downtime",
    "ENABLE_INIT_CONTAINER_INJECTION": "init_container_injection",
    "ENABLE_PROBES_INJECTION": "probes_injection",
    "ENABLE_RANDOM_POD_DELETE": "random_pod_delete",
    "ENABLE_DETERMINISTIC_HEAD_POD_NAME": "deterministic_head_name",
    "ENABLE_RAY_HEAD_CLUSTER_IP_SERVICE": "head_cluster_ip_service",
    "ENABLE_LOGIN_SHELL": "login_shell",
    "DELETE_RAYJOB_CR_AFTER_JOB_FINISHES": "delete_job_after_finish",
}
_ENVELOPE = {"apiVersion": "config.ray.io/v1alpha1", "kind": "Configuration"}
_SWITCHES = {**dict.fromkeys(("true", "t", "1"), True), **dict.fromkeys(("false", "f", "0"), False)}
_UTC = ("", "UTC", "Etc/UTC", "GMT", "Etc/GMT", "UTC0")


@attrs.frozen(kw_only=True)
class Configuration:
    """`settings` is what planners need. The rest concerns the process."""

    settings: Settings
    fields: Fields
    webhooks: bool = False
    ingress_on_openshift: bool = False
    notes: tuple[str, ...] = ()  # what was given and has no effect

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Empty for all."""
        return tuple(sorted({name.strip() for name in self.fields.watch_namespace.split(",")} - {""}))


def configure(
    file: object = None, flags: Mapping[str, Any] = FrozenMap(), environ: Mapping[str, str] = FrozenMap()
) -> Configuration:
    """`file` is the parsed config file, and `flags` are by their names without dashes. A flag wins."""
    fields = Fields() if file is None else read_fields(file)
    names = {key: name for name, key in json_names(Fields).items()}
    for flag, value in flags.items():
        if key := FLAGS[flag].field:
            try:
                given = getattr(read({key: value}, Fields), names[key])
            except ShapeError as error:
                raise InputError(f"--{flag}: {error.problems[0].message}") from None
            fields = attrs.evolve(fields, **{names[key]: given})
    if fields.enable_batch_scheduler and fields.batch_scheduler:
        raise InputError("--enable-batch-scheduler and --batch-scheduler cannot both be given")
    notes: list[str] = []
    values = {"delete_job_after_finish": fields.delete_ray_job_after_job_finishes}
    values.update(_from_environment(environ, notes))
    settings = Settings(
        feature_gates=read_gates(flags.get("feature-gates", "")),
        batch_scheduler="volcano" if fields.enable_batch_scheduler else fields.batch_scheduler,
        kubernetes_proxy=fields.use_kubernetes_proxy,
        head_sidecars=map(Document.of, fields.head_sidecar_containers),
        worker_sidecars=map(Document.of, fields.worker_sidecar_containers),
        default_container_envs=map(Document.of, fields.default_container_envs),
        default_pod_labels=fields.default_pod_labels,
        default_pod_annotations=fields.default_pod_annotations,
        **values,  # type: ignore[arg-type]
    )
    if CRON_JOBS(settings) and environ.get("TZ", "").removeprefix(":") not in _UTC:
        raise InputError("TZ: a RayCronJob with no spec.timeZone runs in UTC; set that field, and unset TZ")
    return Configuration(
        settings=settings,
        fields=fields,
        webhooks=environ.get("ENABLE_WEBHOOKS", "").lower() == "true",
        ingress_on_openshift=environ.get("USE_INGRESS_ON_OPENSHIFT", "").lower() == "true",
        notes=tuple(notes),
    )


def read_fields(file: object) -> Fields:
    if not isinstance(file, Mapping):
        raise InputError(f"expected a mapping with kind: Configuration, got {describe(file)}")
    for key, wanted in _ENVELOPE.items():
        if file.get(key) != wanted:
            raise ShapeError(Problem(key, f"expected {wanted}"))
    known = list(json_names(Fields).values())
    for key in file:
        if key not in known and key not in _ENVELOPE:
            hint = f"; did you mean {meant}?" if (meant := suggestion(str(key), known)) else ""
            raise ShapeError(Problem(str(key), f"is not a field of KubeRay's Configuration{hint}"))
    fields = read(file, Fields)
    for key in ("headSidecarContainers", "workerSidecarContainers", "defaultContainerEnvs"):
        for number, entry in enumerate(file.get(key) or ()):
            if not (isinstance(entry.get("name"), str) and entry["name"]):
                raise ShapeError(Problem(f"{key}[{number}].name", "is required"))
    return fields


def read_gates(text: str) -> dict[str, bool]:
    gates = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, entry.partition("="))
        if value.lower() not in _SWITCHES:
            raise InputError(f"--feature-gates: expected {name}=true or {name}=false")
        gates[name] = _SWITCHES[value.lower()]
    return gates


def _from_environment(environ: Mapping[str, str], notes: list[str]) -> Iterator[tuple[str, Any]]:
    """As in KubeRay, a value that makes no sense leaves the default."""
    defaults = Settings()
    for variable, name in VARIABLES.items():
        if not (text := environ.get(variable, "")):
            continue
        default = getattr(defaults, name)
        if isinstance(default, str):
            yield name, text
        elif isinstance(default, bool):
            if text.lower() in ("true", "false"):
                yield name, text.lower() == "true"
            else:
                notes.append(f"{variable} is ignored: expected true or false")
        elif not (text.removeprefix("-").isdecimal() and len(text) < 10):
            notes.append(f"{variable} is ignored: expected a whole number of seconds")
        elif int(text) > 0 or name == "job_transition_grace":
            yield name, timedelta(seconds=max(int(text), 0))
        elif name == "idle_requeue":
            yield name, None
        else:
            notes.append(f"{variable} is ignored: expected more than 0 seconds")
