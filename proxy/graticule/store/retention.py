"""Expiry. A message stays for as long as any remaining request holds it, so it expires by last use."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from graticule.core.conversation import HANDLE_LENGTH
from graticule.store.audit import Audit
from graticule.store.blobs import Blobs, Manifest, manifests
from graticule.store.records import Row


def used_bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {p}").fetchone()[0] for p in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def expire_some(db: sqlite3.Connection, audit: Audit, before: float, max_bytes: int) -> int:
    if (used := used_bytes(db)) > max_bytes:
        # Aim a tenth below the limit, so that the sweep does not run again at once.
        (total,) = db.execute("SELECT count(*) FROM requests").fetchone()
        offset = min(total - 1, int(total * min(0.5, 1 - 0.9 * max_bytes / used)) + 1)
        row = db.execute("SELECT time FROM requests ORDER BY time LIMIT 1 OFFSET ?", (offset,)).fetchone()
        before = max(before, row[0]) if row else before
    if removed := _remove(db, audit, "time < ?", (before,)):
        db.execute("DELETE FROM journal WHERE used < ?", (before,))
    return removed


def forget(db: sqlite3.Connection, audit: Audit, condition: str, values: Sequence[object]) -> int:
    """Remove these requests, and the journal of each conversation that they were part of."""
    db.execute(
        f"DELETE FROM journal WHERE conversation IN (SELECT conversation FROM requests WHERE {condition})",
        values,
    )
    return _remove(db, audit, condition, values)


def _remove(db: sqlite3.Connection, audit: Audit, condition: str, values: Sequence[object]) -> int:
    names = [
        name
        for (name,) in db.execute(f"DELETE FROM requests WHERE {condition} RETURNING id", values).fetchall()
    ]
    if names:
        audit.removed(db, "request", names)
        _sweep(db)
    return len(names)


def _sweep(db: sqlite3.Connection) -> None:
    by_caller: defaultdict[str, list[Manifest]] = defaultdict(list)
    for caller, manifest in db.execute("SELECT caller, manifest FROM requests"):
        by_caller[caller].append(manifests.decode(manifest))
    keys: defaultdict[str, set[bytes]] = defaultdict(set)
    handles: defaultdict[str, set[str]] = defaultdict(set)
    for caller, listed in by_caller.items():
        blobs, pages = Blobs(db, caller), {page for manifest in listed for page in manifest.rows}
        keys[caller] = pages | blobs.reachable(layout for m in listed for layout in m.layouts)
        handles[caller] = {
            row.handle for p in pages for row in msgspec.json.decode(blobs.get(p), type=list[Row])
        }

    stored = db.execute("SELECT rowid, caller, key FROM blobs").fetchall()
    db.executemany(
        "DELETE FROM blobs WHERE rowid = ?", [(row,) for row, c, key in stored if key not in keys[c]]
    )
    stored = db.execute("SELECT id, caller, key FROM messages").fetchall()
    gone = [(row,) for row, caller, key in stored if key.hex()[:HANDLE_LENGTH] not in handles[caller]]
    db.executemany("DELETE FROM messages WHERE id = ?", gone)
    if gone:
        # The word index keeps what was deleted until it is merged.
        db.execute("INSERT INTO message_words (message_words) VALUES ('optimize')")
