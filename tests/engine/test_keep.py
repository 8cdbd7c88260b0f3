"""The one verb for an owned object."""

import pytest

from kuberay_core import Create, Patch
from tests import builders as b
from tests.support import codes, merged, of_type

from .gadgets import CONFIG_MAP, gadget, run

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
