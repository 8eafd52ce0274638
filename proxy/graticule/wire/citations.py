"""Citations name their source by its place among those of the request, which a collection changes.

The provider refuses a citation that does not match its source.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from graticule.core.view import Entry
from graticule.wire.pieces import Piece
from graticule.wire.request import Json, Request

Numbering = dict[str, list[int]]
"""For each kind of which a source has left, the client's numbers for those that are forwarded."""

_WEB = "web_search_result"
_INDEXES = {"document": "document_index", "search_result": "search_result_index"}


def sources_in(value: Any) -> Iterator[Json]:
    """The blocks that can be cited, also within the results of tools that the provider ran."""
    for block in value if isinstance(value, list) else [value]:
        if isinstance(block, dict):
            yield from [block] if block.get("type") in (_WEB, *_INDEXES) else sources_in(block.get("content"))


def numbering_of(request: Request, entries: Iterable[Entry]) -> Numbering:
    if not request.has_sources:
        return {}
    shown, totals, kept = {entry.position: entry for entry in entries}, Counter[str](), Numbering()
    for position, message in enumerate(request.history):
        for attachment, kind in message.sources:
            entry, numbers = shown.get(position), kept.setdefault(kind, [])
            if entry and (entry.attachments is None or attachment < entry.attachments):
                numbers.append(totals[kind])
            totals[kind] += 1
    return {kind: numbers for kind, numbers in kept.items() if len(numbers) < totals[kind]}


def without_stale_citations(piece: Piece, numbering: Numbering) -> Piece:
    """The model's words stay, and so does a citation of a source that still has its number.

    The others cannot be renumbered: a reply that did not pass through the proxy has the view's numbers.
    """
    value = piece.value() if b'"citations"' in piece.data else {}
    if value.get("role") != "assistant" or not isinstance(blocks := value.get("content"), list):
        return piece
    found = [source.get("url") for source in sources_in(blocks)]

    def holds(citation: Any) -> bool:
        if not isinstance(citation, dict):
            return True
        if citation.get("type") == f"{_WEB}_location":
            return _WEB not in numbering or citation.get("url") in found
        return all(
            numbers[index : index + 1] == [index] for _, index, numbers in _places(citation, numbering)
        )

    cited = [
        b for b in blocks if isinstance(b.get("citations"), list) and not all(map(holds, b["citations"]))
    ]
    for block in cited:
        if citations := list(filter(holds, block.pop("citations"))):
            block["citations"] = citations
    return Piece.of(value) if cited else piece


def renumber(data: Json, numbering: Numbering) -> bool:
    """Give the citations of a reply or an event the client's numbers, and say whether any changed."""
    changed = False
    for citation in _citations_in(data) if numbering else ():
        for key, index, numbers in _places(citation, numbering):
            if 0 <= index < len(numbers) and numbers[index] != index:
                citation[key], changed = numbers[index], True
    return changed


def _places(citation: Json, numbering: Numbering) -> list[tuple[str, int, list[int]]]:
    return [
        (key, citation[key], numbering[kind])
        for kind, key in _INDEXES.items()
        if kind in numbering and type(citation.get(key)) is int
    ]


def _citations_in(value: Any) -> Iterator[Json]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield from [item] if "cited_text" in item else ()
            for key in ("content", "content_block", "delta", "citations", "citation"):
                yield from _citations_in(item.get(key))
