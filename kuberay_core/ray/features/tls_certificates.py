"""What cert-manager is asked for: an authority for each cluster, and a certificate for each node type.

Ray's nodes reach one another by address, so a certificate lists its pods' addresses and follows them.
"""

from datetime import timedelta

from ..._codec.kubernetes import CERTIFICATE, ISSUER
from ...engine.draft import Draft
from ...engine.feature import Need
from ...engine.patches import KEPT_FIELDS
from ...engine.wording import duration
from ...model import Pod, Problem, RayCluster, Ref, Secret
from ...model._dependents import Certificate
from ...model._frozen import Json, timestamp
from ...model._meta import find_condition
from ...model.ray import keys
from .. import names
from ..cluster.census import Census
from ..kinds import RAY_SECRET
from ..manifests import OPERATOR_LABELS

_NODE_TYPES = ("head", "worker")
_LIFETIME, _NOTICE = timedelta(days=90), timedelta(days=15)
_LAST_DAY = timedelta(hours=24)
_LABELS, _COVERED = ("metadata.labels",), ("spec.dnsNames", "spec.ipAddresses")
_WHY = "mutual TLS needs it"


def issuer_names(cluster: RayCluster) -> list[str]:
    return [f"ray-selfsigned-issuer-{cluster.name}", f"ray-ca-issuer-{cluster.name}"]


def certificate_names(cluster: RayCluster) -> list[str]:
    return [f"ray-ca-certificate-{cluster.name}", *(_leaf(cluster, node_type) for node_type in _NODE_TYPES)]


def secret_names(cluster: RayCluster) -> list[str]:
    return [_ca_secret(cluster), *(leaf_secret(cluster, node_type) for node_type in _NODE_TYPES)]


def leaf_secret(cluster: RayCluster, node_type: str) -> str:
    return f"ray-{node_type}-secret-{cluster.name}"


def _leaf(cluster: RayCluster, node_type: str) -> str:
    return f"ray-{node_type}-cert-{cluster.name}"


def _ca_secret(cluster: RayCluster) -> str:
    return f"{cluster.name}-ca-secret-{cluster.uid[:8]}"


def issued(secret: Secret | None) -> bool:
    return secret is not None and not secret.terminating and secret.holds_certificate


def keep_certificates(draft: Draft[RayCluster]) -> list[Need]:
    """A pod waits only for its own Secret to exist. Its init container waits for its address to be in it."""
    cluster, live = draft.root, Census(draft.objects, draft.root).live
    if not all([draft.require(CERTIFICATE), draft.require(ISSUER)]):
        return [Need(met=False)]
    trusted = _keep_authority(draft)
    needs: list[Need] = []
    for node_type, groups in (
        ("head", [keys.HEAD_GROUP]),
        ("worker", [group.group_name for group in cluster.spec.worker_group_specs]),
    ):
        pods = [pod for pod in live if pod.node_type == node_type and not pod.finished]
        if not (_keep_leaf(draft, node_type, pods) and trusted):
            needs += [Need(met=False, group=group) for group in groups]
    _warn_of_old_pods(draft, live)
    return needs


def _manifest(cluster: RayCluster, component: str, spec: Json) -> Json:
    labels = {**OPERATOR_LABELS, keys.CLUSTER: cluster.name, "app.kubernetes.io/component": component}
    return {"metadata": {"labels": labels}, "spec": spec}


def _issued_by(issuer: str) -> Json:
    return {"issuerRef": {"name": issuer, "kind": "Issuer", "group": "cert-manager.io"}}


def _keep_authority(draft: Draft[RayCluster]) -> bool:
    """Returns whether it is this cluster's to use: whoever else controls it could sign a way in."""
    cluster, secret = draft.root, _ca_secret(draft.root)
    root_issuer, issuer = issuer_names(cluster)
    authority = {
        "secretName": secret,
        "isCA": True,
        "commonName": f"ray-ca-{cluster.name}",
        "privateKey": {"algorithm": "RSA", "size": 4096},
        "duration": "87600h0m0s",
        "renewBefore": "720h0m0s",
        "usages": ["cert sign", "crl sign"],
        **_issued_by(root_issuer),
    }
    wanted = _manifest(cluster, "selfsigned-issuer", {"selfSigned": {}})
    first = draft.keep(ISSUER, root_issuer, wanted, _WHY, merge=_LABELS, borrow=True)
    wanted = _manifest(cluster, "ca-certificate", authority)
    second = draft.keep(CERTIFICATE, certificate_names(cluster)[0], wanted, _WHY, merge=_LABELS, borrow=True)
    wanted = _manifest(cluster, "ca-issuer", {"ca": {"secretName": secret}})
    third = draft.keep(ISSUER, issuer, wanted, _WHY, merge=_LABELS, borrow=True)
    if second.found:
        _watch_over(draft, second.found, draft.objects.get(RAY_SECRET, draft.namespace, secret))
    return not (first.taken or second.taken or third.taken)


