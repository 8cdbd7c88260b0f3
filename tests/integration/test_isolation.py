"""The guard that keeps the servers off a real network."""

from pathlib import Path

import pytest

from . import isolation
from .processes import Process


def test_nothing_starts_where_another_interface_is_up(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    """Plain `pytest tests/integration` gets an error that names the right command."""
    monkeypatch.setattr(isolation, "interfaces_up", lambda: ["lo", "eth0"])
    with pytest.raises(RuntimeError, match=r"python -m tests\.integration"):
        Process(["true"], tmp_path / "log")
    assert not (tmp_path / "log").exists()
