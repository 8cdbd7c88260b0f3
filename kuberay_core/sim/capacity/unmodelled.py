"""What a run's input uses and the simulator leaves out, so that its answer is not trusted too far."""

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from ...model import Ref
from ...model.ray import keys
from .._kernel.values import Effect, Environment
from ..ray import lookups
from ..stored import EMPTY, Tree, belongs_to_its_node, dig, finished, label, owner_of, terminating
from .kueue import PRIORITY_CLASS
from .needs import NAMESPACE_NAME, REQUIRED, SYSTEM_PRIORITIES, is_in_bytes

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_IGNORED_KINDS = {
    **dict.fromkeys(("ClusterQueue", "LocalQueue", "ResourceFlavor"), "give environment.queues"),
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "CronJob"), "it makes and replaces no pod"
    ),
    "LimitRange": "it gives no pod its requests",
    "PodDisruptionBudget": "it holds up no drain",
}


def of_input(objects: Iterable[Mapping[str, Any]], environment: Environment) -> Iterator[str]:
    kinds = {str(obj.get("kind")) for obj in objects}
    for kind in sorted(kinds & _IGNORED_KINDS.keys()):
        yield f"a {kind} is not modelled: {_IGNORED_KINDS[kind]}"
    if environment.capacity is not None and (environment.pools or "Node" in kinds):
        yield "environment.capacity has no effect in a world with nodes"
    for queue in environment.queues:
        for name in queue.quota:
            possible = name in ("cpu", "pods") or is_in_bytes(name) or "/" in name
            if not possible or name.startswith(("requests.", "limits.")):
                yield f"no pod can request {name}, so that quota of queue {queue.name} limits nothing"


def classes_named_by(obj: Tree) -> Iterator[Ref]:
    """Those that have to exist for it to have its priority."""
    name = obj["spec"].get("priorityClassName") if obj["kind"] == "Pod" else None
    if name and name not in SYSTEM_PRIORITIES and "priority" not in obj["spec"]:
        yield Ref("PriorityClass", "", name)
    if obj["kind"] in lookups.CLUSTER_SPEC_PATH and (name := label(obj, PRIORITY_CLASS)):
        yield Ref("WorkloadPriorityClass", "", name)


def of_change_to_pod(change: Effect, planned: Container[str], busy: Container[Ref]) -> Iterator[str]:
    """`planned` has the names of the kinds whose pods the operator replaces. `busy` clusters run a job."""
    pod, after = change.before, change.after
    if pod and (after is None or terminating(after)) and not (terminating(pod) or finished(pod)):
        kind = owner_of(pod).get("kind")
        if change.actor == "kubernetes" and kind and kind not in planned and not belongs_to_its_node(pod):
            yield f"an evicted pod of a {kind} is not replaced, so it takes no room elsewhere"
        if change.actor == "kubernetes" and lookups.cluster_ref(pod) in busy and not lookups.is_head(pod):
            yield "a job that loses a worker runs on here, and takes no longer; a real one may fail"


def of_new_object(obj: Tree, environment: Environment, *, has_nodes: bool) -> Iterator[str]:
    if obj["kind"] == "Pod":
        if has_nodes and not obj["spec"].get("nodeName"):
            yield from (
                f"the scheduler does not model {what}" for what in _constraints(obj["spec"], environment)
            )
    elif obj["kind"] == "Job":
        if has_nodes and not (owner_of(obj) or obj.get("status")):
            yield "a Job has no pod here, so it takes no room"
    elif obj["kind"] == "ResourceQuota":
        if dig(obj, "spec", "hard", default=EMPTY).keys() - {"pods"}:
            yield "a ResourceQuota limits only `pods` here"
        if dig(obj, "spec", "scopes") or dig(obj, "spec", "scopeSelector"):
            yield "a ResourceQuota has no scopes here, so it counts every pod of its namespace"
    elif obj["kind"] in lookups.CLUSTER_SPEC_PATH and not owner_of(obj):
        queue = label(obj, lookups.QUEUE)
        if queue and environment.kueue_quota is None and all(q.name != queue for q in environment.queues):
            fate = (
                "admits its suspended workloads"
                if dig(obj, "spec", "suspend")
                else "holds its workloads back"
            )
            yield f"environment.queues has no queue {queue}, so nothing {fate}"
        if not queue and environment.queues and obj["kind"] == "RayJob" and not obj.get("status"):
            yield f"no quota holds a job that names no queue; give it `queue`, or the label {lookups.QUEUE}"
        if queue and not dig(obj, "spec", "clusterSelector"):
            yield from (f"a real Kueue would refuse {what}" for what in _refused_by_kueue(obj))
        if has_nodes and dig(obj, "spec", "submitterPodTemplate"):
            yield "a submitter Job has no pod here, so submitterPodTemplate takes no room"


def _refused_by_kueue(root: Tree) -> Iterator[str]:
    if root["kind"] == "RayJob" and not dig(root, "spec", "shutdownAfterJobFinishes"):
        yield "a RayJob without shutdownAfterJobFinishes"
    elastic = dig(root, "metadata", "annotations", keys.KUEUE_ELASTIC) == "true"
    if lookups.cluster_spec(root).get("enableInTreeAutoscaling") and not elastic:
        yield f"enableInTreeAutoscaling without the annotation {keys.KUEUE_ELASTIC}"


def _constraints(spec: Tree, environment: Environment) -> Iterator[str]:
    affinity = spec.get("affinity", EMPTY)
    for field in ("topologySpreadConstraints", "resourceClaims", "runtimeClassName"):
        if spec.get(field):
            yield field
    if dig(affinity, "podAffinity", REQUIRED):
        yield "podAffinity"
    for term in dig(affinity, "podAntiAffinity", REQUIRED, default=()):
        chosen = term.get("namespaceSelector", EMPTY)
        labels = {*chosen.get("matchLabels", ()), *(e.get("key") for e in chosen.get("matchExpressions", ()))}
        if labels - {NAMESPACE_NAME}:
            yield "the labels of namespaces"
    if any(dig(side, _PREFERRED) for side in affinity.values()):
        yield "preferred affinity"
    ports = (port for container in spec.get("containers", ()) for port in _listed(container.get("ports")))
    if spec.get("hostNetwork") or any(dig(port, "hostPort") for port in ports):
        yield "clashes of host ports"
    if any(dig(v, "persistentVolumeClaim") or dig(v, "ephemeral") for v in _listed(spec.get("volumes"))):
        yield "where volumes can be attached"
    if spec.get("priority") or spec.get("priorityClassName"):
        yield "preemption: a priority only orders the pods that wait"
    if (
        spec.get("schedulerName", "default-scheduler") != "default-scheduler"
        and environment.scheduler != "gang"
    ):
        yield f"the queues and policies of {spec['schedulerName']}; see environment.scheduler"


def _listed(value: object) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else ()
