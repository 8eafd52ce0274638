"""Counting and windows that are right for the model."""

import pytest

from tests import chats
from tests.chats import agent, body, user
from tests.providers.answers import sse
from tests.providers.fake import Agent, size
from tests.providers.formats import DIALECTS, PATHS, in_dialect
from tests.providers.sdks import sdk
from tests.wire.test_attachments import packed_pdf, spelled


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_ratio_is_learned_from_usage_so_that_the_bound_holds_in_the_models_tokens(host, provider, dialect):
    provider.ratio, provider.binds, proxy = 1.52, False, host(4000)
    with sdk(dialect, proxy.url, stream=True) as post:
        Agent(dialect, post, model="qwen-3").work(24)

    provider.assert_bounded(dialect, 4000 / 1.52)
    ratios = {record["ratio"] for record in proxy.records()[3:]}
    assert 1.3 <= min(ratios) <= max(ratios) <= 1.55
    assert all(round(ratio * 20, 6).is_integer() for ratio in ratios)


def test_what_is_learned_changes_no_retry_and_outlives_a_restart(host, provider):
    provider.ratio, sent = 1.5, body(agent(turns=9), model="qwen-3")
    proxy = host(4000)
    proxy.post(sent), proxy.post(sent)
    host(4000).post({**sent, "messages": agent(turns=10)})

    assert provider.accepted[0] == provider.accepted[1] == sent
    assert chats.size(provider.accepted[2]) * 1.5 <= 4000


def test_a_new_conversation_starts_from_what_the_last_has_learned(host, provider):
    provider.ratio, proxy = 1.5, host(4000)
    proxy.post(body(agent(turns=2), model="qwen-3"))
    proxy.post(body([chats.user("Another task."), *chats.work(9)], model="qwen-3"))

    assert chats.size(provider.accepted[1]) * 1.5 <= 4000


@pytest.mark.parametrize(("model", "reported"), [("gpt-4o", 1.5), ("qwen-3", 0.1)])
def test_an_exact_count_is_trusted_and_a_low_report_never_loosens_the_bound(host, provider, model, reported):
    provider.ratio, proxy = reported, host(4000)
    for turns in (3, 30):
        proxy.post(body(agent(turns=turns), model=model))

    assert [record["ratio"] for record in proxy.records()] == [1, 1]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("stream", [False, True])
def test_after_an_overflow_the_limit_is_learned_and_the_request_retried(host, provider, dialect, stream):
    provider.window, proxy = 4000, host()
    with sdk(dialect, proxy.url, stream=stream) as post:
        Agent(dialect, post).work(30)

    assert len(provider.rejected) == len(proxy.events("retry")) == 1
    assert [record["status"] for record in proxy.records()] == [200] * 30
    assert max(size(dialect, sent) for sent in provider.accepted[-12:]) > 2200


def test_an_overflow_that_no_rewrite_cures_reaches_the_client_after_one_retry(host, upstream):
    error = b'{"error": {"message": "Input is too long for requested model."}}'
    upstream.script = lambda call: call.reply(error, 400)
    response = host().post(body(agent()))

    assert (response.status, response.body, len(upstream.calls)) == (400, error, 2)


