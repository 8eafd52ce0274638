import json

import pytest

from graticule import tokens
from graticule.wire import dialects
from graticule.wire.asides import takes_aside, with_aside
from tests import chats
from tests.providers.formats import ARRAYS, TOOLS, in_dialect
from tests.providers.rules import check

DIALECTS = dialects(tokens.count)
JSON = {"type": "json_schema", "schema": {"type": "object"}}
MARK = {"cache_control": {"type": "ephemeral"}}


def asked(name, body):
    dialect = DIALECTS[name]
    got = json.loads(with_aside(dialect, dialect.parse(json.dumps(body).encode()), "Well?", 500).source)
    check(name, got)
    return got


@pytest.mark.parametrize(
    ("dialect", "fields", "changes"),
    [
        ("chat", {"max_tokens": 900, "tool_choice": "auto", "prompt_cache_key": "k"}, {}),
        ("chat", {"max_completion_tokens": 9, "stop": ["\n"]}, {"max_completion_tokens": 500, "stop": None}),
        ("chat", {"tool_choice": "required"}, {"tool_choice": "none"}),
        ("chat", {"response_format": JSON}, {"response_format": None}),
        ("messages", {"max_tokens": 900, "tool_choice": {"type": "auto"}, **MARK}, {}),
        ("messages", {"max_tokens": 1100, "thinking": {"type": "enabled", "budget_tokens": 1024}}, {"max_tokens": 1524}),
        ("messages", {"max_tokens": 900, "tool_choice": {"type": "any"}}, {"tool_choice": {"type": "none"}}),
        ("messages", {"max_tokens": 900, "tools": [{"type": "tool_search_tool_bm25_20251119"}]}, {}),
        ("messages", {"max_tokens": 900, "mcp_servers": [{"name": "m"}]}, {"tool_choice": {"type": "none"}}),
        ("messages", {"max_tokens": 900, "output_config": {"effort": "low", "format": JSON}}, {"output_config": {"effort": "low"}}),
        ("responses", {"text": {"verbosity": "low"}, "tools": [{"type": "tool_search"}, {"type": "local_shell"}]}, {}),
        ("responses", {"tools": [{"type": "mcp"}], "text": {"format": JSON}}, {"tool_choice": "none", "text": None}),
        ("responses", {"tools": [{"type": "web_search"}]}, {"tool_choice": "none"}),
        ("gemini", {"generationConfig": {"temperature": 0}}, {}),
        ("gemini", {"generation_config": {"max_output_tokens": 9, "response_mime_type": "application/json"}}, {"generation_config": {"max_output_tokens": 500}}),
        ("gemini", {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}, {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}),
        ("gemini", {"tools": [*TOOLS["gemini"], {"codeExecution": {}}]}, {"tools": TOOLS["gemini"]}),
    ],
)  # fmt: skip
def test_only_what_would_prevent_a_plain_answer_is_changed(dialect, fields, changes):
    body = in_dialect(dialect, [chats.user("Hi.")], **{"tools": TOOLS[dialect], **fields})
    got = asked(dialect, body)

    assert "Well?" in str(got[ARRAYS[dialect]].pop())
    assert got == {name: value for name, value in (body | changes).items() if value is not None}


def test_a_template_that_must_alternate_gets_it_inside_the_last_message():
    history = chats.agent(turns=1)
    got = asked("chat", chats.body(history, model="mistralai/Devstral-Small"))["messages"]

    assert got == [*history[:-1], {**history[-1], "content": history[-1]["content"] + "\n\nWell?"}]


def test_a_closing_system_message_stays_last():
    body = in_dialect("messages", [chats.user("Hi.")])
    body["messages"].append({"role": "system", "content": "Be brief."})

    assert [turn["role"] for turn in asked("messages", body)["messages"]] == ["user", "user", "system"]


def test_a_request_that_is_not_the_users_to_answer_takes_none():
    def takes(dialect, body):
        return takes_aside(DIALECTS[dialect].parse(json.dumps(body).encode()))

    waiting = in_dialect("messages", chats.agent(turns=1))
    assert takes("messages", waiting)
    waiting["messages"][1]["content"].insert(0, {"type": "server_tool_use", "id": "s", "name": "web_search"})

    assert not takes("messages", waiting)
    assert not takes("chat", chats.body([chats.user("Hi."), chats.assistant("Well,")]))
    assert not takes("chat", chats.body([chats.user("Hi.")], n=2))
