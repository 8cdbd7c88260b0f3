"""What is known of a manifest of Ray's: its schema, KubeRay's rules, and the pods that it makes."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache

import attrs

from ..._codec.fields import Fields
from ...engine import syntax
from ...engine.snapshots import operator_of
from ...model import ClusterSpec, FrozenMap, Problem, RayCluster, RayCronJob, RayService, Snapshot
from ...model._frozen import Json
from ...model.ray import keys
from ...ray.cluster.validation import verdict
from ...ray.cron.validation import in_template, template_job
from ...ray.features import collector
from ...ray.pods.builder import group_pod
from ...ray.roots import Root, broken_rules, cluster_spec
from ...ray.service.serve_config import lacks_worker_proxies
from .._codes import Code
from .._envelope import DNS_LABEL, tags, unfilled
from .._loose import at, items, mapping, nearest, text
from .._pod_rules import pod_problems
from .._schema import Schema
from .advice import advice
from .crds import SCHEMA
from .made import refused_objects

AnyRoot = Root | RayCronJob

_CLUSTERS = {
    "RayCluster": "spec",
    "RayJob": "spec.rayClusterSpec",
    "RayService": "spec.rayClusterConfig",
    "RayCronJob": "spec.jobTemplate.rayClusterSpec",
}
# Ray's autoscaler has these, and the CRDs of v1.7.0 do not yet.
_IDLING: list[Json] = [
    {"type": "string"},
    {"type": "boolean"},
    {"type": "integer", "format": "int32"},
]
_CLIENTS_VOLUMES = ("ray-token", "ray-tls")
_OPERATORS_VOLUMES = ("shared-mem", "ray-logs", *_CLIENTS_VOLUMES)
_OPTIONS_OF = {"autoscaler": "autoscalerOptions", collector.NAME: "historyServerOptions.collectorOptions"}
_SERVICE_TYPES = ("ClusterIP", "NodePort", "LoadBalancer", "ExternalName")


@cache
def _schemas() -> dict[str, Schema]:
    data = json.loads(SCHEMA)
    nodes, first = data["nodes"], len(data["nodes"])
    nodes += [*_IDLING, {"type": "object", "fields": {"policy": first, "timeoutSeconds": first + 2}}]
    for node in nodes:
        if "authOptions" in node.get("fields", ()):
            node["fields"] |= {"idleSuspend": first + 1, "idleTerminationOptions": first + 3}
    return {name: Schema(nodes, root) for name, root in data["specs"].items()}


def schema_of(api_version: object, kind: str) -> Schema | None:
    """Of the spec."""
    return _schemas().get(f"{api_version} {kind}")


def refusals(root: AnyRoot, snapshot: Snapshot) -> list[Problem]:
    """Every rule of KubeRay's that it breaks, whoever manages it."""
    found = broken_rules(root, operator_of(snapshot))
    return [attrs.evolve(problem, code=code, level="invalid") for code, problem in found]


def doubts(root: AnyRoot, snapshot: Snapshot) -> Iterator[Problem]:
    """What is accepted, and may not work."""
    if isinstance(root, RayCronJob):
        yield from map(in_template, doubts(template_job(root.spec), snapshot))
        return
    yield from advice(root)
    path, spec = cluster_spec(root)
    if spec and all(group.template.spec.containers for group in spec.groups_by_path.values()):
        for problem in verdict(_cluster_of(root, spec), operator_of(snapshot))[1]:
            if problem.level == "warning":
                yield attrs.evolve(problem, path=problem.path.replace("spec", path, 1))


def _cluster_of(root: Root, spec: ClusterSpec) -> RayCluster:
    if isinstance(root, RayCluster):
        return root
    meta = attrs.evolve(root.meta, labels=FrozenMap({keys.ORIGIN_KIND: root.kind}))
    if isinstance(root, RayService) and lacks_worker_proxies(root.spec):
        meta = attrs.evolve(meta, annotations=FrozenMap({**meta.annotations, keys.NO_WORKER_PROXY: "true"}))
    return RayCluster(meta=meta, spec=spec)


