"""What a request leaves behind, as rows.

Several writers may be at work. All take the tables in one order and each table's rows by key, with the
audit log last, so that two who store the same text wait for each other and never deadlock.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec import structs

from graticule.core.caches import LRU, STORED_ROW_BYTES
from graticule.store import archive, references, terms
from graticule.store.audit import Audit
from graticule.store.backends import Connection, chunks, marks
from graticule.store.blobs import PAGE, Batch, Manifest, compressed, key_of, manifests
from graticule.store.masking import Masker
from graticule.store.records import Claim, JournalEntry, Record, Row, Transaction

Entries = Mapping[bytes, msgspec.Struct]
_FIXED = ("id", "time", "caller", "conversation")
_JOURNAL = "INSERT INTO journal VALUES (?, ?, ?, ?) ON CONFLICT (prefix)"
_PAGE_BYTES = 10_000


class _Page(NamedTuple):
    rows: Sequence[Row]
    key: bytes
    data: bytes

    @classmethod
    def of(cls, rows: Sequence[Row], masker: Masker) -> _Page:
        data = masker.json(msgspec.json.encode(rows))
        return cls(rows, key_of(data), data)


class Writer:
    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._pages: LRU[str, list[_Page]] = LRU(STORED_ROW_BYTES)

    def save(self, db: Connection, transaction: Transaction, masker: Masker) -> None:
        record, caller = transaction.record, transaction.caller
        manifest = self._contents(db, transaction, masker)
        listed = msgspec.msgpack.encode(manifest)
        columns = {**_columns(record), "manifest": listed}
        values = (record.id, record.time, caller, record.conversation, *columns.values())
        if not db.execute(_insert(*_FIXED, *columns), values).rowcount:
            seq, old = db.execute("SELECT seq, manifest FROM requests WHERE id = ?", (record.id,)).fetchone()
            db.execute(_update(*columns), (*columns.values(), record.id))
            references.replaced(db, seq, caller, old, listed)
        add_to_journal(db, record, transaction.journal, caller, manifest)
        if transaction.policy:
            owner = f"{caller} {record.scope}" if record.scope else ""
            query = "INSERT INTO policies VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            if db.execute(query, (*transaction.policy, owner)).rowcount:
                self._audit.written(db, "policy", [transaction.policy[0]])
        self._audit.written(db, "request", [record.id])

    def finish(self, db: Connection, record: Record, entries: Entries, reply: bytes | None) -> None:
        row = db.execute("SELECT caller, manifest FROM requests WHERE id = ?", (record.id,)).fetchone()
        caller, manifest = (row[0], manifests.decode(row[1])) if row else ("", Manifest())
        columns = _columns(record)
        if reply:
            columns["manifest"] = msgspec.msgpack.encode(structs.replace(manifest, reply=compressed(reply)))
        db.execute(_update(*columns), (*columns.values(), record.id))
        add_to_journal(db, record, entries, caller, manifest)
        self._audit.written(db, "request", [record.id])

    def _contents(self, db: Connection, transaction: Transaction, masker: Masker) -> Manifest:
        """Stores the rows, the bodies, the messages and the terms."""
        record, caller, batch = transaction.record, transaction.caller, Batch()
        pages = self._paged(record.conversation, transaction.rows, masker)
        batch.values.update((page.key, page.data) for page in pages)
        original, rewritten, expanded = (
            batch.add_body(body) if body else None
            for body in (transaction.original, transaction.rewritten, transaction.expanded)
        )
        entry = transaction.terms
        earlier = terms.paged(entry, batch) if entry else {}
        # A long request has most of its pages in common with the one before, which names them in one row.
        known = _latest(db, caller, record.conversation).references() if len(pages) > 2 else {}
        new = batch.write(db, caller, set(known))
        changed = (n * PAGE for n, page in enumerate(pages) if page.key in new)
        messages = (message for n in changed for message in transaction.messages[n : n + PAGE])
        archive.add(db, caller, record, messages, masker)
        return Manifest(
            rows=[page.key for page in pages],
            original=original,
            rewritten=rewritten,
            expanded=expanded,
            journal_key=transaction.journal_key,
            terms=terms.encoded(entry, caller, earlier) if entry else None,
            earlier_terms=earlier,
            policy=transaction.policy[0] if transaction.policy else None,
        )

    def _paged(self, conversation: str, rows: Sequence[Row], masker: Masker) -> list[_Page]:
        """Between collections few rows change, and comparing them is cheaper than encoding them."""
        earlier = self._pages.get(conversation) or []
        pages = [
            earlier[n] if n < len(earlier) and earlier[n].rows == page else _Page.of(page, masker)
            for n, page in enumerate(chunks(rows, PAGE))
        ]
        if len(pages) > 1:
            self._pages.put(conversation, pages, _PAGE_BYTES * len(pages))
        return pages


def add_to_journal(
    db: Connection, record: Record, entries: Entries, caller: str = "", manifest: Manifest | None = None
) -> None:
    """With the request's manifest, its terms share their pages."""

    def encoded(key: bytes, entry: msgspec.Struct) -> bytes:
        if manifest and key == manifest.journal_key and isinstance(entry, JournalEntry):
            return terms.encoded(entry, caller, manifest.earlier_terms)
        return msgspec.json.encode(entry)

    if entries:
        db.executemany(
            f"{_JOURNAL} DO UPDATE SET conversation = excluded.conversation, used = excluded.used, "
            "entry = excluded.entry",
            [_journal_row(key, record, encoded(key, entries[key])) for key in sorted(entries)],
        )


def claim(db: Connection, key: bytes, record: Record) -> bool:
    row = _journal_row(key, record, msgspec.json.encode(Claim(record.id)))
    return db.execute(f"{_JOURNAL} DO NOTHING", row).rowcount == 1


def _journal_row(key: bytes, record: Record, entry: bytes) -> tuple[object, ...]:
    return key, record.conversation, record.time, entry


def _latest(db: Connection, caller: str, conversation: str) -> Manifest:
    query = "SELECT manifest FROM requests WHERE conversation = ? AND caller = ? ORDER BY seq DESC LIMIT 1"
    row = db.execute(query, (conversation, caller)).fetchone()
    return manifests.decode(row[0]) if row else Manifest()


def _columns(record: Record) -> dict[str, object]:
    return {"record": msgspec.json.encode(record), **record.columns()}


@cache
def _insert(*names: str) -> str:
    return f"INSERT INTO requests ({', '.join(names)}) VALUES ({marks(len(names))}) ON CONFLICT DO NOTHING"


@cache
def _update(*names: str) -> str:
    return f"UPDATE requests SET {', '.join(f'{name} = ?' for name in names)} WHERE id = ?"
