"""What is deleted once a RayJob has finished. The three ways to ask for it become one list of rules."""

from datetime import timedelta

from ...engine.draft import Draft
from ...model import RayCluster, RayJob
from .deadlines import due
from .validation import POLICIES


def _rules(draft: Draft[RayJob]) -> list[tuple[str, int]]:
    """Each policy that applies to how the job ended, with its delay in seconds."""
    spec, status = draft.root.spec, draft.root.status
    strategy, ttl = spec.deletion_strategy, spec.ttl_seconds_after_finished
    if strategy is None:
        policy = "DeleteSelf" if draft.settings.delete_job_after_finish else "DeleteCluster"
        return [(policy, ttl)] if spec.shutdown_after_job_finishes else []
    if legacy := {"SUCCEEDED": strategy.on_success, "FAILED": strategy.on_failure}.get(status.job_status):
        return [(legacy.policy, ttl)]
    return [
        (rule.policy, rule.condition.ttl_seconds)
        for rule in strategy.deletion_rules
        if rule.condition.job_status in ("", status.job_status)
        and rule.condition.job_deployment_status in ("", status.job_deployment_status)
    ]


def plan_cleanup(draft: Draft[RayJob], cluster: RayCluster | None) -> None:
    """`cluster` is the job's own, if it has one."""
    job = draft.root
    if job.spec.cluster_selector and cluster is None:
        return
    live = cluster if cluster and not cluster.terminating else None
    undone = {
        "DeleteSelf": True,
        "DeleteCluster": live is not None,
        "DeleteWorkers": live is not None
        and not all(group.suspend for group in live.spec.worker_group_specs),
    }
    ripe = [
        policy
        for policy, seconds in _rules(draft)
        if undone.get(policy)
        and due(draft, job.status.end_time or job.meta.created, timedelta(seconds=seconds), f"{policy} runs")
    ]
    if not ripe:
        return
    policy = max(ripe, key=POLICIES.index)
    reason = f"the job is {job.status.job_deployment_status}, and {policy} is due"
    if policy == "DeleteSelf":
        draft.delete(job, reason)
    elif live and policy == "DeleteCluster":
        draft.delete(live, reason)
    elif live:
        groups = [{**group, "suspend": True} for group in live.spec.document.thaw()["workerGroupSpecs"]]
        draft.patch(
            live, {"spec": {"workerGroupSpecs": groups}}, reason, "suspend the workers of", noun="RayCluster"
        )
