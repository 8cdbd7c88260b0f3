"""The codec on a user's attrs classes: each ordinary annotation reads strictly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from enum import Enum, StrEnum
from typing import Any, Literal, Optional

import attrs
import pytest

from kuberay_core import Controller, Kind, Operator, load
from kuberay_core._codec.strict import write
from kuberay_core.model import Quantity, Resource, Unreadable
from tests.builders import NOW


class Tier(StrEnum):
    GOLD = "gold"


class Level(Enum):
    LOW = 1


@attrs.frozen(kw_only=True)
class Part:
    name: str
    parts: tuple[Part, ...] = ()


@attrs.frozen(kw_only=True)
class Spec:
    max_gpu_hours: int = 0
    base_url: str = attrs.field(default="", metadata={"json": "baseURL"})
    document: str = ""
    users: list[str] = attrs.field(factory=list)
    zones: frozenset[str] = frozenset()
    weights: Sequence[float] = ()
    limits: dict[str, Quantity] = attrs.field(factory=dict)
    groups: Mapping[str, list[int]] = attrs.field(factory=dict)
    tier: Tier | None = None
    level: Level = Level.LOW
    mode: Literal["a", "b"] = "a"
    idle: Optional[timedelta] = None  # noqa: UP045 (as some users write it)
    extra: Any = None
    part: Part | None = None
    share: float = attrs.field(default=0.5, validator=attrs.validators.le(1))


@attrs.frozen(kw_only=True)
class Thing(Resource):
    spec: Spec


OPERATOR = Operator([Controller(Kind("x.io/v1", "Thing", "things", type=Thing), print)])


def read(**spec):
    thing = {"apiVersion": "x.io/v1", "kind": "Thing", "metadata": {"name": "t"}, "spec": spec}
    snapshot = load([thing], now=NOW, operator=OPERATOR)
    hash(snapshot)
    return snapshot.objects.peek(snapshot.roots[0])


def test_every_annotation_reads_and_writes_back():
    given = {
        "maxGpuHours": 2**40,
        "baseURL": "u",
        "document": "d",
        "users": ["a"],
        "zones": ["a", "b"],
        "weights": [0.5],
        "limits": {"cpu": "500m"},
        "groups": {"g": [1]},
        "tier": "gold",
        "mode": "b",
        "idle": "90s",
        "extra": {"a": [1, None]},
        "part": {"name": "p", "parts": [{"name": "q"}]},
    }
    spec = read(**given).spec
    assert (spec.max_gpu_hours, spec.base_url, spec.document, spec.users) == (2**40, "u", "d", ["a"])
    assert (spec.tier, spec.idle, spec.limits["cpu"].millis) == (Tier.GOLD, timedelta(seconds=90), 500)
    assert write(spec) == given
    with pytest.raises(TypeError):
        spec.users.append("b")


def test_a_field_that_is_left_out_and_defaults_to_an_empty_list_is_immutable_too():
    users = read().spec.users
    with pytest.raises(TypeError, match="cannot be changed"):
        users.append("b")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"users": "alice"}, "spec.users: expected a list, got text"),
        ({"users": [1]}, "spec.users[0]: expected text, got a number; put it in quotes"),
        ({"tier": "tin"}, 'spec.tier: expected one of gold, got "tin"'),
        ({"level": True}, "spec.level: expected one of 1, got true"),
        ({"maxGpuHours": 2**63}, "spec.maxGpuHours: expected an integer that fits in 64 bits"),
        ({"maxGpuHours": "3"}, 'spec.maxGpuHours: expected an integer, got "3"'),
        ({"baseURL": []}, "spec.baseURL: expected text, got a list"),
        ({"groups": {"g": [1.5]}}, "spec.groups.g[0]: expected an integer, got 1.5"),
        ({"part": {"parts": []}}, "spec.part.name: is required"),
        ({"share": 2}, "spec: 'share' must be <= 1: 2"),
    ],
)
def test_a_wrong_value_is_refused_with_its_path(spec, message):
    found = read(**spec)
    assert isinstance(found, Unreadable)
    assert list(map(str, found.problems)) == [message]


def test_a_near_miss_is_reported():
    (slip,) = read(maxGPUHours=3).misspellings
    assert str(slip) == "spec.maxGPUHours: is not a field and is ignored; did you mean maxGpuHours?"
