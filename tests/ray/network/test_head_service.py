"""A cluster's head Service, and the copy that a job has."""

import pytest

from tests import builders as b
from tests.support import new_status, planned

from .server import Server

SVC = "Service", "c-head-svc"
IDENTITY = {"ray.io/cluster": "c", "ray.io/node-type": "head", "ray.io/identifier": "c-head"}
APP = "app.kubernetes.io/name"


def cluster(head=None, **spec):
    return b.ray_cluster(headGroupSpec={"template": b.template(), **(head or {})}, **spec)


def ports(server, key=SVC):
    return {port["name"]: port["port"] for port in server.get(*key)["spec"]["ports"]}


def test_it_selects_the_live_head_and_not_the_template():
    root = cluster({"template": b.template() | {"metadata": {"labels": {APP: "new"}}}})
    head = b.head(root)
    head["metadata"]["labels"] |= {APP: "old", "ray.io/identifier": "mine"}
    server = Server(root, head).run()
    assert server.get(*SVC)["spec"]["selector"] == IDENTITY | {APP: "old", "ray.io/identifier": "mine"}
    del server.objects["Pod", "c-head"]
    assert server.run().get(*SVC)["spec"]["selector"] == IDENTITY | {
        APP: "new",
        "app.kubernetes.io/created-by": "kuberay-operator",
    }


@pytest.mark.parametrize(("owned", "selector"), [(True, IDENTITY), (False, IDENTITY | {"team": "a"})])
def test_a_selector_edited_by_hand_is_mended_only_on_our_own_service(owned, selector):
    root, service, head = b.with_head(cluster())
    service["spec"]["selector"]["team"] = "a"
    if not owned:
        del service["metadata"]["ownerReferences"]
    assert Server(root, service, head).run().get(*SVC)["spec"]["selector"] == selector


def test_it_takes_edited_annotations_and_keeps_what_others_added():
    server = Server(
        cluster({"serviceType": "LoadBalancer"}, headServiceAnnotations={"a": "1", "b": "1"})
    ).run()
    server.patch(*SVC, {"metadata": {"annotations": {"theirs": "x"}}, "spec": {"loadBalancerClass": "lb"}})
    server.edit(headServiceAnnotations={"a": "2", "b": None}).restart().run()
    assert server.annotations(*SVC) == {"a": "2", "theirs": "x"}
    assert server.get(*SVC)["spec"]["loadBalancerClass"] == "lb"
    assert "PATCH c-head-svc" not in server.run().writes


def test_a_headless_service_is_made_anew_for_another_type_and_not_on_the_way_back():
    server = Server(cluster()).run().patch(*SVC, {"metadata": {"annotations": {"theirs": "x"}}})
    server.edit(headGroupSpec={"serviceType": "NodePort"}).run()
    assert [write for write in server.writes if "svc" in write] == ["DELETE c-head-svc", "POST c-head-svc"]
    assert (server.get(*SVC)["spec"]["type"], server.annotations(*SVC)) == ("NodePort", {"theirs": "x"})
    assert "clusterIP" not in server.get(*SVC)["spec"]
    server.edit(headGroupSpec={"serviceType": None}).run()
    assert [write for write in server.writes if "svc" in write] == ["PATCH c-head-svc"]
    assert "type" not in server.get(*SVC)["spec"]


def test_a_takeover_leaves_a_change_by_hand_until_the_spec_is_edited():
    root, service, head = b.with_head(cluster(headServiceAnnotations={"a": "1"}))
    root["metadata"]["generation"], root["status"] = 3, {"observedGeneration": 2}
    service["spec"] |= {"type": "LoadBalancer", "clusterIP": "10.0.0.1"}
    service["metadata"]["annotations"] = {"a": "by hand"}
    server = Server(root, service, head).run()
    assert (server.get(*SVC)["spec"]["type"], server.annotations(*SVC)) == ("LoadBalancer", {"a": "by hand"})
    server.edit(headServiceAnnotations={"a": "2"}).run()
    assert (server.get(*SVC)["spec"]["type"], server.annotations(*SVC)) == ("LoadBalancer", {"a": "2"})


@pytest.mark.parametrize("refusals", [0, 3])
def test_a_default_service_is_taken_over_without_a_write_and_takes_the_next_edit(refusals):
    server = Server(*b.with_head(cluster())).run()
    assert "PATCH c-head-svc" not in server.writes
    server.refused = {"PATCH c-head-svc"}
    server.edit(headServiceAnnotations={"a": "1"}).restart().run(refusals)
    server.refused = set()
    assert server.run().annotations(*SVC) == {"a": "1"}


def test_a_settled_cluster_builds_no_manifest(monkeypatch):
    server = Server(cluster({"serviceType": "NodePort"})).run()
    objects = list(server.objects.values())
    first = planned(objects)
    monkeypatch.setattr("kuberay_core.ray.network.head_service.keep_service", None)
    assert planned(objects) == first


def test_the_metrics_port_follows_its_parameter():
    server = Server(cluster()).run()
    server.edit(headGroupSpec={"rayStartParams": {"metrics-export-port": "9090"}}).run()
    assert ports(server) == {
        "client": 10001,
        "dashboard": 8265,
        "gcs-server": 6379,
        "metrics": 9090,
        "serve": 8000,
    }


