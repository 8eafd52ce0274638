"""The model under test, behind a file of its answers, so that no request is paid for twice."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from typing import Annotated, Any, Protocol
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

from graticule import tokens
from graticule.wire.chat import Chat
from graticule.wire.complaints import Overflow, complaint_in
from graticule.wire.request import Json

_PAUSES = (1, 4, 15)
_LONGEST_PAUSE = 60
_LIMITS = ("max_tokens", "max_completion_tokens")
_TRANSIENT = (408, 429, 500, 502, 503, 504, 529)


class UpstreamError(Exception):
    """The upstream gave no answer. The message is for the user, and holds no key."""


class Answer(msgspec.Struct, frozen=True):
    message: Json
    cut_short: bool = False
    overflowed: bool = False
    """The prompt did not fit the model's window, so the message is empty."""


class Model(Protocol):
    def __call__(self, body: Json, stand_in: str = "") -> Answer:
        """`stand_in` is the text that a rehearsal goes on with, having no real answer."""


class _Choice(msgspec.Struct):
    message: Json
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


@dataclass(frozen=True)
class Endpoint:
    url: str
    fields: dict[str, Any]
    """What each request holds besides its prompt."""
    timeout: float
    key: str | None = field(default=None, repr=False)

    def request(self, body: Json) -> bytes:
        """A body's `max_tokens` only raises whichever limit the fields have, since providers name it differently."""
        own, least = dict(body), body.get("max_tokens", 0)
        own.pop("max_tokens", None)
        limits = {
            name: max(least, self.fields[name]) for name in _LIMITS if type(self.fields.get(name)) is int
        }
        return json.dumps({**self.fields, **limits, **own}).encode()

    def name_of(self, body: Json) -> str:
        return sha256(self.url.encode() + self.request(body)).hexdigest()

    def answer(self, body: Json) -> Answer:
        pauses = iter(_PAUSES)
        while True:
            status, retry_after, data = self._post(body)
            if status == 200:
                return self._parsed(data)
            if isinstance(complaint_in(data), Overflow):
                return Answer({}, overflowed=True)
            if status not in _TRANSIENT or (pause := next(pauses, None)) is None:
                raise UpstreamError(f"{self.url} answered {status}: {self._quoted(data)}")
            time.sleep(min(_LONGEST_PAUSE, int(retry_after) if retry_after.isdecimal() else pause))

    def _post(self, body: Json) -> tuple[int, str, bytes]:
        headers = {"content-type": "application/json", "user-agent": "graticule"}
        request = Request(f"{self.url}/chat/completions", self.request(body), headers)
        if self.key:
            request.add_unredirected_header("authorization", f"Bearer {self.key}")
        try:
            try:
                response = urlopen(request, timeout=self.timeout)
            except HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.headers.get("retry-after", ""), response.read()
        except (OSError, HTTPException) as error:
            raise UpstreamError(f"no answer from {self.url}: {getattr(error, 'reason', error)}") from None

    def _parsed(self, data: bytes) -> Answer:
        try:
            choice = msgspec.json.decode(data, type=_Completion).choices[0]
        except msgspec.DecodeError:
            raise UpstreamError(f"{self.url} sent no chat completion: {self._quoted(data)}") from None
        return Answer({**choice.message, "role": "assistant"}, cut_short=choice.finish_reason == "length")

    def _quoted(self, data: bytes) -> str:
        """Some providers repeat the key that they refuse."""
        text = data.decode(errors="replace")
        return " ".join((text.replace(self.key, "[key]") if self.key else text).split())[:300]


class Answers:
    """Asks the endpoint only what the file does not hold, and writes each answer down as it comes."""

    def __init__(self, endpoint: Endpoint, path: Path) -> None:
        self.endpoint, self.known, self._path = endpoint, dict[str, Answer](), path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            for line in file:
                with suppress(msgspec.DecodeError):
                    name, answer = msgspec.json.decode(line, type=tuple[str, Answer])
                    self.known[name] = answer

    def __call__(self, body: Json, stand_in: str = "") -> Answer:
        name = self.endpoint.name_of(body)
        if name not in self.known:
            self.known[name] = answer = self.endpoint.answer(body)
            # An overflow costs nothing, and the server may have a larger window next time.
            if not answer.overflowed:
                with self._path.open("ab") as file:
                    # The break comes first, in case a crash left half a line.
                    file.write(b"\n" + msgspec.json.encode((name, answer)))
        return self.known[name]


class Rehearsal:
    """Stands in for the model, to count what a run would send."""

    def __init__(self, answers: Answers) -> None:
        self._answers, self._chat = answers, Chat(tokens.count)
        self.unanswered: dict[str, int] = {}
        """The prompt tokens of each distinct request."""
        self.answered: set[str] = set()

    def __call__(self, body: Json, stand_in: str = "") -> Answer:
        name = self._answers.endpoint.name_of(body)
        if known := self._answers.known.get(name):
            self.answered.add(name)
            return known
        self.unanswered[name] = self._chat.parse(self._answers.endpoint.request(body)).tokens
        return Answer({"role": "assistant", "content": stand_in})
