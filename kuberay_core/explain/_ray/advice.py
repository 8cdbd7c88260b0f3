"""What Kubernetes and KubeRay accept, and then does not work. A rule here errs towards silence."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ..._codec.yaml_text import embedded_mapping
from ...model import ClusterSpec, InputError, Problem, RayCluster, RayJob, RayService, WorkerGroup
from ...model._template import Container, Resources
from ...model.ray import keys
from ...model.ray.cluster import Group, HeadGroup
from ...model.ray.job_words import Mode
from ...ray.network.ports import head_ports
from ...ray.pods.probes import param_port
from ...ray.roots import Root, cluster_spec
from .._codes import Code
from .._loose import amounts, text
from .runtime_env import runtime_env_faults
from .serve import LOOPBACK, serve_advice
from .start_params import param_advice
from .templates import container_advice, storage_advice, template_advice

_RAY = "template.spec.containers[0]"
_RAY_IMAGE = re.compile(r"(?s)(?:.*/)?ray(?:-ml|-llm)?(?::(?:(2\.\d+\.\d+)\b)?(?:.*?(py3\d+))?.*)?(?:@.*)?")
_SIDECAR_IMAGE = re.compile(
    r"nginx|envoy|fluent|busybox|istio|redis|proxy|promtail|filebeat|otel|exporter|sidecar"
)
_RAY_NAME = re.compile(r"ray(-(head|worker|node))?")
_NEVER_ENDS = re.compile(
    r"(?:^|[;\n]|&&|-[a-z]*c )[ \t]*+(?:exec )?"
    r"(?:sleep (?:inf(?:inity)?|\d{5,}|\d+[hd])\b|(?:/usr/sbin/)?sshd -De?\b"
    r"|while (?:true|:) ?[;\n](?!(?s:.*?)(?:\bbreak\b|\bdone *&(?!&)))"
    r"|tail -[fF]\b|jupyter[ -](?:lab|notebook)\b"
    r"|(?:python[\d.]* -m )?(?:http\.server|uvicorn|gunicorn|flask run|streamlit run|vllm serve)\b)"
    r"(?![^;\n&]*+(?:>&[^;\n&]*+)?&(?!&))"
)
_TOO_LITTLE_FOR_RAY = range(2**20, 64 * 2**20)  # bytes; less has a finding in any container


def advice(root: Root) -> Iterator[Problem]:
    path, spec = cluster_spec(root)
    if spec:
        keeps_commands = root.meta.annotations.get(keys.KEEP_COMMAND, "").lower() == "true"
        yield from (problem.under(path) for problem in _cluster(spec, keeps_commands))
        if not isinstance(root, RayCluster):
            yield from (
                problem.under(f"{path}.headGroupSpec") for problem in _dashboard(spec.head_group_spec)
            )
    if isinstance(root, RayJob):
        yield from (problem.under("spec") for problem in _job(root))
    elif isinstance(root, RayService):
        yield from serve_advice(root)
        if spec and "dashboard" not in head_ports(spec) and not spec.head_group_spec.head_service:
            message = "has no port named dashboard, so the Serve config is never sent"
            remedy = "add {name: dashboard, containerPort: 8265}"
            yield Code.NO_DASHBOARD.at(f"{path}.headGroupSpec.{_RAY}.ports", message, remedy)


def _cluster(spec: ClusterSpec, keeps_commands: bool) -> Iterator[Problem]:
    for path, group in spec.groups_by_path.items():
        found = [
            *(problem.under("template") for problem in template_advice(group.template)),
            *_order(group.template.spec.containers),
            *param_advice(group),
            *_room(group),
        ]
        found += () if keeps_commands else _command(group)
        if spec.enable_in_tree_autoscaling and not _has_cpu_count(group):
            who = f"group {group.group_name}" if isinstance(group, WorkerGroup) else "the head"
            message = f"gives no CPU count for {who}, so Ray's autoscaler exits"
            found.append(Code.AUTOSCALER.at(f"{_RAY}.resources", message, "set limits.cpu, or num-cpus"))
        yield from (problem.under(path) for problem in found)
    yield from _versions(spec)
    yield from _autoscaling(spec)
    yield from _gated(spec)
    for position, group in enumerate(spec.worker_group_specs):
        # The server fills in 0, so that may well mean "as many as minReplicas".
        if (
            group.replicas
            and group.replicas != group.clamped_replicas
            and group.min_replicas <= group.max_replicas
        ):
            bound = "minReplicas" if group.replicas < group.min_replicas else "maxReplicas"
            message = f"is {group.replicas}, and {bound} makes that {group.clamped_replicas}"
            yield Code.REPLICAS.at(
                f"workerGroupSpecs[{position}].replicas", message, f"change it, or {bound}"
            )


def _autoscaling(spec: ClusterSpec) -> Iterator[Problem]:
    if spec.enable_in_tree_autoscaling and (options := spec.autoscaler_options):
        found = container_advice(text(options.document.thaw(), "image"), options.resources or Resources())
        yield from (problem.under("autoscalerOptions") for problem in found)
    if spec.worker_group_specs and spec.enable_in_tree_autoscaling:
        return
    written = spec.document.thaw()
    if spec.enable_in_tree_autoscaling and "workerGroupSpecs" not in written:
        message = "is true with no workerGroupSpecs, so Ray's autoscaler exits"
        yield Code.AUTOSCALER.at("enableInTreeAutoscaling", message, "add a group, or remove it")
    elif written.get("autoscalerOptions") and not spec.enable_in_tree_autoscaling:  # often kept for later
        message = "has no effect without enableInTreeAutoscaling"
        yield Problem("autoscalerOptions", message, code="OptionsUnused", level="info")


def _gated(spec: ClusterSpec) -> Iterator[Problem]:
    if spec.history_server_options and (options := spec.history_server_options.collector_options):
        found = container_advice(options.image, options.resources or Resources())
        yield from (problem.under("historyServerOptions.collectorOptions") for problem in found)
    if storage := spec.embedded_storage:
        found = storage_advice(storage.claim_name, storage.size)
        yield from (problem.under("gcsFaultToleranceOptions.storage") for problem in found)


def _room(group: Group) -> Iterator[Problem]:
    limit = group.ray_container.resources.limits.get("memory")
    if limit and limit.units in _TOO_LITTLE_FOR_RAY:
        path = f"{_RAY}.resources.limits.memory"
        yield Code.ODD_UNIT.at(path, f"is {limit}, in which Ray cannot start", "did you mean Gi?")
    for name in sorted(group.resources.keys() - amounts(group.resources).keys()):
        yield Code.NO_EFFECT.at(
            f"resources.{name}", "is not a quantity, and is ignored", "write it as 2 or 4Gi"
        )


def _has_cpu_count(group: Group) -> bool:
    declared = any(name.lower() == "cpu" for name in group.resources)
    return (
        declared or "num-cpus" in group.ray_start_params or "cpu" in group.ray_container.resources.effective
    )


def _signs_of_ray(container: Container) -> int:
    ports = any(port.name in ("gcs", "gcs-server") for port in container.ports)
    starts = "ray start" in " ".join((*container.command, *container.args))
    return sum(
        map(bool, (_RAY_IMAGE.fullmatch(container.image), _RAY_NAME.fullmatch(container.name), ports, starts))
    )


def _order(containers: tuple[Container, ...]) -> Iterator[Problem]:
    if len(containers) < 2 or _signs_of_ray(first := containers[0]):
        return
    needed = 1 if _SIDECAR_IMAGE.search(first.image.rpartition("/")[2] + first.name) else 2
    if ray := next((other for other in containers[1:] if _signs_of_ray(other) >= needed), None):
        message = f"is {first.name}, and `ray start` is run in the first container"
        yield Code.RAY_NOT_FIRST.at(_RAY, message, f"put {ray.name} first")


def _command(group: Group) -> Iterator[Problem]:
    ray = group.ray_container
    own, kept = (
        " ".join((*ray.command, *ray.args)),
        group.template.metadata.annotations.get(keys.KEEP_COMMAND, ""),
    )
    if not own or "ray start" in own or "KUBERAY_GEN_RAY_START_CMD" in own or kept.lower() == "true":
        return
    path, message = f"{_RAY}.{'command' if ray.command else 'args'}", "Ray starts only once it has ended"
    if _NEVER_ENDS.search(own):
        remedy = "run it in another container, or in the background"
        yield Code.NEVER_STARTS.at(path, f"seems to run for good, and {message}", remedy)
    else:
        yield Problem(path, f"is run first, and {message}", code="CommandRunsFirst", level="info")


def _versions(spec: ClusterSpec) -> Iterator[Problem]:
    """Only the tags of Ray's own images are known to be its versions."""
    images = {path: _RAY_IMAGE.fullmatch(g.ray_container.image) for path, g in spec.groups_by_path.items()}
    head = images.pop("headGroupSpec")
    for path, worker in images.items():
        for part, name in ((1, "Ray"), (2, "Python")):
            if head and worker and head[part] and worker[part] not in (None, head[part]):
                message = f"has {name} {worker[part]}, and cannot join a head with {head[part]}"
                yield Code.VERSIONS.at(f"{path}.{_RAY}.image", message, "use one version in every group")
    stated = re.match(r"v?(\d+\.\d+)\b", spec.ray_version)
    if head and head[1] and stated and not head[1].startswith(f"{stated[1]}."):
        message = f"is {spec.ray_version}, by which probes are chosen, and the head's image has Ray {head[1]}"
        yield Code.VERSIONS.at("rayVersion", message, f"set it to {head[1]}")


