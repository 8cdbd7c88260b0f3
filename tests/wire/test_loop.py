"""The loop's watches, queue and limits, with a scripted server."""

import base64
import pickle
from collections import Counter
from datetime import timedelta
from email.utils import format_datetime

import pytest

from kuberay_core import KUBERAY, Feature, InputError, Kind, Reads, Ref, plan
from kuberay_core.kinds import RAY_CLUSTER, SECRET
from kuberay_core.wire import Loop, Pacing
from tests import builders as b
from tests.wire.rig import Rig, page, plural, query

A, B = b.ray_cluster(b.group(), name="a"), b.ray_cluster(b.group(), name="b")
ROOT_A, ROOT_B = Ref("RayCluster", b.NAMESPACE, "a"), Ref("RayCluster", b.NAMESPACE, "b")
WIDGET = Kind("example.com/v1", "Widget", "widgets")


def scripted(name, *replies, stream=False):
    """These replies to the first lists, or watches, of a kind."""
    left = list(replies)
    wanted = lambda s: plural(s) == name and s.request.method == "GET" and s.stream == stream  # noqa: E731
    return lambda send: left.pop(0) if left and wanted(send) else ...


def clusters_of(sends):
    return [send.request.body["metadata"]["labels"]["ray.io/cluster"] for send in sends]


def test_it_lists_in_pages_and_watches_from_the_lists_own_version():
    pages = page([b.head(A)], "7", "next"), page([], "7", "last"), page([b.worker(A, 0)], "7")
    rig = Rig([A], scripted("pods", *pages)).run(1)
    assert [query(send).get("continue") for send in rig.lists("pods")] == [None, "next", "last"]
    assert all("resourceVersion" not in query(send) and query(send)["limit"] for send in rig.lists("pods"))
    assert query(rig.watch("pods"))["resourceVersion"] == "7"
    assert len(rig.creates()) == 1


@pytest.mark.parametrize(
    "broken",
    [
        (410, {"metadata": {"continue": "x"}}),
        None,
        (200, "<html>"),
        (200, {"items": []}),
        page(["x"]),
        (500, {}),
    ],
)
def test_half_a_list_never_passes_for_a_whole_one(broken):
    rig = Rig([A, b.head(A), b.worker(A, 0), b.worker(A, 1)], scripted("pods", page([], more="x"), broken))
    assert not rig.run(0.2).passed
    assert not rig.loop.ready
    assert rig.run(2).passed
    assert "continue" not in query(rig.lists("pods")[2])
    assert not rig.creates()


@pytest.mark.parametrize(("code", "remedy"), [(403, "resources: [pods], verbs: [list, watch]"), (404, "CRD")])
def test_a_refused_kind_is_named_once_and_fails_readiness_until_it_comes(code, remedy):
    rig = Rig([A], scripted("pods", *[(code, {})] * 4)).run(2)
    assert (rig.loop.ready, rig.writes) == (False, [])
    assert [remedy in problem.remedy for problem in rig.problems] == [True]
    assert (rig.run(60).loop.ready, rig.loop.problems) == (True, [])
    assert rig.creates()


def test_a_kind_holds_up_only_the_roots_that_need_it():
    rig = Rig([A, b.ray_service()], scripted("endpointslices", *[(403, {})] * 99)).run(1)
    assert {passed.root for passed in rig.passed} == {ROOT_A}


def _widget(draft):
    return [draft.keep(WIDGET, "w", {}, "it is asked for").need()] if draft.root.name == "a" else []


def test_a_features_kind_that_is_not_served_is_looked_for_again():
    served = []
    operator = KUBERAY.extended(Feature(name="widgets", of=RAY_CLUSTER, owns=[WIDGET], wanted=_widget))
    lacking = lambda send: (404, {}) if plural(send) == "widgets" and not served else ...  # noqa: E731
    rig = Rig([A, B], lacking, operator=operator).run(20)
    assert (set(clusters_of(rig.creates())), rig.loop.ready) == ({"b"}, True)
    served.append(True)
    assert "a" in clusters_of(rig.run(31).creates())
    assert rig.creates("widgets")


def test_an_ended_watch_resumes_from_its_bookmark_and_an_expired_one_lists():
    rig = Rig([A, b.head(A), b.worker(A, 0), b.worker(A, 1)]).run(2)
    rig.event("pods", "BOOKMARK", {"metadata": {"resourceVersion": "555"}})
    assert (query(rig.run(15).watch("pods"))["resourceVersion"], len(rig.lists("pods"))) == ("555", 1)
    rig.objects.pop()
    rig.event("pods", "ERROR", {"kind": "Status", "code": 410})
    assert (len(rig.run(1).lists("pods")), len(rig.creates()), rig.problems) == (2, 1, [])


