"""Objects as the planner makes them, and as they then run."""

from kuberay_core import Create, CreatePod, Patch
from tests import builders as b
from tests.support import merged, of_type, planned

FINALIZER = "ray.io/gcs-ft-redis-cleanup-finalizer"


def new_pods(result, group):
    return [action.manifest.thaw() for action in of_type(result, CreatePod) if action.group == group]


def created(result, kind):
    """The manifest of the one object of this kind that the plan creates, or None."""
    found = [action.manifest.thaw() for action in of_type(result, Create) if action.target.kind == kind]
    assert len(found) <= 1
    return found[0] if found else None


def patches(result, kind):
    return [action.patch.thaw() for action in of_type(result, Patch) if action.target.kind == kind]


def patched(obj, result):
    for patch in patches(result, obj["kind"]):
        obj = merged(obj, patch)
    return obj


def env_of(container):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container.get("env", ())}


def ray_env(pod):
    return env_of(pod["spec"]["containers"][0])


def from_secret(name, key="auth_token"):
    return {"secretKeyRef": {"name": name, "key": key}}


def with_env(pod, **values):
    pod["spec"]["containers"][0]["env"] = [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in values.items()
    ]
    return pod


def with_token(pod, secret="c"):
    return with_env(pod, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=from_secret(secret))


def running(pod, manifest):
    """A built pod that has the spec and annotations of a planned one."""
    return merged(
        pod, {"spec": manifest["spec"], "metadata": {"annotations": manifest["metadata"]["annotations"]}}
    )


def head_built_for(cluster, *others, **options):
    (manifest,) = new_pods(planned([cluster, *others]), "headgroup")
    return running(b.head(cluster, **options), manifest)


def anothers(kind, name="c", **body):
    made = b.resource(kind, name, owner=b.resource("ConfigMap", "other"), **body)
    return made | ({"apiVersion": "rbac.authorization.k8s.io/v1"} if kind.startswith("Role") else {})
