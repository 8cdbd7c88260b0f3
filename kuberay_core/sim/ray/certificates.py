"""cert-manager, and the init container that keeps a pod from starting until a certificate names it.

A simulated certificate is the list of the addresses that it covers.
"""

import base64
from collections.abc import Iterator

from ...model import Ref
from ...model.ray.setup import TLS_WAITER
from .. import events
from .._kernel.actor import Actor
from .._kernel.context import Context, View, put_in_force
from .._kernel.objects import Index
from .._kernel.routes import Route
from .._kernel.values import Effect, Task
from ..kubernetes import kubelet
from ..stored import EMPTY, Tree, dig, node_of, phase, ref_of, terminating, uid_of

WHO = "cert-manager"
CERTIFICATE, ISSUER = "Certificate.cert-manager.io", "Issuer.cert-manager.io"


def _beside(obj: Tree, kind: str, name: str) -> Ref:
    return Ref(kind, obj["metadata"]["namespace"], name)


def _encoded(addresses: tuple[str, ...]) -> str:
    return base64.b64encode(" ".join(("certificate of", *addresses)).encode(errors="replace")).decode()


def _secret_of(certificate: Tree) -> Ref:
    return _beside(certificate, "Secret", dig(certificate, "spec", "secretName", default=""))


def _needs(certificate: Tree) -> tuple[Ref, Ref]:
    issuer = dig(certificate, "spec", "issuerRef", "name", default="")
    return _secret_of(certificate), _beside(certificate, ISSUER, issuer)


def _signing_secret(issuer: Tree) -> list[Ref]:
    name = dig(issuer, "spec", "ca", "secretName")
    return [_beside(issuer, "Secret", name)] if name else []


_CERTIFICATES = Index("certificates by their Secret and their Issuer", CERTIFICATE, _needs)
_ISSUERS = Index("issuers by the Secret that they sign with", ISSUER, _signing_secret)


def _is_current(sim: Context, certificate: Tree) -> bool:
    held = dig(sim.objects.get(_secret_of(certificate)), "data", "tls.crt")
    return bool(held == _encoded(dig(certificate, "spec", "ipAddresses", default=())))


def _consider(sim: Context, certificate: Tree) -> None:
    if not (terminating(certificate) or _is_current(sim, certificate)):
        sim.later(Issue(ref_of(certificate), uid_of(certificate)), sim.environment.certificate_issue)


class Issue(Task):
    def run(self, sim: Context) -> None:
        certificate = sim.objects.get(self.target, self.detail)
        if certificate is None or terminating(certificate) or sim.fault(events.StallCertificates):
            return
        secret, issuer = _secret_of(certificate), sim.objects.get(_needs(certificate)[1])
        if issuer is None or not all(map(sim.objects.get, _signing_secret(issuer))):
            return
        signed = _encoded(dig(certificate, "spec", "ipAddresses", default=()))
        data = {"data": {"tls.crt": signed, "tls.key": "a2V5", "ca.crt": "Y2E="}}
        (sim.patch if sim.objects.get(secret) else sim.create)(WHO, secret, data)
        generation = certificate["metadata"].get("generation", 1)
        ready = {"type": "Ready", "status": "True", "reason": "Ready", "observedGeneration": generation}
        sim.patch_status(WHO, self.target, {"conditions": [ready]})


def _notice_certificate(sim: Context, change: Effect) -> None:
    if change.after:
        _consider(sim, change.after)


def _consider_users_of(sim: Context, ref: Ref) -> None:
    for certificate in sim.objects.find(_CERTIFICATES, ref):
        _consider(sim, certificate)


def _notice_issuer(sim: Context, change: Effect) -> None:
    _consider_users_of(sim, change.target)


def _notice_secret(sim: Context, change: Effect) -> None:
    for ref in (change.target, *map(ref_of, sim.objects.find(_ISSUERS, change.target))):
        _consider_users_of(sim, ref)
    for pod in sim.objects.find(_WAITING, change.target):
        _admit(sim, pod)


def _resume(sim: Context) -> None:
    for certificate in sim.objects.of_kind(CERTIFICATE):
        _consider(sim, certificate)


# Pods


def _awaited(pod: Tree) -> Iterator[Ref]:
    """The Secret that a pod which has yet to start waits for."""
    spec = pod["spec"]
    if phase(pod) == "Pending" and "volumes" in spec:
        waits = any(init.get("name") == TLS_WAITER for init in spec.get("initContainers", ()))
        for volume in spec["volumes"] if waits else ():
            if volume.get("name") == "ray-tls" and (name := dig(volume, "secret", "secretName")):
                yield _beside(pod, "Secret", name)


def _awaited_keys(pod: Tree) -> tuple[Ref, ...]:
    return tuple(_awaited(pod))


_WAITING = Index("pending pods by the Secret of their certificate", "Pod", _awaited_keys)


def _covers(view: View, secret: Ref, pod: Tree) -> bool:
    held = dig(view.objects.get(secret), "data", "tls.crt", default="")
    try:
        return dig(pod, "status", "podIP") in base64.b64decode(held).decode(errors="replace").split()
    except ValueError:
        return False


def _holds(sim: Context, obj: Tree) -> bool:
    return ref_of(obj).kind == "Pod" and not all(_covers(sim, secret, obj) for secret in _awaited(obj))


class GiveAddress(Task):
    """A pod gets its address once its volumes are mounted, which is before its init containers run."""

    def run(self, sim: Context) -> None:
        pod = sim.objects.get(self.target, self.detail)
        if pod and not (terminating(pod) or kubelet.on_lost_node(sim, pod)):
            sim.patch_status(kubelet.WHO, self.target, {"podIP": kubelet.address_of(sim, pod)})


def _admit(sim: Context, pod: Tree) -> None:
    if dig(pod, "status", "podIP"):
        kubelet.expect_start(sim, pod)
    elif node_of(pod) and all(map(sim.objects.get, _awaited(pod))):
        sim.later(GiveAddress(ref_of(pod), uid_of(pod)))


def _notice_pod(sim: Context, change: Effect) -> None:
    if change.after and _awaited_keys(change.after):
        _admit(sim, change.after)


_NAMED = {"name": str}
CERT_MANAGER: Actor[None] = Actor(
    "cert-manager",
    wakes_on={
        CERTIFICATE: _notice_certificate,
        ISSUER: _notice_issuer,
        "Secret": _notice_secret,
        "Pod": _notice_pod,
    },
    handles={events.StallCertificates: put_in_force},
    indexes=[_CERTIFICATES, _ISSUERS, _WAITING],
    shapes={
        CERTIFICATE: {"spec": {"secretName": str, "issuerRef": _NAMED, "ipAddresses": (str,)}},
        ISSUER: {"spec": {"ca": {"secretName": str}}},
        "Pod": {"spec": {"initContainers": (EMPTY,), "volumes": ({"secret": {"secretName": str}},)}},
    },
    routes=[
        Route("cert-manager.io/v1", "Certificate", "certificates", has_status=True, key=CERTIFICATE),
        Route("cert-manager.io/v1", "Issuer", "issuers", has_status=True, key=ISSUER),
    ],
    holds=_holds,
    recovers=_resume,
)
