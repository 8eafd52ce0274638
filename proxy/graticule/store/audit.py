"""The Merkle log: the hash of each record, policy and anchor as it is written, and each removal."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

from graticule import signing
from graticule.store.backends import Connection
from graticule.store.merkle import Tree
from graticule.store.records import StoreError

Kind = Literal["request", "policy", "anchor"]

SUBJECTS: dict[Kind, tuple[str, str, str]] = {
    "request": ("requests", "id", "seq, time, caller, conversation, record, manifest"),
    "policy": ("policies", "fingerprint", "policy"),
    "anchor": ("memories", "id", "caller, scope, type, text, author, created"),
}
"""The table of each kind, the column that names a row, and the columns that its hash covers."""
START = "start"
"""The first leaf. It holds the number of the last record that is older than the log."""


class Leaf(NamedTuple):
    position: int
    kind: str
    name: str
    digest: bytes
    """Empty for a removal."""
    time: float

    def data(self) -> bytes:
        return f"graticule leaf {self.position} {self.kind} {self.name} {self.digest.hex()} {self.time!r}".encode()


class Checkpoint(NamedTuple):
    size: int
    root: bytes
    signature: bytes

    def data(self) -> bytes:
        return f"graticule checkpoint {self.size} {self.root.hex()}".encode()


def as_bytes(value: object) -> bytes:
    """SQLite lets an edit put any type into any column."""
    return value if isinstance(value, bytes) else ascii(value).encode()


def digest_of(row: Sequence[Any]) -> bytes:
    return sha256(b"".join(sha256(as_bytes(value)).digest() for value in row)).digest()


def checkpoint_in(db: Connection) -> tuple[Checkpoint, Tree] | None:
    if not (row := db.execute("SELECT size, root, signature, peaks FROM checkpoint").fetchone()):
        return None
    size, (root, signature, joined) = row[0] if isinstance(row[0], int) else 0, map(as_bytes, row[1:])
    peaks = tuple(joined[start : start + 32] for start in range(0, len(joined), 32))
    return Checkpoint(size, root, signature), Tree(size, peaks)


class Audit:
    """Writes inside the caller's transaction, so that the log and what it covers cannot part."""

    def __init__(self, key: Path, *, begin: bool) -> None:
        self._path, self._is_wanted = key, begin
        self._key: Any = None
        self._signed = b""

    def written(self, db: Connection, kind: Kind, names: Iterable[str]) -> None:
        if tree := self._tree(db):
            table, key, columns = SUBJECTS[kind]
            rows = (
                (name, db.execute(f"SELECT {columns} FROM {table} WHERE {key} = ?", (name,)).fetchone())
                for name in names
            )
            self._append(db, tree, [(kind, name, digest_of(row)) for name, row in rows if row])

    def removed(self, db: Connection, kind: Kind, names: Sequence[str]) -> None:
        if names and (tree := self._tree(db)):
            self._append(db, tree, [(kind, name, b"") for name in names])

    def is_due(self, db: Connection) -> bool:
        """Whether the log is asked for and has yet to begin. One that has begun must be fit to go on."""
        return self._trusted(checkpoint_in(db)) is None and self._is_wanted

    def begin(self, db: Connection) -> None:
        self._load(create=True)
        (last,) = db.execute("SELECT coalesce(max(seq), 0) FROM requests").fetchone()
        self._append(db, Tree(), [(START, str(last), b"")])
        self.written(db, "policy", [name for (name,) in db.execute("SELECT fingerprint FROM policies")])
        anchors = db.execute("SELECT id FROM memories WHERE type = 'anchor'")
        self.written(db, "anchor", [name for (name,) in anchors])

    def _tree(self, db: Connection) -> Tree | None:
        """To be extended. Only a store that has a log makes its writers take turns."""
        found = checkpoint_in(db)
        return self._trusted(checkpoint_in(db) if found and db.lock_audit() else found)

    def _trusted(self, found: tuple[Checkpoint, Tree] | None) -> Tree | None:
        if found is None:
            return None
        checkpoint, tree = found
        key = self._key or self._load(create=False)
        # Building on a forged tree would put this key's name to it.
        own = checkpoint.signature + checkpoint.data() == self._signed
        if tree.root != checkpoint.root or not (
            own or signing.is_signed(key.public_key(), checkpoint.signature, checkpoint.data())
        ):
            raise StoreError(
                f"the audit log's checkpoint was not signed with {self._path}; run `graticule verify`"
            )
        return tree

    def _load(self, *, create: bool) -> Any:
        try:
            self._key = signing.private_key(self._path, create=create)
        except signing.KeyProblem as error:
            raise StoreError(f"this store keeps an audit log, and {error}") from None
        return self._key

    def _append(self, db: Connection, tree: Tree, entries: Sequence[tuple[str, str, bytes]]) -> None:
        """Each leaf is signed too. The root shows that something was altered, and those signatures what."""
        for kind, name, digest in entries:
            leaf = Leaf(tree.size, kind, name, digest, time.time())
            db.execute("INSERT INTO leaves VALUES (?, ?, ?, ?, ?, ?)", (*leaf, self._key.sign(leaf.data())))
            tree = tree.with_leaf(leaf.data())
        data = Checkpoint(tree.size, tree.root, b"").data()
        signature = self._key.sign(data)
        self._signed = signature + data
        # Only the latest is kept: an earlier one would let the log be cut back to it.
        db.execute("DELETE FROM checkpoint")
        db.execute(
            "INSERT INTO checkpoint VALUES (?, ?, ?, ?)",
            (tree.size, tree.root, signature, b"".join(tree.peaks)),
        )
