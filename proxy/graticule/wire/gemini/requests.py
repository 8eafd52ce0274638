"""Gemini requests. The URL names the model, and says whether to stream."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from msgspec import Raw

from graticule.core.conversation import Role
from graticule.core.view import Entry
from graticule.wire.content import joined, message_of, reasoning_tokens
from graticule.wire.dialect import Dialect, role_of
from graticule.wire.document import decode, encode, expect, fields_of
from graticule.wire.endpoints import Endpoint, route_table
from graticule.wire.gemini.parts import (
    RESULT,
    SIGNATURE,
    call_of,
    get,
    is_spoken,
    parts_in,
    result_text,
    spelling,
    typed,
)
from graticule.wire.gemini.replies import GeminiReplies
from graticule.wire.gemini.signatures import PLACEHOLDER, for_joined_turns
from graticule.wire.listing import Part
from graticule.wire.pieces import Piece
from graticule.wire.profiles import Reminders
from graticule.wire.request import Json, Request

_ROLES = {"user": Role.USER, "model": Role.ASSISTANT, "function": Role.USER, "tool": Role.USER}
_MODEL = "(?:/publishers/[^/]+)?/(?:models|tunedModels|endpoints)/(?P<model>[^/:]+)"
_DECLARATIONS, _WRAPPED = "functionDeclarations", "generateContentRequest"
_CONTINUATION = "continuationToken"


class Gemini(Dialect):
    name = "gemini"
    routes = route_table(
        {
            f"{_MODEL}:generateContent": "generate",
            f"{_MODEL}:streamGenerateContent": "stream",
            f"{_MODEL}:countTokens": "count",
        }
    )
    default_url, default_version = "https://generativelanguage.googleapis.com", "/v1beta"
    signs = ("x-goog-api-key", "x-goog-api-client")
    replies = GeminiReplies()
    array, system_fields = "contents", ("systemInstruction", "system_instruction")
    schema_fields = MappingProxyType({"tools": object})
    required, splits_replies = ("contents",), True

    @classmethod
    def endpoint(cls, path: str, query: str) -> Endpoint | None:
        found = super().endpoint(path, query)
        if found and found.action == "stream" and "alt=sse" not in query:
            # The chunks then come as the elements of one JSON array.
            found.implied["alt"] = "json"
        return found

    @classmethod
    def credentials(cls, key: str, url: str) -> dict[str, str]:
        """A project at Vertex AI takes an access token."""
        return {"authorization": f"Bearer {key}"} if "/projects/" in url else {"x-goog-api-key": key}

    def says(self, role: str, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "parametersJsonSchema": parameters}

    def with_tool(self, tools: list[Any], name: str, description: str, parameters: Json) -> list[Any]:
        """Vertex AI takes only one list of functions."""
        values = [decode(encode(tool), "tools", 2) for tool in tools]
        if (holder := next((value for value in values if get(value, _DECLARATIONS)), None)) is None:
            values.append(holder := {_DECLARATIONS: []})
        key = spelling(holder, _DECLARATIONS)
        holder[key] = [*expect(holder[key], list, f"tools.{key}"), self.tool(name, description, parameters)]
        return values

    def wants_json(self, request: Request) -> bool:
        return get(get(request.options, "generationConfig"), "responseMimeType") not in (None, "text/plain")

    def for_next_round(self, request: Request) -> Json:
        return {spelling(request.options, _CONTINUATION): None} if request.resumes else {}

    def adjoined(self, spliced: Piece, following: list[Piece]) -> list[Piece]:
        """All the results of one step must be in the same turn."""
        turns = [piece.value() for piece in (spliced, *following)]
        if len(turns) < 2 or "model" in [turn.get("role") for turn in turns]:
            return super().adjoined(spliced, following)
        return [Piece.of({**turns[1], "parts": [*parts_in(turns[0]), *parts_in(turns[1])]})]

    def prompt_to_count(self, body: bytes) -> bytes:
        return bytes(get(fields_of(body), _WRAPPED) or body)

    def count_body(self, original: bytes, rewritten: bytes) -> bytes:
        """The bare form has no place for tools, except at Vertex AI, so none is added to it."""
        outer = fields_of(original)
        if get(outer, _WRAPPED):
            return encode({**outer, spelling(outer, _WRAPPED): Raw(rewritten)})
        return encode({name: raw for name, raw in fields_of(rewritten).items() if name in outer})

    def _items(self, fields: dict[str, Raw]) -> list[Raw]:
        is_single = bytes(memoryview(fields[self.array])[:1]) == b"{"
        return [fields[self.array]] if is_single else super()._items(fields)

    def _system_parts(self, value: Any, name: str) -> list[Json]:
        return list(map(typed, parts_in(expect(value or {}, dict, name), name)))

    def _read(self, value: Json, where: str) -> tuple[Part, ...]:
        role, parts = role_of({"role": value.get("role") or "user"}, _ROLES, where), parts_in(value, where)
        if role is Role.ASSISTANT:
            return (self._reply(parts, where),)
        results, words = _split(parts)
        found = [self._result(get(part, RESULT), f"{where}.parts.{RESULT}") for part in results]
        if words or not found:
            found.append(Part(message_of(self._count, role, list(map(typed, words)))))
        return tuple(found)

    def _reply(self, parts: list[Json], where: str) -> Part:
        calls = [call_of(part, f"{where}.parts[{index}]") for index, part in enumerate(parts)]
        thoughts = "".join(part.get("text") or "" for part in parts if part.get("thought"))
        # Clients put the placeholder on the steps of the current turn, and take it off again later.
        sealed = "".join(str(s) for part in parts if (s := get(part, SIGNATURE)) and s != PLACEHOLDER)
        message = message_of(
            self._count,
            Role.ASSISTANT,
            [
                typed(part)
                for part, call in zip(parts, calls, strict=True)
                if not (call or part.get("thought"))
            ],
            calls=list(filter(None, calls)),
            unseen=thoughts + sealed,
            unseen_tokens=reasoning_tokens(self._count, thoughts, sealed) if thoughts or sealed else 0,
        )
        return Part(message)

    def _result(self, result: Any, where: str) -> Part:
        name = expect(expect(result, dict, where).get("name"), str, f"{where}.name")
        key, text = result_text(result.get("response"))
        parts = [{"type": "text", "text": text}, *map(typed, parts_in(result, where))]
        message = message_of(
            self._count,
            Role.TOOL,
            parts,
            answers=name,
            unseen_tokens=self._count(name),
            failed=key == "error",
        )
        return Part(message)

    def _completed(self, request: Request, features: set[str]) -> Request:
        options, tools = request.options, bytes(request.fields.get("tools", b"[]"))
        config = get(options, "generationConfig")
        schema = get(config, "responseSchema") or get(config, "responseJsonSchema")
        limit, is_cached = get(config, "maxOutputTokens"), bool(get(options, "cachedContent"))
        # Older models take functions neither beside Google's own tools nor with structured output.
        has_functions = b"unctionDeclarations" in tools or b"function_declarations" in tools
        is_plain = tools in (b"[]", b"null") and not self.wants_json(request)
        return replace(
            request,
            fixed_tokens=request.fixed_tokens + (self._count(json.dumps(schema)) if schema else 0),
            max_output=limit if type(limit) is int and limit > 0 else None,
            unreadable=_unreadable(options),
            resumes=bool(get(options, _CONTINUATION)),
            takes_tools=not is_cached and (is_plain or (has_functions and tools.startswith(b"["))),
            notices=("the cached content comes on top of the budget",) if is_cached else (),
        )

    def _edited(self, request: Request, value: Json, group: list[Entry], reminders: Reminders) -> list[Json]:
        """A note goes inside a result, since text beside it would end the turn whose thoughts are in use."""
        results, words = _split(parts_in(value))
        first, parts = request.places.index(request.places[group[0].position]), list[Json]()
        for entry in group:
            added = joined(entry.suffix, entry.reminder)
            if request.history[entry.position].role is Role.TOOL:
                parts.append(_edited_result(results[entry.position - first], entry, added))
                continue
            if entry.text is not None:
                others = [part for part in words if not is_spoken(part)]
                words = [{"text": entry.text}, *others[: entry.attachments or 0]]
            parts += [*words, {"text": added}] if added else words
        return [{**value, "parts": parts}]

    def _finished(
        self, request: Request, entries: Sequence[Entry], pieces: list[Piece]
    ) -> tuple[list[Piece], Json]:
        return for_joined_turns(request, entries, pieces), {}


def _split(parts: list[Json]) -> tuple[list[Json], list[Json]]:
    results = [part for part in parts if get(part, RESULT) is not None]
    return results, [part for part in parts if get(part, RESULT) is None]


def _edited_result(part: Json, entry: Entry, added: str) -> Json:
    if entry.untouched:
        return part
    result = dict(get(part, RESULT))
    key, text = result_text(result.get("response"))
    if entry.text is not None:
        text, media = entry.text, parts_in(result)[: entry.attachments or 0]
        result.pop("parts", None)
        if media:
            result["parts"] = media
    result["response"] = {key or "output": joined(text, added)}
    return {**part, spelling(part, RESULT): result}


def _unreadable(options: Json) -> str:
    if options.get("alt") == "json":
        return "alt=json"
    if get(get(options, "generationConfig"), "candidateCount") not in (None, 1):
        return "candidateCount"
    in_fragments = "streamFunctionCallArguments"
    return in_fragments if get(get(get(options, "toolConfig"), "functionCallingConfig"), in_fragments) else ""
