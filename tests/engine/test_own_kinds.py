"""A user's kind, from its declaration to its requests."""

import pickle
from abc import ABC
from datetime import timedelta

import attrs
import pytest

from kuberay_core import (
    KUBERAY,
    Controller,
    Create,
    InputError,
    Kind,
    Operator,
    Owns,
    Reads,
    Ref,
    Remote,
    Settings,
    Snapshot,
    load,
    plan,
    wire,
)
from kuberay_core.kinds import POD, RAY_CLUSTER, SECRET
from kuberay_core.model import Answered, Document, NotFound, Question, RayCluster, Resource
from tests import builders as b

from .gadgets import (
    CONFIG_MAP,
    GADGET,
    NODE,
    Gadget,
    GadgetSpec,
    GadgetStatus,
    gadget,
    nothing,
    operator_of,
    run,
)


def configure(draft):
    draft.keep(CONFIG_MAP, "cm", {"data": {"size": str(draft.root.spec.size)}}, "it needs one")
    draft.write_status(GadgetStatus(seen_size=draft.root.spec.size), "seen")


def test_a_pass_sends_whole_requests_and_remembers_them():
    sent, operator = [], operator_of(configure, owns=[CONFIG_MAP])
    outcome = wire.reconcile(
        [gadget(size=3)], now=b.NOW, operator=operator, send=lambda r: sent.append(r) or (200, {})
    )
    create, status, event = sent
    owner = {"apiVersion": "example.com/v1", "kind": "Gadget", "name": "g", "uid": "uid-gadget-g"}
    assert (create.method, create.url) == ("POST", "/api/v1/namespaces/ml/configmaps")
    assert create.body == {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "data": {"size": "3"},
        "metadata": {
            "name": "cm",
            "namespace": "ml",
            "ownerReferences": [{**owner, "controller": True, "blockOwnerDeletion": True}],
        },
    }
    assert status.url == "/apis/example.com/v1/namespaces/ml/gadgets/g/status"
    assert status.body == {"status": {"seenSize": 3}, "metadata": {"resourceVersion": "1"}}
    assert (event.body["reason"], event.body["regarding"]) == (
        "CreatedConfigMap",
        {**owner, "namespace": "ml"},
    )
    stale = plan(load([gadget(size=3)], now=b.NOW, operator=operator, memory=outcome.memory))
    assert [wait.awaiting for wait in stale.waits] == ["create", "update"]
    assert [type(action).__name__ for action in stale.actions] == ["Requeue"]


def test_only_a_secret_that_asks_for_a_token_gets_one():
    def secrets(draft):
        draft.keep(SECRET, "empty", {}, "another fills it")
        draft.keep(SECRET, "keyed", {}, "it needs a token", token_key="key")

    sent = []
    operator = operator_of(secrets, owns=[SECRET])
    wire.reconcile([gadget()], now=b.NOW, operator=operator, send=sent.append, new_token=lambda: "t0k3n")
    assert [request.body.get("stringData") for request in sent] == [None, {"key": "t0k3n"}]


def test_an_unreadable_one_is_reported_and_the_rest_is_planned():
    result = run(configure, gadget("bad", size="two"), owns=[CONFIG_MAP])
    (report,) = result.reports
    assert (report.root, str(report)) == (
        Ref("Gadget.example.com", "ml", "bad"),
        'spec.size: expected an integer, got "two"',
    )
    assert {action.root.name for action in result.actions} == {"g"}


def test_a_namesake_of_another_group_is_not_ours():
    snapshot = load([gadget() | {"apiVersion": "other.io/v1"}], now=b.NOW, operator=operator_of())
    assert snapshot.roots == []


def test_watches_and_rbac_follow_from_the_declaration():
    operator = operator_of(
        owns=[POD.selecting("example.com/gadget"), Owns(CONFIG_MAP, ["create"])], reads=[NODE]
    )
    assert {(watch.kind, watch.path, watch.label_selector) for watch in wire.watches(operator)} == {
        ("Pod", "/api/v1/pods", "example.com/gadget"),
        ("ConfigMap", "/api/v1/configmaps", ""),
        ("Node", "/api/v1/nodes", ""),
        ("Gadget.example.com", "/apis/example.com/v1/gadgets", ""),
    }
    assert [
        (*rule["apiGroups"], *rule["resources"], " ".join(rule["verbs"])) for rule in operator.rules()
    ] == [
        ("", "configmaps", "list watch create"),
        ("", "nodes", "list watch"),
        ("", "pods", "list watch create patch delete"),
        ("events.k8s.io", "events", "create"),
        ("example.com", "gadgets", "list watch patch"),
        ("example.com", "gadgets/finalizers", "update"),
        ("example.com", "gadgets/status", "patch"),
    ]


