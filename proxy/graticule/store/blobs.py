"""Content-addressed bytes. A list is stored as pages of keys, so a resent history costs only its tail."""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from hashlib import sha256

import msgspec
from msgspec import Struct

from graticule.store.backends import Connection, chunks, marks
from graticule.store.records import Body, StoreError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PAGE = 32
_KEY = 16
_BATCH = 500


def key_of(value: bytes) -> bytes:
    return sha256(value).digest()[:_KEY]


def _page_of(keys: Sequence[bytes]) -> bytes:
    """`pack` cuts each key to its width."""
    return struct.pack(f"{_KEY}s" * len(keys), *keys)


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
        self._listed: dict[bytes, tuple[Body, Sequence[int]]] = {}
        """What each page of keys stands for. If the page is stored, so is all that."""

    def add_body(self, body: Body) -> Layout:
        before, after = body.ends()
        pages = [self._add(_page_of(keys)) for keys in chunks(body.keys, PAGE)]
        for page, indices in zip(pages, chunks(range(len(body.keys)), PAGE), strict=True):
            self._listed[page] = body, indices
        return Layout(self._add(before), body.separator, self._add(after), pages)

    def write(self, db: Connection, caller: str, known: set[bytes]) -> set[bytes]:
        """Returns the keys that were new. The `known` ones are certain to be stored."""
        new = {key: self.values[key] for key in _missing(db, caller, self.values.keys() - known)}
        pages = (self._listed[key] for key in new if key in self._listed)
        listed = {body.keys[n][:_KEY]: (body, n) for body, indices in pages for n in indices}
        new |= {key: Body.message(*listed[key]) for key in _missing(db, caller, listed)}
        rows = [(caller, key, _compressed(new[key])) for key in sorted(new)]
        db.executemany("INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", rows)
        return set(new)

    def _add(self, value: bytes) -> bytes:
        self.values[key := key_of(value)] = value
        return key


# One for all threads, since making one costs more than using it. It has a lock, and each call is a whole frame.
_compressed = partial(zstd.ZstdCompressor(level=1).compress, mode=zstd.ZstdCompressor.FLUSH_FRAME)


def _missing(db: Connection, caller: str, keys: Iterable[bytes]) -> set[bytes]:
    missing = set(keys)
    for batch in chunks(list(missing), _BATCH):
        query = f"SELECT key FROM blobs WHERE caller = ? AND key IN ({marks(len(batch))})"
        missing.difference_update(key for (key,) in db.execute(query, (caller, *batch)).fetchall())
    return missing
