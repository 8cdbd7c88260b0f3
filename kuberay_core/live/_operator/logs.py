"""Structured logs. They hold plans' own words, which are free of secrets, and never a request or a reply."""

import json
import logging
import traceback
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from ...model import Action, InputError, Problem, RecordEvent, Requeue
from ...model._actions import target_of
from ...wire import Passed
from .options import Options

_LOG = logging.getLogger("kuberay_core")
_MOST_ENTRIES, _MOST_REMEMBERED = 20, 4096
_REPORTED: dict[int, bool] = {}  # the least recent first
_FILE_BYTES, _FILES = 500 << 20, 10


class _Format(logging.Formatter):
    def __init__(self, encoder: str) -> None:
        super().__init__()
        self._console = encoder == "console"

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, fields = record.levelname.lower(), getattr(record, "fields", {})
        if self._console:
            return f"{time}\t{level}\t{json.dumps(record.msg)[1:-1]}\t{json.dumps(fields)}"
        return json.dumps({"ts": time, "level": level, "msg": record.msg, **fields})


def set_up(options: Options) -> None:
    fields = options.configuration.fields
    handlers: list[tuple[logging.Handler, str]] = [(logging.StreamHandler(), fields.log_stdout_encoder)]
    if fields.log_file:
        from logging.handlers import RotatingFileHandler

        try:
            file = RotatingFileHandler(fields.log_file, maxBytes=_FILE_BYTES, backupCount=_FILES)
        except OSError as error:
            raise InputError(f"--log-file-path: cannot write {fields.log_file}: {error.strerror}") from None
        handlers.append((file, fields.log_file_encoder))
    for handler, encoder in handlers:
        handler.setFormatter(_Format(encoder))
        _LOG.addHandler(handler)
    _LOG.setLevel(logging.DEBUG if options.debug else logging.ERROR if options.quiet else logging.INFO)
    _LOG.propagate = False
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL + 1)  # it quotes the requests that it refuses


def say(message: str, level: int = logging.INFO, **fields: Any) -> None:
    if _LOG.isEnabledFor(level):
        extra = {"fields": {name: value for name, value in fields.items() if value}}
        _LOG.handle(_LOG.makeRecord(_LOG.name, level, "", 0, message, (), None, extra=extra))


def problem(found: Problem) -> None:
    level = logging.INFO if found.level == "info" else logging.ERROR
    say(found.message, level, code=found.code, remedy=found.remedy)


def failure(message: str, error: BaseException, **fields: Any) -> None:
    """Without the exception's own text, which can quote a spec."""
    frames = traceback.walk_tb(error.__traceback__)
    stack = [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames]
    say(message, logging.ERROR, error=type(error).__name__, stack=stack[-_MOST_ENTRIES:], **fields)


def _is_new(digest: int) -> bool:
    new = _REPORTED.pop(digest, True)
    _REPORTED[digest] = False
    if len(_REPORTED) > _MOST_REMEMBERED:
        del _REPORTED[next(iter(_REPORTED))]
    return new


def passed(done: Passed, dry_run: bool) -> None:
    """A pass that did nothing, and has no new report, shows only at the level debug."""
    plan, results = done.outcome.plan, done.outcome.results
    if done.error:
        failure("the planner raised", done.error, root=str(done.root), woke=str(done.cause))
        return
    steps = [(result.action, result.state, result.message) for result in results]
    if dry_run:
        steps = [(action, "done", "") for action in plan.actions if not isinstance(action, Requeue)]
    news = [report for report in plan.reports if _is_new(hash((report.root, report.code, report.message)))]
    level = logging.INFO if steps or news else logging.DEBUG
    if not _LOG.isEnabledFor(level):
        return
    counts, examples = Counter[tuple[str, ...]](), dict[tuple[str, ...], tuple[Action, str]]()
    for action, state, message in steps:
        key = type(action).__name__, action.code if isinstance(action, RecordEvent) else action.step, state
        counts[key] += 1
        examples.setdefault(key, (action, message))
    entries = [
        {
            "type": key[0],
            "target": str(target_of(action)),
            "reason": action.reason,
            **({"count": counts[key]} if counts[key] > 1 else {}),
            **({} if dry_run else {"result": f"{key[2]} {message}".strip()}),
        }
        for key, (action, message) in list(examples.items())[:_MOST_ENTRIES]
    ]
    say(
        "pass",
        logging.WARNING if any(result.state in ("refused", "unknown") for result in results) else level,
        root=str(done.root),
        woke=str(done.cause),
        seconds=round(done.took.total_seconds(), 3),
        **{"would" if dry_run else "did": entries},
        waits=list(dict.fromkeys(wait.reason for wait in plan.waits))[:_MOST_ENTRIES],
        reports=[f"{report.code}: {report}" for report in plan.reports[:_MOST_ENTRIES]],
    )
