"""What Kubernetes clients hand over, as stand-ins of their shapes.

The shapes are those of kubernetes 37, kubernetes_asyncio 37, kopf 1.45 and lightkube 1.0.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta, timezone
from types import MappingProxyType
from typing import Any

import pytest

from kuberay_core import DeletePod, InputError, load, plan
from kuberay_core.wire import apply_event, apply_list

from .builders import NOW, Json, group, ray_cluster, with_head, worker

CLUSTER = ray_cluster(group(replicas=1))
PODS = [worker(CLUSTER, 0), worker(CLUSTER, 1), worker(CLUSTER, 2, deleted=-600)]
OBJECTS = [*with_head(CLUSTER), *PODS]
HOW_TO_CONVERT = "snake_case.*sanitize_for_serialization"


class View(Mapping[str, Any]):
    """Like kopf's Body: a Mapping that is no dict."""

    def __init__(self, source: Json) -> None:
        self._source = source

    def __getitem__(self, key: str) -> Any:
        return self._source[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._source)

    def __len__(self) -> int:
        return len(self._source)


class Generic(dict[str, Any]):
    """Like lightkube's generic resources: a subclass of dict."""


class V1Pod:
    """Like a client's typed object: no mapping at all."""


def rebuilt(value: Any, mapping: Callable[[Json], Any]) -> Any:
    if isinstance(value, dict):
        return mapping({key: rebuilt(item, mapping) for key, item in value.items()})
    return [rebuilt(item, mapping) for item in value] if isinstance(value, list) else value


def without_kind(obj: Json) -> Json:
    return {key: value for key, value in obj.items() if key not in ("kind", "apiVersion")}


def to_dict(obj: Json) -> Json:
    """As the official clients' method does: snake_case keys, and None for what is unset."""

    def snake(fields: Json) -> Json:
        return {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in fields.items()}

    return {"api_version": None, "kind": None, **rebuilt(obj, snake)}


@pytest.mark.parametrize("mapping", [View, Generic, MappingProxyType])
def test_any_mapping_is_read_like_a_dict(mapping: Callable[[Json], Any]) -> None:
    """A client's own mapping type, at any depth, gives the same snapshot and so the same plan."""
    snapshot = load(rebuilt(OBJECTS, mapping), now=NOW)
    assert snapshot == load(OBJECTS, now=NOW)
    assert [action.name for action in plan(snapshot).actions if isinstance(action, DeletePod)] == ["c-g-1"]


def test_list_items_take_their_kind_from_their_list_and_are_never_guessed_at() -> None:
    """The API server leaves it out of them, and another's object can have the same fields as ours."""
    items, wanted = [without_kind(pod) for pod in PODS], load(PODS, now=NOW)
    assert load([{"apiVersion": "v1", "kind": "PodList", "items": items}], now=NOW) == wanted
    assert apply_list(load([], now=NOW), "Pod", map(View, items))[0] == wanted
    with pytest.raises(InputError, match=r"objects\[0\]: kind: is missing.*apply_list"):
        load(items, now=NOW)


@pytest.mark.parametrize("spell", [lambda moment: moment, datetime.isoformat], ids=["datetime", "offset"])
def test_timestamps_may_be_datetimes_in_any_zone(spell: Callable[[datetime], object]) -> None:
    """Clients parse times, and `sanitize_for_serialization` writes them back with an offset."""
    zone = timezone(timedelta(hours=-7))

    def with_times(fields: Json) -> Json:
        times = {key: value for key, value in fields.items() if key.endswith(("Timestamp", "Time"))}
        return fields | {
            key: spell(datetime.fromisoformat(text).astimezone(zone)) for key, text in times.items()
        }

    objects = rebuilt(OBJECTS, with_times)
    assert objects != OBJECTS
    assert load(objects, now=NOW) == load(OBJECTS, now=NOW)


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (to_dict(PODS[2]), HOW_TO_CONVERT),
        (to_dict(without_kind(PODS[2])), HOW_TO_CONVERT),
        (V1Pod(), "as a mapping, got a V1Pod"),
    ],
    ids=["snake_case", "snake_case list item", "typed object"],
)
def test_what_is_not_api_json_is_refused_at_every_door(obj: Any, message: str) -> None:
    """Read as it is, a snake_case pod would lose its deletion timestamp and its owner without a word."""
    empty = load([], now=NOW)
    with pytest.raises(InputError, match=message):
        load([obj], now=NOW)
    with pytest.raises(InputError, match=message):
        load([{"api_version": "v1", "kind": "PodList", "items": [obj]}], now=NOW)
    with pytest.raises(InputError, match=message):
        apply_list(empty, "Pod", [obj])
    with pytest.raises(InputError, match=message):
        apply_event(empty, "ADDED", obj)
