"""A client's way to the API server and to what runs in pods, with the faults that lie on it."""

from collections.abc import Callable, Hashable

from ..model import Ref
from ..wire import Reply, Request
from ._kernel import http
from ._kernel.context import Context
from ._kernel.server import failure
from ._kernel.values import NOWHERE, Effect, Verb, new_effect
from ._pod_proxy import relay
from .events import CutDashboard, LoseReply, RefuseRequests

RAY = "Ray"  # in place of a kind, for a call to an absolute URL
_REASONS = {401: "Unauthorized", 429: "TooManyRequests", 500: "InternalError", 503: "ServiceUnavailable"}


def means(sim: Context, named: str, kind: str) -> bool:
    """Whether the `kind` of a fault, which may be empty or a bare name, covers the kind with this key."""
    return named in ("", kind) or (
        RAY not in (named, kind) and sim.rules.wiring.routes.named(named).key == kind
    )


class Connection:
    """`reason` gives the trace its words for a write. Events and calls are recorded as `root`'s."""

    def __init__(
        self, sim: Context, who: str, root: Ref = NOWHERE, reason: Callable[[Verb, Ref], str] = lambda *_: ""
    ) -> None:
        self._sim, self._who, self._root, self._reason = sim, who, root, reason
        self.writes = 0
        # What all its replies depend on. None after a write, or a reply that may change unannounced.
        self.topics: list[Hashable] | None = []

    def send(self, request: Request) -> Reply:
        self._sim.topics = []
        if request.proxied:
            reply = relay(self._sim, request, self._to_pod)
        else:
            reply = self._to_pod(request) if request.to_ray else self._to_kubernetes(request)
        known = self._sim.topics if request.method == "GET" else None
        self.topics = self.topics + known if known and self.topics is not None else None
        return reply

    def _reply_is_lost(self, kind: str) -> bool:
        sim = self._sim
        return sim.spend(LoseReply, lambda fault: means(sim, fault.kind, kind))

    def _to_pod(self, request: Request) -> Reply:
        sim, position = self._sim, len(self._sim.effects)
        listening = () if sim.fault(CutDashboard) else reversed(sim.rules.actors)
        reply = next(
            filter(None, (actor.answers(sim, request) for actor in listening if actor.answers)), None
        )
        if request.method == "GET":
            return reply
        self.writes += 1
        lost = reply is None or self._reply_is_lost(RAY)
        code, reason = reply[0] if reply else 0, self._reason(Verb.CALL, self._root)
        sim.effects.insert(
            position,
            Effect(
                sim.now, self._who, Verb.CALL, self._root, None, None, code, not lost, reason, sent=request
            ),
        )
        return None if lost else reply

    def _to_kubernetes(self, request: Request) -> Reply:
        sim, write = self._sim, http.receive(self._sim, request)
        if not isinstance(write, http.Write):
            if request.method != "GET":  # so that a controller which the server cannot understand is seen
                self.writes += 1
                said = write[1]["message"]
                sim.effects.append(
                    Effect(sim.now, self._who, Verb.MALFORMED, self._root, code=write[0], note=said)
                )
            return write
        verb, target, body, _ = write
        if verb is Verb.EVENT:
            said = f"{body.get('reason')}: {body.get('note') or body.get('message')}"
            sim.effects.append(new_effect(sim.now, self._who, verb, self._root, note=said, sent=body))
            return 201, body
        self.writes += 1
        reason = self._reason(verb, target)
        if not sim.faults:
            return http.carry_out(sim, self._who, write, reason)
        if fault := sim.fault(
            RefuseRequests, lambda f: f.verb in ("", verb) and means(sim, f.kind, target.kind)
        ):
            stored = sim.objects.get(target)
            sim.effects.append(
                Effect(
                    sim.now, self._who, verb, target, stored, stored, fault.code, note="refused", sent=body
                )
            )
            return failure(fault.code, _REASONS.get(fault.code, "Forbidden"), "refused by the simulator")
        lost = self._reply_is_lost(target.kind)
        reply = http.carry_out(sim, self._who, write, reason, answered=not lost)
        return None if lost else reply
