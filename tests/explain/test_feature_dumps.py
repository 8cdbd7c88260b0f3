"""What `plan` and `diff` make of dumps of clusters that use gated features."""

import pytest

from kuberay_core import CreatePod, Settings
from kuberay_core.explain import diagnose, diff
from kuberay_core.sim import events
from tests import builders as b
from tests.ray.features.gated import GATES, ON, Run, thawed
from tests.support import merged

TLS, STORAGE = GATES["RayClusterMTLS"], GATES["GCSFaultToleranceEmbeddedStorage"]
POLICY = {"networkPolicy": {"mode": "DenyAllIngress"}}
BACKEND = [{"name": "STORAGE_BACKEND", "value": "GCS"}, {"name": "GCS_BUCKET", "value": "logs"}]
COLLECTOR = {"historyServerOptions": {"collectorOptions": {"image": "collector", "env": BACKEND}}}


def running(**spec):
    return Run(b.ray_cluster(b.group(), **spec)).wait()


def dumped(run, *left_out):
    return [thawed(obj) for obj in run.world.objects if obj["kind"] not in ("Secret", *left_out)]


def named(objects, name):
    return next(obj for obj in objects if obj["metadata"]["name"] == name)


def explained(run, objects, settings=ON):
    (found,) = diagnose(objects, now=run.world.now, settings=settings).diagnoses
    return found


def warnings(run, objects, settings=ON):
    findings = explained(run, objects, settings).findings
    return {one.code: f"{one.message}; {one.remedy}" for one in findings if one.level != "info"}


def test_a_healthy_cluster_with_every_feature_has_no_warning_and_no_wait():
    run = running(**TLS, **STORAGE, **POLICY, **COLLECTOR)
    assert (warnings(run, dumped(run)), explained(run, dumped(run)).plan.waits) == ({}, ())


def test_the_command_that_fetches_everything_names_what_the_features_need():
    def fetched(**spec):
        run = running(**spec)
        objects = [obj for obj in dumped(run) if obj["kind"] == "RayCluster"]
        (remedy,) = {one.remedy for one in explained(run, objects).findings if "fetch" in one.remedy}
        return set(remedy.split()[-3].split(","))

    assert fetched(**TLS, **STORAGE, **POLICY) - fetched() == {
        "certificates.cert-manager.io",
        "issuers.cert-manager.io",
        "networkpolicies",
        "persistentvolumeclaims",
    }


def test_a_dump_needs_no_private_key_to_show_that_a_lost_worker_is_replaced():
    run = running(**TLS)
    objects = dumped(run)
    objects.remove(named(objects, run.pods("g")[0]["metadata"]["name"]))
    actions = explained(run, objects).plan.actions
    assert [action.group for action in actions if isinstance(action, CreatePod)] == ["g"]


def test_a_certificate_that_was_ready_before_a_pod_came_is_the_cause_of_its_wait():
    run = running(**TLS)
    objects = dumped(run)
    named(objects, "ray-worker-cert-c")["metadata"]["generation"] += 1
    assert "ray-worker-cert-c" in warnings(run, objects)["CertificateNotReady"]


def test_a_failed_issuance_and_its_issuer_are_quoted():
    run = running(**TLS)
    objects = dumped(run)
    named(objects, "ray-head-cert-c")["status"]["conditions"] = [
        {"type": "Ready", "status": "False", "reason": "RequestChanged", "message": "Fields changed"},
        {"type": "Issuing", "status": "False", "reason": "Failed", "message": "denied by policy"},
    ]
    refusal = {"type": "Ready", "status": "False", "reason": "ErrGetKeyPair"}
    named(objects, "ray-ca-issuer-c")["status"] = {"conditions": [refusal]}
    found = warnings(run, objects)
    assert "denied by policy" in found["CertificateNotReady"]
    assert "ErrGetKeyPair" in found["DependentNotReady"]


