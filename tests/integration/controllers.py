"""An example controller as a process, under the account of rbac.yaml."""

import os
import re
import sys
from pathlib import Path

from .api import Json
from .control_plane import EXAMPLES, ControlPlane
from .processes import Process


class Controller:
    def __init__(self, script: str, plane: ControlPlane, folder: Path) -> None:
        self._script, self._plane, self._folder = script, plane, folder
        self._earlier_requests = len(plane.audit())
        self._runs: list[Process] = []

    def start(self) -> None:
        env = {**os.environ, "KUBECONFIG": str(self._plane.controller_config), "LOG_LEVEL": "DEBUG"}
        env["PYTHONPATH"] = str(EXAMPLES.parents[1])  # this checkout's library, whatever is installed
        log = self._folder / f"controller-{len(self._runs)}.log"
        self._runs.append(Process([sys.executable, str(EXAMPLES / self._script)], log, env))

    @property
    def process(self) -> Process:
        return self._runs[-1]

    @property
    def output(self) -> str:
        return "".join(run.output for run in self._runs)

    def check(self) -> None:
        self.process.check()

    def passes(self) -> list[str]:
        """The root of each pass so far, as `Kind namespace/name`."""
        return re.findall(r"DEBUG (.*): planned\n", self.output)

    def _requests(self) -> list[Json]:
        return self._plane.audit()[self._earlier_requests :]

    def reads(self) -> list[str]:
        return [_line(entry) for entry in self._requests() if entry["verb"] in ("get", "list")]

    def writes(self) -> list[str]:
        return [_line(entry) for entry in self._requests() if entry["verb"] not in ("get", "list", "watch")]

    def refusals(self) -> list[str]:
        """Requests that were invalid or forbidden. A cache that lags explains 404 and 409."""
        return [
            _line(entry)
            for entry in self._requests()
            if entry["responseStatus"]["code"] in (400, 401, 403, 405, 413, 415, 422)
        ]


def _line(entry: Json) -> str:
    status = entry["responseStatus"]
    return f"{entry['verb']} {entry['requestURI']}: {status['code']} {status.get('message', '')}"
