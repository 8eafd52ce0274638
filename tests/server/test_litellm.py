"""A Chat client reaching other providers, whose native APIs the loopback upstream speaks."""

import openai
import pytest

from tests import chats
from tests.providers.answers import sse
from tests.providers.fake import Agent
from tests.providers.sdks import sdk
from tests.servers import KEY

pytestmark = [pytest.mark.usefixtures("litellm"), pytest.mark.filterwarnings("ignore")]
CLAUDE = "claude-opus-5-5"


@pytest.fixture
def route(host, upstream):
    def start(provider, options="{}"):
        origin = upstream.url.removesuffix("/v1")
        config = f"upstreams: {{other: {{provider: {provider}, url: '{origin}', options: {options}}}}}"
        return host(3000, config, upstream="other")

    return start


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_reaches_anthropic(route, upstream, provider, stream):
    with sdk("chat", route("auto").url, stream=stream) as post:
        Agent("chat", post, model=f"anthropic/{CLAUDE}").work(24)

    provider.assert_bounded("messages", 3000)
    assert (upstream.calls[0].path, upstream.calls[0].headers["x-api-key"]) == ("/v1/messages", KEY)


def test_signed_thinking_survives_the_translation_and_collections(route, provider):
    proxy = route("anthropic")
    Agent("chat", lambda body: proxy.post(body).json, model=CLAUDE, thinking={"type": "adaptive"}).work(24)

    provider.assert_bounded("messages", 3000)
    assert "Thought 22." in str(provider.accepted[-1])


@pytest.mark.parametrize("stream", [False, True])
def test_gemini_is_reached_with_tools(route, upstream, stream):
    part = {"functionCall": {"name": "bash", "args": {"command": "ls"}}}
    reply = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 11},
    }
    upstream.script = lambda call: (
        (call.begin_stream(), call.send(sse(reply)), call.send(b"")) if stream else call.reply(reply)
    )
    with sdk("chat", route("gemini").url, stream=stream) as post:
        agent = Agent("chat", post, model="gemini-2.5-pro")
        agent.history = chats.agent()
        assert agent.step()["calls"] == [{"command": "ls"}]

    contents = upstream.calls[0].json["contents"]
    assert (contents[0]["role"], len(contents) < 30) == ("user", True)


def test_bedrock_is_reached_with_the_routes_own_credentials(route, upstream):
    upstream.script = lambda call: call.reply(
        {
            "output": {"message": {"role": "assistant", "content": [{"text": "Hello."}]}},
            "stopReason": "end_turn",
            "usage": {"inputTokens": 9, "outputTokens": 2, "totalTokens": 11},
        }
    )
    proxy = route(
        "bedrock", "{aws_region_name: eu-west-1, aws_access_key_id: AKIA1, aws_secret_access_key: s}"
    )
    with sdk("chat", proxy.url) as post:
        assert Agent("chat", post, model="amazon.nova-pro-v1:0").step()["content"] == "Hello."

    assert upstream.calls[0].path.endswith("/converse")
    assert "Credential=AKIA1" in upstream.calls[0].headers["authorization"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_providers_error_keeps_its_status_and_words(route, upstream, stream):
    error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
    upstream.script = lambda call: call.reply(error, 429, retry_after="7")
    with (
        sdk("chat", route("anthropic").url, stream=stream) as post,
        pytest.raises(openai.RateLimitError, match="Slow down") as caught,
    ):
        Agent("chat", post, model=CLAUDE).step()

    assert (caught.value.response.headers["retry-after"], len(upstream.calls)) == ("7", 1)


def test_a_request_cannot_redirect_the_call_and_other_dialects_are_refused(route, upstream, provider):
    proxy, hello = route("anthropic"), {"model": CLAUDE, "messages": [chats.user("Hi")]}
    proxy.post({**hello, "base_url": f"{upstream.url}/elsewhere", "mock_response": "Fake."})

    assert [call.path for call in upstream.calls] == ["/v1/messages"]
    assert "Chat Completions only" in proxy.post(hello, "/v1/messages").json["error"]["message"]
    assert proxy.post(hello, origin="https://example.com").status == 403
