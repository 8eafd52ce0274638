"""Writes to the store from one thread, so that a slow or broken disk never stops a request."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from graticule.settings.schema import StoreSettings
from graticule.store.records import Record, StoreError, Transaction
from graticule.store.sqlite import Store

log = logging.getLogger("graticule")

Watcher = Callable[[Record], None]
"""Hears of each request once it has ended."""

_BACKLOG = 2000
_WAIT_SECONDS = 3
_AGE_CHECK_SECONDS = 3600
_SIZE_CHECK_SECONDS = 5


class Recorder:
    def __init__(self, store: Store | None, limits: StoreSettings, watcher: Watcher | None = None) -> None:
        self._store, self._limits, self._watcher = store, limits, watcher
        self._retention: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "graticule-store")
        self._waiting = 0

    def close(self) -> None:
        if self._retention:
            self._retention.cancel()
        self._thread.shutdown()

    def save(self, transaction: Transaction) -> asyncio.Future[bool]:
        if self._watcher and transaction.record.status:
            self._watcher(transaction.record)
        return self._submit(lambda store: store.save(transaction))

    def finish(self, record: Record, journal: Mapping[bytes, msgspec.Struct]) -> asyncio.Future[bool]:
        if self._watcher:
            self._watcher(record)
        return self.update(record, journal)

    def update(
        self, record: Record, journal: Mapping[bytes, msgspec.Struct] | None = None
    ) -> asyncio.Future[bool]:
        copy = msgspec.structs.replace(record)
        return self._submit(lambda store: store.finish(copy, journal or {}))

    @staticmethod
    async def written(write: asyncio.Future[bool]) -> bool:
        """Waits briefly, so that a client which has its answer can count on its record."""
        if not write.done():
            await asyncio.wait([write], timeout=_WAIT_SECONDS)
        return write.done() and write.result()

    def keep_within_limits(self) -> None:
        """From now on, and in the background."""
        if self._store and not self._retention:
            self._retention = asyncio.create_task(self._expire())

    async def _expire(self) -> None:
        aged = 0.0
        while True:
            due = time.time() - aged > min(_AGE_CHECK_SECONDS, self._limits.max_age_days * 8640)
            aged = time.time() if due else aged
            before = time.time() - self._limits.max_age_days * 86_400 if due else 0
            await self._submit(
                partial(Store.expire, before=before, max_bytes=int(self._limits.max_megabytes * 1e6))
            )
            await asyncio.sleep(_SIZE_CHECK_SECONDS)

    def _submit(self, write: Callable[[Store], object]) -> asyncio.Future[bool]:
        loop = asyncio.get_running_loop()
        if self._store is None or self._waiting >= _BACKLOG:
            if self._store:
                log.error("a record was lost: the store is %d writes behind", self._waiting)
            future = loop.create_future()
            future.set_result(self._store is None)
            return future
        self._waiting += 1
        future = loop.run_in_executor(self._thread, _attempt, partial(write, self._store))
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
