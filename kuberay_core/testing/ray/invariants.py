"""The invariants of Ray's kinds, and what their suites let a settled root fall short by."""

from .._invariant import Invariant
from . import contents, endings, notices, owners, pod_sets, pods, status

_STALE_SPEC = "a spec counts for as long as the controller's cache may still hold it"
_UNHINDERED = "nothing has hindered the controller"
_BY_IMAGE = "an upgrade is a change of image"

CLUSTER_EXEMPTIONS = (
    "a stuck head that may still be running is not replaced, and holds up a Recreate upgrade",
    "under `deterministic_head_name`, nor is one that has finished, since it holds the name",
    "a cluster that may not restart its head gets no pods once that head is lost",
    "with autoscaling, surplus workers stay until the autoscaler names them",
    "a multi-host replica is not replaced during its grace period",
)
JOB_EXEMPTIONS = ("a job with no deadline may wait for a stuck head, room, a selected cluster or a job ID",)
SERVICE_EXEMPTIONS = (
    "a service cannot repair or leave behind a cluster whose head is stuck, unless its spec changes",
    "a service may wait for room for its pods",
)

OF_CLUSTERS = (
    Invariant(
        name="no-pod-too-many",
        statement="No create leaves a group with more replicas than it wants, or a cluster with two heads.",
        judge=pods.no_pod_too_many,
        assumes=(_STALE_SPEC,),
        exemptions=("dead, terminating and named workers do not count", "a finished head does not count"),
    ),
    Invariant(
        name="no-pod-deleted-unasked",
        statement="No healthy pod is deleted unless its cluster's spec asks for it, and no foreign pod ever.",
        judge=pods.pods_go_only_when_asked,
        assumes=(_STALE_SPEC, _BY_IMAGE),
        exemptions=(
            "the healthy hosts of a broken multi-host replica go with it",
            "a worker whose use of TLS is not its head's",
        ),
    ),
    Invariant(
        name="no-second-delete",
        own_choice=True,
        statement="A pod is not deleted again by a controller that has seen, or been told, that it was.",
        judge=pods.no_second_delete,
        lag_under=None,
        exemptions=("a policy may force out, once, a pod that is already being deleted",),
    ),
    Invariant(
        name="one-head-under-any-lag",
        own_choice=True,
        statement="A cluster never gets a second live head, however late the cache shows the first.",
        judge=pods.one_head,
        lag_under=None,
    ),
    Invariant(
        name="earlier-head-goes-first",
        own_choice=True,
        statement="No head is created while that of a deleted cluster of the same name may still run.",
        judge=pods.namesakes_head_goes_first,
    ),
    Invariant(
        name="replacements-wait",
        own_choice=True,
        statement="A leaving replica has time to hand over its index, and pods that keep dying slow down.",
        judge=pods.replacements_wait,
        assumes=(_UNHINDERED, _STALE_SPEC),
    ),
    Invariant(
        name="made-as-specified",
        own_choice=True,
        statement="What is created, or sent to Ray, has all that the spec and settings give it.",
        judge=contents.made_as_specified,
        assumes=(_STALE_SPEC,),
        exemptions=(
            "anything may be added",
            "of the pods that one pass makes for a group, the first and the last are compared with the spec",
            "an incremental upgrade leaves `replicas` to the autoscaler",
            "a child cluster's suspension, idle termination and storage namespace",
            "a stop that is sent to a cluster which has gone has no token",
        ),
    ),
    Invariant(
        name="redis-is-cleared",
        own_choice=True,
        statement="A deleted cluster's keys are cleared between its head's end and its own.",
        judge=endings.redis_is_cleared,
        exemptions=("keys that another cluster uses must stay", "it may give up after 5 minutes"),
    ),
    Invariant(
        name="writes-are-told",
        own_choice=True,
        statement="Pods that are created, deleted or refused have an Event, and refused ones a condition.",
        judge=notices.writes_are_told,
        assumes=("nothing but a quota has hindered the controller",),
    ),
    Invariant(
        name="trouble-is-told",
        own_choice=True,
        statement="An invalid spec or a missing cluster has a Warning Event; the first, a status too.",
        judge=notices.trouble_is_told,
        when="resting",
    ),
    Invariant(
        name="status-keeps-up",
        own_choice=True,
        statement="A status is true again within 15 s of the next poll.",
        judge=status.status_keeps_up,
        when="resting",
    ),
    Invariant(
        name="status-never-runs-ahead",
        own_choice=True,
        statement="A status tells only of a real submitter, traffic switch, tick's job, transition or time.",
        judge=status.status_never_runs_ahead,
        assumes=(_UNHINDERED,),
    ),
    Invariant(
        name="status-tells-the-truth",
        own_choice=True,
        statement="The counts, addresses, states and conditions in a settled status are the true ones.",
        judge=status.status_is_true,
        when="settled",
        exemptions=("a cluster that is `ready` stays so without workers, and while its head runs unready",),
    ),
    Invariant(
        name="pod-sets-cover-pods",
        own_choice=True,
        statement="Each pod set counts at least the pods that its group has and asks for.",
        judge=pod_sets.pod_sets_cover_pods,
        when="settled",
        exemptions=(
            "pods beyond what the resource's own spec asks for, which the autoscaler added or keeps",
        ),
    ),
)

