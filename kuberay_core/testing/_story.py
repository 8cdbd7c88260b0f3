"""A failure, told in plain words."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import attrs

from ..engine.wording import duration
from ..model._frozen import Json
from ..sim import Effect, Environment, Scenario
from ..sim._narration import narrate
from ._judge import Violation

_LAST_ACTS = 3
_UNREMARKABLE = ("template", "headGroupSpec", "entrypoint", "serveConfigV2", "containers", "groupName")


@attrs.frozen(kw_only=True)
class Failure:
    """`scenario` replays it. The explorer's failures have none: they need an exact order of steps."""

    invariant: str
    message: str
    story: str
    scenario: Scenario | None = None


def told(scenario: Scenario, steps: Sequence[str], effects: Sequence[Effect], violation: Violation) -> str:
    lines = [f"Broken: {violation.invariant}", ""]
    lines += [f"Given {_described(obj.thaw())}." for obj in scenario.objects]
    lines += [f"  {number}. {step}" for number, step in enumerate(steps, 1)]
    lines += [f"Then, at {duration(violation.at - scenario.start)}, {violation.message}."]
    if acts := _last_acts(effects, scenario.start):
        lines += ["", "What the controller did last:", *acts]
    return "\n".join(lines)


def timed_steps(scenario: Scenario) -> list[str]:
    unusual = [
        f"{field.name.replace('_', ' ')} is {duration(value) if hasattr(value, 'seconds') else value}"
        for field in attrs.fields(Environment)
        if (value := getattr(scenario.environment, field.name)) != field.default and field.name != "eviction"
    ]
    setting = [f"From the start, {', '.join(unusual)}."] if unusual else []
    return setting + [f"At {duration(at)}, {event}." for at, event in scenario.events]


def _last_acts(effects: Sequence[Effect], start: datetime) -> list[str]:
    acts = narrate([effect for effect in effects[-200:] if effect.actor == "controller"], start)
    return [f"  {duration(at - start):>6}  {text}" for at, _, text in acts][-_LAST_ACTS:]


def _described(manifest: Json) -> str:
    options = ", ".join(_options(manifest.get("spec", {})))
    return f"{manifest['kind']} {manifest['metadata'].get('name')}" + (f" ({options})" if options else "")


def _options(fields: Json) -> Iterator[str]:
    for key, value in fields.items():
        if key == "workerGroupSpecs":
            for group in value:
                pod = group["template"].get("spec", {})
                options = " and ".join(_options({**group, **pod})) or "no replicas"
                yield f"group {group['groupName']} with {options}"
        elif key in ("rayClusterSpec", "rayClusterConfig"):
            yield from _options(value)
        elif key not in _UNREMARKABLE:  # of a nested value only the name is given, since it may be a secret
            yield key if value is True or isinstance(value, dict | list) else f"{key} {value}"
