"""Random histories: some objects, an environment, and a few edits and faults.

Bugs hide where a fault meets an edit, which single events drawn apart seldom arrange. So a history is
made of moves, and many a move is a fault followed by a change that makes the controller act under it.
"""

import random
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import attrs

from .._codec.kinds import kind_of
from ..engine.operator import Operator
from ..model import Settings
from ..model._frozen import Json
from ..sim import Environment, Scenario
from ..sim import events as e
from ..sim._world import START
from ._suite import Choose, Suite
from ._surroundings import any_minute, elsewhere, namespace_of

MOST_EVENTS = 10
# No routine pass, so that a missing wake-up shows; slow polls and short timeouts, so that runs are quick.
SETTINGS = Settings(
    idle_requeue=timedelta(0),
    job_poll=timedelta(seconds=20),
    service_poll=timedelta(seconds=20),
    job_transition_grace=timedelta(seconds=50),
    job_status_check_timeout=timedelta(seconds=50),
)
ENVIRONMENT = Environment(eviction=timedelta(seconds=60))
# The smallest gaps land between two passes of one chain of reactions.
_GAPS = (20, 20, 12, 35, 7, 70, 3, 1, 5.035, 0.025, 0.015, 0)
_POD_FAULTS = (
    (e.LoseNode,),
    (e.PinPod, e.FailPod),
    (e.PinPod,),
    (e.FailPod,),
    (e.EvictPod,),
    (e.FailContainer,),
)


def seconds(count: float) -> timedelta:
    return timedelta(seconds=count)


def pod_fault(choose: Choose, *others: Json) -> list[e.Event]:
    """`others` pick a pod that is not an indexed replica."""
    which: Json = choose([{}, {}, {"index": 1}, *others])
    return [kind(**which) for kind in choose(_POD_FAULTS)]


