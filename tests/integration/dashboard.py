"""Stands in for every cluster's dashboard and Serve proxy, with the replies recorded from a real Ray."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from . import isolation


class Dashboard:
    def __init__(self, replies: Path) -> None:
        isolation.require()
        self._replies = {path.stem: json.loads(path.read_text()) for path in replies.glob("*.json")}
        self._servers: dict[int, ThreadingHTTPServer] = {}
        self.job_reply = "job-get-unknown"
        self.configs: dict[str, Any] = {}  # by host
        self.headers: set[tuple[str, str]] = set()
        self.listen(8265, 8000)

    def listen(self, *ports: int) -> None:
        dashboard = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self) -> None:
                dashboard.headers.update((name.lower(), value) for name, value in self.headers.items())
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                host = self.headers["Host"].partition(":")[0]
                reply = dashboard._replies[dashboard._choose(self.command, host, self.path, body)]
                text = reply["body"] if isinstance(reply["body"], str) else json.dumps(reply["body"])
                self.send_response(reply["status"])
                self.end_headers()
                self.wfile.write(text.encode())

            do_GET = do_POST = do_PUT = answer

            def log_message(self, *_: object) -> None:
                pass

        for port in set(ports) - self._servers.keys():
            self._servers[port] = server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()

    def _choose(self, method: str, host: str, path: str, body: Any) -> str:
        if path == "/-/healthz":
            return "proxy-healthz-ok"
        if path.startswith("/api/jobs/"):
            return self.job_reply if method == "GET" else "job-stop-running"
        if method == "PUT":
            self.configs[host] = body
            return "serve-put-ok"
        return "serve-get-running" if host in self.configs else "serve-get-empty"

    def close(self) -> None:
        for server in self._servers.values():
            server.shutdown()
            server.server_close()
