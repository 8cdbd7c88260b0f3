"""The controller under test: a command that is started, killed and started again."""

import os
import threading
import time
from collections.abc import Sequence

from .._processes import NotStarted, Process, Workspace
from .._servers import LOOPBACK, Servers
from .proxy import Proxy

_IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER")


class Command:
    """It has `longest_start` seconds from each start to make a request."""

    def __init__(
        self, words: Sequence[str], workspace: Workspace, servers: Servers, proxy: Proxy, longest_start: float
    ) -> None:
        self._words, self._workspace, self._servers, self._proxy = words, workspace, servers, proxy
        self._longest_start, self._started, self._lock = longest_start, 0.0, threading.Lock()
        self._process: Process | None = None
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
            if not self.connected and time.monotonic() - self._started > self._longest_start:
                raise NotStarted(
                    f"the command did not connect in {self._longest_start:.0f} s. It must use the server and "
                    f"the token of the file that KUBECONFIG names. {self.clues()}"
                )

    def clues(self) -> str:
        unserved = self._unserved()
        asked = f"It asked for {', '.join(unserved)}, which no CRD serves; add those. " if unserved else ""
        return asked + (self._process.last_lines() if self._process else "")

    def _unserved(self) -> list[str]:
        """A group's own paths, and collections across namespaces, as opposed to single objects."""
        return [
            path for path in list(self._proxy.not_found) if path[:6] == "/apis/" and path.count("/") <= 4
        ][:5]
