"""Each host's own spelling of the routes, through its own SDK."""

import anthropic
import openai
import pytest
from google.oauth2.credentials import Credentials

from graticule.server.targets import url_for
from graticule.wire import DIALECTS, endpoint_at
from tests import chats
from tests.providers.answers import run
from tests.providers.fake import Agent, saying, size
from tests.providers.formats import MODELS, PATHS, in_dialect
from tests.providers.sdks import client_of, gemini_client, sdk
from tests.server.test_rounds import PORT
from tests.servers import KEY

VERSION = "2025-04-01-preview"
PROJECT = "projects/p/locations/global/publishers"


def azure(origin):
    return client_of(openai.AzureOpenAI, azure_endpoint=origin, api_version=VERSION, api_key=KEY)


def claude_at_vertex(origin):
    options = {"project_id": "p", "region": "global", "access_token": KEY}
    return client_of(anthropic.AnthropicVertex, base_url=f"{origin}/v1", **options)


def gemini_at_vertex(origin):
    return gemini_client(origin, vertexai=True, project="p", location="global", credentials=Credentials(KEY))


def at(path):
    return lambda origin: client_of(openai.OpenAI, base_url=origin + path, api_key=KEY)


@pytest.mark.parametrize(
    ("dialect", "connect", "base", "target"),
    [
        ("chat", azure, "", f"/openai/deployments/gpt-4o/chat/completions?api-version={VERSION}"),
        ("responses", azure, "", f"/openai/responses?api-version={VERSION}"),
        ("responses", at("/openai/v1"), "", "/openai/v1/responses"),
        ("responses", at("/v1"), "/openai/v1", "/openai/v1/responses"),
        ("chat", at(""), "/api/v1", "/api/v1/chat/completions"),
        (
            "messages",
            claude_at_vertex,
            "",
            f"/v1/{PROJECT}/anthropic/models/claude-opus-5-5:streamRawPredict",
        ),
        (
            "gemini",
            gemini_at_vertex,
            "",
            f"/v1beta1/{PROJECT}/google/models/gemini-3-pro:streamGenerateContent?alt=sse",
        ),
    ],
)
def test_a_hosts_own_route_gets_the_budget_the_rules_and_the_log(
    host, upstream, provider, dialect, connect, base, target
):
    provider.model = saying(run("serve --port 8080"), run("ls"))
    proxy = host(3000, PORT, upstream=upstream.url.removesuffix("/v1") + base)
    with sdk(dialect, proxy.url, stream=True, client=connect(proxy.url.removesuffix("/v1"))) as post:
        agent = Agent(dialect, post)
        assert agent.step(chats.log(0, 400))["calls"] == [{"command": "ls"}]
        agent.step()

    assert {call.path for call in upstream.calls} == {target}
    assert KEY in str(upstream.calls[0].headers)
    assert size(dialect, provider.accepted[-1]) <= 3000 < size(dialect, agent.body)
    assert {(record["dialect"], record["model"]) for record in proxy.records()} == {
        (dialect, MODELS[dialect])
    }


def test_vertex_counts_what_would_be_sent(host, upstream, provider):
    with claude_at_vertex(host(3000).url.removesuffix("/v1")) as client:
        body = in_dialect("messages", chats.agent())
        assert (
            client.messages.count_tokens(model=body["model"], messages=body["messages"]).input_tokens <= 3000
        )


def test_every_route_is_served_with_and_without_v1(host, upstream, provider):
    proxy = host(3000)
    for dialect in ("chat", "messages", "responses"):
        for prefix in ("", "/v1", "/v1/v1"):
            response = proxy.post(
                in_dialect(dialect, chats.agent()), prefix + PATHS[dialect].removeprefix("/v1")
            )
            assert (response.headers["x-graticule-action"], upstream.calls[-1].path) == (
                "collected",
                PATHS[dialect],
            )
    proxy.request("GET", "/models")
    assert upstream.calls[-1].path == "/v1/models"


