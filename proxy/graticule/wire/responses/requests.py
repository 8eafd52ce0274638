"""Responses requests. The items that the model produced together, its reasoning among them, are one message."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from msgspec import Raw

from graticule.core.conversation import Message, Role
from graticule.core.marks import TAG, stray_result
from graticule.core.view import NO_MESSAGE, Entry
from graticule.wire.content import edited, is_text, joined, message_of, parts_of, reasoning_tokens
from graticule.wire.deferred import announced, declared
from graticule.wire.dialect import Dialect, Schemas, role_of
from graticule.wire.document import decode, encode, expect, items_of
from graticule.wire.endpoints import AZURE, route_table
from graticule.wire.listing import Part
from graticule.wire.marks import with_marks_moved
from graticule.wire.pieces import Piece
from graticule.wire.profiles import Reminders
from graticule.wire.request import Json, Request
from graticule.wire.responses.items import (
    ADDED_TOOLS,
    COMPACTION,
    TRIGGER,
    Kind,
    call_id_of,
    call_of,
    classified,
    setting_of,
)
from graticule.wire.responses.references import PREVIOUS, REFERENCE, kind_of
from graticule.wire.responses.replies import ResponsesReplies

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT}
_TEXT = "input_text"


class Responses(Dialect):
    name = "responses"
    routes = route_table(
        {
            f"{AZURE}/responses": "generate",
            f"{AZURE}/responses/compact": "compact",
            f"{AZURE}/responses/input_tokens": "count",
        }
    )
    replies = ResponsesReplies()
    array, system_fields, system_role = "input", ("instructions",), "developer"
    schema_fields = MappingProxyType({"tools": list, "text": dict})
    required, needs_model, splits_replies = (), False, True

    def says(self, role: str, text: str) -> Json:
        return {"type": "message", "role": role, "content": parts_of(text, text_type=_TEXT)}

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {
            "type": "function",
            "name": name,
            "description": description,
            "parameters": parameters,
            "strict": False,
        }

    def extent(self, request: Request, position: int, known: Sequence[Piece]) -> tuple[int, int]:
        """Besides the model's own items a reply holds the provider's, such as the output of a hosted shell."""
        history, names = request.history, {name for piece in known for name in _names(piece)}

        def belongs(other: int) -> bool:
            if history[other].role is Role.ASSISTANT:
                return other > position
            return history[other].role is not Role.USER and not names.isdisjoint(
                _names(request.span(other)[0])
            )

        first = last = position
        while first > 0 and belongs(first - 1):
            first -= 1
        while last + 1 < len(history) and belongs(last + 1):
            last += 1
        return request.places[first], request.places[last] + len(request.span(last))

    def _items(self, fields: dict[str, Raw]) -> list[Raw]:
        raw = fields.get("input", Raw(b"null"))
        if bytes(memoryview(raw)[:1]) not in (b'"', b"n"):
            return items_of(raw, "input")
        text = decode(raw, "input", 1)
        return [] if text is None else [Raw(encode({"role": "user", "content": text}))]

    def _tools(self, tools: list[Any]) -> Schemas:
        """The item that loads a deferred tool holds its definition, and is counted with it."""
        return super()._tools(list(map(announced, tools)))

    def _read(self, value: Json, where: str) -> tuple[Part, ...]:
        name, count = expect(kind_of(value), str, f"{where}.type"), self._count
        match kind := classified(name, value):
            case Kind.MESSAGE:
                role = role_of(value, _ROLES, where)
                part = Part(message_of(count, role, parts_of(value.get("content"), f"{where}.content")))
            case Kind.REASONING:
                part = Part(self._reasoning(value, where))
            case Kind.CALL:
                calls, ids = list(filter(None, [call_of(value, where)])), (call_id_of(value),)
                message = message_of(count, Role.ASSISTANT, [], calls=calls)
                part = Part(message, detaches=ids) if value.get("async") else Part(message, opens=ids)
            case Kind.WORK:
                ids = (call_id_of(value) or str(value.get("id")),)
                part = Part(
                    message_of(count, Role.ASSISTANT, [value], loads=_loads(value)),
                    opens=ids if name in ("program", "mcp_approval_request") else (),
                    closes=ids if name == "program_output" else (),
                )
            case Kind.RESULT | Kind.SEALED_RESULT:
                # What has been approved is still to be run.
                closes = () if value.get("approve") else (call_id_of(value),)
                part = Part(self._output(value, where, sealed=kind is Kind.SEALED_RESULT), closes=closes)
            case Kind.REPORT:
                parts, route = parts_of(value.get("content"), f"{where}.content"), _route(value)
                sealed = any("encrypted_content" in part for part in parts)
                part = Part(
                    message_of(
                        count, Role.TOOL, parts, unseen=route, unseen_tokens=count(route), sealed=sealed
                    )
                )
            case _:
                if is_text(value):
                    expect(value.get("text"), str, f"{where}.text")
                sets = setting_of(value) if kind is Kind.SETTING else ""
                message = message_of(count, Role.SYSTEM, [value], passing=kind is Kind.PASSING, sets=sets)
                part = Part(message, feature=name)
        return (part,)

    def _reasoning(self, value: Json, where: str) -> Message:
        texts = [
            part for key in ("summary", "content") for part in parts_of(value.get(key), f"{where}.{key}")
        ]
        text, sealed = "\n".join(str(part.get("text")) for part in texts), value.get("encrypted_content")
        unseen, tokens = [value.get("id"), text, sealed], reasoning_tokens(self._count, text, sealed)
        return message_of(self._count, Role.ASSISTANT, [], unseen=unseen, unseen_tokens=tokens)

    def _output(self, value: Json, where: str, *, sealed: bool) -> Message:
        output, call_id = value.get("output"), call_id_of(value) or None
        if value["type"] == "shell_call_output" and isinstance(output, list):
            streams = (
                run.get(key) for run in output if isinstance(run, dict) for key in ("stdout", "stderr")
            )
            output = "\n".join(str(stream) for stream in streams if stream)
        if sealed or not isinstance(output, str | list):
            return message_of(
                self._count, Role.TOOL, [value], answers=call_id, sealed=True, loads=_loads(value)
            )
        # An MCP call repeats what was asked.
        asked = value.get("arguments")
        return message_of(
            self._count,
            Role.TOOL,
            parts_of(output, f"{where}.output"),
            answers=call_id,
            unseen=asked,
            unseen_tokens=self.size(asked),
            failed=value.get("status") == "failed",
        )

    def _completed(self, request: Request, features: set[str]) -> Request:
        options = request.options
        held = next((name for name in ("conversation", PREVIOUS) if options.get(name)), "")
        return replace(
            request,
            history=_with_own_loads(request) if ADDED_TOOLS in features else request.history,
            on_server=held or (REFERENCE if REFERENCE in features else ""),
            compacts=TRIGGER in features,
            notices=(
                ("the client also asks the upstream to trim the prompt, unmarked",)
                if options.get("truncation") == "auto"
                else ()
            ),
        )

    def _arranged(self, request: Request, entries: Sequence[Entry]) -> Sequence[Entry]:
        """The provider may skip all that stands before its own summary, so the digest and notes go behind that."""
        topics = [request.history[entry.position].sets if entry.position >= 0 else "" for entry in entries]
        if COMPACTION not in topics:
            return entries
        end = len(topics) - topics[::-1].index(COMPACTION)
        before = entries[:end]
        if not (added := joined(*(text for entry in before for text in (entry.suffix, entry.reminder)))):
            return entries
        bare = [entry._replace(suffix="", reminder="") for entry in before if entry.position != NO_MESSAGE]
        return [*bare, Entry(NO_MESSAGE, 0, "", added), *entries[end:]]

    def _edited(self, request: Request, value: Json, group: list[Entry], reminders: Reminders) -> list[Json]:
        (entry,) = group
        message = request.history[entry.position]
        added, after = self._apart(message, entry, reminders)
        if entry.stray:
            output = value.get("output") if message.attachments and not message.sealed else None
            quoted = entry._replace(
                text=stray_result(message, entry.text),
                attachments=len(message.attachments[: entry.attachments]),
            )
            content = edited(output if isinstance(output, list) else [], quoted, added, _TEXT)
            return [{"type": "message", "role": "user", "content": content}, *after]
        if entry.text is None and not added:
            return [value, *after]
        if classified(str(kind_of(value)), value) in (Kind.MESSAGE, Kind.REPORT):
            return [{**value, "content": edited(value.get("content"), entry, added, _TEXT)}, *after]
        output = value["output"]
        if value["type"] == "shell_call_output" and isinstance(output, list):
            # The last command's outcome stands for all, as the text of all now stands in its place.
            last = output[-1] if output and isinstance(output[-1], dict) else {}
            output = [{**last, "stdout": edited(message.text, entry, added), "stderr": ""}]
        else:
            output = edited(output, entry, added, _TEXT)
        return [{**value, "output": output}, *after]

    def _finished(
        self, request: Request, entries: Sequence[Entry], pieces: list[Piece]
    ) -> tuple[list[Piece], Json]:
        return with_marks_moved(request, entries, pieces, _TEXT), {}


def _loads(item: Json) -> list[str]:
    return list(declared(item.get("tools"))) if item.get("type") == "tool_search_output" else []


def _with_own_loads(request: Request) -> list[Message]:
    """Tools that the proxy added after its own answer may leave with it, since they can be loaded again."""
    history, answered = list(request.history), False
    for position, message in enumerate(history):
        if message.role is Role.TOOL:
            answered |= message.text.startswith(f"[{TAG}: ")
        elif not (answered and message.role is Role.SYSTEM):
            answered = False
        elif (item := request.span(position)[0].value()).get("type") == ADDED_TOOLS:
            history[position] = replace(message, passing=True, loads=tuple(declared(item.get("tools"))))
    return history


def _names(piece: Piece) -> list[str]:
    """Some clients strip an item's `id`."""
    item = piece.value()
    return [f"{item.get('type')} {item[key]}" for key in ("id", "call_id") if item.get(key)]


def _route(report: Json) -> str:
    return f"from {report.get('author')} to {report.get('recipient')}"
