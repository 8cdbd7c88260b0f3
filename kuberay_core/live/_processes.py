"""Processes and a temporary folder, none of which outlasts the run."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import psutil

from ..model import InputError
from . import _reaper

_LAST_LINES, _LAST_BYTES = 15, 6000


class NotStarted(InputError):
    """The servers or the command could not be run, so nothing is known of the controller."""


class Workspace:
    """A private folder, and the processes that are started from it. Leaving it ends and removes them."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kuberay-core-"))
        self._processes: list[Process] = []
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", _reaper.__file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # out of the reach of Ctrl-C
        )

    def start(
        self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> "Process":
        log = self.folder / f"{len(self._processes)}.log"
        self._processes.append(process := Process(name, command, log, env, cwd))
        self._tell(f"+{process.pid}")
        return process

    def stop(self, process: "Process") -> None:
        process.kill()
        self._tell(f"-{process.pid}")

    def _tell(self, line: str) -> None:
        assert self._reaper.stdin
        self._reaper.stdin.write(f"{line}\n".encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reaper.communicate()  # at the end of its input it does the work, which Ctrl-C cannot cut short
        for process in self._processes:
            process.collect()


class Process:
    """A process in a session of its own, with its output in a file."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        log: Path,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name, self.log = name, log
        try:
            with log.open("wb") as output:
                self._popen = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                )
        except OSError as error:
            raise NotStarted(f"{name} does not start: {shlex.quote(command[0])}: {error.strerror}") from None
        self.pid = self._popen.pid

    @property
    def exit_code(self) -> int | None:
        return self._popen.poll()

    def cpu_seconds(self) -> float:
        """Used so far by it and its descendants."""
        try:
            family = [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]
            return sum(sum(member.cpu_times()[:4]) for member in family)
        except psutil.Error:  # one has just ended
            return 0

    def last_lines(self) -> str:
        with self.log.open("rb") as output:
            output.seek(max(output.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
            lines = output.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
        return "\n  ".join(["Its last output:", *lines]) if lines else "It printed nothing."

    def check(self) -> None:
        """Raises `NotStarted` if it has ended."""
        if (code := self.exit_code) is not None:
            how = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"
            raise NotStarted(f"{self.name} {how}. {self.last_lines()}")

    def kill(self) -> None:
        _reaper.end_family(self.pid)
        self.collect()

    def collect(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(10)