@pytest.mark.parametrize(
    ("base", "path", "url"),
    [
        ("http://u", "/v1/chat/completions", "http://u/chat/completions"),
        ("http://u/v1beta/openai", "/v1/chat/completions", "http://u/v1beta/openai/chat/completions"),
        (
            "http://u/openai/deployments/d",
            "/v1/chat/completions",
            "http://u/openai/deployments/d/chat/completions",
        ),
        (
            "http://u/openai",
            "/v1/deployments/d/chat/completions",
            "http://u/openai/deployments/d/chat/completions",
        ),
        (
            "http://u/openai",
            "/openai/deployments/d/chat/completions",
            "http://u/openai/deployments/d/chat/completions",
        ),
        (
            "http://u",
            "/v1/openai/deployments/d/chat/completions",
            "http://u/openai/deployments/d/chat/completions",
        ),
        ("http://u/api/v1", "/api/v1/chat/completions", "http://u/api/v1/chat/completions"),
        ("http://u", "/anthropic/v1/messages", "http://u/anthropic/v1/messages"),
        ("http://u", "/v1/models/m:generateContent", "http://u/v1/models/m:generateContent"),
        (
            "http://u/gateway/v1",
            "/v1beta/models/m:generateContent",
            "http://u/gateway/v1beta/models/m:generateContent",
        ),
        ("http://u/v1beta", "/models/m:generateContent", "http://u/v1beta/models/m:generateContent"),
        ("http://u", "/models/m:generateContent", "http://u/v1beta/models/m:generateContent"),
        (
            "http://u/v1",
            f"/v1/{PROJECT}/anthropic/models/m:rawPredict",
            f"http://u/v1/{PROJECT}/anthropic/models/m:rawPredict",
        ),
        ("http://u/v1", "/api/chat", "http://u/api/chat"),
        ("http://u/v1", "/admin/keys", "http://u/v1/admin/keys"),
    ],
)
def test_a_path_joins_the_upstreams_base_url(base, path, url):
    endpoint = endpoint_at(path)
    assert url_for(base, DIALECTS[endpoint.dialect if endpoint else "chat"], path) == url


def test_a_request_for_another_host_does_not_go_to_the_default_provider(host, upstream, monkeypatch):
    monkeypatch.setattr(DIALECTS["chat"], "default_url", upstream.url)
    proxy = host(upstream=None, providers=(("chat", upstream.url),))
    with (
        azure(proxy.url.removesuffix("/v1")) as client,
        pytest.raises(openai.NotFoundError, match="--upstream"),
    ):
        client.chat.completions.create(model="d", messages=[chats.user("Hi")])
    assert upstream.calls == []


def test_a_held_key_goes_in_the_header_that_each_host_reads(host, upstream, provider, monkeypatch):
    monkeypatch.setenv("HELD", "held-key")
    proxy = host(config=f"upstreams: {{mine: {{url: '{upstream.url}', api_key_env: HELD}}}}", upstream="mine")
    bearer = {"authorization": "Bearer held-key"}
    for dialect, path, expected in [
        ("chat", "/openai/deployments/d/chat/completions", {"api-key": "held-key"}),
        # vLLM reads only the bearer token, and others only Anthropic's header.
        ("messages", "/v1/messages", {"x-api-key": "held-key", **bearer}),
        ("messages", f"/v1/{PROJECT}/anthropic/models/m:rawPredict", bearer),
        ("gemini", f"{PATHS['gemini']}?key={KEY}", {"x-goog-api-key": "held-key"}),
        ("gemini", f"/v1/{PROJECT}/google/models/m:generateContent", bearer),
    ]:
        assert proxy.post(in_dialect(dialect, [chats.user("Hi")]), path).status == 200
        call = upstream.calls[-1]
        assert {name: value for name, value in call.headers.items() if "held-key" in value} == expected
        assert KEY not in f"{call.path}{call.headers}"
