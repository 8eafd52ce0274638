"""Expiry. A message stays for as long as any remaining request holds it, so it expires by last use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from graticule.core.conversation import HANDLE_LENGTH
from graticule.store.audit import Audit
from graticule.store.backends import Connection
from graticule.store.blobs import Blobs, Manifest, manifests
from graticule.store.memory import Scope
from graticule.store.records import Row


def is_due(db: Connection, before: float, max_bytes: int) -> bool:
    (oldest,) = db.execute("SELECT min(time) FROM requests").fetchone()
    return oldest is not None and (oldest < before or db.used_bytes() > max_bytes)


def expire_some(db: Connection, audit: Audit, before: float, max_bytes: int) -> int:
    if (used := db.used_bytes()) > max_bytes:
        # Aim a tenth below the limit, so that the sweep does not run again at once.
        (total,) = db.execute("SELECT count(*) FROM requests").fetchone()
        offset = min(max(0, total - 1), int(total * min(0.5, 1 - 0.9 * max_bytes / used)) + 1)
        row = db.execute("SELECT time FROM requests ORDER BY time LIMIT 1 OFFSET ?", (offset,)).fetchone()
        before = max(before, row[0]) if row else before
    if removed := _remove(db, audit, "time < ?", (before,)):
        db.execute("DELETE FROM journal WHERE used < ?", (before,))
    return removed


def forget(db: Connection, audit: Audit, condition: str, values: Sequence[object]) -> int:
    """Remove these requests, and the journal of each conversation that they were part of."""
    db.execute(
        f"DELETE FROM journal WHERE conversation IN (SELECT conversation FROM requests WHERE {condition})",
        values,
    )
    return _remove(db, audit, condition, values)


def forget_scope(db: Connection, audit: Audit, caller: str, name: str) -> int:
    """The requests that drew on it and their policies go too, since they quote it."""
    scope = Scope(db, audit, caller, name)
    removed = scope.delete([memory.id for memory in scope.entries()])
    removed += forget(db, audit, "caller = ? AND scope = ?", (caller, name))
    policies = db.execute("DELETE FROM policies WHERE owner = ? RETURNING fingerprint", (f"{caller} {name}",))
    audit.removed(db, "policy", [fingerprint for (fingerprint,) in policies.fetchall()])
    return removed


def _remove(db: Connection, audit: Audit, condition: str, values: Sequence[object]) -> int:
    names = [
        name
        for (name,) in db.execute(f"DELETE FROM requests WHERE {condition} RETURNING id", values).fetchall()
    ]
    if names:
        audit.removed(db, "request", names)
        _sweep(db)
    return len(names)


def _sweep(db: Connection) -> None:
    by_caller: defaultdict[str, list[Manifest]] = defaultdict(list)
    for caller, manifest in db.execute("SELECT caller, manifest FROM requests"):
        by_caller[caller].append(manifests.decode(manifest))
    keys: defaultdict[str, set[bytes]] = defaultdict(set)
    handles: defaultdict[str, set[str]] = defaultdict(set)
    for caller, listed in by_caller.items():
        blobs, pages = Blobs(db, caller), {page for manifest in listed for page in manifest.rows}
        keys[caller] = pages | blobs.reachable(layout for m in listed for layout in m.layouts)
        handles[caller] = {
            row.handle for page in blobs.each(pages) for row in msgspec.json.decode(page, type=list[Row])
        }

    stored = db.execute("SELECT caller, key FROM blobs").fetchall()
    unused = [(caller, key) for caller, key in stored if key not in keys[caller]]
    db.executemany("DELETE FROM blobs WHERE caller = ? AND key = ?", unused)
    stored = db.execute("SELECT id, caller, key FROM messages").fetchall()
    gone = [(row,) for row, caller, key in stored if key.hex()[:HANDLE_LENGTH] not in handles[caller]]
    db.executemany("DELETE FROM messages WHERE id = ?", gone)
    if gone:
        db.drop_words()
