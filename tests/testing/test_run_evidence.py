"""Deleting a head makes the controller answer for a run only if that head could have told of it."""

from datetime import timedelta

import attrs
import pytest

from kuberay_core import plan
from kuberay_core.model import Pod
from kuberay_core.sim import Scenario
from kuberay_core.sim import events as e
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.testing._histories import ENVIRONMENT, SETTINGS
from kuberay_core.testing.ray.manifests import plain_job
from tests.testing.broken import altered


def history(*events):
    return Scenario(
        objects=[plain_job(submissionMode="SidecarMode")],
        events=[(timedelta(seconds=at), event) for at, event in events],
        settings=SETTINGS,
        environment=attrs.evolve(ENVIRONMENT, jitter=0),
    )


def test_deleting_a_head_that_never_started_destroys_no_evidence():
    """The first run and its cluster are gone before the Pod cache shows either."""
    scenario = history(
        (0, e.LagCache(kind="Pod", by=timedelta(seconds=20), lasting=timedelta(seconds=25))),
        (12, e.Remove(name="demo", cluster=True)),
        (36, e.FailPod(name="demo", group="head")),
    )
    check_scenario(scenario, invariants=["one-run-per-attempt"])


def test_deleting_the_head_that_ran_the_entrypoint_is_no_excuse():
    def blind_to_sidecars(snapshot):
        return plan(altered(snapshot, Pod, lambda pod: attrs.evolve(pod, submitter=None, readiness="False")))

    scenario = history(
        (0, e.LagCache(kind="Pod", by=timedelta(seconds=20), lasting=timedelta(seconds=25))),
        (12, e.FailPod(name="demo", group="head")),
    )
    with pytest.raises(CheckFailed, match="runs a second time"):
        check_scenario(scenario, planner=blind_to_sidecars, invariants=["one-run-per-attempt"])
