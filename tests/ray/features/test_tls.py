"""Mutual TLS, on a simulated cert-manager; and the wait for a certificate, in a real shell."""

import shutil
import subprocess
from datetime import timedelta

import pytest

from kuberay_core import CreatePod, plan
from kuberay_core.explain import diagnose
from kuberay_core.sim import World, events
from tests import builders as b
from tests.support import codes, new_status, of_type, snapshot

from .gated import ON, Run, faults, planned_on, thawed
from .support import FINALIZER, created, env_of, new_pods, ray_env

TLS = {"tlsOptions": {"enabled": True}}
CERTIFICATE = "Certificate.cert-manager.io"


def secret(node_type, **more):
    data = dict.fromkeys(("tls.crt", "tls.key", "ca.crt"), "eA==")
    return b.resource("Secret", f"ray-{node_type}-secret-c", data=data, **more)


def secured(run):
    return {"RAY_USE_TLS" in ray_env(pod) for pod in run.pods()}


def test_a_new_address_is_in_the_certificate_at_once_and_an_old_one_leaves_it():
    run = Run(b.ray_cluster(b.group(), **TLS)).wait()
    assert run.do(events.Scale(replicas=3), events.EvictPod(index=0)).wait(15).running() == 4
    addresses = {pod["status"]["podIP"] for pod in run.pods("g")}
    assert set(run.get("Certificate", "ray-worker-cert-c")["spec"]["ipAddresses"]) == addresses | {
        "127.0.0.1"
    }


def test_a_pod_waits_only_for_its_own_secret_and_says_so():
    result = planned_on([b.ray_cluster(b.group(), **TLS), secret("head")])
    assert [action.group for action in of_type(result, CreatePod)] == ["headgroup"]
    assert [wait.target.name for wait in result.waits] == ["ray-worker-cert-c"]


def test_a_dump_of_a_cluster_without_certificates_is_explained():
    world = Run(b.ray_cluster(**TLS)).do(events.StallCertificates()).wait(30).world
    explanation = diagnose(map(thawed, world.objects), now=world.now, settings=ON)
    found = [finding.code for one in explanation.diagnoses for finding in one.findings]
    assert (found.count("CertificateNotReady"), "NoPods" in found) == (3, False)


def test_a_lost_head_is_replaced_while_certificates_are_being_reissued():
    run = Run(b.ray_cluster(b.group(), **TLS)).wait()
    (old,) = run.pods("headgroup")
    run.do(events.StallCertificates(), events.Scale(replicas=3), events.EvictPod(group="head")).wait(40)
    (new,) = run.pods("headgroup")
    assert (new["metadata"]["uid"] != old["metadata"]["uid"], new["status"]["phase"]) == (True, "Pending")
    assert run.wait().running() == 4


def test_no_pod_is_built_on_a_secret_or_an_authority_that_another_controls():
    cluster, other = b.ray_cluster(**TLS), b.resource("ConfigMap", "other")
    issuer = b.resource("Issuer", "ray-ca-issuer-c", owner=other) | {"apiVersion": "cert-manager.io/v1"}
    for objects in ([secret("head", owner=other)], [secret("head"), issuer]):
        result = planned_on([cluster, *objects])
        assert (codes(result), of_type(result, CreatePod)) == (["NameTaken"], [])


def test_only_what_calls_rays_own_processes_gets_the_certificate():
    cluster = b.ray_cluster(b.group(), enableInTreeAutoscaling=True, **TLS)
    cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"].append({"name": "ray-job-submitter"})
    result = planned_on([cluster, secret("head"), secret("worker")])
    for group, expected in ("headgroup", ["ray", "autoscaler"]), ("g", ["ray", "wait-gcs-ready"]):
        spec = new_pods(result, group)[0]["spec"]
        containers = spec["containers"] + spec["initContainers"]
        assert [c["name"] for c in containers if "RAY_USE_TLS" in env_of(c)] == expected
        assert spec["initContainers"][0]["name"] == "wait-for-tls-ip-san"


def test_without_cert_manager_only_its_users_wait_and_they_can_still_be_deleted():
    doomed = b.ray_cluster(name="d", meta={"deletionTimestamp": b.at(-900), "finalizers": [FINALIZER]}, **TLS)
    loaded = snapshot([b.ray_cluster(**TLS), b.ray_cluster(name="plain"), doomed], settings=ON)
    lacking = loaded.without(CERTIFICATE, "not served").without("Issuer.cert-manager.io", "not served")
    of = {root.name: plan(lacking.only(root)) for root in loaded.roots}
    assert (set(codes(of["c"])), of_type(of["c"], CreatePod)) == ({"KindUnavailable"}, [])
    assert "cert-manager.io" in new_status(of["c"]).reason
    assert len(of_type(of["plain"], CreatePod)) == 1
    assert "remove the finalizer" in of["d"].actions[-1].reason


def test_a_pod_that_nears_the_end_of_its_certificate_is_reported():
    run = Run(b.ray_cluster(**TLS)).wait()
    assert (run.codes(timedelta(days=74)), run.codes(timedelta(days=76))) == (
        [],
        ["MTLSPodOutlivesCertificate"],
    )


def test_a_certificate_that_was_not_renewed_is_reported():
    run = Run(b.ray_cluster(**TLS)).wait()
    objects = [thawed(run.get("RayCluster", "c")), thawed(run.get("Certificate", "ray-head-cert-c"))]
    objects[1]["status"]["notAfter"] = b.at(3600)
    assert "MTLSCertificateExpiringSoon" in codes(planned_on(objects))


