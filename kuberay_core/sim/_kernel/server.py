"""The API server's writes: it stores, checks and answers, and never acts by itself."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeAlias

from ..._codec.scalars import MAPPINGS
from ...engine.names import generated
from ...model import FrozenMap, Problem, Ref
from ...model._frozen import timestamp
from ..stored import EMPTY, Stored, Tree, dig, finished, merged, node_of, terminating
from .admission import admitted, defaulted, over_quota, problem_of_write
from .routes import Route
from .shapes import DELETE_OPTIONS, checker, misshapen
from .values import Verb, new_effect

if TYPE_CHECKING:
    from .context import Context

Answer: TypeAlias = tuple[int, Any]

_SERVERS_OWN = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_POLICY_FINALIZERS = {"Foreground": "foregroundDeletion", "Orphan": "orphan", "Background": ""}
_DELETE_OPTIONS = checker(DELETE_OPTIONS)


def failure(code: int, reason: str, message: str) -> Answer:
    status = {"status": "Failure", "code": code, "reason": reason, "message": message}
    return code, {"kind": "Status", "apiVersion": "v1", **status}


def not_found(ref: Ref) -> Answer:
    return failure(404, "NotFound", f'{ref.kind} "{ref.name}" not found')


def _invalid(ref: Ref, problem: Problem | str) -> Answer:
    return failure(422, "Invalid", f'{ref.kind} "{ref.name}" is invalid: {problem}')


def store(sim: "Context", ref: Ref, obj: Tree | None) -> Tree | None:
    """Write or remove an object. A write that changes nothing keeps the resource version."""
    old = sim.objects.get(ref)
    if obj == old:
        return old
    sim.serial += 1
    if obj is not None:
        obj = Stored(obj, metadata=FrozenMap(obj["metadata"], resourceVersion=str(sim.serial)))
        obj.ref = ref
    sim.objects = sim.objects._replaced(ref, old, obj)
    return obj


def write(
    sim: "Context", who: str, verb: Verb, ref: Ref, body: Any, note: str = "", answered: bool = True
) -> Answer:
    """Carry out one write, and record what it did."""
    if verb is Verb.CREATE and not ref.name and (prefix := dig(body, "metadata", "generateName")):
        ref = ref._replace(name=generated(str(prefix)[:58], sim.digest(sim.serial)))
    before, route = sim.objects.get(ref), sim.rules.wiring.routes.by_key.get(ref.kind)
    if route is None or (verb is Verb.STATUS and not route.has_status):
        answer = not_found(ref)
    elif not isinstance(body, MAPPINGS) or not isinstance(body.get("metadata", EMPTY), MAPPINGS):
        answer = failure(400, "BadRequest", "the body, or its metadata, is not an object")
    elif verb is Verb.CREATE:
        answer = _create(sim, route, ref, body)
    elif before is None:
        answer = not_found(ref)
    elif verb is Verb.DELETE:
        answer = _delete(sim, ref, before, body)
    else:
        answer = _patch(sim, route, ref, before, body, status=verb is Verb.STATUS)
    note = note if answer[0] < 300 else answer[1]["message"]
    sim.effects.append(
        new_effect(
            sim.now, who, verb, ref, before, sim.objects.get(ref), answer[0], answered, note, sent=body
        )
    )
    return answer


def bind(sim: "Context", who: str, ref: Ref, node: str) -> Answer:
    """A pod's `binding` subresource."""
    pod = sim.objects.get(ref)
    if pod is None:
        return not_found(ref)
    if node_of(pod) or pod["spec"].get("schedulingGates") or terminating(pod):
        return failure(409, "Conflict", f'pod "{ref.name}" is already bound, gated or being deleted')
    bound = store(sim, ref, merged(pod, {"spec": {"nodeName": node}, "status": {"conditions": None}}))
    sim.effects.append(new_effect(sim.now, who, Verb.UPDATE, ref, pod, bound))
    return 201, {"kind": "Status", "status": "Success"}


def _create(sim: "Context", route: Route, ref: Ref, body: Mapping[str, Any]) -> Answer:
    if not ref.name:
        return _invalid(ref, "metadata.name: is required")
    metadata = {key: value for key, value in body.get("metadata", EMPTY).items() if key not in _SERVERS_OWN}
    fields = {**body, "metadata": {**metadata, "name": ref.name}}
    if route.ignores_status and ref.kind != "Node":  # which a kubelet registers whole
        fields.pop("status", None)
    identified = FrozenMap(fields, metadata={**fields["metadata"], "uid": "not yet given"})
    if problem := problem_of_write(sim, ref.kind, identified):
        return _invalid(ref, problem)
    obj = admitted(sim, route, ref, fields)
    # Admission runs before storage: a name that exists gets 403 too, and is charged all the same.
    if ref.kind == "Pod" and (why := over_quota(sim, ref)):
        return failure(403, "Forbidden", f'pods "{ref.name}" is forbidden: {why}')
    if namesake := sim.objects.get(ref):
        prefix = "object is being deleted: " if terminating(namesake) else ""
        return failure(409, "AlreadyExists", f'{prefix}{ref.kind} "{ref.name}" already exists')
    return 201, store(sim, ref, obj)


