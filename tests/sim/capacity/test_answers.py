"""Small questions whose answers were worked out from Kubernetes' documented rules, or by arithmetic."""

from datetime import timedelta
from itertools import product
from random import Random

import pytest

from kuberay_core import InputError
from kuberay_core.sim import Environment, Queue, Scenario, World, jobs_from_csv, simulate
from kuberay_core.sim import events as e

from ..test_world import cluster, job, play
from .support import GPU, fate, gpu_nodes, node, pod, run, settled, starts, submit

NOW, MINUTE, HOUR = timedelta(0), timedelta(minutes=1), timedelta(hours=1)
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}


def owned_by(kind):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "o", "uid": "o", "controller": True}
    return {"ownerReferences": [owner]}


def verdicts(trace):
    return {each.name: each.never_fits for each in trace.summary.blocked}


@pytest.mark.parametrize("scheduler", ["default", "gang"])
def test_three_whole_nodes_never_fit_on_two_though_some_of_the_pods_do(scheduler):
    assert verdicts(run(submit(0, "big", 3), pools=gpu_nodes(2), scheduler=scheduler)) == {"big": True}


def test_a_job_that_is_partly_placed_and_would_fit_alone_only_waits():
    jobs = submit(0, "first", length=3600), submit(1, "second", 2)
    assert verdicts(run(*jobs, pools=gpu_nodes(2), until=60)) == {"second": False}


@pytest.mark.parametrize(("kind", "never"), [("DaemonSet", True), ("Node", True), ("ReplicaSet", False)])
def test_the_room_of_a_pod_that_every_node_keeps_never_comes_free(kind, never):
    objects = [node("n"), pod("agent", 1, owned_by(kind), nodeName="n"), pod("whole", 4)]
    assert verdicts(simulate(Scenario(objects=objects))) == {"whole": never}


@pytest.mark.parametrize(
    "limit",
    [
        {"pools": gpu_nodes(1)},
        {"pools": gpu_nodes(1), "scheduler": "gang"},
        {"queues": [Queue(name="q", quota={GPU: 8})]},
    ],
)
def test_rows_that_arrive_together_start_in_the_files_order_unless_one_has_priority(limit):
    rows = "name,arrival,length,gpus,queue,priority\nz,0,9,8,q,\nb,0,9,8,q,\nurgent,0,9,8,q,1\na,0,9,8,q,\n"
    assert list(starts(run(*jobs_from_csv(rows), **limit))) == ["urgent", "z", "b", "a"]


def test_a_second_job_of_one_name_is_refused_and_not_dropped():
    with pytest.raises(InputError, match="two jobs are called job-1"):
        run((0, e.Arrivals(jobs=1, over=MINUTE)), *jobs_from_csv("arrival,length\n0,60\n"))


def test_exponential_lengths_take_their_mean_from_the_environment_if_the_stream_has_none():
    def ends(length, **environment):
        stream = e.Arrivals(jobs=3, over=MINUTE, lengths="exponential", length=length)
        return [each.ended for each in run((0, stream), **environment).summary.jobs]

    assert ends(None, job_run=10 * MINUTE) == ends(10 * MINUTE)


def test_a_pod_with_no_class_has_the_global_default_priority():
    def priority(name, value, **more):
        head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}}
        return {**head, "value": value, **more}

    classes = priority("usual", 100, globalDefault=True), priority("low", 10)
    assert fate(settled(node("n"), *classes, pod("a", 3, priorityClassName="low"), pod("b", 3)), "b") == "n"


@pytest.mark.parametrize(
    ("tolerations", "seconds"),
    [
        ([], 300),
        ([{**UNREACHABLE, "tolerationSeconds": 30}], 30),
        ([{**UNREACHABLE, "tolerationSeconds": -1}], 0),
        ([{**UNREACHABLE, "key": "node.kubernetes.io/not-ready", "tolerationSeconds": 30}], 300),
        ([{**UNREACHABLE, "effect": "NoSchedule"}], 300),
        ([UNREACHABLE], None),
        ([{"operator": "Exists"}], None),
    ],
)
def test_a_lost_node_evicts_a_pod_when_its_toleration_ends(tolerations, seconds):
    world = settled(node("n"), pod("p", tolerations=tolerations))
    effects = play(world.apply(e.LoseNode(node="n")), 3600).effects
    evictions = (round((x.at - world.now).total_seconds()) for x in effects if x.note == "its node is lost")
    assert next(evictions, None) == seconds


def test_the_environments_eviction_stands_for_the_toleration_that_a_real_server_adds():
    admitted = pod("p", tolerations=[{**UNREACHABLE, "tolerationSeconds": 300}])
    world = settled(node("n"), admitted, eviction=MINUTE).apply(e.LoseNode(node="n"))
    (evicted,) = (x.at for x in play(world, 3600).effects if x.note == "its node is lost")
    assert evicted - world.now == MINUTE


