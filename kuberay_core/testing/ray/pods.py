"""What a controller may do to pods, judged at each write."""

from ...model.ray import keys
from ...sim import ray
from ...sim.trees import Tree, condition, finished, label, name_of, owner_of, terminating, uid_of
from .._invariant import Step, Verdicts
from . import truth


def _created(step: Step) -> list[Tree]:
    return [effect.after for effect in step.done("create", "Pod") if effect.after and owner_of(effect.after)]


def no_pod_too_many(step: Step) -> Verdicts:
    for pod in {(owner_of(pod)["uid"], label(pod, keys.GROUP)): pod for pod in _created(step)}.values():
        pods, name = truth.siblings(step.after, pod), label(pod, keys.GROUP)
        if truth.is_head(pod):
            namesakes = ray.heads(step.after.objects, pod["metadata"]["namespace"], label(pod, keys.CLUSTER))
            heads = [name_of(head) for head in namesakes if not finished(head)]
            yield f"there are two heads: {' and '.join(heads)}" if len(heads) > 1 else None
            continue
        clusters = truth.owner_versions(step.before, pod)
        specs = [
            (g, cluster["spec"]) for cluster in clusters if (g := truth.groups(cluster["spec"]).get(name))
        ]
        counts = [
            (sum(truth.whole(r, g, spec) for r in truth.replicas(pods).values()), truth.desired(g))
            for g, spec in specs
        ]
        have, want = min(counts, key=lambda count: count[0] - count[1], default=(len(pods), 0))
        yield f"group {name} is given {have} replicas, and wants {want}" if have > want else None


def pods_go_only_when_asked(step: Step) -> Verdicts:
    deleted = [effect.before for effect in step.done("delete", "Pod") if effect.before]
    for pod in deleted:
        clusters = [
            owner for owner in truth.owner_versions(step.before, pod) if owner["kind"] == "RayCluster"
        ]
        if not clusters:
            yield f"pod {name_of(pod)} is deleted, and belongs to no RayCluster"
        elif not truth.sound(pod) or any(_asked(step, pod, cluster, deleted) for cluster in clusters):
            yield None
        else:
            yield f"healthy pod {name_of(pod)} is deleted, and nothing asked for that"


def _asked(step: Step, pod: Tree, cluster: Tree, deleted: list[Tree]) -> bool:
    spec, name = cluster["spec"], label(pod, keys.GROUP)
    known = truth.lately_seen_pods(step.before, uid_of(cluster))
    if terminating(cluster) or truth.suspended(spec) or condition(cluster, "RayClusterSuspending"):
        return True
    if any(truth.outdated(other, cluster) for other in known if other is pod or truth.is_head(other)):
        return True
    if truth.is_head(pod):
        return False
    group = truth.groups(spec).get(name)
    if group is None or not truth.whole(
        truth.replicas(truth.siblings(step.before, pod))[truth.replica_of(pod)], group, spec
    ):
        return True
    if spec.get("enableInTreeAutoscaling") and not step.before.snapshot.settings.random_pod_delete:
        return bool(group.get("suspend"))
    members = {
        truth.replica_of(other) for other in known if label(other, keys.GROUP) == name and truth.sound(other)
    }
    return len(members - {truth.replica_of(other) for other in deleted}) >= truth.desired(group)


def no_second_delete(step: Step) -> Verdicts:
    for effect in step.effects:
        if effect.verb == "delete" and effect.actor == "controller" and effect.target.kind == "Pod":
            beginnings = [
                change
                for change in step.before.undelivered
                if change.target == effect.target and change.before and not terminating(change.before)
                if change.verb == "delete"
            ]
            unaware = any(change.actor != "controller" or not change.answered for change in beginnings)
            repeated = effect.before is None or terminating(effect.before)
            wrong = repeated and not unaware
            yield (
                f"pod {effect.target.name} is deleted again, by one who knew it was deleted"
                if wrong
                else None
            )
