"""The built-in model `echo`, which needs no key and replies with an account of what it received."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from graticule import tokens
from graticule.server.upstream import Reply
from graticule.store.records import Record
from graticule.wire.document import decode
from graticule.wire.request import Request
from graticule.wire.sse import event

MODEL = "echo"


def account(received: Request, record: Record) -> str:
    messages = [*received.head, *received.history]
    roles = ", ".join(f"{n} {role}" for role, n in Counter(message.role for message in messages).items())
    return (
        f"This is Graticule's echo model. I received {len(messages)} message{'s' * (len(messages) > 1)} "
        f"({roles}) in {received.tokens:,} tokens, of the {record.tokens_before:,} that you sent. "
        f"The last begins: {messages[-1].readable[:200]!r}. For the details: graticule show {record.id}"
    )


def echo(received: Request, record: Record) -> Reply:
    text = account(received, record)
    written = tokens.count(text)
    usage = {
        "prompt_tokens": received.tokens,
        "completion_tokens": written,
        "total_tokens": received.tokens + written,
    }
    base: dict[str, Any] = {"id": f"chatcmpl-{record.id}", "created": int(time.time()), "model": MODEL}
    if not received.stream:
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        whole = {**base, "object": "chat.completion", "choices": [choice], "usage": usage}
        return Reply(200, [(b"content-type", b"application/json")], _each([json.dumps(whole).encode()]))

    base["object"] = "chat.completion.chunk"
    deltas = [
        {"role": "assistant", "content": ""},
        *({"content": text[i : i + 24]} for i in range(0, len(text), 24)),
    ]
    choices = [
        {"index": 0, "delta": delta, "finish_reason": None if delta else "stop"} for delta in (*deltas, {})
    ]
    events = [event({**base, "choices": [choice]}) for choice in choices]
    options = decode(received.body, None, 0).get("stream_options")
    if isinstance(options, dict) and options.get("include_usage"):
        events.append(event({**base, "choices": [], "usage": usage}))
    return Reply(200, [(b"content-type", b"text/event-stream")], _each([*events, b"data: [DONE]\n\n"]))


async def _each(chunks: list[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