def test_a_pool_keeps_an_idle_node_for_a_gang_that_waits_for_another():
    """`b` comes while `a`'s node idles, and waits for one scan, one start-up and three starts of pods."""
    pools = gpu_nodes(0, max_nodes=2, start_up=5 * MINUTE, idle_timeout=MINUTE)
    trace = run(submit(0, "a"), submit(450, "b", 2), pools=pools, scheduler="gang", until=3600)
    assert starts(trace) == {"a": 10 + 300 + 15, "b": 450 + 10 + 300 + 15}
    assert trace.summary.of(GPU).offered[-1] == 0


def test_a_run_waits_for_room_that_is_known_to_come_however_late():
    other = pod("other", 4, {"annotations": {"kuberay-core/sim-run": "48h"}})
    behind_a_pod = Scenario(
        objects=[node("n", memory="8Gi"), other], events=[submit(9, "a", gpus=0, cpus="4")]
    )
    assert starts(simulate(behind_a_pod))["a"] == pytest.approx(48 * 3600, abs=30)
    template = job("HTTPMode", shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=48 * 3600)
    behind_a_ttl = run(submit(0, "a"), submit(1, "b"), pools=gpu_nodes(1), job_template=template)
    assert starts(behind_a_ttl)["b"] == pytest.approx(48 * 3600 + 100, abs=60)


def test_a_run_shows_what_follows_the_loss_of_a_node():
    """Its pod is stuck after 300 s of toleration, 30 s of grace and the threshold of 120 s."""
    trace = simulate(Scenario(objects=[node("n"), pod("p")], events=[(MINUTE, e.LoseNode(node="n"))]))
    assert trace.summary.of("cpu").stuck_hours == pytest.approx((900 - 450) / 3600, abs=0.001)


def scaled(head, worker):
    manifest = cluster(1, {"rayStartParams": worker}, enableInTreeAutoscaling=True)
    manifest["spec"]["headGroupSpec"]["rayStartParams"] = head
    return manifest


def test_tasks_that_a_failing_autoscaler_finds_no_node_for_are_counted_as_waiting():
    """The one worker runs two of the five."""
    demand = [(NOW, e.Demand(tasks=5))]
    summary = simulate(Scenario(objects=[scaled({}, {"num-cpus": "2"})], events=demand, until=HOUR)).summary
    assert summary.task_hours_waited == pytest.approx(3, abs=0.02)
    assert summary.warnings == (
        "the autoscaler of demo fails in every loop: group head does not say how many CPUs it has",
    )


def in_queue(manifest, **labels):
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q", **labels}
    return manifest


SCALED = scaled({"num-cpus": "0"}, {"num-cpus": "2"})
BATCH = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}, "spec": {}}
REPLICA = pod("p", 1, owned_by("ReplicaSet"), nodeName="n")


@pytest.mark.parametrize(
    ("obj", "event", "warning"),
    [
        (REPLICA, e.DrainNode(node="n"), "an evicted pod of a ReplicaSet is not replaced"),
        (REPLICA, e.LoseNode(node="n"), "an evicted pod of a ReplicaSet is not replaced"),
        (BATCH, e.Heal(), "a Job has no pod here"),
        (pod("p", priorityClassName="high"), e.Heal(), "has no PriorityClass high"),
        (
            in_queue(cluster(), **{"kueue.x-k8s.io/priority-class": "a"}),
            e.Heal(),
            "no WorkloadPriorityClass a",
        ),
        (in_queue(job("HTTPMode")), e.Heal(), "would refuse a RayJob without shutdownAfterJobFinishes"),
        (in_queue(cluster(enableInTreeAutoscaling=True)), e.Heal(), "would refuse enableInTreeAutoscaling"),
        (SCALED, e.Demand(tasks=1, resources={"cpu": 1}), "room for a task of 1 cpu"),
    ],
)
def test_an_answer_that_would_mislead_comes_with_a_warning(obj, event, warning):
    scenario = Scenario(
        objects=[node("n"), obj], events=[(MINUTE, event)], environment=Environment(queues=[Queue(name="q")])
    )
    assert any(warning in each for each in simulate(scenario).summary.warnings)


def test_a_drain_of_rays_own_pods_needs_no_warning():
    scenario = Scenario(objects=[node("n", memory="8Gi"), SCALED], events=[(MINUTE, e.DrainNode(node="n"))])
    assert simulate(scenario).summary.warnings == ()


