"""The rule for indexed replicas, on a kind that is not Ray's."""

from datetime import timedelta

import pytest

from kuberay_core import CreatePod, DeletePod, InputError, Memory, keep_replicas, load
from kuberay_core._codec.kubernetes import POD
from kuberay_core.model import PlaceLabels
from kuberay_core.wire import reconcile
from tests import builders as b
from tests.engine.gadgets import gadget, operator_of
from tests.support import Api, codes, of_type

PLACES = PlaceLabels(index="index", group="group", replica="replica", host="host")
TEMPLATE = {"metadata": {"labels": {"app": "x", "replica": "stray"}}, "spec": {"containers": [{"name": "x"}]}}


def pod(index, host=None, *, group="", **options):
    labels = {"index": str(index)} | ({"group": group} if group else {})
    labels |= {} if host is None else {"replica": f"r{index}", "host": str(host)}
    return b.pod(gadget(), f"p{group}{index}" + ("" if host is None else f"-{host}"), labels, **options)


def dead(index):
    return pod(index, phase="Failed")


class Run:
    """Passes over one root, with memory carried from each to the next."""

    def __init__(self, groups=("",), places=PLACES, **options):
        self.memory, self.counts, self.api = Memory(), [], Api([])

        def planner(draft):
            for group in groups:
                pods = draft.objects.pods_of(draft.root)
                self.counts.append(keep_replicas(draft, pods, build=lambda: TEMPLATE, group=group, **options))

        self.operator = operator_of(planner, owns=[POD], places=places)

    def __call__(self, after, *pods, generation=1):
        objects, now = [gadget(meta={"generation": generation}), *pods], b.NOW + timedelta(seconds=after)
        loaded = load(objects, now=now, memory=self.memory, operator=self.operator)
        outcome = reconcile(loaded, send=self.api)
        self.memory, self.plan = outcome.memory, outcome.plan
        self.created = of_type(self.plan, CreatePod)
        self.deleted = [(action.name, action.cause) for action in of_type(self.plan, DeletePod)]
        return [action.index for action in self.created]

    def show(self, after, **options):
        """The pod that the last pass created appears."""
        (new,) = self.created
        shown = pod(new.index, **options)
        shown["metadata"] |= {"name": new.name, "uid": new.name}
        return self(after, shown)


def test_a_new_pod_gets_its_name_owner_and_labels():
    run = Run(groups=["a"], wanted=1, hosts=2)
    run(0)
    first, second = (request.body["metadata"] for request in run.api.sent("POST", "/pods"))
    assert (first["name"][:-5], first["namespace"]) == ("g-a-", "ml")
    assert [(o["kind"], o["uid"], o["controller"]) for o in first["ownerReferences"]] == [
        ("Gadget", "uid-gadget-g", True)
    ]
    replica = first["labels"]["replica"]
    assert replica[:-5] == "a-"
    assert second["labels"] == {"app": "x", "group": "a", "index": "0", "replica": replica, "host": "1"}


def test_a_settled_group_is_counted_and_leaves_no_trace():
    run = Run(groups=["a"], wanted=2)
    run(0, pod(0, group="a"), pod(1, group="a"), pod(0, group="other"))
    assert (run.plan.actions, run.counts, run.memory) == ((), [(2, 2)], Memory())


def test_each_delete_has_its_cause():
    run = Run(wanted=1, named=["p1"])
    run(0, dead(0), pod(1), pod(2, 0), pod(3), pod(4))
    assert sorted(run.deleted) == [
        ("p0", "unhealthy"),
        ("p1", "named"),
        ("p2-0", "misshapen"),
        ("p4", "surplus"),
    ]


def test_the_health_test_the_surplus_and_creation_are_the_callers_to_choose():
    run = Run(wanted=0, remove_surplus=False, why_dead=lambda p: "it is odd" * (p.index % 2))
    run(0, pod(0, ready=False), pod(1))
    assert (run.deleted, run.counts) == ([("p1", "unhealthy")], [(1, 0)])
    assert Run(wanted=1, needs=None)(0) == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"places": None}, "needs places="),
        ({"places": PlaceLabels(index="i"), "groups": ["a"]}, "need a `group` label"),
        ({"places": PlaceLabels(index="i"), "hosts": 2}, "need `replica` and `host` labels"),
        ({"hosts": 0}, "hosts >= 1"),
        ({"wanted": -1}, "wanted >= 0"),
    ],
)
def test_misuse_is_refused_with_the_remedy(options, words):
    with pytest.raises(InputError, match=words):
        Run(**{"wanted": 1, **options})(0)


