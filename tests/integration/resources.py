"""Small Ray resources for the tests to apply."""

from .api import Json


def template(image: str = "rayproject/ray:2.61.0") -> Json:
    return {"spec": {"containers": [{"name": "ray", "image": image}]}}


def workers(replicas: int) -> list[Json]:
    return [{"groupName": "small", "replicas": replicas, "template": template()}]


def cluster_spec(replicas: int = 0, **more: object) -> Json:
    head = {"template": template()}
    return {"rayVersion": "2.61.0", "headGroupSpec": head, "workerGroupSpecs": workers(replicas), **more}


def resource(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
