"""A controller on the official client, with no import of ours, in which a bug can be planted.

python small_controller.py {RayCluster,Herd} [reused-index | frozen-scaling | no-expectations]
"""

import contextlib
import queue
import secrets
import sys
import threading
import time

import urllib3
from kubernetes import client, config, watch

KIND, BUG = sys.argv[1], "".join(sys.argv[2:])
GROUP, PLURAL, INDEX = {
    "RayCluster": ("ray.io", "rayclusters", "ray.io/worker-group-replica-index"),
    "Herd": ("example.com", "herds", "example.com/index"),
}[KIND]
TRUSTED_FOR = 30  # seconds for which a write is believed although the cache does not show it

config.load_kube_config()
core, custom = client.CoreV1Api(), client.CustomObjectsApi()
changes = queue.SimpleQueue()
roots, pods, created, deleted = {}, {}, {}, set()


def follow(cache, lister, *args):
    listing = lister(*args, _preload_content=False).json()
    for item in listing["items"]:
        cache[item["metadata"]["uid"]] = item

    def stream():
        version = listing["metadata"]["resourceVersion"]
        for event in watch.Watch().stream(lister, *args, resource_version=version, deserialize=False):
            changes.put((cache, event["type"], event["object"]))

    threading.Thread(target=stream, daemon=True).start()


def wanted(root):
    """Each set of pods: its labels, how many, and their spec."""
    spec = root["spec"]
    if KIND == "Herd":
        return [({}, spec["size"], {"containers": [{"name": "main", "image": spec["image"]}]})]

    def labels(node_type, group):
        return {
            "ray.io/cluster": root["metadata"]["name"],
            "ray.io/node-type": node_type,
            "ray.io/group": group,
        }

    head = labels("head", "headgroup"), 1, spec["headGroupSpec"]["template"]["spec"]
    groups = spec["workerGroupSpecs"]
    return [head, *((labels("worker", g["groupName"]), g["replicas"], g["template"]["spec"]) for g in groups)]


def keep(root, labels, count, spec):
    meta = root["metadata"]
    known = {
        **{name: pod for name, (pod, _) in created.items()},
        **{p["metadata"]["name"]: p for p in pods.values()},
    }
    members = [
        pod
        for pod in known.values()
        if pod["metadata"]["ownerReferences"][0]["uid"] == meta["uid"]
        and labels.items() <= pod["metadata"]["labels"].items()
    ]
    live = [
        p
        for p in members
        if not p["metadata"].get("deletionTimestamp") and p["metadata"]["name"] not in deleted
    ]
    if BUG == "frozen-scaling" and len(live) < len(members):
        return
    live.sort(key=lambda pod: int(pod["metadata"]["labels"][INDEX]))
    sound = [pod for pod in live if pod.get("status", {}).get("phase") != "Failed"]
    for pod in [pod for pod in live if pod not in sound[:count]]:
        core.delete_namespaced_pod(pod["metadata"]["name"], meta["namespace"], _preload_content=False).read()
        deleted.add(pod["metadata"]["name"])
    taken = {int(pod["metadata"]["labels"][INDEX]) for pod in (live if BUG == "reused-index" else members)}
    free = (index for index in range(len(taken) + count) if index not in taken)
    for _ in range(count - len(sound)):
        owner = {"apiVersion": root["apiVersion"], "kind": KIND, "name": meta["name"], "uid": meta["uid"]}
        metadata = {
            "name": f"{meta['name']}-{secrets.token_hex(3)}",
            "labels": {**labels, INDEX: str(next(free))},
            "ownerReferences": [{**owner, "controller": True}],
        }
        create(meta["namespace"], {"metadata": metadata, "spec": spec})


def create(namespace, pod):
    """With no reply the pod may exist, so it is still expected."""
    if BUG != "no-expectations":
        created[pod["metadata"]["name"]] = pod, time.monotonic()
    try:
        core.create_namespaced_pod(namespace, pod, _preload_content=False).read()
    except client.ApiException:
        created.pop(pod["metadata"]["name"], None)
        raise


def absorb(cache, what, obj):
    created.pop(obj["metadata"]["name"], None)
    if what == "DELETED":
        cache.pop(obj["metadata"]["uid"], None)
    else:
        cache[obj["metadata"]["uid"]] = obj


follow(pods, core.list_pod_for_all_namespaces)
follow(roots, custom.list_cluster_custom_object, GROUP, "v1", PLURAL)
while True:
    while not changes.empty():
        absorb(*changes.get())
    for name, (_, since) in list(created.items()):
        if time.monotonic() - since > TRUSTED_FOR:
            del created[name]
    for root in roots.values():
        for pod_set in wanted(root):
            with contextlib.suppress(client.ApiException, urllib3.exceptions.HTTPError):
                keep(root, *pod_set)
    time.sleep(0.5)
