"""Histories under each batch scheduler. A gang that is too large never starts, and one too small in part."""

import json
from collections.abc import Iterator

import attrs

from ...model import Ref, Settings
from ...model._frozen import Json
from ...sim import Scenario, World
from ...sim import events as e
from ...sim.capacity import gangs
from ...sim.ray import lookups
from ...sim.stored import Tree, dig, finished, name_of, owner_of, ref_of, terminating, uid_of
from .._histories import ENVIRONMENT, seconds
from .._invariant import Invariant, Step, Verdicts
from .._suite import Aspect, Choose
from .manifests import plain_cluster_spec, resource

_GANG = {"ray.io/gang-scheduling-enabled": "true"}
_WAS = "KubernetesWAS"
_LABELS: dict[str, dict[str, str]] = {
    "volcano": {"volcano.sh/queue-name": "first"},
    "yunikorn": {**_GANG, "yunikorn.apache.org/queue": "root.first"},
    "scheduler-plugins": _GANG,
    _WAS: _GANG,
    "kai-scheduler": {"kai.scheduler/queue": "first"},
}
_REQUEUE = e.Edit(patch={"metadata": {"labels": {"volcano.sh/queue-name": "second"}}})


def under(scheduler: str, scenario: Scenario) -> Scenario:
    """The same history, with a batch scheduler and the labels that it reads."""
    root = scenario.objects[0].thaw()
    root["metadata"]["labels"] = {**root["metadata"].get("labels", {}), **_LABELS[scheduler]}
    gates = {**scenario.settings.feature_gates, _WAS: scheduler == _WAS}
    name = "" if scheduler == _WAS else scheduler
    settings = attrs.evolve(scenario.settings, feature_gates=gates, batch_scheduler=name)
    return attrs.evolve(scenario, objects=[root, *scenario.objects[1:]], settings=settings)


def _vary(choose: Choose, scenario: Scenario) -> Scenario:
    scheduler, more = choose(["volcano", *_LABELS]), list[e.Event]()
    if kind := gangs.POD_GROUPS.get(scheduler):
        troubles: list[list[e.Event]] = [
            [],
            [e.DeleteOwned(kind=kind)],
            [e.LagCache(kind=kind)],
            [e.RefuseRequests(kind=kind, lasting=seconds(20))],
            [_REQUEUE] if scheduler == "volcano" else [e.LoseReply(kind=kind)],
        ]
        more = choose(troubles)
    at = seconds(choose([20, 0, 45]))
    return under(
        scheduler, attrs.evolve(scenario, events=[*scenario.events, *((at, event) for event in more)])
    )


def openings() -> Iterator[Scenario]:
    def history(root: Json, *events: e.Event) -> Scenario:
        timed = [(seconds(20 * number), event) for number, event in enumerate(events, 1)]
        return Scenario(objects=[root], events=timed, environment=ENVIRONMENT, settings=Settings())

    cluster = resource("RayCluster", plain_cluster_spec(3, numOfHosts=2, maxReplicas=2))
    job = resource("RayJob", {"entrypoint": "python job.py", "rayClusterSpec": plain_cluster_spec(1)})
    yield under("volcano", history(cluster, e.Scale(replicas=1), e.Suspend()))
    yield under("volcano", history(job, e.DeleteOwned(kind=gangs.POD_GROUPS["volcano"])))
    yield under("scheduler-plugins", history(cluster, e.Scale(replicas=1), e.FailPod()))
    yield under(_WAS, history(cluster, e.Scale(replicas=1), e.FailPod()))
    yield under("yunikorn", history(cluster))


def _asked_for(cluster: Tree) -> int:
    spec = cluster["spec"]
    suspended = spec.get("suspend") or spec.get("idleSuspend") or terminating(cluster)
    return 0 if suspended else 1 + lookups.workers_asked_for(spec, at_first=True)


def _verdict(what: object, size: int | None, asked: int) -> str | None:
    if size is None:
        return f"{what} does not exist, but a pod names it"
    return None if size == asked else f"{what} is a gang of {size}, but {asked} pods are asked for"


def _sizes(step: Step) -> Verdicts:
    world = step.after
    named: dict[Ref, int | None] = {}
    for cluster in world.objects.of_kind("RayCluster"):
        pods = lookups.pods(world.objects, *ref_of(cluster)[1:])
        for pod in pods if not terminating(cluster) else ():
            if owner_of(pod).get("uid") != uid_of(cluster) or terminating(pod) or finished(pod):
                continue
            if (ref := gangs.pod_group_of(pod)) and _is_a_gang(cluster, ref):
                outside = sum(
                    gangs.pod_group_of(other) != ref and not (terminating(other) or finished(other))
                    for other in pods
                )
                named[ref] = None if outside else _asked_for(cluster)
            elif lookups.is_head(pod) and cluster["metadata"]["generation"] == 1:  # a pod is never changed
                yield from _task_groups(pod, cluster)
    for ref, asked in named.items():
        if asked is not None:
            yield _verdict(ref, gangs.size_of(world.objects.get(ref)), asked)
    for kind in gangs.POD_GROUPS.values():
        for group in world.objects.of_kind(kind):
            if ref_of(group) not in named and not terminating(group) and _runs_nothing(world, group):
                yield _verdict(ref_of(group), gangs.size_of(group), 0)


def _is_a_gang(cluster: Tree, group: Ref) -> bool:
    """Its pods go on naming their PodGroup after an edit has ended that."""
    if group.kind == gangs.POD_GROUPS["volcano"]:
        return True
    excluded = group.kind == gangs.POD_GROUPS[_WAS] and cluster["spec"].get("enableInTreeAutoscaling")
    return not excluded and _GANG.items() <= dig(cluster, "metadata", "labels", default={}).items()


def _task_groups(head: Tree, cluster: Tree) -> Verdicts:
    if listed := dig(head, "metadata", "annotations", gangs.TASK_GROUPS):
        size = sum(group["minMember"] for group in json.loads(listed) if group["name"] != "submittergroup")
        yield _verdict(f"what pod {name_of(head)} describes", size, _asked_for(cluster))


def _runs_nothing(world: World, group: Tree) -> bool:
    owner = world.objects.owner(group, owner_of(group))
    if owner is None or terminating(owner) or dig(owner, "status", "jobDeploymentStatus") == "Initializing":
        return False
    return not any(map(_asked_for, lookups.clusters_of(world.objects, owner)))


GANG_SIZE = Invariant(
    name="gang-size",
    statement="A gang's size equals the pods that are asked for: none, once its cluster is suspended.",
    judge=_sizes,
    when="settled",
    exemptions=(
        "With autoscaling, `minReplicas` is what is asked for",
        "A cluster with pods from before it was a gang is not judged",
        "YuniKorn's gang is written on pods, so it is judged only until the spec is edited",
    ),
)
ASPECT = Aspect(
    name="gangs",
    kinds=["RayCluster", "RayJob", "RayService"],
    vary=_vary,
    openings=openings,
    invariants=[GANG_SIZE],
)
