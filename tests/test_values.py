"""Every public value and exception pickles, and every value hashes."""

import inspect
import pickle
from collections.abc import Mapping
from datetime import timedelta

import attrs
import pytest

from kuberay_core import KUBERAY, InputError, load, memory_from_json, pod_sets, questions
from kuberay_core.model import RayCluster, UnreadableError
from kuberay_core.sim import Scenario, World, events, simulate
from kuberay_core.testing import INVARIANTS, SMALL_WORLDS
from kuberay_core.wire import WATCHES
from tests import builders as b
from tests.support import SERVING, snapshot
from tests.test_api import MODULES, public
from tests.wire.exchange import exchange

CLASSES = sorted(
    {
        value
        for module in [*MODULES, "kuberay_core.sim.events"]
        for value in public(module).values()
        if inspect.isclass(value) and value.__module__.startswith("kuberay_core")
    },
    key=lambda cls: (cls.__name__, cls.__module__),
)
EXCEPTIONS = [cls for cls in CLASSES if issubclass(cls, Exception)]
# What a feature's hook is given holds a manifest to edit in place, so it does not compare, and is no value.
VALUES = [cls for cls in CLASSES if attrs.has(cls) and cls.__eq__ is not object.__eq__]


def by_name(cls):
    return cls.__name__


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("cls", VALUES, ids=by_name)
def test_each_class_of_value_is_frozen_and_hashable(cls):
    assert round_trip(cls) is cls
    assert cls.__hash__ is not None
    with pytest.raises(attrs.exceptions.FrozenError):
        object.__new__(cls).anything = 1


@pytest.mark.parametrize("cls", EXCEPTIONS, ids=by_name)
def test_each_class_of_exception_survives_pickling(cls):
    """One whose `args` are not those of its constructor would break a process pool."""
    given = list(inspect.signature(cls.__init__).parameters.values())[1:]
    required = [p for p in given if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    error = cls(
        *(p.name for p in required if p.kind is not p.KEYWORD_ONLY),
        **{p.name: p.name for p in required if p.kind is p.KEYWORD_ONLY},
    )
    copy = round_trip(error)
    assert (type(copy), copy.args, vars(copy)) == (cls, error.args, vars(error))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: load([{"data": 1}], now=b.NOW),
        lambda: memory_from_json({"version": 1, "roots": {"u": {"backoffs": 1}}}),
        lambda: snapshot([b.ray_cluster(b.group(replicas="two"))]).objects.get(RayCluster, "ml", "c"),
    ],
)
def test_an_exception_as_it_is_raised_keeps_its_message(mistake):
    with pytest.raises((InputError, UnreadableError)) as caught:
        mistake()
    copy = round_trip(caught.value)
    assert (type(copy), str(copy)) == (type(caught.value), str(caught.value))


def planned_values():
    loaded = snapshot(b.objects_with_secrets("marker"), ray=SERVING)
    passes = [exchange(loaded, reply) for reply in ((200, {}), (403, {}), (429, {}), None)]
    objects = [loaded.objects.peek(root) for root in loaded.roots]
    pods = loaded.objects.pods("ml", "legacy")
    return [loaded, objects, pods, questions(loaded), pod_sets(loaded), passes, WATCHES, KUBERAY]


def simulated_values():
    manifests = [{**root, "status": {}} for root in (b.ray_cluster(b.group()), b.ray_job(), b.ray_service())]
    world = World.start(manifests, now=b.NOW).advance(b.NOW + timedelta(seconds=20))
    faults = [(timedelta(seconds=10), events.LoseNode(index=0)), (timedelta(seconds=11), events.LagCache())]
    scenario = Scenario(objects=manifests[:1], events=faults, until=timedelta(seconds=20))
    return [world, world.snapshot, scenario, simulate(scenario), INVARIANTS, SMALL_WORLDS]


def parts(value):
    """The values within this one."""
    if attrs.has(type(value)):
        yield value
        value = [getattr(value, field.name) for field in attrs.fields(type(value)) if field.name[0] != "_"]
    if isinstance(value, Mapping):
        value = list(value.values())
    for part in value if isinstance(value, list | tuple) else ():
        yield from parts(part)


@pytest.mark.parametrize("made", [planned_values, simulated_values])
def test_values_as_they_are_made_come_back_equal_and_with_the_same_hash(made):
    samples = {}
    for value in parts(made()):
        samples.setdefault(type(value), []).append(value)
    assert len(samples) > 10
    for cls, values in samples.items():
        for value in values[:: len(values) // 5 + 1]:
            copy = round_trip(value)
            assert copy == value, cls
            assert hash(copy) == hash(value), cls
