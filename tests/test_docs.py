"""Every code block of the manual runs, and its tables agree with the code.

A page's blocks run in order, in one folder and one namespace. One that starts with `# name.ext` is also
saved under that name. In a `console` block, `...` stands for any lines.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from kuberay_core import Settings
from kuberay_core.model._whole import camel
from kuberay_core.model.ray import keys
from kuberay_core.sim import Environment, Scenario, events
from kuberay_core.sim._scenario import EVENTS
from tests.generated_pages import PAGES_FROM_CODE

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STAND_IN = "kubectl() { cat docs/examples/stuck-cluster.yaml; }; set -o pipefail; "


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def bash(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path}
    return subprocess.run(["bash", "-c", STAND_IN + command], capture_output=True, text=True, env=env)


def run_console(block):
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
        pattern = "(?:.*\n)*".join(map(re.escape, re.split(r"(?m)^\.\.\.\n", shown)))
        result = bash(command)
        assert re.fullmatch(pattern, result.stdout), f"{command} printed:\n{result.stdout}{result.stderr}"
        assert not result.stderr


def run_shell(block):
    """What installs packages cannot run inside the suite, so `.ci/run` must run it."""
    ci = (ROOT / ".ci" / "run").read_text(encoding="utf-8")
    for command in block.splitlines():
        if command.startswith("nox "):
            assert re.search(rf"(?m)^session -s .*\b{command.removeprefix('nox -s ')}\b", ci)
        elif command.startswith("python -m venv"):
            assert "grep '^python -m venv' README.md" in ci
        else:
            assert bash(command).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    namespace, text = {"__name__": "manual"}, page.read_text(encoding="utf-8")
    for number, (language, block) in enumerate(re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", text)):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
        match language:
            case "python":
                source = tmp_path / f"block_{number}.py"  # Hypothesis reads a test's source from its file
                source.write_text(block, encoding="utf-8")
                exec(compile(block, source, "exec"), namespace)
            case "console":
                run_console(block)
            case "sh":
                run_shell(block)
            case "yaml":
                assert re.search(rf"(?m)^\$ .* {named[1]}", text), "no command reads this file"
            case _:
                assert language == "mermaid"  # tests/ray/test_diagrams.py checks the state diagrams


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("name", PAGES_FROM_CODE)
def test_a_generated_page_is_current(name):
    assert text_of(name) == PAGES_FROM_CODE[name](), "run `python -m tests.generated_pages`"


def test_each_event_is_given_with_its_fields():
    rows = text_of("simulator.md").splitlines()
    for name, event in EVENTS.items():
        (row,) = [row for row in rows if row.startswith("|") and f"`{name}`" in row.split("|")[1]]
        own = {camel(field.name) for field in attrs.fields(event) if not field.inherited}
        assert set(re.findall(r"`(\w+)`", row.split("|")[2])) == own
        assert issubclass(event, events.Event)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("api.md", list(attrs.fields_dict(Settings))),
        ("simulator.md", list(map(camel, attrs.fields_dict(Environment)))),
        ("formats.md", list(attrs.fields_dict(Scenario))),
        ("formats.md", [key for key in vars(keys).values() if re.fullmatch("kuberay-core/.+", str(key))]),
    ],
)
def test_no_field_or_annotation_is_left_out(page, names):
    assert [name for name in names if f"`{name}`" not in text_of(page)] == []
