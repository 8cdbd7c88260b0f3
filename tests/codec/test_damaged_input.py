"""Valid objects and Ray replies, damaged at random."""

import copy
import json
from collections.abc import Iterator
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kuberay_core import InputError, MarkFailed, Plan, load, memory_from_json, memory_to_json, plan, pod_sets
from kuberay_core.wire import Reply, Request, reconcile
from tests import builders as b
from tests.builders import NOW, Json
from tests.support import deleted, of_type

Path = tuple[str | int, ...]

JUNK: list[Any] = [
    *(
        None,
        True,
        False,
        0,
        -1,
        2,
        2**31 - 1,
        2**31,
        -(2**63),
        10**30,
        0.5,
        1e308,
        float("nan"),
        float("inf"),
    ),
    *("", " ", "two", "true", "-1", "9" * 400, "\u0663", "\x00\x1b[2J", "\ud800", "a/b?c", "{{ .Values.x }}"),
    *("0001-01-01T00:00:00Z", "9899-12-31T23:59:59-23:59", "0101-01-01T00:00:00Z", "1e99", "a: [", "- x"),
    *("Failed", "Running", "head", "worker", "SidecarMode", "Recreate", "RayJob", "List"),
    *([], [None], [[]], [{}], ["x"], {}, {"x": None}, {"name": "x"}, {"items": [1]}, {1: 2}, b"x"),
]
DROP = object()

REPLIES: Json = {
    "jobs": {"status": "RUNNING", "message": "going", "start_time": 1893499000000, "end_time": None},
    "applications": {
        "applications": {
            "app": {
                "status": "RUNNING",
                "message": "",
                "deployments": {"d": {"status": "HEALTHY", "message": ""}},
            }
        }
    },
    "healthz": "success",
}

SUBMITTER = {"spec": b.template()["spec"] | {"restartPolicy": "Never"}}


def running_cluster() -> list[Json]:
    cluster = b.ray_cluster(
        b.group(minReplicas=0, maxReplicas=4, scaleStrategy={"workersToDelete": ["gone"]}),
        b.group("tpu", 1, numOfHosts=2),
        status=b.ready_status(),
        upgradeStrategy={"type": "Recreate"},
    )
    workers = [b.worker(cluster, 0), b.worker(cluster, 1), b.worker(cluster, 2, deleted=-900)]
    workers[0]["status"]["containerStatuses"][0]["state"]["terminated"] = None
    hosts = [b.worker(cluster, 0, group="tpu", host=host) for host in (0, 1)]
    foreign = b.worker(cluster, 7, phase="Failed")
    foreign["metadata"]["ownerReferences"][0]["uid"] = "another"
    return [*b.with_head(cluster), *workers, *hosts, foreign]


def featureful_cluster() -> list[Json]:
    rich = b.template(env=[{"name": "A", "value": "1"}], ports=[{"name": "serve", "containerPort": 8000}])
    rich["metadata"] = {"labels": {"team": "x"}, "annotations": {"note": "y"}}
    rich["spec"] |= {
        "initContainers": [{"name": "init"}],
        "volumes": [{"name": "v"}],
        "overhead": {"cpu": "1m"},
    }
    head = {
        "template": rich,
        "rayStartParams": {"resources": '{"x": 1}', "dashboard-port": "8265"},
        "enableIngress": True,
        "ingressOptions": {"host": "ray.example", "tls": [{"secretName": "tls"}]},
        "headService": {"metadata": {"name": "front"}, "spec": {"ports": [{"name": "x", "port": 1}]}},
    }
    cluster = b.ray_cluster(
        b.group(resources={"CPU": "2", "x": "1"}, labels={"zone": "a"}, idleTimeoutSeconds=5),
        meta={"annotations": {"ray.io/enable-serve-service": "true", "ray.io/gcs-ft-deletion-timeout": "60"}},
        headGroupSpec=head,
        enableInTreeAutoscaling=True,
        autoscalerOptions={"version": "v2", "env": [{"name": "B"}], "resources": {"limits": {"cpu": 1}}},
        gcsFaultToleranceOptions={"redisAddress": "redis:6379", "redisPassword": {"valueFrom": {"x": 1}}},
        authOptions={"mode": "token"},
    )
    ingress = b.resource(
        "Ingress", "c-head-ingress", owner=cluster, spec={"ingressClassName": "x", "rules": []}
    )
    return [cluster, ingress | {"apiVersion": "networking.k8s.io/v1"}]


def deleted_cluster() -> list[Json]:
    meta = {"deletionTimestamp": b.at(-5), "finalizers": ["ray.io/gcs-ft-redis-cleanup-finalizer"]}
    return [b.ray_cluster(meta=meta, gcsFaultToleranceOptions={"redisAddress": "redis:6379"})]


def job(state: str, **spec: Any) -> list[Json]:
    root = b.ray_job(
        state, runtimeEnvYAML="pip: [x]", activeDeadlineSeconds=900, entrypointNumCpus=0.5, **spec
    )
    cluster = b.job_cluster(root)
    pods = [b.worker(cluster, 0), b.worker(cluster, 1)]
    secret = b.resource("Secret", "j-c", data={"auth_token": "eA=="})
    submitters = [b.submitter_job(root)] if state == "Running" and "submissionMode" not in spec else []
    return [root, *b.with_head(cluster, submitter={"running": {}}), *pods, secret, *submitters]


