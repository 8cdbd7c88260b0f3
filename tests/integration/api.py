"""The tests' own client for the API server, with every permission."""

import contextlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

from kuberay_core import KUBERAY, Kind

Json = dict[str, Any]

_KINDS = {
    **KUBERAY.kinds,
    "Event": Kind("events.k8s.io/v1", "Event", "events"),
    "Namespace": Kind("v1", "Namespace", "namespaces"),
    "ResourceQuota": Kind("v1", "ResourceQuota", "resourcequotas"),
    "ClusterRole": Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"),
    "ClusterRoleBinding": Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings"),
    "CustomResourceDefinition": Kind(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions"
    ),
}


def collection(kind: str, namespace: str | None = None) -> str:
    return _KINDS[kind].path(namespace)


def path_of(obj: Json) -> str:
    return f"{collection(obj['kind'], obj['metadata'].get('namespace'))}/{obj['metadata']['name']}"


def dig(obj: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        obj = (obj or {}).get(key)
    return obj


def holds(obj: Json | None, condition: str) -> bool:
    return any(c["type"] == condition and c["status"] == "True" for c in dig(obj, "status.conditions") or ())


class Api:
    def __init__(self, address: str, token: str, authority: Path) -> None:
        self._address, self._headers = address, {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(ca_certs=str(authority), retries=False, timeout=60, maxsize=4)

    def request(self, method: str, url: str, body: Any = None) -> tuple[int, Any]:
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {**self._headers, "Content-Type": content}
        reply = self._pool.request(method, self._address + url, headers=headers, json=body)
        return reply.status, reply.json() if "json" in reply.headers.get("Content-Type", "") else reply.data

    def must(self, method: str, url: str, body: Any = None, *, tolerate: tuple[int, ...] = ()) -> Any:
        code, reply = self.request(method, url, body)
        assert code < 300 or code in tolerate, f"{method} {url}: {code} {reply}"
        return reply if code < 300 else None

    def create(self, obj: Json, namespace: str | None = None) -> Json:
        url = collection(obj["kind"], namespace or dig(obj, "metadata.namespace"))
        return dict(self.must("POST", url, obj))

    def get(self, kind: str, namespace: str, name: str) -> Json | None:
        found: Json | None = self.must("GET", f"{collection(kind, namespace)}/{name}", tolerate=(404,))
        return found

    def fresh(self, obj: Json) -> Json | None:
        return self.get(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"])

    def items(self, kind: str, namespace: str | None = None) -> list[Json]:
        return [{**item, "kind": kind} for item in self.must("GET", collection(kind, namespace))["items"]]

    def patch(self, obj: Json, patch: Json) -> None:
        self.must("PATCH", path_of(obj), patch)

    def set_status(self, obj: Json, status: Json) -> None:
        self.must("PATCH", path_of(obj) + "/status", {"status": status}, tolerate=(404,))

    def delete(self, obj: Json, **options: object) -> None:
        self.must("DELETE", path_of(obj), {"propagationPolicy": "Background", **options}, tolerate=(404,))

    def empty(self, namespaces: set[str]) -> None:
        """Remove what a controller would act on, finalizers or not. No namespace controller runs here."""
        for kind in ("RayService", "RayJob", "RayCluster", "Job", "Pod", "Service"):
            for obj in self.items(kind):
                if obj["metadata"]["namespace"] in namespaces:
                    self.delete(obj, gracePeriodSeconds=0)
                    if obj["metadata"].get("finalizers"):
                        self.must("PATCH", path_of(obj), {"metadata": {"finalizers": None}}, tolerate=(404,))

    @contextlib.contextmanager
    def history(self, kind: str, namespace: str) -> Iterator[list[tuple[str, Json]]]:
        """A list that grows by every change to a kind, so that no passing state escapes a test."""
        url = collection(kind, namespace)
        version = self.must("GET", url)["metadata"]["resourceVersion"]
        reply = self._pool.request(
            "GET",
            f"{self._address}{url}?watch=1&resourceVersion={version}",
            headers=self._headers,
            preload_content=False,
            timeout=600,
        )
        events: list[tuple[str, Json]] = []

        def record() -> None:
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                for event in map(json.loads, reply):
                    events.append((event["type"], event["object"]))

        thread = threading.Thread(target=record, daemon=True)
        thread.start()
        try:
            yield events
            assert thread.is_alive(), "the watch ended early, so the history has a gap"
        finally:
            if thread.is_alive():
                reply.shutdown()
            thread.join()
            reply.close()