@attrs.frozen(kw_only=True)
class Histories:
    """Draws the histories of one root kind."""

    suite: Suite
    operator: Operator
    settings: Settings = SETTINGS
    start: datetime = START
    given: tuple[Json, ...] = ()  # in place of the suite's manifests
    varies_settings: bool = True
    varies_start: bool = True

    # Those that `check` runs: at any time, in any namespace, and with whatever the suite dresses them in

    def draw_wide(self, choose: Choose) -> Scenario:
        scenario = self.draw(choose)
        variations = [] if self.given else [aspect.vary for aspect in self.suite.aspects if aspect.vary]
        if variations and choose(range(3)) == 2:
            return self._placed(choose, choose(variations)(choose, scenario))
        if self.suite.settings and self.varies_settings and not self.given:
            scenario = attrs.evolve(scenario, settings=self.suite.settings(choose, scenario.settings))
        return self._placed(choose, self._dressed(choose, scenario))

    def wide_openings(self, seed: int) -> Iterator[Scenario]:
        choose = random.Random(f"{seed}/{self.suite.kind.key}").choice
        for number, opening in enumerate(self.openings()):
            yield self._placed(choose, self._dressed(choose, opening)) if number else opening
        for aspect in () if self.given else self.suite.aspects:
            if aspect.openings and aspect.kinds[0] == self.suite.kind.name:
                yield from (self._placed(choose, self._settled_in(one)) for one in aspect.openings())

    def _dressed(self, choose: Choose, scenario: Scenario) -> Scenario:
        dressed = self.suite.dress(choose, scenario) if self.suite.dress and not self.given else scenario
        return dressed if self.varies_settings else attrs.evolve(dressed, settings=scenario.settings)

    def _placed(self, choose: Choose, scenario: Scenario) -> Scenario:
        scenario = scenario if self.given else elsewhere(choose, scenario)
        return attrs.evolve(scenario, start=any_minute(choose)) if self.varies_start else scenario

    def _settled_in(self, opening: Scenario) -> Scenario:
        return attrs.evolve(opening, settings=overlaid(self.settings, opening.settings), start=self.start)

    # The plain ones

    def draw(self, choose: Choose) -> Scenario:
        objects = self._objects(choose)
        schedulers: list[Any] = ["default", "default", "default", "gang"]
        environment = attrs.evolve(
            ENVIRONMENT,
            pod_stop=seconds(choose([2, 2, 45])),
            job_run=seconds(choose([60, 15, 3, 100])),
            cache_lag=seconds(choose([0, 0, 0.02, 2])),
            jitter=choose([0, 0.5]),
            scheduler=choose(schedulers),
            plans_together=len(self.roots(objects)) > 1 and choose([False, True]),
        )
        events = self.events(choose, choose(self.roots(objects)))
        return self._scenario(choose, objects, events, environment=environment, seed=choose(range(1000)))

    def blank(self, choose: Choose) -> Scenario:
        """With no events but those that its suite needs."""
        scenario = self._scenario(choose, self._objects(choose), (), environment=ENVIRONMENT)
        return attrs.evolve(scenario, start=any_minute(choose)) if self.varies_start else scenario

    def _objects(self, choose: Choose) -> Sequence[Json]:
        return self.given or (self.suite.manifests(choose) if self.suite.manifests else ())

    def openings(self) -> Iterator[Scenario]:
        """Each single fault, from the start and after a while. Chance would leave a shallow case to luck."""
        if self.suite.openings and not self.given:
            yield from map(self._settled_in, self.suite.openings())
            return
        objects = self._objects(plainest)
        root = self.roots(objects)[0]
        faults: list[list[e.Event]] = [[], [e.CrashController()], [e.LoseReply()], [e.RefuseRequests()]]
        faults += [[e.LagCache(kind=kind)] for kind in self._kinds()]
        faults += [[e.DeleteOwned(kind=kind)] for kind in self._owned()]
        faults += [[kind() for kind in some] for some in _POD_FAULTS if "Pod" in self._owned()]
        own = [list(self.suite.edits(plainest, root))] if self.suite.edits else []
        edits = [[], *own, *([edit] for edit in self._general_edits(root) if not own)]
        for edit in edits:
            for fault in faults if edit in edits[:2] else faults[:1]:
                for at in (30,) if edit else (0, 30):
                    timed = [
                        *((seconds(at), event) for event in fault),
                        *((seconds(at + 1), x) for x in edit),
                    ]
                    aimed = [(when, _aimed(event, root)) for when, event in timed]
                    yield self._scenario(plainest, objects, aimed, environment=ENVIRONMENT)

    def events(self, choose: Choose, root: Json, most: int = MOST_EVENTS) -> list[tuple[timedelta, e.Event]]:
        at, timed = timedelta(0), list[tuple[timedelta, e.Event]]()
        for _ in range(choose([1, 2, 2, 3, 3, 4, 5])):
            move = self.move(choose, root)
            at += seconds(choose(_GAPS if timed else (*_GAPS, 0, 0, 20, 35)))
            for event in move:
                timed.append((at, event))
                at += seconds(choose([1, 0, 7, 0.015]))
        return timed[:most]

    def move(self, choose: Choose, root: Json) -> list[e.Event]:
        move = [self._condition(choose)] if choose([False, True]) else []
        move += choose([self.suite.edits or self._edit, self.suite.faults or self._fault])(choose, root)
        move += choose([[], [], [], [], [], [e.RestartController()], [e.RestoreNodes()]])
        return [_aimed(event, root) for event in move]

    def _scenario(self, choose: Choose, objects: Sequence[Json], events: Any, **fields: Any) -> Scenario:
        scenario = Scenario(
            objects=objects, events=events, settings=self.settings, start=self.start, **fields
        )
        return self.suite.complete(choose, scenario) if self.suite.complete else scenario

    def roots(self, objects: Sequence[Json]) -> list[Json]:
        """Of a dump, those that no other root owns, if there are any."""
        kinds = ((kind_of(obj, self.operator.by_name), obj) for obj in objects)
        found = [obj for kind, obj in kinds if kind and kind.key == self.suite.kind.key]
        return [obj for obj in found if not obj["metadata"].get("ownerReferences")] or found

    def _owned(self) -> list[str]:
        """The kinds that a root owns, and those that they own in turn."""
        found = [self.suite.kind.key]
        for key in found:
            created = [kind for verb, kind in sorted(self.operator.writes.get(key, ())) if verb == "create"]
            found += [kind for kind in created if kind not in found]
        return found[1:]

    def _kinds(self) -> list[str]:
        """Those in which a fault matters most: the root's own, and those that it changes or deletes."""
        key = self.suite.kind.key
        changed = {kind for verb, kind in self.operator.writes[key] if verb == "delete"}
        direct = sorted({kind for _, kind in self.operator.writes[key]} - {key})
        pods = ["Pod"] * 2 if "Pod" in self._owned() else []
        return list(dict.fromkeys([*pods, key, *(sorted(changed) if len(direct) > 4 else direct), ""]))

    def _general_edits(self, root: Json) -> list[e.Event]:
        """A number in a spec is taken to be a count, which may go up and down."""
        counts = {
            key: value for key, value in root.get("spec", {}).items() if type(value) is int and value > 0
        }
        edits: list[e.Event] = [
            e.Scale(replicas=new) if key == "replicas" else e.Edit(patch={"spec": {key: new}})
            for key, value in counts.items()
            for new in dict.fromkeys([value + 2, max(value - 1, 1), 1, *[0] * (key == "replicas")])
            if new != value
        ]
        return [*edits, e.Recreate(), e.Remove()]

    def _edit(self, choose: Choose, root: Json) -> list[e.Event]:
        return [choose(self._general_edits(root))]

    def _fault(self, choose: Choose, _: Json) -> list[e.Event]:
        owned = self._owned()
        if "Pod" in owned and choose([True, True, False]):
            return pod_fault(choose)
        return [e.DeleteOwned(kind=choose(owned))] if owned else [e.RestartController()]

    def _condition(self, choose: Choose) -> e.Event:
        """A fault that does nothing until the controller acts."""
        kind, lasting = choose(self._kinds()), seconds(choose([60, 25]))
        verbs: list[Any] = ["", "create", "delete", "status", "update"]
        long_lag = choose([70, 20]) if self.operator.by_root[self.suite.kind.key].places else 20
        lag = e.LagCache(kind=kind, by=seconds(choose([20, 28, 4])), lasting=lasting)
        return choose(
            [
                lag,
                lag,
                e.LagCache(kind="Pod", by=seconds(long_lag), lasting=lasting),
                e.RefuseRequests(
                    kind=kind, verb=choose(verbs), code=choose([403, 503, 409, 429]), lasting=lasting
                ),
                e.LoseReply(kind=choose([kind, kind, kind, "Ray"])),
                e.CrashController(after=choose([1, 2, 3])),
                e.StallPods(lasting=lasting, heads=choose([False, True])),
                choose([e.SetQuota(pods=choose([2, 3, 4])), e.RestartController()]),
                e.ShiftClock(by=seconds(choose([-50, 50, -3600]))),
                choose(_loop_faults(kind, lasting)),
            ]
        )


