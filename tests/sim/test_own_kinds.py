"""A user's kinds, actors and events, in a world with no Ray kind."""

import json
import pickle
from datetime import timedelta

import attrs
import pytest

from kuberay_core import KUBERAY, Controller, InputError, Kind, Operator, Settings, keep_replicas
from kuberay_core.kinds import JOB, POD
from kuberay_core.model import PlaceLabels
from kuberay_core.sim import (
    Actor,
    Scenario,
    Task,
    World,
    scenario_from_json,
    scenario_to_json,
    simulate,
    stored,
    sweep,
)
from kuberay_core.sim import events as e
from kuberay_core.testing._canonical import Canon
from kuberay_core.wire import Request

from .test_world import play, states

HERD = Kind("example.com/v1", "Herd", "herds", has_status=True)
FARM = Kind("example.com/v1", "Farm", "farms", namespaced=False)
NAMESAKE = Kind("example.org/v1", "Herd", "herds")
INDEX = "example.com/index"
CONTAINERS = {"spec": {"containers": [{"name": "c", "image": "i"}]}}


def plan_herd(draft):
    spec = draft.root.document.thaw()["spec"]
    if not draft.root.terminating:
        wanted = 0 if spec.get("suspend") else spec["replicas"]
        keep_replicas(draft, draft.objects.pods_of(draft.root), wanted=wanted, build=lambda: CONTAINERS)


def plan_nothing(draft):
    pass


OPERATOR = Operator(
    [
        Controller(FARM, plan_nothing, reads=[NAMESAKE, JOB]),
        Controller(HERD, plan_herd, owns=[POD.selecting(INDEX)], places=PlaceLabels(index=INDEX)),
    ]
)


def manifest(kind, metadata=None, **fields):
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": "a", **(metadata or {})},
        **fields,
    }


TWO = manifest(HERD, spec={"replicas": 2})


def started(*objects, **options):
    return play(World.start(objects or [TWO], operator=OPERATOR, **options), 30)


def indices(world):
    return sorted((stored.label(pod, INDEX), stored.terminating(pod)) for pod in world.list("Pod"))


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (e.Heal(), ["ready"] * 2),
        (e.Scale(replicas=3), ["ready"] * 3),
        (e.Edit(patch={"spec": {"replicas": 1}}), ["ready"]),
        (e.Suspend(), []),
        (e.Remove(), []),
        (e.Recreate(), ["ready"] * 2),
        (e.LoseNode(), ["ready", "ready", "terminating"]),
        (e.Apply(manifest=manifest(HERD, spec={"replicas": 4})), ["ready"] * 4),
    ],
    ids=str,
)
def test_the_general_events_act_on_a_users_root(event, expected):
    world = started().apply(event)
    assert "nothing" not in world.effects[-1].note
    assert states(play(world, 600)) == expected


def test_a_pod_is_picked_by_the_controllers_own_index_label():
    assert indices(started().apply(e.EvictPod(index=1))) == [("0", False), ("1", True)]


def test_faults_of_the_connection_name_any_declared_kind():
    lagging = play(started(), e.LagCache(kind=HERD.key), e.Scale(replicas=3), 10)
    assert ([change.target.kind for change in lagging.undelivered], len(lagging.list("Pod"))) == (
        [HERD.key],
        2,
    )
    assert len(play(lagging, 11).list("Pod")) == 3
    assert started().apply(e.RefuseRequests(kind="Farm")).faults
    with pytest.raises(
        InputError, match=r"Herd.example.com, Herd.example.org|Herd.example.org, Herd.example.com"
    ):
        started().apply(e.LoseReply(kind="Herd"))


def test_an_owner_is_matched_by_group_and_kind_and_may_have_no_namespace():
    def owned_by(kind, name):
        owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": "a", "uid": "u"}
        return manifest(POD, {"name": name, "ownerReferences": [owner]}, **CONTAINERS)

    unknown = Kind("example.net/v1", "Farm", "farms")
    pods = owned_by(FARM, "farms"), owned_by(NAMESAKE, "stray"), owned_by(unknown, "foreign")
    world = started(manifest(FARM, {"uid": "u"}), manifest(HERD, {"uid": "u"}, spec={"replicas": 0}), *pods)
    assert "namespace" not in world.get("Farm", "a")["metadata"]
    assert list(map(stored.name_of, world.list("Pod"))) == ["farms", "foreign"]
    world, _ = world.request(Request(method="DELETE", url="/apis/example.com/v1/farms/a"))
    assert list(map(stored.name_of, play(world, 10).list("Pod"))) == ["foreign"]


