"""Layer: assembles the digest from labelled sections, in order of authority."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.conversation import MESSAGE_FRAMING, Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Digest, Edit, Project
from graticule.core.marks import framed, mark
from graticule.stages.captions import caption
from graticule.stages.displace import Preamble
from graticule.stages.project import State
from graticule.stages.simplify import shown_text
from graticule.stages.sources import reading_of
from graticule.stages.tenure import Quotes


def layer(draft: Draft) -> Iterator[Edit]:
    preamble = [f"## {heading}\n{text}" for heading, text in draft.carried(Preamble).sections]
    if len(draft.visible()) == draft.end:
        if preamble:
            yield Digest("\n\n".join([mark("standing rules"), *preamble]), "states the policy's rules")
        return

    quotes = {quote.position: quote for quote in draft.carried(Quotes).shown}
    blocks = [
        f"[turn {draft.item(p).turn}] unclear whether from the user or a tool:\n{quotes[p].text}"
        if p in quotes
        else _block(draft, projection)
        for p, projection in sorted(draft.projections.items())
        if p not in draft.view.entries and (p not in quotes or draft.label(p).voice is Voice.DOUBTFUL)
    ]
    state = draft.carried(State).text
    while True:
        sections = [_introduction(draft), *preamble]
        if evidence := "\n\n".join(filter(None, (state, *blocks))):
            sections.append(f"## State and observations, oldest first\n{framed(evidence)}")
        text = "\n\n".join(sections)
        excess = draft.count(text) + JOINT + MESSAGE_FRAMING - draft.spare
        if excess <= 0 or not evidence:
            break
        # The sizes that `project` worked with were estimates.
        state = state if blocks else ""
        while blocks and excess > 0:
            excess -= draft.count(blocks.pop(0))
    gone = draft.end - len(draft.visible())
    yield Digest(
        text, f"stands for {gone} archived messages, with {len(quotes)} quotes and {len(blocks)} sources"
    )


def _introduction(draft: Draft) -> str:
    last = next(p for p in reversed(range(draft.end)) if p not in draft.view.entries)
    return mark(
        f"messages up to turn {draft.item(last).turn} were archived to fit the context budget. "
        "This digest quotes from them; … marks a gap."
    )


def _block(draft: Draft, projection: Project) -> str:
    text = shown_text(reading_of(draft, projection.position), projection)
    return "\n".join(filter(None, (caption(draft, projection.position), text)))
