"""The one call that checks a process."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

import attrs
import urllib3

from ..._codec.kinds import api_group
from ...engine.operator import Operator
from ...engine.wording import listed
from ...model import FrozenMap, InputError, Settings
from ...model._frozen import Json
from ...ray.defaults import KUBERAY, plan
from ...ray.kueue import derive
from ...sim import Actor, Scenario, events
from ...sim._controller import CONTROLLER
from ...sim._kernel.context import put_in_force
from ...sim._kernel.rules import Rules, wiring_of
from ...sim._world import cast_with
from ...sim.stored import dig
from ...testing import CheckFailed, Invariant, Suite, Summary
from ...testing._check import _planned_nothing
from ...testing._subject import Subject, named
from .._processes import NotStarted, Workspace
from .._servers import Servers
from . import crds as definitions
from .bench import Batch, Bench, NothingWritten
from .declaration import Declaration
from .failures import as_it_happened, failure_of, smallest
from .histories import ENVIRONMENT, in_batches
from .sources import every_history, rehearsed, sources
from .trial import STUCK, Trial

PATIENCE = timedelta(seconds=75)
HEADLINES = (STUCK, "indices-never-reused")
FLAGS = (
    "--watch-cache=false",  # before etcd 3.4.31 it cannot start a watch from "now", as small controllers ask
    "--enable-priority-and-fairness=false",  # slow to set up, and it would exempt every request here
)
_SHRINKING = 300  # seconds, as all below
# A history that rightly takes longer to settle is not waited for: in the first batch, and in the others.
_SLOWEST_FIRST, _SLOWEST_LATER = 75, 40
_NEVER_CALLED = (
    "The command never called a Service or a pod through the API server, which is the only way to Ray here. "
    "KubeRay does so under --use-kubernetes-proxy."
)


def check_command(
    command: str | Sequence[str | os.PathLike[str]],
    *,
    manifests: Iterable[Mapping[str, Any]] | None = None,
    crds: Iterable[Mapping[str, Any]] | None = None,
    operator: Operator | Declaration = KUBERAY,
    suites: Sequence[Suite] = (),
    actors: Sequence[Actor[Any]] = (),
    invariants: Sequence[Invariant | str] | None = None,
    histories: int = 0,
    seed: int = 0,
    patience: timedelta = PATIENCE,
    on_progress: Callable[[str], object] = lambda _: None,
) -> Summary:
    """Run a controller against a real API server, through each single fault and `histories` random ones.

    A `command` that is text goes to the shell. Raises `CheckFailed` with the story of a failure, and
    `NotStarted` if the servers or the command do not run.
    """
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else [os.fspath(word) for word in command]
    if not (command.strip() if isinstance(command, str) else words):
        raise InputError("command: is empty")
    if histories < 0 or patience <= timedelta(0):
        raise InputError("histories: must not be negative" if histories < 0 else "patience: must be positive")
    if isinstance(operator, Declaration):
        suites, actors, operator = [operator.suite, *suites], [operator.user, *actors], operator.operator
    subject = Subject.of(plan, derive.pod_sets, operator, actors, suites, None)
    judged = _chosen(subject, invariants)
    some = sources(subject, manifests)
    with Workspace() as workspace, _blaming_the_servers():
        on_progress("Starting etcd and kube-apiserver")
        servers = Servers(workspace, FLAGS)  # up to `await_ready`, the work is done while they start
        roots = [source.suite.kind.key for source in some]
        given = [] if crds is None else definitions.given_definitions(crds, operator, roots)
        long_refusal = any(invariant.name == "retries-slow-down" for invariant in judged)
        scenarios = every_history(some, histories, seed, long_refusal=long_refusal)
        needs = {scenario: rehearsed(scenario, subject) for scenario in scenarios}
        servers.await_ready()
        rules = _furnish(servers, subject, given, on_progress)
        bench = Bench(words, workspace, servers, rules, subject, 0.6 * patience.total_seconds())
        with bench.proxy:
            check = _Check(bench, subject, judged, needs, patience.total_seconds(), on_progress)
            applied = check.run()
    if idle := [name for name, count in applied.items() if invariants is not None and not count]:
        raise _planned_nothing(f"{listed(idle)} never applied in any history")
    return Summary(histories=len(needs), applied=FrozenMap(applied))


def _chosen(subject: Subject, asked: Sequence[Invariant | str] | None) -> list[Invariant]:
    """The headline ones come first, so that one of those is reported where several are broken."""
    if asked is None:
        chosen = [i for i in subject.invariants if not i.own_choice and i.when != "resting"]
    else:
        chosen = [named(subject.invariants, [one])[0] if isinstance(one, str) else one for one in asked]
    if unfit := [invariant.name for invariant in chosen if invariant.when == "resting"]:
        raise InputError(f"{unfit[0]} needs a simulated clock, so it can judge a planner but not a process")
    if not chosen:
        raise InputError("invariants: there must be some invariant to check")
    return sorted(dict.fromkeys(chosen), key=lambda i: (*HEADLINES, i.name).index(i.name))


@contextlib.contextmanager
def _blaming_the_servers() -> Iterator[None]:
    try:
        yield
    except (urllib3.exceptions.HTTPError, ConnectionError) as error:
        raise NotStarted(f"the API server has stopped answering: {error}") from None


def _furnish(servers: Servers, subject: Subject, given: list[Json], say: Callable[[str], object]) -> Rules:
    """Install the CRDs, and give the actors every kind that the server then has."""
    operator, served = subject.operator, list(definitions.served_routes(servers))
    have = {f"{route.plural}.{api_group(route.api_version)}" for route in served}
    have |= {dig(definition, "metadata", "name") for definition in given}
    kinds = (
        kind for key, kind in operator.kinds.items() if key not in operator.optional and "." in kind.group
    )
    if lacking := [kind for kind in kinds if definitions.name_of(kind) not in have]:
        names = ", ".join(map(definitions.name_of, lacking))
        say(f"No CRD was given for {names}, so stand-ins with no schema are used. {definitions.HOW_TO_GET}")
    servers.install([*given, *map(definitions.stand_in, lacking)])
    actors = subject.arguments["actors"]
    known = wiring_of(operator, cast_with(actors)).routes
    served = [*served, *map(definitions.route_of, given)]
    more = [r for r in served if r.namespaced and not known.of({"apiVersion": r.api_version, "kind": r.name})]
    return Rules(
        operator=operator,
        actors=cast_with([*actors, attrs.evolve(_PROCESS, routes=more)]),
        environment=ENVIRONMENT,
        settings=Settings(),
        planner=plan,
        pod_sets=derive.pod_sets,
        seed=0,
    )


# In the simulated controller's place. The faults that it puts in force are carried out by the proxy.
_PROCESS = Actor(
    CONTROLLER.name,
    CONTROLLER.state,
    handles=dict.fromkeys(
        (events.LagCache, events.RefuseRequests, events.CutDashboard, events.LoseReply), put_in_force
    ),
)


@attrs.frozen
class _Check:
    bench: Bench
    subject: Subject
    invariants: list[Invariant]
    needs: Mapping[Scenario, float]  # the seconds in which each history can settle
    patience: float
    say: Callable[[str], object]

    def run(self) -> Counter[str]:
        applied = Counter({invariant.name: 0 for invariant in self.invariants})
        batches = list(in_batches(self.needs))
        for number, scenarios in enumerate(batches, 1):
            slowest = _SLOWEST_FIRST if number == 1 else _SLOWEST_LATER
            limits = [self._limit(s) if self.needs[s] <= slowest else None for s in scenarios]
            hurried = f", {limits.count(None)} too slow to be waited for" if None in limits else ""
            self.say(f"Batch {number} of {len(batches)}: {_histories(len(scenarios))}{hurried}")
            trials = self._run(list(zip(scenarios, limits, strict=True)), self.invariants, self._decides)
            for trial in trials:
                applied.update(trial.judge.applied)
            self._report(trials)
        return applied

    def _limit(self, scenario: Scenario) -> float:
        return max(self.patience, self.needs[scenario] + 0.6 * self.patience)

    def _run(
        self,
        histories: Sequence[tuple[Scenario, float | None]],
        invariants: Sequence[Invariant],
        enough: Callable[[Sequence[Trial]], bool],
    ) -> list[Trial]:
        try:
            return self.bench.run(Batch(histories, invariants, enough, self.say))
        except NothingWritten:
            where = "It must watch all namespaces, and act on the kinds of the manifests"
            clues = self.bench.command.clues()
            raise _planned_nothing(f"the command connects, and writes nothing. {where}.\n{clues}") from None

    def _decides(self, trials: Sequence[Trial]) -> bool:
        """Another violation does not end a batch that may yet show a frozen root."""
        broken = {trial.violation.invariant for trial in trials if trial.violation}
        return bool(broken) and (self.invariants[0].name != STUCK or STUCK in broken)

    def _report(self, trials: Sequence[Trial]) -> None:
        """Raises, unless all that was broken is a limit in time that is kept when the history runs alone."""
        deadline = time.monotonic() + _SHRINKING
        for invariant in self.invariants:
            broken = [t for t in trials if t.violation and t.violation.invariant == invariant.name]
            if broken:
                first = min(broken, key=lambda trial: len(as_it_happened(trial).events))
                self._confirm(first, invariant, deadline)

    def _confirm(self, first: Trial, invariant: Invariant, deadline: float) -> None:
        limit = self._limit(first.scenario)

        def rerun(scenarios: Sequence[Scenario]) -> list[Trial]:
            trials = self._run(
                [(s, limit) for s in scenarios], [invariant], lambda ts: all(t.violation for t in ts)
            )
            return [trial for trial in trials if trial.violation]

        self.say(f"A history breaks {invariant.name}; running it again alone")
        began = time.monotonic()
        again = rerun([as_it_happened(first)])
        if again:
            self.say("It does so again; looking for a shorter one")
            best = smallest(again[0], rerun, max(time.monotonic() - began, 30) + 10, deadline)
            raise CheckFailed(failure_of(best, *self._remarks(best, invariant, limit)))
        if invariant.when == "always":
            once = (
                "This was seen once, beside other histories, and did not come back alone. It may be a race."
            )
            raise CheckFailed(failure_of(first, once))
        assert first.violation
        self.say(
            f"Once, {first.violation.message}. That did not come back, so it is put down to a busy machine"
        )

    def _remarks(self, trial: Trial, invariant: Invariant, limit: float) -> Iterator[str]:
        if invariant.when == "settled":
            yield f"It had {limit:.0f} s from the end of the faults, and its roots were touched half way."
            kinds = {obj.thaw()["kind"] for obj in trial.scenario.objects}
            if not self.bench.called and any(
                c.remote and c.kind.name in kinds for c in self.subject.operator.controllers
            ):
                yield _NEVER_CALLED


def _histories(count: int) -> str:
    return "1 history" if count == 1 else f"{count} histories"
