"""A Gemini stream, in which each chunk is a reply with the parts that are new."""

from __future__ import annotations

from graticule.wire.gemini.parts import call_of, is_spoken, parts_in
from graticule.wire.replies import GAP, Stream
from graticule.wire.request import Json

_ENVELOPE = ("modelVersion", "responseId", "createTime")


def parts_said(reply: Json) -> list[Json]:
    (candidate,) = reply["candidates"]
    return parts_in(candidate.get("content") or {})


def saying(reply: Json, parts: list[Json]) -> Json:
    return {**reply, "candidates": [{**reply["candidates"][0], "content": {"role": "model", "parts": parts}}]}


class GeminiStream(Stream):
    """From a reply's first call on all parts are held, since they must keep their order."""

    def __init__(self) -> None:
        self._sent: dict[int, Json] = {}
        """The parts that the client has, by their identity."""
        self._spoke = self._resumes = False
        self._begin_round()

    def _begin_round(self) -> None:
        self._reply: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._holding = False

    def feed(self, data: Json) -> list[Json]:
        if not self._reply:
            self._resumes = self._spoke
        self._reply |= data
        if not data.get("candidates"):
            return []
        self._candidate |= data["candidates"][0]
        live = []
        for part in parts_said(data):
            self._parts.append(part)
            self._holding |= call_of(part) is not None
            if not self._holding and part != {"text": ""}:
                live.append(self._outward(part))
        envelope = {key: data[key] for key in _ENVELOPE if key in data}
        return [saying({**envelope, "candidates": [{"index": 0}]}, live)] if live else []

    def _outward(self, part: Json) -> Json:
        self._sent[id(part)] = part
        if not (is_spoken(part) and part["text"]):
            return part
        gap, self._spoke, self._resumes = GAP if self._resumes else "", True, False
        return {**part, "text": gap + part["text"]}

    def take(self, *, done: bool) -> Json | None:
        reply = self._reply
        if self._candidate.get("finishReason"):
            reply = saying({**reply, "candidates": [self._candidate]}, self._parts)
        elif self._parts or not (reply.get("promptFeedback") or {}).get("blockReason"):
            return None
        self._begin_round()
        return reply

    def close(self, reply: Json) -> list[Json]:
        if not reply.get("candidates"):
            return [reply]
        unsent = [self._outward(part) for part in parts_said(reply) if id(part) not in self._sent]
        # An SDK's chat forgets a reply of which one chunk has no parts.
        return [saying(reply, unsent or [{"text": ""}])]
