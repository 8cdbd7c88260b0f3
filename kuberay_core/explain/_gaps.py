"""What a dump lacks. A plan takes that for absent, though it is more often a short `kubectl get`."""

from collections.abc import Iterator
from datetime import timedelta

from ..model import Create, Plan, Report, Resource
from ..model._frozen import timestamp
from ..model.ray.keys import KUEUE_QUEUE
from ._dump import Dump, kubectl, note, warning

_CLOCK_SKEW = timedelta(minutes=1)
_SYMPTOMS = ("PodNotReady", "PodFailsReadiness", "PodStuck", "WaitingForCluster", "ReplicaFailure")
_AMBIGUOUS = ("certificates", "issuers", "routes")  # several projects have such a kind
# The planners' reports that an object is missing, with its kind.
_MISSING = {
    "AutoscalerServiceAccountNotFound": "ServiceAccount",
    "ClaimNotFound": "PersistentVolumeClaim",
    "RayClusterNotFound": "RayCluster",
}


def fetch_everything(dump: Dump, root: Resource) -> str:
    """kubectl refuses the whole command for one kind that is not served, so only those in use are named."""
    operator = dump.operator
    kinds = [
        *operator.watched(dump.snapshot.settings, features=False),
        *dump.named_kinds,
        *(operator.kinds.get(k) for k in dump.kinds),
    ]
    served = [kind for key, kind in operator.kinds.items() if kind in kinds and key != "Secret"]
    plurals = [
        f"{kind.plural}.{kind.group}" if kind.plural in _AMBIGUOUS else kind.plural
        for kind in sorted(served, key=lambda kind: (kind.key not in operator.by_root, kind.plural))
    ]
    plurals += ["events", "nodes", "resourcequotas"]
    if KUEUE_QUEUE in root.meta.labels or "Workload" in dump.kinds:
        plurals.append("workloads.kueue.x-k8s.io")
    command = kubectl(root.meta.namespace, "get", ",".join(dict.fromkeys(plurals)), "-o", "yaml")
    return f"fetch everything: {command}"


def unless_left_out(report: Report, dump: Dump, root: Resource) -> Report:
    """That an object is missing is not known if the dump has nothing of its kind."""
    kind = _MISSING.get(report.code)
    if kind is None or kind in dump.kinds:
        return report
    return note(
        root, "KindsLeftOut", f"the input has no {kind}s, so the plan waits for one that may well be there"
    )


def gaps(dump: Dump, root: Resource, share: Plan, implied: set[str]) -> Iterator[Report]:
    """`implied` are the kinds that the root's status shows to exist."""
    if root.meta.created and root.meta.created > dump.now + _CLOCK_SKEW:
        message = f"it was created at {timestamp(root.meta.created)}, after the clock; set --now"
        yield warning(root, "ClockBehind", message)
    if dump.paged:
        message = "the input is one page of a longer list, so objects that exist may be taken for absent"
        yield warning(root, "PartialList", message, remedy=fetch_everything(dump, root))
    created = {action.target.kind for action in share.actions if isinstance(action, Create)}
    if missing := sorted((implied | created) - dump.kinds):
        message = f"the input has no {' or '.join(missing)} at all, so the plan takes it that none exists"
        remedy = "" if missing == ["Secret"] else fetch_everything(dump, root)
        yield (warning if implied - dump.kinds else note)(root, "KindsLeftOut", message, remedy=remedy)


def more_evidence(dump: Dump, root: Resource, findings: list[Report]) -> Iterator[Report]:
    """For a root in trouble, the kinds that may hold the cause and are not in the dump."""
    wanted = (
        {"Workload"}
        if KUEUE_QUEUE in root.meta.labels and getattr(getattr(root, "spec", None), "suspend", False)
        else set()
    )
    if any(finding.code in _SYMPTOMS and finding.level != "info" for finding in findings):
        wanted |= {"Event", "Node"}
    if (lacking := sorted(wanted - dump.kinds)) and (fetch := fetch_everything(dump, root)) not in [
        f.remedy for f in findings
    ]:
        message = (
            f"the input has no {' or '.join(kind + 's' for kind in lacking)}, which may hold a deeper cause"
        )
        yield note(root, "MoreEvidence", message, remedy=fetch)
