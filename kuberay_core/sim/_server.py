"""The API server alone: it stores, checks and answers, and never acts by itself."""

import base64
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from .._codec.kinds import Kind
from .._codec.objects import read_object
from .._codec.strict import MAPPINGS
from ..engine.names import generated
from ..model import FrozenMap, Ref, Unreadable
from ..model._frozen import timestamp
from ._kinds import KINDS, ROOT_KINDS
from ._state import Effect
from ._turn import Turn
from .trees import EMPTY, Tree, dig, finished, freeze, merged, terminating

Answer = tuple[int, Any]
Verb = Literal["create", "update", "status", "delete"]

SERVED = {**KINDS, "ResourceQuota": Kind("v1", "ResourceQuota", "resourcequotas")}
_BY_PLURAL = {kind.plural: name for name, kind in SERVED.items()} | {"events": "Event"}
_WITH_GENERATION = (*ROOT_KINDS, "Pod", "Job", "Ingress", "EndpointSlice")
_WITH_STATUS = (*ROOT_KINDS, "Pod", "Job", "Ingress", "Service", "ResourceQuota")
_SERVERS_OWN = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_POLICY_FINALIZERS = {"Foreground": "foregroundDeletion", "Orphan": "orphan"}


def failure(code: int, reason: str, message: str) -> Answer:
    return code, {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}


@lru_cache(maxsize=1024)
def parse_path(url: str) -> tuple[Ref, str]:
    """The object or collection that a path names, and its subresource. An unknown kind is empty."""
    parts = url.partition("?")[0].partition("/namespaces/")[2].split("/")
    namespace, plural, name, subresource, *_ = map(unquote, [*parts, "", "", ""])
    return Ref(_BY_PLURAL.get(plural, ""), namespace, name), subresource


def classify(method: str, url: str, body: Any) -> tuple[Verb, Ref]:
    ref, subresource = parse_path(url)
    if method == "POST":
        return "create", ref._replace(name=dig(body, "metadata", "name", default=""))
    return "delete" if method == "DELETE" else "status" if subresource == "status" else "update", ref


def read(turn: Turn, ref: Ref) -> Answer:
    if ref.kind in SERVED and not ref.name:
        items = [
            obj for obj in turn.objects.of_kind(ref.kind) if obj["metadata"]["namespace"] == ref.namespace
        ]
        return 200, {"kind": f"{ref.kind}List", "apiVersion": SERVED[ref.kind].api_version, "items": items}
    found = turn.get(ref)
    return (200, found) if found else _not_found(ref)


def write(
    turn: Turn, actor: str, verb: Verb, ref: Ref, body: Any = EMPTY, note: str = "", answered: bool = True
) -> Answer:
    """Carry out one write, and record what it did."""
    if verb == "create" and not ref.name and (prefix := dig(body, "metadata", "generateName")):
        ref = ref._replace(name=generated(prefix[:58], turn.digest(turn.serial)))
    before = turn.get(ref)
    served = ref.kind in (_WITH_STATUS if verb == "status" else SERVED)
    if not served or (before is None and verb != "create"):
        answer = _not_found(ref)
    elif not isinstance(body, MAPPINGS) or not isinstance(body.get("metadata", EMPTY), MAPPINGS):
        answer = failure(400, "BadRequest", "the body is not an object")
    elif verb == "create" or before is None:
        answer = _create(turn, ref, body)
    elif verb == "delete":
        answer = _delete(turn, ref, before, body)
    else:
        answer = _patch(turn, ref, before, dict(body), status=verb == "status")
    note = note if answer[0] < 300 else answer[1]["message"]
    turn.effects.append(Effect(turn.now, actor, verb, ref, before, turn.get(ref), answer[0], answered, note))
    return answer


def _not_found(ref: Ref) -> Answer:
    return failure(404, "NotFound", f'{ref.kind} "{ref.name}" not found')


def _invalid(ref: Ref, obj: Tree) -> Answer | None:
    """What a schema would refuse. The platform's parts can then trust the shape of what is stored."""
    found = read_object(obj, KINDS[ref.kind]) if ref.kind in KINDS else None
    if isinstance(found, Unreadable):
        return failure(422, "Invalid", f'{ref.kind} "{ref.name}" is invalid: {found.problems[0]}')
    return None


