"""One history in a namespace of its own, judged write by write."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.client import responses
from typing import Any, NamedTuple

import attrs

from ...model import InputError, Ref
from ...sim import Effect, Scenario, Verb, _user, events
from ...sim._connection import Connection, means
from ...sim._kernel.rules import Rules
from ...sim._kernel.server import failure
from ...sim.stored import Tree, dig, label, ref_of
from ...testing import Invariant, Step, Suite
from ...testing._judge import Judge, Violation, worst_lag
from ...wire import Reply, Request
from .._servers import Servers
from .proxy import Response
from .stage import Observed, Stage, now

WHO = "controller"
STUCK = "stuck-pod-never-freezes-scaling"
STALE_FOR = timedelta(seconds=20)  # beyond any lag: a busy process may act on what it read so long ago
_RESTING_AFTER = timedelta(seconds=2)
_SPELL = timedelta(seconds=10)  # what a settled invariant is shown


class Happening(NamedTuple):
    planned: timedelta
    at: timedelta  # by the real clock
    event: events.Event


class Trial:
    """Any thread may call it. After its first violation the actors play on, and nothing more is judged."""

    def __init__(
        self,
        scenario: Scenario,
        namespace: str,
        rules: Rules,
        servers: Servers,
        invariants: Sequence[Invariant],
        suites: Mapping[str, Suite],
    ) -> None:
        self.scenario, self.namespace, self._servers = scenario, namespace, servers
        self._stage, self._lock = Stage(rules, servers), threading.RLock()
        self._suites, self._stale_for = suites, worst_lag(scenario) + STALE_FOR
        self._lacked: set[str] = set()  # what was missing before anything had gone wrong
        fair = [self._excusing_what_was_lacked(i) if i.name == STUCK else i for i in invariants]
        self.judge = Judge(fair, worst_lag(scenario), Counter(), suites)
        self.start = self._stirred = now()
        self.happened: list[Happening] = []
        self.violation: Violation | None = None
        self.acted = False
        self._recent: list[
            tuple[datetime, Effect]
        ] = []  # changes, with when the controller has surely seen them
        self._judged = self._writes_to_crash = 0
        self._at_first_write: list[events.Event] = []

    # What happens from outside

    def begin(self) -> None:
        """Create the namespace and the objects. Events at time zero come first, to miss nothing.

        A refusal among them waits for the first write, or it would be over before a slow command has started.
        """
        self._servers.request("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        first = [event for at, event in self.scenario.events if not at]
        self._at_first_write = [event for event in first if isinstance(event, events.RefuseRequests)]
        self.apply(timedelta(0), [event for event in first if event not in self._at_first_write])
        with self._step() as stage:
            objects = [obj.thaw() for obj in self.scenario.objects]
            for _, ref, manifest in _user.manifests(objects, stage.rules.wiring):
                code, reply = stage.create(_user.WHO, ref._replace(namespace=self.namespace), manifest)
                if code >= 300:
                    raise InputError(f"the API server refuses {ref.kind} {ref.name}: {dig(reply, 'message')}")

    def apply(self, planned: timedelta, happening: Sequence[events.Event]) -> None:
        for event in happening:
            with self._step() as stage:
                if planned and not any(earlier.planned for earlier in self.happened):
                    self._lacked = set(self._shortfalls())
                self.happened.append(Happening(planned, stage.now - self.start, event))
                stage.note("scenario", str(event))
                if not isinstance(event, events.Heal):
                    stage.set_state(_user.USER, stage.state(_user.USER)._replace(undisturbed=False))
                if isinstance(event, events.CrashController):
                    self._writes_to_crash = event.after
                elif isinstance(event, events.Heal):
                    self._writes_to_crash, self._at_first_write = 0, []
                if isinstance(event, events.SetQuota):
                    event = attrs.evolve(event, namespace=self.namespace)
                elif isinstance(event, events.Resume):  # not every controller resumes when the field goes
                    event = events.Edit(name=event.name, patch={"spec": {"suspend": False}})
                stage.signal(event)

    def nudge(self) -> None:
        """Touch each root, which wakes a controller that would have waited for its next resync."""
        with self._step() as stage:
            touch = {"metadata": {"annotations": {"kuberay-core/nudged": "true"}}}
            for root in self._roots():
                stage.patch(_user.WHO, ref_of(root), touch)

    def play(self) -> None:
        """Let the actors do what is due."""
        while True:
            with self._lock:
                task = next(iter(self._stage.tasks()), None)
                if task is None or (self._stage.due(task) or now()) > now():
                    return
                with self._step() as stage:
                    stage.perform(task)

    def end(self) -> None:
        """Remove the roots, so that the next start of the command finds no work here."""
        with self._lock:
            for ref in map(ref_of, self._roots()):
                self._stage.delete(_user.WHO, ref)
                if self._stage.objects.get(ref):
                    self._stage.patch(_user.WHO, ref, {"metadata": {"finalizers": None}})

    # What the controller does

    def write(
        self, verb: Verb, target: Ref, sent: Any, forward: Callable[[], Response], crash: Callable[[], None]
    ) -> Response | None:
        with self._lock:
            waiting, self._at_first_write = self._at_first_write, []
            self.apply(timedelta(0), waiting)
        with self._step() as stage:
            self.acted = True
            attempt = Effect(stage.now, WHO, verb, target, sent=sent)
            if refusal := stage.fault(
                events.RefuseRequests, lambda f: f.verb in ("", verb) and means(stage, f.kind, target.kind)
            ):
                stored, code = stage.objects.get(target), refusal.code
                stage.effects.append(
                    attrs.evolve(attempt, before=stored, after=stored, code=code, note="refused")
                )
                return Response.of(failure(code, responses[code].replace(" ", ""), "refused by the check"))
            response = forward()
            answered = not stage.spend(events.LoseReply, lambda fault: means(stage, fault.kind, target.kind))
            if crashes := self._writes_to_crash == 1:
                crash()
            self._writes_to_crash = max(self._writes_to_crash - 1, 0)
            why = "" if response.code < 400 else responses.get(response.code, "").lower()
            attempt = attrs.evolve(attempt, code=response.code, answered=answered, note=why)
            for ref, (before, after) in (stage.read_back(target) or {target: (None, None)}).items():
                made = Verb.CREATE if after and not before else verb  # as a server-side apply may
                stage.effects.append(attrs.evolve(attempt, verb=made, target=ref, before=before, after=after))
            if crashes:
                stage.note(WHO, "crashes")
            return response if answered else None

    def call(self, request: Request) -> Reply:
        with self._step() as stage:
            return Connection(stage, WHO).send(request)

    # Judging

    @contextmanager
    def _step(self) -> Iterator[Stage]:
        with self._lock:
            stage = self._stage
            stage.now = max(stage.now, now())
            before = self._world()
            yield stage
            stage.announce()
            effects, self._judged = tuple(stage.effects[self._judged :]), len(stage.effects)
            if effects:
                self._note(effects)
            if effects and not self.violation:
                self.judge.effects += effects
                so_far = [happening.event for happening in self.happened]
                step = Step(before, self._world(), effects, self.judge.effects, self._suites, events=so_far)
                self.violation = self.judge.first_violation(step)

    def _note(self, effects: Sequence[Effect]) -> None:
        stage = self._stage
        self._recent = [entry for entry in self._recent if entry[0] > stage.now]
        for effect in effects:
            if effect.before is effect.after:
                continue
            if effect.actor != WHO or effect.verb in (Verb.CREATE, Verb.DELETE):
                self._stirred = stage.now
            if effect.before:
                self._recent.append((stage.now + self._stale_for, effect))
            elif lag := self._lag_that_hides(effect):
                self._recent.append((stage.now + lag.by, effect))

    def _lag_that_hides(self, creation: Effect) -> events.LagCache | None:
        """A new object surely is unseen only under a lag. Pods with no index may rightly have twins."""
        stage, kind = self._stage, creation.target.kind
        if kind == "Pod" and not any(label(creation.latest, p.index) for p in stage.rules.operator.places):
            return None
        return stage.fault(events.LagCache, lambda lag: means(stage, lag.kind, kind))

    def _world(self) -> Observed:
        unseen = tuple(change for until, change in self._recent if until > self._stage.now)
        return Observed(self._stage.finish(), maybe_unseen=unseen)

    def _roots(self) -> list[Tree]:
        return [root for kind in self._suites for root in self._stage.objects.of_kind(kind)]

    def _shortfalls(self) -> Iterator[str]:
        for root in self._roots():
            if shortfalls := self._suites[ref_of(root).kind].shortfalls:
                yield from shortfalls(self._world(), root)

    def _excusing_what_was_lacked(self, invariant: Invariant) -> Invariant:
        """A controller that never makes a Service, say, was not frozen by a stuck pod."""

        def excusing(suite: Suite) -> Suite:
            found = suite.shortfalls
            new = found and (lambda world, root: (s for s in found(world, root) if s not in self._lacked))
            return attrs.evolve(suite, shortfalls=new)

        suites = {kind: excusing(suite) for kind, suite in self._suites.items()}
        return attrs.evolve(invariant, judge=lambda step: invariant.judge(attrs.evolve(step, suites=suites)))

    def _is_due_within(self, length: timedelta) -> bool:
        dues = (self._stage.due(task) for task in self._stage.tasks() if not task.routine)
        return any(due and due < now() + length for due in dues)

    @property
    def resting(self) -> bool:
        """Whether nothing has come or gone for a moment, and nothing is about to."""
        with self._lock:
            return now() - self._stirred > _RESTING_AFTER and not self._is_due_within(_RESTING_AFTER)

    @property
    def busy(self) -> bool:
        with self._lock:
            return self._is_due_within(timedelta(minutes=1))

    def verdict(self, *, final: bool) -> Violation | None:
        """Of the settled invariants, on what the server stored. Only a final one counts as their applying."""
        with self._lock:
            self._stage.now, counts = max(self._stage.now, now()), self.judge.applied.copy()
            world = self._world()
            spell = (e for e in self.judge.effects if world.now - e.at < _SPELL and e.before is not e.after)
            found = self.judge.verdict(Step(world, world, tuple(spell)))
            if final:
                self.violation = self.violation or found
            else:
                self.judge.applied = counts
            return found
