"""Content-addressed bytes. A list is stored as pages of keys, so a resent history costs only its tail."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from operator import itemgetter

import msgspec
from msgspec import Struct

from graticule.store.backends import Connection, chunks, marks
from graticule.store.records import Body, StoreError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Pieces = Sequence[tuple[bytes, bytes]]
PAGE = 32
_KEY = 16
_BATCH = 500


def key_of(value: bytes) -> bytes:
    return sha256(value).digest()[:_KEY]


def _page_of(pieces: Pieces) -> bytes:
    """`pack` cuts each key to its width."""
    return struct.pack(f"{_KEY}s" * len(pieces), *map(itemgetter(0), pieces))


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

    def keys(self) -> set[bytes]:
        """Those that it names itself."""
        return set(self.rows).union(*((each.before, each.after, *each.pages) for each in self.layouts))


manifests = msgspec.msgpack.Decoder(Manifest)


class Blobs:
    def __init__(self, db: Connection, caller: str) -> None:
        self._db, self._caller = db, caller

    def get(self, key: bytes) -> bytes:
        return next(self.each([key]))

    def each(self, keys: Iterable[bytes]) -> Iterator[bytes]:
        """In the order of the keys, and many to a query, since the database may be across a network."""
        for batch in chunks(list(keys), _BATCH):
            query = f"SELECT key, data FROM blobs WHERE caller = ? AND key IN ({marks(len(batch))})"
            found = dict(self._db.execute(query, (self._caller, *batch)).fetchall())
            try:
                yield from (zstd.decompress(found[key]) for key in batch)
            except KeyError:
                raise StoreError("part of this record is missing from the store") from None
            except (zstd.ZstdError, TypeError):
                raise StoreError("part of this record is damaged") from None

    def check(self, key: bytes) -> None:
        if key_of(self.get(key)) != key:
            raise StoreError("part of this record is damaged")

    def get_body(self, layout: Layout) -> bytes:
        messages = self.each(key for page in self.each(layout.pages) for key in _keys(page))
        return self.get(layout.before) + layout.separator.join(messages) + self.get(layout.after)

    def reachable(self, layouts: Iterable[Layout]) -> set[bytes]:
        ends, pages = set[bytes](), set[bytes]()
        for layout in layouts:
            ends.update((layout.before, layout.after))
            pages.update(layout.pages)
        return ends | pages | {key for page in self.each(pages) for key in _keys(page)}


class Batch:
    """The blobs of one request, of which only the new ones are written."""

    def __init__(self) -> None:
        self.values: dict[bytes, bytes] = {}
        self._listed: dict[bytes, Pieces] = {}
        """What each page of keys stands for. If the page is stored, so is all that."""

    def add_body(self, body: Body) -> Layout:
        before, separator, after, groups = _split(body)
        pages = [self._add(_page_of(group)) for group in groups]
        self._listed.update(zip(pages, groups, strict=True))
        return Layout(self._add(before), separator, self._add(after), pages)

    def write(self, db: Connection, caller: str, known: set[bytes]) -> set[bytes]:
        """Returns the keys that were new. The `known` ones are certain to be stored."""
        new = _missing(db, caller, {key: self.values[key] for key in self.values.keys() - known})
        listed = {key[:_KEY]: data for page in new for key, data in self._listed.get(page, ())}
        new |= _missing(db, caller, listed)
        rows = [(caller, key, _compressed(new[key])) for key in sorted(new)]
        db.executemany("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)
        return set(new)

    def _add(self, value: bytes) -> bytes:
        self.values[key := key_of(value)] = value
        return key


# One for all threads, since making one costs more than using it. It has a lock, and each call is a whole frame.
_compressed = partial(zstd.ZstdCompressor(level=1).compress, mode=zstd.ZstdCompressor.FLUSH_FRAME)


def _missing(db: Connection, caller: str, values: dict[bytes, bytes]) -> dict[bytes, bytes]:
    missing = dict(values)
    for batch in chunks(list(values), _BATCH):
        query = f"SELECT key FROM blobs WHERE caller = ? AND key IN ({marks(len(batch))})"
        for (key,) in db.execute(query, (caller, *batch)):
            del missing[key]
    return missing


def _split(body: Body) -> tuple[bytes, bytes, bytes, list[Pieces]]:
    """A body whose messages are not evenly separated, which no SDK sends, is kept in one piece."""
    data, pieces = body.data, body.pieces
    start = data.find(pieces[0][1]) if pieces else -1
    if start >= 0:
        end = start + len(pieces[0][1])
        separator = data[end : data.find(pieces[1][1], end)] if len(pieces) > 1 else b""
        groups = list(chunks(pieces, PAGE))
        if len(separator) < 64 and (stop := _end_of(groups, separator, data, start)):
            return data[:start], separator, data[stop:], groups
    return data, b"", b"", []


def _end_of(groups: list[Pieces], separator: bytes, data: bytes, start: int) -> int | None:
    """Where the pieces end, if they stand in `data` from `start` on. Page by page, so as not to copy it whole."""
    for number, group in enumerate(groups):
        expected = separator.join([b""] * bool(number) + list(map(itemgetter(1), group)))
        if not data.startswith(expected, start):
            return None
        start += len(expected)
    return start
