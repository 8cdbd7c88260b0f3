"""Planners that are wrong about a job, a service or a schedule, each with the words that tell of it."""

from datetime import UTC, datetime, timedelta

import pytest
from attrs import evolve

from kuberay_core import Create, MarkFailed, Patch, WriteStatus, plan
from kuberay_core.model import Document, FrozenMap, InputError, RayCronJob, RayJob
from kuberay_core.sim import Scenario
from kuberay_core.testing import SUITES, Aspect, CheckFailed, check_scenario
from kuberay_core.testing._histories import plainest
from kuberay_core.testing.ray import cron, timetable
from kuberay_core.testing.ray.manifests import plain_cluster
from tests.testing.broken import altered, rewritten
from tests.testing.support import first_failure, openings_about


def reading(kind, **fields):
    return lambda s: plan(altered(s, kind, lambda root: evolve(root, spec=evolve(root.spec, **fields))))


def leaving_out(kind, field):
    def changed(action):
        manifest = action.manifest.thaw()
        if action.target.kind == kind:
            manifest["spec"].pop(field, None)
        return evolve(action, manifest=Document.of(manifest))

    return lambda snapshot: rewritten(snapshot, Create, changed)


def failing_with(**fields):
    return lambda s: rewritten(s, MarkFailed, lambda a: evolve(a, status=evolve(a.status, **fields)))


def backdating(field):
    def changed(action):
        at = getattr(action.status, field, None)
        if at and at != getattr(action.previous, field):
            return evolve(action, status=evolve(action.status, **{field: at - timedelta(minutes=1)}))
        return action

    return lambda snapshot: rewritten(snapshot, WriteStatus, changed)


def clears_every_finalizer(snapshot):
    def changed(action):
        going = action.target == action.root and snapshot.objects.peek(action.root).terminating
        return evolve(action, patch=Document.of({"metadata": {"finalizers": []}})) if going else action

    return rewritten(snapshot, Patch, changed)


def gives_up_on_ray_at_once(snapshot):
    hasty = evolve(snapshot.settings, job_status_check_timeout=timedelta(seconds=1))
    return plan(evolve(snapshot, settings=hasty))


@pytest.mark.parametrize(
    ("planner", "opening", "words"),
    [
        (reading(RayJob, backoff_limit=1), "a third retry", "backoffLimit allows a retry"),
        (reading(RayJob, active_deadline_seconds=600), "a long deadline", "which has not passed"),
        (reading(RayJob, job_id=""), "options in HTTPMode", "without its jobId"),
        (reading(RayJob, entrypoint_num_gpus=0), "options in HTTPMode", "entrypointNumGpus"),
        (reading(RayJob, metadata=FrozenMap()), "options in K8sJobMode", "--metadata-json"),
        (reading(RayJob, runtime_env_yaml=""), "options in SidecarMode", "--runtime-env-json"),
        (leaving_out("RayCluster", "enableInTreeAutoscaling"), "options in HTTP", "enableInTreeAutoscaling"),
        (leaving_out("RayCluster", "gcsFaultToleranceOptions"), "a token and redis", "redisAddress"),
        (leaving_out("RayJob", "deletionStrategy"), "cron: no fault", "deletionStrategy"),
        (failing_with(failed=0), "a third retry", "count of failures"),
        (failing_with(job_deployment_status="Retrying"), "meets its deadline", "retried after Deadline"),
        (backdating("start_time"), "a policy on success", "as its startTime"),
        (backdating("end_time"), "a policy on success", "as its endTime"),
        (gives_up_on_ray_at_once, "job: ", "before the status-check timeout"),
        (clears_every_finalizer, "a RayJob has another's", "another controller's finalizer"),
        (clears_every_finalizer, "a RayService has another's", "another controller's finalizer"),
        (reading(RayCronJob, schedule="* * * * *"), "cron: in steps", "not on the schedule"),
        (reading(RayCronJob, schedule="15 * * * *"), "cron: in a time zone", "not on the schedule"),
    ],
)
def test_a_wrong_decision_is_caught(planner, opening, words):
    assert words in first_failure(openings_about(opening), planner=planner).message


def test_the_timetable_claims_only_what_it_can_read():
    noon = datetime(2030, 6, 1, 12, tzinfo=UTC)
    assert timetable.next_tick("10-40/20 */5 * * *", None, noon) == noon.replace(hour=15, minute=10)
    assert timetable.next_tick("@every 90m", None, noon) == noon + timedelta(minutes=90)
    for schedule in ("@daily", "0 0 * * mon", "5/10 * * * *", "nonsense"):
        assert timetable.next_tick(schedule, None, noon) is None
    end_of_the_gap = datetime(2030, 3, 31, 1, tzinfo=UTC)
    assert timetable.may_tick("30 2 * * *", "Europe/Berlin", end_of_the_gap)
    assert not timetable.may_tick("30 2 * * *", "Europe/Berlin", noon)


def test_a_check_that_planned_nothing_quotes_the_planners_report():
    with pytest.raises(CheckFailed, match=r"wrote nothing\. The planner reports of RayCronJob demo: .*gate"):
        check_scenario(Scenario(objects=cron.manifests(plainest)))


def test_an_aspect_for_a_misspelt_kind_is_refused():
    suites = [suite.joined_by(Aspect(name="spot", kinds=["RayClustr"])) for suite in SUITES]
    with pytest.raises(
        InputError, match="aspect spot: RayClustr is not a root kind; did you mean RayCluster"
    ):
        check_scenario(Scenario(objects=[plain_cluster()]), suites=suites)
