"""`kuberay-core plan`."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby

import attrs
import click

from .._codec.strict import write
from ..engine.operator import Operator
from ..engine.wording import duration, listed
from ..explain import Diagnosis, Explanation, diagnose
from ..model import Action, CreatePod, MarkFailed, RecordEvent, Ref, Report, Requeue, Settings, Wait
from ..model._actions import target_of
from ..model._frozen import Json, timestamp
from ..model._whole import camel
from .inputs import Found, read_objects, with_file
from .options import clock, now_option, operator_option, output_option, paths_argument, settings_options
from .terminal import say, say_json

# Manifests, patches and request bodies can hold secrets, and a status can hold a job's logs.
_NEVER_SHOWN = ("manifest", "patch", "body", "status", "previous")
_MARKS = {
    "info": ("-", None),
    "warning": ("!", "yellow"),
    "invalid": ("x", "red"),
    "unsupported": ("x", "red"),
}
_MOST_WAITS = 20


@click.command(short_help="Say what would be done for each Ray resource, and why.")
@paths_argument
@now_option
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too, as for monitoring.")
@settings_options
@operator_option
@output_option
def plan(
    paths: tuple[str, ...],
    now: str | None,
    strict: bool,
    settings: Settings | None,
    operator: Operator,
    output: str,
) -> None:
    """Say what would be done for each Ray resource, why, and what it waits for.

    PATH is a file or directory of manifests or of `kubectl get -o yaml|json`; - is standard input.
    Exits 0 with a plan, 1 if a resource is invalid or unsupported, 2 if the input cannot be read.
    """
    moment, found = clock(now), read_objects(paths)
    result = diagnose([one.fields for one in found], now=moment, settings=settings, operator=operator)
    if output == "json":
        say_json(_as_json(result, found, moment))
    else:
        say(f"Clock: {timestamp(moment)} ({'--now' if now else 'this machine'})", dim=True)
        for diagnosis in result.diagnoses:
            _print(diagnosis, found[diagnosis.position], moment)
        for note in result.notes:
            say()
            say(note)
    failing = {"invalid", "unsupported", *(["warning"] if strict else [])}
    if any(finding.level in failing for diagnosis in result.diagnoses for finding in diagnosis.findings):
        raise SystemExit(1)


def _print(diagnosis: Diagnosis, source: Found, now: datetime) -> None:
    say()
    say(str(diagnosis.root), bold=True)
    say("Diagnosis", 1, bold=True)
    for finding in sorted(diagnosis.findings, key=lambda finding: finding.level == "info"):
        mark, colour = _MARKS[finding.level]
        level = f"{finding.level}: " if mark == "x" else ""
        say(f"{mark} {level}{with_file(finding, source)}", 2, fg=colour)
        for detail in _details(finding):
            say(detail, 4)
    say("Actions", 1, bold=True)
    for line in list(_action_lines(diagnosis.plan.actions)) or ["none"]:
        say(line, 2)
    waits = diagnosis.plan.waits
    if waits:
        say("Waits", 1, bold=True)
    for wait in waits[:_MOST_WAITS]:
        say(_wait_line(wait, now), 2)
    if len(waits) > _MOST_WAITS:
        say(f"and {len(waits) - _MOST_WAITS} more, which -o json lists", 2)


def _details(finding: Report) -> list[str]:
    return [*finding.details, *filter(None, [finding.remedy])]


def _action_lines(actions: Iterable[Action]) -> Iterator[str]:
    for (kind, reason), group in groupby(actions, lambda action: (type(action).__name__, action.reason)):
        yield f"{kind} {listed([_subject(action) for action in group])}".rstrip() + f": {reason}"


def _subject(action: Action) -> str:
    match action:
        case CreatePod(index=int()):
            return f"{action.name} (index {action.index})"
        case Requeue():
            return f"after {duration(action.after)}"
        case MarkFailed():
            return action.cause
        case RecordEvent():
            return action.code
    target = target_of(action)
    return "" if target == action.root else f"{target.kind} {target.name}".removeprefix("Pod ")


def _wait_line(wait: Wait, now: datetime) -> str:
    subject = "" if wait.target == wait.root else f" ({wait.target.kind} {wait.target.name})"
    since = f"; since {timestamp(wait.since)} ({duration(now - wait.since)})" if wait.since else ""
    until = f"; until {timestamp(wait.until)} (in {duration(wait.until - now)})" if wait.until else ""
    return f"{wait.awaiting}{subject}: {wait.reason}{since}{until}"


def _as_json(result: Explanation, found: list[Found], now: datetime) -> Json:
    return {
        "now": timestamp(now),
        "diagnoses": [
            _fields(finding)
            | {"message": with_file(finding, found[diagnosis.position]), "details": _details(finding)}
            for diagnosis in result.diagnoses
            for finding in diagnosis.findings
        ],
        "actions": [_action_json(action) for one in result.diagnoses for action in one.plan.actions],
        "waits": [_fields(wait) for one in result.diagnoses for wait in one.plan.waits],
        "reports": [_fields(report) for one in result.diagnoses for report in one.plan.reports],
        "notes": result.notes,
    }


def _action_json(action: Action) -> Json:
    shown = {"type": type(action).__name__, **_fields(action)}
    if isinstance(action, MarkFailed):
        shown["jobDeploymentStatus"] = write(action.status)["jobDeploymentStatus"]
    return shown


def _fields(value: attrs.AttrsInstance) -> Json:
    shown: Json = {}
    for name, item in attrs.asdict(value, recurse=False).items():
        if isinstance(item, timedelta):
            shown[camel(f"{name}_seconds")] = item.total_seconds()
        elif isinstance(item, datetime | Ref):
            shown[camel(name)] = timestamp(item) if isinstance(item, datetime) else item._asdict()
        elif name not in _NEVER_SHOWN:
            shown[camel(name)] = item
    return shown
