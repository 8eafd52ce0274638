"""A provider of all three dialects that checks each request, and an agent to drive it."""

import json
from dataclasses import dataclass, field
from itertools import pairwise

from tests import chats
from tests.providers import answers
from tests.providers.answers import Say, run, sse
from tests.providers.formats import MODELS, PATHS, TOOLS, array_of, as_chat, unmarked
from tests.providers.rules import Rejected, check

_OVERFLOW = {
    "chat": "This model's maximum context length is {limit} tokens. However, your messages resulted in {n} tokens.",
    "messages": "prompt is too long: {n} tokens > {limit} maximum",
    "responses": "Your input exceeds the context window of this model.",
}


def size(dialect, body):
    return chats.size(
        {"messages": as_chat(dialect, body), **({"tools": body["tools"]} if "tools" in body else {})}
    )


def looping(turns, call=lambda n: run(f"cat src/module_{n}.py", f"Step {n}.")):
    return lambda n, _: call(n) if n < turns else Say("All done.")


def saying(*replies):
    """These in turn, and the last for ever."""
    return lambda n, _: replies[min(n, len(replies) - 1)]


@dataclass
class Provider:
    model: object = field(default_factory=lambda: looping(10**9))
    """From the number of requests accepted so far, and the body, to a `Say`."""
    ratio: float = 1.0
    window: int = 10**9
    binds: bool = True
    deliver: object = None
    """Given the call and the bytes of each event, writes the stream."""
    accepted: list = field(default_factory=list)
    rejected: list = field(default_factory=list)

    def answer(self, dialect, body):
        tokens = int(size(dialect, body) * self.ratio)
        try:
            check(dialect, body, binds=self.binds)
            if tokens > self.window:
                raise Rejected(_OVERFLOW[dialect].format(n=tokens, limit=self.window))
        except Rejected as error:
            self.rejected.append(str(error))
            raise
        n = len(self.accepted)
        self.accepted.append(body)
        return getattr(answers, dialect)(body, self.model(n, body), n, tokens)

    def __call__(self, call):
        """As the script of a loopback upstream."""
        path = call.path.partition("?")[0]
        dialect = next((name for name, own in PATHS.items() if path.startswith(own)), None)
        if dialect is None or call.command != "POST":
            return call.reply({"error": {"message": "Not found."}}, 404)
        body = call.json
        try:
            if path.endswith("_tokens"):
                check(dialect, body, binds=self.binds)
                return call.reply({"input_tokens": size(dialect, body)})
            whole, events = self.answer(dialect, body)
        except Rejected as error:
            problem = {"type": "invalid_request_error", "message": str(error)}
            if dialect != "responses" or not body.get("stream") or "window" not in str(error):
                return call.reply({"type": "error", "error": problem}, 400)
            created = answers.responses(body, Say(), 0, 0)[1][0]
            events = [created, {"type": "error", "error": {**problem, "code": "context_length_exceeded"}}]
        if not body.get("stream"):
            return call.reply(whole)
        call.begin_stream()
        if self.deliver:
            return self.deliver(call, list(map(sse, events)))
        call.send(b"".join(map(sse, events)))
        return call.send(b"")

    def breaks(self):
        """How many accepted requests did not extend the one before."""
        prompts = [unmarked(array_of(body)) for body in self.accepted]
        return sum(after[: len(before)] != before for before, after in pairwise(prompts))

    def assert_bounded(self, dialect, budget, collections=2):
        assert self.rejected == []
        assert max(size(dialect, body) for body in self.accepted) <= budget
        assert collections <= self.breaks() <= len(self.accepted) // 3


class Agent:
    """Keeps a history in one dialect, as a client would. `post` takes a body and gives the whole reply."""

    def __init__(self, dialect, post, task="Fix the build.", **extra):
        self.dialect, self.post = dialect, post
        self.history = [{"role": "user", "content": task}]
        own = {"max_tokens": 100, "thinking": {"type": "adaptive"}} if dialect == "messages" else {}
        self.extra = {"model": MODELS[dialect], "tools": TOOLS[dialect], **own, **extra}

    @property
    def body(self):
        return {**self.extra, "input" if self.dialect == "responses" else "messages": list(self.history)}

    def step(self, output=None):
        """Ask once, and run the calls. Returns the reply as a Chat message."""
        self.reply = reply = self.post(self.body)
        if self.dialect == "responses":
            items = reply["output"]
        else:
            items = [
                reply["choices"][0]["message"]
                if self.dialect == "chat"
                else {"role": "assistant", "content": reply["content"]}
            ]
        said = as_chat(self.dialect, {"messages": [chats.user("."), *items]})[1:]
        calls = [call for message in said for call in message.get("tool_calls") or ()]
        results = [(call["id"], output or chats.source(len(self.history))) for call in calls]
        self.history += [*items, *self._results(results)]
        return {
            "content": "".join(map(chats.content, said)),
            "calls": [json.loads(c["function"]["arguments"]) for c in calls],
        }

    def work(self, turns):
        for _ in range(turns):
            self.step()

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def _results(self, results):
        if self.dialect == "chat":
            return [{"role": "tool", "tool_call_id": i, "content": text} for i, text in results]
        if self.dialect == "responses":
            return [{"type": "function_call_output", "call_id": i, "output": text} for i, text in results]
        blocks = [{"type": "tool_result", "tool_use_id": i, "content": text} for i, text in results]
        return [{"role": "user", "content": blocks}] * bool(blocks)