OF_JOBS = (
    Invariant(
        name="no-object-deleted-unasked",
        statement="A RayJob's objects go only on suspension, retry, deletion or TTL; its Job, on failure.",
        judge=owners.objects_go_only_when_asked,
    ),
    Invariant(
        name="one-run-per-attempt",
        own_choice=True,
        statement="A RayJob's entrypoint runs at most once in each attempt.",
        judge=owners.one_run_for_each_attempt,
        exemptions=(
            "a run of which others destroyed all trace before the controller had 5 undisturbed seconds",
            "a sidecar that the kubelet restarts submits a job that Ray has forgotten, which is then stopped",
        ),
    ),
    Invariant(
        name="job-verdicts-true",
        own_choice=True,
        statement="A RayJob completes only if Ray finished it, and fails only for cause, after its retries.",
        judge=owners.job_verdicts_are_true,
        exemptions=("`activeDeadlineSeconds` and the status-check timeout allow no retry",),
    ),
    Invariant(
        name="attempts-never-overlap",
        own_choice=True,
        statement="A RayJob's next attempt waits until the last one's pods are gone, finished or stuck.",
        judge=endings.attempts_never_overlap,
        assumes=(_UNHINDERED,),
    ),
    Invariant(
        name="finalizers-guard",
        own_choice=True,
        statement="A job or service gets its finalizer first, another's stays, and a deleted job is stopped.",
        judge=endings.finalizers_guard,
        exemptions=("a job on a cluster of its own goes with it", "it may give up after 5 minutes"),
    ),
)

OF_SERVICES = (
    Invariant(
        name="traffic-to-serving-cluster",
        statement="A serve Service is pointed only at a cluster whose applications are running.",
        judge=owners.traffic_goes_to_a_serving_cluster,
        exemptions=(
            "with no old cluster there is no traffic to lose, so the new one needs no ready pod",
            "the clusters of an HTTPRoute, which `weight-to-serving-cluster` judges",
        ),
    ),
    Invariant(
        name="no-upgrade-unasked",
        own_choice=True,
        statement="With upgrades turned off, a RayService prepares no cluster beside its active one.",
        judge=owners.upgrades_are_asked_for,
        assumes=(_UNHINDERED,),
    ),
    Invariant(
        name="no-cluster-deleted-early",
        statement="A RayService's cluster is not deleted while it is selected, or before its delay ends.",
        judge=owners.no_cluster_goes_early,
        assumes=("the delay is not raised after the switch",),
        exemptions=("suspending or deleting the RayService deletes its clusters at once",),
    ),
)
