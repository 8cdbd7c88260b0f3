"""A program that follows the manual of a release keeps working."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = tomllib.loads(Path(__file__).with_name("manual-0.1.0.toml").read_text(encoding="utf-8"))
SLOW = ("check(careful)", "explore(SMALL_WORLDS[0])")


def run_by_todays_manual(program):
    return any(program in page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))


@pytest.mark.parametrize("page", [page for page, entry in MANUAL.items() if "programs" in entry])
def test_the_programs_of_each_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    namespace = {"__name__": "manual"}
    for number, program in enumerate(MANUAL[page]["programs"]):
        if any(call in program for call in SLOW) and run_by_todays_manual(program):
            continue
        source = tmp_path / f"block_{number}.py"  # Hypothesis reads a test's source from its file
        source.write_text(program, encoding="utf-8")
        exec(compile(program, source, "exec"), namespace)


@pytest.mark.parametrize(
    ("name", "printed"), [("simpy_scheduler", "The cluster is ready after"), ("sweep", "20 of 20 complete")]
)
def test_the_examples(name, printed, tmp_path):
    script = tmp_path / f"{name}.py"
    script.write_text(MANUAL[name]["script"], encoding="utf-8")
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, env=env)
    assert result.stdout.startswith(printed), result.stderr
