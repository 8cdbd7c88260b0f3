"""Deleting a fault-tolerant cluster: its finalizer holds until Redis is cleared, or time runs out."""

from datetime import datetime, timedelta

from ..._codec.kubernetes import JOB
from ...engine.draft import Draft
from ...engine.wording import duration
from ...model import Job, RayCluster
from ...model._frozen import Json
from ...model._meta import holds
from ...model.ray import keys
from .. import names
from ..cluster.census import Census, may_use
from ..cluster.pod_actions import ANY_POD, delete_pods
from ..cluster.validation import cluster_problem
from ..pods.builder import group_pod
from . import redis

_POLL = timedelta(seconds=2)


def wants_cleanup(draft: Draft[RayCluster]) -> bool:
    return draft.settings.redis_cleanup and draft.root.fault_tolerant


def _timeout(cluster: RayCluster) -> timedelta:
    text = cluster.meta.annotations.get("ray.io/gcs-ft-deletion-timeout", "")
    return timedelta(seconds=(text.isdecimal() and len(text) < 10 and int(text)) or 300)


def plan_deletion(draft: Draft[RayCluster], census: Census, began: datetime) -> None:
    cluster = draft.root
    if not draft.has_finalizer:
        return
    if not wants_cleanup(draft) or cluster_problem(cluster):
        draft.release_finalizer("no Redis cleanup can run")
        return
    delete_pods(draft, census.live, "Ray must stop before its data is cleared from Redis", ANY_POD)
    deadline = began + _timeout(cluster)
    leftovers = f"Redis may still hold the keys of storage namespace {redis.storage_namespace(cluster)}"
    labelled = draft.objects.labelled(Job, draft.namespace, keys.CLUSTER, cluster.name)
    jobs = [
        job
        for job in labelled
        if job.meta.labels.get(keys.NODE_TYPE) == "redis-cleanup" and may_use(cluster, job)
    ]
    if draft.now >= deadline:
        draft.report(
            "warning", "ForceDeletedStuckCluster", f"gave up after {duration(_timeout(cluster))}. {leftovers}"
        )
        draft.release_finalizer("the cleanup has timed out")
    elif heads := census.unfinished_heads:
        draft.wait(
            heads[0].ref, "delete", "Redis is cleared once the head has gone", since=began, until=deadline
        )
    elif jobs and holds(jobs[0].conditions, "Complete"):
        draft.release_finalizer("Redis has been cleared")
    elif jobs and (holds(jobs[0].conditions, "Failed") or holds(jobs[0].conditions, "FailureTarget")):
        draft.report("warning", "RedisCleanupFailed", f"Job {jobs[0].name} failed. {leftovers}")
        draft.release_finalizer("the cleanup has failed")
    else:
        if not jobs and not draft.expects_any("create"):  # a head that was just created may yet appear

            def build() -> Json:
                head = group_pod(cluster, cluster.spec.head_group_spec, draft.settings, {})
                return redis.cleanup_job(cluster, head, draft.settings)

            reason = "clear the cluster's data from Redis"
            draft.keep(JOB, names.cleanup_job(cluster), build, reason, noun="RedisCleanupJob")
        draft.wait(draft.ref, "deadline", "the Redis cleanup has yet to finish", since=began, until=deadline)
        draft.poll(_POLL, "check on the Redis cleanup")
