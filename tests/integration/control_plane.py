"""etcd and the API server, with KubeRay's CRDs and the example RBAC."""

import contextlib
import json
import secrets
import signal
import subprocess
from pathlib import Path

import urllib3
import yaml

from .api import Api, Json, collection, holds
from .processes import Process, until

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"
ADDRESS = "https://127.0.0.1:16443"
_ETCD, _PEER = "http://127.0.0.1:12379", "http://127.0.0.1:12380"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "users": ["system:serviceaccount:kuberay-core:controller"]}],
}


def documents(path: Path) -> list[Json]:
    return [document for document in yaml.load_all(path.read_text(), yaml.CSafeLoader) if document]


class ControlPlane:
    def __init__(self, folder: Path, crds: Path, stack: contextlib.ExitStack) -> None:
        self._folder, self._stack, self._token = folder, stack, secrets.token_hex()
        self._authority = folder / "certs" / "apiserver.crt"
        self.api = Api(ADDRESS, self._token, self._authority)
        subprocess.run(
            ["openssl", "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True
        )
        (folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        (folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        etcd = [
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={_ETCD}",
            f"--advertise-client-urls={_ETCD}",
            f"--listen-peer-urls={_PEER}",
            f"--initial-advertise-peer-urls={_PEER}",
            f"--initial-cluster=default={_PEER}",
        ]
        stack.enter_context(Process(etcd, folder / "etcd.log"))
        self._start_server()
        self._install(crds)
        account = "/api/v1/namespaces/kuberay-core/serviceaccounts/controller"
        self.controller_token: str = self.api.must("POST", f"{account}/token", {"spec": {}})["status"][
            "token"
        ]
        self.controller_config = self._kubeconfig("controller", self.controller_token)
        self.admin_config = self._kubeconfig("admin", self._token)

    def _start_server(self) -> None:
        command = [
            "kube-apiserver",
            f"--etcd-servers={_ETCD}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--secure-port=16443",
            "--cert-dir=certs",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--shutdown-watch-termination-grace-period=1s",
            "--shutdown-send-retry-after",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
        ]
        self._server = self._stack.enter_context(Process(command, self._folder / "apiserver.log"))
        until(self._ready, "the API server", self._server.check)

    def _ready(self) -> bool:
        try:
            return self._authority.exists() and self.api.request("GET", "/readyz")[0] == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _install(self, crds: Path) -> None:
        definitions = [
            self.api.create(crd) for path in sorted(crds.glob("*.yaml")) for crd in documents(path)
        ]
        for obj in documents(EXAMPLES / "rbac.yaml"):
            self.api.create(obj)
        until(lambda: all(holds(self.api.fresh(crd), "Established") for crd in definitions), "the CRDs")
        self._await_custom_resources()

    def _await_custom_resources(self) -> None:
        urls = [collection(kind) for kind in ("RayCluster", "RayJob", "RayService", "RayCronJob")]
        until(lambda: all(self.api.request("GET", url)[0] == 200 for url in urls), "Ray's kinds to be served")

    def _kubeconfig(self, user: str, token: str) -> Path:
        cluster = {"server": ADDRESS, "certificate-authority": str(self._authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        path = self._folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def restart_server(self) -> None:
        """The new server has no record of earlier events, so a watch that resumes gets 410."""
        self._server.signal(signal.SIGTERM)
        until(lambda: self._server.exit_code is not None, "the API server to stop")
        self._start_server()
        self._await_custom_resources()

    def controller_manager(self) -> Process:
        """Kubernetes' own garbage collector and Job controller."""
        command = [
            "kube-controller-manager",
            f"--kubeconfig={self.admin_config}",
            "--controllers=garbage-collector-controller,job-controller",
            "--leader-elect=false",
            "--secure-port=0",
            "--bind-address=127.0.0.1",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        return Process(command, self._folder / "controller-manager.log")

    def audit(self) -> list[Json]:
        """The server's own record of every request that the controller's account has made."""
        lines = (self._folder / "audit.log").read_text().split("\n")
        return [json.loads(line) for line in lines[:-1]]  # the last may be half written
