"""`kuberay-core run` on a real API server."""

import base64
import json
import signal
import sys
import time
from datetime import datetime
from types import SimpleNamespace

import pytest
import trustme
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from kuberay_core.live import check_command
from kuberay_core.live._check.proxy import Proxy

from . import isolation
from .api import collection, dig, holds
from .operators import ENV, printed, url_of
from .processes import Process, until
from .resources import cluster_spec, resource, workers


def cluster(api, namespace, replicas, **more):
    return api.create(resource("RayCluster", "demo", cluster_spec(replicas, **more)), namespace)


def pods(api, namespace):
    return len(api.items("Pod", namespace))


def created_pods(installation):
    return [e for e in installation.writes() if (e["verb"], e["objectRef"]["resource"]) == ("create", "pods")]


def lease(api, namespace):
    url = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/ray-operator-leader"
    return api.must("GET", url)["spec"]


def test_one_namespace_under_a_role_with_metrics_and_logs(install, api, namespace, node):
    other = api.create({"kind": "Namespace", "metadata": {"generateName": "test-"}})["metadata"]["name"]
    installation = install(f"--watch-namespace={namespace}", "--enable-metrics")
    assert not [obj for obj in installation.objects if obj["kind"].startswith("Cluster")]
    operator = installation.start().ready()
    cluster(api, other, 1)
    demo = cluster(api, namespace, 2, enableInTreeAutoscaling=True)
    until(lambda: holds(api.fresh(demo), "RayClusterProvisioned"), "the cluster", node.step, operator.check)
    assert (pods(api, namespace), pods(api, other), installation.refusals()) == (3, 0, [])

    def samples():
        families = text_string_to_metric_families(operator.get("/metrics")[1])
        return {sample.name: sample for family in families for sample in family.samples}

    found = until(lambda: "kuberay_cluster_provisioned_duration_seconds" in (s := samples()) and s, "metrics")
    labels = {"name": "demo", "namespace": namespace, "uid": demo["metadata"]["uid"], "condition": "true"}
    assert found["kuberay_cluster_condition_provisioned"].labels == labels
    assert found["leader_election_master_status"].value == 1
    assert found["controller_runtime_reconcile_total"].labels["controller"] == "raycluster"
    assert operator.get("/healthz") == (200, "ok")
    first = operator.logged(msg="pass")[0]
    assert first["root"] == first["woke"] == f"RayCluster {namespace}/demo"
    assert "CreatePod" in [entry["type"] for entry in first["did"]]


def test_a_stand_by_takes_over_within_three_seconds_of_sigterm_in_a_scale_up(install, api, namespace):
    installation = install("--qps=20", "--burst=1")
    leader = installation.start().ready()
    stand_by = installation.start().ready()
    cluster(api, namespace, 40)
    until(lambda: pods(api, namespace) > 5, "the first pods", leader.check)
    leader.signal(signal.SIGTERM)
    signalled = time.time()
    until(lambda: stand_by.logged(code="Leading"), "the takeover", stand_by.check)
    assert datetime.fromisoformat(lease(api, namespace)["acquireTime"]).timestamp() - signalled < 3
    until(lambda: pods(api, namespace) >= 41 and leader.exit_code is not None, "the pods", stand_by.check)
    time.sleep(1)
    assert (leader.exit_code, len(created_pods(installation)), installation.refusals()) == (0, 41, [])
    assert "CreatePod" in stand_by.output


@pytest.mark.slow
def test_a_stand_by_takes_over_within_twenty_seconds_of_sigkill(install, api, namespace):
    installation = install("--qps=20", "--burst=1")
    leader = installation.start().ready()
    stand_by = installation.start().ready()
    cluster(api, namespace, 40)
    until(lambda: pods(api, namespace) > 5, "the first pods", leader.check)
    leader.kill()
    killed = time.time()
    until(lambda: pods(api, namespace) >= 41, "the pods", stand_by.check)
    assert 10 < datetime.fromisoformat(lease(api, namespace)["acquireTime"]).timestamp() - killed < 20
    time.sleep(1)
    assert len(created_pods(installation)) == 41


