"""The objects that a cluster needs beside its pods. One that fails holds back only what needs it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from ..._codec.kinds import Kind
from ..._codec.kubernetes import ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT
from ...engine.draft import Draft
from ...model import RayCluster
from ...model._dependents import ServiceAccount
from ...model._frozen import Json
from .. import names
from ..features import auth, autoscaler


@attrs.frozen
class Needs:
    """The steps that a new pod depends on. None means that no such pod can be created."""

    head: tuple[str, ...] | None
    workers: tuple[str, ...] | None


def plan_dependents(draft: Draft[RayCluster]) -> Needs:
    cluster = draft.root
    account = _rbac(draft) if cluster.spec.enable_in_tree_autoscaling else ()
    secret: tuple[str, ...] = ()
    if auth.wants_secret(cluster):
        name, build = names.short(cluster.name), partial(auth.secret, cluster)
        reason = "the cluster has authOptions and no Secret for its token"
        secret = draft.keep(SECRET, name, build, reason, borrow=True, token_key="auth_token").steps
    return Needs(head=None if account is None else (*account, *secret), workers=secret)


def _rbac(draft: Draft[RayCluster]) -> tuple[str, ...] | None:
    cluster = draft.root
    builders: dict[Kind[Any], Callable[[RayCluster], Json]] = {
        ROLE: autoscaler.role,
        ROLE_BINDING: autoscaler.role_binding,
    }
    chosen = cluster.spec.head_group_spec.template.spec.service_account_name
    if not chosen:
        builders = {SERVICE_ACCOUNT: autoscaler.service_account, **builders}
    elif not draft.objects.get(ServiceAccount, draft.namespace, chosen):
        message = (
            f"the head names ServiceAccount {chosen}, which does not exist; no head is created without it"
        )
        draft.report("warning", "AutoscalerServiceAccountNotFound", message)
        return None
    name, steps = names.short(cluster.name), {}
    for kind, build in builders.items():
        kept = draft.keep(kind, name, partial(build, cluster), "the autoscaler needs it", borrow=True)
        steps[kind] = kept.steps
    return steps.get(SERVICE_ACCOUNT, ())