def test_two_controllers_that_select_different_pods_see_them_all():
    both = KUBERAY.extended(Controller(GADGET, nothing, owns=[POD.selecting("example.com/gadget")]))
    assert [watch.label_selector for watch in wire.watches(both) if watch.kind == "Pod"] == [""]


def test_an_operator_and_its_snapshot_pickle():
    operator = KUBERAY.extended(Controller(GADGET, configure, owns=[CONFIG_MAP]))
    snapshot = load([gadget(), b.ray_cluster()], now=b.NOW, operator=operator)
    copy = pickle.loads(pickle.dumps(snapshot))
    assert (copy, hash(copy), plan(copy)) == (snapshot, hash(snapshot), plan(snapshot))


def test_a_snapshot_built_by_hand_is_planned_and_one_loaded_without_a_kind_is_refused():
    loaded = load([b.ray_cluster()], now=b.NOW)
    cluster = loaded.objects.get(RayCluster, "ml", "c")
    assert plan(Snapshot(now=b.NOW, objects=Snapshot(now=b.NOW).objects.put(cluster))) == plan(loaded)
    with pytest.raises(InputError, match=r"loaded without Gadget.*`load`"):
        plan(loaded, operator=operator_of())


def test_a_root_that_needs_an_unlisted_kind_is_left_untouched_until_it_is_listed():
    snapshot = load([gadget()], now=b.NOW, operator=operator_of(configure, owns=[CONFIG_MAP])).without(
        "ConfigMap"
    )
    result = plan(snapshot)
    assert (result.actions, [r.message for r in result.reports]) == (
        (),
        ["not planned: ConfigMap is not listed yet"],
    )
    assert plan(wire.apply_list(snapshot, "ConfigMap", [])[0]).actions


def test_its_questions_are_asked_and_its_settings_read():
    def ask(snapshot, root):
        return [
            Question(root=root.ref, topic=topic, url=f"http://{root.name}/{topic}") for topic in ("a", "b")
        ]

    seen = []

    def look(draft):
        seen.extend([*draft.snapshot.answers.values(), draft.own_settings(GadgetSpec)])

    wire.reconcile(
        [gadget()],
        now=b.NOW,
        operator=operator_of(look, remote=Remote(ask)),
        settings=Settings(custom={"size": 7}),
        send=lambda request: (200, {"up": True}) if request.url.endswith("/a") else (404, ""),
    )
    assert seen == [Answered(Document.of({"up": True})), NotFound(), GadgetSpec(size=7)]


def test_a_poll_is_marked_and_never_hides_a_deadline():
    def both(draft):
        draft.poll(timedelta(seconds=3), "look")
        draft.wake_at(draft.now + timedelta(seconds=draft.root.spec.size), "due")

    soon, late = (r for r in run(both, gadget("late", size=60)).actions)
    assert (soon.after.seconds, soon.poll) == (1, False)
    assert (late.after.seconds, late.poll, late.deadline.seconds) == (3, True, 60)


@attrs.define(kw_only=True)
class Mutable:
    size: int = 0


def resource_with(annotation):
    return attrs.make_class(
        "Odd", {"spec": attrs.field(type=annotation)}, (Resource,), frozen=True, kw_only=True
    )


