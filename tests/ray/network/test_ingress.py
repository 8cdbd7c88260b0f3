"""The Ingress, and the annotation that nothing inherits."""

import pytest

from tests import builders as b

from .server import APPLIED, Server

INGRESS = "Ingress", "c-head-ingress"


def opened(annotations=None, **options):
    head = {"template": b.template(), "enableIngress": True, "ingressOptions": options}
    return Server(b.ray_cluster(headGroupSpec=head, meta={"annotations": annotations or {}})).run()


def unrecorded(server):
    """As an earlier controller left it."""
    return server.patch(*INGRESS, {"metadata": {"annotations": {"kuberay-core/kept-fields": None}}}).restart()


def test_it_is_updated_and_keeps_what_others_added():
    server = opened({"a": "1", "b": "1"}, host="old.example.com", tls=[{"secretName": "cert"}])
    server.patch(
        *INGRESS, {"metadata": {"annotations": {"theirs": "x"}}, "spec": {"ingressClassName": "default"}}
    )
    server.patch("RayCluster", "c", {"metadata": {"annotations": {"a": "2", "b": None}}})
    server.edit(headGroupSpec={"ingressOptions": {"host": None, "tls": None, "path": "/ray"}}).run()
    backend = {"service": {"name": "c-head-svc", "port": {"number": 8265}}}
    assert server.get(*INGRESS)["spec"] == {
        "ingressClassName": "default",
        "rules": [{"http": {"paths": [{"path": "/ray", "pathType": "Prefix", "backend": backend}]}}],
    }
    assert server.annotations(*INGRESS) == {"a": "2", "theirs": "x"}
    assert "PATCH c-head-ingress" not in server.run().writes


@pytest.mark.parametrize("turned_off", ["by us", "after a takeover", "while no controller ran"])
def test_one_that_is_turned_off_goes(turned_off):
    server = opened() if turned_off == "by us" else unrecorded(opened())
    server.run(4 if turned_off == "after a takeover" else 0)
    assert server.edit(headGroupSpec={"enableIngress": False}).run().names("Ingress") == []


def test_a_takeover_reports_one_that_was_turned_off_long_before():
    server = unrecorded(opened()).edit(headGroupSpec={"enableIngress": False})
    server.patch("RayCluster", "c", {"status": {"observedGeneration": 2}}).run()
    assert server.names("Ingress") == ["c-head-ingress"]
    assert "IngressLeftOpen" in [report.code for report in server.reports]


def test_anothers_ingress_is_neither_changed_nor_deleted():
    server = opened().patch(*INGRESS, {"metadata": {"ownerReferences": None}})
    server.edit(headGroupSpec={"ingressOptions": {"path": "/ray"}}).run()
    writes = server.writes + server.edit(headGroupSpec={"enableIngress": False}).run().writes
    assert [write for write in writes if "ingress" in write] == []


@pytest.mark.parametrize(("kind", "left"), [("RayCluster", {}), ("Ingress", {APPLIED: '{"kind":"Ingress"}'})])
def test_last_applied_is_not_inherited_and_an_earlier_copy_is_removed(kind, left):
    server = opened({APPLIED: '{"kind":"RayCluster"}'})
    assert server.annotations(*INGRESS) == {}
    server.patch(*INGRESS, {"metadata": {"annotations": {APPLIED: f'{{"kind":"{kind}"}}'}}})
    assert unrecorded(server).run().annotations(*INGRESS) == left
    assert APPLIED in server.annotations("RayCluster", "c")


@pytest.mark.parametrize(
    "owner", [b.ray_job("Initializing"), b.ray_service(pending="s-c")], ids=["job", "service"]
)
def test_a_cluster_does_not_have_its_owners_last_applied(owner):
    copied = {"metadata": {"annotations": {APPLIED: f'{{"kind":"{owner["kind"]}"}}', "team": "a"}}}
    server = Server(owner).patch(owner["kind"], owner["metadata"]["name"], copied).run(1)
    (name,) = server.names("RayCluster")
    assert APPLIED not in server.annotations("RayCluster", name)
    earlier = Server(server.patch("RayCluster", name, copied).get("RayCluster", name)).run()
    assert [key for key in earlier.annotations("RayCluster", name) if key in (APPLIED, "team")] == ["team"]