def _patch(
    sim: "Context", route: Route, ref: Ref, old: Tree, patch: Mapping[str, Any], *, status: bool
) -> Answer:
    stored, sent = old["metadata"], patch.get("metadata", EMPTY)
    if sent.get("resourceVersion") not in (None, "", stored["resourceVersion"]):
        return failure(409, "Conflict", f'{ref.kind} "{ref.name}" has been modified')
    # A custom resource's /status ignores all metadata, a wrong UID included.
    if sent.get("uid") not in (None, stored["uid"]) and not (status and route.custom):
        return _invalid(ref, "metadata.uid: is immutable")
    if status:
        changes = {"status": patch.get("status") or EMPTY}
        if problem := misshapen(changes, sim.rules.wiring.checks[ref.kind]):
            return _invalid(ref, problem)
        return 200, store(sim, ref, merged(old, changes))
    editable = {key: value for key, value in sent.items() if key not in (*_SERVERS_OWN, "name", "namespace")}
    ignored = ("kind", "apiVersion", *(["status"] if route.ignores_status else []))
    new = merged(
        old, {**{key: value for key, value in patch.items() if key not in ignored}, "metadata": editable}
    )
    if problem := problem_of_write(sim, ref.kind, new, patch):
        return _invalid(ref, problem)
    metadata = {key: value for key, value in new["metadata"].items() if value not in (EMPTY, ())}
    if terminating(old) and set(metadata.get("finalizers", ())) - set(stored.get("finalizers", ())):
        return _invalid(ref, "no new finalizers can be added if the object is being deleted")
    new = defaulted(sim, ref.kind, new)
    if "generation" in stored and _desired(new) != _desired(old):
        metadata["generation"] = stored["generation"] + 1
    new = FrozenMap(new, metadata=FrozenMap(metadata))
    return 200, store(sim, ref, None if _may_go(new) else new) or new


def _desired(obj: Tree) -> object:
    """What a generation counts the changes of. That includes a status which is no subresource."""
    labels = obj["metadata"].get("labels") if obj["kind"] == "EndpointSlice" else None
    return {**obj, "metadata": labels or None}


def _may_go(obj: Tree) -> bool:
    metadata = obj["metadata"]
    return terminating(obj) and not (metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds"))


def _delete(sim: "Context", ref: Ref, old: Tree, options: Mapping[str, Any]) -> Answer:
    stored = old["metadata"]
    if problem := misshapen(options, _DELETE_OPTIONS):
        return failure(400, "BadRequest", str(problem))
    for field in ("uid", "resourceVersion"):
        if dig(options, "preconditions", field) not in (None, stored[field]):
            return failure(409, "Conflict", f"the precondition on {field} failed")
    changes = _deadline(sim.now, ref, old, options.get("gracePeriodSeconds"))
    finalizers = stored.get("finalizers", ())
    orphans = ref.kind == "Job" and "foregroundDeletion" not in finalizers  # an earlier choice stands
    policy = options.get("propagationPolicy") or ("Orphan" if orphans else "")
    if policy and policy not in _POLICY_FINALIZERS:
        return _invalid(ref, f"propagationPolicy: expected one of {', '.join(_POLICY_FINALIZERS)}")
    if policy and (changes or not stored.get("deletionGracePeriodSeconds")):
        kept = [name for name in finalizers if name not in _POLICY_FINALIZERS.values()]
        wanted = (*kept, *filter(None, [_POLICY_FINALIZERS[policy]]))
        changes |= {"finalizers": wanted or None} if set(wanted) != set(finalizers) else {}
    new = merged(old, {"metadata": changes})
    if not _may_go(new):
        return 200, store(sim, ref, new)
    # When the policy takes away the last finalizer, the real server finds even a current version stale.
    graceful = ref.kind == "Pod" and "deletionGracePeriodSeconds" in changes
    if finalizers and not graceful and dig(options, "preconditions", "resourceVersion"):
        return failure(409, "Conflict", "the precondition on resourceVersion failed")
    store(sim, ref, None)
    return 200, new if ref.kind == "Pod" else {"kind": "Status", "status": "Success"}


def _deadline(now: datetime, ref: Ref, obj: Tree, asked: int | None) -> dict[str, Any]:
    """What a DELETE changes in the metadata. `deletionTimestamp` is when the grace period ends."""
    stored = obj["metadata"]
    if not terminating(obj):
        graceful = ref.kind == "Pod" and node_of(obj) and not finished(obj)
        grace = (obj["spec"]["terminationGracePeriodSeconds"] if asked is None else asked) if graceful else 0
        grace = 1 if grace < 0 else grace
        generation = {"generation": stored["generation"] + 1} if "generation" in stored else {}
        ends = now + timedelta(seconds=grace)
        return {"deletionTimestamp": timestamp(ends), "deletionGracePeriodSeconds": grace, **generation}
    grace = stored.get("deletionGracePeriodSeconds", 0)
    asked = 1 if asked is not None and asked < 0 else asked
    if asked is None or asked >= grace:
        return {}
    ends = datetime.fromisoformat(stored["deletionTimestamp"]) - timedelta(seconds=grace - asked)
    return {
        "deletionTimestamp": timestamp(max(ends, now)),
        "deletionGracePeriodSeconds": min(asked, 1) if ends < now else asked,
    }
