"""What a request leaves behind, as rows.

Several writers may be at work. All take the tables in one order and each table's rows by key, with the
audit log last, so that two who store the same text wait for each other and never deadlock.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import msgspec

from graticule.core.lru import LRU
from graticule.store import archive
from graticule.store.audit import Audit
from graticule.store.backends import Connection, chunks, marks
from graticule.store.blobs import PAGE, Batch, Manifest, key_of, manifests
from graticule.store.records import Record, Row, Transaction

Entries = Mapping[bytes, msgspec.Struct]
_FIXED = ("id", "time", "caller", "conversation")
_REMEMBERED_PAGES = 800


class _Page(NamedTuple):
    rows: Sequence[Row]
    key: bytes
    data: bytes

    @classmethod
    def of(cls, rows: Sequence[Row]) -> _Page:
        data = msgspec.json.encode(rows)
        return cls(rows, key_of(data), data)


class Writer:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._pages: LRU[str, list[_Page]] = LRU(_REMEMBERED_PAGES)

    def save(self, db: Connection, transaction: Transaction) -> None:
        record, caller = transaction.record, transaction.caller
        columns = {**_columns(record), "manifest": msgspec.msgpack.encode(self._contents(db, transaction))}
        db.execute(
            _upsert(*columns), (record.id, record.time, caller, record.conversation, *columns.values())
        )
        add_to_journal(db, record, transaction.journal)
        if transaction.policy:
            owner = f"{caller} {record.scope}" if record.scope else ""
            query = "INSERT INTO policies VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            if db.execute(query, (*transaction.policy, owner)).rowcount:
                self._audit.written(db, "policy", [transaction.policy[0]])
        self._audit.written(db, "request", [record.id])

    def finish(self, db: Connection, record: Record, entries: Entries) -> None:
        columns = _columns(record)
        db.execute(_update(*columns), (*columns.values(), record.id))
        add_to_journal(db, record, entries)
        self._audit.written(db, "request", [record.id])

    def _contents(self, db: Connection, transaction: Transaction) -> Manifest:
        """Stores the rows, the bodies and the messages."""
        record, caller, batch = transaction.record, transaction.caller, Batch()
        pages = self._paged(record.conversation, transaction.rows)
        batch.values.update((page.key, page.data) for page in pages)
        original, rewritten, expanded = (
            batch.add_body(body) if body else None
            for body in (transaction.original, transaction.rewritten, transaction.expanded)
        )
        # A long request has most of its pages in common with the one before, which names them in one row.
        known = _latest(db, caller, record.conversation).keys() if len(pages) > 2 else set()
        new = batch.write(db, caller, known)
        changed = (n * PAGE for n, page in enumerate(pages) if page.key in new)
        archive.add(db, caller, record, (m for n in changed for m in transaction.messages[n : n + PAGE]))
        return Manifest([page.key for page in pages], original, rewritten, expanded, transaction.journal_key)

    def _paged(self, conversation: str, rows: Sequence[Row]) -> list[_Page]:
        """Between collections few rows change, and comparing them is cheaper than encoding them."""
        earlier = self._pages.get(conversation) or []
        pages = [
            earlier[n] if n < len(earlier) and earlier[n].rows == page else _Page.of(page)
            for n, page in enumerate(chunks(rows, PAGE))
        ]
        if len(pages) > 1:
            self._pages.put(conversation, pages, len(pages))
        return pages


def add_to_journal(db: Connection, record: Record, entries: Entries) -> None:
    if entries:
        db.executemany(
            "INSERT INTO journal VALUES (?, ?, ?, ?) "
            "ON CONFLICT (prefix) DO UPDATE SET used = excluded.used, entry = excluded.entry",
            [
                (key, record.conversation, record.time, msgspec.json.encode(entries[key]))
                for key in sorted(entries)
            ],
        )


def _latest(db: Connection, caller: str, conversation: str) -> Manifest:
    query = "SELECT manifest FROM requests WHERE conversation = ? AND caller = ? ORDER BY seq DESC LIMIT 1"
    row = db.execute(query, (conversation, caller)).fetchone()
    return manifests.decode(row[0]) if row else Manifest()


def _columns(record: Record) -> dict[str, object]:
    return {"record": msgspec.json.encode(record), **record.columns()}


@cache
def _upsert(*changing: str) -> str:
    names = (*_FIXED, *changing)
    return (
        f"INSERT INTO requests ({', '.join(names)}) VALUES ({marks(len(names))}) "
        f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in changing)}"
    )


@cache
def _update(*names: str) -> str:
    return f"UPDATE requests SET {', '.join(f'{name} = ?' for name in names)} WHERE id = ?"