def test_a_silent_connection_is_noticed_before_a_created_pod_is_given_up():
    def answer(send):
        if send.request.method == "POST" and plural(send) == "pods":
            meta = {**send.request.body["metadata"], "uid": str(len(rig.objects)), "resourceVersion": "9"}
            rig.objects.append({**send.request.body, "metadata": meta})
        return Rig.HANG if send.stream and plural(send) == "pods" else ...

    rig = Rig([A], answer)
    assert len(rig.run(120).creates()) == 3


def test_retry_after_is_obeyed_by_a_watch_and_by_every_write():
    rig = Rig([], scripted("pods", (429, "slow down", {"Retry-After": "7"}), stream=True)).run(8)
    first, second = (s.ticket.since for s in rig.sent if s.stream and plural(s) == "pods")
    assert (second - first, len(rig.lists("pods"))) == (timedelta(seconds=7), 1)

    replies = [(429, "slow down", {"Retry-After": "3"})]
    rig = Rig([A, B], lambda send: replies.pop() if replies and send.action else ...).run(7)
    assert rig.writes[1].ticket.since - rig.writes[0].ticket.since >= timedelta(seconds=3)
    assert set(clusters_of(rig.creates())) == {"a", "b"}


def test_a_large_scale_up_takes_turns_with_other_roots_under_the_rate_limit():
    rig = Rig([b.ray_cluster(b.group(replicas=400), name="big")], pacing=Pacing(qps=10, burst=5)).run(2)
    rig.event("rayclusters", "ADDED", B)
    made = Counter(clusters_of(rig.run(1).creates()))
    assert made["b"] == 3
    assert 30 <= made.total() <= 36


def running_job(name):
    job = b.ray_job(name=name, submissionMode="HTTPMode", state="Running")
    cluster = b.job_cluster(job)
    return [job, *b.with_head(cluster)]


def test_silent_dashboards_delay_only_their_own_roots_and_not_for_ever():
    objects = [obj for number in range(30) for obj in running_job(f"j{number}")]
    rig = Rig(objects, lambda send: Rig.HANG if send.request.to_ray else ...).run(1)
    asked = [send for send in rig.open.values() if send.request.to_ray]
    assert len(asked) == 30
    rig.event("rayclusters", "ADDED", B)
    assert clusters_of(rig.run(0.1).creates()).count("b") == 3
    assert not {send.ticket for send in asked} & rig.run(10).open.keys()


def test_a_root_has_one_pass_at_a_time_and_a_change_during_it_earns_another():
    rig = Rig([A], lambda send: Rig.HANG if send.action and len(rig.writes) == 1 else ...)
    rig.run(0.1).event("rayclusters", "MODIFIED", A)
    assert len(rig.run(0.2).writes) == 1
    rig.end(rig.writes[0], (201, {}))
    assert [passed.cause for passed in rig.run(0.5).passed] == ["a list", ROOT_A]


def test_a_planner_that_raises_costs_only_its_root_and_is_backed_off():
    def planner(snapshot):
        return 1 / 0 if snapshot.roots == [ROOT_A] else plan(snapshot)

    rig = Rig([A, B], planner=planner).run(20)
    assert set(clusters_of(rig.creates())) == {"b"}
    assert [type(p.error) for p in rig.passed if p.root == ROOT_A] == [ZeroDivisionError] * 5


def test_so_does_a_function_that_names_what_a_root_reads():
    reads = Reads(SECRET, lambda cluster: [{"b": "x"}[cluster.name]])
    rig = Rig([A, B], operator=KUBERAY.extended(Feature(name="odd", of=RAY_CLUSTER, reads=[reads]))).run(1)
    assert set(clusters_of(rig.creates())) == {"b"}
    assert "KeyError" in next(p for p in rig.passed if p.root == ROOT_A).outcome.plan.reports[0].message
    rig.event("rayclusters", "DELETED", A)
    assert rig.loop.cache.roots == [ROOT_B]


def secret(name):
    return b.resource("Secret", name, data={"auth_token": base64.b64encode(b"t0ken").decode()})


def test_it_keeps_no_secret_that_no_root_names():
    cluster = b.ray_cluster(name="c", rayVersion="2.55.0", authOptions={"mode": "token", "secretName": "its"})
    rig = Rig([A, cluster, secret("its"), secret("unrelated")]).run(1)
    assert [found.name for found in rig.loop.cache.objects.of_kind("Secret")] == ["its"]
    rig.event("rayclusters", "DELETED", cluster)
    assert rig.loop.cache.objects.of_kind("Secret") == []
    assert not any("fieldSelector" in query(send) for send in rig.open.values())


