"""Ray 2.61 starts from the generated head, and is locked unless the spec says otherwise."""

import base64
import tempfile
from pathlib import Path

import pytest
import urllib3

from . import containers
from .api import Api, dig
from .controllers import Controller
from .processes import until
from .resources import cluster_spec, resource

DASHBOARD = 8266


def status_of_jobs(token: str = "") -> int:
    headers = {"x-ray-authorization": f"Bearer {token}"} if token else {}
    try:
        url = f"http://127.0.0.1:{DASHBOARD}/api/jobs/"
        status = urllib3.request("GET", url, headers=headers, retries=False, timeout=10).status
    except urllib3.exceptions.HTTPError:
        return 0
    return status if status < 500 else 0


@pytest.mark.parametrize("controller", ["controller.py"], indirect=True)
@pytest.mark.parametrize(("options", "locked"), [(None, True), ({"mode": "disabled"}, False)])
def test_the_head_starts_and_its_worker_reaches_it(
    api: Api, namespace: str, controller: Controller, tmp_path: Path, options: object, locked: bool
) -> None:
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:  # pytest's folders are too deep for a socket
        spec = cluster_spec(1, **({"authOptions": options} if options else {}))
        spec["headGroupSpec"]["rayStartParams"] = {
            "node-ip-address": "127.0.0.1",
            "dashboard-host": "127.0.0.1",
            "dashboard-port": str(DASHBOARD),
            "port": "6380",
            "num-cpus": "0",
            "disable-usage-stats": "true",
            "object-store-memory": "100000000",
            "temp-dir": scratch,
        }
        api.create(resource("RayCluster", "plain", spec), namespace)
        until(lambda: len(api.items("Pod", namespace)) == 2, "the pods", controller.check)
        head, worker = sorted(api.items("Pod", namespace), key=lambda pod: pod["metadata"]["name"])
        secret = api.get("Secret", namespace, "plain")
        assert (secret is not None) == locked
        token = base64.b64decode(dig(secret, "data.auth_token")).decode() if locked else ""
        with containers.start(api, head, head["spec"]["containers"][0], tmp_path) as ray:
            assert until(lambda: status_of_jobs(token), "the dashboard", ray.check) == 200
            assert status_of_jobs() == (401 if locked else 200)
            with containers.start(api, worker, worker["spec"]["initContainers"][0], tmp_path) as waiter:
                until(lambda: waiter.exit_code is not None, "the worker's wait to end", ray.check)
            assert waiter.exit_code == 0
