"""The fold and its journal: untidy clients, branches, changed terms and failing stages."""

import copy
import json
from contextlib import closing
from dataclasses import replace

import pytest

from graticule.core.marks import FRAME_TOKENS, framed
from graticule.store.store import Store
from tests import chats
from tests.chats import Session, agent, body, content, preset, says, size, step, system, text_of, work


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as store:
        yield store


def plugin(name, **options):
    return [{"use": f"tests.plugins:{name}", "options": options}]


def test_cuts_do_not_move_when_the_client_respells_marks_or_dates_its_request():
    tidy, untidy = Session(), Session()
    for n, sent in enumerate(chats.prefixes(agent(turns=40))):
        respelled = copy.deepcopy(sent)
        respelled[0] = system(f"You are a coding agent. Call {n}.")
        respelled[-1]["content"] = [
            {"type": "text", "text": sent[-1]["content"], "cache_control": {"ttl": "5m"}}
        ]
        got = untidy.forward(body(respelled, max_tokens=100 + n))

        assert text_of(got[1:]) == text_of(tidy.forward(sent)[1:])
        assert got[-1]["content"][-1]["cache_control"] == {"ttl": "5m"}


def test_a_branch_or_an_edit_gets_what_a_fresh_process_would_give():
    session, trunk = Session(), agent(turns=40)
    for sent in chats.prefixes(trunk):
        session.forward(sent)

    for other in (trunk[:42] + work(15, 100), [*trunk[:6], *says("Never use tabs."), *trunk[6:]]):
        assert session.forward(other) == Session().forward(other)


def test_a_new_policy_applies_from_the_next_collection_even_across_a_restart(store):
    requests = chats.prefixes(agent(turns=60))
    session = Session(6000, store=store)
    at = next(i for i, sent in enumerate(requests) if session.rewrite(sent).record.action == "collected")
    before = session.forward(requests[at])

    restarted = Session(6000, store=store, layer={"enabled": False})
    assert restarted.forward(requests[at + 1])[: len(before)] == before
    assert "State and observations" in text_of(before)
    assert "State and observations" not in restarted.seen(requests[-1])
    assert (
        Session(6000, store=store, layer={"enabled": False}).rewrite(requests[-1]).body == restarted.last.body
    )


def test_a_smaller_budget_applies_at_once():
    session, requests = Session(6000), chats.prefixes(agent())
    session.forward(requests[-2])
    session.route = replace(session.route, budget=1500)

    assert size(session.forward(requests[-1])) <= 1500


def test_a_new_standing_rule_is_appended_without_breaking_the_cache():
    session, requests = Session(), chats.prefixes(agent(turns=3))
    before = session.forward(requests[-2])
    session.route = Session(rules=[{"text": "Never push to main."}]).route
    after = session.forward(requests[-1])

    assert after[: len(before)] == before
    assert "Never push to main." in content(after[-1])


@pytest.mark.parametrize(
    ("name", "cause"), [("crash", "out of order"), ("ghostwriter", "edit assistant text")]
)
def test_a_failing_stage_falls_back_to_a_bounded_valid_request_with_the_rules(name, cause):
    session, messages = Session(stages=plugin(name)), agent(*says("Never touch vendor/."))
    messages += step(chats.log(0, 900))
    got = json.loads(session.rewrite(messages).body)["messages"]

    assert session.last.record.action == "fallback"
    assert cause in session.events("fallback")[0]
    assert size(got) <= 3000
    assert "Never touch vendor/." in text_of(got)
    chats.assert_valid(messages, got)


def test_a_fallback_is_replayed_from_the_journal_once_the_stage_works_again(store, tmp_path):
    (broken := tmp_path / "broken").touch()
    stages = plugin("crash", while_exists=str(broken))
    session, requests = Session(store=store, stages=stages), chats.prefixes(agent(*says("Never use tabs.")))
    at = next(i for i, sent in enumerate(requests) if session.rewrite(sent).record.action == "fallback")
    before = json.loads(session.last.body)["messages"]
    broken.unlink()

    restarted = Session(store=store, stages=stages)
    assert restarted.forward(requests[at + 1])[: len(before)] == before
    assert restarted.forward(requests[-1]) == session.forward(requests[-1])
    assert "Never use tabs." in restarted.seen(requests[-1])


