"""Inner rounds with servers and clients that bend the formats."""

import json

import anthropic
import pytest

from tests import chats
from tests.providers import answers
from tests.providers.answers import Say, sse
from tests.providers.fake import Agent, saying
from tests.providers.formats import PATHS, TOOLS
from tests.providers.sdks import client_of, sdk
from tests.server.test_rounds import BAD, GOOD, PORT, RECALL, SIGNED
from tests.servers import KEY, chunk, completion

HELLO = chats.body([chats.user("Hi")])


def same_index(events):
    return [{**event, "output_index": 0} if "output_index" in event else event for event in events]


def no_index(events):
    return [{k: v for k, v in event.items() if k not in ("output_index", "item_id")} for event in events]


def calls_only_at_the_end(events):
    return [event for event in events if "fc_" not in str(event) or event["type"] == "response.completed"]


def never_done(events):
    return [event for event in events if event["type"] != "response.output_item.done"]


def empty_at_the_end(events):
    return [*events[:-1], {**events[-1], "response": {**events[-1]["response"], "output": []}}]


@pytest.mark.parametrize("bend", [same_index, no_index, calls_only_at_the_end, never_done, empty_at_the_end])
def test_a_responses_stream_of_any_shape_is_checked_and_loses_nothing(host, provider, bend):
    def deliver(call, events):
        call.send(b"".join(map(sse, bend([json.loads(event.partition(b"data: ")[2]) for event in events]))))
        call.send(b"")

    provider.model, provider.deliver, events = saying(BAD, GOOD), deliver, []
    with sdk("responses", host(config=PORT).url, stream=True, on_event=events.append) as post:
        said = Agent("responses", post).step()

    assert said == {"content": "Trying é.\n\nBetter 🎉.", "calls": [{"command": "serve --port 9090"}]}
    assert "--port 8080" not in str(events)


@pytest.mark.parametrize("dialect", ["messages", "responses"])
@pytest.mark.parametrize("change", ["rule removed", "result cleared", "store lost"])
def test_a_conversation_goes_on_whatever_happens_after_a_round(host, provider, dialect, change):
    provider.model = saying(GOOD, Say("", BAD.calls), GOOD)
    with sdk(dialect, host(config=PORT).url, stream=True) as post:
        (agent := Agent(dialect, post)).work(2)
    if change == "result cleared":
        agent.history = json.loads(json.dumps(agent.history).replace("def ", "", 1))
    later = host(config=PORT * (change != "rule removed"), data="new" if change == "store lost" else "data")
    with sdk(dialect, later.url) as agent.post:
        assert agent.step()["calls"]

    assert ("--port 8080" in json.dumps(provider.accepted[-1])) == (change != "store lost")


def test_a_client_that_drops_text_or_marks_a_reply_for_the_cache_keeps_its_rounds(host, provider):
    provider.model, proxy = saying(BAD, GOOD), host(config=PORT)
    agent = Agent("messages", lambda body: proxy.post(body, PATHS["messages"]).json)
    agent.step()
    thinking, _, call = agent.history[1]["content"]
    agent.history[1]["content"] = [thinking, {**call, "cache_control": {"type": "ephemeral"}}]
    agent.step()

    assert (provider.breaks(), json.dumps(provider.accepted[-1]).count("cache_control")) == (0, 1)


def test_giving_up_keeps_the_reasoning_that_a_provider_wants_back(host, upstream):
    message = {**chats.step("", command="serve 8080")[0], "reasoning_content": "Hm."}
    upstream.script, proxy = lambda call: call.reply(completion(message)), host(config=PORT)
    agent = Agent("chat", lambda body: proxy.post(body).json)
    agent.step(), agent.say("Well?"), agent.step()

    replies = [m for m in upstream.calls[3].json["messages"] if m["role"] == "assistant"]
    assert [m["reasoning_content"] for m in replies] == ["Hm."] * 3


def test_a_conversation_on_the_server_gets_the_result_that_it_is_owed_once(host, upstream):
    upstream.script = lambda call: call.reply(
        answers.responses(call.json, BAD if len(upstream.calls) == 1 else Say("Ok."), 0, 9)[0]
    )
    proxy = host(config=PORT, policy="rounds: {retries: 0}")
    for text in ("One.", "Two.", "Three."):
        proxy.post({"model": "gpt-5", "conversation": "conv_1", "input": text}, PATHS["responses"])

    assert [str(call.json["input"]).count("function_call_output") for call in upstream.calls] == [0, 1, 0]


def test_a_redirect_or_another_spelling_of_the_path_is_no_way_round(host, upstream, provider):
    provider.model, proxy = saying(BAD), host(config=PORT)
    assert b"--port" not in proxy.post(HELLO, "/v1/chat/completions//").body
    upstream.script = lambda call: call.reply(b"", 308, location=f"{upstream.url}/elsewhere")
    assert proxy.post(HELLO).status == 502


def test_a_request_for_a_summary_is_still_checked_for_what_it_must_not_say(host, provider):
    policy = "rules: [{text: Mind it., check_reply: {must_match: DONE, must_not_match: secret}}]"
    provider.model, proxy = saying(Say("The secret is 7."), Say("We talked.")), host(policy=policy)
    agent = Agent("chat", lambda body: proxy.post(body).json, "Summarise our conversation so far.")

    assert agent.step()["content"] == "We talked."


