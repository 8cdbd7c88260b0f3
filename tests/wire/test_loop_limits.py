"""The loop's own waits and limits, and what it tells a driver of itself."""

from datetime import timedelta
from email.utils import format_datetime
from enum import StrEnum
from itertools import pairwise

import attrs
import pytest

from kuberay_core import KUBERAY, Controller, Feature, InputError, Kind, Operator, Reads, Ref, Remote
from kuberay_core.kinds import RAY_CLUSTER
from kuberay_core.model import Question, Resource
from kuberay_core.wire import Loop, Pacing
from tests import builders as b
from tests.engine.gadgets import CONFIG_MAP, GadgetSpec, gadget, nothing, operator_of
from tests.wire.rig import Rig, page, plural, query
from tests.wire.test_loop import (
    ROOT_A,
    ROOT_B,
    WIDGET,
    A,
    B,
    _widget,
    clusters_of,
    running_job,
    scripted,
    secret,
)


@attrs.frozen(kw_only=True)
class Limits(Resource):
    spec: GadgetSpec


def seconds(sends):
    return [(send.ticket.since - b.NOW).total_seconds() for send in sends]


def watches(rig, name):
    return [send for send in rig.sent if send.stream and plural(send) == name]


def hang_writes(send):
    return Rig.HANG if send.action else ...


def test_a_loop_starts_once_and_needs_a_time_zone():
    with pytest.raises(InputError, match="time zone"):
        Loop.of().start(b.NOW.replace(tzinfo=None))
    with pytest.raises(InputError, match="started already"):
        Rig().loop.start(b.NOW)


def test_a_watch_is_renewed_every_15_seconds_and_given_up_after_25():
    watch = Rig().watch("pods")
    assert (query(watch)["timeoutSeconds"], query(watch)["allowWatchBookmarks"]) == ("15", "true")
    assert watch.timeout == timedelta(seconds=25)


def test_a_call_to_ray_has_10_seconds_and_8_mib():
    (call, *_) = (send for send in Rig(running_job("j")).run(1).sent if send.request.to_ray)
    assert (call.timeout, call.max_bytes) == (timedelta(seconds=10), 8 * 2**20)


def test_failed_lists_are_tried_ever_more_slowly_and_at_least_every_30_seconds():
    rig = Rig([], lambda send: (500, {}) if plural(send) == "pods" else ...).run(200)
    gaps = [later - earlier for earlier, later in pairwise(seconds(rig.lists("pods")))]
    assert 0 < gaps[0] < gaps[2] < gaps[4] < 8 <= gaps[-1]
    assert max(gaps) <= 30


def test_watches_that_end_at_once_are_not_opened_in_a_tight_loop():
    rig = Rig([], scripted("pods", *[(200, None)] * 1000, stream=True)).run(10)
    assert 3 <= len(watches(rig, "pods")) <= 12


def test_a_dropped_watch_resumes_with_no_list_and_no_warning_each_time():
    rig = Rig([A])
    for _ in range(3):
        rig.run(5).end(rig.watch("pods"), None)
    assert (len(rig.run(2).lists("pods")), query(rig.watch("pods"))["resourceVersion"]) == (1, "100")
    assert rig.problems == []


def test_a_watch_that_was_away_for_too_long_gives_way_to_a_list():
    rig = Rig([], scripted("pods", (429, "slow down", {"Retry-After": "40"}), stream=True)).run(41)
    assert seconds(rig.lists("pods")) == [0, 40]


def test_a_watch_that_never_says_anything_gives_way_to_a_list():
    """So it is with a version that the server has not reached, as after a restore."""
    rig = Rig(operator=operator_of())
    assert (len(rig.run(290).lists("gadgets")), len(rig.run(40).lists("gadgets"))) == (1, 2)


def test_the_objects_of_a_kind_that_is_no_longer_served_are_forgotten():
    gone = []
    operator = KUBERAY.extended(Feature(name="widgets", of=RAY_CLUSTER, owns=[WIDGET]))
    widget = b.resource("Widget", "w") | {"apiVersion": "example.com/v1"}
    rig = Rig([widget], lambda s: (404, {}) if gone and plural(s) == "widgets" else ..., operator=operator)
    assert len(rig.run(2).loop.cache.objects.of_kind(WIDGET.key)) == 1
    gone.append(True)
    rig.end(rig.watch("widgets"), (404, {}))
    assert (rig.loop.cache.objects.of_kind(WIDGET.key), rig.loop.ready) == ([], True)
    assert [problem.level for problem in rig.problems] == ["info"]
    assert (len(rig.run(299).lists("widgets")), len(rig.run(2).lists("widgets"))) == (1, 2)


