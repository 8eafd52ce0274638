"""What is particular to the Responses format."""

import json

import pytest

from graticule.wire.document import Refusal
from tests import chats
from tests.chats import Session, agent
from tests.providers.formats import in_dialect
from tests.providers.rules import check

TASK = {"role": "user", "content": "Fix it."}


def forward(items, budget=3000, **settings):
    result = Session(budget, dialect="responses", **settings).rewrite({"model": "gpt-5", "input": items})
    assert result.record.action != "fallback", result.record.events
    assert result.record.tokens_after <= budget
    check("responses", got := json.loads(result.body))
    return got["input"]


def work(turns=30):
    return in_dialect("responses", agent(turns=turns))["input"][1:]


def test_tools_instructions_settings_and_summaries_inside_the_input_all_stay():
    lasting = [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "bash"}]},
        {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Be good."}]},
        TASK,
        {"type": "compaction", "encrypted_content": "QUJD" * 500},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
    ]
    got = forward([*lasting, *work(), {"type": "compaction_trigger"}])

    assert [item for item in lasting if item not in got] == [TASK]
    assert got[-1] == {"type": "compaction_trigger"}


@pytest.mark.parametrize("budget", range(1500, 4000, 500))
def test_a_call_whose_output_comes_after_the_models_next_words_keeps_it(budget):
    items = [TASK]
    for n in range(12):
        calls = [
            {"type": "custom_tool_call", "call_id": f"{n}{k}", "name": "exec", "input": "ls"} for k in "ab"
        ]
        first, second = (
            {"type": "custom_tool_call_output", "call_id": f"{n}{k}", "output": chats.source(n)} for k in "ab"
        )
        items += [*calls, first, {"role": "assistant", "content": "Waiting.", "phase": "commentary"}, second]

    assert len(forward(items, budget)) < len(items)


def test_a_shells_output_is_cut_in_its_own_shape():
    call = {"type": "shell_call", "call_id": "s", "action": {"commands": ["make"]}}
    outcome = {"type": "exit", "exit_code": 2}
    output = [{"stdout": chats.log(0, 900), "stderr": "error: no rule to make target", "outcome": outcome}]
    (run,) = forward([TASK, call, {"type": "shell_call_output", "call_id": "s", "output": output}])[-1][
        "output"
    ]

    assert run["outcome"] == outcome
    assert "error: no rule to make target" in run["stdout"]


def test_a_screenshot_is_never_edited_and_a_note_follows_it_instead():
    shot = {"type": "computer_screenshot", "image_url": "data:image/png;base64," + "A" * 100_000}
    items = [
        TASK,
        {"role": "assistant", "content": "Well?"},
        {"role": "user", "content": "Never close the editor."},
    ]
    for n in range(12):
        items.append({"type": "computer_call", "call_id": f"c{n}", "action": {"type": "screenshot"}})
        items.append({"type": "computer_call_output", "call_id": f"c{n}", "output": shot})
    got = forward(items, 9000)

    assert all(item in items for item in got if item.get("type") == "computer_call_output")
    assert any("reminder" in str(item) for item in got if item.get("role") == "user")


def test_a_plain_string_is_one_user_message():
    assert forward("Hi") == "Hi"
    assert "Be brief." in forward("Hi", rules=[{"text": "Be brief."}])[0]["content"]


@pytest.mark.parametrize(
    ("items", "param"),
    [
        (5, "input"),
        ([7], "input[0]"),
        ([{"role": "tool"}], "input[0].role"),
        ([{"type": "function_call"}], "input[0].name"),
    ],
)
def test_bad_input_names_the_field(items, param):
    with pytest.raises(Refusal) as caught:
        forward(items)
    assert caught.value.param == param


def late(turns, output, before=()):
    """A job that answers only after many more turns."""
    talk = [m for n in range(turns) for m in (chats.assistant(chats.log(n, 20)), chats.user("Go on."))]
    call = {"type": "function_call", "call_id": "job", "name": "build", "arguments": "{}"}
    return [TASK, call, *before, *talk, {"type": "function_call_output", "call_id": "job", "output": output}]


@pytest.mark.parametrize("lines", [1, 900])
def test_a_late_result_whose_call_has_left_is_quoted_as_data(lines):
    last = forward(late(20, f"{chats.log(0, lines)}\nERROR: the build broke"))[-1]

    assert last["role"] == "user"
    assert "ERROR: the build broke" in last["content"][0]["text"].partition("<data-")[2]


@pytest.mark.parametrize("budget", range(1500, 4000, 500))
def test_a_late_result_and_its_call_are_never_forwarded_alone(budget):
    items = late(2, "Built.", before=[chats.user("Meanwhile, keep this in mind.")])
    for turns in range(12):
        forward(items + work(turns), budget, pins=[{"pattern": "keep this in mind"}])
        forward(items + work(turns), budget, pins=[{"pattern": "^Built"}])
