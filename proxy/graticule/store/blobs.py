"""Content-addressed bytes. A list is stored as pages of keys, so a resent history costs only its tail."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import TypeVar

import msgspec
from msgspec import Struct

from graticule.store.records import Body, StoreError

T = TypeVar("T")
PAGE = 32
_KEY = 16
_BATCH = 500


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _keys(page: bytes) -> list[bytes]:
    return [page[start : start + _KEY] for start in range(0, len(page), _KEY)]


class Layout(Struct, array_like=True, frozen=True):
    """A body is `before`, then its messages joined by `separator`, then `after`."""

    before: bytes
    separator: bytes
    after: bytes
    pages: list[bytes]


class Manifest(Struct, frozen=True):
    rows: list[bytes] = []
    original: Layout | None = None
    rewritten: Layout | None = None
    expanded: Layout | None = None
    journal_key: bytes | None = None

    @property
    def layouts(self) -> list[Layout]:
        return [layout for layout in (self.original, self.rewritten, self.expanded) if layout]


manifests = msgspec.msgpack.Decoder(Manifest)


class Blobs:
    def __init__(self, db: sqlite3.Connection, caller: str) -> None:
        self._db, self._caller = db, caller

    def get(self, key: bytes) -> bytes:
        row = self._db.execute(
            "SELECT data FROM blobs WHERE caller = ? AND key = ?", (self._caller, key)
        ).fetchone()
        if row is None:
            raise StoreError("part of this record is missing from the store")
        try:
            return zlib.decompress(row[0])
        except (zlib.error, TypeError):
            raise StoreError("part of this record is damaged") from None

    def check(self, key: bytes) -> None:
        if sha256(self.get(key)).digest()[:_KEY] != key:
            raise StoreError("part of this record is damaged")

    def put(self, values: Sequence[bytes]) -> tuple[list[bytes], set[bytes]]:
        """The key of each value, and those of them that were new."""
        keys = [sha256(value).digest()[:_KEY] for value in values]
        return keys, self._put(dict(zip(keys, values, strict=True)))

    def _put(self, blobs: Mapping[bytes, bytes]) -> set[bytes]:
        new = set(blobs)
        for batch in chunks(list(blobs), _BATCH):
            query = f"SELECT key FROM blobs WHERE caller = ? AND key IN ({','.join('?' * len(batch))})"
            new.difference_update(key for (key,) in self._db.execute(query, (self._caller, *batch)))
        rows = [(self._caller, key, zlib.compress(blobs[key], 1)) for key in new]
        self._db.executemany("INSERT INTO blobs VALUES (?, ?, ?)", rows)
        return new

    def put_body(self, body: Body) -> Layout:
        before, separator, after, pieces = _split(body)
        groups = list(chunks(pieces, PAGE))
        keys, new = self.put([before, after, *(b"".join([k[:_KEY] for k, _ in group]) for group in groups)])
        fresh = (group for key, group in zip(keys[2:], groups, strict=True) if key in new)
        self._put({key[:_KEY]: data for group in fresh for key, data in group})
        return Layout(keys[0], separator, keys[1], keys[2:])

    def get_body(self, layout: Layout) -> bytes:
        messages = (self.get(key) for page in layout.pages for key in _keys(self.get(page)))
        return self.get(layout.before) + layout.separator.join(messages) + self.get(layout.after)

    def reachable(self, layouts: Iterable[Layout]) -> set[bytes]:
        ends, pages = set[bytes](), set[bytes]()
        for layout in layouts:
            ends.update((layout.before, layout.after))
            pages.update(layout.pages)
        return ends | pages | {key for page in pages for key in _keys(self.get(page))}


def _split(body: Body) -> tuple[bytes, bytes, bytes, Sequence[tuple[bytes, bytes]]]:
    """A body whose messages are not evenly separated, which no SDK sends, is kept in one piece."""
    data, messages = body.data, [data for _, data in body.pieces]
    start = data.find(messages[0]) if messages else -1
    if start >= 0:
        end = start + len(messages[0])
        separator = data[end : data.find(messages[1], end)] if len(messages) > 1 else b""
        if len(separator) < 64 and data.startswith(joined := separator.join(messages), start):
            return data[:start], separator, data[start + len(joined) :], body.pieces
    return data, b"", b"", ()
