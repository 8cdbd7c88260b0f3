"""The two example operators pass the check, and broken copies of them do not."""

import sys
from datetime import datetime, timedelta
from pathlib import Path
from types import ModuleType

import pytest
import yaml

from kuberay_core import Controller, InputError, Operator, Plan, Settings
from kuberay_core.sim import Scenario, World, events
from kuberay_core.testing import CheckFailed, Invariant, Suite, check, check_scenario

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
SMALL_BUDGET = Settings(idle_requeue=None, custom={"gpuHours": 0.05})  # 180 GPU-seconds


def example(name, right="", wrong=""):
    """The module, with one piece of its text replaced."""
    source, module = (EXAMPLES / f"{name}.py").read_text(encoding="utf-8"), ModuleType(name)
    assert right in source
    sys.modules[name] = module  # attrs looks a class's module up
    exec(compile(source.replace(right, wrong), name, "exec"), vars(module))
    return sys.modules.pop(name)


def manifest(name):
    return yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text(encoding="utf-8"))


def within_budget(step):
    """Counted from the clusters, not from the Workspaces' own meters. By now a busy one has spent it."""
    for workspace in step.after.list("Workspace"):
        cluster = step.after.get("RayCluster", workspace["metadata"]["name"])
        made = datetime.fromisoformat(workspace["metadata"]["creationTimestamp"])
        if cluster and step.after.now - made > timedelta(minutes=5):
            yield (
                None if cluster["spec"].get("suspend") else "its cluster runs on, though the budget is spent"
            )


BUDGET = Invariant(name="budget", statement="A spent budget suspends.", judge=within_budget)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("pool", ["stuck-pod-never-freezes-scaling", "indices-never-reused"]),
        ("workspace", ["every-wait-ends"]),
    ],
)
def test_it_passes_and_the_invariants_apply(name, shown):
    summary = check(operator=example(name).operator, manifests=[manifest(name)], histories=30)
    assert all(
        summary.applied[invariant] >= 5 for invariant in [*shown, "nothing-leaks", "nothing-created-twice"]
    )


@pytest.mark.parametrize(
    ("name", "right", "wrong", "invariant"),
    [
        (
            "pool",
            "if pool.terminating:",
            "if any(pod.terminating for pod in draft.objects.pods_of(pool)):",
            "stuck-pod-never-freezes-scaling",
        ),
        (
            "pool",
            "draft.objects.pods_of(pool),",
            "[pod for pod in draft.objects.pods_of(pool) if not pod.terminating],",
            "indices-never-reused",
        ),
        ("pool", "build=pod)", "build=pod, remove_surplus=False)", "every-wait-ends"),
        ("workspace", 'draft.release_finalizer("its cluster is gone")', "pass", "every-wait-ends"),
        ("workspace", "if gpus != status.gpus:", "if gpus:", "settled-world-is-silent"),
        (
            "workspace",
            "draft.keep(CLAIM, workspace.name,",
            'draft.keep(CLAIM, "home" + "-b" * (draft.now.second > 4),',
            "nothing-created-twice",
        ),
    ],
)
def test_a_broken_copy_is_caught_with_a_short_story(name, right, wrong, invariant):
    with pytest.raises(CheckFailed) as caught:
        check(operator=example(name, right, wrong).operator, manifests=[manifest(name)])
    assert caught.value.failure.invariant == invariant
    assert len(caught.value.failure.story.splitlines()) <= 14


def test_a_copy_that_sleeps_through_the_end_of_the_budget_is_caught_by_an_invariant_of_its_suite():
    def run(module):
        late = [(timedelta(minutes=6), events.RestartController())]
        scenario = Scenario(objects=[manifest("workspace")], events=late, settings=SMALL_BUDGET)
        suite = Suite(kind=module.WORKSPACE, invariants=[BUDGET])
        return check_scenario(scenario, operator=module.operator, suites=[suite])

    assert run(example("workspace")).applied["budget"]
    with pytest.raises(CheckFailed, match="the budget is spent"):
        run(example("workspace", "if left > 0 and (rate", "if False and (rate"))


def test_workspaces_share_the_budget_of_their_namespace():
    def named(name, namespace):
        return manifest("workspace") | {"metadata": {"name": name, "namespace": namespace}}

    objects = [named("a", "team"), named("b", "team"), named("c", "alone")]
    world = World.start(objects, operator=example("workspace").operator, settings=SMALL_BUDGET)
    start, suspended = world.now, []
    for seconds in (44, 47, 89, 92):  # four GPUs use 180 GPU-seconds in 45 s, and two in 90 s
        world = world.advance(start + timedelta(seconds=seconds))
        suspended.append({c["metadata"]["name"] for c in world.list("RayCluster") if c["spec"]["suspend"]})
    assert suspended == [set(), {"a", "b"}, {"a", "b"}, {"a", "b", "c"}]
    assert {workspace["status"]["phase"] for workspace in world.list("Workspace")} == {"OverBudget"}


def test_a_check_that_plans_nothing_does_not_pass():
    pool, scenario = example("pool"), Scenario(objects=[manifest("pool")])
    with pytest.raises(CheckFailed, match=r"plans RayCluster.*hold only Pool"):
        check(manifests=[manifest("pool")])
    with pytest.raises(CheckFailed, match="hold only Pool"):
        check_scenario(scenario, lambda snapshot: 1 / 0)
    idle = Operator([Controller(pool.POOL, lambda draft: None)])
    with pytest.raises(CheckFailed, match="wrote nothing"):
        check(operator=idle, manifests=[manifest("pool")], histories=1)
    with pytest.raises(CheckFailed, match="stays at 0 of 3"):
        check_scenario(scenario, lambda snapshot: Plan(), operator=pool.operator)
    with pytest.raises(InputError, match="nothing would check Pool"):
        check(operator=pool.operator)