@pytest.mark.parametrize(
    "row",
    [
        {"id": "other.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 32768}},
        {"id": "mine", "max_model_len": 4096},
    ],
)
def test_a_local_server_is_asked_once_for_its_window(host, upstream, provider, row):
    upstream.script = lambda call: call.reply({"data": [row]}) if call.command == "GET" else provider(call)
    proxy = host()
    for turns in (20, 21):
        proxy.post(in_dialect("chat", agent(turns=turns), model="mine", max_tokens=500))

    assert [call.command for call in upstream.calls] == ["GET", "POST", "POST"]
    assert [record["budget"] for record in proxy.records()] == [3596, 3596]


def test_an_overflow_that_max_tokens_caused_teaches_nothing(host, upstream):
    message = (
        "maximum context length is 32768 tokens. However, you requested 33790 tokens (1022 in the messages"
    )
    upstream.script, proxy = lambda call: call.reply({"error": {"message": message}}, 400), host()
    proxy.post(body(agent(turns=3), max_tokens=32_768))
    upstream.script = lambda call: call.reply({})
    proxy.post(body(agent()))

    assert [record["action"] for record in proxy.records()] == ["untouched"] * len(upstream.calls)


def test_neither_a_providers_fixed_overhead_nor_a_document_is_taken_for_its_vocabulary(host, upstream):
    document = user([{"type": "file", "file": {"file_id": "file-1"}}])
    proxy = host(32_000)
    for messages, reported in (([document], 90_000), (agent(turns=1), 1400), ([user("Hi")], 9)):
        upstream.script = lambda call, reported=reported: call.reply({"usage": {"prompt_tokens": reported}})
        proxy.post(body(messages, model="qwen-3"))

    assert [record["ratio"] for record in proxy.records()] == [1, 1, 1.6]


def counting(upstream, reply):
    """An upstream whose reply is made from the true size of each Chat request."""
    upstream.script = lambda call: call.reply(reply(chats.size(call.json)) if call.body else {})


def messages_usage(tokens, **more):
    return {"input_tokens": tokens, "output_tokens": 5, **more}


SUMMED = {
    "web search": ("responses", {"output": [{"type": "web_search_call"}], "usage": messages_usage(20_000)}),
    "hosted shell": ("responses", {"output": [{"type": "shell_call_output"}], "usage": messages_usage(20_000)}),
    "MCP": ("messages", {"content": [{"type": "mcp_tool_use"}], "usage": messages_usage(20_000)}),
    "counted uses": ("messages", {"usage": messages_usage(20_000, server_tool_use={"web_search_requests": 1})}),
    "compaction": ("messages", {"usage": messages_usage(20_000, iterations=[{"type": "compaction"}])}),
    "Chat": ("chat", {"choices": [{"message": {"executed_tools": [{}]}}], "usage": {"prompt_tokens": 20_000}}),
}  # fmt: skip


@pytest.mark.parametrize(("dialect", "reply"), SUMMED.values(), ids=SUMMED)
def test_usage_that_is_summed_over_a_hosted_tools_passes_teaches_nothing(host, upstream, dialect, reply):
    upstream.script, proxy = lambda call: call.reply(reply), host(8000)
    for turns in (9, 10):
        proxy.post(in_dialect(dialect, agent(turns=turns), model="newest"), PATHS[dialect])

    assert [record["ratio"] for record in proxy.records()] == [1, 1]


def test_a_hosted_tool_is_noticed_in_a_stream(host, upstream):
    events = [
        {"type": "message_start", "message": {"content": [], "usage": messages_usage(3000)}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "mcp_tool_use"}},
        {"type": "message_delta", "delta": {}, "usage": messages_usage(20_000)},
        {"type": "message_stop"},
    ]

    def script(call):
        call.begin_stream()
        for event in events:
            call.send(sse(event))
        call.send(b"")

    upstream.script, proxy = script, host(8000)
    for turns in (9, 10):
        proxy.post(in_dialect("messages", agent(turns=turns), stream=True), PATHS["messages"])

    assert [(record["ratio"], record["usage"]["prompt"]) for record in proxy.records()] == [(1, 20_000)] * 2


def test_the_first_of_several_passes_is_the_prompt_that_was_sent(host, upstream):
    def script(call):
        sent = size("messages", call.json)
        passes = [messages_usage(int(sent * n), type="message") for n in (1.4, 3)]
        call.reply({"usage": messages_usage(sent * 4, iterations=passes)})

    upstream.script, proxy = script, host(8000)
    for turns in (9, 10):
        proxy.post(in_dialect("messages", agent(turns=turns)), PATHS["messages"])

    assert 1.3 <= proxy.records()[1]["ratio"] <= 1.45


def test_a_false_ratio_refuses_nothing_and_is_corrected(host, upstream):
    proxy, instructions = host(8000), chats.system("Be careful. " * 1000)
    counting(upstream, lambda tokens: {"usage": {"prompt_tokens": tokens * 9}})
    proxy.post(body(agent(turns=9), model="qwen-3"))
    counting(upstream, lambda tokens: {"usage": {"prompt_tokens": tokens}})
    statuses = [proxy.post(body([instructions, user(text)], model="qwen-3")).status for text in ("Hi", "Ho")]

    assert statuses == [200, 200]
    assert proxy.events("warning") == [
        "the learned ratio of 4.0 would leave no room for this request, so the upstream is left to judge it"
    ]


