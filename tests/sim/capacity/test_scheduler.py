"""The recorded placements are in the nox session `conformance`. These are the rules that they leave out."""

from datetime import timedelta

import pytest

from kuberay_core.sim import Actor, Environment, Scenario, World, simulate, stored
from kuberay_core.sim import events as e
from kuberay_core.sim.capacity import Gang

from ..test_world import cluster, play, states
from .support import crowds, fate, gpu_nodes, node, pod, run, settled, starts, submit

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def repelling(key="kubernetes.io/hostname", **labels):
    return {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": labels}, "topologyKey": key}]}}


def expression(operator, *values, key="size"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


NO_MATCH = "0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector."


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"nodeSelector": {"kubernetes.io/hostname": "b"}}, "b"),
        ({"affinity": affinity(expression("Lt", "10"))}, "b"),
        ({"affinity": affinity(expression("Gt", "x"))}, NO_MATCH),
        ({"affinity": affinity({})}, NO_MATCH),
        ({"affinity": affinity(expression("In", "1"), expression("In", "9"))}, "b"),
        (
            {
                "affinity": affinity(
                    {"matchFields": expression("In", "b", key="metadata.name")["matchExpressions"]}
                )
            },
            "b",
        ),
        ({"overhead": {"cpu": "3001m"}}, "0/2 nodes are available: 2 Insufficient cpu."),
        ({"resources": {"requests": {"memory": "1"}}}, "0/2 nodes are available: 2 Insufficient memory."),
    ],
)
def test_where_a_pod_goes(spec, expected):
    assert (
        fate(settled(node("a", {"size": "10"}), node("b", {"size": "9"}), pod("p", **spec)), "p") == expected
    )


def test_a_node_that_is_cordoned_or_not_ready_takes_only_a_pod_that_tolerates_it():
    nodes = node("a", spec={"unschedulable": True}), node("b", ready="False")
    tolerant = pod("q", tolerations=[{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}])
    world = settled(*nodes, pod("p"), tolerant)
    said = "0/2 nodes are available: 1 node(s) had untolerated taint(s), 1 node(s) were unschedulable."
    assert (fate(world, "p"), fate(world, "q")) == (said, "a")


def test_anti_affinity_holds_across_a_zone_and_in_both_directions():
    nodes = node("a", {"zone": "1"}), node("b", {"zone": "1"})
    web = {"labels": {"app": "web"}}
    world = settled(
        *nodes, pod("old", nodeName="a", affinity=repelling("zone", app="web")), pod("p", metadata=web)
    )
    assert fate(world, "p").endswith("2 node(s) didn't satisfy existing pods anti-affinity rules.")
    world = settled(
        *nodes, pod("old", nodeName="a", metadata=web), pod("p", affinity=repelling("zone", app="web"))
    )
    assert fate(world, "p").endswith("2 node(s) didn't match pod anti-affinity rules.")


@pytest.mark.parametrize(("placement", "expected"), [("spread", {"a": 2, "b": 2}), ("pack", {"a": 4})])
def test_it_spreads_or_packs(placement, expected):
    assert crowds(settled(node("a"), node("b"), *map(pod, "pqrs"), placement=placement)) == expected


def test_another_pod_takes_room_until_it_finishes_and_then_priority_decides():
    urgent = {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "u"},
        "value": 9,
    }
    old = pod("old", 4, {"annotations": {"kuberay-core/sim-run": "1m"}}, nodeName="a")
    world = settled(node("a"), urgent, old, pod("p", 4), pod("q", 4, priorityClassName="u"))
    full = "0/1 nodes are available: 1 Insufficient cpu."
    assert (fate(world, "p"), fate(world, "q")) == (full, full)
    world = play(world, 60)
    assert (fate(world, "p"), fate(world, "q")) == (full, "a")


def test_a_node_that_is_added_takes_those_who_wait():
    assert fate(play(settled(node("a"), pod("p", 5)), e.Apply(manifest=node("b", cpu=8)), 1), "p") == "b"


def test_a_lost_node_strands_all_its_pods_and_a_drained_one_none():
    world = settled(node("a", memory="9Gi"), node("b", memory="9Gi"), cluster(), placement="pack")
    lost, drained = (play(world, event, 400) for event in (e.LoseNode(node="a"), e.DrainNode(node="a")))
    assert (crowds(world), crowds(lost), crowds(drained)) == ({"a": 3}, {"a": 3, "b": 2}, {"b": 3})
    assert states(play(lost, e.RestoreNodes(), 60)) == ["ready"] * 3
    assert play(drained, e.RestoreNodes()).get("Node", "a")["spec"] == {}
    assert "nothing" in world.apply(e.LoseNode(node="z")).effects[-1].note


def test_gangs_go_by_priority_and_then_by_arrival():
    jobs = submit(0, "m"), submit(10, "z-early"), submit(20, "a-late"), submit(30, "urgent", priority=1)
    assert list(starts(run(*jobs, pools=gpu_nodes(1), scheduler="gang"))) == [
        "m",
        "urgent",
        "z-early",
        "a-late",
    ]