def upgrading_service() -> list[Json]:
    service = b.ray_service(
        "s-a",
        "s-b",
        meta={"annotations": {"ray.io/initializing-timeout": "10m"}},
        status={"conditions": [b.condition("Ready")]},
        rayClusterDeletionDelaySeconds=0,
        serveService={"metadata": {"labels": {"a": "b"}}, "spec": {"type": "ClusterIP"}},
    )
    active, pending = b.service_cluster(service, "s-a"), b.service_cluster(service, "s-b")
    active["spec"]["rayVersion"] = "2.54.0"
    old = b.service_cluster(service, "s-old", **{"kuberay-core/delete-after": b.at(30)})
    fronts = b.stable_services(service, "s-a")
    return [service, *b.with_head(active), *b.with_head(pending), old, *fronts, b.endpoints(service)]


RULES = {
    "deletionRules": [{"policy": "DeleteCluster", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": 60}}]
}
# Through JSON, so that no two places share a value. None of these plans deletes anything.
WORLDS: list[Json] = json.loads(
    json.dumps(
        [
            {"objects": objects, "replies": REPLIES}
            for objects in (
                running_cluster(),
                featureful_cluster(),
                deleted_cluster(),
                job("Initializing", submitterPodTemplate=SUBMITTER, metadata={"a": "b"}),
                job("Initializing", submissionMode="SidecarMode")[:1],
                job("Running", submissionMode="SidecarMode"),
                job("Running", submissionMode="HTTPMode", entrypointResources='{"x": 1}'),
                job("Running"),
                job("Complete", deletionStrategy=RULES),
                upgrading_service(),
            )
        ]
    )
)


def places(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield (*path, key), member
        yield from places(member, (*path, key))


PLACES = [[place for part in world for place in places(world[part], (part,))] for world in WORLDS]


def mutated(world: Json, *changes: tuple[Path, Any]) -> Json:
    """Deeper places go first, so that every path still leads somewhere."""
    world = copy.deepcopy(world)
    for path, value in sorted(dict(changes).items(), key=lambda change: len(change[0]), reverse=True):
        holder: Any = world
        for key in path[:-1]:
            holder = holder[key]
        if value is DROP and isinstance(holder, dict):
            del holder[path[-1]]
        else:
            holder[path[-1]] = None if value is DROP else copy.deepcopy(value)
    return world


def exercise(world: Json) -> Plan | None:
    """Put the world through every entry point. None if `load` refuses it, which is the only error allowed."""

    def send(request: Request) -> Reply:
        json.dumps(request.body, allow_nan=False)
        topics = [topic for topic in world["replies"] if topic in request.url and request.method == "GET"]
        return 200, world["replies"][topics[0]] if topics else {}

    try:
        snapshot = load(world["objects"], now=NOW)
    except InputError:
        return None
    hash((plan(snapshot), *[pod_set.requests for found in pod_sets(snapshot) for pod_set in found.pod_sets]))
    outcome = reconcile(snapshot, send=send)
    assert memory_from_json(memory_to_json(outcome.memory)) == outcome.memory
    return outcome.plan


def json_type(value: object) -> type:
    return float if type(value) is int else type(value)


@st.composite
def damaged_worlds(draw: st.DrawFn) -> Json:
    number = draw(st.integers(0, len(WORLDS) - 1))
    paths = st.sampled_from([path for path, _ in PLACES[number]])
    values = st.sampled_from([DROP, *JUNK]) | st.text(max_size=8)
    return mutated(WORLDS[number], *draw(st.lists(st.tuples(paths, values), min_size=1, max_size=3)))


@st.composite
def mistyped_worlds(draw: st.DrawFn) -> Json:
    """One value has the wrong JSON type, so it cannot mean anything. Null is left out: it means absent."""
    number = draw(st.integers(0, len(WORLDS) - 1))
    path, old = draw(st.sampled_from(PLACES[number]))
    return mutated(WORLDS[number], (path, draw(st.sampled_from(mistypings(old)))))


def mistypings(old: object) -> list[Any]:
    return [value for value in (False, 0, 7, "", "x", [], ["x"]) if json_type(value) is not json_type(old)]


@pytest.mark.parametrize("world", WORLDS)
def test_the_undamaged_worlds_are_valid_and_at_peace(world: Json) -> None:
    """Otherwise the properties below would never get past validation, or would blame the wrong cause."""
    result = exercise(world)
    assert result is not None
    assert result.actions
    assert [report for report in result.reports if report.level != "info"] == []
    assert not deleted(result)


@settings(max_examples=max(settings().max_examples, 400))
@given(damaged_worlds())
def test_any_damage_gives_a_result_or_an_input_error(world: Json) -> None:
    """No other exception escapes, and a root that depends on something unreadable is left alone."""
    if result := exercise(world):
        halted = {report.root for report in result.reports if report.code == "DependsOnUnreadable"}
        assert not [action for action in result.actions if action.root in halted]


@settings(max_examples=max(settings().max_examples, 400))
@given(mistyped_worlds())
def test_nothing_is_deleted_or_failed_for_being_unreadable(world: Json) -> None:
    """A value that cannot be read is never taken for a missing object or for bad news."""
    if result := exercise(world):
        assert not deleted(result)
        assert not of_type(result, MarkFailed)
