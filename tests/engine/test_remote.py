"""What a controller's `Remote` sends and understands when it has no functions of its own."""

import pytest

from kuberay_core import CallRay, Remote, load
from kuberay_core.model import Answered, Document, NoReply, NotFound, Question
from kuberay_core.wire import reconcile
from tests import builders as b
from tests.engine.gadgets import gadget, operator_of

URL = "http://gadget.test/size"


def ask(snapshot, root):
    return [Question(root=root.ref, topic="size", url=URL)]


def exchange(reply):
    """The answer that the planner saw, what became of its call, and the requests."""
    answers, requests = [], []

    def planner(draft):
        answers.extend(draft.snapshot.answers.values())
        body = Document.of({"size": 2})
        draft.do(
            CallRay(root=draft.ref, operation="grow", url=URL, body=body, reason="it is small", step="grow")
        )

    snapshot = load([gadget()], now=b.NOW, operator=operator_of(planner, remote=Remote(ask)))
    (result,) = reconcile(snapshot, send=lambda request: requests.append(request) or reply).results
    return *answers, result, requests


def test_a_question_is_a_get_and_a_call_a_post():
    answer, _, requests = exchange((200, {"size": 1}))
    assert answer == Answered(Document.of({"size": 1}))
    assert [(r.method, r.url, r.body) for r in requests] == [("GET", URL, None), ("POST", URL, {"size": 2})]


@pytest.mark.parametrize(
    ("reply", "answer", "state"),
    [
        (None, NoReply, "unknown"),
        ((199, {}), NoReply, "refused"),
        ((200, {}), Answered, "done"),
        ((299, {}), Answered, "done"),
        ((300, {}), NoReply, "refused"),
        ((404, {}), NotFound, "refused"),
    ],
)
def test_what_a_reply_means(reply, answer, state):
    found, result, _ = exchange(reply)
    assert (type(found), result.state) == (answer, state)


def test_of_an_error_only_the_status_is_kept():
    answer, result, _ = exchange((503, "it quotes the request"))
    assert (answer.why, result.message) == ("status 503", "status 503")