def test_a_namespace_that_cannot_be_listed_holds_up_only_its_own_roots():
    def answer(send):
        if send.request.method == "GET" and not send.stream and "/namespaces/other/" in send.request.url:
            return (
                (500, {}) if plural(send) == "pods" else page([elsewhere] * (plural(send) == "rayclusters"))
            )
        return ...

    elsewhere = b.ray_cluster(name="x", meta={"namespace": "other"})
    rig = Rig([A], answer, namespaces=["ml", "other"]).run(5)
    assert set(clusters_of(rig.creates())) == {"a"}
    assert rig.loop.backlog(rig.now) == [Ref("RayCluster", "other", "x")]


def test_a_job_is_not_asked_about_until_its_token_has_been_listed():
    *rest, head = running_job("j")
    token = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": "old", "key": "auth_token"}}}
    head["spec"]["containers"][0]["env"] = [{"name": "RAY_AUTH_MODE", "value": "token"}, token]
    rig = Rig([*rest, head, secret("old")], lambda s: Rig.HANG if "%3Dold" in s.request.url else ...).run(5)
    assert {passed.root.kind for passed in rig.passed} == {"RayCluster"}


@pytest.mark.parametrize("limit", ["concurrency", "max_passes"])
def test_a_root_waits_for_room(limit):
    rig = Rig([A, B], hang_writes, pacing=Pacing(**{limit: 1})).run(1)
    assert (rig.loop.running, rig.loop.backlog(rig.now), rig.loop.backlog(b.NOW)) == ([ROOT_A], [ROOT_B], [])
    rig.answer = lambda send: ...
    rig.end(rig.writes[0], (201, {}))
    assert set(clusters_of(rig.run(1).creates())) == {"a", "b"}


def test_a_root_that_is_deleted_during_its_pass_gets_no_more_pods():
    rig = Rig([A], lambda send: Rig.HANG if send.action and plural(send) == "pods" else ...).run(1)
    rig.event("rayclusters", "DELETED", A)
    rig.end(rig.creates()[0], (201, {}))
    assert (len(rig.run(60).creates()), rig.loop.running) == (1, [])


def test_writes_keep_to_the_rate_once_the_burst_is_spent():
    rig = Rig([b.ray_cluster(b.group(replicas=4))], pacing=Pacing(qps=2, burst=3, gather=timedelta(0))).run(2)
    assert seconds(rig.creates()) == [0, 0, 0, 0.5, 1]


def test_the_servers_limiter_does_not_pause_calls_to_ray_and_rays_pauses_no_write():
    def answer(limited):
        return lambda send: (429, "slow down", {"Retry-After": "20"}) if limited(send) else ...

    rig = Rig([A, *running_job("j")], answer(lambda send: send.request.to_ray)).run(1)
    rig.event("rayclusters", "ADDED", B)
    assert "b" in clusters_of(rig.run(1).creates())

    rig = Rig([A], answer(lambda send: send.action)).run(1)
    for obj in reversed(running_job("j")):
        rig.event(f"{obj['kind'].lower()}s", "ADDED", obj)
    assert (any(send.request.to_ray for send in rig.run(1).sent), len(rig.writes)) == (True, 1)


def ask(snapshot, root):
    return [Question(root=root.ref, topic="size", url="http://gadget.test/")]


def broken(*_):
    raise ZeroDivisionError


@pytest.mark.parametrize("remote", [Remote(broken), Remote(ask, read_answer=broken)])
def test_a_remote_that_raises_is_backed_off_as_a_planner_is(remote):
    rig = Rig([gadget()], operator=operator_of(remote=remote)).run(10)
    assert {type(passed.error) for passed in rig.passed} == {ZeroDivisionError}
    assert 2 <= len(rig.passed) <= 5


