"""Counting and windows that are right for the model."""

import pytest

from graticule.wire.complaints import Overflow, complaint_in
from tests import chats
from tests.chats import agent, body, user
from tests.providers.fake import Agent, size
from tests.providers.formats import DIALECTS, in_dialect
from tests.providers.sdks import sdk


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


@pytest.mark.parametrize(
    ("error", "figures"),
    [
        ("This model's maximum context length is 8,192 tokens. However, your messages resulted in 9000 tokens.", (8192, 9000)),
        ("maximum context length is 4096 tokens. However, you requested 5000 tokens (4500 in the messages, 500", (4096, 4500)),
        (r"prompt is too long: 210345 tokens \u003e 200000 maximum", (200_000, 210_345)),
        ("input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000", (200_000, 190_000)),
        ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", (1_048_576, 1_200_000)),
        ('{"type":"exceed_context_size_error","n_prompt_tokens":1400,"n_ctx":1024}', (1024, 1400)),
        ("Input is too long for requested model.", (None, None)),
    ],
)  # fmt: skip
def test_each_providers_overflow_wording_is_understood(error, figures):
    assert complaint_in(error.encode()) == Overflow(*figures)


def test_other_errors_are_no_overflow():
    assert complaint_in(b"Rate limit reached: 30000 tokens per minute") is None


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
