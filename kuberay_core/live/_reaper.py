"""Run as a script, it outlives its parent by a moment, to clear up even after SIGKILL.

Its argument is a folder. Each line of its input is a process group that has begun (`+N`) or ended (`-N`).
"""

import contextlib
import os
import shutil
import signal
import sys
import time

import psutil


def end_family(group: int) -> None:
    """Kill a process group and its descendants that have left it, and wait until their ports are free."""
    family: list[psutil.Process] = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(pid) == group:
                family += [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
    deadline = time.monotonic() + 10
    while any(map(_runs, family)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _runs(process: psutil.Process) -> bool:
    try:  # the first thread turns zombie while the others still hold the sockets
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for left in groups:
        end_family(left)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
