"""How a controller talks to what runs in its roots' pods. It is asked, never called."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import attrs

from .._codec.scalars import document
from ..model import Answer, Answered, CallRay, InputError, NoReply, NotFound, Question, Resource, Snapshot
from ..model._requests import Reply, Request, Result, json_request

R = TypeVar("R", bound=Resource)


def plain_request(_: Snapshot, call: Question | CallRay) -> Request:
    if isinstance(call, Question):
        return Request(method="GET", url=call.url)
    return json_request("POST", call.url, call.body and call.body.thaw())


def plain_answer(_: Question, reply: Reply) -> Answer:
    if reply is None:
        return NoReply()
    try:
        if 200 <= reply[0] < 300:
            return Answered(document(reply[1]))
    except InputError:
        return NoReply("a reply of the wrong shape")
    return NotFound() if reply[0] == 404 else NoReply(f"status {reply[0]}")


def plain_result(call: CallRay, reply: Reply) -> Result:
    if reply is None:
        return Result(action=call, state="unknown", message="no reply")
    if 200 <= reply[0] < 300:
        return Result(action=call, state="done")
    return Result(action=call, state="refused", message=f"status {reply[0]}", status_code=reply[0])


@attrs.frozen
class Remote(Generic[R]):
    """By default a question is a GET and a call a POST, with no credentials."""

    questions: Callable[[Snapshot, R], Iterable[Question]]
    request: Callable[[Snapshot, Question | CallRay], Request] = plain_request  # may raise UnsendableError
    read_answer: Callable[[Question, Reply], Answer] = plain_answer
    read_result: Callable[[CallRay, Reply], Result] = plain_result  # `wire` hides secrets in its message
