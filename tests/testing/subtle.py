"""Planners that are wrong in one effect, or for one value of one input.

`EFFECTS` lists what the planners do. Each entry says how to pick that effect out of a plan, and gives words
from the description of an opening that needs it.
"""

from datetime import datetime, timedelta

from attrs import evolve

from kuberay_core import (
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    MarkFailed,
    Patch,
    RecordEvent,
    Requeue,
    WriteStatus,
    plan,
)
from kuberay_core.kinds import HTTP_ROUTE
from kuberay_core.model import Document, FrozenMap, Pod, RayCluster, RayJob
from tests.testing.broken import altered, caught_by, everything, rewritten, without


def on(verb, root="", kind="", name="", text="", **fields):
    """A test of an action. `text` is looked for in its manifest or patch."""

    def matches(action):
        if not isinstance(action, verb) or root not in ("", action.root.kind):
            return False
        body = getattr(action, "manifest", None) or getattr(action, "patch", None)
        return (
            (not kind or action.target.kind == kind)
            and (not name or name in action.target.name)
            and (not text or text in body.text)
            and all(getattr(action, field) == value for field, value in fields.items())
        )

    matches.verb = verb
    return matches


def entering(state):
    def matches(action):
        return isinstance(action, WriteStatus) and state == getattr(action.status, "job_deployment_status", 0)

    matches.verb = WriteStatus
    return matches


EFFECTS = {
    "a head": (on(CreatePod, group="headgroup"), "suspension"),
    "a worker": (on(CreatePod, group="g1"), "suspension"),
    "a surplus worker's delete": (on(DeletePod, cause="surplus"), "long grace: no fault"),
    "a dead pod's delete": (on(DeletePod, cause="unhealthy"), "ray exits for good"),
    "a named worker's delete": (on(DeletePod, cause="named"), "autoscaled: no fault"),
    "an outdated pod's delete": (on(DeletePod, cause="outdated"), "recreate: no fault"),
    "a suspended pod's delete": (on(DeletePod, cause="suspended"), "suspension"),
    "a removed group's delete": (on(DeletePod, cause="unwanted"), "groups come and go"),
    "a head Service": (on(Create, "RayCluster", "Service", "head-svc"), "suspension"),
    "a headless Service": (on(Create, kind="Service", name="headless"), "multi-host: no fault"),
    "a cluster's serve Service": (on(Create, "RayCluster", name="serve-svc"), "companions are edited"),
    "an Ingress": (on(Create, kind="Ingress"), "companions are deleted"),
    "a Secret": (on(Create, kind="Secret"), "companions are deleted"),
    "a ServiceAccount": (on(Create, kind="ServiceAccount"), "companions are deleted"),
    "a RoleBinding": (on(Create, kind="RoleBinding"), "companions are deleted"),
    "an Ingress's delete": (on(Delete, kind="Ingress"), "companions are edited"),
    "a Service's new type": (on(Delete, "RayCluster", "Service"), "companions are edited"),
    "a selector's repair": (on(Patch, "RayCluster", "Service"), "a selector is edited by hand"),
    "the Redis finalizer": (on(Patch, "RayCluster", text="redis-cleanup-finalizer"), "redis is cleared"),
    "the Redis clean-up": (on(Create, "RayCluster", "Job"), "redis is cleared"),
    "a cluster's release": (on(Patch, "RayCluster", text='"finalizers":[]'), "redis is cleared"),
    "a cluster's status": (on(WriteStatus, "RayCluster"), "suspension"),
    "a Warning about a cluster": (on(RecordEvent, "RayCluster"), "an invalid cluster"),
    "a job's finalizer": (on(Patch, "RayJob", text="rayjob-finalizer"), "a policy on success"),
    "a job's cluster": (on(Create, "RayJob", "RayCluster"), "a policy on success"),
    "a job's head Service": (on(Create, "RayJob", "Service"), "a policy on success"),
    "a submitter": (on(Create, "RayJob", "Job"), "a job with a token in K8sJobMode"),
    "a submission": (on(CallRay, operation="submit-job"), "a policy on success"),
    "a job's end": (entering("Complete"), "a policy on success"),
    "a job's suspension": (entering("Suspending"), "a job is suspended with no head"),
    "a job's failure": (on(MarkFailed), "a deadline stops a job in HTTPMode"),
    "a job's stop": (on(CallRay, operation="stop-job"), "a deadline stops a job in HTTPMode"),
    "a deleted job's stop": (on(CallRay, operation="stop-job"), "a deleted job is stopped in HTTPMode"),
    "a submitter's delete": (on(Delete, kind="Job"), "a deadline comes before the submitter"),
    "a job's release": (on(Patch, "RayJob", text='"finalizers":[]'), "a job deletes itself"),
    "a job's clean-up": (on(Delete, "RayJob", "RayCluster"), "a policy on failure"),
    "a job's own delete": (on(Delete, "RayJob", "RayJob"), "deletion rules"),
    "a job's workers' suspension": (on(Patch, "RayJob", "RayCluster"), "deletion rules"),
    "a Warning about a job": (on(RecordEvent, "RayJob"), "a selected cluster is missing"),
    "a job's wake-up": (on(Requeue, "RayJob", poll=False), "a long TTL"),
    "a job's poll": (on(Requeue, "RayJob", poll=True), "a policy on success"),
    "a service's finalizer": (on(Patch, "RayService", text="rayservice-finalizer"), "a service is scaled"),
    "a service's cluster": (on(Create, "RayService", "RayCluster"), "a service is scaled"),
    "a service's head Service": (on(Create, "RayService", name="head-svc"), "a service is scaled"),
    "a deployment": (on(CallRay, operation="deploy-serve"), "a service is scaled"),
    "a head's serve label": (on(Patch, "RayService", "Pod"), "a service is scaled"),
    "an edit of a running cluster": (on(Patch, "RayService", text="workerGroupSpecs"), "a service is scaled"),
    "a switch of traffic": (on(Patch, "RayService", name="serve-svc"), "upgrade: no fault"),
    "a switch of the head Service": (on(Patch, "RayService", name="head-svc"), "upgrade: no fault"),
    "an old cluster's delete": (on(Delete, "RayService", "RayCluster"), "upgrade: no fault"),
    "a suspended Service's delete": (on(Delete, "RayService", "Service"), "a service is resumed"),
    "a service's release": (on(Patch, "RayService", text='"finalizers":[]'), "deleted service: Ray forgets"),
    "a service's status": (on(WriteStatus, "RayService"), "a service is scaled"),
    "a Warning about a service": (on(RecordEvent, "RayService"), "an invalid service"),
    "a tick's job": (on(Create, "RayCronJob"), "cron: no fault"),
    "a tick's record": (on(WriteStatus, "RayCronJob"), "cron: no fault"),
}


