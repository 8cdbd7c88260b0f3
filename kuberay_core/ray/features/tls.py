"""Mutual TLS between Ray's processes. The spec decides for the next head; workers follow the live one."""

from collections.abc import Iterable, Iterator

from ..._codec.kubernetes import CERTIFICATE, ISSUER
from ...engine.controller import Owns, Permission, Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need
from ...model import ClusterSpec, Pod, Problem, RayCluster, Store
from ...model._memo import cached_on
from ...model._template import EnvVar, VolumeMount
from ...model.ray import keys
from ...model.ray.setup import TLS_WAITER
from .. import gates
from ..cluster.census import Census
from ..kinds import RAY_CLUSTER, RAY_SECRET
from ..manifests import append, append_missing, env, field_env, filled, fixed_resources, has_named
from ..pods.hooks import CleanUpPod, RayClient, RayStart
from .live import live_head, replace_strangers
from .tls_certificates import (
    certificate_names,
    drop_certificates,
    issued,
    issuer_names,
    keep_certificates,
    leaf_secret,
    secret_names,
)

_VOLUME, _PATH = "ray-tls", "/etc/ray/tls"
_MOUNT = {"name": _VOLUME, "mountPath": _PATH, "readOnly": True}
_ENV = {
    "RAY_USE_TLS": "1",
    "RAY_TLS_SERVER_CERT": f"{_PATH}/tls.crt",
    "RAY_TLS_SERVER_KEY": f"{_PATH}/tls.key",
    "RAY_TLS_CA_CERT": f"{_PATH}/ca.crt",
}
# `-checkip` compares addresses, however they are spelt. Only its words tell: OpenSSL 3.0 exits 0 either way.
_WAIT_SCRIPT = f"""\
command -v openssl >/dev/null || {{ echo "Mutual TLS needs openssl in Ray's image." >&2; exit 1; }}
if [ -z "$POD_IP" ]; then set -- `hostname -i`; POD_IP=$1; fi
until openssl x509 -noout -in {_PATH}/tls.crt -checkip "$POD_IP" | grep -q "does match"; do
  echo "Waiting for a certificate that covers $POD_IP."
  sleep 5
done
"""


def _asked_for(spec: ClusterSpec) -> bool:
    return spec.tls_options is not None and spec.tls_options.enabled


def _in_force(objects: Store, cluster: RayCluster) -> bool:
    head = live_head(objects, cluster)
    return head.setup.tls if head else _asked_for(cluster.spec)


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    return _problems(cluster.spec) if _asked_for(cluster.spec) else ()


@cached_on
def _problems(spec: ClusterSpec) -> tuple[Problem, ...]:
    found: list[Problem] = []
    for path, group in spec.groups_by_path.items():
        ray = group.ray_container
        found += _rivals(f"spec.{path}.template.spec.containers[0]", ray.env, ray.volume_mounts)
    options = spec.autoscaler_options
    return (*found, *_rivals("spec.autoscalerOptions", options.env, options.volume_mounts))


def _rivals(path: str, variables: Iterable[EnvVar], mounts: Iterable[VolumeMount]) -> Iterator[Problem]:
    for entry in variables:
        if entry.name in _ENV:
            yield Problem(f"{path}.env", f"sets {entry.name}, which tlsOptions generates")
    for mount in mounts:
        if mount.name == _VOLUME or mount.mount_path == _PATH:
            yield Problem(f"{path}.volumeMounts", f"uses {_VOLUME} or {_PATH}, which tlsOptions generates")


def _wanted(draft: Draft[RayCluster]) -> list[Need]:
    cluster = draft.root
    head, asked = live_head(draft.objects, cluster), _asked_for(cluster.spec)
    if head and head.setup.replaces_workers:
        replace_strangers(draft, head, _strangers(draft.objects, cluster, tls=head.setup.tls), "use of TLS")
    if head and head.setup.tls != asked:
        message = (
            f"is {str(asked).lower()}, but head {head.name} runs {'without' if asked else 'with'} TLS, "
            "and so do its new workers"
        )
        remedy = "delete the head pod when its work allows; the workers are then replaced too"
        path = "spec.tlsOptions.enabled"
        draft.report_problem(Problem(path, message, code="MTLSNotApplied", level="warning", remedy=remedy))
    in_force = head.setup.tls if head else asked
    if not (asked or in_force):
        drop_certificates(draft)
        return []
    needs = keep_certificates(draft)
    return needs if in_force else []


