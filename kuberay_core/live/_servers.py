"""A real etcd and kube-apiserver on loopback, which only the holder of this run's secrets can use."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import trustme
import urllib3

from ..model._frozen import Json
from ._processes import NotStarted, Process, Workspace

LOOPBACK = "127.0.0.1"
_LONGEST_START = 120  # seconds
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_HOW_TO_INSTALL = """Install them in one of these ways:
  micromamba install -c conda-forge etcd kubernetes-server    (or conda, or pixi)
  export KUBEBUILDER_ASSETS=$(setup-envtest use -p path)"""


def find_servers() -> tuple[str, str]:
    """etcd and kube-apiserver, found as envtest finds them."""
    path = os.pathsep.join(filter(None, map(os.environ.get, ("KUBEBUILDER_ASSETS", "PATH"))))
    found = {name: shutil.which(name, path=path) for name in ("etcd", "kube-apiserver")}
    if missing := [name for name, program in found.items() if not program]:
        raise NotStarted(
            f"cannot find {' or '.join(missing)} in KUBEBUILDER_ASSETS or on PATH. {_HOW_TO_INSTALL}"
        )
    etcd, server = (os.path.abspath(program or "") for program in found.values())
    return etcd, server


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [
            held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)
        ]


class Servers:
    """Making one starts them, and `await_ready` waits. `flags` are more for the API server."""

    def __init__(self, workspace: Workspace, flags: Sequence[str] = ()) -> None:
        etcd, self._program = find_servers()
        self._workspace, self._flags, self.token = workspace, flags, secrets.token_hex()
        folder, authority = workspace.folder, trustme.CA()
        # One certificate serves every end of every connection. Its key also signs service accounts' tokens.
        issued = authority.issue_cert(LOOPBACK, "localhost")
        self.authority, self.certificate, self.key = folder / "ca.crt", folder / "tls.crt", folder / "tls.key"
        authority.cert_pem.write_to_path(self.authority)
        issued.cert_chain_pems[0].write_to_path(self.certificate)
        issued.private_key_pem.write_to_path(self.key)
        (folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        store_port, peer_port, self._port = _free_ports(3)
        self.store, peer, self.address = (
            f"https://{LOOPBACK}:{port}" for port in (store_port, peer_port, self._port)
        )
        self.pool = urllib3.HTTPSConnectionPool(
            LOOPBACK, self._port, ca_certs=str(self.authority), retries=False, timeout=90, maxsize=32
        )
        tls = ("cert-file=tls.crt", "key-file=tls.key", "trusted-ca-file=ca.crt", "client-cert-auth")
        self._etcd = self._start(
            etcd,
            "--data-dir=etcd",
            f"--listen-client-urls={self.store}",
            f"--advertise-client-urls={self.store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",  # milliseconds, which even a lone member waits before it leads
            *(f"--{side}{option}" for side in ("", "peer-") for option in tls),
        )
        self.start_api_server()

    def _start(self, program: str, *flags: str) -> Process:
        env = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
        env["ETCD_UNSAFE_NO_FSYNC"] = "true"  # the data is thrown away; an etcd too old for this ignores it
        return self._workspace.start(Path(program).name, [program, *flags], env, self._workspace.folder)

    def start_api_server(self) -> None:
        self.api_server = self._start(
            self._program,
            f"--etcd-servers={self.store}",
            "--etcd-cafile=ca.crt",
            "--etcd-certfile=tls.crt",
            "--etcd-keyfile=tls.key",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self._port}",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            f"--service-account-issuer=https://{LOOPBACK}",
            "--service-account-key-file=tls.key",
            "--service-account-signing-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",  # nothing makes a namespace's default account
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            *self._flags,
        )

    def check(self) -> None:
        """Raises `NotStarted` if either has ended."""
        self._etcd.check()
        self.api_server.check()

    def request(self, method: str, path: str, body: Any = None) -> tuple[int, Any]:
        """With every permission. A PATCH is a merge patch."""
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content}
        reply = self.pool.request(method, path, headers=headers, json=body)
        return reply.status, reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data

    def await_ready(self) -> None:
        self._await("the API server is not ready", lambda: self.request("GET", "/readyz")[0] == 200)

    def install(self, definitions: Iterable[Json]) -> None:
        """Create CustomResourceDefinitions, and wait until their kinds are served."""
        paths = []
        for definition in definitions:
            code, reply = self.request("POST", _DEFINITIONS, definition)
            if code >= 300:
                name = definition.get("metadata", {}).get("name")
                raise NotStarted(f"the API server refuses the CRD {name}: {reply['message']}")
            spec = reply["spec"]
            served = [version["name"] for version in spec["versions"] if version["served"]]
            paths += [f"/apis/{spec['group']}/{version}/{spec['names']['plural']}" for version in served[:1]]
        self.await_served(paths)

    def await_served(self, paths: Sequence[str]) -> None:
        self._await("the CRDs are not served", lambda: all(self.request("GET", p)[0] == 200 for p in paths))

    def _await(self, complaint: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _LONGEST_START
        while time.monotonic() < deadline:
            self.check()
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                if done():
                    return
            time.sleep(0.1)
        raise NotStarted(f"{complaint} after {_LONGEST_START} s. {self.api_server.last_lines()}")

    def write_kubeconfig(self, name: str, token: str, address: str = "") -> Path:
        """By default, one that leads straight to the API server."""
        cluster = {"server": address or self.address, "certificate-authority": str(self.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "check", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "check", "context": {"cluster": "check", "user": name}}],
            "current-context": "check",
        }
        path = self._workspace.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path
