"""A cluster's NetworkPolicies."""

from datetime import timedelta

import pytest

from kuberay_core import Create, Patch
from kuberay_core.explain import validate
from kuberay_core.sim import events
from tests import builders as b
from tests.support import codes, of_type

from .gated import Run, faults, planned_on, thawed

DNS = [{"ports": [{"port": 53}]}]
POLICY = {"networkPolicy": {"worker": {"egressRules": DNS}}}


def test_a_taken_name_holds_back_only_its_group_and_shows_in_the_status():
    theirs = b.resource("NetworkPolicy", "c-workers-g", spec={}) | {"apiVersion": "networking.k8s.io/v1"}
    run = Run(b.ray_cluster(b.group(), b.group("h"), **POLICY), theirs).wait()
    assert [len(run.pods(group)) for group in ("headgroup", "g", "h")] == [1, 0, 2]
    assert "c-workers-g" in run.get("RayCluster", "c")["status"]["reason"]


@pytest.mark.parametrize("code", [403, 500])
def test_no_pod_is_created_while_its_policy_is_refused(code):
    refusal = events.RefuseRequests(kind="NetworkPolicy", code=code, lasting=timedelta(seconds=50))
    run = Run(b.ray_cluster(b.group(), **POLICY)).do(refusal).wait(49)
    assert run.pods() == []
    assert "is refused" in run.get("RayCluster", "c")["status"]["reason"]
    assert run.wait(120).running() == 3


def test_a_direction_that_is_needed_and_has_no_rule_is_reported():
    def warned(*groups, meta=None, **spec):
        reports = planned_on([b.ray_cluster(*groups, meta=meta, **spec)]).reports
        return [report.path.removeprefix("spec.networkPolicy.") for report in reports]

    assert warned(b.group(), networkPolicy={}) == ["worker.egressRules"]
    assert warned(b.group(), **POLICY) == warned(b.group(), networkPolicy={"mode": "DenyAllIngress"}) == []
    own = {**POLICY["networkPolicy"], "workerGroups": [{"groupName": "g"}]}
    assert warned(b.group(), networkPolicy=own) == ["workerGroups[0].egressRules"]
    assert warned(networkPolicy={}, enableInTreeAutoscaling=True) == ["head.egressRules"]
    assert warned(networkPolicy={}, meta={"labels": {"ray.io/originated-from-crd": "RayJob"}}) == [
        "head.ingressRules"
    ]
    redis = {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}
    collector = {
        "image": "c",
        "env": [{"name": "STORAGE_BACKEND", "value": "S3"}, {"name": "S3_REGION", "value": "x"}],
    }
    for spec in (redis, {"historyServerOptions": {"collectorOptions": collector}}):
        assert warned(networkPolicy={}, **spec) == ["head.egressRules"]
        assert warned(networkPolicy={"head": {"egressRules": [{}]}}, **spec) == []
    assert warned(networkPolicy={}, gcsFaultToleranceOptions={"backend": "rocksdb"}) == []
    reviewed = {"rayVersion": "2.55.0", "authOptions": {"mode": "token", "enableK8sTokenAuth": True}}
    assert warned(networkPolicy={}, **reviewed) == ["head.egressRules"]
    exposed = {"headGroupSpec": {**b.cluster_spec()["headGroupSpec"], "enableIngress": True}}
    assert warned(networkPolicy={}, **exposed) == ["head.ingressRules"]
    assert warned(networkPolicy={"mode": "DenyAllEgress"}, **exposed) == []


@pytest.mark.parametrize(
    ("worker", "config", "warned"),
    [({}, "", True), ({"ingressRules": [{}]}, "", False), ({}, "\nproxy_location: HeadOnly", False)],
)
def test_a_services_workers_need_a_way_in_if_they_take_requests(worker, config, warned):
    policy = {"mode": "DenyAllIngress", "head": {"ingressRules": [{}]}, "worker": worker}
    spec = b.cluster_spec(b.group(), networkPolicy=policy)
    service = b.ray_service(rayClusterConfig=spec, serveConfigV2=b.SERVE_CONFIG + config)
    for reports in (Run(service).wait(20).plan().reports, validate(service)):
        paths = [
            one.path.partition("networkPolicy.")[2] for one in reports if one.code == "NetworkPolicyCutsOff"
        ]
        assert paths == ["worker.ingressRules"] * warned


