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
from tests.providers.formats import DIALECTS, in_dialect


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