def secret_by_hand(draft):
    return Create(root=draft.ref, target=Ref("Secret", "ml", "s"), manifest=Document(), reason="")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Kind("Gadget", "example.com/v1", "gadgets"), "Kind.api_version: expected text such as"),
        (lambda: Kind("x.io/v1", "Odd", "odds", type=GadgetSpec), "subclass of Resource"),
        (
            lambda: Kind("x.io/v1", "Odd", "odds", type=resource_with(complex)),
            "Odd.spec: complex cannot be read; use str",
        ),
        (lambda: Kind("x.io/v1", "Odd", "odds", type=resource_with(list)), "Odd.spec: list cannot be read"),
        (lambda: Kind("x.io/v1", "Odd", "odds", type=resource_with(dict[int, str])), "cannot be read"),
        (
            lambda: Kind("x.io/v1", "Odd", "odds", type=resource_with(Mutable)),
            "declare it with @attrs.frozen",
        ),
        (lambda: operator_of(owns=POD), r"as in owns=\[POD\]"),
        (lambda: operator_of(owns=[Kind("v1", "Secret", "secrets"), SECRET]), "both Secret; declare it once"),
        (
            lambda: operator_of(owns=[Kind("ray.io/v1", "RayCluster", "rayclusters"), RAY_CLUSTER]),
            "declare it once",
        ),
        (lambda: Operator([Controller(GADGET, nothing)] * 2), "two of them plan one kind"),
        (lambda: run(configure), "may not create a ConfigMap; add that Kind to its `owns`"),
        (lambda: run(lambda d: d.objects.get(SECRET, "ml", "s")), "does not watch Secret; add its Kind"),
        (lambda: run(lambda d: d.objects.pods_of(d.root)), "does not watch Pod"),
        (lambda: run(lambda d: d.objects.labelled(Gadget, "ml", "a", "b")), r"Reads\(..., label='a'\)"),
        (lambda: run(lambda d: d.delete(d.root, "")), "set its `deletes_roots`"),
        (lambda: run(lambda d: d.hold_finalizer("")), "give it a `finalizer`"),
        (lambda: run(lambda d: d.write_status({}, "")), "GadgetStatus"),
        (lambda: run(lambda d: d.do(secret_by_hand(d))), "may not create a Secret"),
        (
            lambda: run(lambda d: d.keep(NODE, "n", {}, ""), owns=[NODE]),
            "cannot own a Node; pass owned=False",
        ),
        (lambda: Kind("x.io/v1", "Odd", "odds", type=resource_with("Later")), "define it in the module"),
        (lambda: Controller(Gadget, nothing), "Controller.kind: expected a Kind"),
        (lambda: Controller(GADGET, None), "expected a function"),
        (lambda: Operator(Controller(GADGET, nothing)), r"as in Operator\(\[controller\]\)"),
        (lambda: operator_of(reads=POD), r"as in reads=\[POD\]"),
        (lambda: operator_of(reads=[Gadget]), r"as in reads=\[POD\]"),
        (lambda: operator_of(finalizer="clean up"), "a name with a domain"),
        (lambda: Owns(POD, "create"), "a list of words"),
    ],
)
def test_a_mistake_in_a_declaration_raises_and_names_the_fix(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_a_kind_that_another_controller_watches_must_still_be_declared():
    """Otherwise its changes would wake nobody."""
    operator = KUBERAY.extended(Controller(GADGET, lambda draft: draft.objects.all(RAY_CLUSTER)))
    with pytest.raises(InputError, match="controller of Gadget does not watch RayCluster"):
        plan(load([gadget()], now=b.NOW, operator=operator))


def used(root):
    return [root.spec.uses]


@pytest.mark.parametrize(
    ("reads", "woken"),
    [
        (Reads(CONFIG_MAP, used), {"by-name"}),
        (Reads(CONFIG_MAP, lambda root: root.spec.uses), {"by-name"}),
        (Reads(CONFIG_MAP, used, label="for"), {"by-label"}),
        (Reads(CONFIG_MAP), {"by-name", "by-label"}),
        (Reads(CONFIG_MAP, everywhere=True), {"by-name", "by-label", "far"}),
    ],
)
def test_a_change_wakes_the_roots_that_read_it_and_no_others(reads, woken):
    roots = [
        gadget("by-name", uses="cm"),
        gadget("by-label", uses="x"),
        gadget("far", {"namespace": "far"}, uses="cm"),
    ]
    cache = load([], now=b.NOW, operator=operator_of(reads=[reads]))
    for root in roots:
        cache, _ = wire.apply_event(cache, None, root)
    labelled = b.resource("ConfigMap", "cm", meta={"labels": {"for": "x"}})
    cache, added = wire.apply_event(cache, "ADDED", labelled)
    cache, unlabelled = wire.apply_event(cache, "MODIFIED", b.resource("ConfigMap", "cm"))
    assert {ref.name for ref in added} == {ref.name for ref in unlabelled} == woken
    for root in roots:
        cache, _ = wire.apply_event(cache, "DELETED", root)
    assert wire.roots_of(labelled, cache) == set()


def test_a_selected_cluster_and_its_pods_wake_the_job():
    job = b.ray_job("Initializing", clusterSelector={"ray.io/cluster": "j-c"}, rayClusterSpec=None)
    cluster, cache = b.ray_cluster(name="j-c"), load([job], now=b.NOW)
    for obj in b.with_head(cluster):
        assert Ref("RayJob", "ml", "j") in wire.roots_of(obj, cache)


def test_an_event_of_an_unknown_type_is_refused():
    with pytest.raises(InputError, match="got 'added'"):
        wire.apply_event(load([], now=b.NOW), "added", b.ray_cluster())


def test_a_class_with_an_abstract_base_is_looked_up_as_any_other():
    @attrs.frozen(kw_only=True)
    class Billed(Resource, ABC):
        pass

    kind = Kind("example.com/v1", "Gadget", "gadgets", type=Billed)
    objects = load([gadget()], now=b.NOW, operator=Operator([Controller(kind, nothing)])).objects
    assert objects.get(Billed, gadget()["metadata"]["namespace"], "g").meta.name == "g"