def test_a_status_that_is_no_subresource_is_written_with_the_rest():
    world, path, body = started(manifest(FARM)), "/apis/example.com/v1/farms/a", {"status": {"n": 1}}
    assert world.request(Request(method="PATCH", url=f"{path}/status", body=body))[1][0] == 404
    farm = world.request(Request(method="PATCH", url=path, body=body))[1][1]
    assert (farm["status"], farm["metadata"]["generation"]) == ({"n": 1}, 2)


def test_a_plain_job_runs_to_its_end():
    world = started(manifest(JOB, spec={"template": CONTAINERS}))
    assert not stored.condition(world.get("Job", "a"), "Complete")
    assert stored.condition(play(world, 60).get("Job", "a"), "Complete")


def test_a_pod_that_leaves_the_watchs_selector_leaves_the_cache():
    world = started()
    path = f"/api/v1/namespaces/default/pods/{stored.name_of(world.list('Pod')[0])}"
    world, _ = world.request(Request(method="PATCH", url=path, body={"metadata": {"labels": {INDEX: None}}}))
    assert len(world.snapshot.objects.of_kind("Pod")) == 1


@attrs.frozen(kw_only=True)
class Reap(e.Event):
    after: timedelta


class Cull(Task):
    def run(self, sim):
        sim.delete("reaper", self.target)


def count_pod(sim, change):
    sim.set_state(REAPER, sim.state(REAPER) + (change.before is None))


def reap(sim, event):
    for pod in sim.objects.of_kind("Pod"):
        sim.later(Cull(stored.ref_of(pod)), event.after)
    return True


REAPER = Actor("reaper", 0, wakes_on={"Pod": count_pod}, handles={Reap: reap})


def test_a_users_actor_has_state_tasks_and_events_and_pickles():
    world = (
        started(actors=[REAPER])
        .apply(e.LagCache())
        .apply(e.FailPod())
        .apply(Reap(after=timedelta(seconds=5)))
    )
    copy = pickle.loads(pickle.dumps(world))
    assert (copy, hash(copy), copy.state(REAPER)) == (world, hash(world), 2)
    assert play(copy, 200).state(REAPER) == 4
    with pytest.raises(InputError, match="no actor of this world handles Reap"):
        started().apply(Reap(after=timedelta(0)))


def test_the_explorer_tells_apart_worlds_that_differ_only_in_a_users_state():
    key = Canon(timedelta(seconds=60)).key
    keys = [key(started(actors=[attrs.evolve(REAPER, state=state)])) for state in (0, 0, 7)]
    assert keys[0] == keys[1] != keys[2]


def test_an_actor_replaces_the_one_with_its_name():
    assert states(started(actors=[Actor("scheduler")])) == ["pending"] * 2


SCENARIO = Scenario(
    objects=[TWO],
    events=[
        (timedelta(seconds=20), Reap(after=timedelta(seconds=1))),
        (timedelta(seconds=30), e.ShiftClock(by=timedelta(seconds=-90))),
    ],
    settings=Settings(custom={"budget": 3}),
    operator=f"{__name__}:OPERATOR",
)


def test_a_scenario_carries_its_operator_its_events_and_its_own_settings():
    saved = json.loads(json.dumps(scenario_to_json(SCENARIO)))
    assert scenario_from_json(saved, actors=[REAPER]) == SCENARIO
    (trace,) = sweep(SCENARIO, [0], operator=OPERATOR, actors=[REAPER])
    assert {span.place for span in trace.spans if span.kind == "Pod"} == {" (index 0)", " (index 1)"}
    assert trace.lines[0].text == "creates Herd a"


@pytest.mark.parametrize("operator", [None, KUBERAY, Operator([Controller(FARM, plan_nothing)])])
def test_a_scenario_does_not_run_under_another_operator(operator):
    with pytest.raises(InputError, match=r"this scenario is for .*:OPERATOR"):
        simulate(SCENARIO, operator=operator, actors=[REAPER])