def _dashboard(head: HeadGroup) -> Iterator[Problem]:
    params, code = head.ray_start_params, Code.NO_DASHBOARD
    if params.get("include-dashboard", "").lower() == "false":
        yield code.at(
            "rayStartParams.include-dashboard", "turns off the dashboard, which takes the work", "remove it"
        )
    if params.get("dashboard-host") in LOOPBACK:
        yield code.at("rayStartParams.dashboard-host", "lets no other pod reach the dashboard", "remove it")
    declared = head.ray_container.port("dashboard", 8265)
    # A proxy beside it, or a Service of the user's own, may bridge the two.
    bridged = head.head_service or len(head.template.spec.containers) > 1
    listening = param_port(params, "dashboard-port", declared if "dashboard-port" in params else 8265)
    if listening != declared and not bridged:
        path = "rayStartParams.dashboard-port" if "dashboard-port" in params else f"{_RAY}.ports"
        message = f"the dashboard listens on {listening}, and the port named dashboard is {declared}"
        yield code.at(path, message, "make them equal")


def _runtime_env(written: str) -> Iterator[Problem]:
    with suppress(InputError):  # the operator refuses what is not YAML
        env = embedded_mapping(written)
        for fault in runtime_env_faults(env and env.thaw()):
            yield Code.RUNTIME_ENV.at("runtimeEnvYAML", *fault)


def _job(job: RayJob) -> Iterator[Problem]:
    spec, template = job.spec, job.spec.submitter_pod_template
    own_submitter = template and spec.submission_mode == Mode.K8S_JOB
    own_command = template and any(one.command or one.args for one in template.spec.containers[:1])
    if not (
        spec.entrypoint.strip() or spec.submission_mode == Mode.INTERACTIVE or (own_submitter and own_command)
    ):
        yield Code.NO_ENTRYPOINT.at(
            "entrypoint", "is empty, so the job fails once its cluster is up", "add entrypoint"
        )
    yield from _runtime_env(spec.runtime_env_yaml)
    if template and own_submitter:
        yield from (problem.under("submitterPodTemplate") for problem in template_advice(template))
    for field, given in (("submitterPodTemplate", template), ("submitterConfig", spec.submitter_config)):
        if given and spec.submission_mode in (Mode.HTTP, Mode.INTERACTIVE):
            message = f"has no effect in {spec.submission_mode}"
            yield Code.NO_EFFECT.at(field, message, "remove it, or use K8sJobMode")
    if spec.cluster_selector and spec.ray_cluster_spec:
        yield Code.NO_EFFECT.at("rayClusterSpec", "has no effect beside clusterSelector", "keep one of them")
