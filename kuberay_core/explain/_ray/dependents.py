"""The objects that a cluster's pods wait for, where the dump shows why they do."""

from collections.abc import Iterator

from ..._codec.kubernetes import CERTIFICATE
from ...model import RayCluster, Report
from ...model._meta import find_condition
from .._dump import Dump, see, warning


def unissued_certificates(dump: Dump, cluster: RayCluster) -> Iterator[Report]:
    if cluster.spec.tls_options is None or CERTIFICATE.key not in dump.operator.kinds:
        return
    for certificate in dump.objects.owned(CERTIFICATE, cluster):
        ready = find_condition(certificate.status.conditions, "Ready")
        if ready and ready.status == "True":
            continue
        why = dump.quote(cluster, ready.message or ready.reason) if ready else "cert-manager has not seen it"
        message = f"Certificate {certificate.name} is not ready, and new pods need it: {why}"
        yield warning(
            cluster,
            "CertificateNotReady",
            message,
            remedy=see(cluster.meta.namespace, "certificate", certificate.name),
        )
