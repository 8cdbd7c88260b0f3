"""etcd and the API server, with KubeRay's CRDs and the example RBAC."""

import contextlib
import json
import os
import signal
from pathlib import Path

import yaml

from kuberay_core import KUBERAY
from kuberay_core.live._processes import Workspace
from kuberay_core.live._servers import Servers

from . import isolation
from .api import Api, Json, collection
from .processes import Process, until

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "examples"
_FLAGS = [
    "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    "--shutdown-watch-termination-grace-period=1s",
    "--shutdown-send-retry-after",
    "--audit-policy-file=audit-policy.json",
    "--audit-log-path=audit.log",
]
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


def documents(path: Path) -> list[Json]:
    return [document for document in yaml.load_all(path.read_text(), yaml.CSafeLoader) if document]


class ControlPlane:
    def __init__(self, crds: Path, stack: contextlib.ExitStack) -> None:
        isolation.require()
        workspace = stack.enter_context(Workspace())
        self._folder = workspace.folder
        (self._folder / "audit-policy.json").write_text(json.dumps(_AUDIT_POLICY))
        self._servers = servers = Servers(workspace, _FLAGS)
        self.address, self.api = servers.address, Api(servers.address, servers.token, servers.authority)
        self.authority = servers.authority
        definitions = [crd for path in sorted(crds.glob("*.yaml")) for crd in documents(path)]
        servers.await_ready()
        servers.install(definitions)
        for obj in documents(EXAMPLES / "rbac.yaml"):
            self.api.create(obj)
        account = "/api/v1/namespaces/kuberay-core/serviceaccounts/controller"
        issued = self.api.must("POST", f"{account}/token", {"spec": {}})
        self.controller_token: str = issued["status"]["token"]
        self.controller_config = self._kubeconfig("controller", self.controller_token)
        self.admin_config = self._kubeconfig("admin", servers.token)

    def _kubeconfig(self, user: str, token: str) -> Path:
        return self._servers.write_kubeconfig(user, token)

    def restart_server(self) -> None:
        """The new server has no record of earlier events, so a watch that resumes gets 410."""
        old = self._servers.api_server
        os.kill(old.pid, signal.SIGTERM)
        until(lambda: old.exit_code is not None, "the API server to stop")
        self._servers.start_api_server()
        self._servers.await_ready()
        self._servers.await_served([collection(kind) for kind in KUBERAY.by_root])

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