def test_only_a_root_that_exists_is_woken():
    rig = Rig([gadget()], operator=operator_of()).run(1)
    root, at = rig.passed[0].root, rig.now + timedelta(seconds=5)
    rig.loop = rig.loop.wake(root._replace(name="absent"), rig.now).wake(root, at)
    assert (len(rig.run(4.9).passed), len(rig.run(0.1).passed)) == (1, 2)


@pytest.mark.parametrize(("hours", "text"), [(-2, None), (0, "yesterday")])
def test_the_clock_follows_a_server_that_is_behind_and_no_date_that_is_unreadable(hours, text):
    date = text or format_datetime(b.NOW + timedelta(hours=hours), usegmt=True)
    rig = Rig([], scripted("pods", (*page([]), {"Date": date})))
    assert abs(rig.loop.skew - timedelta(hours=hours)) <= timedelta(seconds=1)


@pytest.mark.parametrize("is_root", [True, False])
def test_an_edit_shows_although_a_built_in_kind_keeps_the_generation_that_it_was_given(is_root):
    kind = Kind("v1", "LimitRange", "limitranges", type=Limits)
    operator = Operator([Controller(kind, nothing)]) if is_root else operator_of(reads=[kind])
    first = b.resource("LimitRange", "l", meta={"generation": 1}, spec={"size": 1}) | {"apiVersion": "v1"}
    rig = Rig([first], operator=operator).run(1)
    rig.event("limitranges", "MODIFIED", first | {"spec": {"size": 2}})
    assert [found.spec.size for found in rig.loop.cache.objects.of_kind("LimitRange")] == [2]


def test_a_root_is_woken_by_an_object_that_it_names_with_a_member_of_an_enum():
    names = StrEnum("Names", ["settings"])
    rig = Rig(
        [gadget()], operator=operator_of(reads=[Reads(CONFIG_MAP, names=lambda _: names.settings)])
    ).run(1)
    rig.event("configmaps", "ADDED", b.resource("ConfigMap", "settings") | {"apiVersion": "v1"})
    assert len(rig.run(1).passed) == 2


def test_a_stop_does_not_wait_for_ray():
    rig = Rig(running_job("j"), lambda send: Rig.HANG if send.request.to_ray else ...).run(1)
    rig.take(rig.loop.stop(rig.now))
    assert (rig.loop.stopped, rig.loop.ready, rig.open) == (True, False, {})


def test_a_list_of_one_namespace_drops_nothing_of_another():
    elsewhere = b.ray_cluster(name="x", meta={"namespace": "other"})

    def answer(send):
        listed = plural(send) == "rayclusters" and send.request.method == "GET" and not send.stream
        return page([elsewhere if "/other/" in send.request.url else A]) if listed else ...

    assert len(Rig([], answer, namespaces=["ml", "other"]).loop.cache.roots) == 2


def test_a_root_is_planned_as_soon_as_the_kind_that_it_lacked_is_listed():
    operator = KUBERAY.extended(Feature(name="widgets", of=RAY_CLUSTER, owns=[WIDGET], wanted=_widget))
    rig = Rig([A], scripted("widgets", Rig.HANG), operator=operator).run(1)
    assert not rig.creates()
    rig.end(rig.lists("widgets")[0], page([]))
    assert len(rig.run(0.1).creates()) == 3


def test_a_secret_that_loses_our_label_is_kept_whichever_of_its_two_watches_tells_first():
    cluster = b.ray_cluster(name="c", authOptions={"mode": "token", "secretName": "its"})
    rig = Rig([cluster, secret("its")]).run(1)
    (ours,) = (s for s in rig.open.values() if plural(s) == "secrets" and "fieldSelector" not in query(s))
    before = secret("its")
    before["metadata"]["labels"] = {"ray.io/cluster": "c"}
    rig.take(rig.loop.streamed(ours.ticket, [{"type": "DELETED", "object": before}], rig.now))
    assert [found.name for found in rig.loop.cache.objects.of_kind("Secret")] == ["its"]


@pytest.mark.parametrize("field", ["concurrency", "max_passes", "burst", "page_size"])
def test_a_pacing_with_which_nothing_could_happen_is_refused(field):
    with pytest.raises(ValueError, match=field):
        Pacing(**{field: 0})
