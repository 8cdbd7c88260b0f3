"""Measures `kuberay-core run` on a real API server, in a network namespace that has only loopback."""

import argparse
import contextlib
import itertools
import os
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.integration import cluster_dns, isolation
from tests.integration.control_plane import EXAMPLES, ControlPlane
from tests.integration.node import Node
from tests.integration.operators import Installation
from tests.integration.processes import until
from tests.integration.resources import cluster_spec, resource

CRDS = EXAMPLES.parents[2] / "shared" / "kuberay" / "crds"


def mebibytes(process, field):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def secrets(installation, api, namespace, _):
    def peak():
        with installation.start().ready() as operator:
            until(lambda: api.items("Pod", namespace), "the head", operator.check)
            time.sleep(3)
            return mebibytes(operator, "VmHWM")

    def create(number):
        api.create(
            {"kind": "Secret", "metadata": {"name": f"s{number}"}, "data": {"x": "A" * 13_652}}, namespace
        )

    api.create(resource("RayCluster", "demo", cluster_spec()), namespace)
    peak()  # so that both of the measured starts find the cluster made
    before = peak()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, range(10_000)))
    return f"peak memory {before:.1f} MiB without, and {peak():.1f} MiB with 10,000 Secrets of 10 KB"


def dashboards(installation, api, namespace, _):
    listener, hosts, held = socket.create_server(("127.0.0.1", 8265), backlog=500), set(), []

    def accept():
        while True:
            held.append(listener.accept()[0])
            hosts.add(held[-1].recv(4096).partition(b"Host: ")[2].partition(b"\r")[0])

    def workers():
        url = f"/api/v1/namespaces/{namespace}/pods?labelSelector=ray.io/node-type=worker"
        return [{**pod, "kind": "Pod"} for pod in api.must("GET", url)["items"]]

    threading.Thread(target=accept, daemon=True).start()
    operator, node, delays = installation.start().ready(), Node(api), []
    job = {"submissionMode": "HTTPMode", "entrypoint": "true", "rayClusterSpec": cluster_spec()}
    api.create(resource("RayCluster", "other", cluster_spec(1)), namespace)
    for number in range(100):
        api.create(resource("RayJob", f"j{number}", job), namespace)
    until(lambda: len(hosts) >= 100, "100 dashboards to be asked", node.step, operator.check, timeout=280)
    for _ in range(10):
        time.sleep(2)
        (worker,) = workers()
        began = time.monotonic()
        api.delete(worker, gracePeriodSeconds=0)
        while not workers():
            time.sleep(0.01)
        delays.append(time.monotonic() - began)
    return f"beside 100 silent dashboards, a worker is replaced in {min(delays):.2f} to {max(delays):.2f} s"


def churn(installation, api, namespace, minutes):
    """Ten clusters at a time, each with a spec of its own. The oldest goes as each new one comes."""
    operator, node, began, early, living = installation.start().ready(), Node(api), time.monotonic(), 0, []
    for number in itertools.count(1):
        spec = cluster_spec(3, headServiceAnnotations={"number": str(number)})
        living.append(api.create(resource("RayCluster", f"c{number}", spec), namespace))
        if len(living) > 10:
            api.delete(living.pop(0))
        time.sleep(1)
        node.step()
        operator.check()
        elapsed = (time.monotonic() - began) / 60
        early = early or (elapsed >= 5 and mebibytes(operator, "VmRSS"))
        if early and elapsed >= minutes:
            late = mebibytes(operator, "VmRSS")
            return (
                f"{early:.1f} MiB after 5 minutes, and {late:.1f} MiB after {minutes}, with {number} clusters"
            )
    raise AssertionError


def main():
    subjects = {function.__name__: function for function in (dashboards, churn, secrets)}
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.real_operator", description=__doc__)
    parser.add_argument("-k", action="append", choices=subjects, help="only this one")
    parser.add_argument("--minutes", type=int, default=60, help="of churn")
    options = parser.parse_args()
    if os.getpid() != 1:
        isolation.enter([sys.executable, "-m", __spec__.name, *sys.argv[1:]])
    isolation.furnish()
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster_dns.serving())
        plane = ControlPlane(CRDS, stack)
        for name in options.k or subjects:
            plane.api.create({"kind": "Namespace", "metadata": {"name": name}})
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            installation = Installation(plane, name, folder, "--enable-leader-election=false")
            with plane.controller_manager() if name == "churn" else contextlib.nullcontext():
                print(f"{name}: {subjects[name](installation, plane.api, name, options.minutes)}", flush=True)
            for instance in installation.instances:
                instance.kill()
            plane.api.empty({name})


if __name__ == "__main__":
    main()
