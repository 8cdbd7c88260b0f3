"""Reading API objects into a snapshot."""

import pickle
from datetime import datetime
from types import MappingProxyType
from typing import Any

import attrs
import pytest

from kuberay_core import InputError, load, plan, pod_sets, update
from tests import builders as b
from tests.builders import NOW, Json
from tests.support import Api, codes, deleted, merged, planned, snapshot


def test_values_are_hashable_picklable_and_frozen() -> None:
    """They can be cached, compared and sent to another process."""
    objects = b.objects_with_secrets("x")
    loaded = snapshot(objects)
    memory = Api([b.ray_cluster(b.group())]).run().memory
    values: list[Any] = [loaded, plan(loaded), memory, *pod_sets(loaded)]
    for value in values:
        assert {pickle.loads(pickle.dumps(value))} == {value}
        with pytest.raises(attrs.exceptions.FrozenInstanceError):
            setattr(value, attrs.fields(type(value))[0].name, None)
    assert plan(pickle.loads(pickle.dumps(loaded))) == plan(loaded)


def test_a_snapshot_shares_nothing_with_its_input() -> None:
    """A client's cache may change its objects in place afterwards."""
    cluster = b.ray_cluster(b.group(), meta={"labels": {"a": "b"}})
    loaded, expected = snapshot([cluster]), pickle.dumps(snapshot([cluster]))
    cluster["metadata"]["labels"]["a"] = "changed"
    cluster["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"].clear()
    assert loaded == pickle.loads(expected)


def test_lists_other_mappings_and_unrelated_kinds_are_taken() -> None:
    """The items of a built-in list have no kind, and other API groups reuse kind names."""
    cluster, service, head = b.with_head(b.ray_cluster())
    bare = {key: value for key, value in head.items() if key not in ("kind", "apiVersion")}
    others = [b.resource("ConfigMap", "x"), service | {"apiVersion": "serving.knative.dev/v1", "spec": 1}]
    given: list[Any] = [{"kind": "List", "items": [MappingProxyType(cluster), service]}, *others]
    given.append({"kind": "PodList", "items": [bare]})
    assert snapshot(given) == snapshot([cluster, service, head])


def test_updating_a_snapshot_is_the_same_as_loading_it_anew() -> None:
    """The indices follow too, so the plans are equal."""
    cluster = b.ray_cluster(b.group())
    first, second, failed = b.worker(cluster, 0), b.worker(cluster, 1), b.worker(cluster, 0, phase="Failed")
    updated = update(snapshot([cluster, first, second]), changed=[failed], deleted=[second])
    assert updated == snapshot([cluster, failed])
    assert plan(updated) == planned([cluster, failed])


def test_of_two_copies_the_newer_counts() -> None:
    """Dumps taken a moment apart can be given together."""
    old, new = (
        b.ray_cluster(meta={"resourceVersion": "9"}),
        b.ray_cluster(b.group(), meta={"resourceVersion": "10"}),
    )
    assert snapshot([old, new]) == snapshot([new, old]) == snapshot([new])


def test_each_nameless_object_gets_the_true_complaint() -> None:
    """They are not copies of one object merely because none has a name."""
    nameless = [b.ray_cluster(meta={"name": None}), b.ray_cluster(meta={"name": 7})]
    assert [str(report) for report in plan(snapshot(nameless)).reports] == [
        "metadata.name: expected text, got a number",
        "metadata.name: is required",
    ]


@pytest.mark.parametrize(
    ("objects", "now", "message"),
    [
        ("kind: Pod", NOW, "objects: expected"),
        ([[]], NOW, r"objects\[0\]: expected a Kubernetes object"),
        ([{"api_version": "v1", "kind": "Pod"}], NOW, "sanitize_for_serialization"),
        ([], NOW.replace(tzinfo=None), "time zone"),
    ],
)
def test_misuse_raises(objects: Any, now: datetime, message: str) -> None:
    """The message says where, and what to do."""
    with pytest.raises(InputError, match=message):
        load(objects, now=now)


@pytest.mark.parametrize(
    "fields", [{"replicas": 2.5}, {"replicas": True}, {"replicas": 2**31}, {"suspend": "false"}]
)
def test_nothing_is_coerced(fields: Json) -> None:
    """A value of the wrong type is reported with its path."""
    (report,) = planned([b.ray_cluster(b.group() | fields)]).reports
    assert (report.code, report.path) == ("Unreadable", f"spec.workerGroupSpecs[0].{next(iter(fields))}")


def test_a_misspelt_field_gets_a_suggestion() -> None:
    """The API server would drop it in silence."""
    (report,) = planned([b.ray_cluster(b.group(replica=3))]).reports
    assert (report.code, report.path) == ("MisspeltField", "spec.workerGroupSpecs[0].replica")
    assert report.message.endswith("did you mean replicas?")


@pytest.mark.parametrize(
    "damage",
    [
        {"metadata": "x"},
        {"metadata": {"namespace": 7}},
        {"metadata": {"name": 7}},
        {"metadata": {"labels": {"ray.io/cluster": 7}}},
        {"metadata": {"ownerReferences": [{"uid": "another", "controller": 0}]}},
        {"status": {"phase": 7}},
        {"status": {"conditions": [{"type": 7}]}},
        {"status": {"containerStatuses": [{"name": "ray", "state": {"terminated": False}}]}},
    ],
)
def test_an_unreadable_pod_is_not_taken_for_absent_or_dead(damage: Json) -> None:
    """Its replica would look incomplete and be torn down."""
    cluster = b.ray_cluster(b.group(replicas=1, numOfHosts=2))
    hosts = [b.worker(cluster, 0, host=0), merged(b.worker(cluster, 0, host=1), damage)]
    result = planned([*b.with_head(cluster), *hosts])
    assert (codes(result), result.actions) == (["DependsOnUnreadable"], ())
    assert deleted(planned([*b.with_head(cluster), hosts[0]])) == {"c-g-0-0"}


@pytest.mark.parametrize("damage", [{"name": 7}, {"namespace": 7}])
def test_an_object_that_cannot_be_named_may_be_the_one_that_is_looked_for(damage: Json) -> None:
    """A second Secret would give the cluster a second token."""
    cluster = b.ray_cluster(authOptions={"mode": "token"})
    result = planned([*b.with_head(cluster), b.resource("Secret", "c", meta=damage)])
    assert (codes(result), result.actions) == (["DependsOnUnreadable"], ())
