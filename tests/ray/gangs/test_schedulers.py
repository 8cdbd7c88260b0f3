"""What pods are given under each batch scheduler, and what is said of labels."""

import pytest

from kuberay_core import KUBERAY, Create, CreatePod, InputError, MarkFailed, Patch, Settings, plan
from kuberay_core.sim import events as e
from kuberay_core.sim.stored import dig
from kuberay_core.wire import Request
from tests import builders as b
from tests.ray.gangs.support import GANG, KINDS, Run, cluster, job, settings, task_groups
from tests.support import codes, of_type, planned

SCHEDULERS = {
    "volcano": "volcano",
    "yunikorn": "yunikorn",
    "kai-scheduler": "kai-scheduler",
    "scheduler-plugins": "scheduler-plugins-scheduler",
    "KubernetesWAS": "default-scheduler",
}
every = pytest.mark.parametrize("scheduler", SCHEDULERS)
SELECTING = {"clusterSelector": {"ray.io/cluster": "c"}, "rayClusterSpec": None}
WORKLOAD, TIMEOUT = "Workload.scheduling.k8s.io", "ResourceReservationTimeout"


def new_pods(scheduler, root):
    result = planned([root], settings=settings(scheduler))
    return {action.group: action.manifest.thaw() for action in of_type(result, CreatePod)}


def submitter(run):
    return run.get("Job", "j")["spec"]["template"]


@every
def test_a_job_runs_under_every_scheduler(scheduler):
    """Only Volcano and YuniKorn take its submitter."""
    run = Run(scheduler, job())
    assert run.state == "Running"
    assert {pod["spec"]["schedulerName"] for pod in run.pods} == {SCHEDULERS[scheduler]}
    inside = scheduler in ("volcano", "yunikorn")
    assert submitter(run)["spec"].get("schedulerName") == (scheduler if inside else None)


@every
def test_a_job_on_a_selected_cluster_is_no_gang(scheduler):
    run = Run(scheduler, cluster(), job(**SELECTING))
    assert run.state == "Running"
    assert not dig(submitter(run), "metadata", "annotations")
    assert scheduler not in KINDS or len(run.groups) == 1
    reports = plan(run.world.snapshot).reports
    assert [r.code for r in reports if r.root.kind == "RayJob"] == ["SchedulerLabelIgnored"]


@every
def test_the_operators_scheduler_wins_over_a_templates_and_says_so(scheduler):
    root = cluster(b.group(), labels={**GANG, "kai.scheduler/queue": "q"})
    root["spec"]["workerGroupSpecs"][0]["template"]["spec"]["schedulerName"] = "mine"
    assert new_pods(scheduler, root)["g"]["spec"]["schedulerName"] == SCHEDULERS[scheduler]
    reports = planned([root], settings=settings(scheduler)).reports
    paths = [report.path for report in reports if report.code == "SchedulerOverridden"]
    assert paths == ["spec.workerGroupSpecs[0].template.spec.schedulerName"]


@pytest.mark.parametrize("scheduler", ["yunikorn", "scheduler-plugins", "KubernetesWAS"])
@pytest.mark.parametrize("word", ["false", "False"])
def test_false_turns_the_gang_off(scheduler, word):
    root = cluster(labels=dict.fromkeys(GANG, word))
    head = new_pods(scheduler, root)["headgroup"]
    assert not task_groups(head)
    assert "scheduling.x-k8s.io/pod-group" not in head["metadata"]["labels"]
    assert "schedulingGroup" not in head["spec"]
    result = planned([root], settings=settings(scheduler))
    assert ([action.target.kind for action in of_type(result, Create)], codes(result)) == (["Service"], [])


def test_kai_without_a_queue_is_warned_of():
    kai = settings("kai-scheduler")
    assert codes(planned([cluster()], settings=kai)) == ["NoQueue"]
    assert codes(planned([cluster(labels={"kai.scheduler/queue": "q"})], settings=kai)) == []


@pytest.mark.parametrize(
    ("scheduler", "label", "value"),
    [
        ("", "ray.io/gang-scheduling-enabled", "true"),
        ("", "volcano.sh/queue-name", "q"),
        ("", "ray.io/scheduler-name", "volcano"),
        ("yunikorn", "ray.io/priority-class-name", "high"),
        ("volcano", "yunikorn.apache.org/queue", "q"),
        ("volcano", "kai.scheduler/queue", "q"),
        ("volcano", "ray.io/gang-scheduling-enabled", "false"),
        ("volcano", "volcano.sh/network-topology-highest-tier-allowed", "1"),
    ],
)
@pytest.mark.parametrize("build", [b.ray_cluster, b.ray_job, b.ray_service])
def test_a_label_is_never_ignored_without_a_word(build, scheduler, label, value):
    (report,) = planned([build(meta={"labels": {label: value}})], settings=settings(scheduler)).reports
    assert (report.level, report.code) == ("warning", "SchedulerLabelIgnored")
    assert report.path == f"metadata.labels.{label}"


