"""Two loops and one Lease."""

from datetime import timedelta

import pytest

from kuberay_core import InputError
from kuberay_core.wire import Election
from tests import builders as b
from tests.wire.rig import Leases, Rig, query

CLUSTER = b.ray_cluster(b.group())


def instance(name, leases, answer=lambda send: ...):
    return Rig([CLUSTER], answer, leases, election=Election(namespace="ops", identity=name))


def together(rigs, seconds):
    """Returns who led in each half second."""
    return [[rig for rig in rigs if rig.run(0.5).loop.leading] for _ in range(2 * seconds)]


def test_a_stand_by_asks_for_nothing_but_the_lease_and_is_ready():
    leases = Leases()
    first, second = instance("one", leases), instance("two", leases)
    assert together([first, second], 40) == [[first]] * 80
    assert all("/leases" in s.request.url and "ray-operator-leader" in s.request.url for s in second.sent)
    assert second.loop.ready


def test_a_stand_by_watches_the_lease_and_takes_it_as_soon_as_it_is_given_up():
    leases = Leases()
    first, second = instance("one", leases), instance("two", leases)
    for _ in range(20):
        together([first, second], 2)
        second.event("leases", "MODIFIED", leases.stored)
    assert [send.stream for send in second.sent] == [False, True]
    assert query(second.watch("leases"))["resourceVersion"] == "1"
    first.take(first.loop.stop(first.now))
    second.event("leases", "MODIFIED", leases.stored)
    assert second.run(0).loop.leading
    assert not any("/leases" in send.request.url for send in second.open.values())


@pytest.mark.parametrize("trouble", [Rig.HANG, None, (403, {}), (200, None)])
def test_a_stand_by_whose_watch_fails_reads_the_lease(trouble):
    leases = Leases()
    first = instance("one", leases)
    second = instance("two", leases, lambda s: trouble if s.stream and "/leases" in s.request.url else ...)
    assert together([first, second], 30) == [[first]] * 60
    assert len(second.sent) <= (32 if trouble == (403, {}) else 62)
    assert not second.run(12).loop.leading
    assert second.run(8).loop.leading


@pytest.mark.parametrize("what", ["DELETED", "ERROR"])
def test_a_lease_that_vanishes_is_still_its_holders_for_its_duration(what):
    leases = Leases({"holderIdentity": "kuberay", "leaseDurationSeconds": 15})
    rig, leases.stored = instance("one", leases), None
    rig.event("leases", what, {})
    assert (rig.run(14.9).loop.leading, rig.run(0.2).loop.leading) == (False, True)


def test_a_stand_by_stops_at_once():
    rig = instance("one", Leases({"holderIdentity": "kuberay"})).run(1)
    rig.take(rig.loop.stop(rig.now))
    assert (rig.loop.stopped, rig.open) == (True, {})


def test_kuberays_record_is_trusted_for_its_duration_however_old_its_times():
    spec = {"holderIdentity": "kuberay", "leaseDurationSeconds": 15, "leaseTransitions": 4}
    leases = Leases(spec | {"renewTime": "2001-01-01T00:00:00.000000Z"})
    rig = instance("one", leases)
    assert not rig.run(14.9).loop.leading
    assert rig.run(1.2).loop.leading
    taken = leases.stored["spec"]
    assert (taken["holderIdentity"], taken["leaseTransitions"]) == ("one", 5)
    assert taken["acquireTime"] == "2030-01-01T12:00:15.000000Z"


def test_a_leader_that_is_cut_off_stops_before_the_other_starts():
    leases, cut = Leases(), []
    first = instance("one", leases, lambda send: Rig.HANG if cut and "/leases" in send.request.url else ...)
    second = instance("two", leases)
    together([first, second], 5)
    cut.append(True)
    leaders = together([first, second], 20)
    assert (leaders[0], leaders[22], leaders[-1], max(map(len, leaders))) == ([first], [], [second], 1)
    assert (len(first.loop.cache.objects), first.loop.ready) == (0, False)


