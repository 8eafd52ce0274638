"""Simplify: shortens a visible message in its place, by the kind of its content."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate

from graticule.core.conversation import Message, Role, Voice
from graticule.core.draft import Draft
from graticule.core.edits import Allow, Edit, Project, Resolution, Shorten
from graticule.core.marks import RECALL_TOOL, attachments_mark, clipped, framed, mark
from graticule.distill.excerpt import best, excerpt
from graticule.distill.reading import Passage, Reading
from graticule.stages.project.resolution import SIGNATURE_TOKENS, projected
from graticule.stages.simplify.captions import outcome
from graticule.stages.simplify.reading import reading_of
from graticule.stages.sources import action_behind, unread_cap

DOOMED = "doomed"
_DOOMED_TOKENS = 250
_NOUNS = {
    "html": "web page", "json": "JSON document", "log": "output", "prose": "text", "search": "search result",
    "source": "source file", "tests": "test run",
}  # fmt: skip
_VOWEL_SOUND = re.compile(r"[aeiou8]|1[18](?:\d{3})*-")


def simplify(draft: Draft) -> Iterator[Edit]:
    for position, projection in draft.projections.items():
        if position in draft.view.entries and position in draft.allowances:
            yield from _shortened(draft, projection, draft.allowances[position].tokens)


def cut_to_allowance(draft: Draft, allow: Allow) -> Iterator[Edit]:
    entry = draft.view.entries.get(allow.position)
    if entry and entry.tokens > allow.tokens:
        yield (projection := projected(draft, allow))
        yield from _shortened(draft, projection, allow.tokens)


def simplify_unread(draft: Draft) -> Iterator[Edit]:
    """Cut output as it arrives, where the policy opts in."""
    for position in draft.arrived:
        if 0 < (cap := unread_cap(draft, position)) < draft.history[position].tokens:
            passages = tuple(best(reading_of(draft, position), cap - SIGNATURE_TOKENS))
            yield from _shortened(
                draft, Project(position, Resolution.EXTRACT, "over `unread_tokens`", passages), cap
            )


def simplify_doomed(draft: Draft) -> Iterator[Edit]:
    """Cut output that the model has read and that the client is about to clear, where the journal says so."""
    for position in draft.arrived if draft.cues(DOOMED) else ():
        if size_if_doomed(draft, position) < draft.history[position].tokens:
            passages = tuple(best(reading_of(draft, position), _DOOMED_TOKENS - SIGNATURE_TOKENS))
            projection = Project(position, Resolution.EXTRACT, "the client will soon clear it", passages)
            yield from _shortened(draft, projection, _DOOMED_TOKENS)


def size_if_doomed(draft: Draft, position: int) -> int:
    may_be_cut = draft.label(position).voice is Voice.OUTPUT and not draft.is_sealed(position)
    tokens = draft.history[position].tokens
    return min(tokens, _DOOMED_TOKENS) if may_be_cut else tokens


def shown_text(reading: Reading, projection: Project) -> str:
    text = excerpt(reading, projection.passages)
    index = f"… names: {', '.join(projection.names)}" if projection.names else ""
    return "\n".join(filter(None, (text.removesuffix("\n…") if index else text, index)))


def _shortened(draft: Draft, projection: Project, allowance: int) -> Iterator[Edit]:
    position = projection.position
    message, reading = draft.history[position], reading_of(draft, position)
    spare = allowance - SIGNATURE_TOKENS - min(message.text_tokens, 200)
    # A document is extracted along with the text, and so does not stay as an attachment.
    others = next((n for n, text in enumerate(message.documents) if text), None)
    kept = sum(tokens <= spare for tokens in accumulate(message.attachments[:others]))
    room = allowance - sum(message.attachments[:kept]) - SIGNATURE_TOKENS
    if kept:
        projection = Project(position, projection.resolution, projection.why, tuple(best(reading, room)))

    is_human = draft.label(position).voice is Voice.HUMAN
    body = (
        _with_documents(message, reading, room)
        if is_human and message.documents
        else shown_text(reading, projection)
    )
    if projection.resolution is Resolution.SIGNATURE:
        action, decisive = action_behind(draft, position), reading.decisive
        lines = [
            action.gist[:100] if action else "",
            decisive.text.partition("\n")[0][:160] if decisive else "",
        ]
        body = "\n".join(filter(None, lines))
    if message.role is Role.USER and not is_human and body:
        # The agent's own wrapper is gone, and without one this would read as the user's words.
        body = framed(body)
    text = "\n".join(filter(None, (_heading(draft, projection, reading), body)))
    if kept < len(message.attachments) and not (message.documents and all(message.documents[kept:])):
        text += "\n" + attachments_mark(message, kept)
    cramped = draft.count(text) > allowance and (
        position >= draft.view.newest or not draft.item(position).turn
    )
    if cramped and allowance < 3 * SIGNATURE_TOKENS:
        text = clipped(
            message.text if is_human else message.full_text, message.handle, allowance - 4, draft.count
        )
    edit = Shorten(position, text, f"{projection.resolution}: {projection.why}", kept)
    if draft.count(text) < message.text_tokens + sum(message.attachments[kept:]):
        yield edit


def _with_documents(message: Message, reading: Reading, allowance: int) -> str:
    """The user's own words come first. What they attached may be anyone's, and is quoted as data."""
    own_lines = message.text.count("\n") + bool(message.text)

    def is_own(passage: Passage) -> bool:
        return passage.last <= own_lines

    chosen = best(reading, allowance, lambda passage: passage.salience / passage.noise + is_own(passage))
    own = {passage.index for passage in reading.passages if is_own(passage)}
    words = message.text if own <= chosen else excerpt(reading, own & chosen)
    quoted = excerpt(reading, chosen - own)
    return "\n".join(filter(None, (words, framed(quoted) if quoted else attachments_mark(message))))


def _heading(draft: Draft, projection: Project, reading: Reading) -> str:
    size = f"{reading.line_count}-line " if reading.line_count > 1 else ""
    noun = size + _NOUNS.get(reading.kind, reading.kind)
    what = f"{projection.resolution} of {'an' if _VOWEL_SOUND.match(noun) else 'a'} {noun}"
    handle = draft.history[projection.position].handle
    where = f"archived as {handle}"
    if draft.policy.recall.tool and draft.collecting:
        where += f", for {RECALL_TOOL}"
    return mark("; ".join(filter(None, (what, outcome(draft, projection.position), where))))
