"""Which auth the next head gets, and that everything else follows the head that runs."""

import pytest

from kuberay_core import Create, CreatePod, DeletePod, questions
from tests import builders as b
from tests.support import codes, deleted, merged, of_type, planned, snapshot

from .support import (
    anothers,
    created,
    env_of,
    from_secret,
    head_built_for,
    new_pods,
    patched,
    ray_env,
    with_env,
    with_token,
)

TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": from_secret("c")}
REDIS = {"redisAddress": "redis:6379"}


def auth_of(env):
    return {name: value for name, value in env.items() if "AUTH" in name}


def auth_of_new(result, group):
    return auth_of(ray_env(new_pods(result, group)[0]))


def head_with(**container):
    return {"template": b.template(**container)}


@pytest.mark.parametrize(
    ("spec", "expected", "secret", "reported"),
    [
        ({"authOptions": {}}, TOKEN, True, []),
        ({"authOptions": {}, "rayVersion": "2.51.0"}, {}, False, ["spec.authOptions.mode"]),
        ({"rayVersion": "2.60.9"}, {}, False, []),
        ({"rayVersion": "2.61.0"}, TOKEN, True, []),
        (
            {"rayVersion": "", "headGroupSpec": head_with(image="hub:5000/ray:2.61.0-gpu@sha256:0a")},
            TOKEN,
            True,
            [],
        ),
        ({"rayVersion": "", "headGroupSpec": head_with(image="hub:5000/ray")}, {}, False, []),
        ({"rayVersion": "2.60.0", "headGroupSpec": head_with(image="mine:3.0")}, {}, False, []),
        (
            {"rayVersion": "2.61.0", "authOptions": {"mode": "disabled"}},
            {"RAY_AUTH_MODE": "disabled"},
            False,
            [],
        ),
        ({"authOptions": {"secretName": "mine"}}, TOKEN | {"RAY_AUTH_TOKEN": from_secret("mine")}, False, []),
        (
            {"authOptions": {"enableK8sTokenAuth": True}},
            {"RAY_AUTH_MODE": "token", "RAY_ENABLE_K8S_TOKEN_AUTH": "true"},
            False,
            [],
        ),
        (
            {
                "rayVersion": "2.61.0",
                "headGroupSpec": head_with(env=[{"name": "RAY_AUTH_MODE", "value": "disabled"}]),
            },
            {"RAY_AUTH_MODE": "disabled"},
            False,
            [],
        ),
    ],
)
def test_a_new_cluster_gets_the_auth_that_its_spec_and_version_mean(spec, expected, secret, reported):
    result = planned([b.ray_cluster(b.group(), enableInTreeAutoscaling=True, **spec)])
    (head,), worker = new_pods(result, "headgroup"), new_pods(result, "g")[0]
    containers = [
        *head["spec"]["containers"],
        *worker["spec"]["containers"],
        *worker["spec"]["initContainers"],
    ]
    assert [auth_of(env_of(container)) for container in containers] == [expected] * 4
    assert (created(result, "Secret") is not None) == secret
    assert [report.path for report in result.reports] == reported


def test_every_pod_waits_for_the_secret():
    result = planned([b.ray_cluster(b.group(), authOptions={})])
    (secret,) = [action for action in of_type(result, Create) if action.target.kind == "Secret"]
    assert [secret.step in pod.needs for pod in of_type(result, CreatePod)] == [True] * 3


def test_a_new_worker_follows_the_live_head_and_not_the_spec():
    turned_on, turned_off = b.ray_cluster(b.group(), authOptions={"mode": "token"}), b.ray_cluster(b.group())
    assert auth_of_new(planned([turned_on, b.head(turned_on)]), "g") == {}
    result = planned([turned_off, with_token(b.head(turned_off), "old")])
    assert auth_of_new(result, "g") == TOKEN | {"RAY_AUTH_TOKEN": from_secret("old")}


def test_a_submitter_and_the_calls_to_ray_follow_the_live_head():
    spec = b.cluster_spec(authOptions={"mode": "token", "secretName": "next"})
    starting, polling = (b.ray_job(state, rayClusterSpec=spec) for state in ("Initializing", "Running"))
    cluster = b.job_cluster(starting)
    live = [cluster, b.head_service(cluster), with_token(b.head(cluster), "old")]
    submitter = created(planned([starting, *live]), "Job")["spec"]["template"]
    assert ray_env(submitter)["RAY_AUTH_TOKEN"] == from_secret("old")
    assert [question.token_secret for question in questions(snapshot([polling, *live]))] == ["old"]


def test_a_service_needs_no_token_for_a_head_that_has_none():
    service = b.ray_service("s-a", rayClusterConfig=b.cluster_spec(rayVersion="2.61.0"))
    asked = questions(snapshot([service, *b.with_head(b.service_cluster(service, "s-a"))]))
    assert [question.token_secret for question in asked if question.topic == "serve"] == [""]


def test_a_sidecar_that_was_written_without_auth_gets_that_of_its_head():
    head = head_with()
    head["template"]["spec"]["containers"].append({"name": "ray-job-submitter", "image": "ray"})
    (pod,) = new_pods(planned([b.ray_cluster(headGroupSpec=head, rayVersion="2.61.0")]), "headgroup")
    assert env_of(pod["spec"]["containers"][1]) == TOKEN


