"""Takes the credentials out of what is about to be stored or logged, and puts them back into the journal's entries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote

from graticule.core.caches import CREDENTIAL_BYTES, LRU, SMALL_ENTRY
from graticule.core.conversation import Message
from graticule.store import credentials
from graticule.store.backends import chunks
from graticule.store.credentials import SHORTEST_RUN, Span

MASK = "[masked]"
_TAG = re.compile(rb"\[masked [0-9a-f]{8}\]")
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)
_FIELD_SIGN = re.compile(rb'"tools"\s*:')
_PLAIN = re.compile(rb"[ !#-\[\]-~]+")
_STRIDE = SHORTEST_RUN // 2
_MESSAGES_AT_ONCE = 32
_PIECE_BYTES = 100

Field = tuple[str, str]
_found: LRU[bytes, frozenset[bytes]] = LRU(CREDENTIAL_BYTES)
_fields: LRU[bytes, frozenset[Field]] = LRU(CREDENTIAL_BYTES // 8)
_indexes: LRU[frozenset[bytes], frozenset[bytes]] = LRU(CREDENTIAL_BYTES)


class _Known(NamedTuple):
    keys: frozenset[bytes]
    """Masked wherever they stand whole, in each spelling."""
    pieces: tuple[frozenset[bytes], ...]
    """Every stretch of `SHORTEST_RUN` bytes of a credential, since a digest may quote only a part of one."""


class Masker:
    """For one request. It knows the keys that came with it, and learns those in its body."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self.keys = tuple(keys)
        self._found, self._fields = frozenset[bytes](), frozenset[Field]()

    def learn(self, messages: Sequence[Message], settings: bytes) -> None:
        """`settings`: the body as JSON, with or without its messages."""
        found, fields = self._found | _in_messages(messages), self._fields | _in_settings(settings)
        if (found, fields) != (self._found, self._fields):
            self._found, self._fields = found, fields
            vars(self).pop("_known", None)
            vars(self).pop("signature", None)

    @cached_property
    def signature(self) -> bytes:
        """The same for any masker that would mask the same."""
        return sha256(ascii((self.keys, sorted(self._found), sorted(self._fields))).encode()).digest()[:16]

    def text(self, text: str, *, tagged: bool = False) -> str:
        data = _encoded(text)
        masked = self._bytes(data, tagged=tagged)
        return text if masked is data else masked.decode(errors="surrogatepass")

    def json(self, data: bytes, *, tagged: bool = False) -> bytes:
        """For JSON, or a part of it that cuts no string. Only the strings that hold a credential change.

        `tagged`: each mask carries a short hash, by which an `Origin` finds what it stands for.
        """
        if not (self._fields or b"\\" in data or self._spans(data)):
            return data
        try:
            texts: list[str] = json.loads(b"[%s]" % b",".join(_STRING.findall(data)))
        except ValueError:
            return self._bytes(data, tagged=tagged)
        # A string may be a secret because of the one before it, which is its name.
        pairs = list(zip(["", *texts], texts, strict=False))
        if self._fields.isdisjoint(pairs) and not self._spans(_encoded('":"'.join(texts))):
            return data
        remaining = iter(pairs)

        def masked(literal: re.Match[bytes]) -> bytes:
            name, text = pair = next(remaining)
            if pair in self._fields:
                changed = _mask_for(_encoded(text), tagged=tagged).decode()
            else:
                gap = data[max(0, literal.start() - 3) : literal.start()]
                is_named = b":" in gap and credentials.is_secret_name(name)
                context = 'secret:"' if is_named else ""
                changed = self.text(context + text, tagged=tagged).removeprefix(context)
            if changed == text:
                return literal[0]
            return json.dumps(changed, ensure_ascii=False).encode(errors="backslashreplace")

        return _STRING.sub(masked, data)

    def reply(self, data: bytes) -> bytes:
        """An upstream may answer with anything, and a Responses reply repeats the request's tools."""
        if _FIELD_SIGN.search(data):
            self.learn((), data)
        return self._bytes(self.json(data), tagged=False)

    @cached_property
    def _known(self) -> _Known:
        named = (value for name, value in self._fields if credentials.is_secret_name(name))
        keys = _spellings((*self.keys, *named))
        return _Known(keys, tuple(filter(None, (_pieces_of(keys), _pieces_of(self._found)))))

    def _bytes(self, data: bytes, *, tagged: bool) -> bytes:
        parts, done = [], 0
        for start, end in self._spans(data):
            parts += [data[done:start], _mask_for(data[start:end], tagged=tagged)]
            done = end
        return b"".join([*parts, data[done:]]) if parts else data

    def _spans(self, data: bytes) -> list[Span]:
        """In order, and apart."""
        text, known = credentials.unescaped(data), self._known
        runs = credentials.runs_in(text)
        spans = list(credentials.recognised(text, runs))
        for key in known.keys:
            if key in data:
                spans += (found.span() for found in re.finditer(re.escape(key), data))
        for pieces in known.pieces:
            spans += _pieces_in(text, runs, pieces)
        merged: list[Span] = []
        for start, end in sorted(spans):
            if merged and start < merged[-1][1]:
                merged[-1] = merged[-1][0], max(end, merged[-1][1])
            else:
                merged.append((start, end))
        return merged


