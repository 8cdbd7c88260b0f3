"""A kopf operator that also runs Ray's resources. It needs async_controller.py beside it.

The loop keeps its own cache. kopf's events do not say when a first list is complete, or what was deleted
while a watch was down, and a plan made without knowing that would create pods twice or miss lost ones.
"""

import asyncio
import logging
import signal
from typing import Any

import kopf
from async_controller import from_environment, now


@kopf.on.startup()
async def start(memo: kopf.Memo, settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.posting.enabled = False  # rbac.yaml grants neither kopf's Events nor its scans
    settings.scanning.disabled = True
    memo.ray = from_environment()
    memo.running = asyncio.create_task(memo.ray.run())
    memo.running.add_done_callback(end_the_process)


def end_the_process(_: object) -> None:
    signal.raise_signal(signal.SIGTERM)


@kopf.on.cleanup()
async def stop(memo: kopf.Memo, **_: Any) -> None:
    memo.running.remove_done_callback(end_the_process)
    if not memo.running.done():
        memo.ray.take(*memo.ray.loop.stop(now()))
    await memo.running


@kopf.on.event("ray.io", "v1", "rayclusters")
async def your_own_handler(name: str, status: kopf.Status, logger: kopf.Logger, **_: Any) -> None:
    logger.warning("%s is %s", name, status.get("state") or "starting")


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    kopf.run(standalone=True, clusterwide=True)
