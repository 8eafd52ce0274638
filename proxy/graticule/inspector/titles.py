"""The line that names a conversation: the first thing that its user really asked for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from graticule.core.conversation import Voice
from graticule.inspector.archive import glimpse
from graticule.stages.classify.words import own_words
from graticule.store import queries
from graticule.store.records import Record, Row
from graticule.store.store import Store

_CANDIDATES = 12
_LEAST_BYTES = 13
"""Less is a greeting or a yes."""
_COMMAND = re.compile(r"/[\w:-]+(?: \S+)?")
_TASK = re.compile(
    r"<(task|user_query|user_request|userRequest|pr_description|issue_description|issue)>(.+?)</\1>",
    re.DOTALL,
)
_TAG = re.compile(r"</?[a-z]+[_-][\w-]+>")


def named(store: Store, conversation: str) -> dict[str, object]:
    """Its title is empty where no text is kept."""
    if (ends := queries.ends(store, conversation)) is None:
        return {"id": conversation, "title": "", "forked_from": None, "latest": None}
    first, last = ends
    return {
        "id": conversation,
        "title": _title(store, first, last),
        "forked_from": first.forked_from,
        "latest": last.id,
    }


def _title(store: Store, first: Record, last: Record) -> str:
    """A fork is named by what was asked after it left."""
    rows = [row for row in store.rows(last.id) if row.voice == Voice.HUMAN]
    forked_at = queries.turn_of(store, first) if first.forked_from else 0
    passed_over = []
    for part in [r for r in rows if r.turn >= forked_at], [r for r in rows if r.turn < forked_at]:
        for words in islice(_said(store, part), _CANDIDATES):
            if len(words.encode(errors="replace")) >= _LEAST_BYTES and not _COMMAND.fullmatch(words):
                return words
            passed_over.append(words)
    return max(passed_over, key=lambda words: (not words.startswith("/"), len(words)), default="")


def _said(store: Store, rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if not (found := store.recall(row.handle)):
            return
        words = own_words(found[0].text)
        task = _TASK.search(words[:100_000])
        if words := glimpse(_TAG.sub(" ", task[2] if task else words)):
            yield words