def admitted(turn: Turn, ref: Ref, body: Mapping[str, Any]) -> Tree:
    """The object as it would be stored, with whatever of the server's own fields it already has."""
    digits = turn.digest(f"{ref}/{turn.serial}")
    metadata = {
        "uid": f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}",
        "creationTimestamp": timestamp(turn.now),
        **({"generation": 1} if ref.kind in _WITH_GENERATION else {}),
        **freeze(body.get("metadata") or EMPTY),
        "name": ref.name,
        "namespace": ref.namespace,
    }
    obj = {**freeze(body), "apiVersion": SERVED[ref.kind].api_version, "kind": ref.kind}
    return _defaulted(turn, FrozenMap(obj, metadata=FrozenMap(metadata)))


def _defaulted(turn: Turn, obj: Tree) -> Tree:
    """The defaults that a planner can tell from their absence."""
    spec = obj.get("spec", EMPTY)
    if obj["kind"] == "Pod" and isinstance(spec, dict):
        spec = FrozenMap({"restartPolicy": "Always", "terminationGracePeriodSeconds": 30, **spec})
        return FrozenMap(obj, spec=spec, status=obj.get("status") or FrozenMap(phase="Pending"))
    if obj["kind"] == "Service" and isinstance(spec, dict):
        address = f"10.96.{turn.serial // 250 % 250}.{turn.serial % 250 + 1}"
        ports = [
            {"protocol": "TCP", "targetPort": port.get("port"), **port} for port in spec.get("ports", ())
        ]
        return FrozenMap(
            obj, spec=freeze({"type": "ClusterIP", "clusterIP": address, **spec, "ports": ports})
        )
    if obj["kind"] == "Secret" and "stringData" in obj:
        data = {key: base64.b64encode(str(text).encode()).decode() for key, text in obj["stringData"].items()}
        encoded: Tree = merged(obj, {"stringData": None, "data": data})
        return encoded
    return obj


def _create(turn: Turn, ref: Ref, body: Mapping[str, Any]) -> Answer:
    if not ref.name:
        return failure(422, "Invalid", "metadata.name is required")
    metadata = {key: value for key, value in body["metadata"].items() if key not in _SERVERS_OWN}
    fields = {**body, "metadata": {**metadata, "name": ref.name}, "status": None}
    if refusal := _invalid(ref, FrozenMap(fields)):
        return refusal
    obj = admitted(turn, ref, fields)
    # Admission runs before storage: a name that exists gets 403 too, and is charged all the same.
    if ref.kind == "Pod" and (refusal := _charge_quota(turn, ref)):
        return refusal
    if namesake := turn.get(ref):
        prefix = "object is being deleted: " if terminating(namesake) else ""
        return failure(409, "AlreadyExists", f'{prefix}{ref.kind} "{ref.name}" already exists')
    return 201, turn.store(ref, obj)


def _charge_quota(turn: Turn, ref: Ref) -> Answer | None:
    for quota in turn.objects.of_kind("ResourceQuota"):
        hard, used = (dig(quota, "status", field, "pods") for field in ("hard", "used"))
        if quota["metadata"]["namespace"] == ref.namespace and hard is not None:
            if int(used or 0) >= int(hard):
                figures = f"requested: pods=1, used: pods={used or 0}, limited: pods={hard}"
                why = f"exceeded quota: {quota['metadata']['name']}, {figures}"
                return failure(403, "Forbidden", f'pods "{ref.name}" is forbidden: {why}')
            turn.patch("quota", quota, {"status": {"used": {"pods": str(int(used or 0) + 1)}}})
    return None


