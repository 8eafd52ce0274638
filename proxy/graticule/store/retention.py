"""Removes records, and then what only they held, in steps so short that other writers hardly notice."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from math import inf

from graticule.store import references
from graticule.store.audit import Audit
from graticule.store.backends import Connection, Mode, chunks, marks
from graticule.store.references import AT_ONCE

Work = Callable[[Connection], bool]
"""Does a little, and says whether there may be more."""
Open = Callable[[Mode], AbstractContextManager[Connection]]

_STEP_SECONDS = 0.01
_AIM = 0.9
"""A store that is too large is brought towards this share of its limit, so that it is not soon swept again."""
_MERGE_SHARE = 0.02
"""Merging the word index takes reading all of it, so a sweep that frees less of the store leaves that undone."""


class Sweep:
    def __init__(self, db: Open, audit: Audit, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        self._db, self._audit, self._is_cancelled = db, audit, is_cancelled
        self.removed = self._freed = 0

    def expire(self, before: float, max_bytes: int) -> None:
        with self._db(Mode.SNAPSHOT) as db:
            query = "SELECT (SELECT min(time) FROM requests) < ? OR (SELECT min(used) FROM journal) < ?"
            is_due = references.is_behind(db) or db.execute(query, (before, before)).fetchone()[0]
        if is_due:
            self._remove(partial(self._oldest, before=before, enough=inf))
        while (size := self._size()) > max_bytes:
            with self._db(Mode.SINGLE) as db:
                (newest,) = db.execute("SELECT coalesce(max(time), 0) FROM requests").fetchone()
            # Half of the way, since indexes make the true gain larger than the count.
            removed, enough = self.removed, self._freed + (size - _AIM * max_bytes) / 2
            self._remove(partial(self._oldest, before=newest, enough=enough))
            if self.removed == removed:
                break
        if self.removed:
            if self._freed > _MERGE_SHARE * size:
                self._merge_words()
            with self._db(Mode.SINGLE) as db:
                db.empty_log()

    def forget(self, ids: Sequence[str]) -> None:
        batches = chunks(ids, AT_ONCE)
        self._remove(lambda db: self._delete(db, next(batches, ())))
        self._merge_words()

    def _size(self) -> int:
        with self._db(Mode.SNAPSHOT) as db:
            return db.used_bytes()

    def _remove(self, delete_some: Work) -> None:
        def step(db: Connection, deadline: float) -> bool:
            # Others may have written since the last step, and taken up what was about to be freed.
            for count in (references.count_requests, references.count_pages):
                while counted := count(db):
                    # Only a backlog ends the step. Otherwise steady traffic could keep it from ever removing.
                    if counted == AT_ONCE and time.monotonic() > deadline:
                        return True
            while (more := self._free(db) or delete_some(db)) and time.monotonic() < deadline:
                pass
            return more

        self._in_steps(step)

    def _merge_words(self) -> None:
        with self._db(Mode.EXCLUSIVE) as db:
            db.merge_words(begin=True)
        self._in_steps(lambda db, _: db.merge_words(begin=False))

    def _in_steps(self, step: Callable[[Connection, float], bool]) -> None:
        while not self._is_cancelled():
            with self._db(Mode.EXCLUSIVE) as db:
                started = time.monotonic()
                more = step(db, started + _STEP_SECONDS)
                more |= db.shrink()
            if not more:
                return
            # SQLite's waiting writers poll, at intervals no longer than they have waited.
            time.sleep(max(_STEP_SECONDS, time.monotonic() - started))

    def _free(self, db: Connection) -> bool:
        self._freed += (freed := references.free(db))
        return freed > 0

    def _oldest(self, db: Connection, before: float, enough: float) -> bool:
        if self._freed >= enough:
            return False
        # Few at first, since there is no telling yet how much each holds.
        limit = min(AT_ONCE, 1 + self.removed // AT_ONCE)
        query = "SELECT id, time FROM requests WHERE time < ? ORDER BY time LIMIT ?"
        if rows := db.execute(query, (before, limit)).fetchall():
            db.execute("DELETE FROM journal WHERE used <= ?", (rows[-1][1],))
        else:
            # What a retry wrote is younger than its request.
            db.execute("DELETE FROM journal WHERE used < ?", (before,))
        return self._delete(db, [name for name, _ in rows])

    def _delete(self, db: Connection, ids: Sequence[str]) -> bool:
        if not ids:
            return False
        query = f"DELETE FROM requests WHERE id IN ({marks(len(ids))})"
        rows = db.execute(f"{query} RETURNING id, caller, manifest, length(record)", ids).fetchall()
        references.change(db, [(caller, manifest, -1) for _, caller, manifest, _ in rows])
        self._audit.removed(db, "request", [name for name, *_ in rows])
        self.removed += len(rows)
        self._freed += sum(len(manifest) + size for *_, manifest, size in rows)
        return True
