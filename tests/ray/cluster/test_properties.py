"""What holds for the cluster planner on any snapshot."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from kuberay_core import CreatePod, DeletePod, plan
from tests import builders as b
from tests.builders import Json
from tests.ray.cluster.strategies import groups, own_pods, untidy_clusters, wanted_replicas
from tests.support import Api, of_type, planned, snapshot

INDEX = "ray.io/worker-group-replica-index"


@given(groups(), st.integers(0, 6), st.sampled_from(["Running", "Pending", "Failed"]), st.booleans())
def test_a_stuck_pod_never_freezes_scaling(group: Json, have: int, phase: str, listed: bool) -> None:
    """We delete a pod and it never goes. Within 31 s its group scales, up or down, to what it wants."""
    hosts = max(group["numOfHosts"], 1)
    places = range(hosts) if hosts > 1 else [None]
    before = b.ray_cluster(group | {"replicas": 0, "minReplicas": 0})
    first = Api([*b.with_head(before), b.worker(before, 0, host=places[0], phase=phase)]).run(-31)
    (victim,) = of_type(first.plan, DeletePod)

    cluster = b.ray_cluster(group | {"scaleStrategy": {"workersToDelete": [victim.name] * listed}})
    stuck = b.worker(cluster, 0, host=places[0], phase=phase, deleted=-31)
    live = [b.worker(cluster, index + 1, host=host) for index in range(have) for host in places]
    result = planned([*b.with_head(cluster), stuck, *live], memory=first.memory)

    creates, deletes = of_type(result, CreatePod), of_type(result, DeletePod)
    assert len(live) + len(creates) - len(deletes) == wanted_replicas(group) * hosts
    assert not (creates and deletes)
    assert victim.name not in [action.name for action in deletes]
    assert victim.name in [wait.target.name for wait in result.waits]


@given(untidy_clusters())
def test_indices_are_never_reused(objects: list[Json]) -> None:
    """New replicas take the lowest indices that no pod of their group holds, live or terminating."""
    creates = of_type(planned(objects), CreatePod)
    for group in objects[0]["spec"]["workerGroupSpecs"]:
        labels = [pod["metadata"]["labels"] for pod in own_pods(objects)]
        held = {int(found[INDEX]) for found in labels if found["ray.io/group"] == group["groupName"]}
        taken = Counter(action.index for action in creates if action.group == group["groupName"])
        assert list(taken) == sorted(set(range(20)) - held)[: len(taken)]
        assert set(taken.values()) <= {max(group["numOfHosts"], 1)}


@given(groups(), st.integers(0, 30))
def test_a_pod_that_is_still_expected_keeps_its_index(group: Json, later: int) -> None:
    """While the cache has yet to show our creates, they are not made again."""
    api = Api(b.with_head(b.ray_cluster(group | {"minReplicas": 1, "maxReplicas": 9})))
    first = api.run()
    assert of_type(first.plan, CreatePod)
    assert not of_type(api.run(later, memory=first.memory).plan, CreatePod)


@given(untidy_clusters())
def test_only_our_own_live_pods_are_deleted(objects: list[Json]) -> None:
    """Each at most once and by UID, whatever `workersToDelete` names."""
    metadata = [pod["metadata"] for pod in own_pods(objects)]
    allowed = {(found["name"], found["uid"]) for found in metadata if "deletionTimestamp" not in found}
    victims = [(action.name, action.uid) for action in of_type(planned(objects), DeletePod)]
    assert set(victims) <= allowed
    assert len(set(victims)) == len(victims)


@given(untidy_clusters(), st.randoms(use_true_random=True))
def test_the_order_of_the_input_changes_nothing(objects: list[Json], random: Random) -> None:
    """Neither the order of the objects nor that of their keys reaches the snapshot or the plan."""
    shuffled = json.loads(json.dumps(random.sample(objects, len(objects)), sort_keys=True))
    assert snapshot(shuffled) == snapshot(objects)
    assert plan(snapshot(shuffled)) == plan(snapshot(objects))


_PRINT_PLANS = """
import json, sys
from kuberay_core import memory_to_json, plan
from tests.support import Api, snapshot
for objects in json.load(sys.stdin):
    api = Api(objects)
    result = plan(snapshot(objects))
    print(result.actions, result.waits, result.reports, memory_to_json(api.run().memory))
    print([json.dumps(request.body) for request in api.requests if "secrets" not in request.url])
"""


def test_the_hash_seed_changes_nothing() -> None:
    """Other processes give the same plans, memory and requests, to the byte."""
    forming = b.ray_cluster(b.group(replicas=6, numOfHosts=2))
    young = {"creationTimestamp": b.at(-5)}
    worlds = [
        [forming, *(b.worker(forming, n, host=0, meta=young) for n in range(6))],
        b.objects_with_secrets("x"),
    ]

    @settings(max_examples=25)
    @given(untidy_clusters())
    def collect(objects: list[Json]) -> None:
        worlds.append(objects)

    collect()
    worlds[1].sort(key=lambda obj: obj["metadata"]["name"] != "new")
    first, second = (
        subprocess.run(
            [sys.executable, "-c", _PRINT_PLANS],
            input=json.dumps(worlds),
            env={**os.environ, "PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[3],
            capture_output=True,
            text=True,
            check=True,
        ).stdout.splitlines()
        for seed in ("1", "2")
    )
    assert len(first) == 2 * len(worlds)
    assert [number for number, line in enumerate(first) if line != second[number]] == []