def dropping(unwanted):
    return lambda snapshot: without(snapshot, unwanted)


def delaying(unwanted, delay=timedelta(seconds=100)):
    """It holds an effect back, from when it is first wanted. A wake-up comes that much later."""

    def planner(snapshot):
        result, (root, *_) = plan(snapshot), snapshot.roots
        held = [action for action in result.actions if unwanted(action)]
        rest = [action for action in result.actions if action not in held]
        if unwanted.verb is Requeue:
            return evolve(result, actions=[*rest, *(evolve(a, after=a.after + delay) for a in held)])
        custom = snapshot.memory.custom.thaw()
        if held:
            since = datetime.fromisoformat(custom.setdefault(str(root), snapshot.now.isoformat()))
            if snapshot.now < since + delay:
                wake = Requeue(root=root, after=since + delay - snapshot.now, reason="later")
                result = evolve(result, actions=[*rest, wake])
        return evolve(result, memory=evolve(result.memory, custom=Document.of(custom)))

    return planner


# Each field of a status, and words of an opening that sets it

STATUS_FIELDS = {
    "RayCluster": (
        "suspension",
        "state available_worker_replicas ready_worker_replicas desired_worker_replicas max_worker_replicas "
        "endpoints head conditions state_transition_times observed_generation",
    ),
    "RayJob": (
        "a policy on success",
        "job_status job_id dashboard_url ray_cluster_status start_time end_time ray_job_info succeeded",
    ),
    "RayService": (
        "a service is scaled",
        "service_status num_serve_endpoints conditions observed_generation",
    ),
}


