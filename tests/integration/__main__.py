"""`python -m tests.integration [pytest arguments]`: run these tests where only loopback exists."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from . import isolation

HERE = Path(__file__).resolve().parent
INSIDE = "--inside-namespaces"


def main(arguments: list[str]) -> int:
    if arguments[:1] != [INSIDE]:
        isolation.enter([sys.executable, "-m", __package__, INSIDE, *arguments])
    isolation.furnish()
    # The project's default options leave this folder out, so they are replaced.
    options = ["-o", "addopts=-ra --strict-markers", "-o", f"testpaths={HERE}"]
    pytest = subprocess.Popen([sys.executable, "-m", "pytest", *options, *arguments[1:]])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # pytest gets it too, and stops the servers
    while True:  # as process 1, this one inherits every orphan and has to reap it
        pid, status = os.wait()
        if pid == pytest.pid:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
