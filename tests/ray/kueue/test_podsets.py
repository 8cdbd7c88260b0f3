"""Kueue's pod sets, and which gated pods an admitted count lets through."""

from collections import Counter
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuberay_core import KUBERAY, Create, CreatePod, Feature, NewPod, Workload, pod_sets, pods_to_ungate
from kuberay_core.kinds import RAY_CLUSTER
from kuberay_core.model import Pod
from tests import builders as b
from tests.builders import Json
from tests.ray.cluster.strategies import groups
from tests.support import first_root, of_type, planned

ELASTIC = "kueue.x-k8s.io/elastic-job"


def workload(*objects: Json) -> Workload:
    (found,) = pod_sets(first_root(list(objects)))
    return found


def counts(*objects: Json) -> dict[str, int]:
    return {pod_set.name: pod_set.count for pod_set in workload(*objects).pod_sets}


def totals(root: Json, position: int) -> dict[str, str]:
    return {name: str(total) for name, total in workload(root).pod_sets[position].requests.items()}


@given(groups("g"), groups("GPU"), st.booleans(), st.sampled_from(["RayCluster", "RayJob", "RayService"]))
def test_pod_sets_cover_every_pod_that_the_cluster_planner_creates(
    first: Json, second: Json, suspend: bool, kind: str
) -> None:
    """A pod that is not counted would stay gated for good. An owner is followed to its cluster."""
    spec = b.cluster_spec(first, second | {"suspend": suspend})
    cluster = root = b.ray_cluster(**spec)
    if kind != "RayCluster":
        job, service = (
            b.ray_job("Initializing", rayClusterSpec=spec),
            b.ray_service("", "s-a", rayClusterConfig=spec),
        )
        root = job if kind == "RayJob" else service
        (create,) = of_type(planned([root]), Create)
        cluster = create.manifest.thaw()
    created = Counter(
        a.group.lower().replace("headgroup", "head") for a in of_type(planned([cluster]), CreatePod)
    )
    assert created["head"] == 1
    assert created <= Counter(counts(root))
    assert created["g"] == counts(root)["g"]


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"replicas": 1, "minReplicas": 3, "numOfHosts": 2}, 6),
        ({"replicas": 9, "maxReplicas": 4}, 4),
        ({"replicas": None}, 0),
        ({"replicas": 3, "numOfHosts": 0}, 3),
        ({"replicas": 3, "suspend": True}, 3),
    ],
)
def test_a_count_is_the_clamped_replicas_times_the_hosts(fields: Json, count: int) -> None:
    """Kueue counts a suspended group in full."""
    assert counts(b.ray_cluster(b.group() | fields)) == {"head": 1, "g": count}


def test_the_submitter_is_a_set_or_a_part_of_the_head() -> None:
    """It depends on the submission mode."""
    assert list(counts(b.ray_job())) == ["head", "g", "submitter"]
    assert list(counts(b.ray_job(submissionMode="HTTPMode"))) == ["head", "g"]
    assert totals(b.ray_job(submissionMode="SidecarMode"), 0) == {"cpu": "1500m", "memory": "2248Mi"}


@pytest.mark.parametrize(("sidecar_first", "cpu"), [(True, "7"), (False, "6")])
def test_an_init_container_counts_with_the_sidecars_before_it(sidecar_first: bool, cpu: str) -> None:
    """A pod reserves the higher of its steady state and each init container's peak."""
    plain = {"name": "plain", "resources": {"requests": {"cpu": 3}}}
    sidecar = {"name": "sidecar", "restartPolicy": "Always", "resources": {"requests": {"cpu": "500m"}}}
    group = b.group(replicas=2)
    group["template"]["spec"]["initContainers"] = [sidecar, plain] if sidecar_first else [plain, sidecar]
    assert totals(b.ray_cluster(group), 1) == {"cpu": cpu, "memory": "4Gi"}


