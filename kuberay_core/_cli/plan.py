"""`kuberay-core plan`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import groupby
from typing import TypeVar

import attrs
import click

from .._codec.strict import write
from ..engine.wording import duration, listed
from ..model import Action, CreatePod, MarkFailed, Plan, RecordEvent, Ref, Report, Requeue, Snapshot, Wait
from ..model._actions import target_of
from ..model._frozen import Json, timestamp
from ..model._whole import camel
from ..ray import defaults
from .diagnosis import diagnose
from .dump import Dump, clock, files_argument
from .pod_findings import Finding
from .terminal import output_option, say, say_json

# Manifests, patches and request bodies can hold secrets, and a status can hold a job's logs.
_NEVER_SHOWN = ("manifest", "patch", "body", "status", "previous")
_MARKS = {
    "info": ("-", None),
    "warning": ("!", "yellow"),
    "invalid": ("x", "red"),
    "unsupported": ("x", "red"),
}
_MOST_WAITS = 20
_Item = TypeVar("_Item", Action, Wait, Report)


@click.command(short_help="Say what would be done for each Ray resource, and why.")
@files_argument
@click.option("--now", metavar="TIME", help="Fix the clock, as in 2030-01-01T12:00:00Z.")
@output_option
def plan(files: tuple[str, ...], now: str | None, output: str) -> None:
    """Say what would be done for each Ray resource, why, and what it waits for.

    FILE holds manifests or the output of `kubectl get -o yaml|json`; - is standard input.
    Exits 0 with a plan, 1 if a resource is invalid or unsupported, 2 if the input cannot be read.
    """
    dump = Dump(files, clock(now))
    result = defaults.plan(dump.snapshot)
    shares = _shares(result, dump.snapshot)
    diagnoses = {root: diagnose(root, share, dump) for root, share in shares.items()}
    if output == "json":
        say_json(_as_json(result, diagnoses, dump))
    else:
        say(f"Clock: {timestamp(dump.snapshot.now)} ({'--now' if now else 'this machine'})", dim=True)
        for root, share in shares.items():
            _print(root, share, diagnoses[root], dump.snapshot.now)
        for note in dump.notes():
            say()
            say(note)
    if any(report.level in ("invalid", "unsupported") for report in result.reports):
        raise SystemExit(1)


def _shares(result: Plan, snapshot: Snapshot) -> dict[Ref, Plan]:
    """Each root's part. Jobs and services come before clusters, since they are what people ask about."""
    roots = {*snapshot.roots, *(report.root for report in result.reports)}
    order = sorted(roots, key=lambda ref: (ref.namespace, ref.kind == "RayCluster", ref))
    actions, waits, reports = _by_root(result.actions), _by_root(result.waits), _by_root(result.reports)
    return {
        ref: Plan(actions=tuple(actions[ref]), waits=tuple(waits[ref]), reports=tuple(reports[ref]))
        for ref in order
    }


def _by_root(items: Iterable[_Item]) -> dict[Ref, list[_Item]]:
    found: dict[Ref, list[_Item]] = defaultdict(list)
    for item in items:
        found[item.root].append(item)
    return found


def _print(root: Ref, share: Plan, findings: list[Finding], now: datetime) -> None:
    say()
    say(str(root), bold=True)
    say("Diagnosis", 1, bold=True)
    for finding in sorted(findings, key=lambda finding: finding.level == "info"):
        mark, colour = _MARKS[finding.level]
        level = f"{finding.level}: " if mark == "x" else ""
        say(f"{mark} {level}{finding.message}", 2, fg=colour)
        for detail in finding.details:
            say(detail, 4)
    say("Actions", 1, bold=True)
    for line in list(_action_lines(share.actions)) or ["none"]:
        say(line, 2)
    if share.waits:
        say("Waits", 1, bold=True)
    for wait in share.waits[:_MOST_WAITS]:
        say(_wait_line(wait, now), 2)
    if len(share.waits) > _MOST_WAITS:
        say(f"and {len(share.waits) - _MOST_WAITS} more, which -o json lists", 2)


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


def _as_json(result: Plan, diagnoses: dict[Ref, list[Finding]], dump: Dump) -> Json:
    return {
        "now": timestamp(dump.snapshot.now),
        "diagnoses": [
            {"root": root._asdict(), **_fields(finding)}
            for root, findings in diagnoses.items()
            for finding in findings
        ],
        "actions": [_action_json(action) for action in result.actions],
        "waits": [_fields(wait) for wait in result.waits],
        "reports": [_fields(report) for report in result.reports],
        "notes": list(dump.notes()),
    }


def _action_json(action: Action) -> Json:
    shown = {"type": type(action).__name__, **_fields(action)}
    if isinstance(action, MarkFailed):
        shown["jobDeploymentStatus"] = write(action.status)["jobDeploymentStatus"]
    return shown


def _fields(value: Action | Wait | Finding | attrs.AttrsInstance) -> Json:
    shown: Json = {}
    for name, item in attrs.asdict(value, recurse=False).items():
        if isinstance(item, timedelta):
            shown[camel(f"{name}_seconds")] = item.total_seconds()
        elif isinstance(item, datetime | Ref):
            shown[camel(name)] = timestamp(item) if isinstance(item, datetime) else item._asdict()
        elif name not in _NEVER_SHOWN:
            shown[camel(name)] = item
    return shown