@pytest.mark.parametrize(
    ("grace", "after", "indices", "wake"),
    [
        (600, 29, [2], 1),
        (600, 30, [2, 3], None),
        (10, 9, [2], 1),
        (10, 10, [2, 3], None),
        (0, 0, [2, 3], None),
    ],
)
def test_a_lone_pod_has_up_to_thirty_seconds_to_hand_over_and_growth_does_not_wait(
    grace, after, indices, wake
):
    run = Run(wanted=3)
    assert run(after, pod(0, deleted=0, grace=grace), pod(1)) == indices
    assert run.plan.requeue_after == (wake and timedelta(seconds=wake))
    assert [(wait.target.name, wait.awaiting) for wait in run.plan.waits] == [("p0", "termination")]


def test_growth_does_not_wait_for_a_pod_that_we_deleted_either():
    run = Run(wanted=2)
    assert run(0, dead(0)) == []
    assert run(1, pod(0, phase="Failed", deleted=0, grace=0)) == [1]


@pytest.mark.parametrize(("after", "indices"), [(599, []), (600, [1, 1])])
def test_a_slice_has_its_whole_grace_period(after, indices):
    assert Run(wanted=1, hosts=2)(after, *(pod(0, host, deleted=0, grace=600) for host in (0, 1))) == indices


def test_a_free_lower_index_does_not_wait_for_a_slice_that_was_scaled_away():
    assert Run(wanted=1, hosts=2)(31, *(pod(1, host, deleted=0, grace=600) for host in (0, 1))) == [0, 0]


def test_a_handover_ends_on_time_when_the_clock_has_gone_back_a_day():
    run, leaving = Run(wanted=1), pod(0, deleted=0)
    assert [run(-86400 + after, leaving) for after in (0, 29, 30)] == [[], [], [1]]


@pytest.mark.parametrize("skew", [-86400, -60, 0, 60])
def test_a_forming_replica_gets_its_thirty_seconds_whatever_the_clock_says(skew):
    run, lone = Run(wanted=1, hosts=2), pod(0, 0, phase="Pending", meta={"creationTimestamp": b.at(0)})
    seen = [(run(skew + after, lone), run.deleted)[1] for after in (0, 30, 31)]
    assert seen == [[], [], [("p0-0", "misshapen")]]


def unlabelled(count, **options):
    return [b.pod(gadget(), f"u{number}", {}, **options) for number in range(count)]


@pytest.mark.parametrize(
    ("pods", "wanted", "indices", "victims"),
    [
        (4, 2, [], []),
        (4, 3, [0, 0], []),
        (3, 2, [0, 0], []),
        (3, 1, [], []),
        (4, 1, [], ["u0", "u1"]),
        (1, 0, [], ["u0"]),
    ],
)
def test_hosts_without_replica_labels_count_in_sets(pods, wanted, indices, victims):
    run = Run(wanted=wanted, hosts=2)
    assert run(0, *unlabelled(pods)) == indices
    assert run.deleted == [(name, "surplus") for name in victims]


def test_creates_that_the_cache_never_showed_keep_their_names():
    """Even past a refusal, which says nothing about whether the first try took."""
    run = Run(wanted=2, hosts=2)

    def names(after):
        run(after)
        return [(action.name, action.replica) for action in run.created]

    first = names(0)
    run.api.replies["POST /pods"] = (403, {"message": "quota"})
    assert (len(set(first)), names(31), names(32)) == (4, first, first)


def test_the_index_of_a_pod_that_was_never_shown_goes_to_no_other_name():
    run = Run(wanted=2)
    assert run(0, pod(0, deleted=-1)) == [1]
    (first,) = run.created
    assert run(31) == [0, 1]
    assert run.created[1].name == first.name


