"""Writes to the store from one thread, so that a slow or broken disk never stops a request."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from math import inf

from msgspec import Struct, structs

from graticule.engine.job import Rewrite
from graticule.engine.journal import Journal
from graticule.engine.memory import scopes as memory
from graticule.settings.schema import Config
from graticule.store.records import Claim, Record, StoreError, Transaction
from graticule.store.store import Store

log = logging.getLogger("graticule")

Entries = Mapping[bytes, Struct]
_BACKLOG_BYTES, _WRITE_BYTES = 200_000_000, 20_000
"""What the writes in the queue may hold on to, and what each counts for besides its request's body."""
_WAIT_SECONDS = 3
_RIGHT_OF_WAY_SECONDS = 0.5
_AGE_CHECK_SECONDS = 3600
_QUIET_SECONDS = 10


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
        self._closed = threading.Event()
        self._queued = self._done = 0
        """In bytes, so far. Each is counted by one thread."""
        self._busy_since: float | None = None
        self._losses, self._reported = 0, -inf

    def close(self) -> None:
        self._closed.set()
        if self._upkeep:
            self._upkeep.cancel()
        self._thread.shutdown()

    def save(self, transaction: Transaction) -> Future[bool]:
        size = len(transaction.original.data) if transaction.original else 0
        return self._submit(lambda store: store.save(transaction), transaction.journal, size)

    def save_rewrite(self, rewrite: Rewrite) -> Future[bool]:
        job = rewrite.job

        def remember(store: Store, scope_name: str) -> None:
            with store.scope(job.caller, scope_name, writing=True) as scope:
                scope.use(rewrite.used, rewrite.record.time)
                memory.promote(scope, rewrite.promoted if store.keeps_text else ())

        if job.memory and not job.route.shadow and (rewrite.used or rewrite.promoted):
            self._submit(partial(remember, scope_name=job.memory.scope))
        return self.save(rewrite.transaction)

    def finish(
        self, record: Record, entries: Entries, reply: Callable[[], bytes | None] = lambda: None
    ) -> Future[bool]:
        """The `reply` is put together on the writing thread, and only if text is kept."""
        self._journal.remember(entries)
        record = structs.replace(record)
        return self._submit(lambda s: s.finish(record, entries, reply() if s.keeps_text else None), entries)

    async def claim(self, key: bytes, record: Record) -> bool:
        """True for only the first request to ask, among all replicas. False while the store is out of order."""
        if self._store:
            try:
                return await asyncio.to_thread(self._store.claim, key, record)
            except StoreError:
                return False
        is_first = self._journal.memory.get(key) is None
        if is_first:
            self._journal.remember({key: Claim(record.id)})
        return is_first

    def note(self, record: Record, entries: Entries) -> Future[bool]:
        self._journal.remember(entries)
        return self._submit(partial(Store.note, record=record, journal=entries), entries)

    async def written(self, write: Future[bool]) -> bool:
        """Waits briefly, so that a client which has its answer can count on its record.

        Behind a write that is stuck nobody waits, or every request would be slow for as long as that lasts.
        """
        since = self._busy_since
        is_stuck = since is not None and time.monotonic() - since > _WAIT_SECONDS
        if not (write.done() or is_stuck):
            await asyncio.wait([asyncio.wrap_future(write)], timeout=_WAIT_SECONDS)
        return write.done() and write.result()

    def give_way(self) -> None:
        """Sleeps through the write in progress. Beside a busy thread, each of its many calls waits for the GIL."""
        if since := self._busy_since:
            while self._busy_since == since and time.monotonic() - since < _RIGHT_OF_WAY_SECONDS:
                time.sleep(0.002)

    def start_upkeep(self) -> None:
        """From now on and in the background: retention, and the tidying of long-term memory."""
        if self._store and not self._upkeep:
            self._upkeep = asyncio.create_task(self._keep_up(self._store))

    async def _keep_up(self, store: Store) -> None:
        """Not on the writing thread, where measuring a large store would hold up the records."""
        days = min(self._config.store.max_age_days, self._config.memory.cycle_days)
        interval, aged = min(_AGE_CHECK_SECONDS, days * 8640), 0.0
        while True:
            now = time.time()
            is_due = now - aged > interval
            if await asyncio.to_thread(self._tidy, store, now if is_due else None):
                aged = now if is_due else aged
            await asyncio.sleep(store.backend.upkeep_seconds)

    def _tidy(self, store: Store, now: float | None) -> bool:
        """By size, and given the time by age too."""
        limits = self._config.store
        try:
            before, max_bytes = (
                now - limits.max_age_days * 86_400 if now else 0,
                int(limits.max_megabytes * 1e6),
            )
            if now or store.size() > max_bytes:
                store.expire(before=before, max_bytes=max_bytes, is_cancelled=self._closed.is_set)
            if now:
                memory.tidy(store, now, self._config.memory.cycle_days)
        except StoreError as error:
            log.warning("old records could not be removed: %s", error)
            return False
        return True

    def _submit(
        self, write: Callable[[Store], object], entries: Entries | None = None, size: int = 0
    ) -> Future[bool]:
        if self._store is None or self._queued - self._done >= _BACKLOG_BYTES:
            if self._store:
                self._lost("it is too far behind")
            future = Future[bool]()
            future.set_result(self._store is None)
            return future
        self._queued += size + _WRITE_BYTES
        # The context holds the request's credentials, which the store is to leave out.
        attempt = partial(self._attempt, partial(write, self._store), entries or {}, size + _WRITE_BYTES)
        return self._thread.submit(copy_context().run, attempt)

    def _attempt(self, write: Callable[[], object], entries: Entries, size: int) -> bool:
        self._busy_since = time.monotonic()
        try:
            write()
        except (StoreError, ValueError) as error:
            self._lost(error)
            return False
        finally:
            self._busy_since, self._done = None, self._done + size
        self._journal.stored(entries)
        if self._losses:
            log.warning("the store works again; %d writes were lost", self._losses)
            self._losses = 0
        return True

    def _lost(self, cause: object) -> None:
        self._losses += 1
        self._on_failure()
        if self._losses == 1 or time.monotonic() - self._reported > _QUIET_SECONDS:
            self._reported = time.monotonic()
            log.error(
                "the store failed, and a record may be lost (%d writes so far): %s", self._losses, cause
            )
