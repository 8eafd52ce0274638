"""Clients that fork, rewind or edit their history: what is folded again, and what stays the same."""

import json
from contextlib import closing

import pytest

from graticule.core import fold
from graticule.store.store import Store
from tests import chats
from tests.chats import Session, agent, step, user

REQUESTS = chats.prefixes(agent(turns=70))


@pytest.fixture
def steps(monkeypatch):
    """The points that have been folded."""
    taken, advance = [], fold._Step.advance

    def counted(self, point, **options):
        taken.append(point)
        advance(self, point, **options)

    monkeypatch.setattr(fold._Step, "advance", counted)
    return taken


def masked(messages):
    old = [n for n, message in enumerate(messages) if message["role"] == "tool"][:-4]
    return [{**m, "content": "[cleared]"} if n in old else m for n, m in enumerate(messages)]


def clocked(messages, words="Fix the build."):
    return [messages[0], user(f"It is 9:{len(messages) // 2 % 60:02}. {words}"), *messages[2:]]


def test_a_rewind_of_any_depth_replays_a_few_steps_and_reaches_the_same_view(steps):
    session = Session()
    session.rewrite(REQUESTS[-1])
    for back in (3, 11, 45):
        other = [*REQUESTS[-back], *step("Another way.")]
        expected = Session().rewrite(other).body
        steps.clear()

        assert session.rewrite(other).body == expected
        assert len(steps) <= 8


def test_the_digest_stays_while_a_client_clears_old_results(steps, tmp_path):
    with closing(Store(tmp_path)) as store:
        session, records, openings = Session(2000, store=store), [], []
        for request in map(masked, REQUESTS):
            steps.clear()
            sent = session.forward(request)
            assert chats.size({"messages": sent}) <= 2000
            assert len(steps) <= 30
            records.append(session.last.record)
            openings.append(json.dumps(sent[:2]))

        assert Session(2000, store=store).rewrite(masked(REQUESTS[-1])).body == session.last.body
    collections = sum(record.action == "collected" for record in records)
    assert 2 <= collections == len(set(openings)) - 1 <= 6
    assert len({record.conversation for record in records}) == 1
    # The cache holds only what lies before the result that was cleared last.
    assert records[-1].cached_before < records[-1].tokens_before - 4 * chats.exact(chats.source(1)) * 0.8


def test_a_clock_in_the_opening_is_forwarded_warned_of_and_not_folded_again(steps):
    session, conversations = Session(), set()
    for request in map(clocked, REQUESTS[30:35]):
        steps.clear()
        assert request[1]["content"] in session.seen(request)
        conversations.add(session.last.record.conversation)

    assert len(steps) == 1
    assert len(conversations) == 1
    assert "time of day in its first message" in " ".join(session.events("warning"))


def test_a_time_that_does_not_change_is_restated_as_it_is():
    session, rule = Session(), "Never deploy after 17:00."
    for request in REQUESTS[30:34]:
        seen = session.seen(clocked(request, rule))

    assert seen.count("Never deploy after") == seen.count(rule) > 1


def test_a_sliding_window_is_warned_of_but_one_compaction_is_not():
    def warnings(requests):
        session = Session(100_000)
        return [event.reason for each in requests for event in session.rewrite(each).record.events]

    assert "drops or rewrites its oldest" in warnings([[*r[:2], *r[-20:]] for r in REQUESTS[-4:]])[-1]
    assert warnings([REQUESTS[-4], *([*r[:2], *r[60:]] for r in REQUESTS[-3:])]) == []
