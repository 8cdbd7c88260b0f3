"""What the dump shows to be wrong with the objects that a cluster's features need."""

from collections.abc import Iterator

from ..._codec.fields import Fields
from ..._codec.kubernetes import CERTIFICATE, CLAIM, ISSUER, NETWORK_POLICY, ROUTE
from ...engine.wording import listed
from ...model import RayCluster, Report, Resource
from ...model.ray import keys
from ...ray import gates
from ...ray.cluster.census import Census
from ...ray.features.live import live_head
from ...ray.features.network_policy import policy_name
from ...ray.features.storage import claim_names
from .._causes import account, latest_events
from .._dump import Dump, kubectl, see, warning
from .._loose import at, condition, items, text


def obstacles(dump: Dump, cluster: RayCluster, census: Census) -> Iterator[Report]:
    """Why pods do not start, or do not join."""
    if cluster.spec.tls_options is not None and CERTIFICATE.key in dump.kinds:
        yield from _certificates(dump, cluster)
    if CLAIM.key in dump.kinds:
        yield from _claim(dump, cluster, census)
    yield from _strangers(dump, cluster, census)


def _where(kind: str, obj: Resource) -> str:
    return see(obj.meta.namespace, kind, obj.name)


def _certificates(dump: Dump, cluster: RayCluster) -> Iterator[Report]:
    for certificate in dump.objects.owned(CERTIFICATE, cluster):
        if why := _why_unissued(dump.fields(certificate.ref)):
            message = f"Certificate {certificate.name} is not ready, and new pods need it"
            remedy = _where("certificate", certificate)
            yield warning(
                cluster, "CertificateNotReady", f"{message}: {dump.quote(cluster, why)}", remedy=remedy
            )
    for issuer in dump.objects.owned(ISSUER, cluster):
        if (ready := condition(dump.fields(issuer.ref), "Ready")).get("status") == "False":
            message = f"Issuer {issuer.name} is not Ready: {dump.quote(cluster, account(ready))}"
            yield warning(cluster, "DependentNotReady", message, remedy=_where("issuer", issuer))


def _why_unissued(certificate: Fields) -> str:
    """`Ready` speaks of the generation that it names, and each new pod's address makes another."""
    ready, issuing = condition(certificate, "Ready"), condition(certificate, "Issuing")
    if not ready:
        return "cert-manager has not seen it"
    if ready.get("status") != "True":
        told = issuing if issuing.get("status") == "False" else ready  # it has tried, and failed
        return text(told, "message") or text(told, "reason") or "cert-manager gives no reason"
    seen, latest = at(ready, "observedGeneration"), at(certificate, "metadata", "generation")
    return "cert-manager has not seen its last change" if seen and latest and seen != latest else ""


def _claim(dump: Dump, cluster: RayCluster, census: Census) -> Iterator[Report]:
    """A claim may be Pending only because it waits for its pod to get a node, so that alone says nothing."""
    heads = [head for head in census.heads if not head.ready]
    for name in claim_names(cluster) if heads else ():
        if (claim := dump.objects.get(CLAIM, cluster.meta.namespace, name)) is None:
            continue
        phase = text(dump.fields(claim.ref), "status", "phase")
        events = [f"; Event {dump.quote(cluster, account(one))}" for one in latest_events(dump, claim)[:1]]
        blamed = any(head.trouble and "PersistentVolumeClaim" in head.trouble.message for head in heads)
        if phase == "Lost" or (phase == "Pending" and (events or blamed)):
            of_class = f"storage class {claim.storage_class}" if claim.storage_class else "no storage class"
            message = f"the head needs claim {name}, which has {of_class} and is {phase}{''.join(events)}"
            yield warning(cluster, "ClaimNotBound", message, remedy=_where("pvc", claim))


def _strangers(dump: Dump, cluster: RayCluster, census: Census) -> Iterator[Report]:
    """KubeRay builds them after an edit of `tlsOptions`, and so do we once the gate is off."""
    head = live_head(dump.objects, cluster)
    if head and (names := sorted(pod.name for pod in census.live if pod.setup.tls != head.setup.tls)):
        how = "with" if head.setup.tls else "without"
        message = f"head {head.name} runs {how} TLS, unlike these workers, which cannot join: {listed(names)}"
        asked = cluster.spec.tls_options is not None and cluster.spec.tls_options.enabled
        remedy = "delete them" if asked == head.setup.tls else "delete the head pod when its work allows"
        yield warning(cluster, "MTLSMismatch", message, remedy=remedy)


def out_of_reach(dump: Dump, cluster: RayCluster) -> Iterator[Report]:
    """Why callers cannot reach pods that run."""
    for route in dump.objects.owned(ROUTE, cluster) if ROUTE.key in dump.kinds else ():
        routers = items(dump.fields(route.ref), "status", "ingress")
        verdicts = [one for router in routers for one in items(router, "conditions")]
        admitted = [one for one in verdicts if text(one, "type") == "Admitted"]
        if admitted and all(text(one, "status") == "False" for one in admitted):
            message = f"Route {route.name} is not Admitted: {dump.quote(cluster, account(admitted[0]))}"
            yield warning(cluster, "DependentNotReady", message, remedy=_where("route", route))
    followed = gates.NETWORK_POLICY(dump.snapshot.settings)
    if NETWORK_POLICY.key in dump.kinds and not (followed or cluster.terminating):
        owned = {one.name: one.meta.labels for one in dump.objects.owned(NETWORK_POLICY, cluster)}
        if names := sorted(n for n in owned if n == policy_name(cluster, owned[n].get(keys.GROUP, ""))):
            message = f"spec.networkPolicy is not set, and these policies still isolate it: {listed(names)}"
            delete = kubectl(cluster.meta.namespace, "delete", "networkpolicy", *names)
            remedy = f"with the gate {gates.NETWORK_POLICY.name} off, they stay until you run: {delete}"
            yield warning(cluster, "NetworkPolicyLeft", message, remedy=remedy)
