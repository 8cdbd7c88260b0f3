"""Whatever a world is given, the result is a run or an `InputError` that names the place."""

import json
import pickle
import random
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import attrs
import pytest

from kuberay_core import InputError, load
from kuberay_core.sim import Environment, Scenario, World, scenario_from_json, simulate, stored
from kuberay_core.sim import events as e
from kuberay_core.sim._scenario import EVENTS
from kuberay_core.sim.capacity import limit
from kuberay_core.wire import Request
from tests.codec.test_damaged_input import DROP, JUNK, mutated, places

from .test_world import cluster, job, play, started

STORED = json.loads((Path(__file__).parents[1] / "formats" / "scenario-v1.json").read_text())
ROUNDS = 100


def with_pod_field(**fields):
    manifest = json.loads(json.dumps(cluster()))
    manifest["spec"]["workerGroupSpecs"][0]["template"]["spec"].update(fields)
    return manifest


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda: World.start([with_pod_field(terminationGracePeriodSeconds="30")]),
            "spec.workerGroupSpecs[0].template.spec.terminationGracePeriodSeconds: expected an integer",
        ),
        (
            lambda: World.start([with_pod_field(schedulingGates=["a"])]),
            "schedulingGates[0]: expected a mapping",
        ),
        (lambda: World.start().list("pods"), "did you mean Pod?"),
        (lambda: World.start().get("Deployment", "d"), "kind: expected one of Pod"),
        (lambda: World.start("cluster.yaml"), "objects: expected Kubernetes objects"),
        (lambda: World.start(now=datetime(2030, 1, 1)), "now: expected a time with a zone"),  # noqa: DTZ001
        (lambda: World.start(environment={"capacity": 3}), "environment: expected Environment(...)"),
        (lambda: World.start().advance(60), "until: expected a time"),
        (lambda: World.start().apply(e.Heal), "event: expected Event(...)"),
        (lambda: World.start().apply(e.LagCache(kind="pods")), "did you mean Pod?"),
        (lambda: World.start().apply(e.Apply(manifest={"kind": "Pod"})), "metadata.name: is required"),
        (lambda: Environment(pod_start=5), "pod_start: expected a timedelta"),
        (lambda: Environment(scheduler="kai"), "scheduler: expected one of default, gang, external"),
        (lambda: e.Scale(replicas="5"), "replicas: expected an integer"),
        (
            lambda: e.CutDashboard(lasting=timedelta(seconds=-1)),
            "lasting: expected a length of time that is not",
        ),
        (lambda: Scenario(events=[e.Heal()]), "events[0]: expected a pair"),
        (lambda: Scenario(events=[(30, e.Heal())]), "events[0][0]: expected a timedelta"),
        (lambda: Scenario(operator="mine"), "operator: expected MODULE:NAME"),
    ],
)
def test_a_mistake_is_named_at_once_by_an_error_that_pickles(mistake, message):
    with pytest.raises(InputError) as caught:
        mistake()
    assert message in str(pickle.loads(pickle.dumps(caught.value)))


@pytest.mark.parametrize("cls", [Environment, Scenario, *EVENTS.values()])
def test_no_field_takes_a_value_of_no_use(cls):
    required = {
        "replicas": 1,
        "image": "i",
        "pod": "p",
        "node": "n",
        "jobs": 1,
        "over": timedelta(0),
        "tasks": 1,
        "kind": "Pod",
        "manifest": {},
        "patch": {},
        "by": timedelta(0),
    }
    fields = attrs.fields(cls)
    good = cls(**{field.name: required[field.name] for field in fields if field.default is attrs.NOTHING})
    assert pickle.loads(pickle.dumps(good)) == good
    for field in fields:
        with pytest.raises(InputError, match=field.name):
            attrs.evolve(good, **{field.name: object()})


def test_numpys_numbers_are_numbers():
    numpy = pytest.importorskip("numpy")
    world = World.start([cluster()], seed=numpy.int64(1), environment=Environment(jitter=numpy.float32(0.5)))
    assert len(play(world, e.Scale(replicas=numpy.int64(5)), 30).list("Pod")) == 6


def test_a_world_that_asks_for_too_many_pods_is_stopped_early_unless_a_quota_holds_it():
    world = World.start([cluster(2**31 - 1)])
    with pytest.raises(InputError, match=r"at most 50,000 pods.*RayCluster default/demo"):
        play(world, 1)
    assert (
        len(play(World.start(), e.SetQuota(pods=3), 1, e.Apply(manifest=cluster(2**31 - 1)), 1).list("Pod"))
        == 3
    )


def test_pods_that_no_spec_asks_for_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limit, "MAX_PODS", 2)
    with pytest.raises(InputError, match="at most 2 pods"):
        World.start([{"kind": "Pod", "metadata": {"name": name}} for name in "abc"])


def damaged(value, seed):
    draw = random.Random(seed)
    paths = [path for path, _ in places(value, ())]
    return mutated(
        value, *((draw.choice(paths), draw.choice([DROP, *JUNK])) for _ in range(draw.randint(1, 2)))
    )


def runs(saved):
    try:
        scenario = scenario_from_json(saved)
        simulate(attrs.evolve(scenario, until=timedelta(seconds=20)))
    except InputError:
        return False
    return True


def test_a_damaged_scenario_runs_or_is_refused():
    outcomes = set()
    for seed in range(ROUNDS):
        chosen = [{**event, "at": "11s"} for event in random.Random(seed).sample(STORED["events"], 4)]
        outcomes.add(runs(damaged({**STORED, "events": chosen}, seed)))
    assert outcomes == {True, False}


@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
def test_a_damaged_dump_runs_or_is_refused(mode):
    world = started(job(mode))
    dump = json.loads(json.dumps(sorted(world.objects, key=stored.ref_of)))
    faults = [
        {"at": at, "do": do}
        for at, do in enumerate(["FailContainer", "EvictPod", "FailSubmitter", "Remove"], 1)
    ]
    header = {"version": 1, "start": world.now.isoformat(), "events": faults}
    assert {runs({**header, "objects": damaged(dump, seed)}) for seed in range(ROUNDS)} == {True, False}


def test_a_damaged_request_is_answered_or_refused():
    world = started(cluster(1))
    pod = json.loads(json.dumps(world.list("Pod")[0]))
    pods, codes = "/api/v1/namespaces/default/pods", set()
    requests = [
        ("POST", pods, {**pod, "metadata": {**pod["metadata"], "name": "new"}}),
        ("PATCH", f"{pods}/{stored.name_of(pod)}", pod),
        ("PATCH", f"{pods}/{stored.name_of(pod)}/status", {"status": pod["status"]}),
        ("DELETE", f"{pods}/{stored.name_of(pod)}", {"gracePeriodSeconds": 1, "preconditions": {"uid": "u"}}),
        ("POST", "http://demo-head-svc.default:8265/api/jobs/", {"submission_id": "j", "entrypoint": "x"}),
    ]
    for seed in range(ROUNDS):
        method, url, body = requests[seed % len(requests)]
        with suppress(InputError):
            after, reply = world.request(Request(method=method, url=url, body=damaged(body, seed)))
            codes.add(reply[0])
            load(list(play(after, e.FailContainer(), 10).objects), now=world.now)
    assert codes >= {200, 201, 400, 422}
