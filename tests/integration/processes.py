"""Starting, awaiting and stopping the processes of a test."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from kuberay_core.live import _processes

from . import isolation

T = TypeVar("T")


class Process(_processes.Process):
    """It starts only where loopback is all there is, and in the folder of its log."""

    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        isolation.require()
        super().__init__(log.stem, command, log, env, log.parent)

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def until(found: Callable[[], T | None], what: str, *chores: Callable[[], object], timeout: float = 120) -> T:
    """Poll until `found` gives something true, doing the chores before each look."""
    deadline = time.monotonic() + timeout
    while (began := time.monotonic()) < deadline:
        for chore in chores:
            chore()
        if value := found():
            return value
        time.sleep(max(0.1, time.monotonic() - began))  # leave the servers at least half of the time
    raise TimeoutError(f"waited {timeout} s for {what}")
