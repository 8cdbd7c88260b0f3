"""The parts of `run` and `manifests` that need no API server."""

import asyncio
import json
import logging
import sys
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from click.testing import CliRunner

from kuberay_core import KUBERAY, InputError, Settings, load
from kuberay_core._cli import main
from kuberay_core._cli.operator_flags import options_from
from kuberay_core.live._operator import logs
from kuberay_core.live._operator.login import Login
from kuberay_core.live._operator.metrics import kuberay_gauges
from kuberay_core.live._operator.transport import Transport, _decoded, _encoded, lines, proxy_for, whole
from kuberay_core.live._operator.webhook import review
from kuberay_core.wire import Request
from tests import builders as b
from tests.wire.rig import Rig

SECRET = "hunter2-hunter2"


def manifests(*flags):
    return CliRunner().invoke(main, ["manifests", "--image", "example.test/op:1", *flags])


def printed(*flags):
    return list(yaml.safe_load_all(manifests(*flags).stdout))


def granted(objects, kind="ClusterRole"):
    rules = [rule for obj in objects if obj["kind"] == kind for rule in obj["rules"]]
    return {(name, verb) for rule in rules for name in rule["resources"] for verb in rule["verbs"]}


@pytest.mark.parametrize(
    ("flag", "permission"),
    [
        ("-use-kubernetes-proxy", ("services/proxy", "get")),
        ("--batch-scheduler=volcano", ("podgroups", "create")),
        ("--openshift", ("routes", "create")),
        ("--feature-gates=RayClusterMTLS=true", ("certificates", "watch")),
        ("--feature-gates=RayCronJob=true", ("raycronjobs/status", "patch")),
    ],
)
def test_a_permission_comes_only_with_the_flag_that_needs_it(flag, permission):
    assert permission in granted(printed(flag)) - granted(printed())


def test_the_examples_role_has_all_that_the_loop_needs():
    text = (Path(__file__).parents[2] / "docs" / "examples" / "rbac.yaml").read_text(encoding="utf-8")
    assert granted(printed("--use-kubernetes-proxy")) <= granted(yaml.safe_load_all(text))


def test_flags_reach_the_deployment_and_named_namespaces_get_roles():
    objects = printed(
        "-n", "ops", "-watch-namespace", "a, b", "-enable-metrics", "--env=CLUSTER_DOMAIN=x.test"
    )
    (container,) = objects[-1]["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["--watch-namespace=a, b", "--enable-metrics=true"]
    assert container["env"] == [{"name": "CLUSTER_DOMAIN", "value": "x.test"}]
    assert [o["metadata"]["namespace"] for o in objects if o["kind"] == "Role"] == ["a", "b", "ops"]
    assert not granted(objects)
    assert {verb for _, verb in granted(printed("--dry-run"))} <= {"get", "list", "watch"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_file_is_read_as_people_save_it_and_never_printed(tmp_path, encoding):
    text = "---\r\napiVersion: config.ray.io/v1alpha1\r\nkind: Configuration\r\nwatchNamespace: ml\r\n"
    text += f"defaultContainerEnvs: [{{name: KEY, value: {SECRET}}}]\r\n"
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    result = manifests(f"--config={tmp_path / 'c.yaml'}")
    assert ("namespace: ml" in result.stdout, SECRET in result.output) == (True, False)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--qps=fast", "--qps"),
        ("--enable-leader-elections", "--enable-leader-election"),
        ("--metrics-addr=8080", "--metrics-addr: expected HOST:PORT"),
        ("--watch-namespace=a/b", "a/b is not a name"),
        ("--leader-elect-renew-deadline=20s", "renew deadline < duration"),
        ("--leader-elect-retry-period=soon", "--leader-elect-retry-period"),
        ("--leader-election-id=A/b", "--leader-election-id: expected a name"),
        ("--health-probe-bind-address=127.0.0.1:8082", "cannot probe loopback; use :8082"),
        ("--config=absent.yaml", "absent.yaml"),
        ("--env=PATH=/bin", "NAME is one of"),
    ],
)
def test_a_wrong_flag_gets_one_line(flag, cause):
    result = manifests(flag)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_kuberays_zeros_and_idle_flags():
    options = options_from({"qps": 0.0, "burst": 0, "forced-cluster-upgrade": True}, {})
    assert (options.pacing.qps, options.pacing.burst, options_from({"qps": -1.0}, {}).pacing.qps) == (
        5,
        10,
        0,
    )
    assert options.configuration.notes == ("--forced-cluster-upgrade has no effect",)


