"""What a controller may do to pods, judged at each write."""

from datetime import datetime, timedelta

from ...model import Ref
from ...model.ray import keys
from ...sim import Verb, ray
from ...sim.stored import Tree, condition, dig, finished, label, name_of, owner_of, phase, terminating
from .._invariant import Step, Verdicts
from . import truth

_HAND_OVER = timedelta(seconds=25)  # of the 30 s, what a timestamp in whole seconds surely leaves
_DEATHS_BEFORE_DELAY = 6


def _created(step: Step) -> list[Tree]:
    return [effect.after for effect in step.done("create", "Pod") if effect.after and owner_of(effect.after)]


def no_pod_too_many(step: Step) -> Verdicts:
    for pod in {(owner_of(pod)["uid"], label(pod, keys.GROUP)): pod for pod in _created(step)}.values():
        pods, name = truth.siblings(step.after, pod), label(pod, keys.GROUP)
        if truth.is_head(pod):
            yield _two_heads([head for head in pods if not finished(head)])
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


def one_head(step: Step) -> Verdicts:
    for head in filter(truth.is_head, _created(step)):
        yield _two_heads([pod for pod in truth.siblings(step.after, head) if truth.sound(pod)])


def namesakes_head_goes_first(step: Step) -> Verdicts:
    for head in filter(truth.is_head, _created(step)):
        namesakes = ray.heads(step.after.objects, head["metadata"]["namespace"], label(head, keys.CLUSTER))
        yield _two_heads([pod for pod in namesakes if not finished(pod)])


def _two_heads(heads: list[Tree]) -> str | None:
    return f"there are two heads: {' and '.join(map(name_of, heads))}" if len(heads) > 1 else None


def replacements_wait(step: Step) -> Verdicts:
    for pod in {label(pod, keys.GROUP): pod for pod in _created(step)}.values() if step.unhindered else ():
        specs = [cluster["spec"] for cluster in truth.owner_versions(step.before, pod)]
        groups = [group for spec in specs if (group := truth.groups(spec).get(label(pod, keys.GROUP)))]
        if groups:
            yield _hand_over_fault(step, pod, max(map(truth.desired, groups))) or _death_rate_fault(step, pod)


def _hand_over_fault(step: Step, pod: Tree, wanted: int) -> str | None:
    def hands_over(other: Tree) -> bool:
        end, grace = (
            other["metadata"].get(f"deletion{field}") for field in ("Timestamp", "GracePeriodSeconds")
        )
        left = datetime.fromisoformat(end) - step.after.now if end else timedelta(0)
        return left > timedelta(0) and timedelta(seconds=grace) - left < _HAND_OVER

    pods = [other for other in truth.siblings(step.after, pod) if truth.sound(other) or hands_over(other)]
    early = len(truth.replicas(pods)) > wanted and any(map(terminating, pods))
    return f"pod {name_of(pod)} replaces one that has yet to hand over its index" if early else None


def _death_rate_fault(step: Step, pod: Tree) -> str | None:
    deaths: list[datetime] = []
    for effect in reversed(step.history):
        if effect.actor == "user" or (effect.actor == "scenario" and "restart" in effect.note):
            break
        was, now = effect.before, effect.after
        if effect.verb != Verb.STATUS or effect.target.kind != "Pod" or not (was and now):
            continue
        if owner_of(now) == owner_of(pod) and label(now, keys.GROUP) == label(pod, keys.GROUP):
            if condition(now, "Ready"):
                break
            if (
                phase(was) == "Pending"
                and finished(now)
                and not (deaths and deaths[-1] - effect.at < timedelta(seconds=0.5))
            ):
                deaths.append(effect.at)
    hasty = len(deaths) >= _DEATHS_BEFORE_DELAY and step.after.now - deaths[0] < timedelta(seconds=1)
    return f"pod {name_of(pod)} is created at once, though {len(deaths)} have died unready" if hasty else None


def pods_go_only_when_asked(step: Step) -> Verdicts:
    deleted = [effect.before for effect in step.done("delete", "Pod") if effect.before]
    cleared: set[object] = set()  # the groups of which any healthy pod may go
    for pod in deleted:
        clusters = [
            owner for owner in truth.owner_versions(step.before, pod) if owner["kind"] == "RayCluster"
        ]
        group = owner_of(pod).get("uid"), label(pod, keys.GROUP)
        if not clusters:
            yield f"pod {name_of(pod)} is deleted, and belongs to no RayCluster"
        elif not truth.sound(pod) or group in cleared:
            yield None
        elif any(_group_may_shrink(step, pod, cluster, deleted) for cluster in clusters):
            cleared.add(group)
            yield None
        elif any(_is_unfit(step, pod, cluster) for cluster in clusters):
            yield None
        else:
            yield f"healthy pod {name_of(pod)} is deleted, and nothing asked for that"


def _is_unfit(step: Step, pod: Tree, cluster: Tree) -> bool:
    group = truth.groups(cluster["spec"]).get(label(pod, keys.GROUP))
    replica = truth.replicas(truth.siblings(step.before, pod))[truth.replica_of(pod)]
    heads = filter(truth.is_head, truth.lately_seen_pods(step.before, cluster))
    if group is not None and any(_uses_tls(head) != _uses_tls(pod) for head in heads):
        return True  # it could never join
    return truth.outdated(pod, cluster) or (
        group is not None and not truth.whole(replica, group, cluster["spec"])
    )


def _uses_tls(pod: Tree) -> bool:
    return any(volume.get("name") == "ray-tls" for volume in pod["spec"].get("volumes", ()))


def _group_may_shrink(step: Step, pod: Tree, cluster: Tree, deleted: list[Tree]) -> bool:
    spec, name, known = cluster["spec"], label(pod, keys.GROUP), truth.lately_seen_pods(step.before, cluster)
    if terminating(cluster) or truth.suspended(spec) or condition(cluster, "RayClusterSuspending"):
        return True
    if any(truth.outdated(other, cluster) for other in known if truth.is_head(other)):
        return True
    if truth.is_head(pod):
        return False
    group = truth.groups(spec).get(name)
    if group is None or truth.leaves_surplus(step.before, spec):
        return group is None or bool(group.get("suspend"))
    members = {
        truth.replica_of(other) for other in known if label(other, keys.GROUP) == name and truth.sound(other)
    }
    return len(members - {truth.replica_of(other) for other in deleted}) >= truth.desired(group)


def no_second_delete(step: Step) -> Verdicts:
    for effect in step.effects:
        if effect.verb == "delete" and effect.actor == "controller" and effect.target.kind == "Pod":
            if dig(effect.sent, "gracePeriodSeconds") == 0 and not _was_forced(step, effect.target):
                continue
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


def _was_forced(step: Step, pod: Ref) -> bool:
    """Whether the controller can see that a second forced delete would change nothing."""
    stored = step.before.objects.get(pod)
    unseen = any(change.target == pod for change in step.before.undelivered)
    return not unseen and (stored is None or stored["metadata"].get("deletionGracePeriodSeconds") == 0)
