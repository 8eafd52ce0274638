"""A provider of every dialect that checks each request, and an agent to drive it."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

from tests import chats
from tests.providers import answers
from tests.providers.answers import Say, run, sse
from tests.providers.formats import (
    ARRAYS,
    MODELS,
    TOOLS,
    added_tools,
    array_of,
    as_chat,
    function_response,
    references,
    unmarked,
)
from tests.providers.rules import Rejected, check, require

_OVERFLOW = {
    "chat": "This model's maximum context length is {limit} tokens. However, your messages resulted in {n} tokens.",
    "messages": "prompt is too long: {n} tokens > {limit} maximum",
    "responses": "Your input exceeds the context window of this model.",
    "gemini": "The input token count ({n}) exceeds the maximum number of tokens allowed ({limit}).",
}
_ROUTES = {
    "chat": r"(/deployments/(?P<model>[^/]+))?/chat/completions$",
    "messages": r"/messages(/count_tokens)?$|/anthropic/models/(?P<model>[^/]+):(rawPredict|streamRawPredict)$",
    "responses": r"/responses(/compact|/input_tokens)?$",
    "gemini": r"/models/(?P<model>[^/]+):(generateContent|(?P<stream>streamGenerateContent)|countTokens)$",
}


def size(dialect, body):
    """A deferred tool takes room only once a message refers to it."""
    prompt = {"messages": as_chat(dialect, body)}
    if "tools" in body:
        named = (
            str([references(body) if dialect == "messages" else array_of(body)])
            if "defer_loading" in str(body["tools"])
            else ""
        )
        prompt["tools"] = [t for t in body["tools"] if not t.get("defer_loading") or repr(t["name"]) in named]
    if dialect == "responses" and (added := added_tools(body)):
        prompt["tools"] = [*prompt.get("tools", ()), *added]
    return chats.size(prompt)


def _routed(call):
    """The dialect, and the body with what the path says in its stead."""
    for dialect, route in _ROUTES.items():
        if call.command == "POST" and (found := re.search(route, call.path.partition("?")[0])):
            body = call.json.get("generateContentRequest", call.json)
            return dialect, {**body, **{name: value for name, value in found.groupdict().items() if value}}
    return None, None


def tokens_of(reply):
    """The prompt's and the completion's, as a client is told them."""
    usage = reply.get("usage") or reply["usageMetadata"]
    prompt = ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "promptTokenCount")
    completion = ("completion_tokens", "output_tokens", "candidatesTokenCount")
    return tuple(sum(usage.get(key) or 0 for key in keys) for keys in (prompt, completion))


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
    """A request that points at stored responses or items is here as the model reads it."""
    rejected: list = field(default_factory=list)
    stored: dict = field(default_factory=dict)
    """By the id of a response or an item, the items that it stands for."""

    def answer(self, dialect, body):
        try:
            body = self._resolved(body) if dialect == "responses" else body
            tokens = int(size(dialect, body) * self.ratio)
            check(dialect, body, binds=self.binds)
            if tokens > self.window:
                raise Rejected(_OVERFLOW[dialect].format(n=tokens, limit=self.window))
        except Rejected as error:
            self.rejected.append(str(error))
            raise
        n = len(self.accepted)
        self.accepted.append(body)
        whole, events = getattr(answers, dialect)(body, self.model(n, body), n, tokens)
        if dialect == "responses" and body.get("store") is not False:
            self.stored |= {item["id"]: [item] for item in whole["output"]}
            self.stored[whole["id"]] = [*array_of(body), *whole["output"]]
        return whole, events

    def _resolved(self, body):
        own, previous = array_of(body), body.get("previous_response_id")
        if not previous and all(item.get("type") != "item_reference" for item in own):
            return body
        items = []
        for item in [{"type": "item_reference", "id": previous}] * bool(previous) + own:
            is_reference = item.get("type") == "item_reference"
            require(not is_reference or item["id"] in self.stored, f"'{item.get('id')}' not found.")
            items += self.stored[item["id"]] if is_reference else [item]
        ids = [item["id"] for item in items if "id" in item]
        require(len(set(ids)) == len(ids), "Duplicate item found.")
        return {**body, "input": items}

    def __call__(self, call):
        """As the script of a loopback upstream."""
        dialect, body = _routed(call)
        if dialect is None:
            return call.reply({"error": {"message": "Not found."}}, 404)
        try:
            if "tokens" in call.path.lower():
                check(dialect, body := self._resolved(body), binds=self.binds)
                return call.reply(
                    {"totalTokens" if dialect == "gemini" else "input_tokens": size(dialect, body)}
                )
            whole, events = self.answer(dialect, body)
        except Rejected as error:
            problem = {"type": "invalid_request_error", "message": str(error)}
            if dialect == "gemini":
                return call.reply(
                    {"error": {"code": 400, "message": str(error), "status": "INVALID_ARGUMENT"}}, 400
                )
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
        self.dialect, self.post, self.history = dialect, post, []
        self.say(task)
        own = {"max_tokens": 100, "thinking": {"type": "adaptive"}} if dialect == "messages" else {}
        self.extra = {"model": MODELS[dialect], "tools": TOOLS[dialect], **own, **extra}

    @property
    def body(self):
        return {**self.extra, ARRAYS[self.dialect]: list(self.history)}

    def step(self, output=None):
        """Ask once, and run the calls. Returns the reply as a Chat message."""
        self.reply = reply = self.post(self.body)
        if self.dialect == "responses":
            items = reply["output"]
        elif self.dialect == "gemini":
            items = [reply["candidates"][0]["content"]]
        else:
            items = [
                reply["choices"][0]["message"]
                if self.dialect == "chat"
                else {"role": "assistant", "content": reply["content"]}
            ]
        said = as_chat(self.dialect, {"messages": [self.history[0], *items]})[1:]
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
        words = {"parts": [{"text": text}]} if self.dialect == "gemini" else {"content": text}
        self.history.append({"role": "user", **words})

    def _results(self, results):
        if self.dialect == "chat":
            return [{"role": "tool", "tool_call_id": i, "content": text} for i, text in results]
        if self.dialect == "responses":
            return [{"type": "function_call_output", "call_id": i, "output": text} for i, text in results]
        if self.dialect == "gemini":
            return [{"role": "user", "parts": [function_response(*result) for result in results]}] * bool(
                results
            )
        blocks = [{"type": "tool_result", "tool_use_id": i, "content": text} for i, text in results]
        return [{"role": "user", "content": blocks}] * bool(blocks)