@pytest.mark.parametrize(
    ("spec", "gone"), [({"authOptions": {}}, {"c-g-0", "c-g-2"}), ({}, {"c-g-1", "c-g-2"})]
)
def test_the_next_head_replaces_the_workers_that_could_never_join(spec, gone):
    cluster = b.ray_cluster(b.group("g", 3), **spec)
    workers = [
        b.worker(cluster, 0),
        with_token(b.worker(cluster, 1)),
        with_token(b.worker(cluster, 2), "old"),
    ]
    assert deleted(planned([cluster, *workers])) == set()
    result = planned([cluster, head_built_for(cluster, *workers), *workers])
    assert deleted(result) == gone
    assert {action.cause for action in of_type(result, DeletePod)} == {"outdated"}


def test_no_worker_is_replaced_on_takeover_or_twice():
    cluster = b.ray_cluster(b.group("g", 1), authOptions={"mode": "token"})
    old, young = b.worker(cluster, 0), b.worker(cluster, 0, meta={"creationTimestamp": b.at(-1)})
    assert deleted(planned([cluster, with_token(b.head(cluster)), old])) == set()
    assert deleted(planned([cluster, head_built_for(cluster, old), young])) == set()


def test_a_worker_whose_template_sets_its_own_auth_is_not_replaced():
    template = b.template(env=[{"name": "RAY_AUTH_MODE", "value": "disabled"}])
    cluster = b.ray_cluster(b.group("g", 1, template=template), authOptions={})
    worker = with_env(b.worker(cluster, 0), RAY_AUTH_MODE="disabled")
    assert deleted(planned([cluster, head_built_for(cluster, worker), worker])) == set()


@pytest.mark.parametrize("spec", [{"authOptions": {}}, {"rayVersion": "2.61.0"}])
def test_under_fault_tolerance_a_default_token_waits_for_an_edit(spec):
    cluster = b.ray_cluster(b.group("g", 1), gcsFaultToleranceOptions=REDIS, **spec)
    worker = b.worker(cluster, 0)
    assert auth_of_new(planned([cluster, worker]), "headgroup") == {}
    taken_over = planned([cluster, b.head(cluster), worker])
    assert codes(taken_over) == ["AuthenticationDeferred"]
    marked = patched(cluster, taken_over)
    scaled = merged(marked, {"spec": {"workerGroupSpecs": [b.group("g", 5)]}})
    assert auth_of_new(planned([scaled]), "headgroup") == {}
    edited = merged(marked, {"spec": {"headGroupSpec": {"rayStartParams": {"num-cpus": "0"}}}})
    assert auth_of_new(planned([edited, worker]), "headgroup") == TOKEN
    assert deleted(planned([edited, head_built_for(edited, worker), worker])) == {"c-g-0"}


def test_under_fault_tolerance_a_new_cluster_or_an_edit_of_ours_does_not_wait():
    before = b.ray_cluster(gcsFaultToleranceOptions=REDIS)
    after = merged(before, {"spec": {"rayVersion": "2.61.0"}})
    assert auth_of_new(planned([after]), "headgroup") == TOKEN
    assert codes(planned([after, head_built_for(before)])) == []


@pytest.mark.parametrize("edit", [{"rayVersion": "2.61.0"}, {"authOptions": {}}])
def test_under_fault_tolerance_an_edit_after_a_takeover_does_not_wait(edit):
    cluster = b.ray_cluster(b.group("g", 1), gcsFaultToleranceOptions=REDIS)
    head, worker = b.head(cluster), b.worker(cluster, 0)
    edited = merged(patched(cluster, planned([cluster, head, worker])), {"spec": edit})
    assert codes(planned([edited, head, worker])) == []
    assert auth_of_new(planned([edited, worker]), "headgroup") == TOKEN


def test_no_pod_is_built_on_a_generated_secret_that_another_controls():
    result = planned([b.ray_cluster(b.group(), authOptions={}), anothers("Secret")])
    assert (codes(result), of_type(result, CreatePod)) == (["NameTaken"], [])


def test_a_secret_that_is_named_ownerless_or_in_use_is_used():
    generated, named = (
        b.ray_cluster(b.group(), authOptions=options) for options in ({}, {"secretName": "c"})
    )
    for objects in (
        [named, anothers("Secret")],
        [generated, b.resource("Secret", "c")],
        [generated, anothers("Secret"), with_token(b.head(generated))],
    ):
        result = planned(objects)
        assert (codes(result), created(result, "Secret"), auth_of_new(result, "g")) == ([], None, TOKEN)


def test_a_head_whose_template_sets_its_own_auth_replaces_no_worker():
    head = {"template": b.template(env=[{"name": "RAY_AUTH_MODE", "value": "disabled"}])}
    cluster = b.ray_cluster(b.group("g", 1), authOptions={}, headGroupSpec=head)
    worker = with_token(b.worker(cluster, 0), "another")
    assert deleted(planned([cluster, head_built_for(cluster, worker), worker])) == set()
