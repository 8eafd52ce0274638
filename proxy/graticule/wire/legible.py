"""A request's prompt or a reply, set out for a person to read. Nothing is cut.

It goes by the names of fields, in which the dialects do not clash. A field that it does not know is shown under its name.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from graticule.core.conversation import Call
from graticule.wire.attachments import part_text
from graticule.wire.dialect import Dialect
from graticule.wire.gemini import parts as gemini
from graticule.wire.request import Json

Kind = Literal["text", "call", "thinking", "image", "file", "tool", "other"]

_FRAMING = frozenset(
    """role type id call_id tool_call_id tool_use_id status index cache_control prompt_cache_breakpoint signature
    thoughtSignature thought_signature thought format phase""".split()  # noqa: SIM905
)
_PROSE = frozenset("text content parts output refusal summary tool_calls function function_call".split())  # noqa: SIM905
_THINKING = frozenset("thinking reasoning reasoning_content reasoning_details thinking_blocks".split())  # noqa: SIM905
_SEALED = ("encrypted_content", "data")
_MEDIA = ("image", "screenshot", "audio", "video", "file", "document")
_PICTURE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,")
"""Those that a browser shows and that can hold no script."""


class Part(NamedTuple):
    kind: Kind
    title: str = ""
    text: str = ""
    picture: str | None = None
    """A `data:` URL."""


class Section(NamedTuple):
    role: str
    parts: list[Part]


def sections(body: Json, dialect: type[Dialect]) -> Iterator[Section]:
    """In the order in which providers render them: tools, system text, messages."""
    for name in dialect.schema_fields:
        if body.get(name):
            yield Section(name, list(_definitions(body[name], name)))
    for name in dialect.system_fields:
        if body.get(name):
            yield Section("system", list(parts_in(body[name])))
    items = body.get(dialect.array) or []
    for item in items if isinstance(items, list) else [items]:
        named = isinstance(item, dict) and (item.get("role") or item.get("type"))
        yield Section(str(named or "user"), list(parts_in(item)))


def parts_in(value: Any, kind: Kind = "text", title: str = "") -> Iterator[Part]:
    if isinstance(value, list):
        for item in value:
            yield from parts_in(item, kind, title)
    elif isinstance(value, dict):
        if whole := _call(value) or _attachment(value):
            yield whole
        else:
            yield from _fields(value, kind, title)
    elif value not in (None, ""):
        yield Part(kind, title, value if isinstance(value, str) else json.dumps(value))


def _fields(holder: Json, kind: Kind, title: str) -> Iterator[Part]:
    named = str(holder.get("type"))
    if holder.get("thought") or "thinking" in named or named.startswith("reasoning"):
        kind = "thinking"
    for name, value in holder.items():
        if name in _FRAMING and kind != "other":
            continue
        if name == gemini.spelling(holder, gemini.RESULT) and isinstance(value, dict):
            yield Part("text", f"result of {value.get('name')}", gemini.result_text(value.get("response"))[1])
            yield from parts_in(value.get("parts"))
        elif isinstance(value, str) and name in (_SEALED if kind == "thinking" else _SEALED[:1]):
            yield Part(kind, f"{len(value):,} encrypted characters, which only the provider can read")
        elif name in _THINKING:
            yield from parts_in(value, "thinking")
        elif name in _PROSE or name == gemini.CALL:
            yield from parts_in(value, kind, title)
        else:
            yield from parts_in(value, "thinking" if kind == "thinking" else "other", name)


def _call(holder: Json) -> Part | None:
    given = next((holder[key] for key in ("arguments", "input", "args") if key in holder), None)
    # A hosted call may hold its own result.
    if given is None or not isinstance(holder.get("name"), str) or "output" in holder:
        return None
    return Part("call", holder["name"], _spelled(given))


def _attachment(holder: Json) -> Part | None:
    if gemini.get(holder, "inlineData") or gemini.get(holder, "fileData"):
        holder = gemini.typed(holder)
    named = str(holder.get("type"))
    if not named.removesuffix("_url").endswith(_MEDIA) or "path" in holder or "command" in holder:
        return None
    if text := part_text(holder):
        return Part("file", named, text)
    inner = holder.get(named, holder.get("source"))
    inner = inner if isinstance(inner, dict) else holder
    source = max(
        (value for key, value in inner.items() if isinstance(value, str) and key != "type"),
        key=len,
        default="",
    )
    if source is inner.get("data"):
        source = f"data:{inner.get('media_type', '')};base64,{source}"
    if _PICTURE.match(source):
        return Part("image", picture=source)
    if source.startswith("data:"):
        size = len(source.partition(",")[2]) * 3 // 4
        return Part("file", f"{inner.get('filename') or holder.get('title') or named}, about {size:,} bytes")
    return Part("file", f"{named}, by reference", source)


def _definitions(value: Any, field: str) -> Iterator[Part]:
    for item in value if isinstance(value, list) else [value]:
        if declared := gemini.get(item, "functionDeclarations"):
            yield from _definitions(declared, field)
            continue
        inner = gemini.get(item, "function") or item
        if not isinstance(inner, dict):
            yield Part("tool", field, _spelled(inner))
            continue
        rest = {key: own for key, own in inner.items() if key not in ("name", "description", "cache_control")}
        texts = str(inner.get("description") or ""), json.dumps(rest, indent=2, ensure_ascii=False)
        yield Part(
            "tool", str(inner.get("name") or inner.get("type") or field), "\n\n".join(filter(None, texts))
        )


def _spelled(arguments: Any) -> str:
    """Unescaped, so that code in them reads as code."""
    call = Call("", "", arguments if isinstance(arguments, str) else json.dumps(arguments))
    lines = []
    for key, value in call.fields():
        gap = "\n" if "\n" in value else " "
        lines.append(f"{key}:{gap}{value}" if key else value)
    return "\n".join(lines)
