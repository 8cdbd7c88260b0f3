"""A user's class as a root's and as an owned object's."""

import enum

import attrs
import pytest

from kuberay_core import (
    Conditions,
    Controller,
    InputError,
    Kind,
    Operator,
    Patch,
    Reads,
    WriteStatus,
    load,
    plan,
)
from kuberay_core.explain import validate
from kuberay_core.kinds import SECRET
from kuberay_core.model import Condition, Resource
from tests import builders as b
from tests.support import of_type

from .gadgets import CONFIG_MAP, NODE, gadget, operator_of, run


class Mode(enum.Enum):
    FAST = "Fast"
    SAFE = "Safe"


@attrs.frozen(kw_only=True)
class Port:
    number: int | str | None = None
    protocol: str = "TCP"


@attrs.frozen(kw_only=True)
class PartSpec:
    replicas: int = 1
    mode: Mode = Mode.FAST
    ports: tuple[Port, ...] = ()

    def __attrs_post_init__(self):
        assert self.replicas < 100, "too many"


@attrs.frozen(kw_only=True)
class PartStatus:
    conditions: tuple[Condition, ...] = ()


@attrs.frozen(kw_only=True)
class Part(Resource):
    spec: PartSpec = PartSpec()
    status: PartStatus | None = None
    weight: int = attrs.field(default=1, validator=attrs.validators.gt(0))


PART = Kind("example.com/v1", "Part", "parts", type=Part, has_status=True)


def part(name="p", **fields):
    return b.resource("Part", name, owner=gadget()) | {"apiVersion": "example.com/v1", **fields}


def patches(kind, live, wanted, **how):
    result = run(lambda draft: draft.keep(kind, "p", wanted, "why", **how), *live, owns=[kind])
    return [patch.patch.thaw() for patch in of_type(result, Patch)]


def test_a_value_that_equals_its_default_is_not_patched_for_ever():
    spec = {"replicas": 1, "mode": "Fast", "ports": [{"number": "http", "protocol": "TCP"}]}
    assert patches(PART, [part(spec=spec)], {"spec": spec}, replace=("spec",)) == []
    (patch,) = patches(PART, [part(spec=spec)], {"spec": spec | {"mode": Mode.SAFE}}, replace=("spec",))
    assert patch["spec"]["mode"] == "Safe"


def test_a_secret_is_patched_only_when_its_data_differs():
    live = [b.resource("Secret", "p", owner=gadget(), data={"password": "b2xk"})]
    assert patches(SECRET, live, {"data": {"password": "b2xk"}}, replace=("data",)) == []
    assert patches(SECRET, live, {"data": {"key": "bmV3"}}, replace=("data",)) == [
        {"data": {"password": None, "key": "bmV3"}}
    ]
    assert "b2xk" not in repr(load(live, now=b.NOW))


@pytest.mark.parametrize("live", [[], [part()]])
def test_a_field_that_the_class_drops_cannot_be_compared(live):
    with pytest.raises(InputError, match=r"Part does not hold spec\.ports\.name"):
        patches(PART, live, {"spec": {"ports": [{"name": "http"}]}}, merge=("spec",))


def test_a_lone_path_is_refused():
    with pytest.raises(InputError, match="a tuple of paths"):
        patches(CONFIG_MAP, [], {"data": {}}, merge="data")


def plan_part(draft):
    conditions = Conditions(draft.root.status.conditions if draft.root.status else (), draft.now)
    conditions.set("Ready", True, "Fitted")
    draft.write_status(PartStatus(conditions=conditions.frozen()), "it fits")


@pytest.mark.parametrize(
    ("bad", "message"),
    [({"weight": 0}, "'weight' must be > 0"), ({"spec": {"replicas": 100}}, "spec: too many")],
)
def test_whatever_a_class_refuses_is_that_objects_problem_alone(bad, message):
    operator = Operator([Controller(PART, plan_part)])
    result = plan(load([part("bad", **bad), part("good")], now=b.NOW, operator=operator))
    assert [(report.root.name, message in str(report)) for report in result.reports] == [("bad", True)]
    (write,) = of_type(result, WriteStatus)
    assert (write.root.name, write.status.conditions[0].status) == ("good", "True")


def test_a_status_needs_a_default():
    cls = attrs.make_class(
        "Odd", {"status": attrs.field(type=PartStatus)}, (Resource,), frozen=True, kw_only=True
    )
    with pytest.raises(InputError, match="give it a default"):
        Kind("example.com/v1", "Odd", "odds", type=cls)


def test_a_root_without_a_namespace_cannot_keep_what_needs_one():
    kind = Kind("example.com/v1", "Gadget", "gadgets", namespaced=False)
    operator = Operator([Controller(kind, lambda d: d.keep(CONFIG_MAP, "cm", {}, ""), owns=[CONFIG_MAP])])
    with pytest.raises(InputError, match="has no namespace for a ConfigMap"):
        plan(load([gadget()], now=b.NOW, operator=operator))


def test_a_kind_without_namespaces_is_found_from_any():
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}
    objects = load([node], now=b.NOW, operator=operator_of(reads=[NODE])).objects
    assert [found.name for found in (objects.get(NODE, "ml", "n"), *objects.all(NODE, "ml"))] == ["n", "n"]


def test_one_manifest_alone_is_not_blamed_for_the_objects_that_it_reads():
    def needs_config(draft):
        if draft.root.spec.size < 0:
            draft.report("invalid", "Negative", "is negative", "spec.size")
        elif not draft.objects.get(CONFIG_MAP, draft.namespace, draft.root.spec.uses):
            draft.report("warning", "NoConfig", "names nothing", "spec.uses")

    operator = operator_of(needs_config, reads=[Reads(CONFIG_MAP)])
    assert [one.code for one in validate(gadget(uses="cm", sizee=1), operator=operator)] == ["MisspeltField"]
    assert [one.code for one in validate(gadget(size=-1), operator=operator)] == ["Negative"]
