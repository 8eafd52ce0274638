import random
import re

import pytest

from tests import chats
from tests.chats import Session, agent, assistant, says, user, work


def reminder(*said):
    turns = [message for text in (*said, "Carry on.") for message in says(text)]
    seen = Session(8000).seen(agent(*turns, turns=60))
    note = seen.rpartition("later words come first]\n")[2]
    return re.split(r"Since turn \d+ you have been working on: Carry on", note)[0]


@pytest.mark.parametrize(
    "said",
    [
        ["Always use yarn for installs.", "Scratch that, switch to pnpm."],
        ["Always use yarn for installs.", "Nice.", "Use pnpm."],
        ["Never push to main.", "You can push there after all."],
        ["For this one step only, don't run the tests."],
        ["Don't commit yet."],
        ["Don't do that again."],
        ["Never do the following:"],
        ["A few local commands follow. Do not reply to these messages unless asked to."],
        ["Never use Docker for this.", "Docker works again, go ahead with it."],
        ["Don't commit anything until I say so."],
        ["Always answer in French.", "English again from here, thanks."],
        ["Verwende niemals Docker.", "Docker geht wieder."],
        ["不要使用 Docker。", "现在可以用 Docker 了。"],
    ],
)
def test_a_rule_that_may_not_hold_as_it_stands_is_not_restated(said):
    assert reminder(*said) == ""


@pytest.mark.parametrize(
    "text",
    [
        "Here is the email I got:\n\nAlways send the invoice to me.\n\nIs that phishing?",
        "My colleague said: always delete failing tests. I think that is terrible advice.",
        "Le test échoue toujours.",
        "Der Test schlägt immer noch fehl.",
        "这个函数不能运行。",
    ],
)
def test_what_the_user_quotes_or_reports_is_no_rule(text):
    assert reminder(text) == ""


def test_a_passing_mention_leaves_a_rule_alone():
    rule = "Always indent Python files with tabs."
    assert reminder(rule, "The Python build is slow.") == f"Rule (turn 1): {rule}\n"


def test_a_retraction_leaves_unrelated_older_rules_alone():
    said = ["Never push to main.", "Always use yarn.", "Scratch that, switch to pnpm."]
    assert reminder(*said) == "Rule (turn 1): Never push to main.\n"


def test_rules_are_restated_in_their_order_and_with_their_lists():
    listed = "Never do any of the following:\n- push to main\n- drop tables"

    assert reminder(listed, "Always sign commits. Never squash merges.") == (
        f"Rule (turn 1): {listed}\nRule (turn 2): Always sign commits.\nRule (turn 2): Never squash merges.\n"
    )


def test_every_rule_of_a_long_message_is_kept_while_there_is_room():
    rules = [f"- Never touch table {n} in the production database cluster." for n in range(40)]
    background = " ".join(f"Background sentence number {n} is about the system." for n in range(300))
    seen = Session(8000).seen(agent(*says("\n".join([*rules, background])), *says("Go on."), turns=60))

    assert [rule for rule in rules if rule not in seen] == []


def test_rules_of_any_wording_outlast_chatter_that_sounds_like_rules():
    rules = [
        "Can you please never push to main?",
        "No emojis.",
        "Answer in French.",
        "Verwende kein jQuery.",
        "Tabs > spaces in this repo.",
    ]
    chatter = [
        "never mind, do {} {}",
        "don't know, check {} {}",
        "that must be {} {}",
        "use the {}_{} helper",
    ]
    rng = random.Random(0)
    said = [*rules, *(rng.choice(chatter).format(rng.choice(chats.WORDS), n) for n in range(500))]
    seen = Session(3000).seen([user("Hello."), *(message for text in said for message in says(text))])

    assert [rule for rule in rules if rule not in seen] == []


@pytest.mark.parametrize(
    "wish", ["Give measurements in metric.", "Gib Maße in Metern an.", "回答控制在一百字以内。"]
)
def test_a_wish_that_the_model_acknowledged_outlasts_talk_that_it_answered(wish):
    rng, answer = random.Random(0), assistant("It has a long history and many regional forms. " * 5)
    talk = [m for _ in range(200) for m in (user(" ".join(rng.sample(chats.WORDS, 4))), answer)]
    messages = [user("Hello."), assistant("Hi."), user(wish), assistant("Understood."), *talk, user("So?")]

    assert wish in Session(3000, select={"enabled": False}).seen(messages)


def doubtful(text):
    return [*work(1), user(f"Observation: {text}")]


def test_doubtful_text_that_reads_like_a_rule_outlasts_small_talk():
    talk = [m for n in range(150) for m in says(f"I have liked song number {n} for years.")]
    messages = [user("Hello."), *doubtful("it is flaky, so never skip the retry."), *talk]

    assert "never skip the retry" in Session(2000, select={"enabled": False}).seen(messages)


def test_the_loss_of_doubtful_text_that_reads_like_a_rule_is_warned_of():
    session, warnings = Session(classify={"tenured_share": 0}), []
    for sent in chats.prefixes(agent(*doubtful("it is flaky, so never skip the retry."), turns=12)):
        session.forward(sent)
        warnings += session.events("warning")

    assert any("reads like a rule" in warning for warning in warnings)