def test_a_stage_of_ones_own_edits_the_request_and_the_log():
    session = Session(stages=plugin("Stub", over=100))
    assert "[stubbed as " in session.seen(agent())
    assert any(row.stage == "tests.plugins:Stub" for row in session.last.transaction.rows)


def test_strict_distils_output_below_the_budget_to_three_lines():
    failing = step(f"{chats.log(1)}\nERROR: no route to db\nExit code: 2", command="./deploy")
    got = Session(100_000, preset("strict")).forward(agent(*failing, turns=2))

    status, command, error = content(got[3]).split("\n")
    assert "exit 2" in status
    assert (command, error) == ("bash: ./deploy", "ERROR: no route to db")


def test_off_forwards_anything_as_it_is():
    assert Session(500, preset("off")).forward(agent()) == agent()


@pytest.mark.parametrize("before", ["select", "project", "simplify", "displace", "layer"])
def test_a_stages_allowance_holds_wherever_the_stage_runs(before):
    session = Session(6000, stages=[{"use": "tests.plugins:allow_newest", "before": before}])
    requests = chats.prefixes(agent(turns=40))
    next(sent for sent in requests if session.rewrite(sent).record.action == "collected")

    row = session.last.transaction.rows[-1]
    assert (row.fate, "too long for my taste" in row.reason) == ("shortened", True)
    assert row.tokens_after < row.tokens_before * 0.7


def test_a_failure_within_the_budget_is_logged_and_the_request_goes_as_it_is():
    session = Session(stages=plugin("crash"), collect=1)
    assert json.loads(session.rewrite(agent(turns=2)).body)["messages"] == agent(turns=2)
    assert session.last.record.action == "fallback"

    session = Session(classify={"output_patterns": ["(a|aa)+$"]})
    messages = [*agent(turns=1), *says("a" * 5000 + "!")]
    assert json.loads(session.rewrite(messages).body)["messages"] == messages
    assert session.last.record.action == "fallback"
    assert "TimeoutError" in session.events("fallback")[0]
    assert session.last.transaction.rows[-1].voice == "doubtful"


def test_an_upgrade_that_moves_the_prefix_is_logged_as_a_collection(store, monkeypatch):
    requests, session = chats.prefixes(agent(turns=30)), Session(6000, store=store)
    for sent in requests[:-2]:
        session.rewrite(sent)
    short = session.rewrite(agent(*says("Hello."), turns=1)).record
    monkeypatch.setattr("graticule.engine.folding.ALGORITHM", 1000)
    upgraded = Session(6000, store=store)

    first = upgraded.rewrite(requests[-2]).record
    assert first.action == "collected"
    assert "upgraded" in upgraded.events("note")[-1]
    assert first.cached_after < 100
    assert upgraded.rewrite(requests[-2]).record.action == "collected"
    assert upgraded.rewrite(requests[-1]).record.action == "appended"
    assert upgraded.rewrite(agent(*says("Hello."), turns=2)).record.action == short.action == "untouched"


def test_a_stage_of_ones_own_adds_a_section_to_the_digest():
    seen = Session(stages=plugin("deadline")).seen(agent())

    assert seen.index("## Deadline\nFriday") < seen.index("<data-") < seen.index("Longest output:\nturn ")


def test_a_stage_that_reads_what_a_later_one_decides_fails_by_name():
    session = Session(stages=plugin("impatient"))
    session.rewrite(agent())

    assert "ReadTooEarly: the digest's room is shared out by select" in session.events("fallback")[0]


def test_a_frame_never_takes_more_than_is_set_aside_for_it():
    assert max(chats.exact(framed(str(n))) - chats.exact(str(n)) for n in range(3000)) <= FRAME_TOKENS
