"""A secret in another program's words is hidden however it is spelt, wherever those words are passed on."""

import json

import pytest

from kuberay_core import Create, Settings, memory_to_json
from tests import builders as b
from tests.support import Api, of_type, planned
from tests.wire.exchange import exchange, is_event

SECRET = 'Zq&<x>"é\\😀\tWv'
# As Go's encoding/json, %q and %+q write it.
GO_JSON = r"Zq\u0026\u003cx\u003e\"é\\😀\tWv"
GO_QUOTED = r"Zq&<x>\"é\\😀\tWv"
GO_ASCII = r"Zq&<x>\"\u00e9\\\U0001f600\tWv"


def in_json(text):
    return json.dumps(text)[1:-1]


def env(*values):
    return [{"name": f"V{number}", "value": value} for number, value in enumerate(values)]


def cluster_with(*values):
    return b.ray_cluster(b.group(template=b.template(env=env(*values))))


def passed_on(words, root, **options):
    """What is kept of a refusal in these words. Every write gets it, whether or not it holds the secret."""
    outcome, _ = exchange([root], (422, {"message": words}), **options)
    (message,) = {result.message for result in outcome.results if result.state == "refused"}
    return message.removeprefix("422 ")


@pytest.mark.parametrize(
    "spelling",
    [
        SECRET,
        GO_JSON,
        GO_QUOTED,
        GO_ASCII,
        GO_JSON.replace("003c", "003C"),
        in_json(SECRET),
        in_json(GO_JSON),
        in_json(GO_ASCII),
        in_json(in_json(in_json(GO_JSON))),
        repr(SECRET)[1:-1],
        ascii(SECRET)[1:-1],
    ],
)
def test_however_it_is_escaped(spelling):
    words = rf'denied: \"a\u0026b\" is "{spelling}", or {spelling}\n'
    assert passed_on(words, cluster_with(SECRET)) == r'denied: \"a\u0026b\" is "<hidden>", or <hidden>\n'


@pytest.mark.parametrize(
    ("value", "words", "kept"),
    [
        (
            "pin",
            "pin: spinning, pins, 'pin' and a=pin",
            "<hidden>: spinning, pins, '<hidden>' and a=<hidden>",
        ),
        ("pin", r"one\npin\u0026two", r"one\n<hidden>\u0026two"),
        ("a&b", r"got a\u0026b.", "got <hidden>."),
        ("é", r"café \u00e9", "café <hidden>"),
        ("a-a", "ba-a-a", "ba-<hidden>"),
        ("seven77", "aseven77s", "aseven77s"),
        ("eight888", "aeight888s", "a<hidden>s"),
        ("1234", "1234 of 12345", "<hidden> of 12345"),
        ("longsecret", "alongsecrets", "a<hidden>s"),
        ("token\n", "token is bad", "<hidden> is bad"),
        ("123", "123 pods", "123 pods"),
        ("0.5", "0.5 CPUs", "0.5 CPUs"),
        ("-1", "must be -1", "must be -1"),
        ("true", "must be true", "must be true"),
        ("False", "is False", "is False"),
        ("", "no value", "no value"),
    ],
)
def test_a_short_value_is_hidden_as_a_whole_word_unless_it_tells_nothing(value, words, kept):
    assert passed_on(words, cluster_with(value)) == kept


@pytest.mark.parametrize("others", [0, 3000])
def test_secrets_that_overlap_leave_no_part_showing(others):
    cluster = cluster_with(
        "abcdefghij", "ghijklmnop", "cde", "x" * 900, *(f"other-{n}" for n in range(others))
    )
    assert (
        passed_on(f"(abcdefghijklmnop) cde cdef {'x' * 900}", cluster) == "(<hidden>) <hidden> cdef <hidden>"
    )


def test_many_secrets_in_a_long_message():
    values = [f"value&{number:05}" for number in range(5000)]
    kept = passed_on(
        " ".join(value.replace("&", r"\u0026") for value in reversed(values)), cluster_with(*values)
    )
    assert kept.startswith("<hidden> " * 50)
    assert "value" not in kept


def test_a_secret_at_the_point_where_a_message_is_cut():
    for padding in range(470, 500, 3):
        assert "Zq" not in passed_on("." * padding + GO_JSON, cluster_with(SECRET))


def head(**fields):
    return {"headGroupSpec": {"template": b.template(), **fields}}


SERVE_WITH_ENV = f"{b.SERVE_CONFIG}  runtime_env:\n    env_vars: {{KEY: p4ss}}\n"
SIDECAR = {"name": "side", "image": "side", "env": env("p4ss")}
INIT = {"spec": {**b.template()["spec"], "initContainers": [SIDECAR]}}
REDIS = {"redisAddress": "redis:6379"}


@pytest.mark.parametrize(
    ("root", "settings"),
    [
        (b.ray_cluster(**head(template=INIT)), {}),
        (b.ray_cluster(enableInTreeAutoscaling=True, autoscalerOptions={"env": env("p4ss")}), {}),
        (b.ray_cluster(gcsFaultToleranceOptions=REDIS | {"redisPassword": {"value": "p4ss"}}), {}),
        (b.ray_cluster(gcsFaultToleranceOptions={"redisAddress": "redis://me:p4ss@redis:6379"}), {}),
        (b.ray_cluster(**head(rayStartParams={"redis-password": "'p4ss'"})), {}),
        (b.ray_job(runtimeEnvYAML="env_vars: {KEY: p4ss}"), {}),
        (b.ray_job(submitterPodTemplate=b.template(env=env("p4ss"))), {}),
        (b.ray_service(serveConfigV2=SERVE_WITH_ENV), {}),
        (b.ray_cluster(), {"default_container_envs": env("p4ss")}),
        (b.ray_cluster(), {"head_sidecars": [SIDECAR]}),
        (b.ray_cluster(), {"worker_sidecars": [SIDECAR]}),
    ],
)
def test_wherever_it_was_given(root, settings):
    assert passed_on("p4ss is weak", root, settings=Settings(**settings)) == "<hidden> is weak"


