"""The built-in model `echo`, which needs no key and replies with an account of what it received."""

from __future__ import annotations

from collections import Counter

from graticule import tokens
from graticule.core.marks import counted
from graticule.server.upstream import Reply
from graticule.store.records import Record
from graticule.wire.dialect import Dialect
from graticule.wire.replies import Usage
from graticule.wire.request import Request

MODEL = "echo"


def account(received: Request, record: Record) -> str:
    messages = [*received.head, *received.history]
    roles = ", ".join(f"{n} {role}" for role, n in Counter(message.role for message in messages).items())
    last = messages[-1].readable[:200] if messages else ""
    return (
        f"This is Graticule's echo model. I received {counted(len(messages), 'message')} "
        f"({roles}) in {received.tokens:,} tokens, of the {record.tokens_before:,} that you sent. "
        f"The last begins: {last!r}. For the details: graticule show {record.id}"
    )


def echo(dialect: Dialect, received: Request, record: Record) -> Reply:
    text = account(received, record)
    reply = dialect.replies.plain(record.id, MODEL, text, Usage(received.tokens, tokens.count(text), 0))
    if not received.stream:
        return Reply.of_json(200, reply)
    return Reply.of(200, b"text/event-stream", dialect.replies.streamed(reply, received.options))
