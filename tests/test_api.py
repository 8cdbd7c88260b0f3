"""docs/api.md describes the public API."""

import importlib
import re
from pathlib import Path

import pytest

DOC = Path(__file__).resolve().parents[1] / "docs" / "api.md"
MODULES = [
    "kuberay_core",
    *(f"kuberay_core.{n}" for n in ("kinds", "model", "wire", "sim", "explain", "testing")),
]
MODULES += ["kuberay_core.live", "kuberay_core.testing.strategies", "kuberay_core.testing.stateful"]


def public(module_name):
    module = importlib.import_module(module_name)
    names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
    return {name: getattr(module, name) for name in sorted(names)}


@pytest.mark.parametrize("module", MODULES)
def test_the_manual_describes_each_name_and_no_other(module):
    section = DOC.read_text(encoding="utf-8").split(f"\n## {module}\n")[1].split("\n## ")[0]
    listed = {
        name for cell in re.findall(r"(?m)^\|(.*?)\|", section) for name in re.findall(r"`(\w+)`", cell)
    }
    repeated = public("kuberay_core").keys() if module == "kuberay_core.model" else set()
    assert listed == public(module).keys() - repeated