@pytest.mark.parametrize("name", ["gpu", "CPU", f"requests.{GPU}"])
def test_a_quota_that_no_pod_can_request_is_warned_of(name):
    queue = Queue(name="q", quota={name: 1, GPU: 1, "cpu": 1, "memory": 1, "pods": 1})
    assert run(queues=[queue]).summary.warnings == (
        f"no pod can request {name}, so that quota of queue q limits nothing",
    )


def test_a_resource_quota_names_the_jobs_that_it_holds():
    """`a` has both of the quota's pods. `b` needs as many, and `c` one more."""
    jobs = submit(1, "a", length=3600), submit(9, "b"), submit(9, "c", 2)
    trace = run((0, e.SetQuota(pods=2)), *jobs, until=60)
    assert verdicts(trace) == {"b": False, "c": True}
    assert trace.summary.blocked[1].why == "it needs 3 pods, and ResourceQuota pods allows 2"


def of_sizes(head, *workers):
    def template(cpu):
        return {"spec": pod("", cpu)["spec"]}

    groups = [
        {"groupName": f"g{n}", "replicas": 1, "template": template(cpu)} for n, cpu in enumerate(workers)
    ]
    return cluster(headGroupSpec={"template": template(head)}, workerGroupSpecs=groups)


@pytest.mark.parametrize("placement", ["spread", "pack"])
def test_a_gang_of_unlike_pods_starts_exactly_when_some_assignment_fits(placement):
    """Every assignment of pods to nodes is tried here. No greedy order fits the first case."""
    draw = Random(0).choices
    cases = [([10, 10], [5, 4, 4, 3, 2, 2])]
    cases += [(draw(range(6, 10), k=3), draw(range(2, 7), k=5)) for _ in range(25)]
    for room, sizes in cases:
        fits = any(
            all(
                sum(s for s, at in zip(sizes, way, strict=True) if at == n) <= cpu
                for n, cpu in enumerate(room)
            )
            for way in product(range(len(room)), repeat=len(sizes))
        )
        objects = [*(node(f"n{n}", cpu=cpu, memory="64Gi") for n, cpu in enumerate(room)), of_sizes(*sizes)]
        environment = Environment(scheduler="gang", placement=placement)
        trace = simulate(Scenario(objects=objects, environment=environment, until=MINUTE))
        assert (bool(starts(trace)), verdicts(trace)) == (fits, {} if fits else {"demo": True}), (room, sizes)


def test_a_cluster_that_only_a_tight_packing_fits_is_not_said_never_to():
    """5 + 3 + 2 and 4 + 4 + 2, once the other pod has gone."""
    nodes = [node(name, cpu=10, memory="64Gi") for name in "mn"]
    objects = [*nodes, pod("other", nodeName="n"), of_sizes(5, 4, 4, 3, 2, 2)]
    assert verdicts(simulate(Scenario(objects=objects, until=MINUTE))) == {"demo": False}


@pytest.mark.parametrize(("least", "never"), [(2, False), (3, True)])
def test_an_autoscaling_cluster_never_fits_only_if_its_minimum_does_not(least, never):
    group = {"minReplicas": least, "template": {"spec": pod("", 4)["spec"]}}
    nodes = [node(name, cpu=6, memory="64Gi") for name in "mn"]
    manifest = cluster(9, group, enableInTreeAutoscaling=True)
    assert verdicts(simulate(Scenario(objects=[*nodes, manifest], until=MINUTE))) == {"demo": never}


def test_an_elastic_workload_whose_growth_has_no_quota_is_named():
    manifest = in_queue(cluster(1))
    manifest["metadata"]["annotations"] = {"kueue.x-k8s.io/elastic-job": "true"}
    environment = Environment(queues=[Queue(name="q", quota={"pods": 2})])
    trace = simulate(
        Scenario(objects=[manifest], events=[(MINUTE, e.Scale(replicas=2))], environment=environment)
    )
    assert [(each.why, each.never_fits) for each in trace.summary.blocked] == [
        ("queue q has too little pods left", False)
    ]


@pytest.mark.parametrize("outage", [e.LoseNode, e.DrainNode])
@pytest.mark.parametrize(("most", "started"), [(None, {}), (2, {"a": 10 + 120 + 15})])
def test_a_pool_with_a_maximum_replaces_a_node_and_a_fixed_one_does_not(outage, most, started):
    trace = run(
        (0, outage(node="gpu-0")), submit(0, "a", 2), pools=gpu_nodes(2, max_nodes=most), scheduler="gang"
    )
    assert starts(trace) == started
    assert trace.summary.of(GPU).offered[-1] == 16


