"""Long-term memory. Every query names its caller and its scope, so nothing can cross them."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs

from graticule.store import masking
from graticule.store.audit import Audit
from graticule.store.backends import Connection

MAX_CHARACTERS = 2000
MAX_ANCHOR_CHARACTERS = 8000
"""Of all the anchors of a scope, which every request carries."""
MAX_ENTRIES = 10_000


class MemoryFull(Exception):
    pass


class Memory(Struct, frozen=True):
    type: Literal["fact", "anchor"]
    text: str
    author: str
    created: float
    used: float
    uses: int = 0
    source: str = ""
    """The handle of the message that it was promoted from."""
    id: str = ""


_OWN = "FROM memories WHERE caller = ? AND scope = ?"
_COLUMNS = ", ".join(Memory.__struct_fields__)


class Scope:
    """One scope, within a transaction."""

    def __init__(self, db: Connection, audit: Audit, caller: str, name: str) -> None:
        self._db, self._audit, self._key = db, audit, (caller, name)

    def entries(self) -> list[Memory]:
        query = f"SELECT {_COLUMNS} {_OWN} ORDER BY created, id"
        return [Memory(*row) for row in self._db.execute(query, self._key)]

    def version(self) -> tuple[int, float, float]:
        """Changes when an entry comes or goes, and in its last part when one is used."""
        query = f"SELECT count(*), coalesce(max(created), 0), coalesce(max(used), 0) {_OWN}"
        count, created, used = self._db.execute(query, self._key).fetchone()
        return count, created, used

    def add(self, memory: Memory) -> Memory:
        """The same text again is the entry that is already there."""
        memory = structs.replace(memory, text=masking.current().text(memory.text))
        known = self._db.execute(
            f"SELECT {_COLUMNS} {_OWN} AND type = ? AND text = ?", (*self._key, memory.type, memory.text)
        )
        if row := known.fetchone():
            return Memory(*row)
        (anchored,) = self._db.execute(
            f"SELECT coalesce(sum(length(text)), 0) {_OWN} AND type = 'anchor'", self._key
        ).fetchone()
        if memory.type == "anchor" and anchored + len(memory.text) > MAX_ANCHOR_CHARACTERS:
            raise MemoryFull(f"the anchors of a scope may have {MAX_ANCHOR_CHARACTERS:,} characters in all")
        if self.version()[0] >= MAX_ENTRIES:
            raise MemoryFull(f"a scope may have {MAX_ENTRIES:,} entries")
        memory = structs.replace(memory, id=secrets.token_hex(6))
        values = (*self._key, *structs.astuple(memory))
        self._db.execute(
            f"INSERT INTO memories (caller, scope, {_COLUMNS}) VALUES ({', '.join('?' * len(values))})",
            values,
        )
        self._audit.written(self._db, "anchor", [memory.id] if memory.type == "anchor" else [])
        return memory

    def delete(self, ids: Sequence[str]) -> int:
        query = f"DELETE {_OWN} AND id = ? RETURNING id, type"
        gone = [row for name in ids for row in self._db.execute(query, (*self._key, name)).fetchall()]
        self._audit.removed(self._db, "anchor", [name for name, kind in gone if kind == "anchor"])
        return len(gone)

    def use(self, ids: Sequence[str], at: float, times: int = 1) -> None:
        query = (
            "UPDATE memories SET uses = uses + ?, used = CASE WHEN used < ? THEN ? ELSE used END "
            "WHERE caller = ? AND scope = ? AND id = ?"
        )
        self._db.executemany(query, [(times, at, at, *self._key, name) for name in ids])