@pytest.mark.parametrize(
    ("scheduler", "kinds", "verbs"),
    [
        ("volcano", {KINDS["volcano"], "LimitRange"}, {"create", "patch", "delete"}),
        ("scheduler-plugins", {KINDS["scheduler-plugins"], "LimitRange"}, {"create", "patch", "delete"}),
        ("KubernetesWAS", {KINDS["KubernetesWAS"], WORKLOAD}, {"create", "patch", "delete"}),
        ("yunikorn", {"LimitRange"}, set()),
        ("kai-scheduler", set(), set()),
    ],
)
def test_only_the_chosen_scheduler_is_watched_and_granted(scheduler, kinds, verbs):
    def needs(chosen):
        rules = [rule for rule in KUBERAY.rules(chosen) if "podgroups" in rule["resources"]]
        return {kind.key for kind in KUBERAY.watched(chosen)}, {v for rule in rules for v in rule["verbs"]}

    (off, granted_off), (on, granted) = needs(Settings()), needs(settings(scheduler))
    assert (on - off, granted - {"list", "watch"}, granted_off) == (kinds, verbs, set())


@pytest.mark.parametrize(("name", "gates"), [("Volcano", {}), ("volcano", {"KubernetesWAS": True})])
def test_an_unknown_scheduler_or_two_are_refused(name, gates):
    with pytest.raises(InputError, match="batch_scheduler"):
        Settings(batch_scheduler=name, feature_gates=gates)


# YuniKorn


def test_task_groups_hold_the_pods_that_are_made_and_where_they_may_go():
    spread = [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]
    group = b.group(replicas=3, minReplicas=1, numOfHosts=2)
    group["template"]["spec"] |= {"topologySpreadConstraints": spread, "nodeSelector": {"pool": "gpu"}}
    each = {"minResource": {"cpu": "1", "memory": "2Gi"}}
    assert task_groups(new_pods("yunikorn", cluster(group, b.group("idle", suspend=True)))["g"]) == {
        "headgroup": {"minMember": 1, **each},
        "g": {"minMember": 6, "nodeSelector": {"pool": "gpu"}, "topologySpreadConstraints": spread, **each},
    }


def test_the_heads_placeholder_has_room_for_the_autoscaler():
    root = cluster(b.group(replicas=3, minReplicas=1), enableInTreeAutoscaling=True)
    groups = task_groups(new_pods("yunikorn", root)["headgroup"])
    assert groups["headgroup"]["minResource"] == {"cpu": "1500m", "memory": "2560Mi"}
    assert groups["g"]["minMember"] == 1


def test_the_users_own_task_groups_are_passed_on():
    root = cluster(annotations={"yunikorn.apache.org/task-groups": '[{"name": "mine"}]'})
    assert task_groups(new_pods("yunikorn", root)["headgroup"]) == {"mine": {}}


def timed_out(owner):
    head = b.head(owner, phase="Failed")
    head["status"] |= {
        "reason": TIMEOUT,
        "conditions": [b.condition("PodScheduled", "False", "Unschedulable")],
    }
    return head


@pytest.mark.parametrize(("limit", "state"), [(0, "Failed"), (1, "Retrying")])
def test_a_gang_that_yunikorn_gives_up_on_fails_the_attempt(limit, state):
    root = job(state="Initializing", backoffLimit=limit)
    own = b.job_cluster(root, ready=False)
    (failure,) = of_type(planned([root, own, timed_out(own)], settings=settings("yunikorn")), MarkFailed)
    assert (failure.status.job_deployment_status, failure.status.reason) == (state, TIMEOUT)


def test_the_job_learns_of_it_although_the_pod_is_deleted_first():
    root, yunikorn = job(state="Initializing"), settings("yunikorn")
    own = b.job_cluster(root, ready=False)
    first = planned([own, timed_out(own)], settings=yunikorn)
    (patch,) = of_type(first, Patch)
    own["metadata"] |= patch.patch.thaw()["metadata"]
    assert of_type(first, CreatePod) == of_type(planned([own], settings=yunikorn), CreatePod) == []
    assert [action.cause for action in of_type(planned([root, own], settings=yunikorn), MarkFailed)] == [
        TIMEOUT
    ]


