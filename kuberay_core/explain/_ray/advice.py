"""What Kubernetes and KubeRay accept, and then does not work. A rule here errs towards silence."""

import json
import re
import shlex
from collections.abc import Iterator

from ...engine import syntax
from ...model import ClusterSpec, Problem, RayCluster, RayJob, RayService, WorkerGroup
from ...model._template import Container
from ...model.ray.cluster import Group, HeadGroup
from ...model.ray.job_words import Mode
from ...ray.network.ports import head_ports
from ...ray.pods.probes import param_port
from ...ray.pods.start_command import start_params
from ...ray.roots import Root, cluster_spec
from .._codes import Code
from .._envelope import unfilled
from .._loose import items, text
from .serve import LOOPBACK, serve_advice

_RAY = "template.spec.containers[0]"
_KEEP_COMMAND = "ray.io/overwrite-container-cmd"
_IMAGE = re.compile(
    r"([-\w.\[\]:]++/)?[a-z0-9][-a-z0-9._/]*+(:\w[-\w.]{0,127})?(@[-\w+.]+:[0-9a-fA-F]{32,})?", re.A
)
_RAY_IMAGE = re.compile(r"(?s)(?:.*/)?ray(?:-ml|-llm)?(?::(?:(\d+\.\d+\.\d+)\b)?(?:.*?(py3\d+))?.*)?(?:@.*)?")
_SIDECAR_IMAGE = re.compile(r"nginx|envoy|fluent|busybox|istio|redis|proxy|promtail|filebeat|otel|exporter")
_RAY_NAME = re.compile(r"ray(-(head|worker|node))?")
_NEVER_ENDS = re.compile(
    r"(?:^|[;\n]|&&|-[a-z]*c )[ \t]*+(?:exec )?"
    r"(?:sleep inf(?:inity)?\b|tail -[fF]\b|jupyter[ -](?:lab|notebook)\b"
    r"|(?:python[\d.]* -m )?(?:http\.server|uvicorn|gunicorn|flask run|streamlit run|vllm serve)\b)"
    r"(?![^;\n&]*+(?:>&[^;\n&]*+)?&(?!&))"
)
_WHOLE_NUMBERS = ("num-cpus", "num-gpus", "memory", "object-store-memory", "port", "dashboard-port")
_REFERENCES = {"persistentVolumeClaim": "claimName", "secret": "secretName", "configMap": "name"}
_LEAST_BYTES, _MOST_CORES = 2**20, 10_000


def groups(spec: ClusterSpec) -> Iterator[tuple[str, Group]]:
    yield "headGroupSpec", spec.head_group_spec
    yield from ((f"workerGroupSpecs[{n}]", group) for n, group in enumerate(spec.worker_group_specs))


def advice(root: Root) -> Iterator[Problem]:
    path, spec = cluster_spec(root)
    if spec:
        keeps_commands = root.meta.annotations.get(_KEEP_COMMAND, "").lower() == "true"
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
    for path, group in groups(spec):
        found = [
            *_containers(group),
            *_order(group.template.spec.containers),
            *_params(group),
            *_references(group),
        ]
        found += () if keeps_commands else _command(group)
        if spec.enable_in_tree_autoscaling and not _has_cpu_count(group):
            who = f"group {group.group_name}" if isinstance(group, WorkerGroup) else "the head"
            message = f"gives no CPU count for {who}, so Ray's autoscaler exits"
            found.append(Code.AUTOSCALER.at(f"{_RAY}.resources", message, "set limits.cpu, or num-cpus"))
        yield from (problem.under(path) for problem in found)
    yield from _versions(spec)
    yield from _autoscaling(spec)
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
    if spec.worker_group_specs and spec.enable_in_tree_autoscaling:
        return
    written = spec.document.thaw()
    if spec.enable_in_tree_autoscaling and "workerGroupSpecs" not in written:
        message = "is true with no workerGroupSpecs, so Ray's autoscaler exits"
        yield Code.AUTOSCALER.at("enableInTreeAutoscaling", message, "add a group, or remove it")
    elif written.get("autoscalerOptions") and not spec.enable_in_tree_autoscaling:  # often kept for later
        message = "has no effect without enableInTreeAutoscaling"
        yield Problem("autoscalerOptions", message, code="OptionsUnused", level="info")


def _references(group: Group) -> Iterator[Problem]:
    """The server lets these be any text."""
    volumes = items(group.template.document.thaw(), "spec", "volumes") if group.template.spec.volumes else ()
    for position, volume in enumerate(volumes):
        for source, key in _REFERENCES.items():
            if (name := text(volume, source, key)) and not syntax.is_subdomain(name):
                path, remedy = (
                    f"template.spec.volumes[{position}].{source}.{key}",
                    unfilled(name) or "correct it",
                )
                yield Code.BAD_REFERENCE.at(
                    path, "cannot be an object's name, so the pod never starts", remedy
                )


