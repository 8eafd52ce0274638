"""Chat requests, in which each element of `messages` is one message."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

from graticule.core.conversation import Role
from graticule.core.view import NO_MESSAGE, Entry
from graticule.wire.chat.replies import ChatReplies, calls_of
from graticule.wire.chat.thinking import SIGNED, for_open_loop, loop_must_open
from graticule.wire.content import edited, message_of, parts_of, reasoning_tokens
from graticule.wire.dialect import Dialect, role_of
from graticule.wire.document import expect
from graticule.wire.endpoints import AZURE, route_table
from graticule.wire.listing import Part
from graticule.wire.marks import with_marks_moved
from graticule.wire.pieces import Piece
from graticule.wire.profiles import Reminders
from graticule.wire.request import Json, Request

_ROLES = {
    "system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT,
    "tool": Role.TOOL, "function": Role.TOOL,
}  # fmt: skip
_HIDDEN_TEXT = ("name", "refusal", "reasoning_content", "reasoning")


class Chat(Dialect):
    name = "chat"
    routes = route_table(
        {
            f"{AZURE}/chat/completions": "generate",
            "/publishers/(?:mistralai|ai21)/models/(?P<model>[^/:]+):(?:stream)?rawPredict": "generate",
        }
    )
    replies = ChatReplies()
    schema_fields = MappingProxyType({"tools": list, "functions": list, "response_format": dict})

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": parameters},
        }

    def _read(self, value: Json, where: str) -> tuple[Part, ...]:
        role, parts = role_of(value, _ROLES, where), parts_of(value.get("content"), f"{where}.content")
        answers = (
            expect(value.get("tool_call_id"), str, f"{where}.tool_call_id") if value["role"] == "tool" else ""
        )
        hidden = [value[name] for name in _HIDDEN_TEXT if isinstance(value.get(name), str) and value[name]]
        signed = "".join(json.dumps(value[name]) for name in SIGNED if value.get(name))
        message = message_of(
            self._count,
            role,
            parts,
            calls=calls_of(value, where),
            answers=answers if role is Role.TOOL else None,
            unseen=[*hidden, *filter(None, [signed])],
            unseen_tokens=sum(self._count(text) + 1 for text in hidden),
            signed_tokens=reasoning_tokens(self._count, None, signed) if signed else 0,
        )
        return (Part(message),)

    def _completed(self, request: Request, features: set[str]) -> Request:
        request = replace(request, loop_must_open=loop_must_open(request))
        if "functions" in request.fields:
            request = replace(request, takes_tools=False)
        asked = f"{request.options.get('transforms')} {request.options.get('plugins')}"
        if "middle-out" in asked or "context-compression" in asked:
            return replace(
                request, notices=("the client also asks the upstream to trim the prompt, unmarked",)
            )
        return request

    def _arranged(self, request: Request, entries: Sequence[Entry]) -> Sequence[Entry]:
        """System text that has outlived its neighbours goes to the top, where any template takes it."""
        shown = {entry.position for entry in entries}
        if Role.SYSTEM not in [request.history[position].role for position in shown if position >= 0]:
            return entries

        def is_placed(entry: Entry) -> bool:
            position = entry.position
            while position != NO_MESSAGE and request.history[position].role is Role.SYSTEM:
                position -= 1
            return position in shown

        return sorted(entries, key=is_placed)

    def _edited(self, request: Request, value: Json, group: list[Entry], reminders: Reminders) -> list[Json]:
        (entry,) = group
        added, after = self._apart(request.history[entry.position], entry, reminders)
        return [{**value, "content": edited(value.get("content"), entry, added)}, *after]

    def _unsigned(self, value: Json) -> list[Json]:
        return [{key: item for key, item in value.items() if key not in SIGNED}]

    def _finished(
        self, request: Request, entries: Sequence[Entry], pieces: list[Piece]
    ) -> tuple[list[Piece], Json]:
        return for_open_loop(request, with_marks_moved(request, entries, pieces, "text"))
