"""Histories with the gated features, and what must hold of a cluster's policies and its claim."""

from collections.abc import Iterator

import attrs

from ...model import Ref, Settings
from ...model._frozen import Json
from ...model.ray import keys
from ...sim import Scenario, Verb, World
from ...sim import events as e
from ...sim.ray.claims import CLAIM, claims_of
from ...sim.stored import EMPTY, Tree, dig, label, name_of, owner_of, ref_of, terminating, uid_of
from .._histories import ENVIRONMENT, seconds
from .._invariant import Invariant, Step, Verdicts
from .._suite import Aspect, Choose
from .manifests import plain_cluster_spec, plain_job, plain_service, resource
from .truth import owned, owner_versions

_POLICY = "NetworkPolicy.networking.k8s.io"
_GATES = (
    "GCSFaultToleranceEmbeddedStorage",
    "RayClusterHistoryServer",
    "RayClusterMTLS",
    "RayClusterNetworkPolicy",
    "SidecarSubmitterRestart",
)
_TIME_TO_LET_GO = seconds(60)  # longer than any lag that is judged
_SPEC_FIELDS = {"RayJob": "rayClusterSpec", "RayService": "rayClusterConfig"}
_ANYWHERE = [{"ports": [{"port": 53, "protocol": "UDP"}, {"port": 443}, {"port": 8265}]}]
_ISOLATED: Json = {
    "networkPolicy": {
        "head": {"ingressRules": _ANYWHERE, "egressRules": _ANYWHERE},
        "worker": {"egressRules": _ANYWHERE},
    }
}
_TLS: Json = {"tlsOptions": {"enabled": True}}
_BACKEND = [{"name": "STORAGE_BACKEND", "value": "gcs"}, {"name": "GCS_BUCKET", "value": "logs"}]
_COLLECTED: Json = {"historyServerOptions": {"collectorOptions": {"image": "collector:1", "env": _BACKEND}}}


def _stored(policy: str) -> Json:
    options = {"backend": "rocksdb", "redisAddress": None, "storage": {"deletionPolicy": policy}}
    return {"gcsFaultToleranceOptions": options}


def _with_gates(settings: Settings) -> Settings:
    return attrs.evolve(settings, feature_gates={**settings.feature_gates, **dict.fromkeys(_GATES, True)})


def _trouble_with(choose: Choose, kind: str) -> list[e.Event]:
    return [
        choose(
            [
                e.RefuseRequests(kind=kind, code=choose([403, 500]), lasting=seconds(30)),
                e.LoseReply(kind=kind),
                e.LagCache(kind=kind),
                *([] if kind == CLAIM else [e.DeleteOwned(kind=kind)]),
            ]
        )
    ]


def vary(choose: Choose, scenario: Scenario) -> Scenario:
    root, *others = (document.thaw() for document in scenario.objects)
    alone = root["kind"] == "RayCluster"
    spec = root["spec"] if alone else root["spec"].get(_SPEC_FIELDS[root["kind"]])
    if spec is None:
        return scenario
    editable = alone and "upgradeStrategy" not in spec
    events: list[e.Event] = []
    if choose([True, False]):
        spec |= _ISOLATED
        events += _trouble_with(choose, "NetworkPolicy")
    if choose([False, True]):
        spec |= _TLS
        events += choose([[e.StallCertificates(lasting=seconds(20))], _trouble_with(choose, "Certificate")])
        turned_off = [e.Edit(patch={"spec": {"tlsOptions": None}}), e.EvictPod(group="head")]
        events += turned_off if editable and choose([False, True]) else []
    if "gcsFaultToleranceOptions" not in spec and choose([False, True]):
        spec |= _stored(choose(["DeleteWithCluster", "Retain"]))
        events += _trouble_with(choose, CLAIM)
        events += [e.Edit(patch={"spec": _stored(choose(["Retain", "DeleteWithCluster"]))})] * editable
    spec |= choose([{}, _COLLECTED])
    routed = choose([False, False, True])
    if routed:
        spec["headGroupSpec"]["enableIngress"] = True
        events += _trouble_with(choose, "Route")
    timed = [(seconds(choose([0, 3, 20, 45])), event) for event in events]
    return attrs.evolve(
        scenario,
        objects=[root, *others],
        events=sorted([*timed, *scenario.events], key=lambda pair: pair[0]),
        settings=attrs.evolve(_with_gates(scenario.settings), openshift=routed),
    )


