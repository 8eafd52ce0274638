"""The official SDK, through the real command, over real sockets."""

import json
import threading

import openai
import pytest

from tests import chats
from tests.chats import user
from tests.servers import KEY, USAGE, chunk, completion


@pytest.fixture
def proxy(serve):
    return serve("--budget", "3k")


@pytest.fixture
def client(proxy):
    with openai.OpenAI(base_url=proxy.url, api_key=KEY, max_retries=0, timeout=30) as client:
        yield client


def test_a_tool_loop_with_parallel_calls_stays_bounded(client, upstream):
    upstream.script = lambda call: call.reply(completion(chats.step("a", "b")[0]))
    tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}
    messages, actions = [user([{"type": "text", "text": "Fix this."}, image])], []
    for turn in range(15):
        raw = client.chat.completions.with_raw_response.create(
            model="gpt-4o", messages=messages, tools=tools, extra_body={"vendor_flag": True}
        )
        reply = raw.parse().choices[0].message
        messages += [
            reply,
            *(
                {"role": "tool", "tool_call_id": c.id, "content": chats.source(turn)}
                for c in reply.tool_calls
            ),
        ]
        actions.append(raw.headers["x-graticule-action"])

        got = upstream.calls[-1]
        assert chats.size(got.json) <= int(raw.headers["x-graticule-tokens-after"]) <= 3000
        assert got.json["vendor_flag"] is True
        assert image in got.json["messages"][0]["content"]
        assert got.headers["authorization"] == f"Bearer {KEY}"
    assert actions.count("collected") >= 2
    assert int(raw.headers["x-graticule-tokens-before"]) > 6000


def test_a_stream_is_relayed_as_it_arrives_and_its_usage_logged(proxy, client, upstream):
    first_was_read = threading.Event()

    def script(call):
        call.begin_stream()
        call.send(chunk({"content": "Hel"}))
        if first_was_read.wait(20):
            call.send(chunk({"content": "lo"}) + chunk(usage=USAGE) + b"data: [DONE]\n\n")
        call.send(b"")

    upstream.script, text = script, ""
    for event in client.chat.completions.create(model="gpt-4o", messages=chats.agent(), stream=True):
        first_was_read.set()
        text += "".join(choice.delta.content for choice in event.choices)

    record = json.loads(proxy.cli("logs", "--json").output)
    assert text == "Hello"
    assert (record["status"], record["usage"]) == (
        200,
        {"prompt": 120, "completion": 3, "cached": 100, "cache_written": 0},
    )


def test_a_stream_that_breaks_off_raises_in_the_client(client, upstream):
    def script(call):
        call.begin_stream()
        call.send(chunk({"content": "Hel"}))

    upstream.script = script
    with pytest.raises(openai.APIError, match="upstream"):
        list(client.chat.completions.create(model="gpt-4o", messages=[user("Hi")], stream=True))


def test_errors_and_rate_limits_come_back_unchanged(client, upstream):
    error = b'{"error":  {"message": "Slow down.", "code": "rate_limit"}}'
    upstream.script = lambda call: call.reply(error, 429, retry_after="7", x_ratelimit_remaining_tokens="0")
    with pytest.raises(openai.RateLimitError) as caught:
        client.chat.completions.create(model="gpt-4o", messages=[user("Hi")])

    response = caught.value.response
    assert response.content == error
    assert (response.headers["retry-after"], response.headers["x-ratelimit-remaining-tokens"]) == ("7", "0")


def test_echo_answers_plain_and_streamed_without_an_upstream(client, upstream):
    plain = client.chat.completions.create(model="echo", messages=chats.agent())
    events = list(
        client.chat.completions.create(
            model="echo", messages=[user("Ping")], stream=True, stream_options={"include_usage": True}
        )
    )

    assert plain.usage.prompt_tokens <= 3000
    assert f"of the {chats.size(chats.agent()):,} that you sent" in plain.choices[0].message.content
    assert "'Ping'" in "".join(choice.delta.content or "" for event in events for choice in event.choices)
    assert events[-1].usage.prompt_tokens == chats.size([user("Ping")])
    assert not upstream.calls


def test_other_routes_pass_through(client, upstream):
    upstream.script = lambda call: call.reply({"object": "list", "data": [{"id": "m", "embedding": [0.5]}]})

    assert client.models.list(extra_query={"after": "a b"}).data[0].id == "m"
    assert client.embeddings.create(model="e", input="text", encoding_format="float").data[0].embedding == [
        0.5
    ]
    assert [call.path for call in upstream.calls] == ["/v1/models?after=a+b", "/v1/embeddings"]
    assert upstream.calls[1].json["input"] == "text"
