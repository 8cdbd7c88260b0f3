"""What users store, and later releases must go on reading: saved memory, and the spec hash."""

import json
from pathlib import Path
from typing import Any

import attrs
import pytest

from kuberay_core import Create, CreatePod, InputError, Memory, memory_from_json, memory_to_json
from kuberay_core.model import Document
from tests import builders as b
from tests.builders import Json
from tests.support import Api, merged, of_type, planned

MEMORY_V1 = json.loads((Path(__file__).parents[1] / "formats" / "memory-v1.json").read_bytes())
SPEC = json.loads(Path(__file__).with_name("stored-spec.json").read_bytes())
# A release that changes this would restart users' clusters, unless it also raises the hash version.
STORED_HASH = "48191e878f92ac9a5ddea10fa609aa0e"


def test_the_stored_version_1_memory_opens_whole() -> None:
    """Nothing in it is dropped, and a plan acts on each part."""
    memory = memory_from_json(MEMORY_V1)
    ((uid, root),) = MEMORY_V1["roots"].items()
    migrated = {key: value for key, value in root.items() if key != "submitterPod"}
    migrated["notes"] = {"kuberay-core/submitter-pod-uid": "uid-pod-c-head"}
    assert memory_to_json(memory) == {**MEMORY_V1, "version": 2, "roots": {uid: migrated}}
    cluster = b.ray_cluster(b.group("g"), b.group("h"))
    result = planned([cluster, b.head_service(cluster), b.worker(cluster, 0, group="h")], memory=memory)
    assert [wait.awaiting for wait in result.waits] == ["create", "delete", "update", "retry"]
    assert not of_type(result, CreatePod)


def test_memory_survives_a_round_trip_through_json_text() -> None:
    """Microseconds and the caller's own slot included."""
    api = Api([b.ray_cluster(b.group())], {"POST /services": None})
    memory = attrs.evolve(api.run(0.123456).memory, custom=Document.of({"mine": [1, None]}))
    assert memory.of("uid-raycluster-c").expectations
    assert memory.of("uid-raycluster-c").backoffs
    for value in memory, Memory():
        assert memory_from_json(json.loads(json.dumps(memory_to_json(value)))) == value


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ([], "format version"),
        ({"version": 3}, "up to version 2"),
        (
            {"version": 1, "roots": {"u": {"expectations": [{"verb": "eat"}]}}},
            r"roots\.u\.expectations\[0\]\.verb",
        ),
    ],
)
def test_memory_that_cannot_be_read_is_refused(saved: Any, message: str) -> None:
    """It is never taken for empty."""
    with pytest.raises(InputError, match=message):
        memory_from_json(saved)


def stamp(spec: Json) -> tuple[str, str]:
    annotations = of_type(planned([b.ray_cluster(**spec)]), CreatePod)[0].manifest.thaw()["metadata"][
        "annotations"
    ]
    return annotations["kuberay-core/hash-version"], annotations["kuberay-core/spec-hash"]


def with_group(**changes: Any) -> Json:
    return {**SPEC, "workerGroupSpecs": [merged(SPEC["workerGroupSpecs"][0], changes)]}


def test_the_hash_of_the_stored_spec_is_what_it_was() -> None:
    """On a cluster's pods, and on a RayService's cluster."""
    assert stamp(SPEC) == ("2", STORED_HASH)
    (create,) = of_type(planned([b.ray_service("", "s-a", rayClusterConfig=SPEC)]), Create)
    assert create.manifest.thaw()["metadata"]["annotations"]["kuberay-core/spec-hash"] == STORED_HASH


@pytest.mark.parametrize(
    ("spec", "same"),
    [
        (with_group(replicas=3, maxReplicas=9, scaleStrategy={"workersToDelete": ["x"]}), True),
        (with_group(numOfHosts=None, priority=0, template={"spec": {"tolerations": None}}), True),
        (json.loads(json.dumps(SPEC).replace('"2Gi"', '"2048Mi"')), True),
        (SPEC | {"suspend": False, "upgradeStrategy": {"type": "Recreate"}}, True),
        (with_group(numOfHosts=2), False),
        (with_group(template={"metadata": {"labels": {"empty": None}}}), False),
        (json.loads(json.dumps(SPEC).replace('"fast"', '"slow"')), False),
    ],
)
def test_the_hash_ignores_scaling_defaults_and_spelling(spec: Json, same: bool) -> None:
    """Only a change that pods could notice restarts them."""
    assert (stamp(spec) == ("2", STORED_HASH)) == same