def _opening(extras: Json, *events: tuple[float, e.Event]) -> Scenario:
    return Scenario(
        objects=[resource("RayCluster", plain_cluster_spec(1) | extras)],
        events=[(seconds(at), event) for at, event in events],
        settings=_with_gates(Settings()),
        environment=ENVIRONMENT,
    )


def openings() -> Iterator[Scenario]:
    yield _opening(_ISOLATED, (0, e.RefuseRequests(kind="NetworkPolicy", lasting=seconds(10))))
    yield _opening(_ISOLATED, (0, e.RefuseRequests(kind="NetworkPolicy", code=500, lasting=seconds(10))))
    yield _opening(_stored("Retain"), (20, e.Recreate()), (40, e.Remove()))
    edit = e.Edit(patch={"spec": _stored("Retain")})
    yield _opening(_stored("DeleteWithCluster"), (20, edit), (90, e.Remove()))
    yield _opening(_TLS, (40, e.StallCertificates(lasting=seconds(20))), (41, e.EvictPod(group="head")))
    routed = plain_cluster_spec(1)
    routed["headGroupSpec"]["enableIngress"] = True
    roots = plain_job(rayClusterSpec=routed), plain_service(rayClusterConfig=routed)
    yield Scenario(
        description="on OpenShift",
        objects=[{**root, "metadata": {"name": root["kind"].lower()}} for root in roots],
        settings=Settings(openshift=True),
        environment=ENVIRONMENT,
    )


def _selects(policy: Tree, pod: Tree) -> bool:
    wanted = dig(policy, "spec", "podSelector", "matchLabels", default=EMPTY)
    same_place = policy["metadata"]["namespace"] == pod["metadata"]["namespace"]
    return same_place and all(label(pod, key) == value for key, value in wanted.items())


def pods_wait_for_their_policy(step: Step) -> Verdicts:
    for effect in step.done("create", "Pod"):
        pod, world = effect.latest, step.before
        clusters = owner_versions(world, pod) if label(pod, keys.NODE_TYPE) else []
        if clusters and all(dig(cluster, "spec", "networkPolicy") is not None for cluster in clusters):
            # The controller cannot know of a deletion that its cache has yet to show.
            lately = [c.before for c in world.undelivered if c.target.kind == _POLICY and c.before]
            earlier = step.effects[: step.effects.index(effect)]
            made = [c.after for c in earlier if c.target.kind == _POLICY and c.after]
            policies = *world.objects.of_kind(_POLICY), *lately, *made
            covered = any(_selects(policy, pod) for policy in policies)
            yield None if covered else f"pod {name_of(pod)} is created, and no NetworkPolicy selects it"


def _retains(cluster: Tree | None) -> bool:
    options = dig(cluster, "spec", "gcsFaultToleranceOptions", default=EMPTY)
    return (options.get("backend"), dig(options, "storage", "deletionPolicy")) == ("rocksdb", "Retain")


def _wrongly_collected(step: Step, claim: Tree) -> str | None:
    """The controller has had its chance if it saw the edit in good time, and nothing stood in its way."""
    changes = [c for c in step.history if c.before and uid_of(c.before) == owner_of(claim).get("uid")]
    edits = [c.at for c in changes if c.after and _retains(c.after) != _retains(c.before)]
    if not edits or not _retains(changes[-1].latest):
        return None
    faulty = any(c.actor == "controller" and (c.code >= 400 or not c.answered) for c in step.history)
    seen = [c.at for c in changes if c.at >= edits[-1] and c.verb == Verb.STATUS and _is_observed(c.latest)]
    if faulty or not seen or step.after.now - seen[0] < _TIME_TO_LET_GO:
        return None
    return f"claim {name_of(claim)} is to be retained, and goes with its cluster"


