"""What all dialects do alike: split a request into messages, and put a view of it together again."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from hashlib import sha256
from itertools import groupby
from typing import Any, ClassVar, NamedTuple

from msgspec import Raw

from graticule.core.conversation import Count, Message, Role
from graticule.core.lru import LRU
from graticule.core.view import NO_MESSAGE, Entry
from graticule.wire.content import joined, message_of, parts_of
from graticule.wire.document import Refusal, assemble, decode, encode, expect, items_of
from graticule.wire.listing import Listing, Part, Reader
from graticule.wire.pieces import Piece, Pieces
from graticule.wire.profiles import Reminders
from graticule.wire.replies import Replies
from graticule.wire.request import Json, Request

_REMEMBERED_COUNTS, _WORTH_REMEMBERING = 60_000, 200
_REPLY_FRAMING = 3
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")


class Manner(NamedTuple):
    """How a view is to be rendered."""

    reminders: Reminders = "inline"
    signed_from: int = 0
    """Signed thinking before this position is left out."""


class Rendering(NamedTuple):
    pieces: Pieces
    """In the new body."""
    changes: Json
    """The other fields that had to change."""


class Dialect(ABC):
    name: ClassVar[str]
    path: ClassVar[str]
    """Below /v1."""
    replies: ClassVar[Replies]
    array: ClassVar[str] = "messages"
    system_field: ClassVar[str | None] = None
    system_role: ClassVar[str] = "system"
    schema_fields: ClassVar[Mapping[str, type]]
    """The other fields that a provider renders into the prompt, with their types."""
    required: ClassVar[tuple[str, ...]] = ("model", "messages")

    def __init__(self, count: Count, cached_bytes: int = 40_000_000) -> None:
        self._count = _remembering(count)
        self._reader = Reader(self.array, self._first_reading, cached_bytes)
        self._schemas: LRU[bytes, int] = LRU(1000)
        self._edits: LRU[Hashable, tuple[list[Piece], list[Entry]]] = LRU(cached_bytes // 4)

    def parse(self, body: bytes) -> Request:
        opened = self._reader.open(body)
        fields = opened.fields
        prompt = (self.array, self.system_field, *self.schema_fields)
        options = {name: decode(raw, name, 1) for name, raw in fields.items() if name not in prompt}
        for name in self.required:
            if name not in fields:
                raise Refusal(f"Missing required parameter: '{name}'.", name, "missing_required_parameter")
        expect(options.get("model", ""), str, "model")
        expect(options.get("stream") or False, bool, "stream")

        pieces, listing = self._reader.read(opened, opened.rest or self._items(fields))
        listing = self._grouped(listing)
        (unread, start), messages = self._head(listing.parts), listing.messages()
        head = [*self._system(fields), *messages[unread:start]]
        schemas = sum(
            self._schema_tokens(name, fields[name]) for name in self.schema_fields if name in fields
        )
        limits = (options.get(name) for name in _OUTPUT_LIMITS)
        request = Request(
            dialect=self.name,
            body=body,
            fields=fields,
            options=options,
            pieces=pieces,
            head=head,
            history=messages[start:],
            places=listing.places[start:],
            marked=[place for place in listing.marked if place > listing.places[start - 1] or not start],
            fixed_tokens=_REPLY_FRAMING + schemas + sum(message.tokens for message in head),
            has_sources=listing.has_sources,
            max_output=next((limit for limit in limits if type(limit) is int and limit > 0), None),
        )
        return self._completed(request, listing.features)

    def render(self, request: Request, entries: Sequence[Entry], manner: Manner) -> Rendering:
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
        """The request with other pieces, and perhaps other values for some fields."""
        fields = request.fields | {name: Raw(encode(value)) for name, value in (changes or {}).items()}
        body, start = assemble(fields, self.array, [piece.data for piece in pieces])
        keys, sizes = [piece.key for piece in pieces], [len(piece.data) + 1 for piece in pieces]
        return Pieces.at(body, start, keys, sizes, b",")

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

    def _grouped(self, listing: Listing) -> Listing:
        return listing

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
        if (name := self.system_field) is None or name not in fields:
            return []

        def read() -> tuple[Part, ...]:
            return (
                Part(message_of(self._count, Role.SYSTEM, parts_of(decode(fields[name], name, 1), name))),
            )

        return [self._reader.cached(sha256(b"system" + bytes(fields[name])).digest(), read)[0].message]

    def _schema_tokens(self, name: str, raw: Raw) -> int:
        key = sha256(raw).digest() + name.encode()
        if (tokens := self._schemas.get(key)) is None:
            value = decode(raw, name, 1)
            if value is not None:
                expect(value, self.schema_fields[name], name)
            tokens = self._count(json.dumps(value, separators=(",", ":"))) if value else 0
            self._schemas.put(key, tokens)
        return tokens


def _remembering(count: Count) -> Count:
    """Counting is most of the cost of parsing, so a history that has left the caches is still cheap to read."""
    known: LRU[int, int] = LRU(_REMEMBERED_COUNTS)

    def remembered(text: str) -> int:
        if len(text) < _WORTH_REMEMBERING:
            return count(text)
        if (tokens := known.get(key := hash(text))) is None:
            known.put(key, tokens := count(text))
        return tokens

    return remembered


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
