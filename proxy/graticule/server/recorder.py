"""Writes to the store from one thread, so that a slow or broken disk never stops a request."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from graticule.settings.schema import StoreSettings
from graticule.store.records import Record, StoreError, Transaction
from graticule.store.sqlite import Store

log = logging.getLogger("graticule")

_BACKLOG = 2000
_WAIT_SECONDS = 3
_AGE_CHECK_SECONDS = 3600
_SIZE_CHECK_SECONDS = 5


class Recorder:
    def __init__(self, store: Store, limits: StoreSettings) -> None:
        self._store, self._limits = store, limits
        self._thread = ThreadPoolExecutor(1, "graticule-store")
        self._waiting = 0

    def close(self) -> None:
        self._thread.shutdown()

    def save(self, transaction: Transaction) -> asyncio.Future[bool]:
        return self._submit(partial(self._store.save, transaction))

    def finish(self, record: Record) -> asyncio.Future[bool]:
        return self._submit(partial(self._store.finish, msgspec.structs.replace(record)))

    @staticmethod
    async def written(write: asyncio.Future[bool]) -> bool:
        """Waits briefly, so that a client which has its answer can count on its record."""
        if not write.done():
            await asyncio.wait([write], timeout=_WAIT_SECONDS)
        return write.done() and write.result()

    async def keep_within_limits(self) -> None:
        aged = 0.0
        while True:
            due = time.time() - aged > min(_AGE_CHECK_SECONDS, self._limits.max_age_days * 8640)
            aged = time.time() if due else aged
            before = time.time() - self._limits.max_age_days * 86_400 if due else 0
            await self._submit(
                partial(self._store.expire, before=before, max_bytes=int(self._limits.max_megabytes * 1e6))
            )
            await asyncio.sleep(_SIZE_CHECK_SECONDS)

    def _submit(self, write: Callable[[], object]) -> asyncio.Future[bool]:
        loop = asyncio.get_running_loop()
        if self._waiting >= _BACKLOG:
            log.error("a record was lost: the store is %d writes behind", self._waiting)
            future = loop.create_future()
            future.set_result(False)
            return future
        self._waiting += 1
        future = loop.run_in_executor(self._thread, _attempt, write)
        future.add_done_callback(self._done)
        return future

    def _done(self, _: object) -> None:
        self._waiting -= 1


def _attempt(write: Callable[[], object]) -> bool:
    try:
        write()
    except (StoreError, ValueError) as error:
        log.error("the store failed, and a record may be lost: %s", error)
        return False
    return True
