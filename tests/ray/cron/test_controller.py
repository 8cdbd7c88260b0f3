"""The RayCronJob controller. The clock starts at 12:00, an hour after the resource was created."""

from datetime import timedelta

import pytest

from kuberay_core import Create, InputError, Patch, Settings, wire
from tests import builders as b
from tests.support import Api, codes, new_status, of_type, planned

ON = Settings(feature_gates={"RayCronJob": True})
NOON_JOB = "n-31558320"


def cron(name="n", meta=None, status=None, **spec):
    template = {"entrypoint": "python main.py", "rayClusterSpec": b.cluster_spec()}
    spec = {"schedule": "*/10 * * * *", "jobTemplate": template, **spec}
    return b.resource("RayCronJob", name, meta=meta, spec=spec, status=status or {})


def created(result):
    return [action.target.name for action in of_type(result, Create)]


def test_without_its_gate_it_is_reported_and_not_watched():
    result = planned([cron()])
    assert (codes(result), result.actions) == (["FeatureGateOff"], ())
    assert "RayCronJob" in result.reports[0].message
    assert [watch.kind for watch in set(wire.watches(settings=ON)) - set(wire.watches())] == ["RayCronJob"]


def test_of_several_missed_ticks_only_the_last_runs_and_takes_the_queue_labels():
    labels = {"kueue.x-k8s.io/queue-name": "q", "app.kubernetes.io/instance": "argo"}
    result = planned([cron(meta={"labels": labels})], 90, settings=ON)
    (create,) = of_type(result, Create)
    metadata = create.manifest.thaw()["metadata"]
    assert metadata["name"] == NOON_JOB
    assert metadata["labels"] == {"kueue.x-k8s.io/queue-name": "q", "ray.io/cronjob-name": "n"}
    assert new_status(result).last_schedule_time == b.NOW
    assert result.requeue_after == timedelta(seconds=510)
    assert not result.actions[-1].poll


def test_a_run_gets_every_label_that_a_batch_scheduler_reads():
    labels = {
        "ray.io/gang-scheduling-enabled": "true",
        "volcano.sh/queue-name": "q",
        "ray.io/priority-class-name": "high",
        "volcano.sh/network-topology-mode": "hard",
        "volcano.sh/network-topology-highest-tier-allowed": "1",
        "yunikorn.apache.org/app-id": "nightly",
        "yunikorn.apache.org/queue": "root.q",
        "kai.scheduler/queue": "q",
    }
    (create,) = of_type(planned([cron(meta={"labels": labels})], 90, settings=ON), Create)
    assert create.manifest.thaw()["metadata"]["labels"] == {**labels, "ray.io/cronjob-name": "n"}


@pytest.mark.parametrize(
    "edit", [{"schedule": "@hourly"}, {"schedule": "0 * * * *", "timeZone": "Asia/Taipei"}]
)
def test_an_edit_of_the_schedule_runs_only_the_latest_of_its_past_ticks(edit):
    root = cron(status={"lastScheduleTime": b.at(-5 * 3600)}, **edit)
    assert created(planned([root], 60, settings=ON)) == [NOON_JOB]


def test_a_refused_run_gets_a_warning_and_no_burst_follows():
    api = Api([cron()], {"POST /rayjobs": (403, {"message": "exceeded quota"})})
    memory = api.run(settings=ON).memory
    (event,) = api.sent("POST", "/events")
    assert (event.body["type"], "exceeded quota" in event.body["note"]) == ("Warning", True)
    api.replies.clear()
    api.run(3600, settings=ON, memory=memory)
    assert len(api.sent("POST", "/rayjobs")) == 1


def test_a_namesake_that_the_cache_showed_too_late_is_reported():
    api = Api([cron()], {"POST /rayjobs": (409, {"reason": "AlreadyExists"})})
    memory = api.run(settings=ON).memory
    api.objects.append(b.ray_job(name=NOON_JOB))
    assert "NameTaken" in codes(api.run(1, settings=ON, memory=memory).plan)


def test_a_clock_that_goes_back_brings_no_tick_round_again():
    for after in (-86400, -1, 599):
        assert created(planned([cron(status={"lastScheduleTime": b.at(0)})], after, settings=ON)) == []


def test_a_job_that_has_come_and_gone_while_the_status_is_refused_is_not_made_again():
    api = Api([cron()], {"PATCH /status": (403, {})})
    memory = api.run(settings=ON).memory
    assert len(api.sent("POST", "/rayjobs")) == 1
    for after in (1, 40, 200):
        memory = api.run(after, settings=ON, memory=memory).memory
        assert (len(api.sent("POST", "/rayjobs")), len(api.sent("PATCH", "/status"))) == (0, 1)