@pytest.mark.parametrize("at_first", [True, False])
def test_an_edit_waits_for_the_next_head_and_then_reaches_every_pod(at_first):
    redis = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
    run = Run(b.ray_cluster(b.group(), tlsOptions={"enabled": at_first}, **redis)).wait()
    run.edit(tlsOptions={"enabled": not at_first}).do(events.Scale(replicas=3)).wait()
    assert (run.codes(), secured(run), run.running()) == (["MTLSNotApplied"], {at_first}, 4)
    run.do(events.EvictPod(group="head")).wait()
    assert (run.codes(), secured(run), run.running()) == ([], {not at_first}, 4)
    assert [len(run.names(kind)) for kind in ("Issuer", "Certificate", "Secret")] == (
        [0, 0, 0] if at_first else [2, 3, 3]
    )


def test_new_workers_join_a_secured_head_after_the_options_are_removed():
    run = Run(b.ray_cluster(b.group(), **TLS)).wait().edit(tlsOptions=None).wait()
    run.do(events.Scale(replicas=3)).wait()
    assert (run.codes(), secured(run), run.running()) == (["MTLSNotApplied"], {True}, 4)


def test_the_operator_keeps_only_the_secrets_that_a_cluster_names():
    asked = []

    def spy(given):
        asked.append({found.name for found in given.objects.of_kind("Secret")})
        return plan(given)

    objects = [b.ray_cluster(b.group(), **TLS), b.resource("Secret", "database")]
    world = World.start(objects, now=b.NOW, settings=ON, planner=spy).advance(b.NOW + timedelta(minutes=1))
    assert asked[-1] == {found["metadata"]["name"] for found in world.list("Secret")} - {"database"}
    assert len(asked[-1]) == 3


def test_workers_that_match_outlive_their_head_whatever_variables_they_set():
    worker = b.group(template=b.template(env=[{"name": "FQ_RAY_IP", "value": "head"}]))
    run = Run(b.ray_cluster(worker, gcsFaultToleranceOptions={"backend": "rocksdb"}, **TLS)).wait()
    workers = run.pods("g")
    assert (run.do(events.EvictPod(group="head")).wait().pods("g"), run.running()) == (workers, 3)


def test_others_labels_are_kept_and_the_secrets_go_with_the_cluster():
    run = Run(b.ray_cluster(b.group(), **TLS)).wait()
    objects = [thawed(obj) for obj in run.world.objects]
    for obj in objects:
        obj["metadata"].setdefault("labels", {})["team"] = "a"
    run = Run(*objects)
    assert (run.wait(700).writes, len(run.names("Secret"))) == ([], 3)
    assert run.do(events.Remove()).wait().names("Secret") == []


@pytest.mark.parametrize("secrets", [[], [secret("head")]])
def test_the_redis_clean_up_waits_for_no_certificate(secrets):
    meta = {"deletionTimestamp": b.at(-1), "finalizers": [FINALIZER]}
    cluster = b.ray_cluster(meta=meta, gcsFaultToleranceOptions={"redisAddress": "redis:6379"}, **TLS)
    spec = created(planned_on([cluster, *secrets]), "Job")["spec"]["template"]["spec"]
    assert not spec.get("initContainers")
    assert any("secret" in volume for volume in spec["volumes"]) == bool(secrets)


def test_a_variable_or_mount_that_is_generated_is_refused():
    worker = b.group(template=b.template(env=[{"name": "RAY_USE_TLS", "value": "0"}]))
    assert (
        faults(b.ray_cluster(worker, **TLS))[0][0]
        == "spec.workerGroupSpecs[0].template.spec.containers[0].env"
    )
    assert faults(b.ray_cluster(worker, tlsOptions={"enabled": False})) == []
    options = {"volumeMounts": [{"name": "mine", "mountPath": "/etc/ray/tls"}]}
    assert (
        faults(b.ray_cluster(autoscalerOptions=options, **TLS))[0][0] == "spec.autoscalerOptions.volumeMounts"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A real certificate; and a `sleep` that ends the script, to show that it would have waited."""
    if not shutil.which("openssl"):
        pytest.skip("there is no openssl")
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt"
    subject = ["-subj", "/CN=ray", "-addext", "subjectAltName=IP:192.0.2.15,IP:2001:db8::5"]
    subprocess.run(["openssl", *request.split(), *subject], cwd=folder, check=True, capture_output=True)
    for name, body in ("sleep", "kill $PPID"), ("hostname", "echo 192.0.2.15 192.0.2.99"):
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    for name in ("openssl", "grep"):
        (folder / name).symlink_to(shutil.which(name))
    return folder


def wait_for(address, folder, path):
    (head,) = new_pods(planned_on([b.ray_cluster(**TLS), secret("head")]), "headgroup")
    waiter = head["spec"]["initContainers"][0]
    shell, *options = waiter["command"]
    command = [shutil.which(shell), *options, waiter["args"][0].replace("/etc/ray/tls", str(folder))]
    env = {"PATH": str(path), "POD_IP": address}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize(
    ("address", "covered"),
    [("192.0.2.15", True), ("2001:db8::5", True), ("", True), ("192.0.2.1", False), ("2001:db8::50", False)],
)
def test_the_init_container_ends_once_the_certificate_has_its_address(folder, address, covered):
    done = wait_for(address, folder, folder)
    assert (done.returncode == 0, "Waiting" in done.stdout) == (covered, not covered)


def test_the_init_container_fails_at_once_without_openssl(folder):
    done = wait_for("192.0.2.15", folder, folder / "nothing")
    assert (done.returncode, "needs openssl" in done.stderr) == (1, True)