@pytest.mark.parametrize("error", ["The maximum context length is 1024 tokens.", "Input is too long."])
def test_a_false_window_or_limit_refuses_nothing(host, upstream, error):
    proxy, history = host(), agent(turns=6)
    answers = iter([({"error": {"message": error}}, 400)])
    upstream.script = lambda call: call.reply(*next(answers, ({}, 200)))
    proxy.post(body(history))
    grown = body([*history, *chats.says("Go on.")], tools=[tool_of("Does a thing. " * 1000)])

    assert proxy.post(grown).status == 200
    assert "would leave no room" in proxy.events("warning")[-1]


def tool_of(description):
    return {"type": "function", "function": {"name": "big", "description": description}}


def test_what_the_user_has_set_still_refuses(host, provider):
    provider.ratio, proxy = 1.5, host(2000)
    proxy.post(body(agent(turns=4), model="qwen-3"))

    assert (
        proxy.post(body([user("Hi")], model="qwen-3", tools=[tool_of("Does a thing. " * 1000)])).status == 400
    )


@pytest.mark.parametrize(
    ("reported", "more"), [(4096, {}), (2900, {"system_fingerprint": "fp_ollama"})], ids=["full", "Ollama"]
)
def test_silent_truncation_is_warned_of_and_the_next_request_fits(host, upstream, reported, more):
    counting(upstream, lambda tokens: {"usage": {"prompt_tokens": min(tokens, reported)}, **more})
    proxy = host()
    for history in (agent(turns=60), agent(turns=61), [user("Another task."), *chats.work(60)]):
        proxy.post(body(history, model="llama3.2"))

    first, *later = (chats.size(call.json) for call in upstream.calls if call.body)
    assert first > 10_000 and max(later) < 4096
    (warning,) = (reason for reason in proxy.events("warning") if "upstream" in reason)
    assert f"counted {reported:,} of about" in warning and "OLLAMA_CONTEXT_LENGTH" in warning


def test_a_server_that_reports_only_what_its_cache_lacked_is_not_taken_to_truncate(host, upstream):
    sizes, proxy = [0], host()

    def uncached(tokens):
        sizes.append(tokens)
        return {"usage": {"prompt_tokens": tokens - sizes[-2]}}

    counting(upstream, uncached)
    for turns in (50, 60):
        proxy.post(body(agent(turns=turns), model="llama3.2"))

    assert sizes[-1] - sizes[-2] > 1024
    assert proxy.events("warning") == []


def test_a_reply_that_filled_the_window_teaches_it(host, upstream):
    reply = {"stop_reason": "model_context_window_exceeded", "usage": messages_usage(3995)}
    upstream.script, proxy = lambda call: call.reply(reply), host()
    for turns in (14, 15):
        proxy.post(in_dialect("messages", agent(turns=turns), max_tokens=500), PATHS["messages"])

    assert proxy.records()[1]["budget"] == 3500


def test_a_guessed_window_is_logged_until_the_provider_corrects_it(host, provider):
    provider.window, proxy = 4000, host()
    for turns in (3, 30, 31):
        proxy.post(body(agent(turns=turns), model="claude-opus-9", max_tokens=500))

    assert [(r["window_guessed"], r["budget"]) for r in proxy.records()] == [
        (True, 100_000),
        (False, 3500),
        (False, 3500),
    ]
    assert "window is a guess: 1,000,000 tokens, like that of claude-opus-" in proxy.events("note")[0]


@pytest.mark.parametrize(
    ("pages", "budget", "refuses", "sent_whole"),
    [
        (100, None, False, [True]),
        (100, None, True, [True, False]),
        (900, None, False, [False]),
        (100, 120_000, False, [False]),
    ],
    ids=["may fit", "refused", "cannot fit", "hard budget"],
)
def test_under_auto_a_pdf_is_not_dropped_on_an_estimate(host, upstream, pages, budget, refuses, sent_whole):
    error = "This model's maximum context length is 128000 tokens. However, your messages resulted in 150000 tokens."
    answers = iter([({"error": {"message": error}}, 400)] * refuses)
    upstream.script = lambda call: call.reply(*next(answers, ({}, 200)))
    data = spelled(packed_pdf(pages))
    parts = [{"type": "file", "file": {"file_data": data}}, {"type": "text", "text": "Sum it up."}]

    assert host(budget).post(body([user(parts)], model="gpt-4o")).status == 200
    assert [data.encode() in call.body for call in upstream.calls] == sent_whole
