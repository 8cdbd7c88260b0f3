"""Leader election on a Lease, by client-go's rules, so that KubeRay and we exclude each other.

A holder's record is trusted for its duration from when *we* saw it change; the times in it are never
compared with a clock. Our own term ends earlier, counted from when we sent the write that began it.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import attrs

from ...model import Document, InputError, Problem
from ...model._requests import Reply, Request, json_request
from .._replies import as_mapping


@attrs.frozen(kw_only=True)
class Election:
    """`identity` must be new in each process. The other defaults are KubeRay's."""

    namespace: str
    identity: str
    name: str = "ray-operator-leader"
    duration: timedelta = timedelta(seconds=15)
    renew_deadline: timedelta = timedelta(seconds=10)
    retry_period: timedelta = timedelta(seconds=2)

    def __attrs_post_init__(self) -> None:
        if not (self.namespace and self.identity and self.name):
            raise InputError("Election: namespace, identity and name must not be empty")
        whole = timedelta(seconds=self.duration // timedelta(seconds=1))  # as the Lease holds it
        if not timedelta(0) < self.retry_period < self.renew_deadline < whole:
            raise InputError("Election: expected 0 < retry period < renew deadline < duration")


class Doing(StrEnum):
    TO_READ = "waiting to read"
    READING = "reading"
    WRITING = "writing"
    TO_RENEW = "waiting to renew"
    RELEASING = "releasing"
    RELEASED = "released"


class Sign(StrEnum):
    TIMER = "its pause is over"
    FREE = "it is absent, ours, given up or expired"
    TAKEN = "another holds it"
    WRITTEN = "the write was made"
    FAILED = "an error, a conflict, or no reply"
    RESIGN = "all work has stopped"


TABLE = {
    Doing.TO_READ: {Sign.TIMER: Doing.READING, Sign.RESIGN: Doing.RELEASING},
    Doing.READING: {Sign.FREE: Doing.WRITING, Sign.TAKEN: Doing.TO_READ, Sign.FAILED: Doing.TO_READ},
    Doing.WRITING: {Sign.WRITTEN: Doing.TO_RENEW, Sign.FAILED: Doing.TO_READ},
    Doing.TO_RENEW: {Sign.TIMER: Doing.WRITING, Sign.RESIGN: Doing.RELEASING},
    Doing.RELEASING: {Sign.WRITTEN: Doing.RELEASED, Sign.FAILED: Doing.RELEASED},
}


class Lease(NamedTuple):
    election: Election
    doing: Doing = Doing.TO_READ
    record: Document | None = None  # the Lease as last read or written
    seen: datetime | None = None  # when its spec last changed
    until: datetime | None = None  # the end of our term, while we have one
    problem: Problem | None = None
    may_watch: bool = True  # until the server forbids it, as under KubeRay's own Role

    @property
    def holder(self) -> str:
        return str(_spec(self.record).get("holderIdentity") or "")

    def after(self, sign: Sign) -> "Lease":
        return self._replace(doing=TABLE[self.doing][sign])

    def answered(self, reply: Reply, sent: datetime, now: datetime) -> "Lease":
        code, body = (reply[0], as_mapping(reply[1])) if reply else (0, {})
        reading = self.doing is Doing.READING
        if reading and code == 404 and body.get("reason") == "NotFound":
            # Whoever held a Lease that was deleted may still be in its term.
            if self.is_anothers(now):
                return self.after(Sign.TAKEN)
            return self.after(Sign.FREE)._replace(record=None)
        if not (200 <= code < 300 and as_mapping(body.get("metadata")).get("resourceVersion")):
            return self.after(Sign.FAILED)._replace(problem=None if code == 409 else self._problem(code))
        lease = self.having_seen(body, now)
        if not reading:
            until = sent + self.election.renew_deadline if self.doing is Doing.WRITING else None
            return lease.after(Sign.WRITTEN)._replace(until=until, problem=None)
        if lease.is_anothers(now):
            return lease.after(Sign.TAKEN)._replace(until=None, problem=None)
        # If another has held it since, our cache cannot be trusted to show what that one did.
        return lease.after(Sign.FREE)._replace(until=self.until if lease.is_ours else None)

    def having_seen(self, body: Mapping[str, Any], now: datetime) -> "Lease":
        record = Document.of(body)
        changed = self.record is None or _spec(record) != _spec(self.record)
        return self._replace(record=record, seen=now if changed else self.seen)

    @property
    def is_ours(self) -> bool:
        return self.holder == self.election.identity

    @property
    def anothers_until(self) -> datetime | None:
        seconds = _spec(self.record).get("leaseDurationSeconds")
        duration = timedelta(seconds=seconds) if isinstance(seconds, int) else self.election.duration
        return self.seen + duration if self.holder and not self.is_ours and self.seen else None

    def is_anothers(self, now: datetime) -> bool:
        return now < (self.anothers_until or now)

    @property
    def _collection(self) -> str:
        return f"/apis/coordination.k8s.io/v1/namespaces/{quote(self.election.namespace, safe='')}/leases"

    def watch(self) -> Request:
        """From the version last read. With none, a server whose cache lags behind etcd would refuse it."""
        assert self.record is not None
        version, named = (
            self.record.thaw()["metadata"]["resourceVersion"],
            f"metadata.name={self.election.name}",
        )
        query = urlencode({"watch": "true", "resourceVersion": version, "fieldSelector": named})
        return Request(method="GET", url=f"{self._collection}?{query}")

    def request(self, now: datetime) -> Request:
        """For the state that it is in. `now` is by the server's clock."""
        election, leases = self.election, self._collection
        url = f"{leases}/{quote(election.name, safe='')}"
        if self.doing is Doing.READING:
            return Request(method="GET", url=url)
        stamp, spec = now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"), _spec(self.record)
        if not self.is_ours:
            count = spec.get("leaseTransitions")
            spec.update(acquireTime=stamp, leaseTransitions=count + 1 if isinstance(count, int) else 0)
        holder, seconds = election.identity, election.duration // timedelta(seconds=1)
        if self.doing is Doing.RELEASING:
            holder, seconds = "", 1
        spec.update(holderIdentity=holder, leaseDurationSeconds=seconds, renewTime=stamp)
        kept = self.record.thaw() if self.record else {"metadata": {"name": election.name}}
        body = {**kept, "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}
        return json_request("PUT", url, body) if self.record else json_request("POST", leases, body)

    def _problem(self, code: int) -> Problem:
        namespace, name = self.election.namespace, self.election.name
        rule = "{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}"
        remedy = {403: f"add the rule {rule} in {namespace}", 404: f"create the namespace {namespace}"}
        message = (
            f"cannot take or keep the Lease {namespace}/{name}: {f'status {code}' if code else 'no reply'}"
        )
        return Problem("", message, code="LeaseUnavailable", level="warning", remedy=remedy.get(code, ""))


def _spec(record: Document | None) -> dict[str, object]:
    return dict(as_mapping(record.thaw().get("spec"))) if record else {}
