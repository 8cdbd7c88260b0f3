"""The proxy before a real API server, spoken to as Go's client does: in protobuf, and in chunks."""

import gzip
import json
import time
from datetime import timedelta

import pytest
import urllib3

from kuberay_core import KUBERAY, plan, pod_sets
from kuberay_core.live._check.bench import Bench
from kuberay_core.live._check.run import FLAGS, _furnish
from kuberay_core.live._processes import Workspace
from kuberay_core.live._servers import Servers
from kuberay_core.sim import Scenario, events
from kuberay_core.testing._subject import Subject
from kuberay_core.testing.ray.manifests import plain_cluster

from . import isolation

PROTOBUF = "application/vnd.kubernetes.protobuf"
AWKWARD = "0\r\n\r\né" * 30_000  # long enough to be compressed, and like the end of a chunked body


def field(number, *parts):
    """A length-delimited protobuf field."""
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    length, size = b"", len(data)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


def pod(note=""):
    """With a `generateName`, so that only the server knows what it is called."""
    metadata = field(1, field(2, "made-"), field(12, field(1, "note"), field(2, note)))
    spec = field(2, field(2, field(1, "main"), field(2, "image")))
    return b"k8s\x00" + field(1, field(1, "v1"), field(2, "Pod")) + field(2, metadata, spec)


@pytest.fixture(scope="module")
def bench():
    isolation.require()
    subject = Subject.of(plan, pod_sets, KUBERAY, (), (), None)
    with Workspace() as workspace:
        servers = Servers(workspace, FLAGS)
        servers.await_ready()
        bench = Bench(["true"], workspace, servers, _furnish(servers, subject, [], print), subject, 1)
        with bench.proxy:
            yield bench


class Client:
    def __init__(self, bench, **scenario):
        self.bench, self.servers = bench, bench.proxy.servers
        (self.trial,) = bench.prepare([Scenario(**scenario)], [])
        self.pods = f"/api/v1/namespaces/{self.trial.namespace}/pods"
        self.pool = urllib3.PoolManager(ca_certs=str(self.servers.authority), retries=False, timeout=30)

    def send(self, method, path, body=None, headers=(), **options):
        token = {"Authorization": f"Bearer {self.bench.proxy.token}"}
        sent = {**token, "Content-Type": PROTOBUF, "Accept": PROTOBUF, **dict(headers)}
        return self.pool.request(method, self.bench.proxy.address + path, body=body, headers=sent, **options)

    def stored(self):
        return self.servers.request("GET", self.pods)[1]["items"]

    def strike(self, event):
        self.bench.strike(timedelta(seconds=1), [[event]])

    def judged(self):
        effects = self.trial.judge.effects
        return [(e.verb, e.code, e.answered, e.after is not None) for e in effects if e.actor == "controller"]


@pytest.fixture
def client(bench):
    return Client(bench)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_protobuf_body_and_its_reply_pass_whole(client, chunked):
    body = pod(AWKWARD)
    reply = client.send("POST", client.pods, iter([body[:7], body[7:]]) if chunked else body)
    assert (reply.status, reply.headers["Content-Type"]) == (201, PROTOBUF)
    assert AWKWARD.encode() in reply.data
    assert [item["metadata"]["annotations"] for item in client.stored()] == [{"note": AWKWARD}]
    assert client.judged() == [("create", 201, True, True)]


def test_a_compressed_reply_stays_as_it_is(client):
    client.send("POST", client.pods, pod(AWKWARD))
    reply = client.send("GET", client.pods, headers={"Accept-Encoding": "gzip"}, decode_content=False)
    assert AWKWARD.encode() in gzip.decompress(reply.data)


def test_a_refused_write_is_not_made(client):
    client.strike(events.RefuseRequests(kind="Pod", code=503))
    reply = client.send("POST", client.pods, pod())
    assert (reply.status, reply.json()["reason"], client.stored()) == (503, "ServiceUnavailable", [])
    assert client.judged() == [("create", 503, True, False)]


def test_a_refusal_from_the_start_outlasts_a_slow_start(bench):
    refusal = events.RefuseRequests(code=503, lasting=timedelta(seconds=0.5))
    client = Client(bench, events=[(timedelta(0), refusal)])
    for code in (503, 201):
        time.sleep(0.6)
        client.trial.play()
        assert client.send("POST", client.pods, pod()).status == code


def test_a_resume_is_spelt_out(bench):
    """KubeRay stays suspended if the field is only removed."""
    client = Client(bench, objects=[plain_cluster(suspend=True)])
    client.strike(events.Resume())
    path = f"/apis/ray.io/v1/namespaces/{client.trial.namespace}/rayclusters/demo"
    assert client.servers.request("GET", path)[1]["spec"]["suspend"] is False


def test_a_write_whose_reply_is_lost_is_made(client):
    client.strike(events.LoseReply(kind="Pod"))
    with pytest.raises(urllib3.exceptions.ProtocolError):
        client.send("POST", client.pods, pod())
    assert len(client.stored()) == 1
    assert client.judged() == [("create", 201, False, True)]


def test_deleting_a_collection_is_judged_pod_by_pod(client):
    for _ in range(2):
        client.send("POST", client.pods, pod())
    client.send("DELETE", client.pods)
    assert client.judged()[2:] == [("delete", 200, True, False)] * 2


def test_a_protobuf_watch_lags_by_so_much_and_loses_nothing(client):
    watch = client.send("GET", f"{client.pods}?watch=true", preload_content=False)
    assert watch.headers["Content-Type"] == f"{PROTOBUF};stream=watch"
    client.strike(events.LagCache(kind="Pod", by=timedelta(seconds=2)))
    began, notes = time.monotonic(), [AWKWARD, "second", "third"]
    for note in notes:
        client.send("POST", client.pods, pod(note))
    for note in notes:
        frame = watch.read(int.from_bytes(watch.read(4)))
        assert frame.startswith(field(1, "ADDED"))
        assert note.encode() in frame
        assert time.monotonic() - began >= 2


@pytest.mark.parametrize("path", ["/api/v1/pods", "/api/v1/secrets", "/apis/ray.io/v1/rayclusters"])
def test_a_streamed_list_ends_with_its_bookmark_or_is_refused(client, path):
    """Go's informers start so, and would wait for ever for a bookmark that did not come."""
    query = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"
    reply = client.send("GET", f"{path}?{query}", headers={"Accept": "*/*"}, preload_content=False)
    last = next(event for event in map(json.loads, reply) if event.get("type") != "ADDED")
    assert "initial-events-end" in str(last) or "Failure" in str(last)


def test_a_killed_process_has_no_more_say(client):
    old = {"Authorization": f"Bearer {client.bench.proxy.token}"}
    client.bench.proxy.disown_clients()
    assert client.send("POST", client.pods, pod(), old).status == 401
    assert client.stored() == []


def test_nothing_answers_without_the_runs_secrets(client):
    assert client.send("GET", "/version", headers={"Authorization": ""}).status == 401
    assert client.pool.request("GET", f"{client.servers.address}/version").status == 401
    with pytest.raises(urllib3.exceptions.HTTPError):
        client.pool.request("GET", f"{client.servers.store}/version")


def test_a_call_to_a_pod_is_answered_here_and_never_dialled(client):
    for namespace in (client.trial.namespace, "default"):
        reply = client.send("GET", f"/api/v1/namespaces/{namespace}/pods/absent:8000/proxy/-/healthz")
        assert (reply.status, json.loads(reply.data)["kind"]) == (404, "Status")