def never_writing(kind, field):
    def planner(snapshot):
        result, actions = plan(snapshot), []
        for action in result.actions:
            if isinstance(action, WriteStatus) and action.root.kind == kind:
                action = evolve(
                    action, status=evolve(action.status, **{field: getattr(action.previous, field)})
                )
            actions += [action] * (not isinstance(action, WriteStatus) or action.status != action.previous)
        return evolve(result, actions=actions)

    return planner


UNWRITTEN = {
    f"{kind}.{field}": (never_writing(kind, field), words)
    for kind, (words, fields) in STATUS_FIELDS.items()
    for field in fields.split()
}

# Inputs: each of these creates no worker while its test of the snapshot holds


def _groups(snapshot):
    return [group for one in everything(snapshot, RayCluster) for group in one.spec.worker_group_specs]


def _asks_for(resource):
    return lambda s: any(resource in group.ray_container.resources.effective for group in _groups(s))


INPUTS = {
    "in office hours": lambda s: 9 <= s.now.hour < 18,
    "at three in the morning": lambda s: s.now.hour == 3,
    "at weekends": lambda s: s.now.weekday() > 4,
    "in December": lambda s: s.now.month == 12,
    "on a leap day": lambda s: (s.now.month, s.now.day) == (2, 29),
    "in kube-system": lambda s: s.roots[0].namespace == "kube-system",
    "with GPUs": _asks_for("nvidia.com/gpu"),
    "with TPUs": _asks_for("google.com/tpu"),
    "with neighbours": lambda s: len(everything(s, RayCluster)) > 1,
    "with a namesake": lambda s: len({c.meta.namespace for c in everything(s, RayCluster)}) > 1,
    "among other roots": lambda s: len(s.roots) > 1,
    "under a long name": lambda s: len(s.roots[0].name) > 40,
    "in a large group": lambda s: any(group.replicas > 200 for group in _groups(s)),
    "under another domain": lambda s: s.settings.cluster_domain != "cluster.local",
    "under random deletes": lambda s: s.settings.random_pod_delete,
}


def refusing_workers(when):
    def planner(snapshot):
        refuses = when(snapshot)
        return without(snapshot, lambda a: refuses and isinstance(a, CreatePod) and a.group != "headgroup")

    return planner


# Effects that happen, but wrongly


def changed(snapshot, kind, change):
    store = snapshot.objects
    for obj in store.all(kind):
        store = store.put(change(obj))
    return evolve(snapshot, objects=store)


def trusts_an_old_acceptance(snapshot):
    return plan(
        changed(snapshot, HTTP_ROUTE, lambda route: evolve(route, meta=evolve(route.meta, generation=1)))
    )


def _with_manifest(action, change):
    manifest = action.manifest.thaw()
    change(manifest)
    return evolve(action, manifest=Document.of(manifest))


@caught_by("writes-are-guarded", on="a policy on success")
def patches_blindly(snapshot):
    return rewritten(snapshot, Patch, lambda action: evolve(action, resource_version=""))


@caught_by("writes-are-guarded", on="long grace: no fault")
def deletes_by_name_alone(snapshot):
    return rewritten(snapshot, DeletePod, lambda action: evolve(action, uid=""))


@caught_by("grace-is-kept", on="long grace: no fault")
def forces_every_delete(snapshot):
    return rewritten(snapshot, DeletePod, lambda action: evolve(action, grace_seconds=0))


@caught_by("made-as-specified", on="companions")
def strips_resources(snapshot):
    def stripped(pod):
        pod["spec"]["containers"][0].pop("resources", None)

    return rewritten(snapshot, CreatePod, lambda action: _with_manifest(action, stripped))


@caught_by("made-as-specified", on="a job with a token in HTTPMode")
def calls_ray_without_its_token(snapshot):
    return rewritten(snapshot, CallRay, lambda action: evolve(action, token_secret=""))


@caught_by("writes-are-told", on="suspension")
def creates_pods_in_silence(snapshot):
    return rewritten(snapshot, CreatePod, lambda action: evolve(action, noun=""))


