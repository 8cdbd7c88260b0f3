"""Ways to plan and reconcile built objects, and to look at what came of it."""

import copy
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

import attrs

from kuberay_core import Delete, DeletePod, MarkFailed, Plan, Snapshot, WriteStatus, load, plan, questions
from kuberay_core.model import Answer, FrozenMap, ProxyHealthy, ServeInfo
from kuberay_core.model.ray.service import ApplicationStatus
from kuberay_core.wire import Outcome, Reply, Request, reconcile
from tests.builders import NOW, Json

T = TypeVar("T")

SERVING: Mapping[str, Answer] = {
    "serve": ServeInfo(applications=FrozenMap(app=ApplicationStatus(status="RUNNING"))),
    "proxy": ProxyHealthy(),
}


def snapshot(
    objects: Iterable[Json], after: float = 0, ray: Mapping[str, Answer | None] | None = None, **options: Any
) -> Snapshot:
    """The objects `after` seconds from NOW. `ray` answers questions by topic; other topics are not asked."""
    loaded = load(objects, now=NOW + timedelta(seconds=after), **options)
    if not ray:
        return loaded
    answers = {question: answer for question in questions(loaded) if (answer := ray.get(question.topic))}
    return attrs.evolve(loaded, answers=answers)


def first_root(objects: list[Json], after: float = 0, **options: Any) -> Snapshot:
    """A snapshot in which only the first object is planned."""
    loaded, first = snapshot(objects, after, **options), objects[0]
    return loaded.only(
        *(r for r in loaded.roots if (r.kind, r.name) == (first["kind"], first["metadata"]["name"]))
    )


def planned(objects: list[Json], after: float = 0, **options: Any) -> Plan:
    """The plan for the first object."""
    return plan(first_root(objects, after, **options))


def of_type(result: Plan, kind: type[T]) -> list[T]:
    return [action for action in result.actions if isinstance(action, kind)]


def deleted(result: Plan) -> set[str]:
    """The names of the pods and other objects that the plan deletes."""
    return {a.name for a in of_type(result, DeletePod)} | {a.target.name for a in of_type(result, Delete)}


def codes(result: Plan) -> list[str]:
    return [report.code for report in result.reports]


def new_status(result: Plan) -> Any:
    """The status that the plan writes, or None."""
    writes = [action for action in result.actions if isinstance(action, WriteStatus | MarkFailed)]
    assert len(writes) <= 1
    return writes[0].status if writes else None


def merged(old: Any, patch: Any) -> Any:
    """Apply a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


class Api:
    """A `send` that records requests and applies patches to its objects. Creates and deletes never show.

    `replies` maps the end of "METHOD url" (without its query) to a reply, or to a function that gives one.
    """

    def __init__(
        self, objects: list[Json], replies: Mapping[str, Reply | Callable[[Request], Reply]] = {}
    ) -> None:
        self.objects, self.replies = copy.deepcopy(objects), dict(replies)
        self.requests: list[Request] = []

    def __call__(self, request: Request) -> Reply:
        self.requests.append(request)
        path = request.url.partition("?")[0]
        for pattern, reply in self.replies.items():
            method, _, ending = pattern.partition(" ")
            if request.method == method and path.endswith(ending):
                return reply(request) if callable(reply) else reply
        return (
            self._patch(path.removesuffix("/status"), request.body)
            if request.method == "PATCH"
            else (200, {})
        )

    def _patch(self, path: str, patch: Json) -> Reply:
        for position, obj in enumerate(self.objects):
            if path.endswith(f"/{obj['kind'].lower()}s/{obj['metadata']['name']}"):
                version = str(int(obj["metadata"]["resourceVersion"]) + 1)
                self.objects[position] = merged(
                    merged(obj, patch), {"metadata": {"resourceVersion": version}}
                )
                return 200, self.objects[position]
        return 404, {"reason": "NotFound"}

    def run(self, after: float = 0, **options: Any) -> Outcome:
        """One pass over the first object."""
        self.requests.clear()
        return reconcile(first_root(self.objects, after, **options), send=self)

    def sent(self, method: str, part: str) -> list[Request]:
        return [request for request in self.requests if request.method == method and part in request.url]