def test_signed_thinking_that_came_in_pieces_goes_back_whole_and_usage_stays_where_it_was(host, upstream):
    pieces = [{"type": "thinking", "thinking": "One "}, {"type": "thinking", "thinking": "two."}]
    pieces.append({"type": "thinking", "thinking": "", "signature": "c2ln"})

    def script(call):
        calls = chats.step("", command="serve 8080")[0]["tool_calls"] * (len(upstream.calls) == 1)
        last = {"index": 0, "delta": {"tool_calls": calls}, "finish_reason": "stop"}
        call.begin_stream()
        call.send(b"".join(chunk({"thinking_blocks": [piece]}) for piece in pieces))
        call.send(chunk(choices=[last], usage={"prompt_tokens": 5})), call.send(b"")

    upstream.script = script
    body = host(config=PORT).post({**HELLO, "stream": True}).body

    assert upstream.calls[1].json["messages"][1]["thinking_blocks"] == [
        {"type": "thinking", "thinking": "One two.", "signature": "c2ln"}
    ]
    assert (b'"choices": []' in body, b'"prompt_tokens": 10' in body) == (False, True)


def test_text_and_calls_in_two_choices_are_one_reply(host, upstream):
    def script(call):
        reply = completion()
        calls = chats.step("", command="serve 8080" if len(upstream.calls) == 1 else "ls")[0]
        call.reply({**reply, "choices": [*reply["choices"], {"index": 1, "message": calls}]})

    upstream.script = script
    response = host(config=PORT).post(HELLO)
    assert (response.status, len(upstream.calls), b"serve" in response.body) == (200, 2, False)


def test_the_recall_tool_is_not_the_one_too_many(host, provider):
    host(policy=RECALL).post({**HELLO, "tools": TOOLS["chat"] * 128})
    assert len(provider.accepted[0]["tools"]) == 128


def streaming(call, events):
    call.begin_stream()
    call.send(b"".join(map(sse, events))), call.send(b"")


@pytest.mark.parametrize("cut", [Say("Half a sent"), Say("", GOOD.calls), GOOD], ids=["text", "call", "both"])
@pytest.mark.parametrize("falls_back", [False, True])
def test_a_block_that_the_stream_marks_incomplete_is_no_part_of_the_reply(host, upstream, cut, falls_back):
    def script(call):
        *events, stop, delta, end = answers.messages(call.json, cut, 0, 9)[1]
        block = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
        fallback = [{**stop, "type": "content_block_start", "content_block": block}, stop] * falls_back
        delta["delta"]["stop_reason"] = "end_turn" if falls_back else "max_tokens"
        streaming(call, [*events, {**stop, "incomplete": True}, *fallback, delta, end])

    def content(url):
        with (
            client_of(anthropic.Anthropic, base_url=url.removesuffix("/v1"), api_key=KEY) as client,
            client.beta.messages.stream(**HELLO, max_tokens=9) as events,
        ):
            return events.get_final_message().content

    upstream.script = script
    blocks = content(host(config=PORT).url)
    assert blocks == content(upstream.url)
    assert "tool_use" not in [block.type for block in blocks]


def test_a_responses_call_that_was_cut_short_is_not_announced_as_done(host, upstream):
    def script(call):
        whole, (*events, _, _) = answers.responses(call.json, GOOD, 0, 9)
        whole["status"] = whole["output"][-1]["status"] = "incomplete"
        streaming(call, [*events, {"type": "response.incomplete", "response": whole}])

    upstream.script = script
    body = host(config=PORT).post({"model": "gpt-5", "input": "Hi", "stream": True}, PATHS["responses"]).body
    assert (b"response.incomplete" in body, b"function_call" in body) == (True, False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("environment", [None, {"type": "container_reference", "container_id": "c"}])
def test_a_shell_call_that_the_provider_ran_is_not_the_clients(host, upstream, stream, environment):
    def script(call):
        n = len(upstream.calls)
        whole, events = answers.responses(call.json, Say("It ran." + " DONE" * (n > 1)), n, 9)
        ran = {"stdout": "ok", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
        shell = [
            {"type": "shell_call", "id": "sh", "call_id": "s", "action": {"commands": ["serve 8080"]}, "environment": environment},
            {"type": "shell_call_output", "id": "sho", "call_id": "s", "output": [ran]},
        ] * (n == 1)  # fmt: skip
        whole["output"][:0] = shell
        return streaming(call, [events[0], events[-1]]) if stream else call.reply(whole)

    upstream.script = script
    with sdk("responses", host(config=PORT, policy=SIGNED).url, stream=stream) as post:
        assert "It ran. DONE" in str(post({"model": "gpt-5", "input": "Serve it."}))
    again = json.dumps(upstream.calls[1].json["input"])
    assert ("your reply was not delivered" in again, "not run" in again) == (True, False)


@pytest.mark.parametrize("stream", [False, True])
def test_an_empty_reasoning_content_goes_to_the_client_and_back_to_the_provider(host, provider, stream):
    provider.model = saying(BAD, GOOD)
    with sdk("chat", host(config=PORT).url, stream=stream) as post:
        Agent("chat", post, model="deepseek-reasoner").work(2)

    assert provider.rejected == []


@pytest.mark.parametrize(("text", "rounds"), [("So far,", 1), ("The secret is", 3)])
def test_a_reply_that_timed_out_is_checked_for_what_it_must_not_say(host, upstream, text, rounds):
    def script(call):
        call.reply({**answers.messages(call.json, Say(text), 0, 9)[0], "stop_reason": "server_timeout"})

    upstream.script = script
    body = host(policy=SIGNED).post(HELLO, PATHS["messages"]).body
    assert (len(upstream.calls), b"secret" in body) == (rounds, False)
