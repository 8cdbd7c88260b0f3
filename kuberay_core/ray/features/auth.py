"""Token authentication. The spec decides for the next head; all that talks to a live head follows it."""

from collections.abc import Iterator
from functools import partial

from ..._codec.ray_setup import env_by_name, read_auth
from ...engine.controller import Owns, Reads
from ...engine.draft import Draft
from ...engine.feature import Feature, Need
from ...model import ClusterSpec, Pod, Problem, RayCluster, Ref, Secret, Store
from ...model._frozen import Json
from ...model._memo import cached_on
from ...model.ray import keys
from ...model.ray.cluster import Group
from ...model.ray.setup import PLAIN, TOKEN_KEY, Auth
from .. import names
from ..cluster.census import Census, may_use
from ..cluster.spec_hash import earlier_hashes, spec_hash
from ..kinds import RAY_CLUSTER, RAY_SECRET
from ..manifests import append_missing, env, owned, runs_at_least
from ..pods.hooks import CleanUpPod, RayClient, RayStart
from .live import live_head, replace_strangers

_NONE = PLAIN.auth
_MOUNT = {"name": "ray-token", "mountPath": "/var/run/secrets/ray.io/serviceaccount", "readOnly": True}
_VOLUME = {"name": "ray-token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}


# What the spec asks for


def _by_hand(group: Group) -> bool:
    return any(entry.name.startswith("RAY_AUTH_") for entry in group.ray_container.env)


def _asked_for(spec: ClusterSpec, cluster_name: str) -> Auth:
    return _apart_from_names(spec) or Auth("token", names.short(cluster_name))


@cached_on
def _apart_from_names(spec: ClusterSpec) -> Auth | None:
    """None stands for a token in the Secret that is named after the cluster."""
    options, head = spec.auth_options, spec.head_group_spec
    if options is None and _by_hand(head):
        return read_auth(env_by_name(head.template.document.thaw()["spec"]["containers"][0]))
    if options is None:  # from 2.61, a head that is given no token exits
        return None if runs_at_least(spec, 2, 61) else _NONE
    if options.mode == "disabled":
        return Auth("disabled")
    if options.mode != "token" and not runs_at_least(spec, 2, 52):
        return _NONE
    if options.enable_k8s_token_auth:
        return Auth("token", by_kubernetes=True)
    return Auth("token", options.secret_name) if options.secret_name else None


@cached_on
def _problems(spec: ClusterSpec) -> tuple[Problem, ...]:
    return tuple(problem.under("spec.authOptions") for problem in _broken_rules(spec))


def _broken_rules(spec: ClusterSpec) -> Iterator[Problem]:
    options = spec.auth_options
    assert options is not None
    if options.mode == "token" and not runs_at_least(spec, 2, 52):
        yield Problem("mode", "token needs rayVersion 2.52.0 or later")
    if not options.mode and not runs_at_least(spec, 2, 52):
        message = (
            "means token when it is not set, which needs rayVersion 2.52.0 or later; authentication is off"
        )
        yield Problem("mode", message, level="warning")
    if options.enable_k8s_token_auth:
        if options.mode not in ("", "token") or not runs_at_least(spec, 2, 55):
            yield Problem("enableK8sTokenAuth", "needs mode token and rayVersion 2.55.0 or later")
        if options.secret_name:
            yield Problem("secretName", "cannot be combined with enableK8sTokenAuth")


def _validate(cluster: RayCluster) -> tuple[Problem, ...]:
    return () if cluster.spec.auth_options is None else _problems(cluster.spec)


# What is in force


def _deferred(objects: Store, cluster: RayCluster) -> bool:
    """Whether a token that only a default asks for waits for an edit, since workers outlive this head."""
    options = cluster.spec.auth_options
    if not cluster.fault_tolerant or (options.mode if options else _by_hand(cluster.spec.head_group_spec)):
        return False
    head = live_head(objects, cluster)
    if (head and head.setup.auth.on) or not _asked_for(cluster.spec, cluster.name).on:
        return False
    digest = spec_hash(cluster.spec)
    if keys.AUTH_DEFERRED in cluster.meta.annotations:
        return cluster.meta.annotations[keys.AUTH_DEFERRED] == digest
    pods = [head] if head else Census(objects, cluster).live
    unedited = {"", digest, *earlier_hashes(cluster.spec)}
    return bool(pods) and all(pod.spec_hash in unedited and not pod.setup.auth.on for pod in pods)


def _for_next_head(objects: Store, cluster: RayCluster) -> Auth:
    return _NONE if _deferred(objects, cluster) else _asked_for(cluster.spec, cluster.name)


def _in_force(objects: Store, cluster: RayCluster) -> Auth:
    head, asked = live_head(objects, cluster), _asked_for(cluster.spec, cluster.name)
    if head is None:
        return _for_next_head(objects, cluster)
    auth = head.setup.auth
    # A head whose token is written inline shows no Secret to share.
    return asked if auth == Auth("token") and asked.on else auth


def token_secret(objects: Store, cluster: RayCluster) -> str:
    """The Secret whose token goes with calls to this cluster's Ray, or empty if it asks for none."""
    auth = _in_force(objects, cluster)
    if auth.on:
        return (
            names.short(cluster.name) if auth.by_kubernetes else auth.secret if auth.key == TOKEN_KEY else ""
        )
    # A head can get its mode where we do not look, as from `envFrom`, and one that has none ignores a token.
    name = _asked_for(cluster.spec, cluster.name).secret
    found = objects.peek(Ref("Secret", cluster.meta.namespace, name))
    return name if isinstance(found, Secret) and found.auth_token and may_use(cluster, found) else ""


# Objects and pods


def _wanted(draft: Draft[RayCluster]) -> list[Need]:
    cluster = draft.root
    head, asked = live_head(draft.objects, cluster), _asked_for(cluster.spec, cluster.name)
    if head and head.setup.replaces_workers:
        replace_strangers(draft, head, _strangers(draft.objects, cluster, head.setup.auth), "authentication")
    if not asked.on:
        if head and cluster.fault_tolerant and not (head.spec_hash or head.setup.auth.on):
            _record_spec(draft)  # another's pods cannot tell that a later token was asked for by an edit
        return []
    if _deferred(draft.objects, cluster):
        _defer(draft)
        return []
    if head and head.setup.auth.on and keys.AUTH_DEFERRED in cluster.meta.annotations:
        draft.annotate(cluster, {keys.AUTH_DEFERRED: None}, "the head has its token now", "unmark")
    options = cluster.spec.auth_options
    named = options.secret_name if options else _by_hand(cluster.spec.head_group_spec)
    not_yet = options is None and head is not None and head.setup.auth.secret != asked.secret
    return [] if named or not_yet or asked.by_kubernetes else _keep_secret(draft, asked.secret, head)


def _keep_secret(draft: Draft[RayCluster], name: str, head: Pod | None) -> list[Need]:
    in_use = head is not None and head.setup.auth.secret == name
    if in_use and draft.objects.get(RAY_SECRET, draft.namespace, name):
        return []
    # Without its token, which must be unguessable and so is added by `wire`.
    build = partial(owned, name, draft.root, {keys.CLUSTER: draft.root.name})
    kept = draft.keep(RAY_SECRET, name, build, "Ray needs a token", borrow=True, token_key=TOKEN_KEY)
    return [Need(kept.steps, not kept.taken)] if head is None or in_use else []


def _record_spec(draft: Draft[RayCluster]) -> None:
    if keys.AUTH_DEFERRED not in draft.root.meta.annotations:
        reason = "record today's spec, so that only an edit turns token authentication on"
        draft.annotate(draft.root, {keys.AUTH_DEFERRED: spec_hash(draft.root.spec)}, reason, "defer auth of")


def _defer(draft: Draft[RayCluster]) -> None:
    _record_spec(draft)
    message = (
        "authentication is off, and a token would lock out the workers that outlive their head; "
        "it is turned on for the first head after an edit of the spec, such as setting this to token"
    )
    draft.report("warning", "AuthenticationDeferred", message, "spec.authOptions.mode")


def _strangers(objects: Store, cluster: RayCluster, auth: Auth) -> list[Pod]:
    """The workers that could never join a head with this auth, and whose replacements could."""
    workers = Census(objects, cluster).workers
    return [
        pod
        for group in cluster.spec.worker_group_specs
        if not _by_hand(group)
        for pod in workers.get(group.group_name, ())
        if not auth.admits(pod.setup.auth)
    ]


def _mark_head(pod: RayStart) -> None:
    """Only a head that we build marks workers to go, so that a takeover deletes none."""
    objects, cluster = pod.snapshot.objects, pod.cluster
    if not pod.head or _by_hand(pod.group):
        return
    awaited = pod.snapshot.memory.of(cluster.uid).expectations
    unseen = any(one.verb == "create" and one.group not in ("", keys.HEAD_GROUP) for one in awaited)
    if unseen or _strangers(objects, cluster, _in_force(objects, cluster)):
        pod.manifest["metadata"]["annotations"][keys.REPLACES_WORKERS] = "true"


def _authenticate(client: RayClient) -> None:
    auth, container = _in_force(client.snapshot.objects, client.cluster), client.container
    if auth.mode:
        append_missing(container, "env", env("RAY_AUTH_MODE", auth.mode))
    if auth.by_kubernetes:
        append_missing(container, "env", env("RAY_ENABLE_K8S_TOKEN_AUTH", "true"))
        append_missing(container, "volumeMounts", _MOUNT)
        append_missing(client.pod_spec, "volumes", _VOLUME)
    elif auth.secret:
        append_missing(container, "env", _token(auth))


def _token(auth: Auth) -> Json:
    return {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": {"name": auth.secret, "key": auth.key}}}


def _drop_lost_token(pod: CleanUpPod) -> None:
    """Redis needs no token, and a pod does not start without a Secret that it names."""
    auth, container = _in_force(pod.snapshot.objects, pod.cluster), pod.manifest["spec"]["containers"][0]
    if auth.secret == names.short(pod.cluster.name):
        found = pod.snapshot.objects.get(RAY_SECRET, pod.cluster.meta.namespace, auth.secret)
        if found is None or found.terminating or not may_use(pod.cluster, found):
            ours = _token(auth), env("RAY_AUTH_MODE", auth.mode)
            container["env"] = [entry for entry in container["env"] if entry not in ours]


def _secrets(cluster: RayCluster) -> list[str]:
    return [_asked_for(cluster.spec, cluster.name).secret]


TOKEN_AUTH = Feature(
    name="token authentication",
    of=RAY_CLUSTER,
    owns=[Owns(RAY_SECRET, ["create"], label=keys.CLUSTER)],
    reads=[Reads(RAY_SECRET, _secrets)],
    validate=_validate,
    wanted=_wanted,
    edits={RayStart: _mark_head, RayClient: _authenticate, CleanUpPod: _drop_lost_token},
)
