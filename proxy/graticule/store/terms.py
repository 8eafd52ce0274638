"""A journal entry as it is stored. Its lists grow with the conversation, so all but their last items are in
linked pages, which each entry shares with the one before."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from graticule.core.caches import LRU, SMALL_ENTRY, STORED_ROW_BYTES
from graticule.store.backends import Connection, chunks
from graticule.store.blobs import Batch, Blobs, Linked
from graticule.store.records import JournalEntry

_PAGE = 16
_SIGN = b'"earlier":'
_pages: LRU[bytes, Linked] = LRU(STORED_ROW_BYTES // 4)
"""By their hash, so they are never stale."""


class _Earlier(msgspec.Struct):
    caller: str = ""
    earlier: dict[str, bytes] = {}


def paged(entry: JournalEntry, batch: Batch) -> dict[str, bytes]:
    """Adds the pages to the batch. Returns the key of each list's last."""
    last: dict[str, bytes] = {}
    for name, items in _lists(entry).items():
        for page in chunks(items[:-1], _PAGE):
            last[name] = batch.add(msgspec.json.encode(Linked(last.get(name), page)))
    return last


def encoded(entry: JournalEntry, caller: str, earlier: Mapping[str, bytes]) -> bytes:
    if not earlier:
        return msgspec.json.encode(entry)
    rest = msgspec.structs.replace(entry, spans=(), cues=(), fallbacks=frozenset())
    ends = {name: items[-1:] for name, items in _lists(entry).items()}
    return msgspec.json.encode({**msgspec.to_builtins(rest), **ends, "caller": caller, "earlier": earlier})


def whole(db: Connection, stored: bytes) -> bytes:
    """Any entry, with its lists in full. Raises `StoreError` if their pages are gone."""
    if _SIGN not in stored:
        return stored
    named, fields = msgspec.json.decode(stored, type=_Earlier), msgspec.json.decode(stored)
    blobs = Blobs(db, named.caller)
    for name, last in named.earlier.items():
        pages = [_page(blobs, last)]
        while key := pages[-1].earlier:
            pages.append(_page(blobs, key))
        fields[name] = [item for page in reversed(pages) for item in page.items] + fields[name]
    return msgspec.json.encode(fields)


def _lists(entry: JournalEntry) -> dict[str, Any]:
    return {"stints": entry.spans, "cues": entry.cues, "fallbacks": sorted(entry.fallbacks)}


def _page(blobs: Blobs, key: bytes) -> Linked:
    if (page := _pages.get(key)) is None:
        page = msgspec.json.decode(data := blobs.get(key), type=Linked)
        _pages.put(key, page, len(data) + SMALL_ENTRY * len(page.items))
    return page
