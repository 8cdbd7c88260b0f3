"""Planners broken on purpose. Each wraps `plan`, and alters its snapshot or its actions."""

from datetime import timedelta

from attrs import evolve

from kuberay_core import (
    CallRay,
    Create,
    CreatePod,
    Delete,
    DeletePod,
    MarkFailed,
    Memory,
    Patch,
    Ref,
    Requeue,
    WriteStatus,
    plan,
    pod_sets,
)
from kuberay_core.model import (
    Document,
    FrozenMap,
    Job,
    NotFound,
    Pod,
    RayCluster,
    RayJob,
    RayService,
    ServeInfo,
)

BROKEN = {}


def caught_by(*invariants, on):
    """`on` is from the description of an opening that catches it."""

    def register(planner):
        BROKEN[planner.__name__] = planner, invariants, on
        return planner

    return register


def everything(snapshot, kind):
    return [obj for ref in snapshot.objects.refs() if isinstance(obj := snapshot.objects.peek(ref), kind)]


def altered(snapshot, kind, change):
    """`change` returns the object to plan on, or None to hide it."""
    store = snapshot.objects
    for obj in everything(snapshot, kind):
        store = store.remove(obj.ref) if (new := change(obj)) is None else store.put(new)
    return evolve(snapshot, objects=store)


def with_expectations(snapshot, change):
    memory = snapshot.memory
    for uid, entry in snapshot.memory.roots.items():
        memory = memory.updated(
            uid, evolve(entry, expectations=tuple(filter(None, map(change, entry.expectations))))
        )
    return evolve(snapshot, memory=memory)


def without(snapshot, unwanted):
    result = plan(snapshot)
    return evolve(result, actions=[action for action in result.actions if not unwanted(action)])


def rewritten(snapshot, kind, change):
    result = plan(snapshot)
    return evolve(result, actions=[change(a) if isinstance(a, kind) else a for a in result.actions])


def also_deleting(snapshot, doomed):
    result = plan(snapshot)
    extra = [
        DeletePod(root=root, name=pod.name, uid=pod.uid, group=pod.group, reason="it should go")
        for root in snapshot.roots
        for pod in everything(snapshot, Pod)
        if pod.cluster == root.name and doomed(pod)
    ]
    return evolve(result, actions=[*result.actions, *extra])


def with_groups(cluster, **changes):
    groups = tuple(evolve(group, **changes) for group in cluster.spec.worker_group_specs)
    return evolve(cluster, spec=evolve(cluster.spec, worker_group_specs=groups))


# Clusters


@caught_by("stuck-pod-never-freezes-scaling", on="long grace: the node of a worker")
def no_delete_timeout(snapshot):
    return plan(
        with_expectations(snapshot, lambda e: evolve(e, since=snapshot.now) if e.verb == "delete" else e)
    )


@caught_by("no-second-delete", on="long lag")
def timeout_before_deletion_began(snapshot):
    expired = snapshot.now - timedelta(seconds=30)
    return plan(
        with_expectations(snapshot, lambda e: None if e.verb == "delete" and e.since <= expired else e)
    )


@caught_by("no-second-delete", on="long grace: a worker gets a finalizer")
def terminating_pods_deleted_again(snapshot):
    return also_deleting(snapshot, lambda pod: pod.terminating and pod.finished)


@caught_by("indices-never-reused", on="long grace: a worker gets a finalizer")
def terminating_pods_index_reused(snapshot):
    return plan(altered(snapshot, Pod, lambda pod: evolve(pod, index=None) if pod.terminating else pod))


@caught_by("stuck-pod-never-freezes-scaling", on="long grace: the node of a worker")
def grace_period_counted_twice(snapshot):
    """It replaces a terminating pod only once a second grace period has passed."""
    pods = [pod for pod in everything(snapshot, Pod) if pod.terminating]
    ends = [pod.deletion_timestamp + timedelta(seconds=pod.grace_seconds) for pod in pods]
    if max(ends, default=snapshot.now) <= snapshot.now:
        return plan(snapshot)
    result = without(snapshot, lambda action: isinstance(action, CreatePod))
    wake = [Requeue(root=root, after=max(ends) - snapshot.now, reason="wait") for root in snapshot.roots]
    return evolve(result, actions=[*result.actions, *wake])


@caught_by("indices-never-reused", "no-pod-too-many", "no-second-delete", on="long grace: the Pod cache")
def no_expectations(snapshot):
    return plan(evolve(snapshot, memory=Memory()))


@caught_by("stuck-pod-never-freezes-scaling", on="a pod is stuck under lag")
def terminating_pods_hold_up_creates(snapshot):
    leaving = {(pod.cluster, pod.group) for pod in everything(snapshot, Pod) if pod.terminating}
    return without(snapshot, lambda a: isinstance(a, CreatePod) and (a.root.name, a.group) in leaving)


@caught_by("no-pod-too-many", on="long grace: the head is evicted")
def second_head_beside_a_terminating_one(snapshot):
    return plan(
        altered(snapshot, Pod, lambda pod: None if pod.terminating and pod.node_type == "head" else pod)
    )


