"""What a dump shows to be so, though no object in it says so."""

from collections.abc import Iterable, Iterator

from .._codec.fields import Fields
from .._codec.kubernetes import CERTIFICATE
from ._loose import at, condition, items, text


def issued_secrets(certificate: Fields) -> Iterator[Fields]:
    """A stand-in for the Secret of a Certificate that has been issued. Nobody should dump private keys."""
    ready = condition(certificate, "Ready")
    name, uid = text(certificate, "spec", "secretName"), text(certificate, "metadata", "uid")
    if name and uid and (ready.get("status") == "True" or at(certificate, "status", "notAfter")):
        kind = {"apiVersion": CERTIFICATE.api_version, "kind": CERTIFICATE.name}
        owner = {**kind, "name": text(certificate, "metadata", "name"), "uid": uid}
        namespace = text(certificate, "metadata", "namespace")
        yield {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespace, "ownerReferences": [owner]},
            "data": dict.fromkeys(("tls.crt", "tls.key", "ca.crt"), "AAAA"),
        }


def uses_routes(objects: Iterable[Fields]) -> bool:
    """Whether the operator gives its clusters Routes, and not Ingresses."""
    entrances = {
        obj["kind"]
        for obj in objects
        if obj["kind"] in ("Route", "Ingress")
        and any(text(owner, "kind") == "RayCluster" for owner in items(obj, "metadata", "ownerReferences"))
    }
    return entrances == {"Route"}
