"""The invariants of the gated features hold for the planner, and each catches planners that break it."""

import pytest
from attrs import evolve

from kuberay_core import Create, Delete, Patch, plan
from kuberay_core.model import Document, RayCluster
from kuberay_core.testing import CheckFailed, check_scenario
from kuberay_core.testing.ray.features import openings

from .broken import altered, everything

REFUSED, UNANSWERED, RETAINED, EDITED, *_ = OPENINGS = list(openings())
POLICY, CLAIM = "no-pod-before-its-policy", "retained-claim-is-never-deleted"


def starts_pods_regardless(snapshot):
    """As KubeRay does: policies are planned beside the pods, which do not wait."""
    bare = altered(snapshot, RayCluster, lambda c: evolve(c, spec=evolve(c.spec, network_policy=None)))
    policies = [a for a in plan(snapshot).actions if isinstance(a, Create) and a.noun == "NetworkPolicy"]
    rest = plan(bare)
    return evolve(rest, actions=(*policies, *(a for a in rest.actions if not isinstance(a, Delete))))


def claims_in(snapshot):
    return snapshot.objects.of_kind("PersistentVolumeClaim")


def on_each_claim(snapshot, action_for):
    result = plan(snapshot)
    more = [action_for(c, claim) for c in everything(snapshot, RayCluster) for claim in claims_in(snapshot)]
    return evolve(result, actions=(*filter(None, more), *result.actions))


def adopts_any_claim(snapshot):
    def adopt(cluster, claim):
        owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": cluster.name, "uid": cluster.uid}
        patch = Document.of({"metadata": {"ownerReferences": [{**owner, "controller": True}]}})
        where = {"root": cluster.ref, "target": claim.ref, "resource_version": claim.resource_version}
        return None if claim.owner_uid else Patch(**where, uid=claim.uid, patch=patch, reason="it is in use")

    return on_each_claim(snapshot, adopt)


def deletes_an_old_claim(snapshot):
    def delete(cluster, claim):
        old = claim.meta.created < cluster.meta.created
        return (
            Delete(root=cluster.ref, target=claim.ref, uid=claim.uid, reason="start afresh") if old else None
        )

    return on_each_claim(snapshot, delete)


def never_lets_go(snapshot):
    result = plan(snapshot)
    return evolve(result, actions=tuple(a for a in result.actions if not isinstance(a, Patch)))


def test_the_planner_passes_and_both_invariants_apply():
    summaries = [check_scenario(opening) for opening in OPENINGS]
    assert all(sum(summary.applied[name] for summary in summaries) for name in (POLICY, CLAIM))


@pytest.mark.parametrize(
    ("planner", "opening", "invariant"),
    [
        (starts_pods_regardless, REFUSED, POLICY),
        (starts_pods_regardless, UNANSWERED, POLICY),
        (adopts_any_claim, RETAINED, CLAIM),
        (deletes_an_old_claim, RETAINED, CLAIM),
        (never_lets_go, EDITED, CLAIM),
    ],
)
def test_a_broken_planner_is_caught(planner, opening, invariant):
    with pytest.raises(CheckFailed, match=invariant):
        check_scenario(opening, planner)