def test_a_token_that_only_the_running_head_names_is_sent():
    *rest, head = running_job("j")
    token = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": "old", "key": "auth_token"}}}
    env = [{"name": "RAY_AUTH_MODE", "value": "token"}, token]
    head["spec"]["containers"] = [{"name": "ray", "env": env}]
    rig = Rig([*rest, head, secret("old")]).run(1)
    asked = [send.request.headers for send in rig.sent if send.request.to_ray]
    assert asked[0] == {"x-ray-authorization": "Bearer t0ken"}


def test_nothing_of_a_deleted_root_stays():
    rig = Rig([A], planner=lambda _: 1 / 0).run(1)
    rig.event("rayclusters", "DELETED", A)
    assert "name='a'" not in repr(rig.loop._state[1:])


def test_named_namespaces_are_all_that_is_asked_for():
    rig = Rig(namespaces=["x", "y"])
    assert {send.request.url.split("/namespaces/")[1][:2] for send in rig.sent} == {"x/", "y/"}
    with pytest.raises(InputError, match="a list of names"):
        Loop.of(namespaces="ml")


def test_a_dry_run_plans_and_never_writes():
    rig = Rig([A], dry_run=True).run(60)
    assert rig.passed[0].outcome.plan.actions
    assert {send.request.method for send in rig.sent} == {"GET"}


def test_plans_keep_to_the_servers_clock():
    seen, date = [], {"Date": format_datetime(b.NOW + timedelta(hours=2), usegmt=True)}
    planner = lambda snapshot: seen.append(snapshot.now) or plan(snapshot)  # noqa: E731
    Rig([A], scripted("pods", (*page([]), date)), planner=planner).run(1)
    assert abs(seen[0] - b.NOW - timedelta(hours=2)) < timedelta(seconds=1)


def test_a_loop_with_a_pass_in_flight_is_a_value():
    hang = lambda send: Rig.HANG if send.action else ...  # noqa: E731
    one, other = (Rig([A], hang).run(1) for _ in range(2))
    assert one.loop == other.loop == pickle.loads(pickle.dumps(one.loop))
    assert hash(one.loop) == hash(other.loop)
    before, ticket = one.loop, one.writes[0].ticket
    assert before.replied(ticket, (201, {}), one.now) == before.replied(ticket, (201, {}), one.now)
    assert before == other.loop


def test_a_root_that_waits_for_a_list_is_not_put_off_by_a_later_wake():
    rig = Rig([A], scripted("pods", (500, {}))).run(0.2)
    rig.loop = rig.loop.wake(ROOT_A, rig.now + timedelta(minutes=5))
    assert len(rig.run(2).creates()) == 3


def starting():
    """A cluster whose workers are not ready yet."""
    return Rig([A, b.head_service(A), b.head(A), *(b.worker(A, n, phase="Pending") for n in range(2))]).run(1)


def test_a_status_waits_for_new_pods_but_only_for_two_seconds_however_often_they_change():
    rig = starting()
    for _ in range(10):
        rig.event("pods", "MODIFIED", b.worker(A, 0, ready=False))
        assert not rig.run(0.1).writes
    assert [plural(send) for send in rig.run(0.2).writes] == ["status"]


def test_a_status_is_written_as_soon_as_the_new_pods_are_ready():
    rig = starting()
    for index in range(2):
        rig.event("pods", "MODIFIED", b.worker(A, index))
        assert len(rig.run(0.1).writes) == index


def test_no_other_write_waits_for_new_pods():
    rig = starting()
    rig.event("pods", "DELETED", b.worker(A, 0))
    assert len(rig.run(0.1).creates()) == 1


def test_pods_that_fail_together_share_one_event():
    rig = Rig([A, b.head_service(A), b.head(A), *(b.worker(A, n, phase="Failed") for n in range(2))]).run(1)
    assert [send.request.body["reason"] for send in rig.creates("events")] == ["DeletedWorkerPod"]


@pytest.mark.parametrize("shows", [True, False])
def test_a_namesake_waits_for_the_pods_of_the_root_that_it_replaces(shows):
    """Or it would make a head beside one that the cache has yet to show."""
    old = b.ray_cluster(name="a")
    rig = Rig([old]).run(1)
    (head,) = (send.request.body for send in rig.creates())
    rig.event("rayclusters", "DELETED", old)
    rig.event("rayclusters", "ADDED", {**old, "metadata": {**old["metadata"], "uid": "new"}})
    assert len(rig.run(10).creates()) == 1
    if shows:
        shown = {**head, "metadata": {**head["metadata"], "uid": "head", "resourceVersion": "200"}}
        rig.event("pods", "ADDED", shown)
        assert len(rig.run(1).creates()) == 1
        rig.event("pods", "DELETED", shown)
    assert len(rig.run(1 if shows else 20).creates()) == 2
