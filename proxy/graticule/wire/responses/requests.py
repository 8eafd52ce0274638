"""Responses requests. The items that the model produced together, its reasoning among them, are one message."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import groupby
from types import MappingProxyType

from msgspec import Raw

from graticule.core.conversation import Message, Role
from graticule.core.marks import stray_result
from graticule.core.view import Entry
from graticule.wire.content import edited, message_of, parts_of, reasoning_tokens
from graticule.wire.dialect import Dialect, role_of
from graticule.wire.document import decode, encode, expect, items_of
from graticule.wire.listing import Listing, Part
from graticule.wire.marks import with_marks_moved
from graticule.wire.pieces import Piece
from graticule.wire.profiles import Reminders
from graticule.wire.request import Json, Request
from graticule.wire.responses.replies import ResponsesReplies, call_of

_ROLES = {"system": Role.SYSTEM, "developer": Role.SYSTEM, "user": Role.USER, "assistant": Role.ASSISTANT}
_TEXT = "input_text"
_BY_THE_MODEL = ("_call", "_output", "program", "mcp_list_tools", "mcp_approval_request")
_PASSING = ("compaction_trigger", "current_time_reminder")
_REFERENCE, _TRIGGER = "item_reference", "compaction_trigger"


class Responses(Dialect):
    name, path = "responses", "/responses"
    replies = ResponsesReplies()
    array, system_field, system_role = "input", "instructions", "developer"
    schema_fields = MappingProxyType({"tools": list, "text": dict})
    required = ()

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

    def _items(self, fields: dict[str, Raw]) -> list[Raw]:
        raw = fields.get("input", Raw(b"null"))
        if bytes(memoryview(raw)[:1]) not in (b'"', b"n"):
            return items_of(raw, "input")
        text = decode(raw, "input", 1)
        return [] if text is None else [Raw(encode({"role": "user", "content": text}))]

    def _read(self, value: Json, where: str) -> tuple[Part, ...]:
        kind = value.get("type") or (_REFERENCE if "id" in value and "role" not in value else "message")
        count, call_id = self._count, value.get("call_id") or value.get("approval_request_id")
        if expect(kind, str, f"{where}.type") == "message":
            role = role_of(value, _ROLES, where)
            return (Part(message_of(count, role, parts_of(value.get("content"), f"{where}.content"))),)
        if kind == "reasoning":
            texts = [
                part for key in ("summary", "content") for part in parts_of(value.get(key), f"{where}.{key}")
            ]
            text, sealed = "\n".join(str(part.get("text")) for part in texts), value.get("encrypted_content")
            unseen, tokens = [value.get("id"), text, sealed], reasoning_tokens(count, text, sealed)
            return (Part(message_of(count, Role.ASSISTANT, [], unseen=unseen, unseen_tokens=tokens)),)
        if call := call_of(value, where):
            return (Part(message_of(count, Role.ASSISTANT, [], calls=[call]), opens=(call.id,)),)
        if call_id and kind.endswith(("_output", "_response")) and kind != "program_output":
            return (Part(self._output(value, str(call_id), where), closes=(str(call_id),)),)
        # An item of an unknown type may be a setting or a summary, so it stays as system text does.
        role = Role.ASSISTANT if kind.endswith(_BY_THE_MODEL) else Role.SYSTEM
        ids = (str(call_id or value.get("id")),)
        return (
            Part(
                message_of(count, role, [value], passing=kind in _PASSING),
                opens=ids * (kind in ("program", "mcp_approval_request")),
                closes=ids * (kind == "program_output"),
                feature=kind,
            ),
        )

    def _output(self, value: Json, call_id: str, where: str) -> Message:
        output = value.get("output")
        if value["type"] == "shell_call_output" and isinstance(output, list):
            streams = (
                run.get(key) for run in output if isinstance(run, dict) for key in ("stdout", "stderr")
            )
            output = "\n".join(str(stream) for stream in streams if stream)
        if not isinstance(output, str | list) or value["type"] == "clock_call_output":
            return message_of(self._count, Role.TOOL, [value], answers=call_id, sealed=True)
        parts = parts_of(output, f"{where}.output")
        return message_of(
            self._count, Role.TOOL, parts, answers=call_id, failed=value.get("status") == "failed"
        )

    def _grouped(self, listing: Listing) -> Listing:
        grouped = replace(listing, parts=[], places=[])
        runs = groupby(
            zip(listing.parts, listing.places, strict=True),
            lambda pair: pair[0].message.role is Role.ASSISTANT,
        )
        for by_the_model, run in runs:
            parts, places = zip(*run, strict=True)
            if by_the_model and len(parts) > 1:
                key = sha256(b"".join([part.message.key for part in parts])).digest()
                parts, places = self._reader.cached(key, partial(_joined, key, parts)), places[:1]
            grouped.parts += parts
            grouped.places += places
        return grouped

    def _completed(self, request: Request, features: set[str]) -> Request:
        options = request.options
        held = options.get("previous_response_id") or options.get("conversation") or _REFERENCE in features
        return replace(
            request,
            on_server=bool(held),
            compacts=_TRIGGER in features,
            notices=("the client also asks the upstream to trim the prompt, unmarked",)
            * (options.get("truncation") == "auto"),
        )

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
        if message.role is Role.USER:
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


def _joined(key: bytes, parts: Sequence[Part]) -> tuple[Part, ...]:
    messages = [part.message for part in parts]
    message = Message(
        key=key,
        role=Role.ASSISTANT,
        text="\n".join(message.text for message in messages if message.text),
        tokens=sum(message.tokens for message in messages),
        text_tokens=sum(message.text_tokens for message in messages),
        calls=tuple(call for message in messages for call in message.calls),
    )
    opens = tuple(name for part in parts for name in part.opens)
    return (Part(message, opens, tuple(name for part in parts for name in part.closes)),)