def all_that_is_kept(api, **options):
    """Statuses, Events, reports, waits and saved memory, over a few passes."""
    memory, kept = None, []
    for seconds in 0, 0.001, 1, 2:
        outcome = api.run(seconds, memory=memory, **options)
        memory = outcome.memory
        kept += [r.body for r in api.requests if is_event(r) or r.url.endswith("/status")]
        kept += [memory_to_json(memory), *map(repr, (*outcome.plan.reports, *outcome.plan.waits))]
        kept += [action.reason for action in outcome.plan.actions]
    return json.dumps(kept)


def test_a_refused_pod_shows_in_status_events_and_memory_without_its_secret():
    refusal = 403, {"message": f'policy denies {{"value":"{GO_JSON}"}}'}
    api = Api(b.with_head(cluster_with(SECRET)), {"POST /pods": refusal})
    kept = all_that_is_kept(api)
    assert "policy denies" in json.dumps(api.objects[0]["status"])
    assert "Zq" not in kept
    assert "Wv" not in kept


@pytest.mark.parametrize("secret", ["Zq-plain-Wv", "Zq$(it's)\"Wv"])
@pytest.mark.parametrize("mode", ["K8sJobMode", "SidecarMode"])
def test_a_refusal_that_quotes_a_submitters_script(mode, secret):
    def refuse(request):
        pod = request.body["spec"].get("template", request.body)["spec"]
        line = pod["containers"][-1]["args"][0].partition("--runtime-env-json")[2]
        return 403, {"message": f"policy denies {json.dumps(line)}"}

    runtime_env = json.dumps({"env_vars": {"KEY": secret}})
    job = b.ray_job("Initializing", submissionMode=mode, runtimeEnvYAML=runtime_env)
    if mode == "SidecarMode":  # the refusal goes to its cluster
        (create,) = of_type(planned([job]), Create)
        objects = [b.job_cluster(job, ready=False) | {"spec": create.manifest.thaw()["spec"]}]
    else:
        objects = [job, *b.with_head(b.job_cluster(job))]
    kept = all_that_is_kept(Api(objects, {"POST /pods": refuse, "POST /jobs": refuse}))
    assert "env_vars" in kept
    assert "Zq" not in kept
    assert "Wv" not in kept


SOURCES = ["runtime environment", "template", "settings"]


def holding(source):
    """The runtime environment, cluster spec and settings, of which one holds the secret."""
    return (
        {"env_vars": {"KEY": SECRET} if source == "runtime environment" else {}},
        b.cluster_spec(**head(template=b.template(env=env(SECRET))) if source == "template" else {}),
        Settings(default_container_envs=env(SECRET) if source == "settings" else []),
    )


@pytest.mark.parametrize("source", [*SOURCES, "selected cluster"])
@pytest.mark.parametrize("stage", ["failed", "refused"])
def test_rays_words_about_a_job(source, stage):
    runtime_env, spec, settings = holding(source.replace("selected cluster", "template"))
    job = b.ray_job(
        "Running",
        submissionMode="HTTPMode",
        rayClusterSpec=spec,
        runtimeEnvYAML=json.dumps(runtime_env, ensure_ascii=False),
    )
    cluster = b.job_cluster(job)
    if source == "selected cluster":
        job["spec"] |= {"rayClusterSpec": None, "clusterSelector": {"ray.io/cluster": "j-c"}}
        cluster = b.ray_cluster(name="j-c", status=b.ready_status(), **spec)
    words = f"it broke on {SECRET!r}"
    answer = (200, {"status": "FAILED", "message": words}) if stage == "failed" else (404, "does not exist")
    api = Api([job, *b.with_head(cluster)], {"GET /j-id": answer, "POST /api/jobs/": (400, words)})
    kept = all_that_is_kept(api, settings=settings)
    assert "it broke on '<hidden>'" in api.objects[0]["status"]["message"]
    assert "Zq" not in kept


@pytest.mark.parametrize("source", SOURCES)
def test_rays_words_about_a_service(source):
    runtime_env, spec, settings = holding(source)
    config = {"applications": [{"name": "app", "import_path": "main:app", "runtime_env": runtime_env}]}
    service = b.ray_service(
        "s-a", rayClusterConfig=spec, serveConfigV2=json.dumps(config, ensure_ascii=False)
    )
    failing = {"status": "DEPLOY_FAILED", "message": f"it broke on {in_json(SECRET)}"}
    answer = 200, {"applications": {"app": failing | {"deployments": {"d": failing}}}}
    api = Api([service, *b.with_head(b.service_cluster(service, "s-a"))], {"GET /applications/": answer})
    kept = all_that_is_kept(api, settings=settings)
    assert json.dumps(api.objects[0]["status"]).count("it broke on <hidden>") >= 2
    assert "Zq" not in kept


def test_a_secret_at_the_point_where_rays_words_are_cut():
    """A job's message ends with its log, which can repeat a secret all the way to any cut."""
    secret = "Zq" + "s" * 995
    job = b.ray_job("Running", submissionMode="HTTPMode", runtimeEnvYAML=f"env_vars: {{KEY: {secret}}}")
    answer = 200, {"status": "FAILED", "message": f"{secret} " * 100}
    api = Api([job, *b.with_head(b.job_cluster(job))], {"GET /j-id": answer})
    assert "Zq" not in all_that_is_kept(api)
    assert "<hidden>" in api.objects[0]["status"]["message"]
