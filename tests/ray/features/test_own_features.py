"""A user's feature, through public names alone, on Ray's kinds and on a kind of the user's own."""

import pickle

import attrs
import pytest

from kuberay_core import (
    KUBERAY,
    CleanUp,
    Controller,
    Create,
    CreatePod,
    Feature,
    InputError,
    Kind,
    Need,
    NewPod,
    Operator,
    RayClient,
    RayStart,
    keep_replicas,
    plan,
    wire,
)
from kuberay_core.kinds import POD, RAY_CLUSTER
from kuberay_core.model import PlaceLabels, Problem
from tests import builders as b
from tests.support import codes, of_type, snapshot

from .support import anothers, created, new_pods, patches, ray_env

CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
POOL = Kind("example.com/v1", "Pool", "pools")
TRACED = {"annotations": {"example.com/trace": "on"}}


def asks_for_it(root):
    return "example.com/trace" in root.meta.annotations


def validate(root):
    if root.meta.annotations.get("example.com/trace", "on") != "on":
        yield Problem("metadata.annotations", "example.com/trace must be on")


def wanted(draft):
    kept = draft.keep(CONFIG_MAP, "trace", {"data": {"rate": "1"}}, "tracing needs it")
    return [Need(kept.steps, met=not kept.taken)]


def label(pod):
    pod.manifest["metadata"].setdefault("labels", {})["traced"] = pod.root.name


def move_the_agent(pod):
    pod.params["dashboard-agent-listen-port"] = "7000"


def add_endpoint(client):
    client.container["env"] = [
        *client.container.get("env", ()),
        {"name": "TRACE", "value": client.cluster.name},
    ]


def flush(draft):
    return None if draft.objects.get(CONFIG_MAP, draft.namespace, "trace") else "the traces are flushed"


def plan_pool(draft):
    if not draft.root.terminating:
        pod = {"spec": {"containers": [{"name": "main", "image": "nginx"}]}}
        keep_replicas(draft, draft.objects.pods_of(draft.root), wanted=1, build=lambda: pod)


TRACING = Feature(
    name="tracing",
    of=RAY_CLUSTER,
    owns=[CONFIG_MAP],
    applies=asks_for_it,
    validate=validate,
    wanted=wanted,
    edits={NewPod: label, RayStart: move_the_agent, RayClient: add_endpoint},
    clean_up=CleanUp("example.com/flush", flush),
)
ON_RAY = KUBERAY.extended(TRACING)
ON_POOLS = Operator(
    [Controller(POOL, plan_pool, owns=[POD], places=PlaceLabels(index="index"))],
    [attrs.evolve(TRACING, of=POOL)],
)


def planned(objects, operator):
    return plan(snapshot(objects, operator=operator))


def cluster(meta):
    return b.ray_cluster(b.group("g", 1), meta=meta)


def pool(meta):
    return b.resource("Pool", "c", meta=meta) | {"apiVersion": "example.com/v1"}


def root_patches(result):
    return patches(result, "RayCluster") + patches(result, POOL.key)


on_each = pytest.mark.parametrize(("operator", "root"), [(ON_RAY, cluster), (ON_POOLS, pool)])


@on_each
def test_its_finalizer_and_objects_come_before_the_pods_that_it_edits(operator, root):
    result = planned([root(TRACED)], operator=operator)
    assert root_patches(result) == [{"metadata": {"finalizers": ["example.com/flush"]}}]
    guard, config = result.actions[0], of_type(result, Create)[0]
    assert (config.target.kind, config.needs) == ("ConfigMap", (guard.step,))
    assert of_type(result, CreatePod)
    for pod in of_type(result, CreatePod):
        assert {guard.step, config.step} <= set(pod.needs)
        assert pod.manifest.thaw()["metadata"]["labels"]["traced"] == "c"


@on_each
def test_it_leaves_alone_a_root_that_does_not_ask_for_it(operator, root):
    result = planned([root({})], operator=operator)
    assert (created(result, "ConfigMap"), root_patches(result)) == (None, [])
    assert {"traced" in pod.manifest.text for pod in of_type(result, CreatePod)} == {False}


@on_each
def test_a_problem_or_an_unmet_need_holds_the_pods_back(operator, root):
    invalid = planned([root({"annotations": {"example.com/trace": "loud"}})], operator=operator)
    taken = planned([root(TRACED), anothers("ConfigMap", "trace")], operator=operator)
    assert [(report.level, report.path) for report in invalid.reports] == [
        ("invalid", "metadata.annotations")
    ]
    assert codes(taken) == ["NameTaken"]
    assert of_type(invalid, CreatePod) == of_type(taken, CreatePod) == []


@on_each
def test_deletion_waits_for_its_clean_up_even_if_it_no_longer_applies(operator, root):
    going = root({"deletionTimestamp": b.at(0), "finalizers": ["example.com/flush", "theirs"]})
    assert root_patches(planned([going, b.resource("ConfigMap", "trace")], operator=operator)) == []
    assert root_patches(planned([going], operator=operator)) == [{"metadata": {"finalizers": ["theirs"]}}]


def test_two_finalizers_in_one_pass_do_not_undo_each_other():
    tolerant = b.ray_cluster(meta=TRACED, gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    lists = [
        p["metadata"]["finalizers"]
        for p in root_patches(planned([tolerant], operator=ON_RAY))
        if "finalizers" in p["metadata"]
    ]
    assert lists[-1] == ["ray.io/gcs-ft-redis-cleanup-finalizer", "example.com/flush"]


def test_it_changes_the_start_command_the_probes_and_the_submitter():
    (head,) = new_pods(planned([cluster(TRACED)], operator=ON_RAY), "headgroup")
    (ray,) = head["spec"]["containers"]
    assert " --dashboard-agent-listen-port=7000 " in ray["args"][0]
    assert ray["readinessProbe"]["httpGet"] == {"path": "/api/healthz", "port": 7000}
    job = b.ray_job("Initializing")
    traced = b.job_cluster(job)
    traced["metadata"] |= TRACED
    submitter = created(planned([job, *b.with_head(traced)], operator=ON_RAY), "Job")
    assert ray_env(submitter["spec"]["template"])["TRACE"] == "j-c"


def test_it_judges_the_cluster_that_a_job_would_make():
    job = b.ray_job(meta={"annotations": {"example.com/trace": "loud"}})
    assert codes(planned([job], operator=ON_RAY)) == ["InvalidRayJobSpec"]


def test_it_pickles_and_its_kinds_are_not_waited_for():
    assert pickle.loads(pickle.dumps(ON_RAY)) == ON_RAY
    assert "ConfigMap" in [watch.kind for watch in wire.watches(ON_RAY) if not watch.required]


def test_edits_are_given_by_class():
    with pytest.raises(InputError, match="edits: expected a function for each class"):
        Feature(name="x", of=POOL, edits=[label])
