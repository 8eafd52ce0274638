"""Reference counts for blobs and archived messages. Retention keeps them, so that no request pays for it.

A request refers to pages, and a page to messages. Counting and freeing each do a small piece of work,
as the only writer, and say how much there was. A count means nothing until all are up to date.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from graticule.store import archive
from graticule.store.backends import Connection, chunks
from graticule.store.blobs import Blobs, Kind, decompressed, listed_in, manifests
from graticule.store.records import StoreError

AT_ONCE, _ROWS_AT_ONCE = 16, 64
Reference = tuple[str, bytes, Kind]
_UNREAD = f"kind > {Kind.BYTES} AND is_read = 0"


def is_behind(db: Connection) -> bool:
    queries = (
        f"SELECT 1 FROM requests WHERE seq > {counted(db)} ORDER BY seq",
        "SELECT 1 FROM recounts",
        f"SELECT 1 FROM refs WHERE {_UNREAD} ORDER BY kind",
        "SELECT 1 FROM refs WHERE holders = 0 ORDER BY kind",
    )
    return any(db.execute(f"{query} LIMIT 1").fetchone() for query in queries)


def counted(db: Connection) -> int:
    """The number of the last request whose references have been counted."""
    return int(db.execute("SELECT coalesce(max(seq), 0) FROM counted").fetchone()[0])


def replaced(db: Connection, seq: int, caller: str, old: bytes, new: bytes) -> None:
    """For any writer. A change of nought makes known what only the old manifest held, so that it is freed."""
    changes = [(old, -1), (new, 1)] if seq <= counted(db) else [(old, 0)]
    db.executemany("INSERT INTO recounts VALUES (?, ?, ?)", [(caller, *change) for change in changes])


def count_requests(db: Connection) -> int:
    query = f"SELECT seq, caller, manifest FROM requests WHERE seq > ? ORDER BY seq LIMIT {AT_ONCE}"
    if rows := db.execute(query, (counted(db),)).fetchall():
        change(db, [(caller, manifest, 1) for _, caller, manifest in rows])
        db.execute("DELETE FROM counted")
        db.execute("INSERT INTO counted VALUES (?)", (rows[-1][0],))
    else:
        change(db, db.execute("DELETE FROM recounts RETURNING caller, manifest, change").fetchall())
    return len(rows)


def count_pages(db: Connection) -> int:
    """What a page lists is counted once, however many requests share it."""
    query = f"SELECT caller, key, kind FROM refs WHERE {_UNREAD} ORDER BY kind LIMIT {AT_ONCE}"
    pages = db.execute(query).fetchall()
    db.executemany("UPDATE refs SET is_read = 1 WHERE caller = ? AND key = ?", [page[:2] for page in pages])
    _add(db, _listed_in(db, pages))
    return len(pages)


def change(db: Connection, changes: Iterable[tuple[str, bytes, int]]) -> None:
    """Each is a caller, a manifest, and what to add to the counts of all that it names."""
    net = Counter[Reference]()
    for caller, manifest, amount in changes:
        for key, kind in manifests.decode(manifest).references().items():
            net[caller, key, kind] += amount
    _add(db, net)


def free(db: Connection) -> int:
    """Deletes some of what nothing refers to, and says roughly how many bytes that was."""
    query = "SELECT caller, key, kind FROM refs WHERE holders = 0"
    unheld = db.execute(f"{query} ORDER BY kind LIMIT {AT_ONCE}").fetchall()
    if unheld and unheld[0][2] == Kind.UNKNOWN:
        # Together, since a writer that finds a page takes all that it lists to be there.
        unheld = db.execute(f"{query} AND kind = {Kind.UNKNOWN}").fetchall()
    _add(db, {reference: -count for reference, count in _listed_in(db, unheld).items()})
    db.executemany("DELETE FROM refs WHERE caller = ? AND key = ?", [row[:2] for row in unheld])
    return sum(_delete(db, *batch) for batch in _batches(unheld))


def _batches(references: Iterable[Reference]) -> Iterator[tuple[str, Kind, Sequence[bytes]]]:
    """One for each query, since the database may be across a network."""
    grouped = defaultdict[tuple[str, Kind], list[bytes]](list)
    for caller, key, kind in references:
        grouped[caller, kind].append(key)
    for (caller, kind), keys in grouped.items():
        yield from ((caller, kind, batch) for batch in chunks(keys, AT_ONCE))


def _delete(db: Connection, caller: str, kind: Kind, keys: Sequence[bytes]) -> int:
    if kind == Kind.MESSAGE:
        return len(keys) + archive.remove(db, caller, [key.hex() for key in keys])
    sizes = Blobs(db, caller).sizes(keys)
    db.executemany("DELETE FROM blobs WHERE caller = ? AND key = ?", [(caller, key) for key in keys])
    return len(keys) + sum(sizes)


def _listed_in(db: Connection, references: Iterable[Reference]) -> Counter[Reference]:
    listed = Counter[Reference]()
    for caller, kind, keys in _batches(each for each in references if each[2] > Kind.BYTES):
        for page in Blobs(db, caller).packed(keys).values():
            # A damaged page must not stop retention for good.
            with suppress(StoreError):
                listed.update((caller, *each) for each in listed_in(decompressed(page), kind).items())
    return listed


def _add(db: Connection, amounts: dict[Reference, int]) -> None:
    rows = [(caller, key, int(kind), amount) for (caller, key, kind), amount in amounts.items()]
    for batch in chunks(rows, _ROWS_AT_ONCE):
        db.execute(
            f"INSERT INTO refs VALUES {', '.join(['(?, ?, ?, ?, 0)'] * len(batch))} ON CONFLICT (caller, key) "
            "DO UPDATE SET kind = excluded.kind, holders = refs.holders + excluded.holders",
            [value for row in batch for value in row],
        )
