"""The recall tool's answers. They come from the request's own history, so they cannot be another's."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from graticule.clients.output import unwrapped
from graticule.core.draft import Draft
from graticule.core.marks import FRAME_TOKENS, RECALL_TOOL, framed, mark
from graticule.distill.excerpt import best, excerpt
from graticule.distill.reading import Passage
from graticule.distill.words import terms
from graticule.stages.recall.addresses import NoSuchAddress, is_address, opened
from graticule.stages.select.ranking import matched_weights
from graticule.stages.simplify.captions import caption
from graticule.stages.simplify.reading import reading_of
from graticule.stages.state import state_of

DESCRIPTION = (
    "Older parts of this conversation may be archived to fit the context, where a [graticule: …] marker says so. "
    "This returns archived text exactly: by its handle or address, or by searching for words."
)
PARAMETERS = {
    "type": "object",
    "properties": {
        "handle": {
            "type": "string",
            "description": "Ten hex digits from a marker, or an address: tasks, task/3, turn/12, file/src/app.py.",
        },
        "lines": {"type": "string", "description": "With a handle, only these lines, such as 40-80."},
        "query": {"type": "string", "description": "Without a handle, the words to search for."},
        "page": {"type": "integer", "description": "Of a long result, counted from 1."},
    },
}
_FRAME_TOKENS = FRAME_TOKENS + 30
"""With the marker above the frame."""
_HITS_A_PAGE = 4
_LINES = re.compile(r"(\d{1,9})(?:\s*(?:-|–|:|,|to)\s*(\d{0,9}))?")


class _Mistake(Exception):
    """In the model's arguments. It is told, and may try again."""


def answer(draft: Draft, arguments: str, allowance: int) -> str:
    try:
        asked = _asked(arguments)
        page = max(1, int(asked.get("page") or 1))
        if handle := str(asked.get("handle") or "").strip("()[] "):
            heading, text = _named(draft, handle, by_line=bool(asked.get("lines")))
            return _paged(draft, heading, text, asked.get("lines"), page, allowance - _FRAME_TOKENS)
        if query := str(asked.get("query") or "").strip():
            return _by_query(draft, query, page, allowance - _FRAME_TOKENS)
        raise _Mistake("give a `handle` or a `query`")
    except (_Mistake, NoSuchAddress) as mistake:
        return mark(str(mistake))


def _asked(arguments: str) -> dict[str, Any]:
    try:
        asked = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        asked = None
    if not isinstance(asked, dict) or not re.fullmatch(r"\d{1,6}", str(asked.get("page") or 1)):
        raise _Mistake("the arguments must be a JSON object, and `page` a whole number")
    return asked


def _named(draft: Draft, handle: str, *, by_line: bool) -> tuple[str, str]:
    """A heading, and the text under it."""
    if is_address(handle):
        return f"[{handle}]", opened(draft, handle)
    found = {
        m.key: p for p, m in enumerate(draft.history[: draft.end]) if m.handle.startswith(handle.lower())
    }
    if len(found) != 1 or len(handle) < 4:
        raise _Mistake("no message of this conversation has that handle; try a `query`")
    (position,) = found.values()
    text = draft.history[position].readable
    # Markers number the lines of terminal output, and not those of the JSON around it.
    return caption(draft, position), unwrapped(text).text if by_line else text


def _paged(draft: Draft, heading: str, text: str, wanted: object, page: int, allowance: int) -> str:
    lines = text.split("\n")
    first, last = _range(wanted, len(lines))
    pages = _pages(draft, lines, first, last, max(20, allowance - draft.count(heading)))
    if not (shown := list(islice(pages, page - 1, page + 1))):
        raise _Mistake(f"there is no page {page}")
    start, end, body = shown[0]
    more = f"; page {page + 1} has more" if len(shown) > 1 else ""
    return f"{mark(f'lines {start}-{end} of {len(lines)}{more}')}\n{framed(heading + chr(10) + body)}"


def _range(wanted: object, total: int) -> tuple[int, int]:
    if not wanted:
        return 1, total
    found = _LINES.fullmatch(str(wanted).strip("[] "))
    if found is None:
        raise _Mistake("`lines` must be a range such as 40-80")
    first, last = max(1, int(found[1])), int(found[1] if found[2] is None else found[2] or total)
    if first > min(last, total):
        raise _Mistake(f"that message has the lines 1-{total}")
    return first, min(last, total)


def _pages(
    draft: Draft, lines: list[str], first: int, last: int, allowance: int
) -> Iterator[tuple[int, int, str]]:
    """Each page with its first and last line. A line longer than a page continues on the next."""
    start, end, parts, left = first, first, list[str](), allowance
    for number in range(first, last + 1):
        line = lines[number - 1] + ("\n" if number < last else "")
        # No character takes more than four tokens.
        step = (
            len(line)
            if len(line) < 8 * allowance and draft.count(line) <= allowance
            else max(1, allowance // 4)
        )
        for part in (line[at : at + step] for at in range(0, len(line), step or 1)):
            if (tokens := draft.count(part)) > left and parts:
                yield start, end, "".join(parts).removesuffix("\n")
                start, parts, left = number, [], allowance
            parts.append(part)
            end, left = number, left - tokens
    yield start, last, "".join(parts)


def matches(draft: Draft, query: str, among: Iterable[int]) -> tuple[list[int], dict[str, float]]:
    """The messages that match, best first, and the weight of each word."""
    hits = state_of(draft).index.extended(draft, among).search(draft, dict.fromkeys(terms(query[:600])))
    scores, weights = hits.scores, hits.weights
    return [p for p in sorted(scores, key=lambda p: (-scores[p], -p)) if not _is_recall(draft, p)], weights


def passages_for(draft: Draft, position: int, weights: dict[str, float], allowance: int) -> str:
    """A message under its caption: whole if it fits, or else what matches, and what decided its outcome."""
    reading, heading = reading_of(draft, position), caption(draft, position)
    room, matched = allowance - draft.count(heading) - 4, matched_weights(reading, weights)

    def worth(passage: Passage) -> float:
        return matched.get(passage.index, 0) + (1 if passage.index in reading.verdict else 0)

    fits = draft.history[position].tokens + len(reading.passages) <= room
    return f"{heading}\n{excerpt(reading, range(len(reading.passages)) if fits else best(reading, room, worth))}".rstrip()


def _by_query(draft: Draft, query: str, page: int, allowance: int) -> str:
    ranked, weights = matches(draft, query, (p for p in range(draft.end) if not draft.is_whole(p)))
    hits = max(1, min(_HITS_A_PAGE, allowance // 120))
    chosen = ranked[(page - 1) * hits : page * hits]
    blocks = [passages_for(draft, position, weights, allowance // len(chosen)) for position in chosen]
    if not blocks:
        raise _Mistake("nothing more in the archive matches" if ranked else "nothing in the archive matches")
    more = f"; page {page + 1} has more" if len(ranked) > page * hits else ""
    heading = mark(f"the best matches; a handle gives the whole message{more}")
    return heading + "\n" + framed("\n\n".join(blocks))


def _is_recall(draft: Draft, position: int) -> bool:
    calls = (draft.item(position).call, *draft.history[position].calls)
    return any(call and call.name == RECALL_TOOL for call in calls)
