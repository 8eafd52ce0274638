import json

import pytest

from graticule.wire.complaints import Overflow, complaint_in
from tests import chats

WORDINGS = [
    ("context_length_exceeded", ()),
    ("This model's maximum context length is 8,192 tokens. However, your messages resulted in 9000 tokens.", (8192, 9000)),
    ("maximum context length is 4096 tokens. However, you requested 5000 tokens (4500 in the messages, 500", (4096, 4500)),
    ("Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 280000 tokens.", (272_000, 280_000, True)),
    ("Your input exceeds the context window of this model.", ()),
    ("prompt is too long: 210345 tokens > 200000 maximum", (200_000, 210_345)),
    ("input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000", (200_000, 190_000)),
    ("The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).", (1_048_576, 1_200_000, True)),
    ("Input is too long for requested model.", ()),
    ("Too many input tokens. Max input tokens: 8192, request input token count: 9000", (8192, 9000, True)),
    ('{"type":"exceed_context_size_error","n_prompt_tokens":1400,"n_ctx":1024}', (1024, 1400)),
    ("request (5000 tokens) exceeds the available context size (4096 tokens)", (4096, 5000)),
    ("The number of tokens to keep from the initial prompt is greater than the context length", ()),
    ("You passed 5000 input tokens and requested 100 output tokens. However, the model's context length is only 4096 tokens", (4096, 5000)),
    ("The input (5000 tokens) is longer than the model's context length (4096 tokens).", (4096, 5000)),
    ("Your request exceeded model token limit: 262144", (262_144,)),
    ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens and 100 `max_new_tokens`", (4096, 5000)),
    ("invalid params, context window exceeds limit (2013)", ()),
    ("Prompt exceeds max length", ()),
    ("Range of input length should be [1, 30720]", (30_720, None, True)),
    ("prompt token count of 140000 exceeds the limit of 128000", (128_000, 140_000, True)),
    ("Please reduce the length of the messages or completion.", ()),
    ("Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192", (8192, 9000)),
    ("prompt too long; exceeded max context length by 1200 tokens", ()),
    ("This model's maximum prompt length is 131072 but the request contains 140000 tokens.", (131_072, 140_000, True)),
]  # fmt: skip


@pytest.mark.parametrize(("error", "figures"), WORDINGS)
def test_each_providers_overflow_wording_is_understood(error, figures):
    # As Go's encoder writes it.
    escaped = json.dumps({"message": error}).replace(">", r"\u003e").replace("<", r"\u003c")

    assert complaint_in(error.encode()) == complaint_in(escaped.encode()) == Overflow(*figures)


@pytest.mark.parametrize(
    "error",
    [
        "Rate limit reached: 30000 tokens per minute",
        "Too many tokens, please wait before trying again.",
        "Invalid 'user': string too long. Expected a string with maximum length 64",
        "max_tokens: 200000 > 128000, which is the maximum allowed number of output tokens",
    ],
)
def test_other_errors_are_no_overflow(error):
    assert complaint_in(error.encode()) is None


def test_every_wording_gets_a_smaller_retry(host, upstream):
    proxy, history = host(), chats.body(chats.agent(turns=6))
    for n, (error, _) in enumerate(WORDINGS):
        answers = iter([({"error": {"message": error}}, 400), ({}, 200)])
        upstream.script = lambda call, answers=answers: call.reply(*next(answers))

        assert proxy.post(history, authorization=f"Bearer caller-{n}").status == 200, error
        assert len(upstream.calls[-1].body) < len(upstream.calls[-2].body)
