"""What must have been done by the time that a root goes, or tries again."""

from datetime import datetime, timedelta

from ...model.ray import keys
from ...sim import Effect, Verb
from ...sim.stored import Tree, dig, finished, label, name_of, owner_of, ref_of, terminating, uid_of
from .._invariant import Step, Verdicts
from . import truth
from .owners import has_ended, runs_on

_PATIENCE = timedelta(seconds=300)  # of a deleted job with Ray, and of a deleted cluster with Redis
_GUARDED = {"RayJob": "ray.io/rayjob-finalizer", "RayService": "ray.io/rayservice-finalizer"}
FOREIGN_FINALIZER = "harness.invalid/another-controller"  # which no planner can take for its own


def _departures(step: Step, kind: str) -> list[Tree]:
    return [e.before for e in step.effects if e.after is None and e.before and e.target.kind == kind]


def _ran_out_of_patience(step: Step, root: Tree) -> bool:
    began = root["metadata"].get("deletionTimestamp")
    return bool(began) and step.after.now + step.drift - datetime.fromisoformat(began) >= _PATIENCE


def _created(step: Step, kind: str) -> list[Tree]:
    made = (e for e in step.history if e.verb == Verb.CREATE and e.target.kind == kind and e.before is None)
    return [effect.after for effect in made if effect.after]


def finalizers_guard(step: Step) -> Verdicts:
    for effect in step.done("create", "RayCluster"):
        owner = step.after.objects.owner(effect.latest, owner_of(effect.latest))
        if owner and owner["kind"] in _GUARDED:
            held = _GUARDED[owner["kind"]] in owner["metadata"].get("finalizers", ())
            yield None if held else f"{owner['kind']} {name_of(owner)} gets a cluster before its finalizer"
    for kind in ("RayCluster", *_GUARDED):
        for effect in step.done("update", kind):
            had, has = (
                dig(one, "metadata", "finalizers", default=()) for one in (effect.before, effect.after)
            )
            if FOREIGN_FINALIZER in had:
                lost = f"{kind} {effect.target.name} is stripped of another controller's finalizer"
                yield None if FOREIGN_FINALIZER in has else lost
    for job in _departures(step, "RayJob"):
        if job["spec"].get("clusterSelector") and not _ran_out_of_patience(step, job):
            ours = any(
                e.verb == Verb.RUN and e.after and uid_of(e.after) == uid_of(job) for e in step.history
            )
            abandoned = ours and runs_on(step.after, job)
            yield f"RayJob {name_of(job)} goes, and its entrypoint runs on unstopped" if abandoned else None


def _storage(head: Tree) -> tuple[str, str] | None:
    env = {entry.get("name"): entry.get("value") for entry in head["spec"]["containers"][0].get("env", ())}
    address = env.get("RAY_REDIS_ADDRESS")
    return (address, env.get("RAY_external_storage_namespace") or "") if address else None


def _last_storage(step: Step, cluster: Tree) -> tuple[str, str] | None:
    heads = [
        p for p in _created(step, "Pod") if owner_of(p).get("uid") == uid_of(cluster) and truth.is_head(p)
    ]
    return _storage(heads[-1]) if heads else None


def _sharers(step: Step, cluster: Tree) -> list[Tree]:
    """The other clusters that have had the same keys, whether or not they are still there."""
    storage = _last_storage(step, cluster)
    others = (other for other in _created(step, "RayCluster") if uid_of(other) != uid_of(cluster))
    return [other for other in others if storage and _last_storage(step, other) == storage]


def redis_is_cleared(step: Step) -> Verdicts:
    for effect in step.done("create", "Job"):
        if label(effect.latest, keys.NODE_TYPE) == "redis-cleanup":
            yield from (
                _too_soon(step, cluster) for cluster in truth.owner_versions(step.before, effect.latest)[-1:]
            )
    for cluster in _departures(step, "RayCluster"):
        options = cluster["spec"].get("gcsFaultToleranceOptions")
        if options and truth.settings(step.after).redis_cleanup and _last_storage(step, cluster):
            jobs = (e for e in step.history if e.target.kind == "Job" and _is_ended_job_of(cluster, e))
            excused = any(jobs) or _sharers(step, cluster) or _ran_out_of_patience(step, cluster)
            yield None if excused else f"cluster {name_of(cluster)} goes, and leaves its keys in Redis"


def _is_ended_job_of(cluster: Tree, effect: Effect) -> bool:
    job = effect.after
    return job is not None and owner_of(job).get("uid") == uid_of(cluster) and has_ended(job)


def _too_soon(step: Step, cluster: Tree) -> str | None:
    world, cleared = step.after, f"the keys of cluster {name_of(cluster)} are cleared"
    if not terminating(cluster):
        return f"{cleared}, and it is not being deleted"
    if any(truth.is_head(pod) and not finished(pod) for pod in truth.pods_of(world, cluster)):
        return f"{cleared} while its head may run"
    for other in _sharers(step, cluster) if step.unhindered else ():
        if (stored := world.objects.get(ref_of(other), uid_of(other))) and not terminating(stored):
            return f"{cleared}, and cluster {name_of(other)} uses them"
    return None


def attempts_never_overlap(step: Step) -> Verdicts:
    for effect in step.done("create", "RayCluster") if step.unhindered else ():
        owner, world = owner_of(effect.latest), step.after
        if owner.get("kind") == "RayJob":
            earlier = [c for c in _created(step, "RayCluster") if owner_of(c).get("uid") == owner["uid"]]
            threshold = truth.settings(world).stuck_threshold
            running = (
                f"cluster {effect.target.name} is created while pod {name_of(pod)} of an earlier attempt runs"
                for cluster in earlier
                if name_of(cluster) != effect.target.name
                for pod in truth.owned(world, uid_of(cluster), "Pod")
                if not finished(pod) and not _is_stuck(pod, world.now - threshold)
            )
            yield next(running, None)


def _is_stuck(pod: Tree, cutoff: datetime) -> bool:
    end = dig(pod, "metadata", "deletionTimestamp")
    return bool(end) and datetime.fromisoformat(end) <= cutoff