CURRENT: ContextVar[Masker] = ContextVar("masker")
"""That of the request being served. It follows the request into its tasks, its writes and the server's log."""


def current() -> Masker:
    return CURRENT.get(None) or Masker()


def matches(masked: str, text: str) -> bool:
    """Whether the text is this one, with any word in the place of each mask."""
    any_word = rf"(?:{re.escape(MASK)}|\S+)"
    return re.fullmatch(any_word.join(map(re.escape, masked.split(MASK))), text) is not None


class Origin(NamedTuple):
    """A request, as the source of the credentials that the journal's entries for it lack."""

    keys: Sequence[str] = ()
    head: Sequence[Message] = ()
    history: Sequence[Message] = ()

    def restored(self, entry: bytes) -> bytes:
        """What this request does not hold stays masked, so every process gets the same bytes."""
        if not _TAG.search(entry):
            return entry
        held = _spellings(tuple(self.keys)) | _in_messages([*self.head, *self.history])
        # One that JSON would escape has another spelling at each depth of nesting.
        values = {_mask_for(value, tagged=True): value for value in sorted(held) if _PLAIN.fullmatch(value)}
        return _TAG.sub(lambda tag: values.get(tag[0], tag[0]), entry)


@lru_cache(maxsize=256)
def _spellings(keys: tuple[str, ...]) -> frozenset[bytes]:
    """Without a scheme such as `Bearer`, and also as a URL would have them."""
    bare = filter(credentials.is_credible, (word for key in keys for word in key.split()[-1:]))
    return frozenset(each for key in map(_encoded, bare) for each in (key, quote(key, safe="").encode()))


def _mask_for(credential: bytes, *, tagged: bool) -> bytes:
    return f"[masked {sha256(credential).hexdigest()[:8]}]".encode() if tagged else MASK.encode()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _in_messages(messages: Sequence[Message]) -> frozenset[bytes]:
    """Remembered for each message and for each full batch, so that a resent history is not gone through again."""
    found = frozenset[bytes]()
    for batch in chunks(messages, _MESSAGES_AT_ONCE):
        key = b"".join([message.key for message in batch])
        if (values := _found.get(key)) is None:
            values = frozenset[bytes]().union(*map(_in_message, batch))
            if len(batch) == _MESSAGES_AT_ONCE:
                _found.put(key, values, SMALL_ENTRY + len(key) + sum(map(len, values)))
        if values:
            found |= values
    return found


def _in_message(message: Message) -> frozenset[bytes]:
    if (values := _found.get(message.key)) is None:
        text = credentials.unescaped(_encoded(message.readable))
        spans = credentials.recognised(text, credentials.runs_in(text))
        values = frozenset(text[start:end] for start, end in spans)
        _found.put(message.key, values, 2 * SMALL_ENTRY + sum(map(len, values)))
    return values


def _in_settings(data: bytes) -> frozenset[Field]:
    if (fields := _fields.get(key := sha256(data).digest())) is None:
        try:
            fields = frozenset(credentials.in_fields(json.loads(data)))
        except (ValueError, RecursionError):
            fields = frozenset()
        _fields.put(key, fields, 2 * SMALL_ENTRY + sum(SMALL_ENTRY + len(value) for _, value in fields))
    return fields


def _pieces_of(values: frozenset[bytes]) -> frozenset[bytes]:
    if (pieces := _indexes.get(values)) is None:
        # Past the cache's size, a history's further credentials are only recognised whole.
        room, found = CREDENTIAL_BYTES // _PIECE_BYTES // 2, set[bytes]()
        for value in sorted(values, key=lambda value: (len(value), value)):
            if len(found) + len(value) > room:
                break
            found.update(value[n : n + SHORTEST_RUN] for n in range(len(value) - SHORTEST_RUN + 1))
        pieces = frozenset(found)
        _indexes.put(values, pieces, SMALL_ENTRY + _PIECE_BYTES * len(pieces))
    return pieces


def _pieces_in(text: bytes, runs: list[Span], pieces: frozenset[bytes]) -> Iterator[Span]:
    for start, end in runs:
        last = end - SHORTEST_RUN
        if any(text[n : n + SHORTEST_RUN] in pieces for n in (*range(start, last, _STRIDE), last)):
            yield from (
                (n, n + SHORTEST_RUN) for n in range(start, last + 1) if text[n : n + SHORTEST_RUN] in pieces
            )
