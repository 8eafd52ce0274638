"""Content-addressed bytes. A list is stored as pages of keys, so a resent history costs only its tail."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from graticule.store.backends import Connection, chunks
from graticule.store.records import Body, Row, StoreError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PAGE = 32
_KEY = 16
_BATCH = 500


def key_of(value: bytes) -> bytes:
    return sha256(value).digest()[:_KEY]


# One for all threads, since making one costs more than using it. It has a lock, and each call is a whole frame.
compressed = partial(zstd.ZstdCompressor(level=1).compress, mode=zstd.ZstdCompressor.FLUSH_FRAME)


def decompressed(data: bytes) -> bytes:
    try:
        return zstd.decompress(data)
    except (zstd.ZstdError, TypeError):
        raise StoreError("part of this record is damaged") from None


def _page_of(keys: Sequence[bytes]) -> bytes:
    """`pack` cuts each key to its width."""
    return struct.pack(f"{_KEY}s" * len(keys), *keys)


def _keys(page: bytes) -> list[bytes]:
    return [page[start : start + _KEY] for start in range(0, len(page), _KEY)]


class Kind(IntEnum):
    """What a key stands for. These numbers are stored, and those past `BYTES` are pages."""

    UNKNOWN = 0
    """A blob of format 1 that no request has been found to hold."""
    MESSAGE = 1
    """Not a blob, but an archived message, by its handle."""
    BYTES = 2
    KEYS = 3
    ROWS = 4
    LINKED = 5


class Linked(Struct, array_like=True, frozen=True):
    """A page of a list that only grows."""

    earlier: bytes | None
    items: Sequence[Any]


class Layout(Struct, array_like=True, frozen=True):
    """A body is `before`, then its messages joined by `separator`, then `after`."""

    before: bytes
    separator: bytes
    after: bytes
    pages: list[bytes]


class Manifest(Struct, frozen=True, omit_defaults=True):
    rows: list[bytes] = []
    original: Layout | None = None
    rewritten: Layout | None = None
    expanded: Layout | None = None
    journal_key: bytes | None = None
    terms: bytes | None = None
    """Its own copy of that entry, which in the journal a retry may replace."""
    earlier_terms: dict[str, bytes] = {}
    """The last page of each of that entry's lists."""
    policy: str | None = None
    """The fingerprint of the one that applied."""
    reply: bytes | None = None
    """Compressed. No other request shares it, and here the audit log covers it."""

    @property
    def layouts(self) -> list[Layout]:
        return [layout for layout in (self.original, self.rewritten, self.expanded) if layout]

    def references(self) -> dict[bytes, Kind]:
        """The keys that it names itself."""
        named = dict.fromkeys(self.rows, Kind.ROWS) | dict.fromkeys(self.earlier_terms.values(), Kind.LINKED)
        for layout in self.layouts:
            named |= dict.fromkeys((layout.before, layout.after), Kind.BYTES)
            named |= dict.fromkeys(layout.pages, Kind.KEYS)
        return named


manifests = msgspec.msgpack.Decoder(Manifest)


class Blobs:
    def __init__(self, db: Connection, caller: str) -> None:
        self._db, self._caller = db, caller

    def get(self, key: bytes) -> bytes:
        return next(self.each([key]))

    def each(self, keys: Iterable[bytes]) -> Iterator[bytes]:
        """In the order of the keys, and many to a query, since the database may be across a network."""
        for batch in chunks(list(keys), _BATCH):
            found = _looked_up(self._db, "data", self._caller, batch)
            try:
                yield from (decompressed(found[key]) for key in batch)
            except KeyError:
                raise StoreError("part of this record is missing from the store") from None

    def check(self, key: bytes) -> None:
        if key_of(self.get(key)) != key:
            raise StoreError("part of this record is damaged")

    def get_body(self, layout: Layout) -> bytes:
        messages = self.each(key for page in self.each(layout.pages) for key in _keys(page))
        return self.get(layout.before) + layout.separator.join(messages) + self.get(layout.after)

    def listed_in(self, key: bytes, kind: int) -> dict[bytes, Kind]:
        return listed_in(self.get(key), kind) if kind > Kind.BYTES else {}

    def packed(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Those that are there, still compressed."""
        return _looked_up(self._db, "data", self._caller, keys)

    def sizes(self, keys: Sequence[bytes]) -> Iterable[int]:
        return _looked_up(self._db, "length(data)", self._caller, keys).values()


def listed_in(page: bytes, kind: int) -> dict[bytes, Kind]:
    if kind == Kind.KEYS:
        return dict.fromkeys(_keys(page), Kind.BYTES)
    if kind == Kind.ROWS:
        return {bytes.fromhex(row.handle): Kind.MESSAGE for row in msgspec.json.decode(page, type=list[Row])}
    earlier = msgspec.json.decode(page, type=Linked).earlier
    return {earlier: Kind.LINKED} if earlier else {}


class Batch:
    """The blobs of one request, of which only the new ones are written."""

    def __init__(self) -> None:
        self.values: dict[bytes, bytes] = {}
        self._listed: dict[bytes, tuple[Body, Sequence[int]]] = {}
        """What each page of keys stands for. If the page is stored, so is all that."""

    def add_body(self, body: Body) -> Layout:
        before, after = body.ends()
        pages = [self.add(_page_of(keys)) for keys in chunks(body.keys, PAGE)]
        for page, indices in zip(pages, chunks(range(len(body.keys)), PAGE), strict=True):
            self._listed[page] = body, indices
        return Layout(self.add(before), body.separator, self.add(after), pages)

    def write(self, db: Connection, caller: str, known: set[bytes]) -> set[bytes]:
        """Returns the keys that were new. The `known` ones are certain to be stored."""
        new = {key: self.values[key] for key in _missing(db, caller, self.values.keys() - known)}
        pages = (self._listed[key] for key in new if key in self._listed)
        listed = {body.keys[n][:_KEY]: (body, n) for body, indices in pages for n in indices}
        new |= {key: Body.message(*listed[key]) for key in _missing(db, caller, listed)}
        rows = [(caller, key, compressed(new[key])) for key in sorted(new)]
        db.executemany("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)
        return set(new)

    def add(self, value: bytes) -> bytes:
        self.values[key := key_of(value)] = value
        return key


def _missing(db: Connection, caller: str, keys: Iterable[bytes]) -> set[bytes]:
    missing = set(keys)
    for batch in chunks(list(missing), _BATCH):
        missing.difference_update(_looked_up(db, "1", caller, batch))
    return missing


def _looked_up(db: Connection, column: str, caller: str, keys: Sequence[bytes]) -> dict[bytes, Any]:
    """Given `key IN`, PostgreSQL reads all the blobs of a caller that is newer than its statistics."""
    query = (
        f"WITH wanted (key) AS (VALUES {', '.join(['(?)'] * len(keys))}) "
        f"SELECT key, (SELECT {column} FROM blobs WHERE caller = ? AND blobs.key = wanted.key) FROM wanted"
    )
    return {key: value for key, value in db.execute(query, (*keys, caller)).fetchall() if value is not None}
