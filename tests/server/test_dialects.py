"""The dialects through the server, with their official SDKs."""

import gzip
import json

import anthropic
import openai
import pytest
from backports import zstd
from google.genai.errors import ClientError

from tests import chats
from tests.providers.fake import Agent, size, tokens_of
from tests.providers.formats import ALL_DIALECTS, DIALECTS, PATHS, as_chat, in_dialect
from tests.providers.sdks import ERRORS, sdk
from tests.servers import cli

each_dialect = pytest.mark.parametrize("dialect", ALL_DIALECTS)
plain_and_streamed = pytest.mark.parametrize("stream", [False, True])


@each_dialect
@plain_and_streamed
def test_a_tool_loop_goes_through_several_collections(host, provider, dialect, stream):
    proxy = host(3000)
    with sdk(dialect, proxy.url, stream=stream) as post:
        agent = Agent(dialect, post)
        agent.work(24)

    provider.assert_bounded(dialect, 3000)
    record = proxy.records()[-1]
    assert (record["dialect"], record["usage"]["completion"]) == (dialect, 7)
    assert record["usage"]["prompt"] == tokens_of(agent.reply)[0] == size(dialect, provider.accepted[-1])
    assert "+[graticule: messages up to" in proxy.cli("show", "last").output


@each_dialect
@plain_and_streamed
def test_echo_speaks_each_dialect(host, upstream, dialect, stream):
    with sdk(dialect, host().url, stream=stream) as post:
        assert "'Ping'" in Agent(dialect, post, "Ping", model="echo").step()["content"]
    assert not upstream.calls


@each_dialect
@plain_and_streamed
def test_a_setting_shows_clients_their_original_size(host, provider, dialect, stream):
    proxy = host(3000, policy="usage: original")
    with sdk(dialect, proxy.url, stream=stream) as post:
        agent = Agent(dialect, post)
        agent.work(20)

    record = proxy.records()[-1]
    assert record["usage"]["prompt"] <= 3000 < record["tokens_before"] * 0.9 < tokens_of(agent.reply)[0]
    assert tokens_of(agent.reply)[0] <= record["tokens_before"]


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_token_counts_are_of_what_would_be_sent_and_leave_no_record(host, provider, dialect):
    proxy = host(3000)
    with sdk(dialect, proxy.url) as post:
        agent = Agent(dialect, post)
        agent.work(15)
        path = PATHS[dialect] + ("/count_tokens" if dialect == "messages" else "/input_tokens")
        counted = proxy.post(agent.body, path).json["input_tokens"]
        agent.step()

    assert counted == size(dialect, provider.accepted[-1])
    assert len(proxy.records()) == 16


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_compressed_bodies_are_read_up_to_the_size_limit(host, provider, encoding, compress):
    proxy, data = host(3000), json.dumps(in_dialect("responses", chats.agent())).encode()

    def status(body):
        return proxy.post(body, PATHS["responses"], content_encoding=encoding).status

    assert status(compress(data[:900]) + compress(data[900:])) == 200
    assert size("responses", provider.accepted[0]) <= 3000
    assert (status(compress(data)[:-30]), status(compress(b" " * (65 << 20), 1))) == (400, 413)


def test_a_websocket_upgrade_is_told_to_fall_back(host, upstream):
    response = host().request("GET", "/v1/responses", upgrade="websocket", connection="Upgrade")
    assert (response.status, upstream.calls) == (426, [])