@caught_by("earlier-head-goes-first", on="an earlier head lingers")
def overlooks_the_pods_of_an_earlier_cluster(snapshot):
    owners = {"", *(cluster.meta.uid for cluster in everything(snapshot, RayCluster))}
    return plan(altered(snapshot, Pod, lambda pod: pod if pod.owner_uid in owners else None))


@caught_by("every-wait-ends", on="groups come and go")
def never_deletes_a_pod(snapshot):
    return without(snapshot, lambda action: isinstance(action, DeletePod))


@caught_by(
    "every-wait-ends",
    "stuck-pod-never-freezes-scaling",
    "status-tells-the-truth",
    "nothing-is-late",
    on="a long TTL",
)
def never_requeues(snapshot):
    return without(snapshot, lambda action: isinstance(action, Requeue))


@caught_by("no-pod-deleted-unasked", on="long grace: Ray exits")
def deletes_unready_workers(snapshot):
    return also_deleting(
        snapshot, lambda pod: pod.phase == "Running" and not pod.ready and not pod.terminating
    )


@caught_by(
    "no-pod-deleted-unasked",
    "every-wait-ends",
    "stuck-pod-never-freezes-scaling",
    "status-tells-the-truth",
    "nothing-is-late",
    "status-keeps-up",
    on="bounded",
)
def adopts_foreign_pods(snapshot):
    return plan(
        altered(snapshot, Pod, lambda pod: evolve(pod, owner_uid="") if pod.owner_uid == "other" else pod)
    )


@caught_by("no-pod-too-many", on="bounded")
def ignores_max_replicas(snapshot):
    return plan(altered(snapshot, RayCluster, lambda cluster: with_groups(cluster, max_replicas=100)))


@caught_by("no-pod-deleted-unasked", on="autoscaled: no fault")
def picks_victims_under_autoscaling(snapshot):
    def unnamed(cluster):
        groups = cluster.spec.worker_group_specs
        return (
            with_groups(cluster, replicas=0, min_replicas=0)
            if any(g.scale_strategy.workers_to_delete for g in groups)
            else cluster
        )

    eager = evolve(snapshot.settings, random_pod_delete=True)
    return plan(evolve(altered(snapshot, RayCluster, unnamed), settings=eager))


@caught_by("no-pod-deleted-unasked", on="suspension")
def create_delete_loop(snapshot):
    """It takes every worker for a dead one."""
    return plan(
        altered(snapshot, Pod, lambda pod: evolve(pod, ray_ended=True) if pod.node_type == "worker" else pod)
    )


@caught_by("settled-world-is-silent", on="suspension")
def rewrites_status_on_every_pass(snapshot):
    return plan(
        altered(snapshot, RayCluster, lambda c: evolve(c, status=evolve(c.status, observed_generation=0)))
    )


@caught_by("planner-does-not-raise", on="suspension")
def raises_on_a_terminating_pod(snapshot):
    assert not any(pod.terminating for pod in everything(snapshot, Pod))
    return plan(snapshot)


# Jobs


@caught_by("every-wait-ends", on="sidecar job, early: workers cannot pull their image for 1m, and")
def sidecar_ignored_while_initializing(snapshot):
    def early(action):
        return action.previous.job_deployment_status == "Initializing" and action.cause == "SubmissionFailed"

    return without(snapshot, lambda action: isinstance(action, MarkFailed) and early(action))


@caught_by("one-run-per-attempt", on="http job: Ray forgets")
def resubmits_a_forgotten_job(snapshot):
    if any(isinstance(answer, NotFound) for answer in snapshot.answers.values()):
        snapshot = altered(
            snapshot, RayJob, lambda job: evolve(job, status=evolve(job.status, job_status=""))
        )
    return plan(snapshot)


@caught_by("job-verdicts-true", on="a policy on success")
def never_submits_a_job(snapshot):
    return without(snapshot, lambda action: getattr(action, "operation", "") == "submit-job")


@caught_by("every-wait-ends", "stuck-pod-never-freezes-scaling", on="companions are refused")
def gives_the_autoscaler_no_role(snapshot):
    return without(snapshot, lambda action: action.step.startswith("create Role "))


@caught_by("job-verdicts-true", on="a policy on failure")
def calls_a_failed_job_complete(snapshot):
    return rewritten(
        snapshot, MarkFailed, lambda a: evolve(a, status=evolve(a.status, job_deployment_status="Complete"))
    )


@caught_by("job-verdicts-true", on="submitted job: the running or next")
def believes_a_failed_submitter(snapshot):
    failed = any(c.type == "Failed" for job in everything(snapshot, Job) for c in job.conditions)
    answers = {question: NotFound() for question in snapshot.answers if failed and question.topic == "job"}
    return plan(evolve(snapshot, answers={**snapshot.answers, **answers}))


@caught_by("no-object-deleted-unasked", on="a long TTL")
def ignores_the_ttl(snapshot):
    return plan(
        altered(
            snapshot, RayJob, lambda job: evolve(job, spec=evolve(job.spec, ttl_seconds_after_finished=0))
        )
    )


