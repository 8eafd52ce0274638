"""Timed reminders and loop detection."""

import time
from contextlib import closing

import pytest

from graticule.store.store import Store
from tests import chats
from tests.chats import Session, agent, content, step, user, work

PLAN = "Stop and write a plan."


def noted(session, messages, words):
    """The turns whose request ends in a note with these words."""
    forwarded = [session.forward(sent) for sent in chats.prefixes(messages)]
    return [turn for turn, got in enumerate(forwarded) if words in content(got[-1])]


def test_a_reminder_comes_after_so_many_turns_and_the_tool_starts_the_count_again():
    session = Session(10**5, reminders=[{"text": PLAN, "tool": "*_plan", "turns": 4}])
    messages = [user("Go."), *work(9), *step("Saved.", tool="write_plan"), *work(5, 9)]

    assert noted(session, messages, PLAN) == [4, 8, 14]


def test_a_reminder_comes_after_so_many_tokens_however_the_view_is_cut():
    settings = {"reminders": [{"text": PLAN, "tokens": 2000}]}
    turns = noted(Session(10**5, **settings), agent(), PLAN)

    assert turns == [6, 12, 18, 24, 30]
    assert noted(Session(2500, **settings), agent(), PLAN) == turns


def test_a_reminder_by_the_clock_is_journalled_so_that_retries_and_restarts_keep_it_in_place(
    tmp_path, monkeypatch
):
    settings = {"reminders": [{"text": PLAN, "tool": "plan", "seconds": 60}]}
    requests = chats.prefixes([user("Go."), *work(3), *step("Saved.", tool="plan"), *work(1, 3)])

    def forwarded(index, at):
        monkeypatch.setattr(time, "time", lambda: at)
        with closing(Store(tmp_path)) as store:
            return Session(10**5, store=store, **settings).forward(requests[index])

    for index, at in ((0, 1000), (1, 1030), (1, 1090), (2, 1100), (3, 1110), (4, 1200)):
        forwarded(index, at)
    assert [i for i, message in enumerate(forwarded(5, 1210)) if PLAN in content(message)] == [4]


def failing(n):
    return f"Traceback (most recent call last):\n  File \"app.py\", line {n}, in main\nKeyError: 'port'\nExit code: 1"


def test_the_same_error_after_each_fix_brings_a_list_of_the_attempts():
    fixes = [
        m
        for n in range(4)
        for m in step("Edited.", tool="edit", path=f"c{n}.py") + step(failing(n), command=f"./app -v{n}")
    ]
    session, messages = Session(10**5, loops={"enabled": True}), [user("Go."), *fixes]

    assert noted(session, messages, "root cause") == [6]
    note = content(session.forward(messages[:13])[-1])
    assert "[turn 2] bash: ./app -v0 → KeyError: 'port'\n[turn 3] edit c1.py" in note
    assert "the same error has come up 3 times" in session.events("note")[-1]


def test_the_same_action_with_the_same_result_is_folded():
    reads = [m for _ in range(3) for m in step(chats.source(1), command="cat a.py")]
    got = Session(10**5, loops={"enabled": True}).forward([user("Go."), *reads])

    assert content(got[-1]).startswith("[graticule: the same output as at turn 1")
    assert content(got[2]) == chats.source(1)


@pytest.mark.parametrize(
    "turns",
    [
        [step(failing(1), command="./app"), step("Fine.\nExit code: 0", command="./app")] * 4,
        [
            step("All fine.", command="make lint") + step("Edited.", tool="edit", path=f"{n}.py")
            for n in range(4)
        ],
        [step("Still building.", command="sleep 30; tail build.log")] * 5,
        [step(failing(1), command="./app") + work(12, 20 * n) for n in range(4)],
        [step(failing(1), failing(1), failing(1))],
    ],
    ids=["resolved", "checks between edits", "waiting", "far apart", "parallel"],
)
def test_ordinary_repetition_is_no_loop(turns):
    messages = [user("Go."), *(message for turn in turns for message in turn)]
    assert noted(Session(10**5, loops={"enabled": True}), messages, "root cause") == []


def test_neither_acts_unless_the_policy_asks():
    messages = [user("Go."), *(m for n in range(5) for m in step(failing(n)))]
    assert Session(10**5).forward(messages) == messages
