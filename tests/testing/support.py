"""The default check's own openings, so that a test can go straight to the one that it is about."""

from functools import cache

from kuberay_core import KUBERAY, plan, pod_sets
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.testing._check import openings, sources_of
from kuberay_core.testing._subject import Subject

SUBJECT = Subject.of(plan, pod_sets, KUBERAY, (), (), None)
SOURCES = sources_of(SUBJECT, None, None, None)


@cache
def default_openings():
    return openings(SOURCES, seed=0)


def openings_about(words):
    found = [opening for opening in default_openings() if words in opening.description]
    assert found, f"no opening is described as {words}"
    return found


def first_failure(scenarios, **subject):
    for scenario in scenarios:
        try:
            check_scenario(scenario, **subject)
        except CheckFailed as error:
            return error.failure
    return None
