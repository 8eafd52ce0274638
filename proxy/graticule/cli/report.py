"""One rewrite, for a person to read: what became of each message, and how the prompt changed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import msgspec

from graticule.cli.terminal import one_line, say, table, when
from graticule.engine.changes import Change, messages_in, paired
from graticule.engine.remedies import SIGNS
from graticule.store.records import Record, Row

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_REMOVED_LINES = 6


def as_data(record: Record, rows: Sequence[Row]) -> dict[str, Any]:
    return {**msgspec.to_builtins(record), "messages": [msgspec.structs.asdict(row) for row in rows]}


def print_report(
    record: Record, rows: Sequence[Row], original: bytes | None, rewritten: bytes | None
) -> None:
    say("\n".join(_summary(record)))
    if not rows:
        return
    cells = [
        (str(i), row.role, row.tier, row.fate, f"{row.tokens_before:,}", f"{row.tokens_after:,}", row.handle,
         f"{row.stage}: {row.reason}" if row.stage else row.reason)
        for i, row in enumerate(rows)
    ]  # fmt: skip
    say(
        "\n"
        + table([("#", "role", "tier", "fate", "before", "after", "handle", "reason"), *cells], (0, 4, 5))
    )
    if original and rewritten and rewritten != original:
        say()
        before, after = (messages_in(body, record.dialect) for body in (original, rewritten))
        for line in _diff(paired(before, after, rows)):
            say(line, _COLOURS.get(line[:1]))


def _summary(record: Record) -> Iterator[str]:
    shadow = " in shadow mode: the original was forwarded" if record.shadow else ""
    yield f"request {record.id} at {when(record.time)}: {record.action}{shadow}"
    if record.parent:
        yield f"{'a brief for' if record.action == 'brief' else 'an inner round of'} request {record.parent}"
    if record.policy:
        yield f"model {one_line(record.model, 80)}, policy {record.policy}, conversation {record.conversation}"
        yield f"tokens {record.tokens_before:,} → {record.tokens_after:,}, budget {record.budget:,}"
    if record.ratio != 1:
        yield f"these are the model's tokens: {record.ratio:g} for each of those in the rows below"
    if record.status:
        usage = "".join(
            f", {tokens:,} {name.replace('_', ' ')}"
            for name, tokens in (record.usage or {}).items()
            if tokens
        )
        yield f"status {record.status}{usage}{' tokens' if usage else ''}"
    if record.timings_ms:
        yield "milliseconds " + ", ".join(f"{name} {value:.1f}" for name, value in record.timings_ms.items())
    if record.unbounded:
        yield f"unbounded: {record.unbounded}"
    for name, count in record.harm().items():
        if count and name != "unbounded_requests":
            yield SIGNS[name].explained(count)
    if record.error:
        yield f"error: {record.error}"
    yield from (
        f"{event.kind} at turn {event.turn} ({event.stage}): {event.reason}" for event in record.events
    )


def _diff(changes: Iterable[Change]) -> Iterator[str]:
    for row, before, after in changes:
        if before and not after:
            yield f"-#{row} {before.role} {before.handle}: {one_line(before.readable, 90)}"
        elif after and (not before or before.text != after.text):
            yield f"@@ #{row} {before.role} {before.handle}" if before else f"@@ a new {after.role} message"
            yield from _changed(before.text.split("\n") if before else [], after.text.split("\n"))


def _changed(old: list[str], new: list[str]) -> Iterator[str]:
    """Additions in full, since the model reads them. Long removals are in the archive."""
    for tag, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        sign = " " if tag == "equal" else "-"
        yield from (f"{sign}{line[:200]}" for line in old[a:b][:_REMOVED_LINES])
        if b - a > _REMOVED_LINES:
            yield f"{sign}… {b - a - _REMOVED_LINES} more lines, to line {b}"
        if tag != "equal":
            yield from (f"+{line}" for line in new[c:d])
