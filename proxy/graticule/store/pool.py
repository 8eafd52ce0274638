"""A bounded set of connections, which keeps requests from queueing behind a database that hangs.

psycopg's pool serves PostgreSQL alone, and lets every request wait out its timeout during an outage.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from graticule.store.backends import Backend, Connection, Mode
from graticule.store.records import StoreError, Unavailable

_FAULTS: tuple[type[Exception], ...] = (OSError, UnicodeError, OverflowError, msgspec.DecodeError)
_WAIT_SECONDS = 2
_SLOW_SECONDS = 0.5
_PROBE_SECONDS = 0.5


class Pool:
    """After a slow failure, urgent work of that kind fails at once, until a probe in the background gets through.

    Reading and writing are told apart, since a locked database can still be read.
    """

    def __init__(self, backend: Backend, size: int) -> None:
        self._backend, self._slots = backend, threading.BoundedSemaphore(size)
        self._faults = backend.errors + _FAULTS
        self._idle: list[Connection] = []
        self._outages: dict[bool, str] = {}
        """Their causes, by whether it is writing that hangs."""
        self._lock, self._closed = threading.Lock(), threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._close_idle()

    @contextmanager
    def session(self, mode: Mode, *, urgent: bool) -> Iterator[Connection]:
        """Commits at the end, unless there is an exception."""
        if urgent and (cause := self._outages.get(mode.writes)):
            raise Unavailable(cause)
        started, db = time.monotonic(), None
        has_slot = self._slots.acquire(timeout=_WAIT_SECONDS)
        try:
            if not has_slot:
                raise TimeoutError("every connection is busy")
            db = self._take()
            db.begin(mode, urgent=urgent)
            yield db
            db.commit()
            if not self._closed.is_set():
                self._idle.append(db)
                db = None
        except self._faults as error:
            cause = f"{self._backend.name}: {str(error).strip().partition(chr(10))[0]}"
            # They may be as stale as this one, or hold on to a damaged file that has been moved away.
            self._close_idle()
            if urgent and time.monotonic() - started > _SLOW_SECONDS:
                self._suspend(mode.writes, cause)
            raise Unavailable(cause) from error
        finally:
            if db:
                db.close()
            if has_slot:
                self._slots.release()

    def _take(self) -> Connection:
        """The one used last, whose caches are warm."""
        with suppress(IndexError):
            while not (db := self._idle.pop()).is_alive():
                db.close()
            return db
        return self._backend.connect()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _suspend(self, writes: bool, cause: str) -> None:
        with self._lock:
            if writes not in self._outages:
                self._outages[writes] = cause
                threading.Thread(
                    target=self._probe, args=(writes,), name="graticule-probe", daemon=True
                ).start()

    def _probe(self, writes: bool) -> None:
        while not self._closed.wait(_PROBE_SECONDS):
            with suppress(StoreError):
                with self.session(Mode.APPEND if writes else Mode.SNAPSHOT, urgent=False) as db:
                    if db.version():
                        db.execute("SELECT 1 FROM requests, journal LIMIT 1").fetchall()
                del self._outages[writes]
                return
