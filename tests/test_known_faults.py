"""Kinds of fault that other history trimmers have had. Those of streams and sockets are under server/."""

import base64
import json
import random
from itertools import pairwise

import pytest

from graticule.wire.document import Refusal
from tests import chats
from tests.chats import (
    Session,
    agent,
    assistant,
    body,
    content,
    says,
    size,
    step,
    system,
    text_of,
    user,
    work,
)


def checked(messages, budget=3000, **settings):
    got = Session(budget, **settings).forward(messages)
    assert size(got) <= budget
    chats.assert_valid(messages, got)
    return got


@pytest.mark.parametrize("budget", range(600, 2400, 170))
def test_a_call_and_its_results_stay_or_leave_together_wherever_the_cut_falls(budget):
    messages = [user("Go."), *step(*map(chats.log, range(10))), *work(5), *says("And now?")]
    assert checked(messages, budget)[0]["role"] == "user"


def test_many_newest_results_share_the_room_fairly():
    results = [f"result {n}\n{chats.source(n, 30)}" for n in range(20)]
    got = checked([user("Go."), *step("tiny", *results)], 8000)

    sizes = [chats.exact(content(message)) for message in got[3:]]
    assert content(got[2]) == "tiny"
    assert len(sizes) == 20
    assert max(sizes) < 2 * min(sizes)
    assert all(f"result {n}\n" in content(message) for n, message in enumerate(got[3:]))


def test_a_newest_exchange_that_cannot_fit_at_all_moves_into_the_digest():
    messages = agent(turns=3) + step("ERROR: disk quota exceeded", tool="write", text=chats.source(1, 400))
    session = Session(3000)
    got = session.forward(messages)

    assert [message["role"] for message in got] == ["system", "user"]
    assert "ERROR: disk quota exceeded" in content(got[1])
    assert session.events("warning")


def test_results_pair_by_position_when_ids_repeat():
    messages = [
        user("Go."),
        *step("ERROR: first", command="./alpha"),
        *step("ERROR: second", command="./beta"),
    ]
    digest = content(checked(messages + work(20))[0])

    assert digest.index("./alpha") < digest.index("ERROR: first") < digest.index("./beta")


def test_a_history_without_a_user_message_gains_one_for_the_digest():
    got = checked([system(), *work(30)])
    assert [message["role"] for message in got[:3]] == ["system", "user", "assistant"]


def test_a_task_that_follows_a_greeting_is_kept():
    got = checked([system(), assistant("Hello!"), user("Translate the manual into Dutch."), *work(40)])
    assert "Translate the manual into Dutch." in content(got[1])