def test_a_paused_leader_starts_no_write_when_it_wakes_in_the_middle_of_a_pass():
    leases = Leases()
    rig = instance("one", leases, lambda send: Rig.HANG if send.action else ...).run(1)
    assert rig.writes[0].start_by == b.NOW + timedelta(seconds=10)
    instance("two", leases).run(17)
    rig.now += timedelta(seconds=17)
    rig.end(rig.writes[0], (201, {}))
    assert (len(rig.run(10).writes), rig.loop.leading) == (1, False)


def test_the_lease_is_given_up_only_after_the_last_write_has_ended():
    leases = Leases()
    first = instance("one", leases, lambda send: Rig.HANG if send.action else ...).run(1)
    second = instance("two", leases).run(1)
    first.take(first.loop.stop(first.now))
    together([first, second], 20)
    assert (leases.stored["spec"]["holderIdentity"], first.loop.stopped) == ("one", False)
    first.end(first.writes[0], (201, {}))
    assert (first.loop.stopped, len(first.writes), first.open) == (True, 1, {})
    second.event("leases", "MODIFIED", leases.stored)
    assert second.run(0).loop.leading


def test_a_forbidden_lease_is_named_with_its_rule():
    rig = instance("one", None, lambda send: (403, {})).run(10)
    assert ["resources: [leases]" in problem.remedy for problem in rig.problems] == [True]
    assert not rig.loop.ready


def test_timings_that_would_let_two_lead_are_refused():
    with pytest.raises(InputError, match="renew deadline < duration"):
        Election(namespace="ops", identity="one", duration=timedelta(seconds=10.5))


@pytest.mark.parametrize("field", ["namespace", "identity", "name"])
def test_an_election_needs_its_names(field):
    with pytest.raises(InputError, match="must not be empty"):
        Election(**{"namespace": "ops", "identity": "one", field: ""})


def test_a_leader_renews_every_two_seconds_without_reading_and_gives_up_as_client_go_does():
    leases = Leases()
    rig = instance("one", leases).run(5)
    sent = [
        (s.request.method, (s.ticket.since - b.NOW).seconds) for s in rig.sent if "/leases" in s.request.url
    ]
    assert sent == [("GET", 0), ("POST", 0), ("PUT", 2), ("PUT", 4)]
    assert leases.stored["spec"] == {
        "holderIdentity": "one",
        "leaseDurationSeconds": 15,
        "leaseTransitions": 0,
        "acquireTime": "2030-01-01T12:00:00.000000Z",
        "renewTime": "2030-01-01T12:00:04.000000Z",
    }
    rig.take(rig.loop.stop(rig.now))
    released = {"holderIdentity": "", "leaseDurationSeconds": 1, "leaseTransitions": 0}
    assert leases.stored["spec"].items() >= released.items()


def test_a_leader_that_reads_another_holder_stops_at_once_and_says_so():
    leases = Leases()
    rig = instance("one", leases).run(1)
    leases.stored = {"metadata": {"resourceVersion": "9"}, "spec": {"holderIdentity": "two"}}
    assert not rig.run(3).loop.leading
    assert {problem.code for problem in rig.problems} == {"Leading", "StandingBy", "LeaseLost"}


def test_a_stop_during_the_first_read_never_takes_the_lease():
    rig = instance("one", Leases(), lambda send: Rig.HANG)
    rig.take(rig.loop.stop(rig.now))
    assert (rig.loop.stopped, rig.open, len(rig.sent)) == (True, {}, 1)


def test_a_lease_that_is_won_during_a_stop_is_given_up_with_no_work_done():
    leases = Leases()
    rig = instance("one", leases, lambda send: Rig.HANG if send.request.method == "POST" else ...)
    rig.take(rig.loop.stop(rig.now))
    assert not rig.loop.stopped
    rig.end(rig.sent[-1], leases.answer(rig.sent[-1].request))
    assert (rig.loop.stopped, leases.stored["spec"]["holderIdentity"]) == (True, "")
    assert all("/leases" in send.request.url for send in rig.sent)


@pytest.mark.parametrize("seconds", [0, 10])
def test_a_retry_period_is_positive_and_below_the_renew_deadline(seconds):
    with pytest.raises(InputError, match="retry period"):
        Election(namespace="ops", identity="one", retry_period=timedelta(seconds=seconds))
