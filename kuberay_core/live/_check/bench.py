"""The servers, the proxy and the command, on which batches of histories are run by the real clock."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import attrs

from ...model import Ref
from ...sim import Scenario, Verb, events
from ...sim._kernel.rules import Rules
from ...sim._kernel.server import not_found
from ...testing import Invariant
from ...testing._subject import Subject
from ...wire import Reply, Request
from .._processes import Workspace
from .._servers import Servers
from .command import Command
from .histories import REST
from .proxy import Proxy, Response
from .trial import Trial

_TICK = 0.05  # seconds, as all below
_LONGEST_REST = 20  # then the history goes on, at rest or not
_CALM = 4  # from the last event to the end of the faults; also how long a settled state must hold
_VERBS = {"POST": Verb.CREATE, "DELETE": Verb.DELETE}
_OF_SUBRESOURCES = {"status": Verb.STATUS, "eviction": Verb.DELETE}


class NothingWritten(Exception):
    """The command is connected, and leaves every history alone."""


class _Decided(Exception):
    """The rest of the batch could not change what is reported."""


@attrs.frozen
class Batch:
    """Each history comes with the seconds that it has to settle in, or with None if it is not waited for."""

    histories: Sequence[tuple[Scenario, float | None]]
    invariants: Sequence[Invariant]
    enough: Callable[[Sequence[Trial]], bool]
    on_progress: Callable[[str], object]


class Bench:
    def __init__(
        self,
        words: Sequence[str],
        workspace: Workspace,
        servers: Servers,
        rules: Rules,
        subject: Subject,
        longest_start: float,
    ) -> None:
        self._servers, self._rules, self._subject = servers, rules, subject
        self.proxy = Proxy(servers, self)
        self.command = Command(words, workspace, servers, self.proxy, longest_start)
        self._numbers = itertools.count(1)
        self._trials: dict[str, Trial] = {}
        self._lags: list[tuple[float, events.LagCache]] = []  # each with its end
        self._crashed: list[Trial] = []  # whose crash has struck since the last start
        self._error: BaseException | None = None
        self._planned, self._crash_lock = timedelta(0), threading.Lock()
        self.called = False  # whether the command has ever called a Service or a pod

    # The proxy's questions, which come from its threads

    def lag(self, path: str) -> float:
        routes = self._rules.wiring.routes
        found = routes.parse(path)
        kind = found and found[1].kind
        lags = (lag for end, lag in self._lags if time.monotonic() < end)
        fitting = (lag for lag in lags if kind and (not lag.kind or routes.named(lag.kind).key == kind))
        return max((lag.by.total_seconds() for lag in fitting), default=0)

    def write(self, method: str, path: str, sent: Any, forward: Callable[[], Response]) -> Response | None:
        route, target, subresource = self._rules.wiring.routes.parse(path) or (None, Ref("", "", ""), "")
        trial = self._trials.get(target.namespace)
        if trial is None or route is None or route.name == "Event":
            return forward()
        verb = (
            _OF_SUBRESOURCES.get(subresource, Verb.UPDATE) if subresource else _VERBS.get(method, Verb.UPDATE)
        )
        with self._passing_errors_on():
            return trial.write(verb, target, sent, forward, lambda: self._crash(trial))

    def call(self, request: Request) -> Reply:
        self.called, namespace = True, request.url.split("/")[4]
        if (trial := self._trials.get(namespace)) is None:
            return not_found(Ref("Namespace", "", namespace))
        with self._passing_errors_on():
            return trial.call(request)

    @contextmanager
    def _passing_errors_on(self) -> Iterator[None]:
        """A write that went unjudged must end the check, not pass for a lost reply."""
        try:
            yield
        except Exception as error:
            self._error = self._error if isinstance(error, ConnectionAbortedError) else error
            raise ConnectionAbortedError from None

    def _crash(self, cause: Trial) -> None:
        with self._crash_lock:
            self.command.kill()
            self._crashed.append(cause)

    # Running a batch

    def prepare(self, scenarios: Sequence[Scenario], invariants: Sequence[Invariant]) -> list[Trial]:
        """Give each history a new namespace, with its objects in it."""
        self._lags, self._crashed, self._planned = [], [], timedelta(0)
        names = (f"history-{next(self._numbers)}" for _ in scenarios)
        self._trials = {
            name: Trial(scenario, name, self._rules, self._servers, invariants, self._subject.suites)
            for name, scenario in zip(names, scenarios, strict=True)
        }
        self._each(Trial.begin)
        return list(self._trials.values())

    def run(self, batch: Batch) -> list[Trial]:
        self._batch = batch
        trials = self.prepare([scenario for scenario, _ in batch.histories], batch.invariants)
        self.command.start()
        try:
            self._await_first_write()
            self._play()
            self._settle()
        except _Decided:
            pass
        self.command.kill()
        self._each(Trial.end)
        return trials

    def _each(self, action: Callable[[Trial], object]) -> None:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(action, self._trials.values()))

    def _pass_time(self, longest: float, until: Callable[[], bool] = lambda: False) -> None:
        """Time in which the command is not yet connected does not count."""
        while longest > 0 and not (self.command.connected and until()):
            began = time.monotonic()
            self._tick()
            time.sleep(_TICK)
            longest -= (time.monotonic() - began) * self.command.connected

    def _tick(self) -> None:
        self._servers.check()
        self.command.check()
        if self._error:
            raise self._error
        trials = list(self._trials.values())
        with self._crash_lock:
            causes, self._crashed = self._crashed, []
        if causes:
            for trial in trials:
                trial.apply(self._planned, [] if trial in causes else [events.RestartController()])
            self.command.start()
        for trial in trials:
            trial.play()
        if self._batch.enough(trials):
            raise _Decided

    def _await_first_write(self) -> None:
        def acted() -> bool:
            return any(trial.acted for trial in self._trials.values())

        self._pass_time(math.inf, lambda: True)  # until it is connected
        since = time.monotonic()
        self._pass_time(math.inf, lambda: acted() or self.command.is_overdue(since))
        if not acted():
            raise NothingWritten

    def _play(self) -> None:
        trials = list(self._trials.values())
        timed = [entry for trial in trials for entry in trial.scenario.events]
        for at in sorted({at for at, _ in timed if at}):
            rest = at // REST * REST
            if rest > self._planned:
                self._move_to(rest)
                self._pass_time(_LONGEST_REST, lambda: all(t.acted and t.resting for t in trials))
            self._move_to(at)
            self.strike(at, [[x for when, x in t.scenario.events if when == at] for t in trials])
        ends = [at + getattr(event, "lasting", timedelta(0)) for at, event in timed]
        self._move_to(max([REST, self._planned + timedelta(seconds=_CALM), *ends]))
        self._lags = []
        self._each(lambda trial: trial.apply(self._planned, [events.Heal()]))

    def _move_to(self, at: timedelta) -> None:
        self._pass_time((at - self._planned).total_seconds())
        self._planned = at

    def strike(self, at: timedelta, each: Sequence[Sequence[events.Event]]) -> None:
        """`each` is what happens now in each history. Their lags and restarts are the same."""
        own, everyones = dict(zip(self._trials.values(), each, strict=True)), each[0]
        for lag in (event for event in everyones if isinstance(event, events.LagCache)):
            self._lags.append((time.monotonic() + lag.lasting.total_seconds(), lag))
        if restart := events.RestartController() in everyones:
            self.command.kill()
        self._each(lambda trial: trial.apply(at, own[trial]))
        if restart:
            self.command.start()

    def _settle(self) -> None:
        limits = {
            t: limit
            for t, (_, limit) in zip(self._trials.values(), self._batch.histories, strict=True)
            if limit
        }
        if not any(invariant.when == "settled" for invariant in self._batch.invariants):
            limits = {}
        began, told = time.monotonic(), time.monotonic()
        amiss, nudged = dict.fromkeys(limits, 0.0), set[Trial]()
        self._pass_time(_CALM)
        self._pass_time(0 if limits else _LONGEST_REST, lambda: all(t.resting for t in self._trials.values()))
        while limits:
            waited = time.monotonic() - began
            for trial, limit in list(limits.items()):
                if trial.busy or trial.verdict(final=False):
                    amiss[trial] = waited
                if trial.violation or waited - amiss[trial] >= _CALM or waited >= limit:
                    trial.verdict(final=True)
                    del limits[trial]
                elif waited >= limit / 2 and amiss[trial] == waited and trial not in nudged:
                    nudged.add(trial)
                    trial.nudge()
            if limits and time.monotonic() - told > 15:
                told, left = time.monotonic(), max(limits.values()) - waited
                self._batch.on_progress(f"{len(limits)} yet to settle, for which there are {left:.0f} s more")
            self._pass_time(0.5)