@pytest.mark.parametrize("reply", [None, (403, {"message": "exceeded quota"})])
def test_a_tick_whose_create_may_have_failed_is_not_recorded_and_is_tried_again(reply):
    api = Api([cron()], {"POST /rayjobs": reply})
    memory = None
    for after in (0, 1, 32):
        memory = api.run(after, settings=ON, memory=memory).memory
        assert not api.sent("PATCH", "/status")
    assert api.sent("POST", "/rayjobs")


def test_anothers_job_of_the_name_is_reported_and_an_overlap_too():
    root = cron()
    taken = planned([root, b.ray_job(name=NOON_JOB)], settings=ON)
    assert (codes(taken), new_status(taken)) == (["NameTaken"], None)
    earlier = b.resource("RayJob", "n-1", owner=root, spec=root["spec"]["jobTemplate"])
    overlap = planned([root, earlier], settings=ON)
    assert (codes(overlap), created(overlap)) == (["OverlappingRuns"], [NOON_JOB])


@pytest.mark.parametrize("root", [cron(suspend=True), cron(meta={"deletionTimestamp": b.at(-1)})])
def test_a_suspended_or_deleted_one_creates_nothing(root):
    assert created(planned([root], settings=ON)) == []


@pytest.mark.parametrize(
    ("root", "path"),
    [
        (cron("a" * 37), "metadata.name"),
        (cron("a.b"), "metadata.name"),
        (cron(schedule="0 0 30 2 *"), "spec.schedule"),
        *((cron(timeZone=zone), "spec.timeZone") for zone in ("", "+02:00", "../x", "Asia", "asia/taipei")),
        (cron(jobTemplate={"entrypoint": "x"}), "spec.jobTemplate.rayClusterSpec"),
    ],
)
def test_an_invalid_one_is_reported_with_its_path(root, path):
    result = planned([root], settings=ON)
    assert [(report.level, report.path) for report in result.reports] == [("invalid", path)]
    assert created(result) == []


def test_gates_have_kuberays_defaults_and_a_wrong_one_is_refused():
    gates = Settings(feature_gates={"AllAlpha": True, "RayClusterMTLS": False}).feature_gates
    assert (gates["RayCronJob"], gates["RayClusterMTLS"], gates["RayJobDeletionPolicy"]) == (
        True,
        False,
        True,
    )
    assert Settings(feature_gates={"RayMultiHostIndexing": True}) == Settings()
    for given, why in (({"RayCronjob": True}, "not a gate"), ({"AllBeta": False}, "cannot be off")):
        with pytest.raises(InputError, match=why):
            Settings(feature_gates=given)


def test_a_clock_that_is_behind_the_last_tick_sleeps_for_one_period_at_most():
    tomorrow = (b.NOW + timedelta(days=1)).isoformat()
    result = planned([cron(status={"lastScheduleTime": tomorrow})], settings=ON)
    assert (created(result), result.requeue_after) == ([], timedelta(minutes=10))


def test_a_run_keeps_every_zero_of_its_cluster():
    cluster = b.cluster_spec(b.group(replicas=0, maxReplicas=0, rayStartParams={"a": ""}))
    template = {"entrypoint": "x", "rayClusterSpec": cluster, "submitterConfig": {"backoffLimit": 0}}
    (create,) = of_type(planned([cron(jobTemplate=template)], settings=ON), Create)
    assert create.manifest.thaw()["spec"] == template


@pytest.mark.parametrize(("last", "held"), [(None, True), (-600, True), (0, False)])
def test_a_deleted_run_stays_until_its_tick_is_on_record(last, held):
    root = cron(suspend=True, status={} if last is None else {"lastScheduleTime": b.at(last)})
    meta = {
        "labels": {"ray.io/cronjob-name": "n"},
        "annotations": {"ray.io/cronjob-scheduled-timestamp": b.at(0)},
        "finalizers": ["kuberay-core/unrecorded-tick"],
        "deletionTimestamp": b.at(5),
    }
    job = b.resource("RayJob", NOON_JOB, owner=root, meta=meta, spec=root["spec"]["jobTemplate"])
    status = new_status(planned([root, job], 9, settings=ON))
    assert (status and status.last_schedule_time) == (b.NOW if held else None)
    assert bool(of_type(planned([job, root], 9, settings=ON), Patch)) != held
    assert of_type(planned([job], 9, settings=ON), Patch)
