"""The operator as a process: it looks at the server, opens its ports, and drives the loop until a signal."""

import asyncio
import asyncio.sslproto
import logging
import signal
import socket
import ssl
import uuid
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from typing import Any

import aiohttp
import attrs
from aiohttp import web

from ...model import InputError, Problem, Settings
from ...ray import gates
from ...wire import Loop, Passed, Reply, Request, Send
from ...wire._replies import as_mapping
from . import logs
from .driver import Driver
from .login import Login, own_namespace
from .metrics import Metrics
from .options import Address, Options
from .transport import FAILURES, Transport, whole

_SHUTDOWN_SECONDS = 35  # a write in flight is given 30
_STUCK = timedelta(minutes=2)
_PROBE_SECONDS, _PROBE_TRIES = 10, 30
_SIDECAR_RESTARTS = (1, 35)
_AGENT = "kuberay-core"


def run(options: Options, environ: Mapping[str, str]) -> int:
    """Returns the exit status. Whatever is wrong from the start raises `InputError`."""
    logs.set_up(options)
    # asyncio gives each TLS connection 256 KiB, and asks for as much again at each read. A record has 16.
    asyncio.sslproto.SSLProtocol.max_size = 32 << 10
    try:
        with suppress(asyncio.CancelledError):
            asyncio.run(_Process(options).run(Login.find(options.kubeconfig, environ)))
    except InputError:
        raise
    except Exception as error:
        logs.failure("the operator has failed", error)
        return 1
    return 0


class _Process:
    def __init__(self, options: Options) -> None:
        self._options, self._stopping = options, False
        self._election = options.election(own_namespace(), f"{socket.gethostname()}_{uuid.uuid4()}")
        self._addresses = options.probes, options.metrics, options.webhook
        self._driver: Driver | None = None

    async def run(self, login: Login) -> None:
        options, task = self._options, asyncio.current_task()
        assert task is not None
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, task)
        async with AsyncExitStack() as stack:
            transport = Transport(login, _AGENT)
            stack.push_async_callback(transport.close)
            settings = await _for_this_server(options, transport)
            loop = Loop.of(
                options.operator,
                settings,
                namespaces=options.configuration.namespaces,
                election=self._election,
                dry_run=options.dry_run,
                pacing=options.pacing,
            )
            driver = Driver(loop, transport, self)
            self._metrics = Metrics(options, login.server, lambda: (driver.loop, driver.now()))
            await self._serve(stack, driver, settings)
            for note in options.configuration.notes:
                logs.say(note, logging.WARNING)
            namespaces = options.configuration.namespaces or "all"
            logs.say("started", server=login.server, namespaces=namespaces, dryRun=options.dry_run)
            self._driver = driver
            await driver.run()
            logs.say("stopped")

    def _stop(self, task: "asyncio.Task[None]") -> None:
        """A second signal does not wait."""
        if self._stopping or self._driver is None:
            task.cancel()
        else:
            self._stopping = True
            asyncio.get_running_loop().call_later(_SHUTDOWN_SECONDS, task.cancel)
            self._driver.stop()

    # What the driver tells

    def passed(self, passed: Passed) -> None:
        logs.passed(passed, self._options.dry_run)
        self._metrics.passed(passed)

    def problem(self, problem: Problem) -> None:
        logs.problem(problem)

    def requested(self, send: Send, reply: Reply) -> None:
        self._metrics.requested(send, reply)

    # Ports

    async def _serve(self, stack: AsyncExitStack, driver: Driver, settings: Settings) -> None:
        async def health(_: web.Request) -> web.Response:
            deadline = driver.loop.deadline
            return _verdict(deadline is None or driver.now() - deadline < _STUCK, ["the loop is stuck"])

        async def readiness(_: web.Request) -> web.Response:
            problems = [p for p in driver.loop.problems if p.level != "info"]
            causes = [f"{p.message}; {p.remedy}".removesuffix("; ") for p in problems]
            return _verdict(driver.loop.ready, causes or ["starting or stopping"])

        async def metrics(_: web.Request) -> web.Response:
            headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            return web.Response(body=self._metrics.text(), headers=headers)

        probes, scrapes, reviews = self._addresses
        apps = {address: web.Application() for address in (probes, scrapes) if address}
        if probes:
            apps[probes].add_routes([web.get("/healthz", health), web.get("/readyz", readiness)])
        if scrapes:
            apps[scrapes].add_routes([web.get("/metrics", metrics)])
        for address, app in apps.items():
            await _listen(stack, address, app)
        if reviews:
            from . import webhook  # it brings in the checks of `lint`, which most processes never need

            tls = webhook.Certificate(self._options.webhook_cert_dir).context
            await _listen(stack, reviews, webhook.application(self._options.operator, settings), tls)


def _verdict(well: bool, causes: list[str]) -> web.Response:
    return web.Response(text="ok") if well else web.Response(status=503, text="\n".join(causes))


async def _listen(
    stack: AsyncExitStack, address: Address, app: web.Application, tls: ssl.SSLContext | None = None
) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, auto_decompress=False)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
    except OSError as error:
        raise InputError(f"cannot listen on {address.host}:{address.port}: {error.strerror}") from None


async def _for_this_server(options: Options, transport: Transport) -> Settings:
    """The first request also shows whether the kubeconfig is any good."""
    configuration = options.configuration
    routes, _ = await _look(transport, "/apis/route.openshift.io")
    if gates.SUBMITTER_RESTART(configuration.settings):
        _, version = await _look(transport, "/version")
        numbers = [str(version.get(part, "")).rstrip("+") for part in ("major", "minor")]
        if all(map(str.isdecimal, numbers)) and tuple(map(int, numbers)) < _SIDECAR_RESTARTS:
            raise InputError(
                f"SidecarSubmitterRestart needs Kubernetes 1.35, and this is {'.'.join(numbers)}"
            )
    openshift = routes == 200 if options.openshift is None else options.openshift
    return attrs.evolve(
        configuration.settings, openshift=openshift and not configuration.ingress_on_openshift
    )


async def _look(transport: Transport, path: str) -> tuple[int, Mapping[str, Any]]:
    """A server that is merely busy is asked again."""
    server, request = transport.login.server, Request(method="GET", url=path)
    for _ in range(_PROBE_TRIES):
        credentials = await transport.login.headers()
        try:
            async with asyncio.timeout(_PROBE_SECONDS), await transport.open(request, credentials) as opened:
                code, body, *_rest = await whole(opened, 1 << 20) or (0, None)
        except aiohttp.ClientSSLError:
            raise InputError(f"TLS with {server} fails; check the certificate authority") from None
        except FAILURES as error:
            cause = error.strerror if isinstance(error, OSError) else None
            raise InputError(f"cannot reach {server}: {cause or 'no reply'}") from None
        if code == 401:
            raise InputError(f"{server} does not accept the credentials")
        if code != 429 and code < 500:
            return code, as_mapping(body)
        await asyncio.sleep(1)
    raise InputError(f"{server} keeps answering with status {code}")
