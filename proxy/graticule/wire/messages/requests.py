"""Messages requests. One user turn holds the results of several calls, and perhaps words besides."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from graticule.core.conversation import Role
from graticule.core.marks import NOT_LOADED, stray_result
from graticule.core.view import Entry
from graticule.wire.citations import numbering_of, without_stale_citations
from graticule.wire.content import (
    edited,
    extended,
    is_text,
    joined,
    message_of,
    parts_of,
    reasoning_tokens,
    unmarked,
)
from graticule.wire.deferred import is_deferred, referenced
from graticule.wire.dialect import Dialect, Schemas, role_of
from graticule.wire.document import expect
from graticule.wire.endpoints import route_table
from graticule.wire.listing import Part
from graticule.wire.marks import with_marks_moved
from graticule.wire.messages.blocks import SERVER_CALLS, THINKING, UPLOAD, awaits_server
from graticule.wire.messages.replies import MessagesReplies, call_of
from graticule.wire.messages.thinking import for_open_loop, is_manual
from graticule.wire.messages.uploads import uploads_in, with_uploads_moved
from graticule.wire.pieces import Piece
from graticule.wire.profiles import Reminders
from graticule.wire.request import Json, Request

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_COMPACTED = "compacted"
_VERTEX = "/publishers/anthropic/models/"


class Messages(Dialect):
    name = "messages"
    routes = route_table(
        {
            # OpenAI's threads have messages too, one at a time.
            "/threads/[^/]+/messages": None,
            "/messages": "generate",
            "/messages/count_tokens": "count",
            f"{_VERTEX}count-tokens:rawPredict": "count",
            f"{_VERTEX}(?P<model>[^/:]+):(?:stream)?rawPredict": "generate",
        }
    )
    default_url, signs = "https://api.anthropic.com/v1", ("anthropic-version",)
    replies = MessagesReplies()
    system_fields = ("system",)
    schema_fields = MappingProxyType({"tools": list, "output_config": dict})

    @classmethod
    def credentials(cls, key: str, url: str) -> dict[str, str]:
        """Of the other servers that speak this API, some read only the one header and some only the other."""
        own, bearer = {"x-api-key": key}, {"authorization": f"Bearer {key}"}
        if url.startswith(cls.default_url):
            return own
        return bearer if _VERTEX in url else own | bearer

    def says(self, role: str, text: str) -> Json:
        return {"role": role, "content": parts_of(text)}

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def adjoined(self, spliced: Piece, following: list[Piece]) -> list[Piece]:
        """All the results of one reply must open the same turn."""
        turns = [piece.value() for piece in (spliced, *following)]
        if [turn["role"] for turn in turns] != ["user", "user"]:
            return super().adjoined(spliced, following)
        return [Piece.of({**turns[1], "content": [*turns[0]["content"], *parts_of(turns[1].get("content"))]})]

    def for_next_round(self, request: Request) -> Json:
        return {"resumption": {"type": "enabled"}} if request.resumes else {}

    def _tools(self, tools: list[Any]) -> Schemas:
        deferred = {str(tool.get("name")): self.size(tool) for tool in tools if is_deferred(tool)}
        return Schemas(self.size([tool for tool in tools if not is_deferred(tool)]), deferred)

    def _read(self, value: Json, where: str) -> tuple[Part, ...]:
        role, blocks = role_of(value, _ROLES, where), parts_of(value.get("content"), f"{where}.content")
        if role is Role.ASSISTANT:
            return (self._reply(blocks, where),)
        if role is Role.SYSTEM:
            passing, settings = value.get("clear_at") == "next_user_message", {**value, "content": None}
            loads = list(referenced(blocks))
            return (
                Part(message_of(self._count, role, blocks, unseen=settings, passing=passing, loads=loads)),
            )
        results, uploads, words = _split(blocks)
        parts = [self._result(block, f"{where}.content[{index}]") for index, block in enumerate(results)]
        if any(word.get("text") == NOT_LOADED for word in words):
            parts = [
                p._replace(message=replace(p.message, failed=True)) if p.message.loads else p for p in parts
            ]
        if words or uploads or not parts:
            message = message_of(self._count, role, words, unseen=list(map(unmarked, uploads)))
            parts.append(Part(message, feature=UPLOAD if uploads else ""))
        return tuple(parts)

    def _reply(self, blocks: list[Json], where: str) -> Part:
        thinking = [unmarked(block) for block in blocks if block.get("type") in THINKING]
        calls = (
            call_of(b, f"{where}.content[{i}]") for i, b in enumerate(blocks) if b.get("type") == "tool_use"
        )
        signed = (
            reasoning_tokens(self._count, b.get("thinking"), b.get("signature", b.get("data")))
            for b in thinking
        )
        message = message_of(
            self._count,
            Role.ASSISTANT,
            [block for block in blocks if block.get("type") not in (*THINKING, "tool_use")],
            calls=list(calls),
            unseen=thinking,
            signed_tokens=sum(signed),
            loads=list(referenced(blocks)),
        )
        compacted = any(block.get("type") == "compaction" and block.get("content") for block in blocks)
        return Part(
            message,
            opens=tuple(str(block.get("id")) for block in blocks if block.get("type") in SERVER_CALLS),
            closes=tuple(str(block["tool_use_id"]) for block in blocks if "tool_use_id" in block),
            feature=_COMPACTED * compacted,
        )

    def _result(self, block: Json, where: str) -> Part:
        parts = parts_of(block.get("content"), f"{where}.content")
        call_id, status = expect(block.get("tool_use_id"), str, f"{where}.tool_use_id"), block.get("status")
        message = message_of(
            self._count,
            Role.TOOL,
            parts,
            answers=call_id,
            unseen=status == "running",
            failed=block.get("is_error") is True or status == "failed",
            sealed=any(part.get("type") == "tool_reference" for part in parts),
            loads=list(referenced(parts)),
        )
        return Part(message, detaches=(call_id,) if status == "running" else ())

    def _head(self, parts: Sequence[Part]) -> tuple[int, int]:
        """The provider reads nothing before its own summary, which must stay with the turn that answers it."""
        summary = max((index for index, part in enumerate(parts) if part.feature == _COMPACTED), default=None)
        if summary is None:
            return super()._head(parts)
        after = range(summary + 1, len(parts))
        answered = any(parts[index].message.role is Role.TOOL for index in after[:1])
        replies = (index for index in after if parts[index].message.role is Role.ASSISTANT)
        return summary, next(replies, len(parts)) if answered else summary + 1

    def _completed(self, request: Request, features: set[str]) -> Request:
        options = request.options
        trims_too = "clear_tool_uses" in json.dumps(options.get("context_management"))
        uploads, resumption = (
            uploads_in(request.pieces) if UPLOAD in features else [],
            options.get("resumption"),
        )
        return replace(
            request,
            fixed_tokens=request.fixed_tokens + self.size(uploads),
            has_uploads=bool(uploads),
            resumes=isinstance(resumption, dict) and bool(resumption.get("token")),
            on_server="thread" if options.get("thread") else "",
            loop_must_open=is_manual(request),
            compacts=bool(options.get("compaction")),
            notices=("the client also asks the upstream to clear tool results",) if trims_too else (),
        )

    def _edited(self, request: Request, value: Json, group: list[Entry], reminders: Reminders) -> list[Json]:
        results, uploads, words = _split(parts_of(value.get("content")))
        first = request.places.index(request.places[group[0].position])
        # While a server tool waits for these results, the turn may hold nothing else.
        results_only = _is_awaited(request, first)
        blocks: list[Json] = []
        strays: list[Json] = []
        after: list[Json] = []
        for entry in group:
            message, outside = request.history[entry.position], [entry.suffix, entry.reminder]
            if entry.reminder and reminders == "system":
                after.append(self.says("system", outside.pop()))
            if entry.stray:
                content = results[entry.position - first].get("content")
                quoted = entry._replace(
                    text=stray_result(message, entry.text),
                    attachments=0 if message.sealed else len(message.attachments[: entry.attachments]),
                )
                strays += edited(parts_of(content), quoted, joined(*outside))
            elif message.role is Role.TOOL:
                inside = 0 if message.sealed else 2 if reminders == "inline" or results_only else 1
                result = results[entry.position - first]
                if (added := joined(*outside[:inside])) or entry.text is not None:
                    result = {**result, "content": edited(result.get("content"), entry, added)}
                blocks = extended([*blocks, result], joined(*outside[inside:]))
            elif all(m.role is not Role.ASSISTANT for m in request.history[: entry.position]):
                # The client's breakpoint stays on the task, which no collection changes.
                blocks += [
                    *edited(words, entry, ""),
                    *uploads,
                    *(part for text in outside for part in parts_of(text)),
                ]
            else:
                blocks = extended([*blocks, *edited(words, entry, ""), *uploads], joined(*outside))
        if strays:
            blocks = _with_strays(blocks, strays, inside=results_only)
        return [{**value, "content": [b for b in blocks if not is_text(b) or b["text"]]}, *after]

    def _unsigned(self, value: Json) -> list[Json]:
        blocks = [block for block in value["content"] if block.get("type") not in THINKING]
        return [{**value, "content": blocks}] if blocks else []

    def _finished(
        self, request: Request, entries: Sequence[Entry], pieces: list[Piece]
    ) -> tuple[list[Piece], Json]:
        pieces = with_marks_moved(request, entries, pieces, "text")
        if request.has_uploads:
            pieces = with_uploads_moved(request, entries, pieces)
        if numbering := numbering_of(request, entries):
            pieces = [without_stale_citations(piece, numbering) for piece in pieces]
        roles = (request.history[entry.position].role for entry in entries if entry.position >= 0)
        return for_open_loop(request, list(_merged_systems(pieces)) if Role.SYSTEM in roles else pieces)


def _split(blocks: list[Json]) -> tuple[list[Json], list[Json], list[Json]]:
    """A user's turn as results, uploads and all else."""
    results = [block for block in blocks if block.get("type") == "tool_result"]
    uploads = [block for block in blocks if block.get("type") == UPLOAD]
    return results, uploads, [block for block in blocks if block.get("type") not in ("tool_result", UPLOAD)]


