"""HTTP to the API server and to what runs in pods. Nothing is retried, redirected or decompressed here."""

import ipaddress
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import msgspec
from yarl import URL

from ...model import InputError
from ...wire import Reply, Request
from .login import Login

# All that means "no reply". A ValueError is an impossible host or header, or a line that is not JSON.
FAILURES = (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError, RecursionError)
_decode_lines = msgspec.json.Decoder().decode_lines


class Transport:
    def __init__(self, login: Login, agent: str) -> None:
        self.login, self._proxies = login, getproxies_environment()
        self._api_proxy = proxy_for(login.server, self._proxies)
        # Users' code answers calls to Ray, so those get neither our token nor our certificate.
        self._api, self._ray = _session(agent, login.tls), _session(agent, True)

    async def close(self) -> None:
        await self._api.close()
        await self._ray.close()

    async def open(self, request: Request, credentials: dict[str, str]) -> aiohttp.ClientResponse:
        """The reply, unread."""
        if request.to_ray:
            session, url, headers = self._ray, request.url, request.headers
            proxy = proxy_for(url, self._proxies)
        else:
            session, url, proxy = self._api, self.login.server + request.url, self._api_proxy
            headers = {**request.headers, **credentials}
        reply = await session.request(
            request.method,
            URL(url, encoded=True),
            headers=headers,
            data=None if request.body is None else _encoded(request.body),
            proxy=proxy,
            allow_redirects=False,
        )
        if reply.status == 401 and not (request.to_ray or request.proxied):
            self.login.refused(credentials)
        return reply


def _encoded(body: object) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # half a surrogate pair, as Ray leaves when it cuts a job's log
        return json.dumps(body).encode()


def _decoded(data: bytearray) -> object:
    """msgspec is three times as fast, but Ray's replies can hold NaN or half a surrogate pair."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.json.decode(data)
    text = data.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _session(agent: str, tls: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls),
        headers={"User-Agent": agent, "Accept": "application/json, */*", "Accept-Encoding": "identity"},
        timeout=aiohttp.ClientTimeout(total=None),  # the loop cancels what takes too long
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    )


def proxy_for(url: str, proxies: Mapping[str, str]) -> str | None:
    """As in Go: NO_PROXY can hold networks, and loopback never goes through a proxy."""
    if not proxies:
        return None
    parts = urlsplit(url)
    host = parts.hostname or ""
    if host == "localhost" or proxy_bypass_environment(parts.netloc, proxies):
        return None
    for entry in ("127.0.0.0/8", "::1", *proxies.get("no", "").split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    proxy = proxies.get(parts.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


async def whole(reply: aiohttp.ClientResponse, max_bytes: int) -> Reply:
    data = bytearray()
    while chunk := await reply.content.readany():
        data += chunk
        if len(data) > max_bytes:
            raise InputError("the reply is too long")
    return reply.status, _decoded(data), reply.headers


async def lines(reply: aiohttp.ClientResponse, max_bytes: int) -> AsyncIterator[list[object]]:
    """The JSON lines that have come together. An unfinished last one is dropped."""
    pending = bytearray()
    while chunk := await reply.content.readany():
        ended, newline, rest = chunk.rpartition(b"\n")
        if newline:
            yield _decode_lines(pending + ended)
            pending.clear()
        pending += rest
        if len(pending) > max_bytes:
            raise InputError("the line is too long")
