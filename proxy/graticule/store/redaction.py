"""What a request leaves behind, without its credentials or without any text."""

from __future__ import annotations

from dataclasses import replace
from hashlib import sha256
from itertools import accumulate
from typing import TypeVar

import msgspec
from msgspec import Struct, structs

from graticule.core.caches import CREDENTIAL_BYTES, LRU, SMALL_ENTRY
from graticule.store.blobs import PAGE
from graticule.store.masking import Masker
from graticule.store.records import (
    Body,
    Claim,
    JournalEntry,
    Promoted,
    Record,
    Sent,
    Stem,
    Transaction,
    Visit,
)
from graticule.store.writing import Entries

S = TypeVar("S", bound=Struct)
_TEXTLESS = (Claim, Promoted, Sent, Stem, Visit)
_Changes = dict[int, bytes]
_changes: LRU[bytes, _Changes] = LRU(CREDENTIAL_BYTES)
"""The masked messages of each page, so that a resent history is not gone through again."""
_pieces: LRU[bytes, bytes] = LRU(CREDENTIAL_BYTES)
"""Empty for one that needs no mask."""


def without_text(transaction: Transaction) -> Transaction:
    return replace(transaction, messages=(), original=None, rewritten=None, expanded=None)


def masked(transaction: Transaction, masker: Masker) -> Transaction:
    """The bodies and the policy. Rows and archived messages are masked as they are written, since few are new."""
    original, policy = transaction.original, transaction.policy
    masker.learn(transaction.messages, b"".join(original.ends()) if original else b"")
    original, rewritten, expanded = (
        body and _body(body, masker) for body in (original, transaction.rewritten, transaction.expanded)
    )
    if policy:
        policy = policy[0], _piece(policy[0].encode(), policy[1], masker) or policy[1]
    return replace(transaction, original=original, rewritten=rewritten, expanded=expanded, policy=policy)


def masked_record(record: Record, masker: Masker) -> Record:
    return _struct(record, masker, tagged=False) if record.error or record.events else record


def masked_entries(entries: Entries, masker: Masker) -> Entries:
    def each(entry: Struct) -> Struct:
        if isinstance(entry, JournalEntry):
            cues = tuple(cue._replace(text=masker.text(cue.text, tagged=True)) for cue in entry.cues)
            return structs.replace(entry, cues=cues)
        return entry if isinstance(entry, _TEXTLESS) else _struct(entry, masker, tagged=True)

    return {key: each(entry) for key, entry in entries.items()}


def _struct(value: S, masker: Masker, *, tagged: bool) -> S:
    plain = msgspec.json.encode(value)
    data = masker.json(plain, tagged=tagged)
    return value if data == plain else msgspec.json.decode(data, type=type(value))


def _body(body: Body, masker: Masker) -> Body:
    changed = _Changes()
    for start in range(0, len(body.keys), PAGE):
        changed |= _page(body, start, masker)
    ends = body.ends()
    before, after = (_piece(sha256(end).digest(), end, masker) or end for end in ends)
    if not changed and (before, after) == ends:
        return body
    keys = [sha256(changed[n]).digest() if n in changed else key for n, key in enumerate(body.keys)]
    messages = [changed.get(n) or body.message(n) for n in range(len(keys))]
    offsets = accumulate((len(message) + len(body.separator) for message in messages), initial=len(before))
    return Body(before + body.separator.join(messages) + after, keys, list(offsets), body.separator)


def _page(body: Body, start: int, masker: Masker) -> _Changes:
    keys = body.keys[start : start + PAGE]
    name = b"".join([masker.signature, b"%d" % start, *keys])
    if (changed := _changes.get(name)) is None:
        pieces = ((n, _piece(key, body.message(n), masker)) for n, key in enumerate(keys, start))
        changed = {n: data for n, data in pieces if data}
        if len(keys) == PAGE:
            _changes.put(name, changed, SMALL_ENTRY + len(name) + sum(map(len, changed.values())))
    return changed


def _piece(key: bytes, data: bytes, masker: Masker) -> bytes:
    if (changed := _pieces.get(name := masker.signature + key)) is None:
        changed = masker.json(data)
        changed = b"" if changed == data else changed
        _pieces.put(name, changed, SMALL_ENTRY + len(changed))
    return changed
