"""Seeded mutations of valid input. Set FUZZ_EXAMPLES for a longer run."""

import copy
import json
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graticule import tokens
from graticule.distill.excerpt import best, excerpt
from graticule.distill.kinds import KINDS
from graticule.distill.reading import read_output
from graticule.wire.document import Refusal
from graticule.wire.sse import Framer, events_in
from tests import chats
from tests.chats import Session
from tests.providers.formats import ALL_DIALECTS, TOOLS, in_dialect

fuzz = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "80")))
WORDS = """type text role user assistant system tool content tool_result tool_use thinking function_call reasoning
    function_call_output shell_call_output compaction image document message id call_id output input cache_control
    parts model functionCall functionResponse name args response inlineData agent_message mcp_call container_upload
    status running tool_reference defer_loading approval_request_id"""
scalars = st.sampled_from([None, True, 0, -1, 1.5, "", "\ud83d", "\0", *WORDS.split()])
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=3)
    ),
    max_leaves=4,
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
@fuzz
@given(
    st.lists(
        st.tuples(st.integers(0, 10**4), values, st.sampled_from(["set", "set", "drop", "add"])),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_request_is_refused_or_bounded(dialect, edits):
    messages = chats.agent(*chats.says("Never use tabs."), turns=5)
    body = copy.deepcopy(in_dialect(dialect, messages, tools=TOOLS[dialect], thinking={"type": "enabled"}))
    for where, value, how in edits:
        holder, key = (found := list(places(body)))[where % len(found)]
        if how == "drop":
            del holder[key]
        elif how == "add" and isinstance(holder, dict) and isinstance(value, dict):
            holder.update(copy.deepcopy(value))
        else:
            holder[key] = copy.deepcopy(value)

    with suppress(Refusal):
        result = Session(900, dialect=dialect, rules=[{"text": "Be brief."}]).rewrite(
            json.dumps(body).encode()
        )
        assert result.record.tokens_after <= 900 or result.job.request.on_server
        assert json.loads(result.body)


@fuzz
@given(
    st.lists(
        st.sampled_from(
            [b"data:", b" ", b"\n", b"\r", b"\r\n", b": c", b"event: e", b"{}", b"\xff", b"\xef\xbb\xbf"]
        )
    ),
    st.integers(1, 9),
)
def test_framing_any_bytes_loses_none_and_finds_the_same_data(parts, size):
    stream, framer = b"".join(parts), Framer()
    wholes = [framer.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    events = [event for whole in (*wholes, framer.rest()) for event in events_in(whole)]

    assert b"".join(event.raw for event in events) == stream
    assert [e.data for e in events if e.data] == [e.data for e in events_in(stream) if e.data]


FRAGMENTS = [
    "\n", "\n", "\r", "\t", "  ", "\x1b[31m", "\ud83d", "\0", "语言", "{", "}", "[", "]", '"a": 1,', '{"id": 1}', "<html>", "<p>",
    "</p>", "<!--", "<![", "&#x", "diff --git a/x b/x", "@@ -1 +1 @@", "+", "-", "|", "| a | b |", "1\t", "12:", "a.py:3:",
    "def f():", "Traceback (most recent call last):", '  File "a", line 1', "ERROR: x", "FAILED a::b", "1 failed in 1s",
    "Exit code: 1", "<returncode>1</returncode>", "<system-reminder>", "x" * 700, "9" * 30,
]  # fmt: skip


@fuzz
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40), st.integers(1, 6), st.sampled_from([None, *KINDS]))
def test_any_text_can_be_read_as_any_kind_and_cut_to_size(fragments, times, kind):
    reading = read_output("".join(fragments) * times, tokens.count, kind)
    assert tokens.count(excerpt(reading, best(reading, 100))) <= 130