def pods(fields: Fields, sound: AnyRoot | None, snapshot: Snapshot) -> Iterator[Problem]:
    """Of the pods as the operator builds them, if it accepts the resource, and else of their templates."""
    path = _CLUSTERS[fields["kind"]]
    written = mapping(fields, *path.split("."))
    templates = [at(written, "headGroupSpec", "template")]
    templates += [at(group, "template") for group in items(written, "workerGroupSpecs")]
    root = template_job(sound.spec) if isinstance(sound, RayCronJob) else sound
    spec = cluster_spec(root)[1] if root else None
    if root and spec:
        cluster = _cluster_of(root, spec)
        built = [group_pod(snapshot, cluster, group, {}) for group in spec.groups_by_path.values()]
        for template, pod in zip(templates, built, strict=True):
            _drop_our_env(pod, template)
    else:
        built = [_with_our_volumes(mapping(template)) for template in templates]
    for position, (template, pod) in enumerate(zip(templates, built, strict=True)):
        group = f"workerGroupSpecs[{position - 1}]" if position else "headGroupSpec"
        for problem in pod_problems(pod):
            yield (_in_options(problem, pod, written) or _in_template(problem, template, group)).under(path)
    job = path.rpartition(".")[0]
    if submitter := job and mapping(fields, *job.split("."), "submitterPodTemplate"):
        found = pod_problems(_with_our_volumes(submitter, _CLIENTS_VOLUMES))
        yield from (problem.under(f"{job}.submitterPodTemplate") for problem in found)


def _drop_our_env(pod: Json, template: object) -> None:
    """It is most of a pod, and cannot clash with the user's."""
    pod["spec"]["containers"][0]["env"] = items(items(template, "spec", "containers")[0], "env")


def _with_our_volumes(template: Fields, names: Iterable[str] = _OPERATORS_VOLUMES) -> Json:
    spec = mapping(template, "spec")
    volumes = [*items(spec, "volumes"), *({"name": name} for name in names)]
    return {**template, "spec": {**spec, "volumes": volumes}} if spec else dict(template)


def _in_options(problem: Problem, pod: Json, cluster: Fields) -> Problem | None:
    """A fault of the autoscaler's or the collector's container, at the option that it comes from."""
    step = re.fullmatch(r"spec\.containers\[(\d+)]\.((\w+).*)", problem.path)
    if not step:
        return None
    name = text(pod["spec"]["containers"][int(step[1])], "name")
    options = _OPTIONS_OF.get(name)
    if name == "autoscaler" and not cluster.get("enableInTreeAutoscaling"):  # it is the user's own
        return None
    if not (options and at(cluster, *options.split("."), step[3])):
        return None
    # The operator's own entries of a list come first, so a position in one would mislead.
    return attrs.evolve(problem, path=f"{options}.{step[2].partition('[')[0]}")


def _in_template(problem: Problem, template: object, group: str) -> Problem:
    """The operator only appends, so a path into the pod is one into its template, as far as that goes."""
    path = nearest(template, problem.path)
    if "[" in problem.path[len(path) :]:
        problem = attrs.evolve(problem, path=path, message=f"with what the operator adds, {problem}", code="")
    return problem.under(f"{group}.template")


def needed_objects(fields: Fields) -> Iterator[Problem]:
    path = _CLUSTERS[fields["kind"]]
    return (problem.under(path) for problem in refused_objects(mapping(fields, *path.split("."))))


def labelled_child(fields: Fields) -> tuple[str, Json] | None:
    """The job or cluster that is made of it and gets its schedulers' labels, with the path of that spec."""
    kind = fields["kind"]
    made, path = ("RayJob", "spec.jobTemplate") if kind == "RayCronJob" else ("RayCluster", _CLUSTERS[kind])
    spec = mapping(fields, *path.split("."))
    if kind == made or not spec or mapping(fields, "spec", "clusterSelector"):
        return None
    return path, {**fields, "kind": made, "spec": spec}


def services(fields: Fields) -> Iterator[Problem]:
    """What a CRD lets be any text, and the API server refuses in the Service that is made of it."""
    code, cluster = Code.BAD_SERVICE, _CLUSTERS[fields["kind"]]
    head = f"{cluster}.headGroupSpec"
    own = (f"{head}.headService", "spec.serveService")
    for path in (f"{head}.serviceType", *(f"{service}.spec.type" for service in own)):
        if text(fields, *path.split(".")) not in ("", *_SERVICE_TYPES):
            yield code.at(path, f"must be one of {', '.join(_SERVICE_TYPES)}")
    for path in own:
        metadata = mapping(fields, *path.split("."), "metadata")
        yield from (problem.under(f"{path}.metadata") for problem in tags(metadata, code))
        if (name := text(metadata, "name")) and not syntax.is_dns_label(name):
            yield code.at(f"{path}.metadata.name", DNS_LABEL, unfilled(name))
