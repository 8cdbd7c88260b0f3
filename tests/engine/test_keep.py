"""The one verb for an owned object."""

import pytest

from kuberay_core import Create, Delete, Patch, load, plan
from kuberay_core.wire import reconcile
from tests import builders as b
from tests.support import codes, merged, of_type

from .gadgets import CONFIG_MAP, gadget, operator_of, run

RECORD = "kuberay-core/kept-fields"


def keeping(wanted, *live, **how):
    kept = []
    result = run(
        lambda d: kept.append(d.keep(CONFIG_MAP, "cm", wanted, "why", **how)), *live, owns=[CONFIG_MAP]
    )
    return result, kept[0]


def made(wanted, **how):
    (create,) = of_type(keeping(wanted, **how)[0], Create)
    return merged(b.resource("ConfigMap", "cm"), create.manifest.thaw())


def updated(live, wanted, **how):
    """The object after one pass, which a second pass leaves alone."""
    (patch,) = of_type(keeping(wanted, live, **how)[0], Patch)
    after = merged(live, patch.patch.thaw())
    assert keeping(wanted, after, **how)[0].actions == ()
    return after


@pytest.mark.parametrize(
    ("owner", "borrow", "usable", "patched"),
    [
        (gadget(), False, True, True),
        (None, True, True, False),
        (None, False, False, False),
        (gadget("x"), True, False, False),
    ],
)
def test_only_what_the_root_controls_is_changed(owner, borrow, usable, patched):
    live = b.resource("ConfigMap", "cm", owner=owner, data={"a": "0"})
    result, kept = keeping({"data": {"a": "1"}}, live, merge=("data",), borrow=borrow)
    assert (kept.found is not None, kept.taken, bool(of_type(result, Patch))) == (usable, not usable, patched)
    assert codes(result) == ([] if usable else ["NameTaken"])


def test_by_default_it_is_never_updated():
    assert keeping({"data": {"a": "2"}}, made({"data": {"a": "1"}}))[0].actions == ()


def test_merging_removes_what_we_no_longer_want_and_keeps_what_others_added():
    live = merged(made({"data": {"a": "1", "b": "s3cret"}}, merge=("data",)), {"data": {"theirs": "x"}})
    assert "s3cret" not in live["metadata"]["annotations"][RECORD]
    after = updated(live, {"data": {"a": "2"}}, merge=("data",))
    assert after["data"] == {"a": "2", "theirs": "x"}
    assert updated(after, {}, merge=("data",))["data"] == {"theirs": "x"}


def test_merging_is_not_upset_by_the_servers_defaults_and_spelling():
    wanted = {"spec": {"ports": [{"port": 1, "name": ""}], "size": "1024Mi", "tag": "1.10"}}
    stored = {"ports": [{"port": 1, "protocol": "TCP"}], "size": "1Gi"}
    live = merged(made(wanted, merge=("spec",)), {"spec": stored})
    assert keeping(wanted, live, merge=("spec",))[0].actions == ()
    assert updated(live, merged(wanted, {"spec": {"tag": "1.1"}}), merge=("spec",))["spec"]["tag"] == "1.1"


def test_merging_notices_a_key_that_has_left_an_entry_of_a_list():
    live = made({"spec": {"rules": [{"host": "a", "path": "/"}]}}, merge=("spec",))
    assert updated(live, {"spec": {"rules": [{"path": "/"}]}}, merge=("spec",))["spec"] == {
        "rules": [{"path": "/"}]
    }


def test_replacing_drops_what_others_added_there_and_nowhere_else():
    live = merged(made({"data": {"a": "1"}}), {"data": {"theirs": "x"}, "immutable": False})
    after = updated(live, {"data": {"a": "1"}}, replace=("data",))
    assert (after["data"], after["immutable"]) == ({"a": "1"}, False)


def test_merging_records_an_object_that_already_matches_so_that_a_later_removal_is_noticed():
    live = updated(made({"data": {"a": "1"}}), {"data": {"a": "1"}}, merge=("data",))
    assert updated(live, {}, merge=("data",))["data"] == {}


def test_following_takes_an_edit_and_leaves_a_change_by_hand():
    wanted = {"data": {"a": "1", "b": "s3cret", "c": "1"}}
    live = merged(made(wanted, follow=("data",)), {"data": {"a": "by hand", "theirs": "x"}})
    assert "s3cret" not in live["metadata"]["annotations"][RECORD]
    assert keeping(wanted, live, follow=("data",))[0].actions == ()
    after = updated(live, {"data": {"a": "1", "b": "2"}}, follow=("data",))
    assert after["data"] == {"a": "by hand", "b": "2", "theirs": "x"}


@pytest.mark.parametrize(("edited", "value"), [(False, "0"), (True, "1")])
def test_following_only_records_an_object_that_we_have_never_written(edited, value):
    after = updated(made({"data": {"a": "0"}}), {"data": {"a": "1"}}, follow=("data",), edited=edited)
    assert after["data"] == {"a": value}
    assert updated(after, {"data": {"a": "2"}}, follow=("data",))["data"] == {"a": "2"}


def test_following_a_list_keeps_the_servers_defaults_and_others_entries():
    def ports(*entries):
        return {"spec": {"ports": list(entries)}}

    a, b_, c, theirs = ({"name": name, "port": port} for port, name in enumerate("abct"))
    live = made(ports(a, b_, c), follow=("spec",))
    live = merged(live, ports(a | {"nodePort": 30000}, b_ | {"targetPort": 1}, c, theirs, {"port": 9}))
    after = updated(live, ports(a, {"name": "b", "port": 9}), follow=("spec",))
    assert after["spec"]["ports"] == [
        {"name": "a", "port": 0, "nodePort": 30000},
        {"name": "b", "port": 9},
        {"name": "t", "port": 3},
    ]


def test_an_object_that_is_made_anew_keeps_what_others_put_on_it():
    how = {"follow": ("data", "metadata.annotations"), "recreate_if": lambda _, patch: "data" in patch}
    live = made({"data": {"a": "1"}, "metadata": {"annotations": {"mine": "1"}}}, **how)
    live = merged(live, {"metadata": {"annotations": {"theirs": "x"}}})
    operator = operator_of(
        lambda d: d.keep(CONFIG_MAP, "cm", {"data": {"a": "2"}}, "why", **how), owns=[CONFIG_MAP]
    )
    first = plan(load([gadget(), live], now=b.NOW, operator=operator))
    assert [type(action) for action in first.actions] == [Delete]
    (create,) = plan(load([gadget()], now=b.NOW, operator=operator, memory=first.memory)).actions
    assert create.manifest.thaw()["metadata"]["annotations"].keys() == {"theirs", RECORD}


def test_an_object_that_is_going_is_not_updated():
    live = b.resource("ConfigMap", "cm", owner=gadget(), meta={"deletionTimestamp": b.at(0)}, data={"a": "0"})
    assert keeping({"data": {"a": "1"}}, live, merge=("data",))[0].actions == ()


@pytest.mark.parametrize(("reply", "met"), [((201, {}), True), (None, False), ((409, {}), False)])
def test_what_needs_an_object_goes_ahead_before_the_cache_shows_it_only_if_we_surely_made_it(reply, met):
    needs, memory = [], None
    operator = operator_of(
        lambda d: needs.append(d.keep(CONFIG_MAP, "cm", {}, "why").need()), owns=[CONFIG_MAP]
    )
    for _ in range(2):
        memory = reconcile(
            [gadget()], now=b.NOW, memory=memory, operator=operator, send=lambda _: reply
        ).memory
    assert needs[-1].met == met
