"""Plays the scheduler, the kubelet and the EndpointSlice controller. It runs no container."""

from datetime import UTC, datetime

from .api import Api, Json, dig, holds, path_of


class Node:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.stuck: set[str] = set()  # pods that never finish terminating, as on a lost node
        self.starts_pods = True

    def step(self) -> None:
        pods = self._api.items("Pod")
        for pod in pods:
            if dig(pod, "metadata.deletionTimestamp"):
                if pod["metadata"]["name"] not in self.stuck:
                    self._api.delete(pod, gracePeriodSeconds=0)
            elif self.starts_pods and pod["status"]["phase"] == "Pending":
                self.run(pod)
        self._publish_endpoints(pods)

    def run(self, pod: Json, exits: dict[str, int] | None = None) -> None:
        """Report the pod as started, and the containers named in `exits` as ended with those codes."""
        if not pod["spec"].get("nodeName"):
            binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "node"}}
            self._api.must("POST", path_of(pod) + "/binding", binding, tolerate=(404, 409))
        exits, containers = exits or {}, pod["spec"]["containers"]
        ended = "Failed" if any(exits.values()) else "Succeeded"
        status = {
            "phase": ended if len(exits) == len(containers) else "Running",
            "podIP": "127.0.0.1",
            "conditions": [{"type": "Ready", "status": str(not exits)}],
            "containerStatuses": [
                _state(container, exits.get(container["name"])) for container in containers
            ],
        }
        self._api.set_status(pod, status)

    def _publish_endpoints(self, pods: list[Json]) -> None:
        slices = {path_of(found): found for found in self._api.items("EndpointSlice")}
        for service in self._api.items("Service"):
            meta, selector = service["metadata"], service["spec"].get("selector", {})
            if "ray.io/serve" not in selector:
                continue
            endpoints = [
                {
                    "addresses": [
                        "192.0.2.1"
                    ],  # nothing connects to it, and the server refuses loopback here
                    "conditions": {"ready": True},
                    "targetRef": {"uid": pod["metadata"]["uid"]},
                }
                for pod in pods
                if pod["metadata"]["namespace"] == meta["namespace"]
                and selector.items() <= pod["metadata"].get("labels", {}).items()
                and holds(pod, "Ready")
            ]
            labels = {**meta["labels"], "kubernetes.io/service-name": meta["name"]}
            wanted = {
                "kind": "EndpointSlice",
                "metadata": {"name": meta["name"], "namespace": meta["namespace"], "labels": labels},
                "addressType": "IPv4",
                "endpoints": endpoints,
            }
            if path_of(wanted) not in slices:
                self._api.create(wanted)
            elif (slices[path_of(wanted)]["endpoints"] or []) != endpoints:
                self._api.patch(wanted, {"endpoints": endpoints})


def _state(container: Json, exit_code: int | None) -> Json:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    reason = "Error" if exit_code else "Completed"
    ended = {"terminated": {"exitCode": exit_code, "reason": reason, "finishedAt": now}}
    return {
        "name": container["name"],
        "image": container["image"],
        "ready": exit_code is None,
        "state": {"running": {"startedAt": now}} if exit_code is None else ended,
    }
