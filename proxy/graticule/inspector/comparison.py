"""One rewrite, logged or previewed: each original message beside what was forwarded for it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from msgspec import structs

from graticule.core.conversation import Tier
from graticule.core.dilution import attention_bounds
from graticule.engine.changes import Change
from graticule.inspector.archive import glimpse
from graticule.inspector.seen import Seen
from graticule.store.records import Record, Row

_LOGIT_GAP = 1.0
_UNCHANGED_SHOWN = 1500
"""Characters. What the rewrite added is always given whole, since the archive does not have it."""


def comparison(record: Record, rows: Sequence[Row], seen: Seen | None) -> dict[str, Any]:
    """Without the text, the fates are the log's own."""
    if seen:
        messages = [_message(change, seen) for change in seen.changes]
    else:
        refused = {"fate": "refused", "tokens_after": 0} if record.action == "refused" else {}
        messages = [{"index": index, **structs.asdict(row), **refused} for index, row in enumerate(rows)]
    return {
        "record": record,
        "turn": rows[-1].turn if rows else None,
        "has_text": seen is not None,
        "messages": messages,
        "attention": _attention(record, rows) if rows and record.action != "refused" else None,
    }


def _message(change: Change, seen: Seen) -> dict[str, object]:
    index, before, after = change
    message: dict[str, object] = {"index": index}
    if index is not None and before:
        lines, sent = seen.counts(index)
        message |= structs.asdict(seen.rows[index]) | {"glimpse": glimpse(before.readable)}
        message |= {"fate": seen.fate(index), "lines": lines, "lines_sent": sent}
        if not after:
            message["tokens_after"] = 0
    elif after:
        message |= {"role": after.role, "fate": "added"}
    if after and (before is None or before.text != after.text):
        old = before.text if before else ""
        message |= {"original": _clipped(old), "forwarded": _runs(old, after.text)}
    return message


def _runs(old: str, new: str) -> list[dict[str, object]]:
    """The new text, split into what the original also has and what the rewrite added."""
    if new.startswith(old):
        runs = [(False, old), (True, new[len(old) :].lstrip("\n"))]
    else:
        # Extracts are whole lines, so a set finds them, and in linear time where a diff would not.
        known = set(old.split("\n"))
        groups = groupby(new.split("\n"), lambda line: line not in known)
        runs = [(added, "\n".join(lines)) for added, lines in groups]
    return [{"added": added, "text": text if added else _clipped(text)} for added, text in runs if text]


def _clipped(text: str) -> str:
    more = len(text) - _UNCHANGED_SHOWN
    return (
        f"{text[:_UNCHANGED_SHOWN]}\n⋯ {more:,} more characters, which the whole prompt and the original have"
        if more > 0
        else text
    )


def _attention(record: Record, rows: Sequence[Row]) -> dict[str, object]:
    """Tools count as tenured. A digest or a note does not, even where it rides on a tenured message."""
    before, after = (round(tokens / record.ratio) for tokens in (record.tokens_before, record.tokens_after))
    tools = max(0, before - sum(row.tokens_before for row in rows))
    tenured = [row for row in rows if row.tier == Tier.TENURED]
    return {
        "logit_gap": _LOGIT_GAP,
        "before": _bounds(tools + sum(row.tokens_before for row in tenured), before),
        "after": _bounds(tools + sum(min(row.tokens_before, row.tokens_after) for row in tenured), after),
    }


def _bounds(tenured: int, total: int) -> dict[str, float]:
    other = max(0, total - tenured)
    low, high = attention_bounds(tenured, other, _LOGIT_GAP)
    return {"tenured": tenured, "other": other, "low": low, "high": high}
