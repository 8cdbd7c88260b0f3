"""A failure, told in plain words."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import attrs

from ..engine.wording import counted, duration
from ..model import Settings
from ..model._frozen import Json
from ..sim import Effect, Environment, Scenario
from ..sim._narration import narrate
from ..sim._world import START
from ..sim.stored import dig
from ._histories import SETTINGS
from ._judge import Violation

_LAST_ACTS, _MOST_DESCRIBED = 3, 4
_UNREMARKABLE = ("template", "headGroupSpec", "entrypoint", "serveConfigV2", "runtimeEnvYAML")
_CLUSTER_SPECS = ("rayClusterSpec", "rayClusterConfig")


@attrs.frozen(kw_only=True)
class Failure:
    """`scenario` replays it. The explorer's failures have none: they need an exact order of steps."""

    invariant: str
    message: str
    story: str
    scenario: Scenario | None = None


class CheckFailed(AssertionError):
    """An invariant does not hold. The message is the story."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return self.failure.story


def told(scenario: Scenario, steps: Sequence[str], effects: Sequence[Effect], violation: Violation) -> str:
    lines = [f"Broken: {violation.invariant}", ""]
    lines += _given([obj.thaw() for obj in scenario.objects])
    lines += [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
    lines += [f"Then, at {duration(violation.at - scenario.start)}, {violation.message}."]
    if acts := _last_acts(effects, scenario.start):
        lines += ["", "What the controller did last:", *acts]
    return "\n".join(lines)


def timed_steps(scenario: Scenario) -> list[str]:
    environment = {
        field.name: value
        for field in attrs.fields(Environment)
        if (value := getattr(scenario.environment, field.name)) != field.default and field.name != "eviction"
    }
    usual = Settings()
    settings = {
        field.name: value
        for field in attrs.fields(Settings)
        if (value := getattr(scenario.settings, field.name)) != getattr(SETTINGS, field.name)
        and value != getattr(usual, field.name)
        and field.name != "feature_gates"
    }
    gates = {
        name: on for name, on in scenario.settings.feature_gates.items() if on != usual.feature_gates[name]
    }
    lines = [] if scenario.start == START else [f"It is {scenario.start:%A %Y-%m-%d, %H:%M %Z}."]
    for opening, unusual in (
        ("The environment has", environment),
        ("The settings have", settings),
        ("The feature gates have", gates),
    ):
        lines += [f"{opening} {_fields(unusual.items())}."] * bool(unusual)
    return lines + [f"At {duration(at)}, {event}." for at, event in scenario.events]


def _fields(fields: Iterable[tuple[str, object]]) -> str:
    return ", ".join(f"{name}: {_value(value)}" for name, value in fields)


def _value(value: object) -> str:
    """As in YAML. What is not a plain value may hold a secret, and is left out."""
    if isinstance(value, timedelta):
        return duration(value)
    if isinstance(value, bool | None):
        return json.dumps(value)
    if isinstance(value, str | int | float):
        return str(value)
    return "[...]" if isinstance(value, list | tuple) else "{...}"


def _last_acts(effects: Sequence[Effect], start: datetime) -> list[str]:
    acts = narrate([effect for effect in effects[-200:] if effect.actor == "controller"], start)
    return [f"  {duration(at - start):>6}  {text}" for at, _, text in acts][-_LAST_ACTS:]


def _given(objects: list[Json]) -> list[str]:
    """Of a dump, only what its user made is described."""
    few = objects if len(objects) <= _MOST_DESCRIBED else list(filter(_is_users, objects))[:_MOST_DESCRIBED]
    rest = Counter(str(obj.get("kind")) for obj in objects if obj not in few)
    counts = ", ".join(counted(count, kind) for kind, count in rest.items())
    parts = [*map(_described, few), *[counts] * bool(rest)]
    return [f"{'And' if number else 'Given'} {part}." for number, part in enumerate(parts)]


def _is_users(obj: Json) -> bool:
    built_in = "." not in str(obj.get("apiVersion")).partition("/")[0].removesuffix(".k8s.io")
    return not (built_in or dig(obj, "metadata", "ownerReferences"))


def _described(manifest: Json) -> str:
    namespace = dig(manifest, "metadata", "namespace")
    name = f"{manifest.get('kind')} {f'{namespace}/' if namespace else ''}{dig(manifest, 'metadata', 'name')}"
    spec = _mapping(manifest.get("spec")) if _is_users(manifest) else {}
    for key in _CLUSTER_SPECS:
        spec |= {
            f"{key}.suspend" if k == "suspend" else k: v for k, v in _mapping(spec.pop(key, None)).items()
        }
    *others, last = [_group(group) for group in _mappings(spec.pop("workerGroupSpecs", None))] or [""]
    groups = f"{', '.join(others)} and {last}" if others else last
    return name + _aside(spec) + (groups and f", with {groups}")


def _group(group: Json) -> str:
    pod = _mapping(dig(group, "template", "spec"))
    for container in _mappings(pod.pop("containers", None)):
        pod |= _mapping(dig(container, "resources", "limits"))
    name, replicas = group.pop("groupName", None), group.pop("replicas", None) or 0
    return f"{counted(replicas, 'replica')} in group {name}{_aside(group | pod)}"


def _aside(fields: Json) -> str:
    shown = {key: value for key, value in fields.items() if key not in _UNREMARKABLE}
    if strategy := dig(shown, "upgradeStrategy", "type"):
        shown["upgradeStrategy"] = strategy
    return f" ({_fields(shown.items())})" if shown else ""


def _mapping(value: object) -> Json:
    """A copy. A manifest may be of any shape, since the failure may be about that."""
    return dict(value) if isinstance(value, dict) else {}


def _mappings(value: object) -> list[Json]:
    return list(map(_mapping, value)) if isinstance(value, list) else []