def _has_cpu_count(group: Group) -> bool:
    declared = any(name.lower() == "cpu" for name in group.resources)
    return (
        declared or "num-cpus" in group.ray_start_params or "cpu" in group.ray_container.resources.effective
    )


def _containers(group: Group) -> Iterator[Problem]:
    pod = group.template.spec
    for field, containers in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        for position, container in enumerate(containers):
            yield from (p.under(f"template.spec.{field}[{position}]") for p in _container(container))


def _container(container: Container) -> Iterator[Problem]:
    if container.image.strip() and not _IMAGE.fullmatch(container.image.strip()):
        remedy = unfilled(container.image) or "write it as registry/name:tag, with the name in lower case"
        yield Code.BAD_IMAGE.at("image", "is not the name of an image, so the pod never starts", remedy)
    for field, given in (("limits", container.resources.limits), ("requests", container.resources.requests)):
        for name, amount in given.items():
            path = f"resources.{field}.{name}"
            if name in ("memory", "ephemeral-storage") and 0 < amount.units < _LEAST_BYTES:
                message = f"is {amount}, which is less than a megabyte: m means thousandths of a byte"
                yield Code.ODD_UNIT.at(
                    path, message if "m" in str(amount) else f"is {amount} bytes", "use Mi or Gi"
                )
            elif name == "cpu" and amount.units > _MOST_CORES:
                yield Code.ODD_UNIT.at(path, f"is {amount.units:,} cores", "m means thousandths of a core")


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
        group.template.metadata.annotations.get(_KEEP_COMMAND, ""),
    )
    if not own or "ray start" in own or "KUBERAY_GEN_RAY_START_CMD" in own or kept.lower() == "true":
        return
    path, message = f"{_RAY}.{'command' if ray.command else 'args'}", "Ray starts only once it has ended"
    if _NEVER_ENDS.search(own):
        remedy = "run it in another container, or in the background"
        yield Code.NEVER_STARTS.at(path, f"seems to run for good, and {message}", remedy)
    else:
        yield Problem(path, f"is run first, and {message}", code="CommandRunsFirst", level="info")


def _params(group: Group) -> Iterator[Problem]:
    rendered = start_params(group, {}) if group.ray_start_params else {}
    for key in group.ray_start_params:
        if fault := _param_fault(key, rendered[key]):
            yield Code.START_PARAM.at(f"rayStartParams.{key}", f"{fault[0]}, so `ray start` fails", fault[1])
    store = group.ray_start_params.get("object-store-memory", "")
    limit = group.ray_container.resources.limits.get("memory")
    if limit and re.fullmatch("[0-9]{1,30}", store) and int(store) > limit.units >= _LEAST_BYTES:
        message = f"is above the container's memory limit of {limit}, so `ray start` fails"
        yield Code.START_PARAM.at(
            "rayStartParams.object-store-memory", message, "lower it, or raise the limit"
        )


def _param_fault(key: str, value: str) -> tuple[str, str] | None:
    """What is wrong, and the remedy. What the shell would expand is not judged."""
    if key.startswith("-") or "_" in key:
        return "is not spelt as an option is", f"write {key.lstrip('-').replace('_', '-')}"
    if re.search("[$`]", value) or value.lower() == "false":
        return None
    try:
        word, *rest = shlex.split(f"={value}")
    except ValueError:
        return "has a quote that is never closed", "close it"
    if key in _WHOLE_NUMBERS and not re.fullmatch(r"=[-+]?\d[\d_]*", word):
        return "is not a whole number", "write it with no unit or fraction"
    if key in ("resources", "system-config") and (rest or not _is_json_object(word[1:])):
        return "is not JSON once the shell has split it and dropped its quotes", "put '...' around the JSON"
    return None


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _versions(spec: ClusterSpec) -> Iterator[Problem]:
    """Only the tags of Ray's own images are known to be its versions."""
    (_, head), *workers = ((path, _RAY_IMAGE.fullmatch(g.ray_container.image)) for path, g in groups(spec))
    for path, worker in workers:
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
    for field, given in (("submitterPodTemplate", template), ("submitterConfig", spec.submitter_config)):
        if given and spec.submission_mode in (Mode.HTTP, Mode.INTERACTIVE):
            message = f"has no effect in {spec.submission_mode}"
            yield Code.NO_EFFECT.at(field, message, "remove it, or use K8sJobMode")
    if spec.cluster_selector and spec.ray_cluster_spec:
        yield Code.NO_EFFECT.at("rayClusterSpec", "has no effect beside clusterSelector", "keep one of them")
