"""Starting, awaiting and stopping the processes of a test."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from . import isolation

T = TypeVar("T")


class Process:
    """A process in a session of its own, with its output in a file."""

    def __init__(self, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        isolation.require()
        if shutil.which(command[0]) is None:
            raise RuntimeError(f"{command[0]} is not on PATH; docs/controller.md says what the tests need")
        self.log = log
        with log.open("wb") as output:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=log.parent,
                start_new_session=True,
            )

    @property
    def exit_code(self) -> int | None:
        return self._popen.poll()

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        assert self.exit_code is None, f"{self.log} ends with code {self.exit_code}:\n{self.output[-3000:]}"

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def kill(self) -> None:
        """End the process and its descendants, since Ray's leave the group and would keep their ports."""
        family = _family(self._popen.pid) if self.exit_code is None else set()
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self._popen.wait()
        until(lambda: family.isdisjoint(_parents()), f"the processes of {self.log} to end")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def _parents() -> dict[int, int]:
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            found[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    return found


def _family(pid: int) -> set[int]:
    family, parents = {pid}, _parents()
    while children := {child for child, parent in parents.items() if parent in family} - family:
        family |= children
    return family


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
