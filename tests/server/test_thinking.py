"""Signed thinking, against a provider that binds each block to all that stands before it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graticule.wire.profiles import profile_for
from tests.chats import Session, preset
from tests.providers.answers import Say, run
from tests.providers.fake import Agent, Provider
from tests.providers.formats import blocks
from tests.providers.sdks import sdk

MANUAL = {"type": "enabled", "budget_tokens": 1024}


def thoughts(body):
    return [
        b["thinking"] for turn in body["messages"] for b in blocks(turn["content"]) if b["type"] == "thinking"
    ]


def test_thinking_is_kept_between_collections_and_the_log_says_when_it_is_not(host, provider):
    proxy = host(3000)
    with sdk("messages", proxy.url) as post:
        Agent("messages", post).work(24)

    since = 0
    for n, (body, record) in enumerate(zip(provider.accepted, proxy.records(), strict=True)):
        since = n if record["action"] == "collected" else since
        assert thoughts(body) == [f"Thought {i}." for i in range(since, n)]
        assert any(event["kind"] == "thinking" for event in record["events"]) == (since > 0)
    provider.assert_bounded("messages", 3000)


def test_a_restart_keeps_the_thinking_and_a_lost_store_drops_it(host, provider):
    agent = Agent("messages", None)
    for data, turns in (("data", 17), ("data", 1), ("empty", 1)):
        with sdk("messages", host(3000, data=data).url) as agent.post:
            agent.work(turns)

    before, restarted, lost = map(thoughts, provider.accepted[-3:])
    assert (restarted, lost) == ([*before, "Thought 16."], [])
    assert provider.rejected == []


terms = st.sampled_from(
    [
        {},
        {"budget": 2000},
        {"budget": 10**6},
        {"shadow": True},
        {"lane": "by header"},
        {"policy": preset("off")},
        {"policy": preset("strict")},
        {"policy": Session(rules=[{"text": "Be brief."}]).route.policy},
        {"policy": Session(stages=[{"use": "tests.plugins:crash"}]).route.policy},
        {"profile": "anthropic_system"},
    ]
)


@settings(max_examples=40)
@given(st.lists(st.tuples(terms, st.integers(1, 7), st.booleans()), min_size=2, max_size=5), st.booleans())
def test_no_change_of_terms_can_wedge_a_conversation(stretches, manual):
    session, provider = (
        Session(3000, dialect="messages"),
        Provider(lambda n, _: run("make") if n % 6 < 5 else Say("Done.")),
    )
    usual = session.route

    def post(body):
        return provider.answer("messages", json.loads(session.rewrite(body).body))[0]

    agent = Agent("messages", post, **({"thinking": MANUAL} if manual else {}))
    for changes, turns, regenerate in stretches:
        if regenerate:
            post(agent.body)
        session.route = type(usual)(**{**vars(usual), **changes})
        for _ in range(turns):
            if not agent.step()["calls"]:
                agent.say("Go on.")
    assert provider.rejected == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_that_turns_out_to_bind_is_retried_once_and_then_remembered(host, provider, stream):
    proxy = host(3000)
    with sdk("messages", proxy.url, stream=stream) as post:
        Agent("messages", post, model="claude-sonnet-4-6").work(24)

    assert len(provider.rejected) == 1
    assert proxy.events("retry") == ["the upstream refused a thinking block's signature"]
    assert [record["status"] for record in proxy.records()] == [200] * 24
    assert thoughts(provider.accepted[-1])


def test_an_older_model_keeps_the_thinking_that_opened_its_tool_loop(host, provider):
    provider.binds = False
    with sdk("messages", host(3000).url) as post:
        Agent("messages", post, model="claude-sonnet-4-5", thinking=MANUAL).work(24)

    provider.assert_bounded("messages", 3000)
    assert all(
        (thoughts(body), body["thinking"]) == (["Thought 0."], MANUAL) for body in provider.accepted[1:]
    )


def test_manual_thinking_whose_opening_is_void_rests_until_the_user_speaks(host, provider):
    provider.model = lambda n, _: Say("Done.") if n == 16 else run("make")
    edits = {"edits": [{"type": "clear_thinking_20251015"}]}
    proxy = host(3000)
    agent = Agent(
        "messages",
        lambda body: proxy.post(body, "/v1/messages").json,
        thinking=MANUAL,
        context_management=edits,
    )
    agent.work(17)
    agent.say("Now the docs.")
    agent.step()

    resting, resumed = provider.accepted[-2:]
    assert (resting["thinking"], resting["context_management"]) == ({"type": "disabled"}, {"edits": []})
    assert (resumed["thinking"], resumed["context_management"]) == (MANUAL, edits)


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        ("claude-mythos-5", "kept"),
        ("claude-mythos-preview", "kept"),
        ("claude-opus-5-20260701", "kept"),
        ("anthropic/claude-4.5-sonnet", "kept"),
        ("claude-mythos-5-1", "bound"),
        ("anthropic/claude-opus-5.5", "bound"),
        ("claude-opus-6", "bound"),
    ],
)
def test_models_after_version_5_are_taken_to_bind(model, thinking):
    assert profile_for("messages", model, "").thinking == thinking