@pytest.mark.slow
def test_a_paused_leader_wakes_and_starts_no_write(install, api, namespace):
    quick = ["--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s"]
    installation = install("--qps=5", "--burst=1", *quick, "--leader-elect-retry-period=1s")
    leader = installation.start().ready()
    stand_by = installation.start("--qps=100").ready()
    cluster(api, namespace, 30)
    until(lambda: pods(api, namespace) > 2, "the first pods", leader.check)
    leader.signal(signal.SIGSTOP)
    until(lambda: "WriteStatus" in stand_by.output, "the takeover", stand_by.check)
    stand_by.signal(signal.SIGSTOP)  # so that any write from now on is the old leader's
    time.sleep(0.5)
    before = len(installation.writes())
    leader.signal(signal.SIGCONT)
    until(lambda: leader.logged(code="LeaseLost"), "it to notice", leader.check)
    time.sleep(2)
    assert (len(installation.writes()), pods(api, namespace)) == (before, 31)


@pytest.mark.slow
def test_a_leader_that_loses_its_lease_stands_by_and_leads_again(install, api, namespace):
    installation = install()
    operator = installation.start().ready()
    url = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/ray-operator-leader"
    api.must("PATCH", url, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}})
    until(lambda: operator.logged(code="LeaseLost"), "it to notice", operator.check)
    cluster(api, namespace, 2)
    time.sleep(2)
    assert (installation.writes(), operator.get("/healthz")[0], operator.get("/readyz")[0]) == ([], 200, 200)
    api.must("PATCH", url, {"spec": {"holderIdentity": ""}})
    until(lambda: pods(api, namespace) == 3, "the pods", operator.check)
    verbs = {e["verb"] for e in installation.requests() if dig(e, "objectRef.resource") == "leases"}
    assert (len(operator.logged(code="Leading")), "watch" in verbs, installation.refusals()) == (2, True, [])


@pytest.mark.slow
def test_it_passes_the_check_with_only_the_printed_rbac(monkeypatch):
    isolation.require()
    forbidden, usual = [], Proxy.__init__

    def pass_requests_on_as_the_printed_account(proxy, servers, faults):
        usual(proxy, servers, faults)
        objects = printed("--namespace=default", "--enable-leader-election=false")
        assert {servers.request("POST", url_of(obj), obj)[0] for obj in objects} == {201}
        token = servers.request("POST", f"{url_of(objects[0])}/kuberay-core/token", {})[1]["status"]["token"]

        def urlopen(method, path, *arguments, **options):
            reply = servers.pool.urlopen(method, path, *arguments, **options)
            forbidden.extend([f"{method} {path}"] if reply.status == 403 else [])
            return reply

        proxy.servers = SimpleNamespace(token=token, pool=SimpleNamespace(urlopen=urlopen))

    monkeypatch.setattr(Proxy, "__init__", pass_requests_on_as_the_printed_account)
    monkeypatch.setenv("PYTHONPATH", ENV["PYTHONPATH"])
    flags = "--enable-leader-election=false --metrics-addr=0 --health-probe-bind-address=0"
    summary = check_command([sys.executable, "-m", "kuberay_core", "run", *flags.split()], on_progress=print)
    assert (summary.histories > 20, forbidden) == (True, [])


@pytest.mark.slow
def test_the_api_server_restarts_in_a_scale_up(install, plane, api, namespace):
    operator = install("--qps=10", "--burst=1").start().ready()
    cluster(api, namespace, 60)
    until(lambda: pods(api, namespace) > 5, "the first pods", operator.check)
    plane.restart_server()
    until(lambda: pods(api, namespace) >= 61, "the pods", operator.check, timeout=200)
    operator.ready()
    indices = [
        dig(p, "metadata.labels").get("ray.io/worker-group-replica-index")
        for p in api.items("Pod", namespace)
    ]
    assert sorted(map(int, filter(None, indices))) == list(range(60))


@pytest.mark.slow
def test_a_rotated_token_is_picked_up(install, api, namespace):
    installation = install("--enable-leader-election=false")
    operator, old = installation.start().ready(), installation.token_file.read_text().strip()
    account = installation.one("ServiceAccount")
    api.must("DELETE", f"{url_of(account)}/kuberay-core")  # which revokes its tokens
    api.must("POST", url_of(account), account)
    installation.issue_token()
    review = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    stale = type(api)(installation.plane.address, old, installation.plane.authority)
    until(lambda: stale.request("POST", review, {})[0] == 401, "the server to forget the old token")
    cluster(api, namespace, 1)
    until(lambda: pods(api, namespace) == 2, "the pods", operator.check)
    assert old not in operator.output


