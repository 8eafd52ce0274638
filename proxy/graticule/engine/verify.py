"""Checks a store against its Merkle log, and names whatever differs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from graticule import signing
from graticule.core.conversation import Message
from graticule.store.archive import keys_of, spellings
from graticule.store.audit import START, SUBJECTS, Checkpoint, Leaf, as_bytes, checkpoint_in, digest_of
from graticule.store.backends import Connection, Mode
from graticule.store.blobs import Blobs, Kind, manifests
from graticule.store.masking import MASK, Masker, matches
from graticule.store.merkle import Tree
from graticule.store.records import Record, Row, StoreError
from graticule.store.store import Store
from graticule.wire import dialects


class Verification:
    def __init__(self, store: Store, key: Any, earlier: Checkpoint | None = None) -> None:
        """`earlier` was saved elsewhere. Without it, a whole older copy of the store would pass."""
        self._key, self._earlier = key, earlier
        self._dialects = dialects(count=len)
        self._sound: set[tuple[str, bytes]] = set()
        self.covered = self.older = 0
        with store.db(Mode.SNAPSHOT) as db:
            if (found := checkpoint_in(db)) is None:
                raise StoreError("this store has no audit log: it was never turned on, or has been removed")
            self.checkpoint = found[0]
            rows = db.execute(
                "SELECT position, kind, name, digest, time, signature FROM leaves ORDER BY position"
            )
            leaves = [
                (Leaf(position, kind, str(name), as_bytes(digest), time), as_bytes(signature))
                for position, kind, name, digest, time, signature in rows
            ]
            self.problems = [
                *self._log_problems(leaves),
                *self._row_problems(db, [leaf for leaf, _ in leaves]),
            ]

    def _log_problems(self, leaves: list[tuple[Leaf, bytes]]) -> Iterator[str]:
        checkpoint, earlier, tree = self.checkpoint, self._earlier, Tree()
        is_signed = signing.is_signed(self._key, checkpoint.signature, checkpoint.data())
        if not is_signed:
            yield "the checkpoint was altered, or signed with another key"
        extends = False
        for leaf, _ in leaves:
            tree = tree.with_leaf(leaf.data())
            extends |= earlier is not None and (tree.size, tree.root) == earlier[:2]
        if earlier and not extends:
            yield f"the log does not extend the saved checkpoint of {earlier.size} entries"
        if (tree.size, tree.root) != checkpoint[:2]:
            yield "the log's entries do not add up to its signed root"
            for position in sorted(set(range(checkpoint.size)) - {leaf.position for leaf, _ in leaves})[:100]:
                yield f"entry {position} of the log was removed"
            for leaf, signature in leaves if is_signed else ():
                if not signing.is_signed(self._key, signature, leaf.data()):
                    yield f"{leaf.kind} {leaf.name}: its entry {leaf.position} in the log was altered or moved"

    def _row_problems(self, db: Connection, leaves: list[Leaf]) -> Iterator[str]:
        start = next((int(leaf.name) for leaf in leaves if leaf.kind == START and leaf.name.isdigit()), 0)
        for kind, (table, key, columns) in SUBJECTS.items():
            expected = {leaf.name: leaf.digest for leaf in leaves if leaf.kind == kind}
            for name, *row in db.execute(f"SELECT {key}, {columns} FROM {table}"):
                digest = expected.pop(name, None)
                if digest is None and kind == "request" and row[0] <= start:
                    self.older += 1
                elif not digest and (kind != "anchor" or row[2] == "anchor"):
                    yield f"{kind} {name} is not in the log: it was added behind its back"
                elif digest and digest != digest_of(row):
                    moved = kind == "request" and _was_moved(row, digest)
                    yield f"{kind} {name} was {'reordered' if moved else 'altered'}"
                elif digest and kind == "request":
                    self.covered += 1
                    yield from (
                        f"request {name}: {what} was altered"
                        for what in self._content_problems(db, name, row)
                    )
            yield from (f"{kind} {name} was removed" for name, digest in expected.items() if digest)

    def _content_problems(self, db: Connection, name: str, row: list[Any]) -> Iterator[str]:
        """A record names its bodies by their hashes, and everything else that is stored follows from those."""
        caller, record, manifest = row[2], msgspec.json.decode(row[4], type=Record), manifests.decode(row[5])
        columns, blobs = record.columns(), Blobs(db, caller)
        if db.execute(f"SELECT {', '.join(columns)} FROM requests WHERE id = ?", (name,)).fetchone() != tuple(
            columns.values()
        ):
            yield "a figure"
        try:
            self._check(blobs, caller, manifest.references())
        except StoreError:
            yield "its stored text"
            return
        if layout := manifest.expanded or manifest.original:
            request = self._dialects[record.dialect].parse(blobs.get_body(layout))
            pages = (msgspec.json.decode(page, type=list[Row]) for page in blobs.each(manifest.rows))
            handles = [row.handle for page in pages for row in page]
            for message, handle in zip((*request.head, *request.history), handles, strict=True):
                if (caller, message.key) not in self._sound and not _is_archived(db, caller, handle, message):
                    yield f"the archived message {handle}"
                self._sound.add((caller, message.key))

    def _check(self, blobs: Blobs, caller: str, named: dict[bytes, Kind]) -> None:
        """These, and all that they list."""
        checked = set[tuple[str, bytes]]()
        while named:
            key, kind = named.popitem()
            if kind is not Kind.MESSAGE and (caller, key) not in self._sound:
                blobs.check(key)
                named |= blobs.listed_in(key, kind)
                checked.add((caller, key))
        self._sound |= checked


def _is_archived(db: Connection, caller: str, handle: str, message: Message) -> bool:
    """The body and the archive are masked apart, so either may have a mask where the other has a word."""
    query = "SELECT text, exact FROM messages WHERE key BETWEEN ? AND ? AND caller = ?"
    found = db.execute(query, (*keys_of(handle), caller)).fetchall()
    if spellings(message.readable) in found:
        return True
    masked, exact = spellings(Masker().text(message.readable))
    return any(
        MASK in masked and bool(other) == bool(exact) and matches(masked, str(text)) for text, other in found
    )


def _was_moved(row: list[Any], digest: bytes) -> bool:
    """Whether it would match under another number nearby."""
    return any(digest_of([seq, *row[1:]]) == digest for seq in range(max(1, row[0] - 1000), row[0] + 1000))
