import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from kuberay_core._cli import main

ROOT = Path(__file__).parents[2]
STUCK = ROOT / "docs" / "examples" / "stuck-cluster.yaml"
NOON = "2030-01-01T12:00:00Z"


@pytest.fixture
def cli():
    """Runs the command. `given` goes to standard input; anything but text or bytes, as JSON."""

    def run(*arguments, given=None):
        text = given if given is None or isinstance(given, str | bytes) else json.dumps(given)
        return CliRunner().invoke(main, list(map(str, arguments)), input=text, catch_exceptions=False)

    return run