def test_each_dialect_goes_to_its_own_provider_unless_one_upstream_is_named(host, upstream, monkeypatch):
    monkeypatch.setenv("HELD", "held-key")
    own = tuple((dialect, f"{upstream.url}/{dialect}") for dialect in DIALECTS)
    config = f"upstreams: {{mine: {{url: '{upstream.url}', api_key_env: HELD}}}}\nmodels: {{held: {{upstream: mine}}}}"
    proxy, hello = host(config=config, upstream=None, providers=own), [chats.user("Hi")]
    for dialect in DIALECTS:
        proxy.post(in_dialect(dialect, hello), PATHS[dialect] + "?beta=true", anthropic_beta="a,b")
    proxy.request("GET", "/v1/models", anthropic_version="2023-06-01")
    proxy.post(in_dialect("messages", hello, model="held"), PATHS["messages"])

    assert [call.path for call in upstream.calls[:4]] == [
        "/v1/chat/chat/completions?beta=true",
        "/v1/messages/messages?beta=true",
        "/v1/responses/responses?beta=true",
        "/v1/messages/models",
    ]
    assert upstream.calls[1].headers["anthropic-beta"] == "a,b"
    assert (upstream.calls[4].headers["x-api-key"], upstream.calls[4].headers["authorization"]) == (
        "held-key",
        "Bearer held-key",
    )


def test_the_proxys_own_errors_are_in_anthropics_format_for_its_clients(host, upstream):
    proxy = host()
    assert proxy.post({"model": "m", "messages": [{"role": "tool"}]}, PATHS["messages"]).json == {
        "type": "error",
        "error": {
            "type": "invalid_request_error",
            "message": "'messages[0].role' must be one of user, assistant, system.",
        },
    }


@each_dialect
def test_a_stream_that_breaks_off_raises_in_the_client(host, provider, dialect):
    provider.deliver = lambda call, events: call.send(b"".join(events[:3]) + events[3][:20])
    with sdk(dialect, host().url, stream=True) as post, pytest.raises(ERRORS, match="upstream"):
        Agent(dialect, post).step()


@pytest.mark.parametrize(
    ("dialect", "words"),
    [("chat", "maximum context length is"), ("messages", r"prompt is too long: \d+ tokens > \d+ maximum"), ("responses", "exceeds the context window"), ("gemini", "exceeds the maximum number of tokens")],
)  # fmt: skip
@plain_and_streamed
def test_a_history_near_the_size_limit_gets_the_providers_overflow_error_but_may_be_summarised(
    host, provider, dialect, words, stream
):
    history = chats.agent()
    with sdk(dialect, host(3000, "server: {overflow_megabytes: 0.01}").url, stream=stream) as post:
        with pytest.raises((openai.APIError, anthropic.BadRequestError, ClientError), match=words):
            post(in_dialect(dialect, history))
        post(in_dialect(dialect, history + chats.says("Summarise our conversation so far.")))
    assert len(provider.accepted) == 1


@each_dialect
def test_a_request_for_a_summary_may_fill_the_window_where_the_budget_is_not_hard(host, provider, dialect):
    history = chats.agent(*chats.step(chats.log(0, 3500)), *chats.step(chats.log(1, 3500)), turns=2)
    asked = in_dialect(dialect, history + chats.says("Create a detailed summary of the conversation so far."))
    proxy = host(config="models: {'*': {window: 200k}}")
    proxy.post(in_dialect(dialect, history), PATHS[dialect])
    proxy.post(asked, PATHS[dialect])
    proxy.post(asked, PATHS[dialect], x_graticule_budget="50k")

    usual, summary, hard = provider.accepted
    assert summary == asked
    assert size(dialect, hard) <= 50_000
    assert size(dialect, usual) <= 100_000 < size(dialect, asked)


@each_dialect
def test_rewrite_and_replay_read_each_dialect(dialect, tmp_path):
    (file := tmp_path / "request.json").write_text(json.dumps(in_dialect(dialect, chats.agent())))
    forwarded = json.loads(cli("rewrite", file, "--budget", 3000).stdout)
    results = json.loads(cli("replay", file, "--budget", 3000, "--json").stdout)["results"]

    assert "archived to fit" in as_chat(dialect, forwarded)[1]["content"]
    assert [(r["requests"], r["over_budget"] > 0) for r in results] == [(31, True), (31, False), (31, False)]