@pytest.mark.parametrize(("scheduler", "started"), [("default", ["a"]), ("gang", ["a", "c", "b"])])
def test_only_gangs_escape_a_deadlock(scheduler, started):
    jobs = submit(0, "a"), submit(10, "b", 2), submit(20, "c", 2, priority=1)
    assert list(starts(run(*jobs, pools=gpu_nodes(2), scheduler=scheduler))) == started


@pytest.mark.parametrize(("stuck", "winner"), [(False, "large"), (True, "small")])
def test_a_releasing_pods_room_is_promised_and_a_stuck_ones_is_not(stuck, winner):
    """The large gang needs both nodes. The small one, behind it, could have the free node at once."""
    ends = "2029-12-31T23:59:59Z" if stuck else "2030-01-01T00:01:00Z"  # a dump's overdue pod never goes
    deleted = {"deletionTimestamp": ends, "deletionGracePeriodSeconds": 60}
    world = World.start(
        [node("a"), node("b"), pod("old", 4, deleted, nodeName="a") | {"status": {"phase": "Running"}}],
        now=World.start().now,
        environment=Environment(pod_stop=timedelta(seconds=60)),
        actors=[declared({"large": 2, "small": 1})],
    )
    for name in ("large-1", "large-2", "small-1"):
        world = play(world, e.Apply(manifest=pod(name, 4)), 1)
    assert crowds(world) == {"a": 1, None: 3}
    assert "promised" in fate(world, "small-1")
    bound = {
        stored.name_of(each)[:-2] for each in play(world, 230).list("Pod") if stored.node_of(each) == "b"
    }
    assert bound == {winner}


def declared(sizes):
    """Gangs by the start of a pod's name."""

    def gang_of(sim, member):
        name = stored.name_of(member)[:-2]
        members = [each for each in sim.objects.of_kind("Pod") if stored.name_of(each)[:-2] == name]
        return (
            Gang(stored.ref_of(member)._replace(name=name), sizes[name], lambda: members)
            if name in sizes
            else None
        )

    return Actor("gangs", gangs=gang_of)


def test_a_declared_gang_waits_for_its_members_even_with_no_nodes():
    world = play(World.start([pod("g-1")], actors=[declared({"g": 2})]), 1)
    assert fate(world, "g-1") == "its gang needs 2 pods, and has 1"
    assert states(play(world, e.Apply(manifest=pod("g-2")), 10)) == ["ready", "ready"]


def test_a_pool_grows_for_a_gang_that_will_fit_and_shrinks_when_idle():
    pools = gpu_nodes(1, max_nodes=3, start_up=timedelta(seconds=100), idle_timeout=timedelta(seconds=600))
    trace = run(submit(0, "huge", 4), submit(0, "fits", 3), pools=pools, scheduler="gang", until=3600)
    assert starts(trace) == {
        "fits": 10 + 100 + 15
    }  # the scan, the nodes, and then the head, workers and submitter
    assert trace.summary.node_hours == pytest.approx(1 + 2 * (15 + 100 + 600) / 3600, abs=0.005)
    assert [(each.name, each.never_fits) for each in trace.summary.blocked] == [("huge", True)]


def _repelling(**term):
    term = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname", **term}
    return {"podAntiAffinity": {REQUIRED: [term]}}


@pytest.mark.parametrize(("field", "admitted"), [("matchLabelKeys", "other"), ("mismatchLabelKeys", "same")])
@pytest.mark.parametrize("newcomers_repel", [True, False])
def test_anti_affinity_compares_label_keys_with_the_pods_own(field, admitted, newcomers_repel):
    rule = {"affinity": _repelling(**{field: ["team", "absent"]})}
    first = pod("first", 1, {"labels": {"team": "x"}}, nodeName="a", **({} if newcomers_repel else rule))
    for name, team in (("same", "x"), ("other", "y")):
        newcomer = pod(name, 1, {"labels": {"team": team}}, **(rule if newcomers_repel else {}))
        assert (fate(settled(node("a"), first, newcomer), name) == "a") == (name == admitted)


@pytest.mark.parametrize(("key", "warns"), [("team", True), ("kubernetes.io/metadata.name", False)])
def test_a_namespace_has_no_label_but_its_name(key, warns):
    rule = _repelling(namespaceSelector={"matchLabels": {key: "x"}})
    warnings = simulate(Scenario(objects=[node("a"), pod("p", affinity=rule)])).summary.warnings
    assert warnings == ("the scheduler does not model the labels of namespaces",) * warns


def test_a_pods_own_limit_is_its_request_only_if_no_container_has_one():
    asks, silent = (pod(name, resources={"limits": {"cpu": 8}}) for name in ("asks", "silent"))
    del silent["spec"]["containers"][0]["resources"]
    world = settled(node("a"), asks, silent)
    assert fate(world, "asks") == "a"
    assert fate(world, "silent") == "0/1 nodes are available: 1 Insufficient cpu."
