"""Gemini replies, whole."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from graticule.core.conversation import Call
from graticule.wire.document import Refusal, encode
from graticule.wire.gemini.parts import CALL, RESULT, SIGNATURE, call_of, is_spoken
from graticule.wire.gemini.signatures import signed
from graticule.wire.gemini.stream import GeminiStream, parts_said, saying
from graticule.wire.replies import GAP, OVERFLOW, Replies, Stream, Turn, Usage, number
from graticule.wire.request import Json
from graticule.wire.sse import event

_STATUSES = {
    401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED",
}  # fmt: skip


class GeminiReplies(Replies):
    last_event, keep_alive = b'"finishReason"', b"\n\n"
    """The Python SDK would take a comment for the beginning of an error."""
    usage_key, usage_sign = "usageMetadata", b'TokenCount"'
    prompt_keys, count_key = ("promptTokenCount", "totalTokenCount"), "totalTokens"

    def error(self, problem: Refusal) -> Json:
        status = _STATUSES.get(problem.status, "INVALID_ARGUMENT" if problem.status < 500 else "INTERNAL")
        return {"error": {"code": problem.status, "message": problem.message, "status": status}}

    def encode(self, events: Sequence[Json]) -> bytes:
        """An error goes bare, as Google sends it. The JavaScript SDK would overlook one in an event."""
        return b"".join([encode(data) if "error" in data else event(data) for data in events])

    def overflow(self, tokens: int, limit: int) -> Refusal:
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit})."
        return Refusal(message, "contents", OVERFLOW)

    def usage(self, reported: Json) -> Usage | None:
        usage = Usage(
            number(reported, "promptTokenCount"),
            number(reported, "candidatesTokenCount") + number(reported, "thoughtsTokenCount"),
            number(reported, "cachedContentTokenCount"),
        )
        return usage if "promptTokenCount" in reported else None

    def stream(self, options: Json) -> Stream:
        return GeminiStream()

    def turn(self, reply: Json) -> Turn:
        if not reply.get("candidates") and reply["promptFeedback"]:
            return Turn("", (), [], paused=True)
        parts = _merged(parts_said(reply))
        return Turn(
            text="".join(part["text"] for part in parts if is_spoken(part)),
            calls=tuple(filter(None, map(call_of, parts))),
            items=[{"role": "model", "parts": parts}] if parts else [],
            partial=reply["candidates"][0].get("finishReason") == "CONTINUATION",
        )

    def plain(self, name: str, model: str, text: str, usage: Usage) -> Json:
        content = {"role": "model", "parts": [{"text": text}]}
        return {
            "candidates": [{"content": content, "finishReason": "STOP", "index": 0}],
            "usageMetadata": {
                "promptTokenCount": usage.prompt,
                "candidatesTokenCount": usage.completion,
                "totalTokenCount": usage.prompt + usage.completion,
            },
            "modelVersion": model,
            "responseId": name,
        }

    def amended(
        self, reply: Json, *, without: Collection[Call] = (), adding: str = "", mute: bool = False
    ) -> Json:
        said = parts_said(reply)
        parts = [part for part in said if call_of(part) not in without and not (mute and is_spoken(part))]
        # Only a step's first call is signed, and that may be the one that went.
        if signature := next((part.get(SIGNATURE) for part in said if CALL in part), None):
            parts = signed(parts, signature)
        gap = GAP if any(is_spoken(part) and part["text"] for part in parts) else ""
        return saying(reply, [*parts, {"text": gap + adding}] if adding else parts)

    def results(self, turn: Turn, answers: Sequence[tuple[Call, str]]) -> list[Json]:
        texts = dict(answers)
        parts = []
        for part in turn.items[0]["parts"]:
            if (call := call_of(part)) in texts and call:
                named = {key: value for key, value in part[CALL].items() if key in ("id", "name")}
                parts.append({RESULT: {**named, "response": {"output": texts[call]}}})
        return [{"role": "user", "parts": parts}]


def _merged(parts: list[Json]) -> list[Json]:
    """A stream's fragments of text as one part. A signature must stay on the very part that it came with."""
    merged: list[Json] = []
    for part in parts:
        is_fragment = "text" in part and part.keys() <= {"text", "thought"}
        if is_fragment and merged and {**merged[-1], "text": ""} == {**part, "text": ""}:
            merged[-1] = {**part, "text": merged[-1]["text"] + part["text"]}
        elif not is_fragment or part["text"]:
            merged.append(part)
    return merged
