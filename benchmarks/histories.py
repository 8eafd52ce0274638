"""The conversations that the overhead benchmark sends."""

import json
import random
import sysconfig
from functools import cache
from pathlib import Path

from graticule import tokens
from graticule.evaluate.recordings import files_in, read_bodies


@cache
def _excerpts():
    """Real source code that every machine has, each piece with its tokens."""
    excerpts = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        lines = path.read_text(errors="replace").split("\n")
        pieces = ((start, lines[start : start + 70]) for start in range(0, len(lines), 70))
        excerpts += [
            (path.name, start + 1, text := "\n".join(piece), tokens.count(text)) for start, piece in pieces
        ]
    return excerpts


def generated(size, seed=0):
    """An agent that reads the standard library. No message recurs, within it or under another seed."""
    rng, messages = random.Random(seed), [{"role": "user", "content": f"Audit the library, pass {seed}."}]
    while size > 0:
        name, line, text, cost = rng.choice(_excerpts())
        call = {"name": "bash", "arguments": json.dumps({"command": f"sed -n '{line},+69p' {name}"})}
        calls = [{"id": f"call_{seed}_{len(messages)}", "type": "function", "function": call}]
        messages.append({"role": "assistant", "content": f"Next, {name}.", "tool_calls": calls})
        messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": text})
        size -= cost + 35
    return messages


def longest(paths):
    """The recorded conversation with the most messages."""
    recorded = (
        json.loads(body)
        for path in files_in(paths)
        for dialect, body in read_bodies(path)
        if dialect == "chat"
    )
    return max((body["messages"] for body in recorded), key=len)


def request_ends(messages):
    return [index for index, message in enumerate(messages) if index and message["role"] == "assistant"]


def small(n):
    return body([{"role": "user", "content": f"What is {n} squared?"}])


def body(messages, **extra):
    return json.dumps({"model": "gpt-4o", "messages": messages, **extra}).encode()
