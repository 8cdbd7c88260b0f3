"""Deleting a fault-tolerant cluster: its finalizer holds until Redis is cleared, or time runs out.

Clearing cannot be undone, so every doubt about whose keys they are leaves them.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from ..._codec.kubernetes import JOB
from ..._codec.scalars import moment
from ...engine.draft import Draft
from ...engine.wording import duration
from ...engine.writer import delete_pod_step
from ...model import DeletionCause, InputError, Job, Pod, RayCluster
from ...model._meta import holds
from ...model.ray import keys
from .. import names
from ..cluster.census import Census, group_of, may_use
from .redis_job import NODE_TYPE, cleanup_job
from .redis_storage import Storage, by_spec, other_holders, recorded, used_by

FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"


def record(draft: Draft[RayCluster], storage: Storage) -> None:
    if recorded(draft.root.meta) != storage:
        reason = "record which keys of Redis its head uses, so that only those are cleared"
        draft.annotate(draft.root, {keys.REDIS_USED: storage.text}, reason, "record the storage of")


def clean_up(draft: Draft[RayCluster]) -> str | None:
    """Returns why the cluster may go, once it may."""
    cluster, census = draft.root, Census(draft.objects, draft.root)
    if "orphan" in cluster.meta.finalizers or any(not pod.owner_uid for pod in census.live):
        return "the delete leaves the pods running, and so their keys in Redis too"
    if cluster.spec.embedded_storage is not None:  # the spec no longer says how to log in to Redis
        if (earlier := recorded(cluster.meta)) and earlier.env:
            draft.report("warning", "SkippedRedisCleanup", f"the backend is now rocksdb. {_left(earlier)}")
        return "the cluster keeps its state on a claim"
    jobs = [
        job
        for job in draft.objects.labelled(Job, draft.namespace, keys.CLUSTER, cluster.name)
        if job.meta.labels.get(keys.NODE_TYPE) == NODE_TYPE and may_use(cluster, job)
    ]
    storage = _last_used(draft, census)
    for pod in census.live:
        reason = "Ray must stop before its data is cleared from Redis"
        draft.delete_pod(pod, reason, DeletionCause.UNWANTED, group=group_of(pod))
    if jobs and (verdict := _verdict(draft, jobs[0], storage)):
        return verdict
    # A head that was just created may yet appear, and so may our record of the last one.
    in_doubt = draft.ref in draft.unmet or any(
        unmet.verb == "create" and unmet.target.kind == "Pod" for unmet in draft.unmet.values()
    )
    if not in_doubt and (why := _nothing_to_clear(draft, storage)):
        return why
    began, timeout = _began(draft, census), _timeout(cluster)
    if began and draft.due(began, timeout, "the Redis cleanup has yet to finish"):
        draft.report(
            "warning", "ForceDeletedStuckCluster", f"gave up after {duration(timeout)}. {_left(storage)}"
        )
        return "the cleanup has timed out"
    if heads := census.unfinished_heads:
        draft.wait(heads[0].ref, "delete", "Redis is cleared once the head has gone")
    elif "foregroundDeletion" in cluster.meta.finalizers:
        draft.wait(
            draft.ref, "delete", "until its other objects have gone, a cleanup Job would be deleted too"
        )
    elif not (jobs or in_doubt):
        build = partial(cleanup_job, draft.snapshot, cluster, storage)
        reason = "clear the cluster's data from Redis"
        draft.keep(JOB, names.cleanup_job(cluster), build, reason, noun="RedisCleanupJob")
    return None


def _last_used(draft: Draft[RayCluster], census: Census) -> Storage:
    """A cluster that had lost its head before we took it over has only its spec to tell."""
    if heads := census.all_heads:
        record(draft, storage := used_by(heads[0]))
        return storage
    return recorded(draft.root.meta) or by_spec(draft.root)


def _left(storage: Storage) -> str:
    return f"Redis may still hold the keys of storage namespace {storage.namespace}"


def _verdict(draft: Draft[RayCluster], job: Job, storage: Storage) -> str | None:
    if holds(job.conditions, "Complete"):
        return "Redis has been cleared"
    if holds(job.conditions, "Failed") or holds(job.conditions, "FailureTarget"):
        draft.report("warning", "RedisCleanupFailed", f"Job {job.name} failed. {_left(storage)}")
        return "the cleanup has failed"
    return None


def _nothing_to_clear(draft: Draft[RayCluster], storage: Storage) -> str | None:
    if not storage.env:
        return "no head has kept anything in Redis"
    for other in other_holders(draft.objects, draft.root, storage):
        if other.deletion_timestamp is None or "orphan" in other.finalizers:  # its head runs on
            reason = f"RayCluster {other.namespace}/{other.name} uses storage namespace {storage.namespace}"
            draft.announce("SkippedRedisCleanup", f"{reason}, so it is not cleared")
            return reason
    return None


def _timeout(cluster: RayCluster) -> timedelta:
    text = cluster.meta.annotations.get("ray.io/gcs-ft-deletion-timeout", "")
    return timedelta(seconds=(text.isdecimal() and len(text) < 10 and int(text)) or 300)


def _began(draft: Draft[RayCluster], census: Census) -> datetime | None:
    """When nothing was left to wait for in good time. It is stored, so that a restart does not extend it."""
    stored = draft.root.meta.annotations.get(keys.CLEANUP_BEGAN)
    with suppress(InputError):
        return moment(stored)
    if keys.CLEANUP_BEGAN not in draft.notes:
        everything = "foregroundDeletion" in draft.root.meta.finalizers
        pods = [*census.live, *census.terminating] if everything else census.unfinished_heads
        ends = [_grace_ends(draft, pod) for pod in pods]
        if None in ends:
            return None
        began = max(filter(None, ends), default=draft.now)
        if began > draft.now:
            draft.wake_at(began, "the head's grace period ends")
            return None
        draft.notes[keys.CLEANUP_BEGAN] = began.isoformat()
    text = draft.notes[keys.CLEANUP_BEGAN]
    draft.annotate(
        draft.root, {keys.CLEANUP_BEGAN: text}, "the cleanup's timeout starts", "time the cleanup of"
    )
    return moment(text)


def _grace_ends(draft: Draft[RayCluster], pod: Pod) -> datetime | None:
    """None until it is deleted. A pod whose delete is refused gets no grace."""
    if pod.deletion_timestamp is None:
        refusal = draft.last_failure(delete_pod_step(pod))
        return refusal.since if refusal else None
    grace = timedelta(seconds=pod.grace_seconds)
    return draft.by_our_clock(pod.deletion_timestamp - grace, foreign=True) + grace
