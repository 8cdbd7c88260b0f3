"""`kuberay-core run` as a process that holds only what `kuberay-core manifests` prints."""

import json
import os
import socket
import sys

import urllib3
import yaml
from click.testing import CliRunner

from kuberay_core._cli import main

from .control_plane import EXAMPLES
from .processes import Process, until

ENV = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (EXAMPLES.parents[1], EXAMPLES)))}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def printed(*flags):
    result = CliRunner().invoke(main, ["manifests", "--image=example.test/operator", *flags])
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all(result.stdout))


def url_of(obj):
    root = "/apis" if "/" in obj["apiVersion"] else "/api"
    scope = f"/namespaces/{obj['metadata']['namespace']}" if "namespace" in obj["metadata"] else ""
    return f"{root}/{obj['apiVersion']}{scope}/{obj['kind'].lower()}s"


class Installation:
    """The printed objects, applied. No Deployment controller runs here, so `start` plays that part."""

    def __init__(self, plane, namespace, folder, *flags):
        self.plane, self.namespace, self.folder, self.instances = plane, namespace, folder, []
        self.objects, self._earlier = printed(f"--namespace={namespace}", *flags), len(plane.audit())
        for obj in self.objects:
            if not obj["apiVersion"].startswith(("cert-manager", "admission")):
                plane.api.must("POST", url_of(obj) + "?fieldValidation=Strict", obj)
        (self.container,) = self.one("Deployment")["spec"]["template"]["spec"]["containers"]
        self.token_file, self.kubeconfig = folder / "token", folder / "kubeconfig"
        self.issue_token()
        config = json.loads(plane.controller_config.read_text())
        config["users"][0]["user"] = {"tokenFile": "token"}
        self.kubeconfig.write_text(json.dumps(config))

    def one(self, kind):
        return next(obj for obj in self.objects if obj["kind"] == kind)

    def issue_token(self):
        issued = self.plane.api.must("POST", f"{url_of(self.one('ServiceAccount'))}/kuberay-core/token", {})
        self.token_file.write_text(issued["status"]["token"] + "\n")

    def start(self, *flags):
        self.instances.append(Instance(self, *flags))
        return self.instances[-1]

    def requests(self):
        user = f"system:serviceaccount:{self.namespace}:kuberay-core"
        return [entry for entry in self.plane.audit()[self._earlier :] if entry["user"]["username"] == user]

    def writes(self):
        made = (entry for entry in self.requests() if entry["verb"] not in ("get", "list", "watch"))
        return [entry for entry in made if entry["objectRef"]["resource"] != "leases"]

    def refusals(self):
        refused = (e for e in self.requests() if e["responseStatus"]["code"] in (400, 403, 415, 422))
        messages = [entry["responseStatus"].get("message") for entry in refused]
        # Admission learns of a new CRD up to 30 s after the server has begun to serve it.
        return [message for message in messages if "cannot find RESTMapping" not in str(message)]

    def end(self):
        for instance in self.instances:
            instance.kill()
            print(instance.output[-4000:])
            assert self.token_file.read_text().strip() not in instance.output


class Instance(Process):
    def __init__(self, installation, *flags):
        self.port, self.webhook_port, container = free_port(), free_port(), installation.container
        command = [sys.executable, "-m", "kuberay_core", "run", *container.get("args", ())]
        command += [
            f"--kubeconfig={installation.kubeconfig}",
            f"--leader-election-namespace={installation.namespace}",
            f"--metrics-addr=127.0.0.1:{self.port}",
            f"--health-probe-bind-address=127.0.0.1:{self.port}",
            f"--webhook-addr=127.0.0.1:{self.webhook_port}",
            *flags,
        ]
        env = ENV | {entry["name"]: entry["value"] for entry in container.get("env", ())}
        super().__init__(command, installation.folder / f"run-{len(installation.instances)}.log", env)

    def get(self, path):
        try:
            reply = urllib3.request("GET", f"http://127.0.0.1:{self.port}{path}", retries=False, timeout=10)
        except urllib3.exceptions.HTTPError:
            return 0, ""
        return reply.status, reply.data.decode()

    def ready(self):
        until(lambda: self.get("/readyz")[0] == 200, "readiness", self.check)
        return self

    def logged(self, **fields):
        """Every line must be JSON."""
        lines = map(json.loads, self.output.split("\n")[:-1])
        return [line for line in lines if fields.items() <= line.items()]