def _is_observed(cluster: Tree) -> bool:
    return bool(dig(cluster, "status", "observedGeneration") == cluster["metadata"].get("generation"))


def retained_claims_stay(step: Step) -> Verdicts:
    """An owner is as good as a delete, since the garbage collector follows it."""
    for effect in step.effects:
        if effect.target.kind != CLAIM or effect.before is effect.after:
            continue
        if effect.actor != "controller":
            collected = effect.verb == Verb.DELETE and owner_of(effect.latest)
            yield from [_wrongly_collected(step, effect.latest)] if collected else ()
            continue
        claim, owner = effect.latest, owner_of(effect.latest)
        if effect.verb == Verb.DELETE:
            owners = owner_versions(step.before, claim) if owner else []
            retained = all(map(_retains, owners))
            yield f"claim {name_of(claim)} is to be retained, and is deleted" if retained else None
        elif not owner or (effect.before and owner_of(effect.before)):
            yield None
        elif (owners := owner_versions(step.before, claim)) and all(map(_retains, owners)):
            yield f"claim {name_of(claim)} is to be retained, and is given an owner that takes it along"
        else:
            older = any(_created(claim) < _created(cluster) for cluster in owners)
            yield (f"claim {name_of(claim)} is older than its new owner" if older else None)


def _created(obj: Tree) -> str:
    return str(obj["metadata"]["creationTimestamp"])


def outlasts(step: Step, obj: Tree) -> bool:
    clusters = (c.after for c in step.history if c.after and c.target.kind == "RayCluster")
    return obj["kind"] == CLAIM and any(
        name_of(c) == label(obj, keys.CLUSTER) and _retains(c) for c in clusters
    )


def shortfalls(world: World, root: Tree) -> Iterator[str]:
    if ref_of(root).kind != "RayCluster" or terminating(root):
        return
    if _retains(root):
        for claim in owned(world, uid_of(root), CLAIM):
            yield f"claim {name_of(claim)} is to be retained, and would still go with the cluster"
    pods = [pod for pod in owned(world, uid_of(root), "Pod") if not terminating(pod)]
    if dig(root, "spec", "networkPolicy") is not None:
        policies = owned(world, uid_of(root), "NetworkPolicy")
        bare = (pod for pod in pods if not any(_selects(policy, pod) for policy in policies))
        yield from (f"no NetworkPolicy selects pod {name_of(pod)}" for pod in bare)


def excuses(world: World, root: Tree) -> bool:
    """A head cannot start while the claim is going, which a stuck pod can make last for good."""
    if not world.objects.count_of_kind(CLAIM):
        return False
    clusters = root, *owned(world, uid_of(root), "RayCluster")
    refs = {Ref(CLAIM, root["metadata"]["namespace"], f"{name_of(cluster)}-gcs-pvc") for cluster in clusters}
    going = {ref for ref in refs if (claim := world.objects.get(ref)) and terminating(claim)}
    return bool(going) and any(going.intersection(claims_of(pod)) for pod in world.objects.of_kind("Pod"))


ASPECT = Aspect(
    name="features",
    kinds=["RayCluster", "RayJob", "RayService"],
    vary=vary,
    openings=openings,
    shortfalls=shortfalls,
    excuses=excuses,
    outlasts=outlasts,
    invariants=[
        Invariant(
            name="no-pod-before-its-policy",
            statement="No pod of a cluster with `networkPolicy` is created before its NetworkPolicy exists.",
            judge=pods_wait_for_their_policy,
            lag_under=None,
            exemptions=("an edit, or a policy's deletion, that the cache has yet to show",),
        ),
        Invariant(
            name="retained-claim-is-never-deleted",
            statement=(
                "A claim that is to be retained, or is older than its cluster, is never deleted, "
                "nor given an owner that would take it along."
            ),
            judge=retained_claims_stay,
            exemptions=("an edit to `Retain` in the cluster's last minute, or while writes are refused",),
        ),
    ],
)