def test_requests_that_kueue_would_miss_are_reported() -> None:
    """With fault tolerance and only limits, Kueue's floor takes the place of the head's real request."""
    cluster = b.ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    assert totals(cluster, 0) == {"cpu": "200m", "memory": "256Mi"}
    (report,) = workload(cluster).reports
    assert (report.code, "cpu 200m of 1" in report.message) == ("UnderCounted", True)
    assert workload(b.ray_cluster(b.group())).reports == ()


@pytest.mark.parametrize(("elastic", "count", "short"), [("true", 5, False), ("false", 2, True)])
def test_an_elastic_job_is_counted_from_its_live_cluster(elastic: str, count: int, short: bool) -> None:
    """For any other job, what the autoscaler has added is reported as uncounted."""
    spec = b.cluster_spec(b.group(), enableInTreeAutoscaling=True)
    job = b.ray_job("Running", meta={"annotations": {ELASTIC: elastic}}, rayClusterSpec=spec)
    cluster = b.job_cluster(job)
    cluster["spec"]["workerGroupSpecs"] = [b.group(replicas=5)]
    assert counts(job, cluster)["g"] == count
    assert ("UnderCounted" in [report.code for report in workload(job, cluster).reports]) == short


@pytest.mark.parametrize(
    ("root", "code"),
    [
        (b.ray_job(clusterSelector={"ray.io/cluster": "c"}, rayClusterSpec=None), "SkippedByKueue"),
        (b.ray_job(clusterSelector={"ray.io/cluster": "c"}), "RejectedByKueue"),
        (b.job_cluster(b.ray_job()), "SkippedByKueue"),
        (
            b.ray_service(meta={"deletionTimestamp": b.at(0), "annotations": {"ray.io/ft-enabled": "true"}}),
            "SkippedByKueue",
        ),
        (b.ray_cluster(b.group() | {"replicas": "two"}), "Unreadable"),
    ],
)
def test_a_root_without_pod_sets_says_why(root: Json, code: str) -> None:
    """An empty answer alone would read as needing no quota."""
    found = workload(root)
    assert (found.pod_sets, [report.code for report in found.reports]) == ((), [code])


def pod(name: str, *, gated: bool = False, **fields: Any) -> Pod:
    return Pod(name=name, namespace="ml", uid=name, pod_set="g", gates=(ELASTIC,) if gated else (), **fields)


def test_pods_are_ungated_by_name_while_there_is_room() -> None:
    """Names compare as text, and a finished pod takes no room."""
    pods = [
        pod("up"),
        pod("dead", phase="Failed"),
        *(pod(name, gated=True) for name in ("p-7", "p-11", "p-3")),
    ]
    (decision,) = pods_to_ungate(pods, {"g": 3})
    assert (decision.ungate, decision.still_gated, decision.room_held_by) == (("p-11", "p-3"), ("p-7",), ())
    assert pods_to_ungate(pods, {})[0].ungate == ()
    assert pods_to_ungate(pods, {"g": 3}, workload="another") == ()


def test_a_terminating_pod_that_holds_the_room_is_named() -> None:
    """Its replacement stays gated until it has gone."""
    (decision,) = pods_to_ungate([pod("old", deletion_timestamp=b.NOW), pod("new", gated=True)], {"g": 1})
    assert (decision.ungate, decision.still_gated, decision.room_held_by) == ((), ("new",), ("old",))


def limit_range(name: str = "usual", **item: Json) -> Json:
    return b.resource("LimitRange", name, spec={"limits": [{"type": "Container", **item}]})


@pytest.mark.parametrize(
    ("ranges", "total"),
    [
        ([limit_range(defaultRequest={"cpu": "300m"}, default={"cpu": 1})], {"cpu": "600m"}),
        ([limit_range(max={"memory": "1Gi"}, min={"cpu": "250m"})], {"cpu": "500m", "memory": "2Gi"}),
        ([limit_range("b", default={"cpu": 2}), limit_range("a", default={"cpu": 1})], {"cpu": "2"}),
        ([b.resource("LimitRange", "x", spec={"limits": [{"type": "Pod", "max": {"cpu": 4}}]})], {}),
        ([limit_range(default={"cpu": 1}) | {"metadata": {"name": "x", "namespace": "other"}}], {}),
    ],
)
def test_a_namespaces_limit_ranges_fill_the_gaps(ranges: list[Json], total: Json) -> None:
    """For two pods that ask for nothing. A manifest gets the defaults that the API server would give it."""
    cluster = b.ray_cluster(b.group(template=b.template(resources={})))
    assert {name: str(q) for name, q in workload(cluster, *ranges).pod_sets[1].requests.items()} == total