def test_no_port_is_asked_for_twice():
    declared = [{"name": "prom", "containerPort": 8080}, {"name": "dashboard", "containerPort": 8265}]
    declared.append({"name": "gcs", "containerPort": 6379})
    written = [{"name": "dashboard", "port": 80, "targetPort": 8265}, {"name": "redis", "port": 6379}]
    root = cluster({"template": b.template(ports=declared), "headService": {"spec": {"ports": written}}})
    found = Server(root).run().get(*SVC)["spec"]["ports"]
    assert [(port["name"], port["port"]) for port in found] == [
        ("dashboard", 80),
        ("redis", 6379),
        ("prom", 8080),
    ]


def test_a_renamed_service_is_created_and_the_old_name_still_reaches_the_head():
    server = Server(*b.with_head(cluster())).run()
    server.edit(headGroupSpec={"headService": {"metadata": {"name": "front"}}}).run()
    assert [server.get("Service", name)["spec"]["selector"] for name in ("c-head-svc", "front")] == [
        IDENTITY
    ] * 2
    assert server.get("RayCluster", "c")["status"]["head"]["serviceName"] == "front"


def test_a_sidecars_head_is_reachable_while_unready_also_after_a_takeover():
    job = b.ray_job("Running", submissionMode="SidecarMode")
    root, service, head = b.with_head(b.job_cluster(job))
    root["metadata"]["labels"]["ray.io/job-submission-mode"] = "SidecarMode"
    assert (
        Server(root, service, head).run().get("Service", "j-c-head-svc")["spec"]["publishNotReadyAddresses"]
    )


def test_a_jobs_copy_has_the_annotations_and_the_heads_labels_but_no_fixed_address():
    fixed = {
        "type": "LoadBalancer",
        "clusterIP": "10.0.0.7",
        "clusterIPs": ["10.0.0.7"],
        "loadBalancerIP": "192.0.2.7",
    }
    fixed["ports"] = [{"name": "dashboard", "port": 8265, "nodePort": 30265}]
    template = b.template(ports=[{"name": "dashboard", "containerPort": 8265}])
    spec = cluster({"template": template, "headService": {"spec": fixed}}, headServiceAnnotations={"a": "1"})[
        "spec"
    ]
    job = b.ray_job("Running", submissionMode="HTTPMode", rayClusterSpec=spec)
    owned, service, head = b.with_head(b.job_cluster(job))
    head["metadata"]["labels"][APP] = "mine"
    server = Server(job, owned, service, head).run(1)
    assert server.annotations("Service", "j-head-svc") == {"a": "1"}
    assert server.get("Service", "j-head-svc")["spec"] == {
        "type": "LoadBalancer",
        "ports": [
            {"name": "dashboard", "port": 8265},
            {"name": "metrics", "port": 8080, "appProtocol": "tcp"},
        ],
        "selector": {
            "ray.io/cluster": "j-c",
            "ray.io/node-type": "head",
            "ray.io/identifier": "j-c-head",
            APP: "mine",
        },
    }


def test_a_clusters_serve_service_follows_its_type_and_goes_with_its_annotation():
    key = "ray.io/enable-serve-service"
    server = Server(cluster(meta={"annotations": {key: "true"}})).run()
    server.edit(headGroupSpec={"serviceType": "NodePort"}).run()
    assert server.get("Service", "c-serve-svc")["spec"] == {
        "type": "NodePort",
        "selector": {"ray.io/cluster": "c"},
        "ports": [{"name": "serve", "port": 8000}],
    }
    server.patch("RayCluster", "c", {"metadata": {"annotations": {key: None}}}).run()
    assert server.names("Service") == ["c-head-svc"]


def test_a_clusters_serve_service_needs_a_serve_port_and_leaves_a_users_own_alone():
    meta = {"annotations": {"ray.io/enable-serve-service": "true"}}
    portless = cluster({"template": b.template(ports=[{"name": "a", "containerPort": 1}])}, meta=meta)
    assert [report.code for report in planned([portless]).reports] == ["NoServePort"]
    server = Server(cluster(meta=meta), b.resource("Service", "c-serve-svc", spec={})).run()
    assert (server.get("Service", "c-serve-svc")["spec"], server.reports) == ({}, [])


def test_the_status_names_the_head_service_that_the_spec_does_although_a_rename_left_another():
    root = cluster({"headService": {"metadata": {"name": "new"}}})
    old, new = b.head_service(root), b.head_service(root)
    new["metadata"] |= {"name": "new", "uid": "new"}
    assert new_status(planned([root, old, new, b.head(root)])).head.service_name == "new"


@pytest.mark.parametrize("hosts", [1, 2])
def test_only_a_cluster_with_several_hosts_in_a_replica_has_a_headless_service(hosts):
    made = Server(cluster(workerGroupSpecs=[b.group(numOfHosts=hosts)])).run(1).get("Service", "c-headless")
    spec = {"type": "ClusterIP", "clusterIP": "None", "publishNotReadyAddresses": True}
    selector = {"ray.io/cluster": "c", "ray.io/node-type": "worker"}
    assert (made and made["spec"]) == (spec | {"selector": selector} if hosts > 1 else None)
