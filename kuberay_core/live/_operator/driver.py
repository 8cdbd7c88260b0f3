"""Drives a `Loop` with asyncio: a task for each request, and one timer."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol

from ...model import InputError, Problem
from ...wire import Cancel, Loop, Output, Passed, Reply, Send
from .transport import FAILURES, Transport, lines, whole


class Observer(Protocol):
    def passed(self, passed: Passed) -> None: ...

    def problem(self, problem: Problem) -> None: ...

    def requested(self, send: Send, reply: Reply) -> None: ...


class Driver:
    def __init__(self, loop: Loop, transport: Transport, observer: Observer) -> None:
        self.loop, self._transport, self._observer = loop, transport, observer
        self._events = asyncio.get_running_loop()
        self._origin = datetime.now(UTC) - timedelta(seconds=time.monotonic())
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._timer: tuple[datetime, asyncio.TimerHandle] | None = None
        self._ended: asyncio.Future[None] = self._events.create_future()

    def now(self) -> datetime:
        return self._origin + timedelta(seconds=time.monotonic())

    async def run(self) -> None:
        """Until it has been stopped and has wound down."""
        self._take(self.loop.start(self.now()))
        try:
            await self._ended
        finally:
            if self._timer:
                self._timer[1].cancel()
            for task in self._tasks.values():
                task.cancel()

    def stop(self) -> None:
        self._turn(self.loop.stop)

    def _turn(self, step: Callable[[datetime], tuple[Loop, list[Output]]]) -> None:
        try:
            self._take(step(self.now()))
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        """A fault of our own leaves the state in doubt, and only a new process has none."""
        if not self._ended.done():
            self._ended.set_exception(error)

    def _take(self, turned: tuple[Loop, list[Output]]) -> None:
        if self._ended.done():
            return
        self.loop, outputs = turned
        for output in outputs:
            if isinstance(output, Send):
                self._tasks[output.ticket] = self._events.create_task(self._carry_out(output))
            elif isinstance(output, Passed):
                self._observer.passed(output)
            elif isinstance(output, Cancel):
                self._tasks.pop(output.ticket).cancel()
            else:
                self._observer.problem(output)
        if self.loop.stopped:
            self._ended.set_result(None)
        elif (deadline := self.loop.deadline) and not (self._timer and self._timer[0] <= deadline):
            if self._timer:
                self._timer[1].cancel()
            self._timer = (
                deadline,
                self._events.call_later((deadline - self.now()).total_seconds(), self._ring),
            )

    def _ring(self) -> None:
        """One thing at a time, so that the sockets are served between any two passes."""
        self._timer = None
        self._turn(self.loop.tick)

    async def _carry_out(self, send: Send) -> None:
        try:
            reply = await self._exchange(send)
            if self._tasks.pop(send.ticket, None):  # or else it was cancelled by its own last line
                self._observer.requested(send, reply)
                self._take(self.loop.replied(send.ticket, reply, self.now()))
        except Exception as error:
            self._fail(error)

    async def _exchange(self, send: Send) -> Reply:
        try:
            credentials = {} if send.request.to_ray else await self._transport.login.headers()
        except InputError as error:
            self._observer.problem(Problem("", str(error), code="NoToken", level="warning"))
            return None
        if self.now() >= send.start_by:
            return None
        try:
            async with await self._transport.open(send.request, credentials) as reply:
                if not (send.stream and reply.status == 200):
                    return await whole(reply, send.max_bytes)
                self._turn(lambda now: self.loop.opened(send.ticket, reply.headers, now))
                async for events in lines(reply, send.max_bytes):
                    self._turn(lambda now: self.loop.streamed(send.ticket, events, now))  # noqa: B023
                    events.clear()  # a quiet watch would keep them
                return 200, None
        except FAILURES:
            return None