def _loop_faults(kind: str, lasting: timedelta) -> list[e.Event]:
    on_watches = [fault(kind=kind) for fault in (e.ExpireWatch, e.BreakList, e.SilenceWatch, e.ThrottleWatch)]
    return [*on_watches, e.LoseLease(lasting=lasting), e.PauseController(lasting=lasting)]


def overlaid(settings: Settings, wanted: Settings) -> Settings:
    """With whatever `wanted` sets that is neither the library's default nor the harness's."""
    usual = Settings()
    changes = {
        field.name: value
        for field in attrs.fields(Settings)
        if (value := getattr(wanted, field.name))
        not in (getattr(usual, field.name), getattr(SETTINGS, field.name))
    }
    gates = {name: on for name, on in wanted.feature_gates.items() if on != usual.feature_gates[name]}
    return attrs.evolve(settings, **{**changes, "feature_gates": {**settings.feature_gates, **gates}})


def plainest(options: Sequence[Any]) -> Any:
    return options[0]


def _aimed(event: e.Event, root: Json) -> e.Event:
    """An event that names no resource is for this root."""
    if isinstance(event, e.SetQuota):
        return attrs.evolve(event, namespace=namespace_of(root))
    unnamed = isinstance(event, e.OnResource) and not event.name
    name: dict[str, Any] = {"name": root["metadata"].get("name", "")} if unnamed else {}
    return attrs.evolve(event, **name)
