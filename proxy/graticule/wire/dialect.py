"""What all dialects do alike: split a request into messages, and put a view of it together again."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

from msgspec import Raw

from graticule.core.caches import COUNT_BYTES, LRU, PARSED_BYTES, SMALL_ENTRY
from graticule.core.conversation import Count, Message, Role
from graticule.core.view import NO_MESSAGE, Entry
from graticule.wire.content import joined, message_of, parts_of
from graticule.wire.deferred import with_schemas
from graticule.wire.document import Refusal, assemble, decode, encode, expect, items_of
from graticule.wire.endpoints import Endpoint, RouteTable
from graticule.wire.listing import Part, Reader
from graticule.wire.pieces import Piece, Pieces
from graticule.wire.profiles import Reminders
from graticule.wire.replies import Replies
from graticule.wire.request import Json, Request

_WORTH_REMEMBERING = 200
_REPLY_FRAMING = 3
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


class RenderOptions(NamedTuple):
    """How a view is to be rendered."""

    reminders: Reminders = "inline"
    signed_from: int = 0
    """Signed thinking before this position is left out."""


class Rendering(NamedTuple):
    pieces: Pieces
    """In the new body."""
    changes: Json
    """The other fields that had to change."""


class Schemas(NamedTuple):
    """What a field such as `tools` adds to the prompt."""

    tokens: int
    deferred: Mapping[str, int]
    """By name, what each tool adds wherever a message refers to it."""


class Dialect(ABC):
    name: ClassVar[str]
    routes: ClassVar[RouteTable]
    default_url: ClassVar[str] = "https://api.openai.com/v1"
    default_version: ClassVar[str] = ""
    """For a provider whose clients choose the version: what stands in a path that names none."""
    signs: ClassVar[tuple[str, ...]] = ()
    """The headers by which its clients are known on any other route."""
    replies: ClassVar[Replies]
    array: ClassVar[str] = "messages"
    system_fields: ClassVar[tuple[str, ...]] = ()
    system_role: ClassVar[str] = "system"
    schema_fields: ClassVar[Mapping[str, type]]
    """The other fields that a provider renders into the prompt, with their types."""
    required: ClassVar[tuple[str, ...]] = ("messages",)
    needs_model: ClassVar[bool] = True
    splits_replies: ClassVar[bool] = False
    """Whether one reply may take several pieces of a history."""

    def __init__(self, count: Count, cached_bytes: int = PARSED_BYTES) -> None:
        self._count = _remembering(count)
        self._reader = Reader(self.array, self._first_reading, cached_bytes)
        self._schemas: LRU[bytes, Schemas] = LRU(cached_bytes // 20)
        self._edits: LRU[Hashable, tuple[list[Piece], list[Entry]]] = LRU(cached_bytes // 4)

    @classmethod
    def endpoint(cls, path: str, query: str) -> Endpoint | None:
        for end, action in cls.routes.items():
            if found := end.search(path):
                implied: Json = {name: value for name, value in found.groupdict().items() if value}
                if action == "stream":
                    implied["stream"] = True
                return Endpoint(cls.name, action, implied, path[: found.start()]) if action else None
        return None

    @classmethod
    def credentials(cls, key: str, url: str) -> dict[str, str]:
        """The headers that take a key to this URL. To Azure, a bearer token is one of Entra's."""
        is_azure = "/openai/deployments/" in url or "api-version=" in url
        return {"api-key": key} if is_azure else {"authorization": f"Bearer {key}"}

    def parse(self, body: bytes, implied: Json | None = None) -> Request:
        opened = self._reader.open(body)
        fields = opened.fields
        prompt = (self.array, *self.system_fields, *self.schema_fields)
        options = {name: decode(raw, name, 1) for name, raw in fields.items() if name not in prompt}
        options |= implied or {}
        for name in self.required:
            if name not in fields:
                raise Refusal(f"Missing required parameter: '{name}'.", name, "missing_required_parameter")
        expect(options.get("model", ""), str, "model")
        expect(options.get("stream") or False, bool, "stream")

        pieces, listing = self._reader.read(opened, opened.rest or self._items(fields))
        if self.splits_replies:
            listing = self._reader.grouped(listing)
        (unread, start), messages = self._head(listing.parts), listing.messages()
        schemas = [self._schemas_in(name, fields[name]) for name in self.schema_fields if name in fields]
        for deferred in (schema.deferred for schema in schemas if schema.deferred):
            messages = [with_schemas(message, deferred) if message.loads else message for message in messages]
        head = [*self._system(fields), *messages[unread:start]]
        limits = (options.get(name) for name in _OUTPUT_LIMITS)
        request = Request(
            dialect=self.name,
            body=body,
            fields=fields,
            options=options,
            implied=implied or {},
            unreadable=_unreadable(options),
            pieces=pieces,
            head=head,
            history=messages[start:],
            places=listing.places[start:],
            marked=[place for place in listing.marked if place > listing.places[start - 1] or not start],
            fixed_tokens=_REPLY_FRAMING + sum(s.tokens for s in schemas) + sum(m.tokens for m in head),
            has_sources=listing.has_sources,
            max_output=next((limit for limit in limits if type(limit) is int and limit > 0), None),
        )
        return self._completed(request, listing.features)

    def render(self, request: Request, entries: Sequence[Entry], manner: RenderOptions) -> Rendering:
        """The request as this view has it. Whatever the view leaves alone keeps the client's bytes."""
        own, pieces = request.pieces, request.pieces[: request.places[0]]
        for place, stop, group in _runs(request, self._arranged(request, entries), manner.signed_from):
            if not group:
                pieces += own[place:stop]
            elif place == NO_MESSAGE:
                pieces.append(Piece.of(self.says("user", joined(group[0].suffix, group[0].reminder))))
            elif _loses_thinking(request, group[0], manner.signed_from):
                pieces += map(Piece.of, self._unsigned(own[place].value()))
            else:
                pieces += self._rebuilt_piece(request, place, group, manner.reminders)
        pieces, changes = self._finished(request, entries, pieces)
        return Rendering(self.rebuilt(request, pieces, changes), changes)

    def rebuilt(self, request: Request, pieces: Sequence[Piece], changes: Json | None = None) -> Pieces:
        """The request with other pieces, and perhaps other values for some fields. None removes one."""
        fields = dict(request.fields)
        for name, value in (changes or {}).items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = Raw(encode(value))
        body, start = assemble(fields, self.array, [piece.data for piece in pieces])
        keys, sizes = [piece.key for piece in pieces], [len(piece.data) + 1 for piece in pieces]
        return Pieces.at(body, start, keys, sizes, b",")

    def reparsed(self, request: Request, pieces: Sequence[Piece], changes: Json | None = None) -> Request:
        parsed = self.parse(self.rebuilt(request, pieces, changes).source, request.implied)
        return replace(parsed, compacts=True) if request.compacts else parsed

    def prompt_to_count(self, body: bytes) -> bytes:
        """From the body of a request for a count of tokens, one that `parse` reads."""
        return body

    def count_body(self, original: bytes, rewritten: bytes) -> bytes:
        """The way back, for a prompt that was rewritten."""
        return rewritten

    def with_tool(self, tools: list[Any], name: str, description: str, parameters: Json) -> list[Any]:
        return [*tools, self.tool(name, description, parameters)]

    def for_next_round(self, request: Request) -> Json:
        """The fields that must change when the proxy answers a reply and asks again."""
        return {}

    def says(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def wants_json(self, request: Request) -> bool:
        """Whether the client will parse all the text of the reply as one value."""
        for name in self.schema_fields:
            if self.schema_fields[name] is dict and name in request.fields:
                setting = decode(request.fields[name], name, 1) or {}
                form = setting.get("format", setting)
                if isinstance(form, dict) and str(form.get("type")).startswith("json"):
                    return True
        return bool(request.options.get("output_format"))

    def extent(self, request: Request, position: int, known: Sequence[Piece]) -> tuple[int, int]:
        """The pieces that hold the reply with this message. `known` has the reply as the provider gave it."""
        return request.places[position], request.places[position] + len(request.span(position))

    def adjoined(self, spliced: Piece, following: list[Piece]) -> list[Piece]:
        """The last piece of an inner round, and the client's next one if there is any."""
        return [spliced, *following]

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json: ...

    @abstractmethod
    def _read(self, value: Json, where: str) -> tuple[Part, ...]: ...

    @abstractmethod
    def _edited(self, request: Request, value: Json, group: list[Entry], reminders: Reminders) -> list[Json]:
        """What stands for one piece, given the entries of the messages in it."""

    @abstractmethod
    def _completed(self, request: Request, features: set[str]) -> Request:
        """With what only the dialect can tell of it."""

    def _items(self, fields: dict[str, Raw]) -> list[Raw]:
        if not (items := items_of(fields[self.array], self.array)):
            raise Refusal(f"'{self.array}' must hold at least one message.", self.array, "empty_array")
        return items

    def _head(self, parts: Sequence[Part]) -> tuple[int, int]:
        """Where the model begins to read, and where the history begins."""
        return 0, next(
            (i for i, part in enumerate(parts) if part.message.role is not Role.SYSTEM), len(parts)
        )

    def _arranged(self, request: Request, entries: Sequence[Entry]) -> Sequence[Entry]:
        return entries

    def _unsigned(self, value: Json) -> list[Json]:
        return [value]

    def _finished(
        self, request: Request, entries: Sequence[Entry], pieces: list[Piece]
    ) -> tuple[list[Piece], Json]:
        """The last mends, to the pieces and to other fields."""
        return pieces, {}

    def _apart(self, message: Message, entry: Entry, reminders: Reminders) -> tuple[str, list[Json]]:
        """The added text that goes into a message, and the messages that the rest makes after it."""
        inside, after = [entry.suffix, entry.reminder], []
        if entry.reminder and (reminders == "system" or (reminders == "user" and message.role is Role.TOOL)):
            after.append(self.says(self.system_role if reminders == "system" else "user", inside.pop()))
        if message.sealed and any(inside):
            return "", [self.says("user", joined(*inside)), *after]
        return joined(*inside), after

    def _rebuilt_piece(
        self, request: Request, place: int, group: list[Entry], reminders: Reminders
    ) -> list[Piece]:
        """Kept, since the digest and each extract are sent again on every turn until the next collection.

        An entry's identity stands for all the history up to it. The cache holds it, so that none is reused.
        """
        key = request.pieces.keys[place], reminders, *map(id, group)
        if (kept := self._edits.get(key)) is None:
            pieces = list(
                map(Piece.of, self._edited(request, request.pieces[place].value(), group, reminders))
            )
            self._edits.put(key, kept := (pieces, group), sum(500 + 2 * len(piece.data) for piece in pieces))
        return kept[0]

    def _first_reading(self, piece: Piece, index: int) -> tuple[Part, ...]:
        where = f"{self.array}[{index}]"
        return self._read(expect(decode(piece.data, where, 2), dict, where), where)

    def _system(self, fields: dict[str, Raw]) -> list[Message]:
        if (name := next((name for name in self.system_fields if name in fields), None)) is None:
            return []

        def read() -> tuple[Part, ...]:
            parts = self._system_parts(decode(fields[name], name, 1), name)
            return (Part(message_of(self._count, Role.SYSTEM, parts)),)

        return [self._reader.cached(sha256(b"system" + bytes(fields[name])).digest(), read)[0].message]

    def _system_parts(self, value: Any, name: str) -> list[Json]:
        return parts_of(value, name)

    def _schemas_in(self, name: str, raw: Raw) -> Schemas:
        key = sha256(raw).digest() + name.encode()
        if (schemas := self._schemas.get(key)) is None:
            value = decode(raw, name, 1)
            if value is not None:
                expect(value, self.schema_fields[name], name)
            schemas = self._tools(value) if name == "tools" and value else Schemas(self.size(value), {})
            self._schemas.put(key, schemas, SMALL_ENTRY * (1 + len(schemas.deferred)))
        return schemas

    def _tools(self, tools: list[Any]) -> Schemas:
        return Schemas(self.size(tools), {})

    def size(self, value: Any) -> int:
        return self._count(json.dumps(value, separators=(",", ":"))) if value else 0


def _remembering(count: Count) -> Count:
    """Counting is most of the cost of parsing, so a history that has left the caches is still cheap to read."""
    known: LRU[int, int] = LRU(COUNT_BYTES)

    def remembered(text: str) -> int:
        if len(text) < _WORTH_REMEMBERING:
            return count(text)
        if (tokens := known.get(key := hash(text))) is None:
            known.put(key, tokens := count(text))
        return tokens

    return remembered


def _unreadable(options: Json) -> str:
    if options.get("background"):
        return "background"
    return "" if options.get("n") in (None, 1) else "n"


def role_of(value: Json, roles: Mapping[str, Role], where: str) -> Role:
    role: Any = expect(value.get("role"), str, f"{where}.role")
    if role not in roles:
        raise Refusal(f"'{where}.role' must be one of {', '.join(roles)}.", f"{where}.role", "invalid_value")
    return roles[role]


def _runs(request: Request, entries: Sequence[Entry], signed_from: int) -> list[tuple[int, int, list[Entry]]]:
    """Stretches of pieces that go as they came, and single pieces with the entries to rebuild them from."""
    places, runs = request.places, list[tuple[int, int, list[Entry]]]()
    for place, entries_in_it in groupby(
        entries, lambda e: NO_MESSAGE if e[0] == NO_MESSAGE else places[e[0]]
    ):
        group = list(entries_in_it)
        first, after = group[0].position, group[-1].position + 1
        stop = places[after] if after < len(places) else len(request.pieces)
        is_all = stop > place and after - first == len(group) and (first <= 0 or places[first - 1] < place)
        is_as_it_came = is_all and all([entry.untouched for entry in group])  # noqa: C419 (a list is faster)
        if not is_as_it_came or (first < signed_from and _loses_thinking(request, group[0], signed_from)):
            runs.append((place, stop, group))
        elif runs and not runs[-1][2] and runs[-1][1] == place:
            runs[-1] = runs[-1][0], stop, []
        else:
            runs.append((place, stop, []))
    return runs


def _loses_thinking(request: Request, entry: Entry, signed_from: int) -> bool:
    return entry.position < signed_from and bool(request.history[entry.position].signed_tokens)
