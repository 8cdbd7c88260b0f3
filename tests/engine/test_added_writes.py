"""The writes that a wrapper adds to a plan back off as the engine's own do."""

from datetime import timedelta

import attrs

from kuberay_core import Create, Ref, load, plan
from kuberay_core.model import Document
from kuberay_core.wire import reconcile
from tests import builders as b
from tests.engine.gadgets import CONFIG_MAP, gadget, operator_of

OPERATOR = operator_of(owns=[CONFIG_MAP])


def wrapper(snapshot):
    def create(name, **order):
        target = Ref(CONFIG_MAP.key, b.NAMESPACE, name)
        manifest = Document.of({"metadata": {"name": name}})
        return Create(
            root=snapshot.roots[0], target=target, manifest=manifest, reason="it is wanted", **order
        )

    added = create("bad", step="1"), create("next", step="2", needs=("1",)), create("last", needs=("2",))
    return attrs.evolve(plan(snapshot), actions=(*added, create("free")))


class Run:
    memory = None

    def __call__(self, milliseconds, generation=1):
        """The names that one pass tries to create."""
        names = []

        def send(request):
            if not request.url.endswith("/events"):
                names.append(request.body["metadata"]["name"])
            return 403 if names[-1] == "bad" else 201, {}

        root, now = gadget(meta={"generation": generation}), b.NOW + timedelta(milliseconds=milliseconds)
        outcome = reconcile(
            load([root], now=now, memory=self.memory, operator=OPERATOR), send=send, planner=wrapper
        )
        self.memory, self.after = outcome.memory, outcome.requeue_after
        return names


def test_a_refused_one_waits_5_ms_and_then_twice_as_long_and_so_does_all_that_needs_it():
    run = Run()
    assert run(0) == ["bad", "free"]
    assert (run(4), run.after) == (["free"], timedelta(milliseconds=1))
    assert [run(time) for time in (5, 14, 15)] == [["bad", "free"], ["free"], ["bad", "free"]]


def test_an_edit_ends_the_wait():
    run = Run()
    assert (run(0), run(1, generation=2)) == (["bad", "free"], ["bad", "free"])


def test_a_clock_that_goes_back_does_not_lengthen_it():
    run = Run()
    assert ["bad" in run(time) for time in (0, -60_000, -59_995)] == [True, False, True]
