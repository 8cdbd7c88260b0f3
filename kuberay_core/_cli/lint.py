"""`kuberay-core lint`."""

from collections.abc import Iterator
from typing import NamedTuple

import click

from .._codec.spelling import suggestion
from .._codec.yaml_text import Aliased, TextError
from ..engine.operator import Operator
from ..engine.wording import counted
from ..explain._codes import STAGES, Code
from ..explain._source import Source
from ..explain._streams import has_kind
from ..explain._validate import EVERY_GATE, root_kind, validate
from ..model import InputError, Problem, Settings
from .files import File, display_name, files_in, read_file
from .inputs import Found, objects_in
from .options import operator_option, paths_argument, settings_with
from .terminal import printable, say, say_json


class Finding(NamedTuple):
    file: str
    line: int
    problem: Problem

    @property
    def level(self) -> str:
        return "warning" if self.problem.level == "warning" else "error"

    @property
    def words(self) -> str:
        return "; ".join(filter(None, (str(self.problem), self.problem.remedy)))


@click.command(short_help="Say whether manifests will work.")
@paths_argument
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@click.option("--ignore", multiple=True, metavar="CODE", help="Switch a code off. It can be repeated.")
@settings_with(EVERY_GATE)
@operator_option
@click.option(
    "-o", "--output", type=click.Choice(["text", "json", "github"]), default="text", help="How to print."
)
def lint(
    paths: tuple[str, ...],
    strict: bool,
    ignore: tuple[str, ...],
    settings: Settings | None,
    operator: Operator,
    output: str,
) -> None:
    """Find what the API server or the operator would refuse, and what would start and not work.

    PATH is a file or directory of manifests; - is standard input. Other kinds are passed over.
    Exits 0, 1 on an error, 2 if a file cannot be read.
    """
    ignored = _codes(ignore)
    findings: list[Finding] = []
    resources, empty = 0, True
    for path in files_in(paths):
        try:
            file = read_file(path, Aliased())
            for of_one in _checked(file, settings, operator):
                findings += of_one
                resources += 1
            empty &= not file.text.strip()  # a chart may render only comments; one that fails, nothing
        except TextError as error:
            findings.append(
                Finding(display_name(path), error.line or 1, Code.UNREADABLE_FILE.at("", error.cause))
            )
            empty = False
    if empty:
        raise InputError(f"{', '.join(map(display_name, paths))}: is empty, so it holds no Ray resource")
    findings = [finding for finding in findings if finding.problem.code not in ignored]
    _print(findings, resources, output)
    if any(finding.problem.code == Code.UNREADABLE_FILE for finding in findings):
        raise SystemExit(2)
    if any(strict or finding.level == "error" for finding in findings):
        raise SystemExit(1)


def _codes(given: tuple[str, ...]) -> set[str]:
    """A feature may have codes of its own, so only one that resembles ours is taken for a slip."""
    codes = {code.strip() for some in given for code in some.split(",")}
    for code in sorted(codes - STAGES.keys()):
        if meant := suggestion(code, list(STAGES)):
            raise InputError(f"--ignore: {code} is not a code; did you mean {meant}?")
    return codes


def _checked(file: File, settings: Settings | None, operator: Operator) -> Iterator[list[Finding]]:
    """The findings of each resource, in the order of their lines."""
    source = Source(file.text, [line for line, _ in file.documents])
    # What has only an `apiVersion` may be ours, and have lost its `kind`.
    kindless = [
        (n, v) for n, v in file.documents if isinstance(v, dict) and "apiVersion" in v and not has_kind(v)
    ]
    for one in [*objects_in(file, only_objects=False), *(Found(v, file.name, n, "") for n, v in kindless)]:
        problems: list[Problem] = [*validate(one.fields, settings=settings, operator=operator)]
        if problems or root_kind(one.fields, operator):
            problems += source.repeated_keys(one.line, one.path)
            places = (source.line(one.line, p.under(one.path).path.lstrip(".")) for p in problems)
            found = [Finding(file.name, line, p) for line, p in zip(places, problems, strict=True)]
            yield sorted(found, key=lambda finding: finding.line)


def _print(findings: list[Finding], resources: int, output: str) -> None:
    if output == "json":
        say_json({"findings": [_as_json(finding) for finding in findings]})
        return
    for finding in findings:
        if output == "github":
            click.echo(_annotation(finding))
        else:
            colour = "red" if finding.level == "error" else "yellow"
            say(
                f"{finding.file}:{finding.line}: {finding.level}: {finding.words} [{finding.problem.code}]",
                fg=colour,
            )
    errors = sum(finding.level == "error" for finding in findings)
    tally = f"{counted(errors, 'error')} and {counted(len(findings) - errors, 'warning')}"
    say(f"Checked {counted(resources, 'resource')}: {tally}.", bold=True)


def _as_json(finding: Finding) -> dict[str, object]:
    fields = {key: getattr(finding.problem, key) for key in ("code", "message", "path", "remedy")}
    return {
        "level": finding.level,
        **fields,
        "message": finding.words,
        "file": finding.file,
        "line": finding.line,
    }


def _annotation(finding: Finding) -> str:
    """A workflow command of GitHub Actions, in which a user's text must stay text."""

    def escaped(text: str, special: str = "%") -> str:
        return "".join(f"%{ord(c):02X}" if c in special else c for c in printable(text))

    where = f"file={escaped(finding.file, '%:,')},line={finding.line}"
    return f"::{finding.level} {where},title={escaped(finding.problem.code, '%:,')}::{escaped(finding.words)}"
