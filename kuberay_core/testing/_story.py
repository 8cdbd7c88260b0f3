"""A failure, told in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence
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
_UNREMARKABLE = ("template", "headGroupSpec", "entrypoint", "serveConfigV2", "runtimeEnvYAML", "groupName")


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
    unusual = [
        f"{field.name.replace('_', ' ')} is {_value(value)}"
        for field in attrs.fields(Environment)
        if (value := getattr(scenario.environment, field.name)) != field.default and field.name != "eviction"
    ]
    unusual += [
        f"the setting {field.name} is {_value(value)}"
        for field in attrs.fields(Settings)
        if (value := getattr(scenario.settings, field.name)) != getattr(SETTINGS, field.name)
        and value != getattr(Settings(), field.name)
        and field.name != "feature_gates"
    ]
    setting = [] if scenario.start == START else [f"It is {scenario.start:%A %Y-%m-%d, %H:%M %Z}."]
    setting += [f"From the start, {', '.join(unusual)}."] if unusual else []
    return setting + [f"At {duration(at)}, {event}." for at, event in scenario.events]


def _value(value: object) -> object:
    """What is not a plain value may hold a secret."""
    if isinstance(value, timedelta):
        return duration(value)
    return value if isinstance(value, str | int | float | None) else "set"


def _last_acts(effects: Sequence[Effect], start: datetime) -> list[str]:
    acts = narrate([effect for effect in effects[-200:] if effect.actor == "controller"], start)
    return [f"  {duration(at - start):>6}  {text}" for at, _, text in acts][-_LAST_ACTS:]


def _given(objects: list[Json]) -> list[str]:
    """Of a dump, only what its user made is described."""
    few = objects if len(objects) <= _MOST_DESCRIBED else list(filter(_is_users, objects))[:_MOST_DESCRIBED]
    rest = Counter(str(obj.get("kind")) for obj in objects if obj not in few)
    counts = ", ".join(counted(count, kind) for kind, count in rest.items())
    return [f"Given {_described(obj)}." for obj in few] + [f"Given also {counts}."] * bool(rest)


def _is_users(obj: Json) -> bool:
    built_in = "." not in str(obj.get("apiVersion")).partition("/")[0].removesuffix(".k8s.io")
    return not (built_in or dig(obj, "metadata", "ownerReferences"))


def _described(manifest: Json) -> str:
    options = ", ".join(_options(manifest.get("spec") or {})) if _is_users(manifest) else ""
    namespace = dig(manifest, "metadata", "namespace")
    name = f"{manifest.get('kind')} {f'{namespace}/' if namespace else ''}{dig(manifest, 'metadata', 'name')}"
    return f"{name} ({options})" if options else name


def _options(fields: Json) -> Iterator[str]:
    for key, value in fields.items():
        if key == "workerGroupSpecs":
            for group in value or ():
                pod = dig(group, "template", "spec") or {}
                options = " and ".join(_options({**group, **pod})) or "no replicas"
                yield f"group {group.get('groupName')} with {options}"
        elif key == "containers":
            yield from (name for one in value or () for name in dig(one, "resources", "limits") or ())
        elif key in ("rayClusterSpec", "rayClusterConfig"):
            yield from _options(value or {})
        elif key not in _UNREMARKABLE:  # of a nested value only the name is given, since it may be a secret
            yield key if value is True or isinstance(value, dict | list) else f"{key} {value}"
