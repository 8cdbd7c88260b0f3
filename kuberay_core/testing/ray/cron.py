"""RayCronJob's suite: each tick makes at most one job, across restarts and clock changes."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

import attrs

from ...model._frozen import Json
from ...sim import Scenario, Verb
from ...sim import events as e
from ...sim.stored import Tree, dig, name_of, owner_of, ref_of, terminating, uid_of
from .._histories import ENVIRONMENT, plainest, seconds
from .._invariant import Due, Invariant, Step, Verdicts
from .._suite import Choose
from . import timetable
from .manifests import plain_cluster_spec, resource
from .notices import warnings_about
from .truth import owner_versions

TICK = "ray.io/cronjob-scheduled-timestamp"
_EVERY_MINUTE = re.compile(r"\* \* \* \* \*|@every 1m")
_LAST_TICKS = timedelta(seconds=150)  # from the end of the faults to the suspension that lets it settle


def manifests(choose: Choose) -> list[Json]:
    self_deleting = {"deletionRules": [{"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}}]}
    clean_ups: list[Json] = [{"deletionStrategy": self_deleting}, {"shutdownAfterJobFinishes": True}]
    template = {
        "submissionMode": "HTTPMode",
        "entrypoint": "python job.py",
        "rayClusterSpec": plain_cluster_spec(0),
        **choose(clean_ups),
    }
    schedule = choose(["* * * * *", "@every 1m", "*/2 * * * *"])
    zone = choose([None, "Asia/Kathmandu"])
    return [resource("RayCronJob", {"schedule": schedule, "timeZone": zone, "jobTemplate": template})]


def edit(choose: Choose, _: Json) -> list[e.Event]:
    moves: list[list[e.Event]] = [[e.Suspend(), e.Resume()], [e.Resume()], [e.Suspend()], [e.Recreate()]]
    return choose(moves)


def fault(choose: Choose, _: Json) -> list[e.Event]:
    no_status = e.RefuseRequests(kind="RayCronJob", verb="status", lasting=seconds(110))
    moves: list[list[e.Event]] = [
        [e.ShiftClock(by=seconds(choose([-90, 50, -40, -86400])))],
        [e.RestartController()],
        [no_status, e.CrashController(after=choose([1, 2]))],
        [e.DeleteOwned(kind="RayJob")],
    ]
    return choose(moves)


def complete(_: Choose, scenario: Scenario) -> Scenario:
    """It needs its gate, and ticks for ever unless it is suspended."""
    calm = max([at for at, _ in scenario.events], default=timedelta(0)) + seconds(120)
    crons = [obj for obj in (doc.thaw() for doc in scenario.objects) if obj.get("kind") == "RayCronJob"]
    ending = [(calm + _LAST_TICKS, e.Suspend(name=cron["metadata"]["name"])) for cron in crons]
    gates = {**scenario.settings.feature_gates, "RayCronJob": True}
    return attrs.evolve(
        scenario,
        events=[*scenario.events, (calm, e.Heal()), *ending],
        settings=attrs.evolve(scenario.settings, feature_gates=gates),
        environment=attrs.evolve(
            scenario.environment, job_run=min(scenario.environment.job_run, seconds(15))
        ),
    )


def openings() -> Iterator[Scenario]:
    """The first tick is at 60 s."""
    no_status = e.RefuseRequests(kind="RayCronJob", verb="status", lasting=seconds(60))
    histories: list[list[tuple[float, e.Event]]] = [
        [],
        [(59, e.CrashController())],
        [(59, e.LoseReply(kind="RayJob"))],
        [(59, e.LagCache(kind=""))],
        [(59, no_status), (100, e.RestartController())],
        [(100, e.ShiftClock(by=seconds(-90))), (105, e.RestartController())],
        [(30, e.ShiftClock(by=seconds(50)))],
        [(40, e.ShiftClock(by=seconds(-86400)))],
        [(30, e.Suspend())],
    ]
    for events in histories:
        timed = [(seconds(at), event) for at, event in events]
        words = ", and ".join(str(event) for _, event in events) or "no fault"
        scenario = Scenario(objects=manifests(plainest), events=timed, environment=ENVIRONMENT)
        yield complete(plainest, attrs.evolve(scenario, description=f"cron: {words}"))
    for words, schedule, length in (
        ("in a time zone", "15 */2 * * *", 7200),
        ("in steps", "*/7 * * * *", 600),
    ):
        (cron,) = manifests(plainest)
        cron["spec"] |= {"schedule": schedule, "timeZone": "Asia/Kathmandu"}
        late = [(seconds(length), e.Heal())]
        scenario = Scenario(
            description=f"cron: {words}", objects=[cron], events=late, environment=ENVIRONMENT
        )
        yield complete(plainest, scenario)


def _tick(job: Tree | None) -> tuple[object, object]:
    return (owner_of(job).get("uid"), dig(job, "metadata", "annotations", TICK)) if job else (None, None)


def _asks_for(cron: Tree, tick: datetime) -> bool:
    spec = cron["spec"]
    return not spec.get("suspend") and timetable.may_tick(spec["schedule"], spec.get("timeZone"), tick)


def one_job_for_each_tick(step: Step) -> Verdicts:
    for effect in step.done("create", "RayJob"):
        owner, tick = _tick(effect.after)
        if owner and tick:
            made = [e for e in step.history if e.verb == Verb.CREATE and e.before is None and e.after]
            twice = sum(e.target.kind == "RayJob" and _tick(e.after) == (owner, tick) for e in made) > 1
            early = datetime.fromisoformat(str(tick)) > step.after.snapshot.now
            wrong = "a second job" if twice else "a job before its time" if early else None
            crons = owner_versions(step.before, effect.latest)
            if crons and not any(_asks_for(cron, datetime.fromisoformat(str(tick))) for cron in crons):
                wrong = wrong or "a job that is not on the schedule"
            yield wrong and f"the tick of {tick} makes {wrong}"


def ticks_go_on(step: Step) -> Verdicts:
    """Judged as a schedule of every minute is suspended, if nothing has got in its way for a while."""
    for effect in step.effects:
        cron = effect.before
        if effect.actor != "user" or effect.target.kind != "RayCronJob" or not cron or terminating(cron):
            continue
        events = [e.at for e in step.history if e.actor == "scenario" and e.at < effect.at]
        calm = effect.at - max(events, default=effect.at) >= _LAST_TICKS and not step.before.faults
        calm = calm and step.before.snapshot.now == step.before.now
        if calm and _EVERY_MINUTE.fullmatch(cron["spec"]["schedule"]) and not cron["spec"].get("suspend"):
            last = dig(cron, "status", "lastScheduleTime") or cron["metadata"]["creationTimestamp"]
            made = any(e.verb == Verb.CREATE and _tick(e.after)[1] == last for e in step.history)
            overdue = step.before.snapshot.now - datetime.fromisoformat(last) > timedelta(seconds=65)
            yield (
                f"RayCronJob {name_of(cron)} has made no job for its last tick"
                if overdue or not made
                else None
            )


def _is_taken_up(step: Step, cron: Tree) -> bool:
    """One that needs a gate which is off is not even waited for."""
    ref = ref_of(cron)
    return any(effect.actor == "controller" and effect.target == ref for effect in step.history)


def ticks_are_on_time(step: Step) -> Verdicts:
    """The time runs from the last tick, since nothing need happen between that and the next."""
    for cron in step.after.objects.of_kind("RayCronJob"):
        spec = cron["spec"]
        if spec.get("suspend") or terminating(cron) or not _is_taken_up(step, cron):
            continue
        if step.waits_on_purpose(cron) or any(
            "Overlapping" not in w.note for w in warnings_about(step.history, cron)
        ):
            continue
        last = datetime.fromisoformat(
            dig(cron, "status", "lastScheduleTime") or cron["metadata"]["creationTimestamp"]
        )
        if last <= step.after.now and (
            tick := timetable.next_tick(spec["schedule"], spec.get("timeZone"), last)
        ):
            late = f"RayCronJob {name_of(cron)} has not run its tick of {tick:%H:%M:%S} UTC"
            yield Due(late, tick - last + Due("").within, uid_of(cron))


INVARIANTS = (
    Invariant(
        name="one-job-per-tick",
        statement="A tick of a RayCronJob makes at most one RayJob, on schedule and not while suspended.",
        judge=one_job_for_each_tick,
        lag_under=None,
    ),
    Invariant(
        name="ticks-go-on",
        statement="Once the faults have stopped, a RayCronJob's latest tick has made a RayJob.",
        judge=ticks_go_on,
        assumes=("its schedule is every minute",),
    ),
    Invariant(
        name="ticks-are-on-time",
        own_choice=True,
        statement="A RayCronJob's tick is run within 15 s.",
        judge=ticks_are_on_time,
        when="resting",
        assumes=("its schedule is in numbers, ticks every day, and meets no change of the clocks",),
        exemptions=(
            "a `DeliberateWait` that holds",
            "a RayCronJob that the planner declines, or warns of for anything but an overlap",
        ),
    ),
)
