"""A user's own policies, events, incidents and state machines."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import attrs
import pytest
import yaml
from hypothesis import Phase, settings
from hypothesis.stateful import rule, run_state_machine_as_test

from kuberay_core import CreatePod, DeletePod, InputError, Requeue, is_stuck, plan
from kuberay_core.model import Pod
from kuberay_core.sim import Actor, Scenario, World, events, scenario_from_json, scenario_to_json
from kuberay_core.testing import (
    INVARIANTS,
    CheckFailed,
    DeliberateWait,
    JudgedWorld,
    Step,
    check,
    check_scenario,
)
from kuberay_core.testing.ray.manifests import plain_cluster
from kuberay_core.testing.stateful import PlannerMachine
from tests.testing import broken, subtle
from tests.testing.support import first_failure, openings_about

DUMP = yaml.safe_load((Path(__file__).parents[2] / "docs/examples/stuck-cluster.yaml").read_text())
MINUTE = timedelta(minutes=1)
CAP = 3

# Policies


def capped(snapshot):
    """At most so many workers, which have a GPU each, in all clusters."""
    result, room = (
        plan(snapshot),
        CAP - sum(p.node_type == "worker" for p in broken.everything(snapshot, Pod)),
    )
    wanted = [a for a in result.actions if isinstance(a, CreatePod) and a.index is not None]
    held = wanted[max(room, 0) :]
    again = [Requeue(root=action.root, after=timedelta(seconds=10), reason="no GPU") for action in held[:1]]
    return attrs.evolve(result, actions=[*(a for a in result.actions if a not in held), *again])


def gpus_are_spent(world, _):
    return sum("-worker-" in pod["metadata"]["name"] for pod in world.list("Pod")) >= CAP


def test_a_cap_across_clusters_passes_once_its_wait_is_declared_and_only_while_that_holds():
    two = [plain_cluster(), {**plain_cluster(), "metadata": {"name": "other"}}]
    scenario = Scenario(objects=two, events=[(MINUTE, events.Scale(name="other", replicas=3))])
    budget = [DeliberateWait(reason="the GPUs are spent", holds=gpus_are_spent)]
    assert first_failure([scenario], planner=capped).invariant == "every-wait-ends"
    assert check_scenario(scenario, capped, waits=budget).applied["every-wait-ends"]

    def never_again(snapshot):
        late = snapshot.now > scenario.start + MINUTE
        return broken.without(snapshot, lambda a: isinstance(a, CreatePod)) if late else capped(snapshot)

    freed = attrs.evolve(scenario, events=[(2 * MINUTE, events.Remove(name="demo"))])
    assert first_failure([freed], planner=never_again, waits=budget).invariant == "every-wait-ends"


def forcing(snapshot):
    result = plan(snapshot)
    extra = []
    for root in snapshot.roots:
        for pod in snapshot.objects.pods(root.namespace, root.name):
            if pod.terminating and pod.grace_seconds and is_stuck(pod, snapshot.now):
                fields = {"name": pod.name, "uid": pod.uid, "group": pod.group, "grace_seconds": 0}
                extra.append(DeletePod(root=root, reason="it is stuck", **fields))
            elif pod.terminating and pod.grace_seconds:
                extra.append(Requeue(root=root, after=timedelta(seconds=20), reason="it may get stuck"))
    return attrs.evolve(result, actions=[*result.actions, *extra])


def test_a_policy_that_forces_stuck_pods_out_passes_and_backs_off_when_refused():
    judged = JudgedWorld([plain_cluster()], forcing)
    judged.advance(MINUTE)
    judged.apply(events.LoseNode())
    judged.advance(2 * MINUTE)
    judged.apply(events.RefuseRequests(verb="delete", lasting=4 * MINUTE))
    judged.advance(4 * MINUTE)
    judged.settle()
    assert judged.applied["retries-slow-down"]
    assert not any("deletionTimestamp" in pod["metadata"] for pod in judged.world.list("Pod"))
    assert first_failure(openings_about("long grace: the node of"), planner=forcing) is None


# Events


@attrs.frozen(kw_only=True)
class Unplug(events.Event):
    def __str__(self):
        return "a cable is pulled"


def unplug(sim, _):
    return sim.signal(events.LoseNode())


def trip(*_):
    raise KeyError("the handler's own bug")


def test_an_event_of_the_users_is_judged_and_its_failure_replays():
    actors = [Actor("technician", handles={Unplug: unplug})]
    scenario = Scenario(objects=[plain_cluster()], events=[(MINUTE, Unplug())])
    subject = {"planner": broken.terminating_pods_hold_up_creates, "actors": actors}
    failure = first_failure([scenario], **subject)
    assert "a cable is pulled" in failure.story
    saved = scenario_from_json(scenario_to_json(failure.scenario), actors=actors)
    assert first_failure([saved], **subject).message == failure.message


def test_an_event_that_cannot_be_applied_is_the_callers_error():
    scenario = Scenario(objects=[plain_cluster()], events=[(MINUTE, Unplug())])
    with pytest.raises(InputError, match="no actor"):
        check_scenario(scenario)
    with pytest.raises(KeyError):
        check_scenario(scenario, actors=[Actor("technician", handles={Unplug: trip})])


def test_an_invariant_that_is_named_must_apply():
    scenario = Scenario(objects=[plain_cluster()])
    assert check_scenario(scenario, invariants=["no-pod-too-many"]).applied.keys() == {"no-pod-too-many"}
    with pytest.raises(CheckFailed, match="one-run-per-attempt never applied"):
        check_scenario(scenario, invariants=["one-run-per-attempt"])
    with pytest.raises(InputError, match="did you mean no-pod-too-many"):
        check_scenario(scenario, invariants=["no-pod-to-many"])


# Incidents


def test_a_dump_starts_at_its_latest_time_and_its_pods_stay_as_they_were():
    judged = JudgedWorld(DUMP)
    assert judged.world.now == datetime(2030, 1, 1, 11, 51, tzinfo=UTC)
    judged.settle()
    assert judged.world.get("Pod", "train-gpu-worker-b4nqz", "ml")
    assert "nodeName" not in judged.world.get("Pod", "train-gpu-worker-m2vds", "ml")["spec"]
    judged.apply(events.Scale(replicas=4))
    judged.advance(MINUTE)
    judged.apply(events.EvictPod(index=3))
    judged.advance(MINUTE)
    assert "nodeName" in judged.world.get("Pod", "train-gpu-worker-m2vds", "ml")["spec"]


def test_a_pod_with_no_owner_counts_for_as_long_as_the_cache_may_hold_it():
    judged = JudgedWorld(DUMP)
    for event in (events.LagCache(kind="Pod"), events.EvictPod(), events.Scale(replicas=1)):
        judged.apply(event)
    judged.advance(MINUTE)
    assert judged.applied["no-pod-deleted-unasked"]


def test_only_a_version_1_scenario_keeps_its_start():
    starts = [scenario_from_json({"version": version, "objects": [DUMP]}).start.hour for version in (1, 2)]
    assert starts == [0, 11]


def test_a_dump_of_a_wedge_fails_the_planner_that_caused_it_as_a_list_or_a_watch():
    watch = [{"type": "ADDED", "object": item} for item in DUMP["items"]]
    for objects in ([DUMP], watch):
        with pytest.raises(CheckFailed, match=r"Given RayCluster ml/train[\s\S]*2 of 3 replicas"):
            check(broken.terminating_pods_hold_up_creates, manifests=objects)
        assert first_failure([Scenario(objects=objects)], planner=broken.terminating_pods_hold_up_creates)


def test_a_planner_is_not_blamed_for_the_time_of_a_state_that_a_dump_leaves_out():
    (cluster, *rest), untimed = DUMP["items"], {"status": {"state": "ready"}}
    check_scenario(Scenario(objects=[cluster | untimed, *rest]), plan)
    suspended = Scenario(objects=[plain_cluster() | untimed], events=[(MINUTE, events.Suspend())])
    with pytest.raises(CheckFailed, match="the time of state suspended as absent"):
        check_scenario(suspended, subtle.never_writing("RayCluster", "state_transition_times"))


# Moving a world by hand


def test_a_long_advance_is_judged_step_by_step():
    judged = JudgedWorld([plain_cluster({"numOfHosts": 2})])
    judged.advance(MINUTE)
    judged.apply(events.LoseNode())
    before = judged.world
    judged.advance(10 * MINUTE)
    assert judged.applied["no-pod-deleted-unasked"] == 1

    after = before.advance(judged.world.now)
    (invariant,) = [one for one in INVARIANTS if one.name == "no-pod-deleted-unasked"]
    with pytest.raises(InputError, match="JudgedWorld"):
        list(invariant.judge(Step(before, after, after.effects)))


class Machine(PlannerMachine):
    manifests = (plain_cluster({"numOfHosts": 2}),)

    @rule()
    def lose_a_node(self):
        assert isinstance(self.world, World)
        self.advance(MINUTE)
        self.apply(events.LoseNode())


FEW = settings(max_examples=4, stateful_step_count=4, phases=[Phase.generate])


def test_the_state_machine_passes_our_planner_and_fails_a_broken_one():
    class Broken(Machine):
        planner = broken.never_deletes_a_pod

    run_state_machine_as_test(Machine, settings=FEW)
    with pytest.raises(CheckFailed):
        run_state_machine_as_test(Broken, settings=settings(FEW, max_examples=20, report_multiple_bugs=False))
