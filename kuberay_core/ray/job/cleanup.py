"""What is deleted once a RayJob has finished. The three ways to ask for it become one list of rules."""

from datetime import timedelta

from ...engine.draft import Draft
from ...model import RayCluster, RayJob
from ...model.ray.job import DeletionStrategy
from ...model.ray.job_words import POLICIES, Policy, RayStatus, State
from .outcome import recorded_end

Rule = tuple[str, int]  # a policy, and its delay in seconds


def _rules(draft: Draft[RayJob], *, ours: bool) -> list[Rule]:
    """The rules that apply to how the job ended.

    Where KubeRay would delete nothing, only an end that is `ours` counts: whoever has kept an older job's
    cluster until now must not lose it to a takeover.
    """
    spec, status = draft.root.spec, draft.root.status
    strategy, ttl = spec.deletion_strategy, spec.ttl_seconds_after_finished
    if strategy is None:
        policy = Policy.SELF if draft.settings.delete_job_after_finish else Policy.CLUSTER
        return [(policy, ttl)] if spec.shutdown_after_job_finishes else []
    # KubeRay goes by Ray's word alone, and may have failed a job that Ray calls a success.
    failed = status.job_deployment_status == State.FAILED if ours else status.job_status == RayStatus.FAILED
    if legacy := strategy.on_failure if failed else strategy.on_success:
        clear_result = status.job_status in (RayStatus.SUCCEEDED, RayStatus.FAILED)
        return [(legacy.policy, ttl)] if ours or clear_result else []
    rules = _matching(strategy, status.job_status, status.job_deployment_status)
    if ours and status.job_status == RayStatus.STOPPED:  # no rule can name it, so do what both results allow
        rules += [
            (min(one, other, key=POLICIES.index), max(delay, other_delay))
            for one, delay in _matching(strategy, RayStatus.SUCCEEDED)
            for other, other_delay in _matching(strategy, RayStatus.FAILED)
        ]
    return rules


def _matching(strategy: DeletionStrategy, job_status: str, state: str = "") -> list[Rule]:
    return [
        (rule.policy, rule.condition.ttl_seconds)
        for rule in strategy.deletion_rules
        if rule.condition.job_status in ("", job_status)
        and rule.condition.job_deployment_status in ("", state)
    ]


def plan_cleanup(draft: Draft[RayJob], cluster: RayCluster | None) -> None:
    """`cluster` is the job's own, if it has one."""
    job, ours = draft.root, bool(recorded_end(draft))
    if job.spec.cluster_selector and cluster is None and not ours:
        return
    live = cluster if cluster and not cluster.terminating else None
    undone: dict[str, bool] = {
        Policy.SELF: True,
        Policy.CLUSTER: live is not None,
        Policy.WORKERS: live is not None and not all(group.suspend for group in live.spec.worker_group_specs),
    }
    end = job.status.end_time or job.meta.created
    ripe = [
        policy
        for policy, seconds in _rules(draft, ours=ours)
        if undone.get(policy) and end and draft.due(end, timedelta(seconds=seconds), f"{policy} runs")
    ]
    if not ripe:
        return
    policy = max(ripe, key=POLICIES.index)
    reason = f"the job is {job.status.job_deployment_status}, and {policy} is due"
    if policy == Policy.SELF:
        draft.delete(job, reason)
    elif live and policy == Policy.CLUSTER:
        draft.delete(live, reason)
    elif live:
        groups = [{**group, "suspend": True} for group in live.spec.document.thaw()["workerGroupSpecs"]]
        draft.patch(
            live, {"spec": {"workerGroupSpecs": groups}}, reason, "suspend the workers of", noun="RayCluster"
        )
