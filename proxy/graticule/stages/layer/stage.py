"""Layer: assembles the digest from labelled sections, in order of authority."""

from __future__ import annotations

from collections.abc import Iterator

from graticule.core.conversation import MESSAGE_FRAMING, Voice
from graticule.core.draft import JOINT, Draft
from graticule.core.edits import Authority, Digest, Edit, Note, Resolution, Section
from graticule.core.marks import RECALL_TOOL, framed, mark
from graticule.stages.optional.claims import replaced_at
from graticule.stages.project.packer import withdraw_oldest
from graticule.stages.simplify.captions import caption, short_caption
from graticule.stages.simplify.reading import reading_of
from graticule.stages.simplify.stage import shown_text
from graticule.stages.state import state_of

_AS_IT_WAS = "quoted from archived turns; each part has the authority that it had there, and no more"


def layer(draft: Draft) -> Iterator[Edit]:
    yield Section("Standing rules", draft.policy.rule_lines, Authority.RULES, trusted=True)
    yield from _users_words(draft)
    sections = sorted(draft.scratch.sections, key=lambda section: -section.authority)
    trusted = [_spelled(section) for section in sections if section.trusted]
    if quoted := [_spelled(s) for s in sections if not s.trusted and s.authority >= Authority.OPEN]:
        trusted.append("## In force and open\n" + framed("\n\n".join(quoted), _AS_IT_WAS))
    data = [_spelled(s) for s in sections if not s.trusted and s.authority < Authority.OPEN]
    if len(draft.visible()) < draft.end:
        yield from _digest(draft, trusted, data)
    elif sections:
        parts = [mark("added by the context proxy"), *trusted, framed("\n\n".join(data)) if data else ""]
        yield Digest("\n\n".join(filter(None, parts)), "states what still holds")


def _digest(draft: Draft, trusted: list[str], data: list[str]) -> Iterator[Edit]:
    blocks, pointer = _blocks(draft), ""
    if draft.view.newest not in draft.view.entries and any(draft.item(p).turn for p in draft.visible()):
        # Messages that are held whatever their age would otherwise pass for the newest.
        pointer = mark("the newest exchange was too large, and is at the end of the digest above")
    while True:
        parts = [_introduction(draft), *trusted]
        indexed = [p for p in blocks if draft.projections[p].resolution is Resolution.INDEX]
        extracts = (block for position, block in blocks.items() if position not in indexed)
        names = (
            _spelled(Section("Names in what was left out", [blocks[p] for p in indexed])) if indexed else ""
        )
        if evidence := "\n\n".join(filter(None, [*data, *extracts, names])):
            parts.append(f"## State and observations\n{framed(evidence)}")
        text = "\n\n".join(parts)
        excess = draft.count(text + pointer) + 2 * JOINT + MESSAGE_FRAMING - draft.spare
        if excess <= 0 or not evidence:
            break
        data = data if blocks else []
        for withdrawn in withdraw_oldest(draft, blocks, excess):
            del blocks[withdrawn.position]
            yield withdrawn
    gone = draft.end - len(draft.visible())
    yield Digest(text, f"stands for {gone} archived messages, and quotes {len(blocks)} of them as data")
    if pointer:
        yield Note(pointer, "points to the newest exchange")


def _spelled(section: Section) -> str:
    heading = f"## {section.heading}" if section.trusted else f"{section.heading}:"
    return "\n".join([heading, *section.lines] if section.heading else section.lines)


def _users_words(draft: Draft) -> Iterator[Section]:
    state, past, latest = state_of(draft), [], []
    doubtful = []
    for quote in state.quotes.shown:
        line = f"[turn {draft.item(quote.position).turn}] {quote.text}"
        if draft.policy.claims.enabled and (turn := replaced_at(draft, quote.position)):
            line += " " + mark(f"some of this was replaced at turn {turn}")
        if quote.position == state.requests.latest:
            latest.append(line)
        elif draft.label(quote.position).voice is Voice.HUMAN:
            past.append(line)
        else:
            doubtful.append(line)
    yield Section("From the user or a tool, it is unclear which", doubtful, Authority.OPEN)
    yield Section(
        "Past messages from the user (their rules and facts still hold)", past, Authority.USER, trusted=True
    )
    yield Section("The user's latest message, as of this digest", latest, Authority.REQUEST, trusted=True)


def _blocks(draft: Draft) -> dict[int, str]:
    """Each source under its caption. The user's own words are not data, and have sections of their own."""
    quoted = {quote.position for quote in state_of(draft).quotes.shown}
    blocks = {}
    for position, projection in sorted(draft.projections.items()):
        in_a_section = position in quoted or projection.resolution in (Resolution.OPEN, Resolution.ACCOUNT)
        if projection.resolution is Resolution.INDEX:
            blocks[position] = f"{short_caption(draft, position)}: {', '.join(projection.names)}"
        elif not in_a_section and position not in draft.view.entries:
            reading = reading_of(draft, position)
            # Under a bare caption, the call would seem to have printed nothing.
            text = shown_text(reading, projection) or ("…" if reading.passages else "")
            blocks[position] = "\n".join(filter(None, (caption(draft, position), text)))
    return blocks


def _introduction(draft: Draft) -> str:
    last = next(p for p in reversed(range(draft.end)) if p not in draft.view.entries)
    offer = (
        f"; {RECALL_TOOL} opens a handle, a query, task/N, turn/N or file/PATH"
        if draft.policy.recall.tool
        else ""
    )
    return mark(
        f"messages up to turn {draft.item(last).turn} were archived to fit; these are excerpts{offer}"
    )