@pytest.mark.parametrize(
    ("phase", "scheduler", "event", "blamed"),
    [
        ("Pending", "pod has unbound immediate PersistentVolumeClaims", "", True),
        ("Pending", "", 'storageclass.storage.k8s.io "fast" not found', True),
        ("Lost", "", "", True),
        ("Pending", "Insufficient cpu", "", False),  # WaitForFirstConsumer
        ("Bound", "Insufficient cpu", "an earlier failure", False),
    ],
)
def test_a_waiting_head_is_followed_to_its_claim(phase, scheduler, event, blamed):
    run = running(**STORAGE)
    objects = dumped(run)
    named(objects, "c-gcs-pvc")["status"] = {"phase": phase}
    unscheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": scheduler}
    head = named(objects, run.pods("headgroup")[0]["metadata"]["name"])
    head["status"] = {"phase": "Pending", "conditions": [unscheduled]}
    if event:
        about = {"kind": "PersistentVolumeClaim", "name": "c-gcs-pvc", "namespace": b.NAMESPACE}
        objects.append(b.resource("Event", "e", type="Warning", message=event, involvedObject=about))
    said = warnings(run, objects).get("ClaimNotBound", "")
    assert bool(said and event in said) == blamed


@pytest.mark.parametrize(("spec", "words"), [(STORAGE, "c-gcs-pvc"), (COLLECTOR, "collector")])
def test_a_feature_that_running_pods_lack_is_reported(spec, words):
    run = running().edit(**spec).wait()
    assert words in warnings(run, dumped(run))["PodsOutdated"]


def test_what_a_feature_leaves_when_its_gate_is_off_is_reported():
    objects = [thawed(obj) for obj in running(**TLS, **POLICY).world.objects]
    run = Run(*objects, settings=Settings()).edit(tlsOptions=None, networkPolicy=None)
    run.do(events.Scale(replicas=3)).wait()
    found = warnings(run, dumped(run), None)
    assert "delete the head pod" in found["MTLSMismatch"]
    assert found["NetworkPolicyLeft"].endswith("delete networkpolicy c-head c-workers-g")


@pytest.mark.parametrize(
    ("policy", "shut"),
    [({}, True), ({"mode": "DenyAllEgress"}, False), ({"head": {"ingressRules": [{}]}}, False)],
)
def test_a_job_is_told_that_the_cluster_it_selects_shuts_it_out(policy, shut):
    job = b.ray_job(rayClusterSpec=None, clusterSelector={"ray.io/cluster": "c"})
    run = Run(b.ray_cluster(networkPolicy=policy), job).wait(20)
    of_job = diagnose(dumped(run), now=run.world.now, settings=ON).diagnoses[0]
    assert ("NetworkPolicyCutsOff" in [one.code for one in of_job.findings]) == shut


def test_one_remedy_names_every_gate_that_a_spec_needs():
    run = running(**TLS, **POLICY)
    said = warnings(run, dumped(run), None)["FeatureGateOff"]
    assert said.endswith("--feature-gates=RayClusterNetworkPolicy=true,RayClusterMTLS=true")


def test_a_dump_with_a_clusters_route_is_one_of_openshift():
    cluster = merged(b.ray_cluster(), {"spec": {"headGroupSpec": {"enableIngress": True}}})
    run = Run(cluster, settings=Settings(openshift=True)).wait()
    objects = dumped(run)
    assert not [a for a in explained(run, objects, None).plan.actions if "Ingress" in a.reason]

    spec = merged(cluster["spec"], {"headGroupSpec": {"ingressOptions": {"host": "ray.example"}}})
    new = {**{key: cluster[key] for key in ("apiVersion", "kind")}, "metadata": {"name": "c"}, "spec": spec}
    (change,) = diff(objects, [new], now=run.world.now)
    assert "it updates Route.route.openshift.io c-head-route" in [part.message for part in change.parts]

    refusal = {"type": "Admitted", "status": "False", "reason": "HostAlreadyClaimed"}
    named(objects, "c-head-route")["status"] = {"ingress": [{"conditions": [refusal]}]}
    assert "HostAlreadyClaimed" in warnings(run, objects, None)["DependentNotReady"]
