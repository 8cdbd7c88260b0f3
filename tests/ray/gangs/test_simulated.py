"""The simulator's batch schedulers, and the invariant about a gang's size."""

import attrs
import pytest

from kuberay_core import Create, Patch, plan
from kuberay_core.model import Document
from kuberay_core.sim import Environment, World
from kuberay_core.sim import events as e
from kuberay_core.sim.capacity.gangs import size_of
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.testing.ray import gangs
from tests import builders as b
from tests.ray.gangs.support import GANG, KINDS, Run, cluster, job, settings, task_groups

POLICY = "placeholderTimeoutInSeconds=30 gangSchedulingStyle=Hard"
HARD = {"yunikorn.apache.org/schedulingPolicyParameters": POLICY}
OPENINGS = list(gangs.openings())


def bound(run):
    return sum("nodeName" in pod["spec"] for pod in run.pods)


@pytest.mark.parametrize("scheduler", [*KINDS, "yunikorn", "kai-scheduler", ""])
def test_a_gang_starts_whole_or_not_at_all(scheduler):
    """Four pods, with room for three, and then three."""
    run = Run(scheduler, cluster(b.group(replicas=3)), environment=Environment(capacity=3))
    assert bound(run) == (0 if scheduler else 3)
    assert bound(run.after(e.Scale(replicas=2))) == 3


def switched_on(scheduler, root):
    """It has been running under an operator with no batch scheduler."""
    run = Run("", root)
    run.scheduler = scheduler
    run.world = World.start(run.world.objects, now=run.world.now, settings=settings(scheduler))
    return run.after()


@pytest.mark.parametrize("scheduler", [*KINDS, "yunikorn", "kai-scheduler"])
def test_a_new_pod_does_not_wait_for_those_from_before_the_scheduler(scheduler):
    run = switched_on(scheduler, cluster(b.group(replicas=3)))
    assert ("delete", "Pod") not in run.writes()[4:]
    assert bound(run.after(e.EvictPod(group="g"), seconds=60)) == 4
    assert bound(run.after(e.Scale(replicas=5))) == 6
    if scheduler in KINDS:
        assert size_of(*run.groups) == 3
    elif scheduler == "yunikorn":
        counts = {tuple(g["minMember"] for g in task_groups(p).values()) for p in run.pods if task_groups(p)}
        assert counts == {(0, 1), (0, 3)}
    else:
        assert "OutsideTheGang" in [report.code for report in plan(run.world.snapshot).reports]
    run.after(e.Suspend(), seconds=60).after(e.Edit(patch={"spec": {"suspend": False}}))
    assert (bound(run), len({pod["spec"]["schedulerName"] for pod in run.pods})) == (6, 1)
    assert scheduler not in KINDS or size_of(*run.groups) == 6


@pytest.mark.parametrize("scheduler", ["scheduler-plugins", "KubernetesWAS"])
def test_the_gang_label_can_be_added_and_taken_away_without_stranding_a_pod(scheduler):
    def label(value):
        return e.Edit(patch={"metadata": {"labels": dict.fromkeys(GANG, value)}})

    run = Run(scheduler, cluster(b.group(replicas=2), labels={}), environment=Environment(capacity=5))
    assert bound(run.after(label("true"), e.Scale(replicas=3))) == 4
    assert bound(run.after(e.Scale(replicas=5))) == 4
    assert bound(run.after(label(None), seconds=60)) == 5


def hard_job(**spec):
    root = job(GANG, **spec)
    root["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"] = {"annotations": HARD}
    return root


def test_a_job_whose_hard_gang_never_fits_is_retried_and_then_fails():
    run = Run("yunikorn", hard_job(backoffLimit=1), environment=Environment(capacity=2), seconds=100)
    status = run.get("RayJob", "j")["status"]
    assert (run.state, status["reason"], status["failed"]) == ("Failed", "ResourceReservationTimeout", 2)
    assert (run.pods, run.writes().count(("create", "Pod"))) == ((), 6)


def test_a_hard_gang_that_fits_is_left_alone():
    assert Run("yunikorn", hard_job(), environment=Environment(capacity=3), seconds=100).state == "Complete"


def never_resizes(snapshot):
    """As KubeRay under scheduler-plugins, or for a suspended cluster."""
    result = plan(snapshot)
    kept = [a for a in result.actions if not (isinstance(a, Patch) and a.target.kind in KINDS.values())]
    return attrs.evolve(result, actions=kept)


def forgets_the_head(snapshot):
    def smaller(action):
        if isinstance(action, Create) and action.target.kind in KINDS.values():
            manifest = action.manifest.thaw()
            manifest["spec"]["minMember"] -= 1
            return attrs.evolve(action, manifest=Document.of(manifest))
        return action

    result = never_resizes(snapshot)
    return attrs.evolve(result, actions=map(smaller, result.actions))


@pytest.mark.parametrize(
    ("planner", "opening", "words"),
    [
        (never_resizes, 0, "is a gang of 5, but 0 pods are asked for"),
        (forgets_the_head, 1, "is a gang of 1, but 2 pods are asked for"),
    ],
)
def test_a_gang_of_the_wrong_size_is_caught(planner, opening, words):
    with pytest.raises(CheckFailed, match=words):
        check_scenario(OPENINGS[opening], planner, invariants=[gangs.GANG_SIZE])


@pytest.mark.parametrize("opening", OPENINGS)
def test_the_planners_keep_every_invariant_under_each_scheduler(opening):
    assert check_scenario(opening).applied["gang-size"] > 0


def test_a_copy_of_a_jobs_cluster_is_told_that_its_pods_wait_for_a_pod_group():
    origin = {"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": "j"}
    run = Run("volcano", cluster(b.group(replicas=2), labels=origin))
    (report,) = plan(run.world.snapshot).reports
    assert (bound(run), report.code, "ray-j-pg" in report.message) == (0, "NoPodGroup", True)