def _strangers(objects: Store, cluster: RayCluster, *, tls: bool) -> list[Pod]:
    return [pod for pod in Census(objects, cluster).live if pod.setup.tls != tls]


def _mount(pod: RayStart) -> None:
    objects, cluster, spec = pod.snapshot.objects, pod.cluster, pod.manifest["spec"]
    tls = _in_force(objects, cluster)
    # Only a head that we build marks workers to go, so that a takeover deletes none.
    if pod.head and _strangers(objects, cluster, tls=tls):
        pod.manifest["metadata"]["annotations"][keys.REPLACES_WORKERS] = "true"
    if tls and not has_named(spec.get("initContainers", ()), TLS_WAITER):
        waiter = {
            **filled(
                {field: pod.ray.get(field) for field in ("image", "imagePullPolicy", "securityContext")}
            ),
            "name": TLS_WAITER,
            "command": ["sh", "-c"],
            "args": [_WAIT_SCRIPT],
            "env": [field_env("POD_IP", "status.podIP")],
            "volumeMounts": [_MOUNT],
            "resources": fixed_resources("50m", "64Mi"),
        }
        spec["initContainers"] = [waiter, *spec.get("initContainers", ())]


def _secure(client: RayClient) -> None:
    if client.node_type and _in_force(client.snapshot.objects, client.cluster):
        container, secret = client.container, leaf_secret(client.cluster, client.node_type)
        append_missing(client.pod_spec, "volumes", {"name": _VOLUME, "secret": {"secretName": secret}})
        append_missing(container, "env", *(env(name, value) for name, value in _ENV.items()))
        mounts = container.get("volumeMounts", ())
        if not any(mount["name"] == _VOLUME or mount["mountPath"] == _PATH for mount in mounts):
            append(container, "volumeMounts", _MOUNT)


def _let_clean_up_start(pod: CleanUpPod) -> None:
    """No certificate will name this pod, and a foreground delete takes the Secret. Redis needs neither."""
    if not _in_force(pod.snapshot.objects, pod.cluster):
        return
    spec = pod.manifest["spec"]
    spec["initContainers"] = [init for init in spec["initContainers"] if init["name"] != TLS_WAITER]
    secret = pod.snapshot.objects.get(
        RAY_SECRET, pod.cluster.meta.namespace, leaf_secret(pod.cluster, "head")
    )
    if not issued(secret):
        spec["volumes"] = [
            {"name": _VOLUME, "emptyDir": {}} if v["name"] == _VOLUME else v for v in spec["volumes"]
        ]
        ray = spec["containers"][0]
        ray["env"] = [entry for entry in ray["env"] if entry["name"] not in _ENV]


def _issuers(cluster: RayCluster) -> list[str]:
    return issuer_names(cluster) if cluster.spec.tls_options else []


def _certificates(cluster: RayCluster) -> list[str]:
    return certificate_names(cluster) if cluster.spec.tls_options else []


def _secrets(cluster: RayCluster) -> list[str]:
    return secret_names(cluster) if cluster.spec.tls_options else []


MUTUAL_TLS = Feature(
    name="mutual TLS",
    of=RAY_CLUSTER,
    owns=[ISSUER, CERTIFICATE, Owns(RAY_SECRET, ["patch"])],
    # To give a Secret an owner, where OwnerReferencesPermissionEnforcement is on.
    permissions=[Permission("", "secrets", ["delete"])],
    reads=[
        Reads(ISSUER, _issuers),
        Reads(CERTIFICATE, _certificates),
        Reads(RAY_SECRET, _secrets),
    ],
    enabled=gates.TLS,
    validate=_validate,
    wanted=_wanted,
    edits={RayStart: _mount, RayClient: _secure, CleanUpPod: _let_clean_up_start},
)