@caught_by("trouble-is-told", on="an invalid job")
def records_no_event(snapshot):
    return without(snapshot, lambda action: isinstance(action, RecordEvent))


@caught_by("nothing-is-late", on="a long deletion delay")
def oversleeps(snapshot):
    return rewritten(
        snapshot, Requeue, lambda action: evolve(action, after=action.after + timedelta(seconds=50))
    )


@caught_by("status-keeps-up", on="long grace: no fault")
def reports_only_whole_clusters(snapshot):
    def partial(action):
        status = action.status
        return action.root.kind == "RayCluster" and status.desired_worker_replicas == 1

    return without(snapshot, lambda action: isinstance(action, WriteStatus) and partial(action))


@caught_by("one-head-under-any-lag", on="a head is late in the cache")
def renames_a_head_that_it_tries_again(snapshot):
    def renamed(action):
        return evolve(action, name=f"{action.name}-{snapshot.now:%M%S}") if action.index is None else action

    return rewritten(snapshot, CreatePod, renamed)


@caught_by("replacements-wait", on="an index is handed over")
def replaces_a_pod_in_its_grace_period(snapshot):
    def overdue(pod):
        return evolve(pod, deletion_timestamp=snapshot.now - timedelta(minutes=1)) if pod.terminating else pod

    return plan(altered(snapshot, Pod, overdue))


def _without_notes(snapshot):
    memory = snapshot.memory
    for uid, entry in snapshot.memory.roots.items():
        memory = memory.updated(uid, evolve(entry, notes=FrozenMap()))
    return evolve(snapshot, memory=memory)


@caught_by("replacements-wait", on="pods keep dying")
def forgets_that_pods_keep_dying(snapshot):
    return plan(_without_notes(snapshot))


@caught_by("redis-is-cleared", on="redis is cleared")
def clears_redis_under_a_running_head(snapshot):
    return plan(altered(snapshot, Pod, lambda pod: None if pod.terminating else pod))


@caught_by("redis-is-cleared", on="redis is shared")
def clears_the_keys_of_another_cluster(snapshot):
    ours = {root.name for root in snapshot.roots}
    return plan(altered(snapshot, RayCluster, lambda cluster: cluster if cluster.name in ours else None))


@caught_by("attempts-never-overlap", on="a job is retried")
def retries_over_the_last_attempts_pods(snapshot):
    planning_a_job = snapshot.roots[0].kind == "RayJob"
    return plan(altered(snapshot, Pod, lambda pod: None if planning_a_job and pod.terminating else pod))


@caught_by("finalizers-guard", on="a stop is repeated")
def lets_a_job_go_before_ray_has_answered(snapshot):
    return rewritten(snapshot, Patch, lambda action: evolve(action, needs=()))


@caught_by("no-object-deleted-unasked", on="a policy on success")
def deletes_the_cluster_whatever_the_result(snapshot):
    def swapped(job):
        strategy = job.spec.deletion_strategy
        either = strategy and strategy.on_failure and evolve(strategy, on_success=strategy.on_failure)
        return evolve(job, spec=evolve(job.spec, deletion_strategy=either or strategy))

    return plan(altered(snapshot, RayJob, swapped))


@caught_by("nothing-is-late", "every-wait-ends", "status-keeps-up", on="many clusters")
def plans_only_the_first_root(snapshot):
    return plan(snapshot.only(*snapshot.roots[:1]))


@caught_by("no-upgrade-unasked", on="no zero downtime")
def upgrades_whatever_the_settings(snapshot):
    return plan(evolve(snapshot, settings=evolve(snapshot.settings, zero_downtime=True)))


@caught_by("ticks-are-on-time", on="cron: in a time zone")
def sleeps_through_a_distant_tick(snapshot):
    wakes = on(Requeue, "RayCronJob")
    return without(snapshot, lambda action: wakes(action) and action.after > timedelta(minutes=5))


@caught_by("retries-slow-down", on="a large group is refused")
def creates_on_after_a_refusal(snapshot):
    return rewritten(snapshot, CreatePod, lambda action: evolve(action, needs=()))
