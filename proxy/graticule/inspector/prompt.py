"""The whole prompt as the model read it, its reply, and the parts of a request by size."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from graticule import tokens
from graticule.inspector.archive import glimpse
from graticule.inspector.problems import Problem, no_text
from graticule.inspector.seen import Seen, bodies
from graticule.store.records import Record
from graticule.store.store import Store
from graticule.wire import DIALECTS, legible
from graticule.wire.document import Refusal, object_in

_LARGEST = 12


def body_of(store: Store, record: Record, *, original: bool = False) -> bytes:
    if record.action == "refused" and not original:
        raise Problem(409, "not_forwarded", "The proxy refused this request, so no model read it.")
    if (body := store.bodies(record.id)[0] if original else bodies(store, record)[1]) is None:
        raise no_text("its body cannot be shown")
    return body


def whole_prompt(store: Store, record: Record) -> dict[str, object]:
    sections = legible.sections(object_in(body_of(store, record)), DIALECTS[record.dialect])
    return {"sections": [{"role": role, "parts": _as_json(parts)} for role, parts in sections]}


def reply_to(store: Store, record: Record) -> list[dict[str, object]] | None:
    if (body := store.reply(record.id)) is None:
        return None
    with suppress(LookupError, TypeError, ValueError, AttributeError, Refusal):
        items = DIALECTS[record.dialect].replies.turn(object_in(body)).items
        return _as_json(list(legible.parts_in(items)))
    return _as_json([legible.Part("other", "in no known form", body.decode(errors="replace"))])


def parts_by_size(record: Record, seen: Seen, original: bytes) -> list[dict[str, object]]:
    """The largest tools and messages, and then the rest of each."""
    sections = legible.sections(object_in(original), DIALECTS[record.dialect])
    tools = [part for section in sections for part in section.parts if part.kind == "tool"]
    # They are counted as one text, so each gets its share of that count.
    total, sizes = (
        record.tokens_before - sum(row.tokens_before for row in seen.rows),
        [tokens.count(t.text) for t in tools],
    )
    parts = [
        (round(total * size / max(1, sum(sizes))), "tool definition", tool.title, None)
        for tool, size in zip(tools, sizes, strict=True)
    ] + [
        (row.tokens_before, f"{row.role} message", glimpse(message.readable), row.handle)
        for row, message in zip(seen.rows, seen.before, strict=True)
    ]
    parts.sort(key=lambda part: -part[0])
    shown, rest = parts[:_LARGEST], parts[_LARGEST:]
    for kind in dict.fromkeys(part[1] for part in rest):
        own = [part[0] for part in rest if part[1] == kind]
        shown.append((sum(own), kind, f"{len(own):,} more", None))
    return [dict(zip(("tokens", "kind", "name", "handle"), part, strict=True)) for part in shown]


def _as_json(parts: Sequence[legible.Part]) -> list[dict[str, object]]:
    return [part._asdict() for part in parts]
