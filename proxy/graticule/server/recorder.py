"""Writes to the store from one thread, so that a slow or broken disk never stops a request."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import Struct, structs

from graticule.engine import memory
from graticule.engine.job import Rewrite
from graticule.engine.journal import Journal
from graticule.settings.schema import Config
from graticule.store.records import Record, StoreError, Transaction
from graticule.store.sqlite import Store

log = logging.getLogger("graticule")

Entries = Mapping[bytes, Struct]
_BACKLOG = 2000
_WAIT_SECONDS = 3
_AGE_CHECK_SECONDS = 3600
_UPKEEP_SECONDS = 5


class Recorder:
    def __init__(
        self, journal: Journal, config: Config, on_failure: Callable[[], None] = lambda: None
    ) -> None:
        self._journal, self._store, self._config, self._on_failure = (
            journal,
            journal.store,
            config,
            on_failure,
        )
        self._upkeep: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "graticule-store")
        self._waiting = 0

    def close(self) -> None:
        if self._upkeep:
            self._upkeep.cancel()
        self._thread.shutdown()

    def save(self, transaction: Transaction) -> asyncio.Future[bool]:
        return self._submit(lambda store: store.save(transaction), transaction.journal)

    def save_rewrite(self, rewrite: Rewrite) -> asyncio.Future[bool]:
        job = rewrite.job

        def remember(store: Store, scope_name: str) -> None:
            with store.scope(job.caller, scope_name, writing=True) as scope:
                scope.use(rewrite.used, rewrite.record.time)
                memory.promote(scope, rewrite.promoted)

        if job.memory and not job.route.shadow and (rewrite.used or rewrite.promoted):
            self._submit(partial(remember, scope_name=job.memory.scope))
        return self.save(rewrite.transaction)

    def finish(self, record: Record, entries: Entries) -> asyncio.Future[bool]:
        self._journal.remember(entries)
        return self._submit(partial(Store.finish, record=structs.replace(record), journal=entries), entries)

    def note(self, record: Record, entries: Entries) -> asyncio.Future[bool]:
        self._journal.remember(entries)
        return self._submit(partial(Store.note, record=record, journal=entries), entries)

    @staticmethod
    async def written(write: asyncio.Future[bool]) -> bool:
        """Waits briefly, so that a client which has its answer can count on its record."""
        if not write.done():
            await asyncio.wait([write], timeout=_WAIT_SECONDS)
        return write.done() and write.result()

    def start_upkeep(self) -> None:
        """From now on and in the background: retention, and the tidying of long-term memory."""
        if self._store and not self._upkeep:
            self._upkeep = asyncio.create_task(self._keep_up())

    async def _keep_up(self) -> None:
        limits, cycle_days, aged = self._config.store, self._config.memory.cycle_days, 0.0
        interval = min(_AGE_CHECK_SECONDS, min(limits.max_age_days, cycle_days) * 8640)
        while True:
            due = time.time() - aged > interval
            aged = time.time() if due else aged
            before = time.time() - limits.max_age_days * 86_400 if due else 0
            await self._submit(
                partial(Store.expire, before=before, max_bytes=int(limits.max_megabytes * 1e6))
            )
            if due:
                await self._submit(partial(memory.tidy, now=time.time(), cycle_days=cycle_days))
            await asyncio.sleep(_UPKEEP_SECONDS)

    def _submit(
        self, write: Callable[[Store], object], entries: Entries | None = None
    ) -> asyncio.Future[bool]:
        loop = asyncio.get_running_loop()
        if self._store is None or self._waiting >= _BACKLOG:
            if self._store:
                self._lost(f"it is {self._waiting} writes behind")
            future = loop.create_future()
            future.set_result(self._store is None)
            return future
        self._waiting += 1
        future = loop.run_in_executor(self._thread, self._attempt, partial(write, self._store), entries or {})
        future.add_done_callback(self._done)
        return future

    def _attempt(self, write: Callable[[], object], entries: Entries) -> bool:
        try:
            write()
        except (StoreError, ValueError) as error:
            self._lost(error)
            return False
        self._journal.stored(entries)
        return True

    def _lost(self, cause: object) -> None:
        log.error("the store failed, and a record may be lost: %s", cause)
        self._on_failure()

    def _done(self, _: object) -> None:
        self._waiting -= 1
