"""The validating webhook: `lint`'s verdict on an AdmissionReview, over TLS."""

import asyncio
import json
import logging
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aiohttp import web

from ...engine.operator import Operator
from ...explain import validate
from ...model import InputError, Report, Settings
from ...model._frozen import Json
from ...wire._replies import as_mapping
from . import logs
from .manifests import webhook_path

MAX_BYTES = 8 << 20  # the API server takes objects of up to 3 MiB, and a review has two
_READ_SECONDS = 10
_MOST_FINDINGS = 20


def review(request: Mapping[str, Any], operator: Operator, settings: Settings) -> Json:
    """Only a fault that the request brings in is refused, so a bad object can be mended, or deleted."""
    new, old = as_mapping(request.get("object")), as_mapping(request.get("oldObject"))
    found: list[Report] = []
    if new and not as_mapping(new.get("metadata")).get("deletionTimestamp"):
        found += validate(new, settings=settings, operator=operator)
    if found and old:
        known = {(r.code, r.path, r.message) for r in validate(old, settings=settings, operator=operator)}
        found = [report for report in found if (report.code, report.path, report.message) not in known]
    faults = [report for report in found if report.level == "invalid"][:_MOST_FINDINGS]
    warnings = [" ".join(str(r).split()) for r in found if r.level in ("warning", "unsupported")]
    response: Json = {"uid": request["uid"], "allowed": not faults, "warnings": warnings[:_MOST_FINDINGS]}
    if faults:
        causes = [{"reason": "FieldValueInvalid", "field": r.path, "message": r.message} for r in faults]
        response["status"] = {
            "code": 422,
            "reason": "Invalid",
            "message": "; ".join(map(str, faults)),
            "details": {"kind": new.get("kind"), "name": faults[0].root.name, "causes": causes},
        }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def application(operator: Operator, settings: Settings) -> web.Application:
    def judge(data: bytes) -> Json:
        request = as_mapping(as_mapping(json.loads(data)).get("request"))
        if not isinstance(request.get("uid"), str):
            raise InputError("request.uid: expected text")
        return review(request, operator, settings)

    async def handle(request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(_READ_SECONDS):
                data = await request.read()
            return web.json_response(await asyncio.to_thread(judge, data))  # the Lease is renewed meanwhile
        except (ValueError, RecursionError, TimeoutError):
            return web.Response(status=400, text="expected an AdmissionReview of admission.k8s.io/v1\n")
        except web.HTTPException:
            raise
        except Exception as error:
            logs.failure("the webhook raised", error)
            return web.Response(status=500)

    app = web.Application(client_max_size=MAX_BYTES)
    app.add_routes(web.post(webhook_path(controller.kind), handle) for controller in operator.controllers)
    return app


class Certificate:
    """Each handshake gets the pair that is on disk, or else the last one that could be used."""

    def __init__(self, folder: str) -> None:
        self._files = Path(folder, "tls.crt"), Path(folder, "tls.key")
        try:
            self._stamp, self._current = self._read_stamp(), self._load()
        except OSError as error:
            raise InputError(
                f"the webhook cannot use tls.crt and tls.key in {folder}: {error.strerror}"
            ) from None
        self.context = self._current
        self.context.sni_callback = self._choose

    def _read_stamp(self) -> list[tuple[int, int]]:
        return [(stat.st_ino, stat.st_mtime_ns) for stat in map(Path.stat, self._files)]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self._files, password="")
        return context

    def _choose(self, connection: Any, *_: object) -> None:
        try:
            if (stamp := self._read_stamp()) != self._stamp:
                self._stamp = stamp
                self._current = self._load()
        except OSError as error:
            logs.say(f"the webhook keeps its old certificate: {error.strerror}", logging.WARNING)
        connection.context = self._current
