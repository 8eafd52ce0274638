"""Keeps what the provider holds for `previous_response_id` and `item_reference`, so that it can be bounded.

Such a request is filled in, and the rest of the engine takes it for one that came whole. The history is
that of a logged request, so each item is stored once, and expires or is forgotten with the log.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct, structs

from graticule.core.caches import CHAIN_BYTES, LRU, SMALL_ENTRY
from graticule.engine.job import Job, Rewrite
from graticule.engine.journal import Journal, Lookup
from graticule.engine.links import Chained, Link, hash_of
from graticule.store.records import Splice, StoreError
from graticule.wire.dialect import Dialect
from graticule.wire.document import encode
from graticule.wire.pieces import Piece
from graticule.wire.request import Json
from graticule.wire.responses.references import PREVIOUS, REFERENCE, is_stored, referred_to
from graticule.wire.responses.replies import for_history, is_own

_RENEWAL_SECONDS = 600
_POINTER_BYTES = 8


class _History(NamedTuple):
    asked: Sequence[Piece]
    output: list[Piece]


class Chains:
    """Safe to call from several threads."""

    def __init__(self, journal: Journal, dialect: Dialect) -> None:
        self._journal, self._dialect = journal, dialect
        self._histories: LRU[str, _History] = LRU(CHAIN_BYTES)
        self._written: LRU[bytes, float] = LRU(CHAIN_BYTES // 10)

    def filled_in(self, job: Job) -> Job:
        """The job as it is, unless all that its request points at is known."""
        asked, lookup = job.request, Lookup(self._journal, job.origin)
        if asked.on_server not in (PREVIOUS, REFERENCE):
            return job
        link, pieces, is_masked = None, list[Piece](), False
        if named := asked.options.get(PREVIOUS):
            # The journal is asked first, so that what was forgotten is not served from memory.
            link = next(iter(lookup.entries([_key(job, "link", named)], Link).values()), None)
            if link is None or (earlier := self._recalled(job, lookup, named, link)) is None:
                return job
            pieces, history = earlier, hash_of([piece.key for piece in earlier])
            is_masked = history != link.history
            if is_masked and link.held_hash == link.history:
                # The provider holds the true text, and the chain can go on from that for as long as it fits.
                link = structs.replace(link, held_hash=history)

        own = [(piece, referred_to(piece)) for piece in asked.pieces[:]]
        items = lookup.entries([_key(job, "item", name) for _, name in own if name], Splice)
        references = {}
        for piece, name in own:
            if name is None:
                pieces.append(piece)
                continue
            if (entry := items.get(_key(job, "item", name))) is None:
                return replace(job, request=replace(asked, on_server=REFERENCE))
            pieces.append(item := Piece.of(entry.items[0].encode()))
            if not is_own(name):
                references[item.key] = piece
        request = self._dialect.reparsed(asked, pieces, {PREVIOUS: None})
        renewed = {} if job.dry else {key: entry for key, entry in items.items() if self._is_due(key)}
        return replace(
            job, request=request, chained=Chained(asked, pieces, link, references, renewed, is_masked)
        )

    def kept(self, rewrite: Rewrite, seen: Json, actual: Json) -> dict[bytes, Struct]:
        """For the journal. `seen` is the reply as the client has it, and `actual` as the provider does."""
        job, request, name = rewrite.job, rewrite.job.request, rewrite.record.id
        if request.dialect != self._dialect.name or not is_stored(request.options, seen):
            return {}
        entries: dict[bytes, Struct] = {}
        for item in (item for item in seen["output"] if item.get("id")):
            entries[key := _key(job, "item", item["id"])] = Splice([encode(for_history(item)).decode()])
            self._written.put(key, time.monotonic())
        if request.on_server:
            return entries
        output, held = (list(map(Piece.of, self._dialect.replies.turn(r).items)) for r in (seen, actual))
        history = hash_of([*request.pieces.keys, *(piece.key for piece in output)])
        keys = [*rewrite.sent_keys, *(piece.key for piece in held)]
        entries[_key(job, "link", seen["id"])] = Link(name, history, actual["id"], len(keys), hash_of(keys))
        entries[_key(job, "output", seen["id"])] = Splice([piece.data.decode() for piece in output])
        self._remember(job, name, output)
        return entries

    def _recalled(self, job: Job, lookup: Lookup, named: str, link: Link) -> list[Piece] | None:
        """None if the log lacks the text. From the store, it comes with its credentials masked."""
        if cached := self._histories.get(link.request):
            return [*cached.asked[:], *cached.output]
        store, key = self._journal.store, _key(job, "output", named)
        try:
            body = store.bodies(link.request)[0] if store else None
        except StoreError:
            return None
        if body is None or (output := lookup.entries([key], Splice).get(key)) is None:
            return None
        return [*self._dialect.parse(body).pieces[:], *(Piece.of(item.encode()) for item in output.items)]

    def _remember(self, job: Job, request_id: str, output: list[Piece]) -> None:
        """A history shares its items with the one that it extends, which then weighs only its list."""
        pieces: Sequence[Piece] = job.request.pieces
        if job.chained and (link := job.chained.link):
            pieces, earlier = job.chained.pieces, self._histories.get(link.request)
            if earlier and isinstance(earlier.asked, list):
                self._histories.put(link.request, earlier, _POINTER_BYTES * len(earlier.asked))
        size = len(job.request.body) + SMALL_ENTRY * len(pieces) + sum(len(piece.data) for piece in output)
        self._histories.put(request_id, _History(pieces, output), size)

    def _is_due(self, key: bytes) -> bool:
        now, written = time.monotonic(), self._written.get(key)
        if is_due := written is None or now - written > _RENEWAL_SECONDS:
            self._written.put(key, now)
        return is_due


def _key(job: Job, kind: str, name: object) -> bytes:
    return sha256(ascii((job.caller, "chain", kind, name)).encode()).digest()