def test_a_default_request_hides_a_limit_from_kueue_but_not_from_kubernetes() -> None:
    """The real pod requests its limit."""
    found = workload(b.ray_cluster(), limit_range(defaultRequest={"cpu": "100m"}))
    assert str(found.pod_sets[0].requests["cpu"]) == "100m"
    assert [report.message for report in found.reports] == [
        "for each pod of set head, Kueue counts only cpu 100m of 1"
    ]


def test_the_history_collector_counts_in_every_set_whatever_its_gate() -> None:
    """Kueue reads only the spec."""
    cluster = b.ray_cluster(b.group(), historyServerOptions={"collectorOptions": {"image": "collector"}})
    assert totals(cluster, 0) == {"cpu": "1050m", "memory": "2112Mi"}
    assert totals(cluster, 1) == {"cpu": "2100m", "memory": "4224Mi"}


def _add_proxy(pod: NewPod) -> None:
    pod.manifest["spec"]["containers"].append({"name": "proxy", "resources": {"limits": {"cpu": "250m"}}})


def test_a_container_that_any_feature_adds_is_counted() -> None:
    """The pod sets name no feature."""
    operator = KUBERAY.extended(Feature(name="proxy", of=RAY_CLUSTER, edits={NewPod: _add_proxy}))
    (found,) = pod_sets(first_root([b.ray_cluster(b.group())], operator=operator))
    assert [str(pod_set.requests["cpu"]) for pod_set in found.pod_sets] == ["1250m", "2500m"]


@pytest.mark.parametrize(
    ("names", "path"),
    [
        ([f"g{n}" for n in range(17)], None),
        ([f"g{n}" for n in range(18)], "spec.workerGroupSpecs"),
        (["g", "G"], "spec.workerGroupSpecs[1].groupName"),
        (["a.b"], "spec.workerGroupSpecs[0].groupName"),
    ],
)
def test_kueue_takes_18_sets_whose_names_are_distinct_labels(names: list[str], path: str | None) -> None:
    reports = workload(b.ray_cluster(*map(b.group, names))).reports
    assert [r.path for r in reports if r.code == "RejectedByKueue"][-1:] == ([path] if path else [])


def test_under_fault_tolerance_only_the_first_container_is_raised_to_the_clean_ups_requests() -> None:
    head = b.template(resources={"requests": {"cpu": "100m", "memory": "1Gi"}})
    head["spec"]["containers"].append({"name": "side", "resources": {"requests": {"cpu": "50m"}}})
    root = b.ray_cluster(headGroupSpec={"template": head}, gcsFaultToleranceOptions={"redisAddress": "r"})
    assert totals(root, 0) == {"cpu": "250m", "memory": "1Gi"}


@pytest.mark.parametrize("tolerant", [False, True])
@pytest.mark.parametrize("deleted", [False, True])
def test_only_a_deleted_service_with_fault_tolerance_is_skipped(tolerant: bool, deleted: bool) -> None:
    meta = {
        "annotations": {"ray.io/ft-enabled": str(tolerant)},
        "deletionTimestamp": b.at(0) if deleted else None,
    }
    assert counts(b.ray_service(meta=meta)) == ({} if tolerant and deleted else {"head": 1})


def test_an_unreadable_root_is_reported_with_the_fields_path() -> None:
    (report,) = workload(b.ray_cluster(b.group(replicas="two"))).reports
    assert report.path == "spec.workerGroupSpecs[0].replicas"