def _keep_leaf(draft: Draft[RayCluster], node_type: str, pods: list[Pod]) -> bool:
    """Returns whether a new pod of this type could mount its Secret."""
    cluster, name = draft.root, _leaf(draft.root, node_type)
    hosts = [names.head_host(cluster, draft.settings)] if node_type == "head" else []
    covered = {
        "dnsNames": sorted(["localhost", *hosts]),
        "ipAddresses": sorted({"127.0.0.1", *(pod.ip for pod in pods if pod.ip)}),
    }
    spec = {
        "secretName": leaf_secret(cluster, node_type),
        "duration": f"{_LIFETIME.days * 24}h0m0s",
        "renewBefore": f"{_NOTICE.days * 24}h0m0s",
        "usages": ["digital signature", "key encipherment", "server auth", "client auth"],
        **_issued_by(issuer_names(cluster)[1]),
        **covered,
    }
    reason = f"it must name the address of each {node_type} pod"
    wanted = _manifest(cluster, f"{node_type}-certificate", spec)
    kept = draft.keep(CERTIFICATE, name, wanted, reason, merge=_LABELS, replace=_COVERED, borrow=True)
    if kept.found and not kept.found.owner_uid:  # orphaned, and of no use unless it follows
        draft.patch(kept.found, {"metadata": {"ownerReferences": [draft.owner_reference()]}}, reason, "adopt")
    secret = draft.objects.get(RAY_SECRET, draft.namespace, leaf_secret(cluster, node_type))
    if secret and secret.owner_uid not in ("", cluster.uid, kept.found and kept.found.uid):
        draft.name_taken(secret)
        return False
    if kept.found:
        _watch_over(draft, kept.found, secret)
    # A spec that has lost `tlsOptions` names no Secret, so none is watched. The live head shows it is there.
    unwatched = secret is None and cluster.spec.tls_options is None
    usable = kept.found is not None if unwatched else issued(secret)
    if not (kept.taken or usable):
        why = f"no new {node_type} pod is created until cert-manager's Secret {spec['secretName']} is seen"
        draft.wait(Ref(CERTIFICATE.key, draft.namespace, name), "readiness", why)
    return usable and not kept.taken


def _watch_over(draft: Draft[RayCluster], certificate: Certificate, secret: Secret | None) -> None:
    """cert-manager leaves a Secret behind unless it names an owner, and a renewal can fail in silence."""
    if secret and issued(secret) and not certificate.terminating:
        owners = secret.owners.thaw()
        if all(owner.get("uid") != certificate.uid for owner in owners):
            kind = {"apiVersion": CERTIFICATE.api_version, "kind": CERTIFICATE.name}
            owners.append({**kind, "name": certificate.name, "uid": certificate.uid})
            reason = f"so that its private key goes with Certificate {certificate.name}"
            draft.patch(secret, {"metadata": {"ownerReferences": owners}}, reason, "adopt")
    if (end := certificate.status.not_after) and end - draft.now < _LAST_DAY:
        ready = find_condition(certificate.status.conditions, "Ready")
        why = f" ({ready.reason})" if ready and ready.reason else ""
        message = f"{certificate.ref} is valid until {timestamp(end)}, and has not been renewed{why}"
        draft.report("warning", "MTLSCertificateExpiringSoon", message)


def _warn_of_old_pods(draft: Draft[RayCluster], pods: list[Pod]) -> None:
    """Ray reads its certificate once, so a renewal does not reach a pod that runs."""
    ages = [(pod.created, pod.name) for pod in pods if pod.created and pod.setup.tls]
    if not ages:
        return
    created, name = min(ages)
    if (left := _LIFETIME - _NOTICE - (draft.now - created)) > timedelta(0):
        draft.poll(left, "the oldest pod's certificate nears its end")
        return
    message = (
        f"pod {name} started with a certificate of {duration(_LIFETIME)}, which ends about "
        f"{timestamp(created + _LIFETIME)}; Ray does not load a renewed one"
    )
    remedy = "delete the cluster's oldest pods before then"
    draft.report_problem(
        Problem("", message, code="MTLSPodOutlivesCertificate", level="warning", remedy=remedy)
    )


def drop_certificates(draft: Draft[RayCluster]) -> None:
    """Those that we have kept go once no pod can mount them, and their Secrets with them."""
    cluster = draft.root
    ours = [
        found
        for kind in (CERTIFICATE, ISSUER)
        for found in draft.objects.owned(kind, cluster)
        if KEPT_FIELDS in found.meta.annotations
        and found.name in (*certificate_names(cluster), *issuer_names(cluster))
    ]
    if ours and not draft.expects_any("create"):
        census = Census(draft.objects, cluster)
        if not any(pod.setup.tls and not pod.finished for pod in (*census.live, *census.terminating)):
            for found in ours:
                draft.delete(found, "mutual TLS is off, and no pod uses it")
