"""What the autoscaler may do: its ServiceAccount, Role and RoleBinding."""

from functools import partial

from ..._codec.kubernetes import ROLE, ROLE_BINDING, SERVICE_ACCOUNT
from ...engine.draft import Draft
from ...engine.feature import Need
from ...model import Document, RayCluster
from ...model._dependents import Role, RoleBinding
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from .. import names
from ..manifests import OPERATOR_LABELS, owned
from .live import live_head

_RBAC = "rbac.authorization.k8s.io"
_WHY = "the autoscaler needs it"


def named_account(cluster: RayCluster) -> str:
    return cluster.spec.head_group_spec.template.spec.service_account_name


def account(cluster: RayCluster) -> str:
    """That of the next head."""
    return named_account(cluster) or names.short(cluster.name)


def keep_access(draft: Draft[RayCluster]) -> list[Need]:
    cluster, name = draft.root, names.short(draft.root.name)
    head = live_head(draft.objects, cluster)
    # A head from before autoscaling was turned on has the default account, which all pods share.
    in_use = head.setup.account if head and head.setup.account != "default" else ""
    need = _keep_account(draft, in_use)
    if named_account(cluster) and not (need.met or in_use):
        return [need]
    subject, may_delete = in_use or account(cluster), cluster.spec.deletes_itself_when_idle

    def role() -> Json:
        found = draft.objects.get(ROLE, draft.namespace, name)
        return {**_labelled(cluster), "rules": _rules(found, cluster.name, may_delete).thaw()}

    def binding() -> Json:
        found = draft.objects.get(ROLE_BINDING, draft.namespace, name)
        subjects = _subjects(found, subject, draft.namespace).thaw()
        reference = {"apiGroup": _RBAC, "kind": "Role", "name": name}
        return {**_labelled(cluster), "subjects": subjects, "roleRef": reference}

    keep = partial(draft.keep, reason=_WHY, borrow=True)
    kept = (
        keep(ROLE, name, role, replace=("rules",), is_current=lambda r: _grants(r, cluster.name, may_delete)),
        keep(ROLE_BINDING, name, binding, replace=("subjects",), is_current=lambda b: _binds(b, subject)),
    )
    return [need, Need(met=not any(one.taken for one in kept), group=keys.HEAD_GROUP)]


def _keep_account(draft: Draft[RayCluster], in_use: str) -> Need:
    name = account(draft.root)
    found = draft.objects.get(SERVICE_ACCOUNT, draft.namespace, name)
    if found and (name == in_use or named_account(draft.root)):
        return Need()
    if named_account(draft.root):
        message = f"the head names ServiceAccount {name}, which does not exist; no head is created without it"
        draft.report("warning", "AutoscalerServiceAccountNotFound", message)
        return Need(met=False, group=keys.HEAD_GROUP)
    kept = draft.keep(SERVICE_ACCOUNT, name, partial(_labelled, draft.root), _WHY, borrow=True)
    return Need(kept.steps, not kept.taken, keys.HEAD_GROUP)


def _labelled(cluster: RayCluster) -> Json:
    return owned(names.short(cluster.name), cluster, {keys.CLUSTER: cluster.name, **OPERATOR_LABELS})


def _rules(found: Role | None, cluster: str, may_delete: bool) -> Document:
    """Ours, then those that others have added. Pods cannot be named: their names are not known yet."""
    verbs = ["get", "patch", "delete"] if may_delete else ["get", "patch"]
    ours = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
        {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "resourceNames": [cluster], "verbs": verbs},
    ]
    others = _entries(found.rules) if found else []
    for rule in ours:  # the first for these resources is the one that we or KubeRay wrote
        if earlier := next((other for other in others if other.get("resources") == rule["resources"]), None):
            others.remove(earlier)
    return Document.of([*ours, *others])


@cached_on
def _grants(role: Role, cluster: str, may_delete: bool) -> bool:
    return role.rules == _rules(role, cluster, may_delete)


def _subjects(found: RoleBinding | None, name: str, namespace: str) -> Document:
    """The first is ours, and any after it were added by others."""
    others = _entries(found.subjects)[1:] if found else []
    return Document.of([{"kind": "ServiceAccount", "name": name, "namespace": namespace}, *others])


@cached_on
def _binds(binding: RoleBinding, name: str) -> bool:
    wanted = {"kind": "ServiceAccount", "name": name, "namespace": binding.meta.namespace}.items()
    return any(wanted <= subject.items() for subject in _entries(binding.subjects))


def _entries(document: Document) -> list[Json]:
    entries = document.thaw()
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