def test_a_pool_shrinks_again_when_its_lost_node_returns():
    """The replacement comes at 130 s, and one of the two goes 10 minutes later."""
    outage = (0, e.LoseNode(node="gpu-0")), (300, e.RestoreNodes())
    trace = run(*outage, pools=gpu_nodes(1, max_nodes=1), until=3600)
    assert trace.summary.node_hours == pytest.approx(1 + (600 - 130) / 3600, abs=0.001)


def test_a_new_node_is_not_lost_because_an_earlier_one_of_its_name_was():
    jobs = submit(0, "a"), (400, e.LoseNode(node="gpu-0")), submit(2000, "b")
    assert starts(run(*jobs, pools=gpu_nodes(0, max_nodes=1)))["b"] == 2000 + 10 + 120 + 15


REPAIR = {"key": "repair", "value": "disk", "effect": "NoExecute"}


@pytest.mark.parametrize("from_the_start", [False, True])
@pytest.mark.parametrize(
    ("taint", "tolerations", "seconds"),
    [
        (REPAIR, [], 0),
        (REPAIR, [REPAIR], None),
        (REPAIR, [{**REPAIR, "value": "fan"}], 0),
        (REPAIR, [{"key": "repair", "operator": "Exists", "tolerationSeconds": 90}], 90),
        ({**REPAIR, "effect": "NoSchedule"}, [], None),
        ({"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}, [], 300),
    ],
)
def test_a_no_execute_taint_evicts_a_pod_when_its_toleration_ends(
    taint, tolerations, seconds, from_the_start
):
    tainted, bound = node("n", spec={"taints": [taint]}), pod("p", nodeName="n", tolerations=tolerations)
    world = World.start([bound, tainted if from_the_start else node("n")]).apply(e.Apply(manifest=tainted))
    evictions = (x.at - world.now for x in play(world, 3600).effects if "tolerate" in x.note)
    assert next((round(after.total_seconds()) for after in evictions), None) == seconds


def test_a_taint_that_is_lifted_in_time_evicts_nobody():
    world = settled(
        node("n", spec={"taints": [REPAIR]}), pod("p", tolerations=[{**REPAIR, "tolerationSeconds": 90}])
    )
    assert fate(play(world, e.Apply(manifest=node("n", spec={"taints": []})), 600), "p") == "n"


def test_a_run_with_nodes_waits_for_a_job_of_the_usual_length_and_for_a_node_that_is_starting():
    pools = gpu_nodes(0, max_nodes=1, start_up=8 * MINUTE)
    environment = Environment(pools=pools, job_run=HOUR)
    (record,) = simulate(Scenario(objects=[job("K8sJobMode")], environment=environment)).summary.jobs
    assert record.ended.total_seconds() == pytest.approx(10 + 480 + 15 + 3600, abs=5)
    assert starts(simulate(Scenario(objects=[cluster()], environment=environment))) == {"demo": 10 + 480 + 10}


def test_pods_on_nodes_that_a_dump_lacks_do_not_count_against_the_nodes_that_it_has():
    objects = [pod("here", 1, nodeName="n"), pod("there", 8, nodeName="m"), node("n")]
    summary = simulate(Scenario(objects=objects)).summary
    assert summary.of("cpu").utilisation == pytest.approx(0.25, abs=1e-5)
    assert summary.warnings == ("pods on nodes that the input lacks are left out of the usage",)


def test_the_workers_of_a_row_are_one_gang_though_the_template_autoscales():
    template = job("K8sJobMode", shutdownAfterJobFinishes=True)
    template["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"] = True
    jobs = submit(0, "a", length=3600), submit(1, "pair", 2), submit(2, "one")
    assert list(
        starts(run(*jobs, pools=gpu_nodes(2), scheduler="gang", job_template=template, until=60))
    ) == ["a", "one"]


def test_a_job_that_escapes_every_queue_or_outlives_a_worker_is_warned_of():
    assert "names no queue" in run(submit(0, "a"), queues=[Queue(name="q")]).summary.warnings[0]
    drained = run(submit(0, "a"), (60, e.DrainNode(node="gpu-1")), pools=gpu_nodes(2))
    assert "a job that loses a worker runs on" in drained.summary.warnings[0]


def test_a_dumped_job_that_dies_with_its_node_is_named():
    world = play(World.start([job("K8sJobMode")], environment=Environment(pools=gpu_nodes(1))), 30)
    scenario = Scenario(objects=list(world.objects), events=[(NOW, e.LoseNode(node="gpu-0"))])
    assert "RayJob demo was running at the start, and fails" in simulate(scenario).summary.warnings


def test_a_suspended_workload_of_an_unknown_queue_is_not_said_to_go_ahead():
    assert simulate(Scenario(objects=[in_queue(cluster(suspend=True))])).summary.warnings == (
        "environment.queues has no queue q, so nothing admits its suspended workloads",
    )