def test_digest_and_reminders_add_no_message_so_roles_still_alternate():
    turns = [m for n in range(60) for m in (assistant(chats.source(n, 3)), user(f"Never use name_{n}."))]
    roles = [message["role"] for message in checked([user("Go."), *turns])]

    assert roles == ["user", *["assistant", "user"] * (len(roles) // 2)]


def test_reasoning_and_unknown_fields_stay_with_their_message():
    messages = agent()
    for message in messages[2:]:
        message |= {"reasoning_content": "Let me see.", "extra_content": {"signature": "abc"}}
    got = Session().forward(messages)

    assert len(got) < len(messages)
    assert all(message["extra_content"] == {"signature": "abc"} for message in got[2:])


def test_cuts_split_no_character_and_lone_surrogates_pass():
    messages = agent(*step("half \ud83d pair")) + step("🎉👩‍👩‍👧" * 4000, "\udc00 alone")
    result = Session().rewrite(messages)

    got = json.loads(result.body.decode())["messages"]
    assert content(got[-2]).encode()
    assert content(got[-1]).startswith("\udc00 alone")


@pytest.mark.parametrize("role", ["system", "developer"])
def test_system_text_midway_stays_with_its_neighbours(role):
    midway = {"role": role, "content": "Answer in French from here on."}
    assert midway in checked(agent(*work(2, 90), assistant("Yes."), midway, user("Go on.")))


def test_a_system_reminder_sent_on_every_turn_does_not_fill_the_budget():
    turns = [m for n in range(300) for m in (*says(f"Part {n}."), system("Mind the style guide. " * 5))]
    assert checked([system(), user("Go."), *turns])[-1]["role"] == "system"


def test_the_latest_request_is_told_from_past_ones():
    got = checked(agent(*says("Update the docs."), *work(3, 70), *says("Now port it to Rust.")), 6000)

    past, latest = content(got[1]).split("## The user's latest message")
    assert "Past messages" in past
    assert "Update the docs." in past
    assert "Now port it to Rust." in latest
    assert "working on: Now port it to Rust." in text_of(got[2:])


def test_collections_are_rare_and_the_digest_does_not_grow():
    session, actions, digests = Session(8000), [], []
    for sent in chats.prefixes(agent(turns=250)):
        digests.append(chats.exact(content(session.forward(sent)[1])))
        actions.append(session.last.record.action)

    assert 0 < actions.count("collected") <= len(actions) / 6
    assert max(digests) < 0.6 * 8000


def test_a_task_that_nearly_fills_the_budget_does_not_collect_on_every_turn():
    session = Session(4000)
    messages = [user(chats.source(0, 118)), *(m for n in range(40) for m in step(chats.log(n, 4)))]
    actions = [session.rewrite(sent).record.action for sent in chats.prefixes(messages)]

    assert "collected" in actions
    assert ("collected", "collected") not in pairwise(actions)


def test_a_rewritten_request_passes_a_second_proxy_unchanged():
    once = Session().rewrite(agent()).body
    assert Session().rewrite(once).body == once


def test_a_reminder_says_who_added_it_and_markers_offer_no_tool():
    got = checked(agent(*says("Never touch vendor/.")), 6000)

    assert "added by the context proxy" in text_of(got[2:])
    assert "recall" not in text_of(got).lower()


def test_an_image_counts_as_an_image_and_base64_in_text_as_text():
    data = base64.b64encode(random.Random(0).randbytes(300_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}

    assert Session().rewrite([user([{"type": "text", "text": "See?"}, image])]).record.action == "untouched"
    assert Session().rewrite([user("Go."), *step(data)]).record.tokens_before > len(data) / 2


@pytest.mark.parametrize(
    "text", ["<|endoftext|>" * 2000, " " * 1_000_000, "\n" * 300_000, "a" * 500_000], ids=len
)
def test_text_that_upsets_the_tokenizer_is_bounded_like_any_other(text):
    got = Session().forward([user("Go."), *step(text)])
    assert len(content(got[-1])) < len(text)


def test_a_budget_below_the_fixed_part_is_refused_with_both_numbers():
    messages = [system(chats.source(0, 40)), user("Go.")]
    with pytest.raises(Refusal, match=rf"take {size(messages[:1])} tokens, and the limit is 500"):
        Session(500).rewrite(messages)


def test_a_second_trimmer_is_noticed():
    session = Session()
    session.rewrite(body(agent(), transforms=["middle-out"]))
    assert any("also asks the upstream to trim" in warning for warning in session.events("warning"))


@pytest.mark.parametrize("words", [800, 900, 2000])
def test_system_text_midway_that_leaves_no_room_is_refused_and_not_looped_on(words):
    messages = [user("Go."), *work(3), system("word " * words), *work(3, 3)]
    try:
        assert chats.size(json.loads(Session(1000).rewrite(messages).body)) <= 1000
    except Refusal as refusal:
        assert "limit is 1000" in refusal.message


def test_a_counter_in_a_system_message_on_every_turn_neither_fills_the_budget_nor_upsets_the_roles():
    turns = [m for n in range(400) for m in (*step("ok"), system(f"Step {n} of 400. Keep going."))]
    assert checked([system(), system("Be kind."), user("Go."), *turns])[-1] == turns[-1]