def kubeconfig(folder, user, server="https://127.0.0.1:1", **cluster):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    (folder / "config").write_text(json.dumps(config))
    return str(folder / "config")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-9], "line 1 is not YAML"),
        (lambda text: text.replace('"name": "u"', '"name": "v"'), "'u' is missing"),
        (lambda text: text.replace("https://", ""), "not a URL"),
        (
            lambda text: text.replace('"server"', '"certificate-authority": "no.crt", "server"'),
            "No such file",
        ),
        (lambda text: SECRET, "not a kubeconfig"),
        (lambda text: text.replace('"token"', '"as": "viewer", "token"'), "its user sets as,"),
        (lambda text: text.replace('"server"', '"proxy-url": "http://127.0.0.1:2", "server"'), "proxy-url"),
    ],
)
def test_a_wrong_kubeconfig_is_named_and_not_quoted(tmp_path, damage, cause):
    path = kubeconfig(tmp_path, {"token": SECRET})
    (tmp_path / "config").write_text(damage((tmp_path / "config").read_text()))
    with pytest.raises(InputError, match=cause) as caught:
        Login.find(path, {})
    assert SECRET not in str(caught.value)


def test_an_exec_plugin_gives_the_token(tmp_path):
    script = f"print('{json.dumps({'status': {'token': SECRET}})}')"
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", script],
    }
    login = Login.find("", {"KUBECONFIG": kubeconfig(tmp_path, {"exec": plugin})})
    assert asyncio.run(login.headers()) == {"Authorization": f"Bearer {SECRET}"}


def test_no_proxy_takes_names_and_networks():
    proxies = {"http": "proxy.test:3128", "no": ".svc.cluster.local, 10.0.0.0/8"}
    hosts = ("a.ml.svc.cluster.local:8265", "10.1.2.3", "127.0.0.1", "192.0.2.1")
    assert [proxy_for(f"http://{host}/", proxies) for host in hosts] == [None] * 3 + [
        "http://proxy.test:3128"
    ]


def test_replies_are_bounded_lines_may_span_chunks_and_ray_gets_no_credentials(tmp_path):
    seen = []

    async def serve(request):
        seen.append(request.headers.get("Authorization"))
        await (reply := web.StreamResponse()).prepare(request)
        for chunk in (b'{"a": "\xc3', b'\xa9"}\n{"b"', b": 2}\n", b'{"unfinished": "' + b"x" * 100):
            await reply.write(chunk)
            await asyncio.sleep(0.005)
        return reply

    async def scenario():
        await (runner := web.ServerRunner(web.Server(serve))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        address = f"http://127.0.0.1:{runner.addresses[0][1]}"
        transport = Transport(Login.find(kubeconfig(tmp_path, {"token": SECRET}, address), {}), "test")
        credentials = await transport.login.headers()
        async with await transport.open(Request(method="GET", url="/watch"), credentials) as reply:
            assert [line async for some in lines(reply, 1000) for line in some] == [{"a": "é"}, {"b": 2}]
        async with await transport.open(Request(method="GET", url=f"{address}/ray"), credentials) as reply:
            with pytest.raises(InputError, match="too long"):
                await whole(reply, 100)
        await transport.close()
        await runner.cleanup()

    asyncio.run(scenario())
    assert _decoded(bytearray(_encoded({"log": "\ud83d"}))) == {"log": "\ud83d"}
    assert seen == [f"Bearer {SECRET}", None]


def test_the_webhook_refuses_only_what_a_request_brings_in():
    good, bad = b.ray_cluster(b.group()), b.ray_cluster(b.group(), b.group())
    going = b.ray_cluster(b.group(), b.group(), meta={"deletionTimestamp": b.at(0)})
    pairs = [(good, None), (bad, None), (bad, good), (bad, bad), (going, good)]
    reviews = [
        review({"uid": "1", "object": new, "oldObject": old}, KUBERAY, Settings()) for new, old in pairs
    ]
    assert [one["response"]["allowed"] for one in reviews] == [True, False, False, True, True]


def test_durations_come_from_the_status():
    conditions = [b.condition("RayClusterProvisioned", since=-3500)]
    objects = [b.ray_cluster(status={"conditions": conditions}), b.ray_job("Failed", status={"failed": 2})]
    found = {s.name: s for family in kuberay_gauges(load(objects, now=b.NOW).objects) for s in family.samples}
    job = found["kuberay_job_execution_duration_seconds"]
    assert found["kuberay_cluster_provisioned_duration_seconds"].value == 100
    assert (job.value, job.labels["retry_count"], job.labels["job_deployment_status"]) == (90, "1", "Failed")


def test_no_log_line_holds_a_secret(caplog):
    def raising(_):
        raise ValueError(SECRET)

    quoting = lambda send: (422, {"message": f"bad: {send.request.body}"}) if send.action else ...  # noqa: E731
    template = b.template(env=[{"name": "PASSWORD", "value": SECRET}])
    cluster = b.ray_cluster(headGroupSpec={"template": template})
    rigs = Rig([cluster, b.head_service(cluster)], quoting), Rig([cluster], planner=raising)
    with caplog.at_level(logging.DEBUG, "kuberay_core"):
        for passed in (passed for rig in rigs for passed in rig.run(1).passed):
            logs.passed(passed, dry_run=False)
    text = json.dumps([record.fields for record in caplog.records])
    assert ("refused 422" in text, "ValueError" in text, SECRET in text) == (True, True, False)