def test_a_removed_groups_policy_outlasts_its_pods_unless_all_policies_are_removed():
    run = Run(b.ray_cluster(b.group(), b.group("h"), **POLICY)).wait()
    run.do(events.LoseNode(group="g")).edit(workerGroupSpecs=[]).wait()
    assert "c-workers-g" in run.names("NetworkPolicy")
    assert run.do(events.RestoreNodes()).wait().names("NetworkPolicy") == ["c-head"]
    assert (run.edit(networkPolicy=None).wait().names("NetworkPolicy"), run.running()) == ([], 1)


def test_a_rule_equals_the_form_in_which_the_server_stores_it():
    rules = [
        {"from": [], "ports": [{"port": 80}]},
        {"from": [{"namespaceSelector": {"matchLabels": {}}}]},
        {},
    ]
    stored = [{"ports": [{"port": 80, "protocol": "TCP"}]}, {"from": [{"namespaceSelector": {}}]}, {}]
    run = Run(b.ray_cluster(networkPolicy={"head": {"ingressRules": rules}})).wait()
    cluster, policy = thawed(run.get("RayCluster", "c")), thawed(run.get("NetworkPolicy", "c-head"))
    assert policy["spec"]["ingress"][1:] == stored
    result = planned_on([cluster, policy])
    assert [a for a in of_type(result, Create | Patch) if a.target.name == "c-head"] == []
    policy["spec"]["ingress"][2]["from"] = [{"podSelector": {}}]
    (patch,) = of_type(planned_on([cluster, policy]), Patch)
    assert (patch.patch.thaw()["spec"]["ingress"][1:], codes(result)) == (stored, [])


@pytest.mark.parametrize(
    ("options", "group", "path"),
    [
        ({"mode": "denyAll"}, "g", "networkPolicy.mode"),
        ({"mode": "DenyAllIngress", "head": {"egressRules": DNS}}, "g", "networkPolicy.head.egressRules"),
        ({"worker": {"ingressRules": ["all"]}}, "g", "networkPolicy.worker.ingressRules"),
        ({"workerGroups": [{"groupName": "x"}]}, "g", "networkPolicy.workerGroups[0].groupName"),
        ({"workerGroups": [{"groupName": "g"}] * 2}, "g", "networkPolicy.workerGroups[1].groupName"),
        ({}, "GPU", "workerGroupSpecs[0].groupName"),
    ],
)
def test_an_invalid_spec_is_reported_with_its_path(options, group, path):
    assert faults(b.ray_cluster(b.group(group), networkPolicy=options))[0][0] == f"spec.{path}"


@pytest.mark.parametrize(
    ("mode", "params", "port"),
    [("K8sJobMode", {}, 8265), ("K8sJobMode", {"dashboard-port": "80"}, 80), ("HTTPMode", {}, None)],
)
def test_only_a_jobs_submitter_pod_is_let_in_and_only_to_the_dashboard(mode, params, port):
    origin = {"ray.io/originated-from-crd": "RayJob", "ray.io/originated-from-cr-name": "j"}
    meta = {"labels": origin | {"ray.io/job-submission-mode": mode}}
    head = {"template": b.template(), "rayStartParams": params}
    cluster = b.ray_cluster(b.group(), owner=b.ray_job(), meta=meta, headGroupSpec=head, networkPolicy={})
    made = {a.target.name: a.manifest.thaw()["spec"] for a in of_type(planned_on([cluster]), Create)}
    peers = {"from": [{"podSelector": {"matchLabels": {"ray.io/cluster": "c"}}}]}
    rule = {"from": [{"podSelector": {"matchLabels": origin}}], "ports": [{"protocol": "TCP", "port": port}]}
    assert made["c-head"]["ingress"] == ([peers, rule] if port else [peers])
    assert made["c-workers-g"]["ingress"] == [peers]
