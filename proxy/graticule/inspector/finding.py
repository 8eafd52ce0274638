"""Whether one request held a line: where, and if not, when it left and why."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from graticule.engine.quotations import content_of
from graticule.inspector.archive import excerpt
from graticule.inspector.conversation import leading_to
from graticule.inspector.seen import Seen
from graticule.store.records import REWRITTEN, Record
from graticule.store.store import Store

_SHOWN = 20


def finding(store: Store, record: Record, line: str) -> dict[str, object]:
    seen, pattern = Seen.of(store, record), _pattern(line)
    places = [
        {"zone": zone, "message": message, "excerpt": excerpt(text, *found.span())}
        for zone, message, text in seen.places
        if (found := pattern.search(text))
    ]
    sources = _sources(seen, pattern)
    is_lost = sources and not places and record.action != "refused"
    return {
        "held": bool(places),
        "places": places[:_SHOWN],
        "sources": [_source(seen, index) for index in sources[::-1][:_SHOWN]],
        "left": _departure(store, record, seen, pattern) if is_lost else None,
    }


def _pattern(line: str) -> re.Pattern[str]:
    """Whole words, however they are spaced, and also as they are spelled inside a JSON string."""
    plain = content_of(line) or line.strip()
    spellings = dict.fromkeys((plain, json.dumps(plain)[1:-1], json.dumps(plain, ensure_ascii=False)[1:-1]))
    words = "|".join(r"\s+".join(map(re.escape, spelling.split())) for spelling in spellings)
    return re.compile(rf"(?:(?<!\w)|(?!\w)|(?<=\\[nt]))(?:{words})(?:(?!\w)|(?<!\w))", re.ASCII)


def _sources(seen: Seen, pattern: re.Pattern[str]) -> list[int]:
    return [index for index, message in enumerate(seen.before) if pattern.search(message.readable)]


def _source(seen: Seen, index: int) -> dict[str, object]:
    row = seen.rows[index]
    facts = {name: getattr(row, name) for name in ("handle", "role", "turn", "stage", "reason")}
    return {"message": index, "fate": seen.fate(index), **facts}


def _departure(store: Store, record: Record, seen: Seen, pattern: re.Pattern[str]) -> dict[str, object]:
    """The first request of the latest run that lacked it. Without `last_held`, no logged request had it."""
    records, lacking, last_held = leading_to(store, record), (record, seen), None
    for earlier, later in _collections(records):
        # The requests since this collection only grew, so it lacked whatever they lack.
        if later.id != lacking[0].id:
            collected = Seen.of(store, later)
            if not _sources(collected, pattern):
                break
            lacking = later, collected
        before = Seen.of(store, earlier)
        if any(pattern.search(place.text) for place in before.places):
            last_held = {
                "request": earlier.id,
                "zones": sorted({p.zone for p in before.places if pattern.search(p.text)}),
            }
            break
        if not _sources(before, pattern):
            break
        lacking = earlier, before
    request, own = lacking
    source = _source(own, _sources(own, pattern)[-1])
    return {"request": request.id, "turn": own.rows[-1].turn, "last_held": last_held, "source": source}


def _collections(records: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Newest first, each request that did not merely extend the one before it, after that one."""
    for later, earlier in pairwise(reversed(records)):
        was_cut = earlier.action in REWRITTEN and not earlier.shadow
        if later.action in ("collected", "fallback") or (later.action == "appended" and not was_cut):
            yield earlier, later