def _patch(turn: Turn, ref: Ref, old: Tree, patch: dict[str, Any], *, status: bool) -> Answer:
    stored, sent = old["metadata"], patch.get("metadata", EMPTY)
    if sent.get("resourceVersion") not in (None, "", stored["resourceVersion"]):
        return failure(409, "Conflict", f'{ref.kind} "{ref.name}" has been modified')
    # A custom resource's /status ignores all metadata, a wrong UID included.
    if sent.get("uid") not in (None, stored["uid"]) and not (status and ref.kind in ROOT_KINDS):
        return failure(422, "Invalid", "metadata.uid is immutable")
    if status:
        return 200, turn.store(ref, merged(old, {"status": patch.get("status") or EMPTY}))
    editable = {key: value for key, value in sent.items() if key not in (*_SERVERS_OWN, "name", "namespace")}
    fields = {key: value for key, value in patch.items() if key not in ("status", "kind", "apiVersion")}
    new = merged(old, {**fields, "metadata": editable})
    metadata = {key: value for key, value in new["metadata"].items() if value not in (EMPTY, ())}
    if refusal := _invalid(ref, new):
        return refusal
    if terminating(old) and set(metadata.get("finalizers", ())) - set(stored.get("finalizers", ())):
        return failure(422, "Invalid", "no new finalizers can be added if the object is being deleted")
    new = _defaulted(turn, new)
    if "generation" in stored and _desired(new) != _desired(old):
        metadata["generation"] = stored["generation"] + 1
    new = FrozenMap(new, metadata=FrozenMap(metadata))
    return 200, turn.store(ref, None if _may_go(new) else new) or new


def _desired(obj: Tree) -> object:
    """What a generation counts the changes of. An EndpointSlice has no spec."""
    if obj["kind"] == "EndpointSlice":
        return obj.get("endpoints"), obj.get("ports"), obj["metadata"].get("labels") or None
    return obj.get("spec")


def _may_go(obj: Tree) -> bool:
    metadata = obj["metadata"]
    return terminating(obj) and not (metadata.get("finalizers") or metadata.get("deletionGracePeriodSeconds"))


def _delete(turn: Turn, ref: Ref, old: Tree, options: Mapping[str, Any]) -> Answer:
    stored = old["metadata"]
    for field in ("uid", "resourceVersion"):
        if dig(options, "preconditions", field) not in (None, stored[field]):
            return failure(409, "Conflict", f"the precondition on {field} failed")
    changes = _deadline(turn.now, old, options.get("gracePeriodSeconds"))
    finalizers = stored.get("finalizers", ())
    orphans = ref.kind == "Job" and "foregroundDeletion" not in finalizers  # an earlier choice stands
    policy = options.get("propagationPolicy") or ("Orphan" if orphans else "")
    if policy and (changes or not stored.get("deletionGracePeriodSeconds")):
        kept = [name for name in finalizers if name not in _POLICY_FINALIZERS.values()]
        wanted = (*kept, *filter(None, [_POLICY_FINALIZERS.get(policy)]))
        changes |= {"finalizers": wanted or None} if set(wanted) != set(finalizers) else {}
    new = merged(old, {"metadata": changes})
    if not _may_go(new):
        return 200, turn.store(ref, new)
    # When the policy takes away the last finalizer, the real server finds even a current version stale.
    graceful = ref.kind == "Pod" and "deletionGracePeriodSeconds" in changes
    if finalizers and not graceful and dig(options, "preconditions", "resourceVersion"):
        return failure(409, "Conflict", "the precondition on resourceVersion failed")
    turn.store(ref, None)
    return 200, new if ref.kind == "Pod" else {"kind": "Status", "status": "Success"}


def _deadline(now: datetime, obj: Tree, asked: int | None) -> dict[str, Any]:
    """What a DELETE changes in the metadata. `deletionTimestamp` is when the grace period ends."""
    stored = obj["metadata"]
    asked = 1 if asked is not None and asked < 0 else asked
    if not terminating(obj):
        graceful = obj["kind"] == "Pod" and obj["spec"].get("nodeName") and not finished(obj)
        grace = (obj["spec"]["terminationGracePeriodSeconds"] if asked is None else asked) if graceful else 0
        generation = {"generation": stored["generation"] + 1} if "generation" in stored else {}
        ends = now + timedelta(seconds=grace)
        return {"deletionTimestamp": timestamp(ends), "deletionGracePeriodSeconds": grace, **generation}
    grace = stored.get("deletionGracePeriodSeconds", 0)
    if asked is None or asked >= grace:
        return {}
    ends = datetime.fromisoformat(stored["deletionTimestamp"]) - timedelta(seconds=grace - asked)
    return {
        "deletionTimestamp": timestamp(max(ends, now)),
        "deletionGracePeriodSeconds": min(asked, 1) if ends < now else asked,
    }
