"""Summaries of old stretches. A model writes them off the request path, and the journal brings them in."""

from __future__ import annotations

from hashlib import sha256
from typing import NamedTuple

from msgspec.structs import replace

from graticule.core.budget import fair_share
from graticule.core.draft import Draft
from graticule.core.fold import Cue
from graticule.core.marks import clipped
from graticule.engine.journal import Lookup
from graticule.stages.remembered import SUMMARY
from graticule.store.records import JournalEntry, Summary

_AWAITED = 3


class Stretch(NamedTuple):
    key: bytes
    """Under which the journal will look for its summary."""
    label: str
    draft: Draft
    positions: range

    def transcript(self, allowance: int) -> str:
        messages = [self.draft.history[position] for position in self.positions]
        cap = fair_share([message.tokens for message in messages], allowance)
        texts = (
            m.readable if m.tokens <= cap else clipped(m.readable, m.handle, cap, self.draft.count)
            for m in messages
        )
        return "\n\n".join(
            f"{self.draft.label(p).voice}: {text}" for p, text in zip(self.positions, texts, strict=True)
        )


def with_summaries(entry: JournalEntry, lookup: Lookup, end: int) -> JournalEntry:
    arrived = lookup.entries(entry.awaited, Summary)
    cues = [Cue(end, SUMMARY, summary.text) for summary in arrived.values()]
    return replace(
        entry, cues=(*entry.cues, *cues), awaited=tuple(key for key in entry.awaited if key not in arrived)
    )


def next_stretch(entry: JournalEntry, draft: Draft, prefix: bytes) -> tuple[JournalEntry, Stretch | None]:
    """What a collection has archived since the last one."""
    gone = [position for position in range(entry.summarised, draft.end) if position not in draft.view.entries]
    if not gone:
        return entry, None
    label = f"[turns {draft.item(gone[0]).turn}-{draft.item(gone[-1]).turn}]"
    stretch = Stretch(sha256(b"summary" + prefix).digest(), label, draft, range(gone[0], gone[-1] + 1))
    return replace(entry, summarised=gone[-1] + 1, awaited=(*entry.awaited, stretch.key)[-_AWAITED:]), stretch
