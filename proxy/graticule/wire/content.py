"""The content of a message: a string, or a list of text and other parts. All dialects share the form."""

from __future__ import annotations

import json
from collections.abc import Sequence
from hashlib import sha256
from itertools import count as counter
from typing import Any

from graticule.core.conversation import CALL_FRAMING, MESSAGE_FRAMING, Call, Count, Message, Role
from graticule.core.view import Entry
from graticule.wire.attachments import SEALED_CHARACTERS_A_TOKEN, part_text, part_tokens
from graticule.wire.citations import sources_in
from graticule.wire.document import Refusal, expect
from graticule.wire.request import Json

_TEXT_TYPES = ("text", "input_text", "output_text")


def is_text(part: Json) -> bool:
    return part.get("type") in _TEXT_TYPES


def parts_of(content: Any, where: str = "content", text_type: str = "text") -> list[Json]:
    if content is None or isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    if not isinstance(content, list):
        raise Refusal(f"'{where}' must be a string, an array of parts or null.", where, "invalid_type")
    for index, part in enumerate(content):
        if is_text(expect(part, dict, f"{where}[{index}]")):
            expect(part.get("text"), str, f"{where}[{index}].text")
    return content


def text_of(parts: Sequence[Json]) -> str:
    return "\n".join(part["text"] for part in parts if is_text(part))


def cache_mark(part: Json) -> Json:
    return {key: value for key, value in part.items() if "cache" in key and value}


def unmarked(part: Json) -> Json:
    """Clients move their cache marks from turn to turn, so those are no part of what a message says."""
    return {key: value for key, value in part.items() if "cache" not in key}


def reasoning_tokens(count: Count, text: object, sealed: object) -> int:
    hidden = len(sealed) // SEALED_CHARACTERS_A_TOKEN if isinstance(sealed, str) else 0
    return 1 + max(hidden, count(text) if isinstance(text, str) else 0)


def message_of(
    count: Count,
    role: Role,
    parts: Sequence[Json],
    *,
    calls: Sequence[Call] = (),
    answers: str | None = None,
    unseen: object = None,
    unseen_tokens: int = 0,
    signed_tokens: int = 0,
    failed: bool = False,
    sealed: bool = False,
    passing: bool = False,
    sets: str = "",
    loads: Sequence[str] = (),
) -> Message:
    """`unseen` is whatever else sets this message apart, such as its reasoning."""
    text, others = text_of(parts), [unmarked(part) for part in parts if not is_text(part)]
    identity = [
        role,
        text,
        [(c.id, c.name, c.arguments) for c in calls],
        answers,
        others,
        unseen or None,
        failed,
    ]
    text_tokens, attachments = count(text), tuple(part_tokens(part, count) for part in others)
    documents = tuple(map(part_text, others))
    called = sum(count(call.name) + count(call.arguments) + CALL_FRAMING for call in calls)
    return Message(
        key=sha256(json.dumps(identity, sort_keys=True).encode()).digest(),
        role=role,
        text=text,
        tokens=MESSAGE_FRAMING + text_tokens + sum(attachments) + called + unseen_tokens + signed_tokens,
        text_tokens=text_tokens,
        calls=tuple(calls),
        answers=answers,
        attachments=attachments,
        documents=documents if any(documents) else (),
        sources=tuple((n, source["type"]) for n, part in enumerate(others) for source in sources_in(part)),
        last_part=len(text) - next((len(part["text"]) for part in reversed(parts) if is_text(part)), 0),
        signed_tokens=signed_tokens,
        failed=failed,
        sealed=sealed,
        passing=passing,
        sets=sets,
        loads=tuple(loads),
    )


def joined(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def edited(content: Any, entry: Entry, added: str, text_type: str = "text") -> Any:
    """Content as the entry has it, with text added, in the client's own spelling."""
    if not isinstance(content, list):
        return joined(content if entry.text is None else entry.text, added)
    parts, order = content, counter()
    if entry.text is not None:
        others = [p for p in content if not is_text(p) and next(order) < (entry.attachments or 0)]
        marks = {k: v for part in content if part not in others for k, v in cache_mark(part).items()}
        parts = [{"type": text_type, "text": entry.text, **marks}, *others]
    if added and parts and is_text(parts[-1]):
        return [*parts[:-1], {**parts[-1], "text": joined(parts[-1]["text"], added)}]
    return extended(parts, added, text_type)


def extended(parts: list[Json], text: str, text_type: str = "text") -> list[Json]:
    """With one more part at the end. A cache mark that was at the end stays there."""
    if not text:
        return parts
    mark = cache_mark(parts[-1]) if parts else {}
    return [*parts[:-1], *map(unmarked, parts[-1:]), {"type": text_type, "text": text, **mark}]
