"""A Chat client reaching other providers, whose native APIs the loopback upstream speaks."""

import asyncio
import json
import sys
from types import SimpleNamespace

import openai
import pytest
import respx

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


@pytest.mark.parametrize(
    ("model", "asked", "ends_thinking"),
    [
        ("claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, True),
        ("claude-sonnet-4-5", {"reasoning_effort": "low"}, True),
        (CLAUDE, {"thinking": {"type": "enabled", "budget_tokens": 1024}}, False),
    ],
)
def test_a_manual_loop_keeps_its_opening_thinking_or_rests(route, provider, model, asked, ends_thinking):
    provider.binds, proxy = model == CLAUDE, route("anthropic")
    Agent("chat", lambda body: proxy.post(body).json, model=model, **asked).work(16)

    provider.assert_bounded("messages", 3000, collections=1)
    last = provider.accepted[-1]
    assert ("Thought 0." in str(last), last.get("thinking", {}).get("type") == "enabled") == (
        ends_thinking,
    ) * 2


HELLO = {"messages": [chats.user("Hi")]}
CACHING = {"cache_control": {"type": "ephemeral", "ttl": "1h"}, "output_config": {"effort": "low"}}
OPENAIS = {
    "prompt_cache_key": "agent-7",
    "prompt_cache_retention": "24h",
    "prompt_cache_options": {"mode": "explicit"},
    "store": True,
    "metadata": {"user_id": "u-1", "run": "nightly"},
    "safety_identifier": "u-1",
}


@pytest.fixture
def anthropic_api(litellm, monkeypatch, upstream):
    """LiteLLM's own HTTP, as respx sees it. Should respx miss a call, it goes to the loopback upstream."""
    monkeypatch.setattr(litellm, "disable_aiohttp_transport", True)
    litellm.in_memory_llm_clients_cache.flush_cache()
    usage = {"input_tokens": 9, "output_tokens": 2, "cache_creation_input_tokens": 700}
    reply = {
        "type": "message",
        "role": "assistant",
        "model": CLAUDE,
        "stop_reason": "end_turn",
        "usage": usage,
    }
    with respx.mock() as mock:
        yield mock.post(f"{upstream.url}/messages").respond(
            json={**reply, "id": "msg_1", "content": [{"type": "text", "text": "Hello."}]}
        )
    litellm.in_memory_llm_clients_cache.flush_cache()


def test_claude_gets_its_cache_options_and_betas_and_none_of_openais(route, anthropic_api):
    proxy = route("anthropic", "{extra_headers: {x-team: blue}}")
    response = proxy.post(
        {"model": CLAUDE, **HELLO, **CACHING, **OPENAIS},
        anthropic_beta="context-1m-2025-08-07",
        cookie="mine",
    )

    request = anthropic_api.calls.last.request
    sent = json.loads(request.content)
    assert {name: sent.get(name) for name in CACHING} == CACHING
    assert {name: sent[name] for name in OPENAIS if name in sent} == {"metadata": {"user_id": "u-1"}}
    assert "context-1m-2025-08-07" in request.headers["anthropic-beta"]
    assert (request.headers["x-team"], request.headers.get("cookie")) == ("blue", None)
    assert response.json["choices"][0]["message"]["content"] == "Hello."
    assert proxy.records()[0]["usage"]["cache_written"] == 700


def test_openai_gets_its_cache_options_and_none_of_claudes(route, upstream):
    # LiteLLM calls OpenAI through its SDK, which respx does not see.
    assert route("openai").post({"model": "gpt-5.6", **HELLO, **CACHING, **OPENAIS}).status == 200

    sent = upstream.calls[0].json
    assert {name: sent[name] for name in (*OPENAIS, *CACHING) if name in sent} == OPENAIS


def test_the_callback_fits_the_smallest_model_behind_an_alias(litellm, monkeypatch, upstream):
    from graticule.embed.callback import Callback

    deployments = [
        {"model_name": "smart", "litellm_params": {"model": model, "api_key": KEY, "api_base": upstream.url}}
        for model in ("openai/gpt-4o", "openai/gpt-4")
    ]
    server = SimpleNamespace(llm_router=litellm.Router(model_list=deployments))
    monkeypatch.setitem(sys.modules, "litellm.proxy.proxy_server", server)
    data = {"model": "smart", "messages": chats.agent(turns=60)}
    assert chats.size(data) > 8192
    asyncio.run(Callback().async_pre_call_hook(None, None, data, "acompletion"))

    assert (data["model"], chats.size(data) < 8192) == ("smart", True)