def test_a_missing_permission_is_named_and_fails_readiness_until_it_is_granted(install, api, namespace):
    installation = install(f"--watch-namespace={namespace}")
    role = installation.one("Role")
    url = f"{url_of(role)}/{role['metadata']['name']}"
    api.must("PATCH", url, {"rules": [rule for rule in role["rules"] if "pods" not in rule["resources"]]})
    operator = installation.start()
    cluster(api, namespace, 1)
    until(lambda: "resources: [pods], verbs: [list, watch]" in operator.get("/readyz")[1], "the rule")
    assert (operator.get("/readyz")[0], installation.writes()) == (503, [])
    api.must("PATCH", url, {"rules": role["rules"]})
    until(lambda: pods(api, namespace) == 2, "the pods", operator.ready)


def test_a_dry_run_says_what_it_would_do_and_only_reads(install, api, namespace):
    installation = install("--dry-run")
    operator = installation.start().ready()
    cluster(api, namespace, 2)
    until(lambda: operator.logged(msg="pass"), "a pass", operator.check)
    would = operator.logged(msg="pass")[0]["would"]
    assert sum(entry.get("count", 1) for entry in would if entry["type"] == "CreatePod") == 3
    assert {entry["verb"] for entry in installation.requests()} <= {"get", "list", "watch"}


def test_the_webhook_refuses_a_bad_manifest_over_tls(install, api, namespace, tmp_path):
    def certify():
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        issued.private_key_pem.write_to_path(tmp_path / "tls.key")
        issued.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
        authority.cert_pem.write_to_path(tmp_path / "ca.crt")
        return authority

    certify()
    installation = install(f"--watch-namespace={namespace}", "--env=ENABLE_WEBHOOKS=true")
    operator = installation.start(f"--webhook-cert-dir={tmp_path}").ready()
    bad = resource("RayCluster", "bad", cluster_spec() | {"workerGroupSpecs": workers(1) * 2})
    already = api.create(bad | {"metadata": {"name": "already"}}, namespace)
    bundle = base64.b64encode(certify().cert_pem.bytes()).decode()  # it takes up a new pair
    hooks, base = (
        installation.one("ValidatingWebhookConfiguration"),
        f"https://127.0.0.1:{operator.webhook_port}",
    )
    for hook in hooks["webhooks"]:
        hook["clientConfig"] = {"url": base + hook["clientConfig"]["service"]["path"], "caBundle": bundle}
    api.must("POST", url_of(hooks) + "?fieldValidation=Strict", hooks)
    try:
        url = collection("RayCluster", namespace) + "?dryRun=All"
        code, said = until(lambda: (reply := api.request("POST", url, bad))[0] != 201 and reply, "a refusal")
        assert (code, "spec.workerGroupSpecs[1]" in said["message"]) == (422, True), said
        cluster(api, namespace, 1)
        api.patch(already, {"metadata": {"labels": {"team": "ml"}}})
    finally:
        api.must("DELETE", f"{url_of(hooks)}/{hooks['metadata']['name']}")
    pool, path = urllib3.PoolManager(ca_certs=str(tmp_path / "ca.crt")), "/validate-ray-io-v1-rayjob"
    bodies = (b"{", b"[]", b"[" * 100_000, b" " * (9 << 20))
    assert [pool.request("POST", base + path, body=body).status for body in bodies] == [400, 400, 400, 413]
    assert operator.ready().logged(level="error") == []


@pytest.mark.parametrize(
    ("flag", "change", "cause"),
    [
        ("--watch-namespaces=a", {}, "--watch-namespace"),
        ("-enable-leader-election", {}, "--leader-election-namespace"),
        ("-qps=5", {"users": [{"name": "controller", "user": {"token": "s3cret"}}]}, "does not accept"),
        (
            "-qps=5",
            {"clusters": [{"name": "check", "cluster": {"server": "https://127.0.0.1:1"}}]},
            "cannot reach",
        ),
    ],
)
def test_a_wrong_start_ends_at_once_with_one_line(plane, tmp_path, flag, change, cause):
    (tmp_path / "config").write_text(json.dumps(json.loads(plane.controller_config.read_text()) | change))
    flags = ["--kubeconfig=config", "--metrics-addr=0", "--health-probe-bind-address=0"]
    command = [sys.executable, "-m", "kuberay_core", "run", *flags, "-enable-leader-election=false", flag]
    with Process(command, tmp_path / "run.log", ENV) as process:
        until(lambda: process.exit_code is not None, "it to end", timeout=30)
    (line,) = process.output.splitlines()
    assert (process.exit_code, cause in line, "s3cret" in line) == (2, True, False), line