@caught_by("every-wait-ends", "settled-world-is-silent", on="a job deletes itself")
def never_releases_a_finalizer(snapshot):
    return without(snapshot, lambda action: isinstance(action, Patch) and action.step.startswith("release"))


# Services


@caught_by("no-cluster-deleted-early", on="upgrade: no fault")
def deletion_delay_ignored(snapshot):
    def at_once(service):
        return evolve(service, spec=evolve(service.spec, ray_cluster_deletion_delay_seconds=0))

    return plan(altered(snapshot, RayService, at_once))


@caught_by("traffic-to-serving-cluster", on="upgrade: no fault")
def switches_before_serve_runs(snapshot):
    def hopeful(answer):
        if not isinstance(answer, ServeInfo):
            return answer
        apps = {name: evolve(app, status="RUNNING") for name, app in answer.applications.items()}
        return ServeInfo(applications=FrozenMap(apps))

    return plan(evolve(snapshot, answers={question: hopeful(a) for question, a in snapshot.answers.items()}))


@caught_by("every-wait-ends", on="upgrade: the reply")
def never_deletes_an_old_cluster(snapshot):
    return without(
        snapshot, lambda action: isinstance(action, Delete) and "no longer serves" in action.reason
    )


@caught_by("every-wait-ends", on="new Serve config")
def never_updates_the_serve_config(snapshot):
    running = any(isinstance(a, ServeInfo) and a.applications for a in snapshot.answers.values())
    services = everything(snapshot, RayService)
    stale = running and not any(s.status.pending_service_status.ray_cluster_name for s in services)
    return without(snapshot, lambda action: stale and isinstance(action, CallRay))


@caught_by("every-wait-ends", "status-tells-the-truth", on="a service is scaled")
def never_creates_a_serve_service(snapshot):
    return without(snapshot, lambda action: isinstance(action, Create) and "serve-svc" in action.target.name)


@caught_by("status-tells-the-truth", on="long grace: the Pod cache")
def stops_writing_status_once_ready(snapshot):
    return without(
        snapshot, lambda a: isinstance(a, WriteStatus) and getattr(a.previous, "state", "") == "ready"
    )


# Any kind, and cron jobs


@caught_by("retries-slow-down", on="refused create")
def forgets_its_back_off(snapshot):
    memory = snapshot.memory
    for uid, entry in snapshot.memory.roots.items():
        memory = memory.updated(uid, evolve(entry, backoffs=()))
    return plan(evolve(snapshot, memory=memory))


@caught_by("nothing-leaks", on="redis is left alone")
def creates_a_secret_without_an_owner(snapshot):
    result, stray = plan(snapshot), Ref("Secret", "default", "stray")
    first = [a for a in result.actions if isinstance(a, CreatePod) and not snapshot.objects.peek(stray)][:1]
    manifest = Document.of({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": stray.name}})
    extra = [Create(root=action.root, target=stray, manifest=manifest, reason="") for action in first]
    return evolve(result, actions=[*result.actions, *extra])


@caught_by("nothing-created-twice", on="a Service is late in the cache")
def names_a_service_after_the_time(snapshot):
    def renamed(action):
        if action.target.kind != "Service" or action.root.kind != "RayCluster":
            return action
        manifest = action.manifest.thaw()
        manifest["metadata"]["name"] += f"-{snapshot.now:%M%S%f}"
        target = action.target._replace(name=manifest["metadata"]["name"])
        return evolve(action, target=target, manifest=Document.of(manifest))

    lagging = any(e.target.kind == "Service" for r in snapshot.memory.roots.values() for e in r.expectations)
    forgetful = with_expectations(snapshot, lambda e: None if e.target.kind == "Service" else e)
    return rewritten(forgetful, Create, renamed) if lagging else plan(snapshot)


@caught_by("one-job-per-tick", on="cron: RayCronJob status")
def lets_a_run_go_before_its_tick_is_recorded(snapshot):
    def anonymous(job):
        return evolve(job, meta=evolve(job.meta, annotations=FrozenMap()))

    return plan(altered(snapshot, RayJob, lambda job: anonymous(job) if job.owner_uid else job))


@caught_by("ticks-go-on", on="cron: no fault")
def never_ticks(snapshot):
    return without(snapshot, lambda action: action.root.kind == "RayCronJob" and type(action) is not Requeue)


@caught_by("status-never-runs-ahead", on="cron: no fault")
def records_a_tick_without_its_job(snapshot):
    return without(snapshot, lambda action: isinstance(action, Create) and action.root.kind == "RayCronJob")


# Pod sets


@caught_by("pod-sets-cover-pods", on="below its minimum")
def pod_sets_ignore_min_replicas(snapshot):
    return pod_sets(altered(snapshot, RayCluster, lambda cluster: with_groups(cluster, min_replicas=0)))


@caught_by("pod-sets-cover-pods", on="multi-host: no fault")
def pod_sets_ignore_num_of_hosts(snapshot):
    return pod_sets(altered(snapshot, RayCluster, lambda cluster: with_groups(cluster, num_of_hosts=1)))
