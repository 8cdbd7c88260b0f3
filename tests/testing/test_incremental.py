"""Each invariant of the incremental upgrade catches a planner that breaks it."""

from datetime import timedelta

import pytest
from attrs import evolve

from kuberay_core import CallRay, Patch, plan
from kuberay_core.model import Document, Memory, RayService, ServeInfo
from kuberay_core.model.ray import keys
from kuberay_core.sim import events as e
from kuberay_core.testing import INVARIANTS, CheckFailed, check_scenario
from kuberay_core.testing.ray.incremental import ASPECT, history, openings, service
from tests.testing.subtle import changed, trusts_an_old_acceptance

SLOW_GATEWAY, ROLLBACK, _ = openings()


def sends_half_the_capacity(snapshot):
    def halved(action):
        if not isinstance(action, CallRay) or (body := action.body.thaw())["target_capacity"] == 100:
            return action
        return evolve(action, body=Document.of(body | {"target_capacity": body["target_capacity"] / 2}))

    blind = {
        q: evolve(a, target_capacity=None) for q, a in snapshot.answers.items() if isinstance(a, ServeInfo)
    }
    result = plan(evolve(snapshot, answers={**snapshot.answers, **blind}))
    return evolve(result, actions=map(halved, result.actions))


def ignores_the_surge(snapshot):
    def boundless(root):
        strategy = root.spec.upgrade_strategy
        options = evolve(strategy.cluster_upgrade_options, max_surge_percent=100)
        strategy = evolve(strategy, cluster_upgrade_options=options)
        return evolve(root, spec=evolve(root.spec, upgrade_strategy=strategy))

    return plan(changed(snapshot, RayService, boundless))


def takes_deploying_for_running(snapshot):
    def running(info):
        return evolve(
            info, applications={name: evolve(a, status="RUNNING") for name, a in info.applications.items()}
        )

    answers = {q: running(a) if isinstance(a, ServeInfo) else a for q, a in snapshot.answers.items()}
    return plan(evolve(snapshot, answers=answers))


def keeps_the_upgrade_in_memory(snapshot):
    """After a restart it does not know that it was upgrading, and changes no capacity."""
    result, roots = plan(snapshot), snapshot.objects.all(RayService)
    if not any(root.status.pending_service_status.traffic_routed_percent for root in roots):
        return evolve(result, memory=evolve(result.memory, custom=Document.of({"upgrading": True})))
    if snapshot.memory.custom != Memory().custom:
        return result
    resizes = [a for a in result.actions if isinstance(a, Patch) and keys.CAPACITY in a.patch.text]
    return evolve(result, actions=[action for action in result.actions if action not in resizes])


@pytest.mark.parametrize("opening", list(openings()))
def test_our_planner_passes(opening):
    applied = check_scenario(opening).applied
    assert all(applied[invariant.name] for invariant in ASPECT.invariants)


@pytest.mark.parametrize(
    ("planner", "scenario", "invariant"),
    [
        (trusts_an_old_acceptance, SLOW_GATEWAY, "traffic-within-capacity"),
        (sends_half_the_capacity, ROLLBACK, "traffic-within-capacity"),
        (ignores_the_surge, ROLLBACK, "capacity-within-surge"),
        (takes_deploying_for_running, history(root=service(50, 25, 1)), "weight-to-serving-cluster"),
        (keeps_the_upgrade_in_memory, history((62, e.RestartController())), "upgrade-ends"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_broken_planner_is_caught(planner, scenario, invariant):
    with pytest.raises(CheckFailed, match=invariant):
        check_scenario(scenario, planner, invariants=[one for one in INVARIANTS if one.name == invariant])


@pytest.mark.parametrize("at", [57, 70])
def test_a_third_spec_gets_its_cluster_when_the_active_one_is_deleted_midway(at):
    refusal = e.RefuseRequests(kind="HTTPRoute", lasting=timedelta(seconds=40))
    events = (at, refusal), (at, e.Remove(cluster=True)), (at, e.SetImage(image="ray:3"))
    assert check_scenario(history(*events)).applied["upgrade-ends"]
