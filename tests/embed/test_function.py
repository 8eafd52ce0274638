import asyncio
import copy
import json
import subprocess
import sys

import pytest
from openai.types.chat import ChatCompletionMessage

import graticule
from tests import chats
from tests.providers.fake import size
from tests.providers.formats import DIALECTS, array_of, in_dialect


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_body_comes_back_bounded_in_the_form_in_which_it_was_given(dialect):
    body = in_dialect(dialect, chats.agent())
    given = copy.deepcopy(body)
    result = graticule.rewrite(body, budget=3000)

    assert body == given
    assert size(dialect, result.body) <= result.tokens_after <= 3000 < result.tokens_before
    assert json.loads(graticule.rewrite(json.dumps(body).encode(), budget="3k").body) == result.body
    assert {row.fate for row in result.messages} >= {"kept", "archived"}
    assert graticule.rewrite(body).body is body


def test_mistakes_raise_errors_that_name_their_cause():
    with pytest.raises(graticule.Refusal, match="'messages' must be an array"):
        graticule.rewrite({"model": "m", "messages": "Hi"})
    with pytest.raises(graticule.SettingsError, match="did you mean `lean`"):
        graticule.rewrite(chats.body(chats.agent()), policy="leen")
    with pytest.raises(ValueError, match="at least 256"):
        graticule.rewrite(chats.body(chats.agent()), budget=0)


def test_litellm_is_not_imported_unless_a_route_needs_it():
    check = (
        "import sys, graticule.cli, graticule.server.app; graticule.rewrite({'model': 'm', 'input': 'Hi'})"
    )
    subprocess.run([sys.executable, "-c", f"{check}; assert 'litellm' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("dialect", "call_type"),
    [("chat", "acompletion"), ("messages", "anthropic_messages"), ("responses", "aresponses")],
)
def test_the_litellm_callback_bounds_a_request_and_keeps_litellms_own_objects(litellm, dialect, call_type):
    from graticule.embed.callback import Callback

    data = in_dialect(dialect, chats.agent(), litellm_logging_obj=(own := object()))
    got = asyncio.run(Callback(budget=3000).async_pre_call_hook(None, None, data, call_type))

    assert size(dialect, got) <= 3000
    assert got["litellm_logging_obj"] is own


def test_a_history_may_hold_an_sdks_own_message_objects():
    reply = ChatCompletionMessage(role="assistant", content="Hello.")
    assert graticule.rewrite(chats.body([chats.user("Hi"), reply, chats.user("Go.")])).action == "untouched"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_list_of_messages_is_rewritten_as_its_body_would_be(dialect):
    body = in_dialect(dialect, chats.agent()[1:])
    messages, given = array_of(body), copy.deepcopy(array_of(body))
    result = graticule.rewrite(messages, budget=3000, model=body["model"])

    assert result.body == array_of(graticule.rewrite(body, budget=3000).body)
    assert result.tokens_after <= 3000 < result.tokens_before
    assert messages == given
    assert graticule.rewrite(messages).body is messages


def test_a_list_may_be_geminis():
    turns = [{"role": ("user", "model")[n % 2], "parts": [{"text": chats.log(n)}]} for n in range(21)]
    result = graticule.rewrite(turns, budget=3000)

    assert result.tokens_after <= 3000 < result.tokens_before
    assert result.body[-1] == turns[-1]


def test_the_model_sets_the_window_for_a_list_or_an_alias():
    messages = chats.agent()
    assert graticule.rewrite(messages, model="gpt-4o").action == "untouched"
    assert graticule.rewrite(messages, model="gpt-4").tokens_after < 8192
    assert graticule.rewrite(chats.body(messages), model="gpt-4").body["model"] == "gpt-4o"
    assert graticule.rewrite(chats.body(messages), model="gpt-4").tokens_after < 8192


def test_a_policy_as_a_dict_is_that_policy_as_a_file(tmp_path):
    rule = "Never push: 'main' is #1 🚫, or off."
    policy = {"extends": "lean", "budget": "3k", "rules": (rule,), "keep": 0.3}
    (tmp_path / "own.yaml").write_text(f'extends: lean\nbudget: 3000\nkeep: 30%\nrules:\n  - "{rule}"\n')
    result = graticule.rewrite(chats.agent(), policy=policy)

    assert result.body == graticule.rewrite(chats.agent(), policy=tmp_path / "own.yaml").body
    assert rule in chats.text_of(result.body)
    policy["budget"] = 2000
    assert graticule.rewrite(chats.agent(), policy=policy).tokens_after <= 2000


@pytest.mark.parametrize(
    ("policy", "cause"),
    [({"bugdet": 1}, "did you mean `budget`"), ({"keep": 7}, "`keep`: expected at most"), ({"keep": print}, "only what YAML can"), ({"extends": "leen"}, "did you mean `lean`")],
)  # fmt: skip
def test_a_mistake_in_a_dict_is_named(policy, cause):
    with pytest.raises(graticule.SettingsError, match=cause):
        graticule.rewrite(chats.agent(), policy=policy)


@pytest.mark.parametrize("messages", [[1], ["Hi"], [{"role": "nobody"}], [{"content": [1], "type": []}]])
def test_a_list_of_something_else_is_refused(messages):
    with pytest.raises(graticule.Refusal):
        graticule.rewrite(messages)


def test_calls_at_the_same_time_give_what_calls_in_turn_do():
    histories = [chats.agent(*chats.says(f"Use port {n}."), turns=14) for n in range(3)]

    async def converse(history, name):
        policy = {"extends": "default", "budget": 2500}
        requests = chats.prefixes(history)
        return [(await graticule.arewrite(r, policy=policy, model=name)).body for r in requests]

    async def together():
        return await asyncio.gather(*(converse(history, "gpt-4o") for history in histories * 3))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        got = asyncio.run(together())
    finally:
        sys.setswitchinterval(interval)
    sessions = [(chats.Session(2500), history) for history in histories]
    alone = [[json.loads(s.rewrite(r).body)["messages"] for r in chats.prefixes(h)] for s, h in sessions]
    assert got == alone * 3