def _with_strays(blocks: list[Json], strays: list[Json], *, inside: bool) -> list[Json]:
    """The quotations of results whose calls have left go after the true results, which must open the turn."""
    results, uploads, words = _split(blocks)
    if inside and results:
        results[-1] = {**results[-1], "content": [*parts_of(results[-1].get("content")), *strays]}
        strays = []
    return [*results, *strays, *words, *uploads]


def _is_awaited(request: Request, first_result: int) -> bool:
    if not first_result or request.history[first_result].role is not Role.TOOL:
        return False
    blocks = parts_of(request.span(first_result - 1)[0].value().get("content"))
    return awaits_server(blocks) or request.history[first_result - 1].joins


def _merged_systems(pieces: list[Piece]) -> Iterator[Piece]:
    """A system message must stand between a user's turn and the model's, so neighbours become one."""
    held: tuple[Piece, Json] | None = None
    for piece in pieces:
        value = piece.value() if b'"system"' in piece.data else {}
        if value.get("role") != "system":
            yield from (held[0], piece) if held else (piece,)
            held = None
        elif held:
            content = [*parts_of(held[1].get("content")), *parts_of(value.get("content"))]
            value = {**held[1], **value, "content": content}
            # Text that was meant to last must not be cleared along with its neighbour's.
            if held[1].get("clear_at") != "next_user_message" or b"next_user_message" not in piece.data:
                value.pop("clear_at", None)
            held = Piece.of(value), value
        else:
            held = piece, value
    if held:
        yield held[0]
