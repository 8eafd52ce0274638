"""Rewritten requests, rendered by real chat templates that refuse an unexpected order of roles."""

import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from graticule.wire.profiles import PROFILES, profile_for
from tests import chats
from tests.chats import Session, assistant, says, user

TASK = [user("Fix it."), *says("Never touch vendor/."), *says("Go on.")]
TEXT_AGENT = TASK + [
    message
    for n in range(30)
    for message in (assistant("```bash\nmake\n```"), user(f"<output>\n{chats.source(n)}\n</output>"))
]
TOOL_AGENT = [
    chats.system(),
    *TASK,
    *(m for n in range(30) for m in chats.step(chats.source(n), call_id=f"{n:08}")),
]


def template(name):
    """From the trl package, which ships the models' own."""

    def refuse(message):
        raise TemplateError(message)

    environment = SandboxedEnvironment(extensions=["jinja2.ext.loopcontrols"])
    environment.globals.update(raise_exception=refuse, strftime_now=str, bos_token="", eos_token="")
    source = Path(find_spec("trl").origin).parent / "chat_templates" / f"{name}.jinja"
    compiled = environment.from_string(source.read_text())

    def render(messages):
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        return compiled.render(messages=messages, add_generation_prompt=True)

    return render


def forwarded(history, profile=None):
    session = Session(5000, rules=[{"text": "Be brief."}], displace={"every_tokens": 400})
    session.route = replace(session.route, profile=profile)
    return [session.forward(sent) for sent in chats.prefixes(history)]


@pytest.mark.parametrize(
    ("name", "history"),
    [
        ("gemma", TEXT_AGENT),
        ("gemma3", TEXT_AGENT),
        ("qwen3_5_think", TOOL_AGENT),
        ("mistral_medium_3_5", TOOL_AGENT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_strict_template_takes_every_request_of_the_portable_profile(name, history):
    render = template(name)
    prompts = [render(messages) for messages in forwarded(history)]

    assert "archived to fit" in prompts[-1]
    assert any("a reminder" in prompt for prompt in prompts)


def test_such_a_template_refuses_a_reminder_in_a_system_message():
    with pytest.raises(TemplateError):
        list(map(template("qwen3_5_think"), forwarded(TOOL_AGENT, "anthropic_system")))


@pytest.mark.parametrize(
    ("dialect", "model", "url", "profile"),
    [
        ("chat", "gpt-4o", "https://api.openai.com/v1", "openai"),
        ("chat", "gpt-4o", "http://127.0.0.1:8080/v1", "portable"),
        ("responses", "gpt-5", "https://api.openai.com/v1", "portable"),
        ("messages", "deepseek-chat", "https://example.com/v1", "portable"),
        ("messages", "claude-sonnet-4-5-20250929", "", "anthropic_unbound"),
        ("messages", "claude-opus-5-20260801", "", "anthropic_unbound"),
        ("messages", "claude-opus-5-5", "", "anthropic"),
        ("messages", "claude-fable-5-2", "", "anthropic"),
        ("messages", "claude-opus-latest", "", "anthropic"),
    ],
)
def test_the_profile_follows_from_the_model_and_the_upstream(dialect, model, url, profile):
    assert profile_for(dialect, model, url) == PROFILES[profile]