def test_a_name_that_was_never_shown_may_fill_a_lower_index():
    run = Run(wanted=1)
    assert run(0, pod(0, deleted=-90)) == [1]
    (first,) = run.created
    assert (run(31), run.created[0].name) == ([0], first.name)


def test_a_name_that_was_seen_never_comes_back():
    run = Run(wanted=1)
    run(0)
    (first,) = run.created
    run.show(40)
    assert run(41) == [0]
    assert run.created[0].name != first.name


def die(run, now, times):
    """Let each new pod die at once. Returns how long each replacement waited, and the time then."""
    delays = []
    for _ in range(times):
        run.show(now, phase="Failed")
        assert [cause for _, cause in run.deleted] == ["unhealthy"]
        delay = 0 if run(now + 0.001) else round(run.plan.requeue_after.total_seconds())
        assert not delay or run(now + delay) == [0]
        delays.append(delay)
        now += delay + 1
    return delays, now


def test_pods_that_keep_dying_are_replaced_ever_more_slowly():
    run = Run(wanted=1)
    run(0)
    delays, now = die(run, 1, 16)
    assert delays == [0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300]
    assert codes(run.plan) == ["PodsKeepDying"]
    assert die(run, now + 86400, 1)[0] == [300]


def test_a_ready_pod_ends_the_delays():
    run = Run(wanted=1)
    run(0)
    run.show(die(run, 1, 8)[1])
    assert run.memory == Memory()


def test_an_edit_ends_the_delays():
    run = Run(wanted=1)
    run(0)
    now = die(run, 1, 8)[1]
    run.show(now, phase="Failed")
    assert (run(now + 1), run(now + 2, generation=2)) == ([], [0])


def test_deaths_in_one_pass_count_once():
    run = Run(wanted=6)
    run(0, *(pod(index, phase="Pending") for index in range(6)))
    run(1, *map(dead, range(6)))
    assert run(1.001) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("were_ready", "delayed"), [(True, False), (False, True)])
def test_only_pods_that_were_never_ready_count_and_an_old_ready_peer_ends_nothing(were_ready, delayed):
    run = Run(wanted=7, needs=None)
    pods = [pod(0), *(pod(index, phase="Running" if were_ready else "Pending") for index in range(1, 7))]
    run(0, *pods)
    for index in range(6, 0, -1):
        run(10 - index, *pods[:index], dead(index))
    assert codes(run.plan) == ["PodsKeepDying"] * delayed


def test_the_creates_of_a_pass_are_bounded_as_a_whole_and_every_group_gets_its_turn():
    """Every create is refused, so the early groups never stop wanting more."""
    run = Run(groups=list("abcde"), wanted=10**9, hosts=2000)
    run.api.replies["POST /pods"] = (403, {"message": "quota"})
    turns = []
    for after in range(4):
        run(after)
        turns.append(("".join(sorted({action.group for action in run.created})), len(run.created)))
        assert run.plan.requeue_after == timedelta(seconds=1)
    assert turns == [("ab", 4000), ("cd", 4000), ("e", 2000), ("ab", 4000)]


def test_a_replica_that_is_larger_than_a_passs_limit_is_made_whole_and_alone():
    run = Run(groups=["a", "b"], wanted=2, hosts=5001)
    run.api.replies["POST /pods"] = (403, {"message": "quota"})
    assert (set(run(0)), len(run.created)) == ({0}, 5001)


@pytest.mark.parametrize(("stuck", "words"), [([1], "pod p1"), ([1, 2, 9], "pod p1, and 1 more likewise")])
def test_a_create_names_the_terminating_pods_whose_indices_it_skips(stuck, words):
    run = Run(wanted=2)
    run(0, *(pod(index, deleted=-900) for index in stuck))
    assert run.created[0].reason.startswith("it has 0 pods, wants 2")
    assert run.created[0].reason.endswith(f"index 1 is held by terminating {words}")


def test_a_pod_that_the_cache_shows_late_and_dead_still_counts_as_a_death():
    run = Run(wanted=1)
    for now in range(0, 50, 10):
        assert run(now) == [0]
        created = run.created
        run(now + 1)
        run.created = created
        run.show(now + 2, phase="Failed")
    assert codes(run.plan) == ["PodsKeepDying"]
