"""Random histories: some objects, an environment, and a few edits and faults.

Bugs hide where a fault meets an edit, which single events drawn apart seldom arrange. So a history is
made of moves, and many a move is a fault followed by a change that makes the controller act under it.
"""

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

    def draw(self, choose: Choose) -> Scenario:
        objects = self.given or (self.suite.manifests(choose) if self.suite.manifests else ())
        schedulers: list[Any] = ["default", "default", "default", "gang"]
        environment = attrs.evolve(
            ENVIRONMENT,
            pod_stop=seconds(choose([2, 2, 45])),
            job_run=seconds(choose([60, 15, 3, 100])),
            cache_lag=seconds(choose([0, 0, 0.02, 2])),
            jitter=choose([0, 0.5]),
            scheduler=choose(schedulers),
        )
        events = self.events(choose, choose(self._roots(objects)))
        drawn = self._scenario(choose, objects, events, environment=environment, seed=choose(range(1000)))
        variations = [] if self.given else [aspect.vary for aspect in self.suite.aspects if aspect.vary]
        return choose(variations)(choose, drawn) if variations and choose([False, True]) else drawn

    def openings(self) -> Iterator[Scenario]:
        """Each single fault, from the start and after a while. Chance would leave a shallow case to luck."""
        if not self.given:
            own = [aspect for aspect in self.suite.aspects if aspect.kinds[0] == self.suite.kind.name]
            for family in filter(None, [self.suite.openings, *(aspect.openings for aspect in own)]):
                for opening in family():
                    settings = overlaid(self.settings, opening.settings)
                    yield attrs.evolve(opening, settings=settings, start=self.start)
            if self.suite.openings:
                return
        objects = self.given or (self.suite.manifests(plainest) if self.suite.manifests else ())
        root = self._roots(objects)[0]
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
                    yield self._scenario(plainest, objects, _aimed(timed, root), environment=ENVIRONMENT)

    def events(self, choose: Choose, root: Json, most: int = MOST_EVENTS) -> list[tuple[timedelta, e.Event]]:
        at, timed = timedelta(0), list[tuple[timedelta, e.Event]]()
        for _ in range(choose([1, 2, 2, 3, 3, 4, 5])):
            move = [self._condition(choose)] if choose([False, True]) else []
            move += choose([self.suite.edits or self._edit, self.suite.faults or self._fault])(choose, root)
            move += choose([[], [], [], [], [], [e.RestartController()], [e.RestoreNodes()]])
            at += seconds(choose(_GAPS if timed else (*_GAPS, 0, 0, 20, 35)))
            for event in move:
                timed.append((at, event))
                at += seconds(choose([1, 0, 7, 0.015]))
        return _aimed(timed[:most], root)

    def _scenario(self, choose: Choose, objects: Sequence[Json], events: Any, **fields: Any) -> Scenario:
        scenario = Scenario(
            objects=objects, events=events, settings=self.settings, start=self.start, **fields
        )
        return self.suite.complete(choose, scenario) if self.suite.complete else scenario

    def _roots(self, objects: Sequence[Json]) -> list[Json]:
        kinds = ((kind_of(obj, self.operator.by_name), obj) for obj in objects)
        return [obj for kind, obj in kinds if kind and kind.key == self.suite.kind.key]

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
                    kind=kind, verb=choose(verbs), code=choose([403, 503, 409]), lasting=lasting
                ),
                e.LoseReply(kind=choose([kind, kind, kind, "Ray"])),
                e.CrashController(after=choose([1, 2, 3])),
                e.StallPods(lasting=lasting, heads=choose([False, True])),
                choose([e.SetQuota(pods=choose([2, 3, 4])), e.RestartController()]),
            ]
        )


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


def _aimed(timed: Sequence[tuple[timedelta, e.Event]], root: Json) -> list[tuple[timedelta, e.Event]]:
    """Events that name no resource are for this root."""
    name = root["metadata"].get("name", "")
    return [
        (at, attrs.evolve(event, name=name) if isinstance(event, e.OnResource) and not event.name else event)
        for at, event in timed
    ]
