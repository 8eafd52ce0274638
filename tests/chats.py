"""Builds conversations, and checks forwarded ones without using the proxy's own counting or pairing."""

import json
import os
import random
from functools import cache, lru_cache
from itertools import pairwise
from unittest.mock import patch

import msgspec
import tiktoken

from graticule import tokens
from graticule.core.policy import Policy
from graticule.engine.job import Job
from graticule.engine.rewriter import Rewriter
from graticule.settings.policies import PRESETS, Policies
from graticule.settings.routes import Route

WORDS = "order cache token parse queue shard index frame batch route lease quota merge audit table".split()  # noqa: SIM905


def system(text="You are a coding agent."):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **extra):
    return {"role": "assistant", "content": text, **extra}


def step(*outputs, say=None, tool="bash", call_id="call", **arguments):
    """An assistant message with one call for each output, and the results."""
    function = {"name": tool, "arguments": json.dumps(arguments or {"command": "make"})}
    calls = [{"id": f"{call_id}{n}", "type": "function", "function": function} for n in range(len(outputs))]
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": o} for c, o in zip(calls, outputs, strict=True)
    ]
    return [assistant(say, tool_calls=calls), *results]


def says(text):
    return [assistant("Anything else?"), user(text)]


def source(seed, functions=8):
    rng = random.Random(seed)
    parts = []
    for _ in range(functions):
        a, b, c, d = rng.sample(WORDS, 4)
        name = f"{a}_{b}_{rng.randrange(1000)}"
        parts.append(
            f"def {name}({c}):\n    {d} = lookup_{a}({c}, limit={rng.randrange(999)})\n    return {d}.{b}\n"
        )
    return "\n".join(parts)


def log(seed, lines=30):
    rng = random.Random(seed)
    return "\n".join(
        f"12:{n // 60 % 60:02}:{n % 60:02} INFO worker {rng.randrange(9)} handled item {rng.randrange(10**5)}"
        for n in range(lines)
    )


def work(turns, start=0):
    """An agent reading files and running jobs, at about 350 tokens a turn."""
    messages = []
    for n in range(start, start + turns):
        output, command = (source(n), f"cat src/module_{n}.py") if n % 2 else (log(n), f"./job --run {n}")
        messages += step(output, say=f"Step {n}.", command=command)
    return messages


def agent(*middle, turns=30):
    return [system(), user("Fix the failing build."), *middle, *work(turns)]


def body(messages, **extra):
    return {"model": "gpt-4o", "messages": messages, **extra}


def prefixes(messages):
    """The requests that a client made on the way to this one."""
    return [messages[:i] for i, m in enumerate(messages) if i and m["role"] == "assistant"] + [messages]


def preset(name):
    return Policies().load(PRESETS / f"{name}.yaml")


class Session:
    """The rewrite without a server."""

    sees_reply = False

    def __init__(self, budget=3000, policy=None, *, store=None, window=None, dialect="chat", **settings):
        self.route = Route("test", policy or msgspec.convert(settings, Policy), budget, window)
        self.rewriter, self.store, self.dialect = Rewriter(store), store, dialect

    def rewrite(self, request, caller=""):
        request = body(request) if isinstance(request, list) else request
        data = request if isinstance(request, bytes) else json.dumps(request).encode()
        self.last = self.rewriter(
            Job(self.rewriter.dialects[self.dialect].parse(data), self.route, caller, self.sees_reply)
        )
        if self.store:
            self.store.save(self.last.transaction)
        return self.last

    def forward(self, request):
        result = self.rewrite(request)
        assert result.record.action != "fallback", result.record.events
        return json.loads(result.body)["messages"]

    def seen(self, request):
        return text_of(self.forward(request))

    def events(self, kind):
        return [event.reason for event in self.last.record.events if event.kind == kind]


def content(message):
    value = message.get("content") or ""
    return value if isinstance(value, str) else "\n".join(p["text"] for p in value if p["type"] == "text")


def text_of(messages):
    return "\n".join(map(content, messages))


@cache
def _vocabulary():
    folder = tokens.litellm_folder() / "litellm_core_utils" / "tokenizers"
    with patch.dict(os.environ, TIKTOKEN_CACHE_DIR=str(folder)):
        return tiktoken.get_encoding("o200k_base")


@lru_cache(maxsize=20_000)
def exact(text):
    return len(_vocabulary().encode_ordinary(text))


def size(request):
    request = body(request) if isinstance(request, list) else request
    total = 3 + (exact(json.dumps(request["tools"], separators=(",", ":"))) if "tools" in request else 0)
    for message in request["messages"]:
        calls = [call["function"] for call in message.get("tool_calls", ())]
        total += (
            4 + exact(content(message)) + sum(3 + exact(c["name"]) + exact(c["arguments"]) for c in calls)
        )
    return total


def assert_valid(sent, got):
    """Every call has its results, and roles follow one another as before or as any template allows."""
    waiting = []
    for message in got:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", ())]
    assert not waiting

    def order(messages):
        return set(pairwise(message["role"] for message in messages))

    assert order(got) - order(sent) <= {("system", "user"), ("user", "assistant")}
    assert all(message in sent for message in got if message["role"] in ("assistant", "system", "developer"))
