"""Copies a whole store into PostgreSQL, row for row, so that its audit log still holds."""

from __future__ import annotations

from itertools import islice

from graticule.store.backends import Mode, marks
from graticule.store.records import StoreError
from graticule.store.store import Store

TABLES = (
    "requests", "blobs", "messages", "journal", "policies", "memories", "leaves", "checkpoint",
    "refs", "counted", "recounts",
)  # fmt: skip
_NUMBERED = {"requests": "seq", "messages": "id"}
_BATCH = 200


def copy_store(source: Store, target: Store) -> dict[str, int]:
    """All or nothing, from one state of the source. Returns the number of rows in each table."""
    counts = dict.fromkeys(TABLES, 0)
    with source.db(Mode.SNAPSHOT) as old, target.db(Mode.EXCLUSIVE) as new:
        if any(new.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone() for table in TABLES):
            raise StoreError(f"{target.backend.name} is in use already; copy into an empty database")
        for table in TABLES:
            rows = iter(old.execute(f"SELECT * FROM {table}"))
            while batch := list(islice(rows, _BATCH)):
                new.executemany(f"INSERT INTO {table} VALUES ({marks(len(batch[0]))})", batch)
                counts[table] += len(batch)
        for table, column in _NUMBERED.items():
            new.execute(
                f"SELECT setval(pg_get_serial_sequence(?, ?), max({column})) FROM {table}", (table, column)
            )
        # The numbers of the newest requests are used again if those were forgotten.
        new.execute("UPDATE counted SET seq = least(seq, (SELECT coalesce(max(seq), 0) FROM requests))")
    return counts
