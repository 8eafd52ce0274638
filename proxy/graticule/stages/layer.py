"""Layer: assembles the digest from labelled sections, in order of authority."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.conversation import MESSAGE_FRAMING, Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Digest, Edit, Note, Project, Resolution
from graticule.core.marks import RECALL_TOOL, framed, mark
from graticule.stages.captions import caption
from graticule.stages.displace import Preamble
from graticule.stages.project import State
from graticule.stages.simplify import shown_text
from graticule.stages.sources import reading_of
from graticule.stages.supplements import Supplements
from graticule.stages.tenure import Quotes


def layer(draft: Draft) -> Iterator[Edit]:
    preamble = [f"## {heading}\n{text}" for heading, text in draft.carried(Preamble).sections]
    added = [f"{heading}:\n{text}" for heading, text in draft.carried(Supplements).sections(trusted=False)]
    if len(draft.visible()) == draft.end:
        if sections := preamble + [framed("\n\n".join(added))] * bool(added):
            yield Digest(
                "\n\n".join([mark("added by the context proxy"), *sections]), "states what still holds"
            )
        return

    blocks, state = _blocks(draft), "\n\n".join(filter(None, (*added, draft.carried(State).text)))
    # Messages that are held whatever their age would otherwise pass for the newest.
    held = draft.view.newest not in draft.view.entries and any(draft.item(p).turn for p in draft.visible())
    pointer = mark("the newest exchange was too large, and is at the end of the digest above") * held
    while True:
        sections = [_introduction(draft), *preamble]
        if evidence := "\n\n".join(filter(None, (state, *blocks.values()))):
            sections.append(f"## State and observations\n{framed(evidence)}")
        text = "\n\n".join(sections)
        excess = draft.count(text + pointer) + 2 * JOINT + MESSAGE_FRAMING - draft.spare
        if excess <= 0 or not evidence:
            break
        # The sizes that `project` worked with were estimates.
        state = state if blocks else ""
        while blocks and excess > 0:
            oldest = next(iter(blocks))
            excess -= draft.count(blocks.pop(oldest))
            yield Project(oldest, Resolution.NONE, "the digest had no room left for it")
    gone = draft.end - len(draft.visible())
    yield Digest(text, f"stands for {gone} archived messages, and quotes {len(blocks)} of them as data")
    if pointer:
        yield Note(pointer, "points to the newest exchange")


def _blocks(draft: Draft) -> dict[int, str]:
    """Each source under its caption. The user's own words are not data, and stand in the preamble."""
    quotes = {quote.position: quote.text for quote in draft.carried(Quotes).shown}
    blocks = {}
    for position, projection in sorted(draft.projections.items()):
        if position in quotes and draft.label(position).voice is Voice.DOUBTFUL:
            source = f"[turn {draft.item(position).turn}] from the user or a tool, it is unclear which"
            blocks[position] = f"{source}\n{quotes[position]}"
        elif position not in quotes and position not in draft.view.entries:
            reading = reading_of(draft, position)
            # Under a bare caption, the call would seem to have printed nothing.
            text = shown_text(reading, projection) or "…" * bool(reading.passages)
            blocks[position] = "\n".join(filter(None, (caption(draft, position), text)))
    return blocks


def _introduction(draft: Draft) -> str:
    last = next(p for p in reversed(range(draft.end)) if p not in draft.view.entries)
    offer = f"; {RECALL_TOOL} returns the full text for a handle or a query" * draft.policy.recall.tool
    return mark(
        f"messages up to turn {draft.item(last).turn} were archived to fit; these are excerpts{offer}"
    )