def test_a_cluster_of_its_own_says_so_and_tries_again():
    root = cluster(b.group())
    result = planned([root, timed_out(root)], settings=settings("yunikorn"))
    assert (codes(result), of_type(result, Patch), len(of_type(result, CreatePod))) == ([TIMEOUT], [], 2)


# Kubernetes' own


def test_a_workload_and_its_pod_group_come_before_the_pods():
    run, policy = Run("KubernetesWAS", cluster(b.group())), {"gang": {"minCount": 3}}
    assert run.get(WORKLOAD, "c")["spec"] == {
        "controllerRef": {"apiGroup": "ray.io", "kind": "RayCluster", "name": "c"},
        "podGroupTemplates": ({"name": "cluster", "schedulingPolicy": policy},),
    }
    assert run.get(KINDS["KubernetesWAS"], "c-cluster")["spec"] == {
        "podGroupTemplateRef": {"workload": {"workloadName": "c", "podGroupTemplateName": "cluster"}},
        "schedulingPolicy": policy,
    }
    assert [pod["spec"]["schedulingGroup"] for pod in run.pods] == [{"podGroupName": "c-cluster"}] * 3
    made = [kind for verb, kind in run.writes() if verb == "create" and kind != "Service"]
    assert made[:3] == [WORKLOAD, KINDS["KubernetesWAS"], "Pod"]


def test_a_new_size_replaces_both_without_a_failure_or_a_lost_pod():
    run, kind = Run("KubernetesWAS", cluster(b.group())), KINDS["KubernetesWAS"]
    protect = {"metadata": {"finalizers": ["scheduling.k8s.io/podgroup-protection"]}}
    url = f"/apis/scheduling.k8s.io/v1alpha2/namespaces/{b.NAMESPACE}/podgroups/c-cluster"
    run.world, _ = run.world.request(Request(method="PATCH", url=url, body=protect))
    run.effects.clear()
    run.after(e.Scale(replicas=3), seconds=1)
    assert [write for write in run.writes() if write[1] in (kind, WORKLOAD, "Pod")] == [
        ("update", kind),
        ("delete", kind),
        ("delete", WORKLOAD),
        ("create", WORKLOAD),
        ("create", kind),
        ("create", "Pod"),
    ]
    assert run.groups[0]["spec"]["schedulingPolicy"] == {"gang": {"minCount": 4}}


def test_a_cluster_that_cannot_take_part_is_told():
    run = Run("KubernetesWAS", cluster(b.group()))
    run.after(e.Edit(patch={"spec": {"enableInTreeAutoscaling": True}}))
    assert (run.groups, run.world.list(WORKLOAD)) == ((), ())
    assert codes(plan(run.world.snapshot)) == ["SchedulerLabelIgnored"]


@pytest.mark.parametrize(
    ("scheduler", "phase", "joins"),
    [("kai-scheduler", "Running", True), ("default-scheduler", "Running", False), ("other", "Failed", True)],
)
def test_a_new_pod_goes_to_kai_unless_a_pod_of_another_scheduler_holds_a_place(scheduler, phase, joins):
    root = cluster(b.group(), labels={"kai.scheduler/queue": "q"})
    head = b.head(root, phase=phase)
    head["spec"]["schedulerName"] = scheduler
    result = planned([root, head], settings=settings("kai-scheduler"))
    names = {action.manifest.thaw()["spec"].get("schedulerName") for action in of_type(result, CreatePod)}
    assert (names, codes(result)) == (({"kai-scheduler"}, []) if joins else ({None}, ["OutsideTheGang"]))


@pytest.mark.parametrize("scheduler", ["volcano", "yunikorn"])
@pytest.mark.parametrize(("own", "warned"), [("mine", True), (None, False)])
def test_a_submitters_own_scheduler_is_overridden_with_a_word(scheduler, own, warned):
    template = {"spec": b.template()["spec"] | {"restartPolicy": "Never", "schedulerName": own or scheduler}}
    root = job(state="Initializing", submitterPodTemplate=template)
    assert codes(planned([root], settings=settings(scheduler))) == ["SchedulerOverridden"] * warned


def test_a_job_that_yunikorn_has_given_up_on_does_not_also_start():
    root = job(state="Initializing")
    *objects, head = b.with_head(b.job_cluster(root))
    failed = b.worker(objects[0], 0, phase="Failed")
    failed["status"]["reason"] = TIMEOUT
    result = planned([root, *objects, head, failed], settings=settings("yunikorn"))
    assert ([action.cause for action in of_type(result, MarkFailed)], of_type(result, Create)) == (
        [TIMEOUT],
        [],
    )
