"""A loop with a clock, and a server that is as simple as the tests allow."""

from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

from kuberay_core.model import Problem
from kuberay_core.wire import Cancel, Loop, Passed, Send
from tests.builders import NOW


def query(send):
    return dict(parse_qsl(urlsplit(send.request.url).query))


def plural(send):
    return urlsplit(send.request.url).path.rpartition("/")[2]


def page(items, version="100", more=""):
    return 200, {"metadata": {"resourceVersion": version, "continue": more}, "items": items}


class Leases:
    """One Lease, with the API server's optimistic locking."""

    def __init__(self, spec=None):
        self.stored = spec and {"metadata": {"resourceVersion": "1"}, "spec": spec}

    def answer(self, request):
        version = self.stored and self.stored["metadata"]["resourceVersion"]
        if request.method == "GET":
            return (200, self.stored) if self.stored else (404, {"reason": "NotFound"})
        if request.body["metadata"].get("resourceVersion") != version:
            return 409, {"reason": "Conflict"}
        self.stored = {**request.body, "metadata": {"resourceVersion": str(int(version or 0) + 1)}}
        return 200, self.stored


class Rig:
    """`answer(send)` comes before the server. It returns a reply, HANG, or `...` to let the server."""

    HANG = "hang"

    def __init__(self, objects=(), answer=lambda send: ..., leases=None, **options):
        self.objects, self.answer, self.leases, self.now = list(objects), answer, leases, NOW
        self.sent, self.passed, self.problems, self.open, self.times = [], [], [], {}, []
        self.take(Loop.of(**options).start(NOW))

    def take(self, turned):
        self.loop, outputs = turned
        while outputs:
            output = outputs.pop(0)
            if isinstance(output, Send):
                outputs += self._serve(output)
            elif isinstance(output, Cancel):
                del self.open[output.ticket]
            else:
                {Passed: self.passed, Problem: self.problems}[type(output)].append(output)

    def _serve(self, send):
        self.sent.append(send)
        reply = self.answer(send)
        if reply == self.HANG or (reply is ... and send.stream):
            self.open[send.ticket] = send
            self.loop, more = self.loop.opened(send.ticket, {}, self.now) if reply is ... else (self.loop, [])
        else:
            reply = self._usual(send) if reply is ... else reply
            self.loop, more = self.loop.replied(send.ticket, reply, self.now)
        return more

    def _usual(self, send):
        if "/leases" in send.request.url:
            return self.leases.answer(send.request)
        if send.request.method != "GET":
            return 200, send.request.body
        if send.request.to_ray:
            return None
        return page([obj for obj in self.objects if _is_selected(obj, send)])

    def run(self, seconds):
        """Watches end in good order when they asked to."""
        end = self.now + timedelta(seconds=seconds)
        while True:
            timed = [(s.ticket.since + _length(s), s.ticket) for s in self.open.values() if _length(s)]
            ending, deadline = min(timed, default=None), self.loop.deadline
            if ending and ending[0] <= min(end, deadline or end) and self.answer(self.open[ending[1]]) is ...:
                self.now = max(self.now, ending[0])
                self.end(self.open[ending[1]], (200, None))
            elif deadline and deadline <= end:
                self.now = max(self.now, deadline)
                self.take(self.loop.tick(self.now))
            else:
                self.now = end
                return self

    def watch(self, name):
        return next(send for send in self.open.values() if send.stream and plural(send) == name)

    def event(self, name, what, obj):
        self.take(self.loop.streamed(self.watch(name).ticket, [{"type": what, "object": obj}], self.now))

    def end(self, send, reply):
        del self.open[send.ticket]
        self.take(self.loop.replied(send.ticket, reply, self.now))

    def lists(self, name):
        return [s for s in self.sent if s.request.method == "GET" and not s.stream and plural(s) == name]

    def creates(self, name="pods"):
        return [s for s in self.sent if s.request.method == "POST" and plural(s) == name]

    @property
    def writes(self):
        return [s for s in self.sent if s.request.method != "GET" and "/leases" not in s.request.url]


def _length(send):
    return timedelta(seconds=int(query(send).get("timeoutSeconds", 0)))


def _is_selected(obj, send):
    label, name = query(send).get("labelSelector", ""), query(send).get("fieldSelector", "")
    labelled = not label or (label.lstrip("!") in obj["metadata"].get("labels", {})) != (label[0] == "!")
    named = name in ("", f"metadata.name={obj['metadata']['name']}")
    return f"{obj['kind'].lower()}s" == plural(send) and labelled and named
