"""The controller under test: a command that is started, killed and started again."""

import os
import threading
import time
from collections.abc import Sequence

from .._processes import NotStarted, Process, Workspace
from .._servers import LOOPBACK, Servers
from .proxy import Proxy

_IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER")
_SIGN_OF_WORK, _MOST_EXTENSION = 0.3, 4  # seconds of CPU; a factor


class Command:
    """From each start it has `longest_start` seconds to make a request, and more while it keeps computing."""

    def __init__(
        self, words: Sequence[str], workspace: Workspace, servers: Servers, proxy: Proxy, longest_start: float
    ) -> None:
        self._words, self._workspace, self._servers, self._proxy = words, workspace, servers, proxy
        self._longest_start, self._started, self._lock = longest_start, 0.0, threading.Lock()
        self._process: Process | None = None
        self._work = (0.0, 0.0, 0.0)  # when it was last sampled; its CPU time, and when that last grew
        self.running = False

    def start(self) -> None:
        """If it is not running."""
        # Run from a pod, a client would otherwise prefer that pod's own cluster.
        env = {name: value for name, value in os.environ.items() if name not in _IN_CLUSTER}
        env["NO_PROXY"] = env["no_proxy"] = (
            f"{env.get('NO_PROXY') or env.get('no_proxy', '')},{LOOPBACK}".lstrip(",")
        )
        env.setdefault("PYTHONUNBUFFERED", "1")  # or its last lines would be lost with it
        with self._lock:
            if not self.running:
                config = self._servers.write_kubeconfig("controller", self._proxy.token, self._proxy.address)
                self._process = self._workspace.start(
                    "the command", self._words, env | {"KUBECONFIG": str(config)}
                )
                self._started, self.running = time.monotonic(), True

    def kill(self) -> None:
        with self._lock:
            if self._process and self.running:
                self._workspace.stop(self._process)
                self._proxy.disown_clients()
                self.running = False

    @property
    def connected(self) -> bool:
        return self.running and self._proxy.requests > 0

    def check(self) -> None:
        """Raises `NotStarted` if it has ended by itself, or takes too long to connect."""
        with self._lock:
            if not (self._process and self.running):
                return
            if self._process.exit_code is not None and self._unserved():
                raise NotStarted(f"the command exited with code {self._process.exit_code}. {self.clues()}")
            self._process.check()
            if not self.connected and self.is_overdue(self._started):
                raise NotStarted(
                    f"the command did not connect in {time.monotonic() - self._started:.0f} s. It must use "
                    f"the server and the token of the file that KUBECONFIG names. {self.clues()}"
                )

    def is_overdue(self, since: float) -> bool:
        """One that is compiling, or is short of CPU on a busy machine, is not yet."""
        now, (sampled, used, worked) = time.monotonic(), self._work
        if self._process and now - sampled > 1:
            total = self._process.cpu_seconds()
            self._work = (now, total, now) if abs(total - used) > _SIGN_OF_WORK else (now, used, worked)
        idle = now - self._work[2] > self._longest_start / 4
        return now - since > self._longest_start * (1 if idle else _MOST_EXTENSION)

    def clues(self) -> str:
        unserved = self._unserved()
        asked = f"It asked for {', '.join(unserved)}, which no CRD serves; add those. " if unserved else ""
        return asked + (self._process.last_lines() if self._process else "")

    def _unserved(self) -> list[str]:
        """A group's own paths, and collections across namespaces, as opposed to single objects."""
        return [
            path for path in list(self._proxy.not_found) if path[:6] == "/apis/" and path.count("/") <= 4
        ][:5]
