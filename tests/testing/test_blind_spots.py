"""From the planners' side: the histories vary each input, and an invariant misses each effect."""

from collections import Counter
from functools import cache
from typing import get_args

import attrs
import pytest

from kuberay_core import Action, Settings, WriteStatus, load, plan
from kuberay_core.model import ClusterSpec, JobSpec, RayServiceSpec, WorkerGroup
from kuberay_core.model._whole import camel
from kuberay_core.sim import events, scenario_from_json, scenario_to_json
from kuberay_core.testing import INVARIANTS, SUITES, check_scenario
from kuberay_core.testing._check import HISTORIES, drawn
from kuberay_core.testing._judge import _NO_HINDRANCE
from tests.testing import subtle
from tests.testing.broken import BROKEN
from tests.testing.support import SOURCES, default_openings, first_failure, openings_about


@pytest.fixture(scope="module")
def histories():
    return [*default_openings(), *drawn(SOURCES, 0, range(HISTORIES))]


# Inputs


def test_the_calendar_is_covered(histories):
    starts = [history.start for history in histories]
    for part, values in (("%H", 24), ("%a", 7), ("%d", 31), ("%m", 12)):
        counts = Counter(start.strftime(part) for start in starts)
        assert len(counts) == values
        assert min(counts.values()) >= 3


@pytest.mark.parametrize("field", attrs.fields_dict(Settings))
def test_each_setting_is_varied_where_a_delay_would_show(histories, field):
    calm = (history for history in histories if not history.environment.cache_lag)
    unhindered = (one for one in calm if all(type(event) in _NO_HINDRANCE for _, event in one.events))
    assert len({getattr(history.settings, field) for history in unhindered}) > 1


@pytest.mark.parametrize("root", ["RayCluster", "RayJob", "RayService"])
def test_a_delay_of_a_status_only_on_openshift_is_noticed(root):
    late = subtle.delaying(subtle.on(WriteStatus, root))

    def planner(snapshot):
        return late(snapshot) if snapshot.settings.openshift else plan(snapshot)

    assert first_failure(openings_about("OpenShift")) is None
    assert first_failure(openings_about("OpenShift"), planner=planner)


# These only pass through to what is built, or make the planner decline. Conformance covers them.
PASSED_THROUGH = {
    *("managedBy", "autoscalerOptions", "headServiceAnnotations", "historyServerOptions", "serveService"),
    *("idleTerminationOptions", "idleTimeoutSeconds", "priority", "submitterConfig", "submitterPodTemplate"),
    *("entrypointNumCpus", "entrypointNumGpus", "entrypointResources"),
    "scaleStrategy",  # which the simulated autoscaler writes
}


@pytest.mark.parametrize("spec", [ClusterSpec, WorkerGroup, JobSpec, RayServiceSpec])
def test_each_field_of_a_spec_is_set_in_some_history(histories, spec):
    edits = [e.patch for history in histories for _, e in history.events if isinstance(e, events.Edit)]
    text = "".join(doc.text for doc in (*edits, *(obj for history in histories for obj in history.objects)))
    names = {f.metadata.get("json", camel(f.name)) for f in attrs.fields(spec) if f.init and f.name[0] != "_"}
    names -= {"document", "unknown", "unknownFields"}
    assert {name for name in names if f'"{name}":' not in text} <= PASSED_THROUGH


@cache
def first_snapshot(number):
    opening = default_openings()[number]
    return load([obj.thaw() for obj in opening.objects], now=opening.start, settings=opening.settings)


@pytest.mark.parametrize("name", subtle.INPUTS)
def test_a_planner_that_is_wrong_for_one_value_of_an_input_is_caught(name):
    when = subtle.INPUTS[name]
    words = {"among other roots": "many clusters", "in a large group": "hundreds"}.get(name)
    likely = (
        opening
        for number, opening in enumerate(default_openings())
        if any(when(first_snapshot(number).only(root)) for root in first_snapshot(number).roots)
    )
    candidates = openings_about(words) if words else likely
    assert first_failure(candidates, planner=subtle.refusing_workers(when))


# Effects


def test_every_sort_of_action_is_among_the_effects():
    assert {matches.verb for matches, _ in subtle.EFFECTS.values()} == set(get_args(Action))


@pytest.mark.parametrize("name", subtle.EFFECTS)
def test_the_loss_of_an_effect_is_noticed(name):
    matches, words = subtle.EFFECTS[name]
    failure = first_failure(openings_about(words), planner=subtle.dropping(matches))
    assert failure
    assert failure.invariant != "planner-does-not-raise"


@pytest.mark.parametrize("name", list(subtle.EFFECTS)[::4])  # the soak tries them all
def test_the_delay_of_an_effect_is_noticed(name):
    matches, words = subtle.EFFECTS[name]
    failure = first_failure(openings_about(words), planner=subtle.delaying(matches))
    assert failure
    assert failure.invariant != "planner-does-not-raise"


@pytest.mark.parametrize("name", list(subtle.UNWRITTEN)[1::5])  # the soak tries them all
def test_a_field_of_a_status_that_is_never_written_is_noticed(name):
    planner, words = subtle.UNWRITTEN[name]
    assert first_failure(openings_about(words), planner=planner)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_planner_is_caught_by_its_invariant(name):
    planner, invariants, words = BROKEN[name]
    failure = first_failure(
        openings_about(words), **{"pod_sets" if "pod_sets" in name else "planner": planner}
    )
    assert failure
    assert failure.invariant in invariants


def test_every_invariant_has_a_planner_that_only_it_is_expected_to_catch():
    """Those of an aspect have theirs beside the aspect's own tests."""
    of_aspects = {inv for suite in SUITES for aspect in suite.aspects for inv in aspect.invariants}
    sole = {invariants[0] for _, invariants, _ in BROKEN.values() if len(invariants) == 1}
    assert sole >= {invariant.name for invariant in INVARIANTS if invariant not in of_aspects}


def test_our_own_planners_pass_a_sample_of_the_histories_as_saved(histories):
    """`nox -s harness` runs them all."""
    for history in histories[::37]:
        saved = scenario_from_json(scenario_to_json(history))
        assert saved == history
        assert check_scenario(saved).histories == 1
