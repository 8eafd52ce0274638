"""What is kept with each record: its terms, its policy and its reply, and the work that it has claimed."""

import json
import time

from graticule.store.records import Claim, JournalEntry
from tests.chats import Session, agent, assistant, body, user
from tests.store.checks import ROOMY, problems_in, together


def alternating(turns):
    """The list of tools is long on every other turn."""
    tool = {"type": "function", "function": {"name": "deploy", "description": "Deploys it. " * 100}}
    history = [user("Count.")]
    for n in range(turns):
        yield body(history, **({"tools": [tool]} if n % 2 else {}))
        history = [*history, assistant(f"{n}."), user("Next.")]


def test_an_entry_does_not_grow_with_the_changes_before_it(store):
    session = Session(store=store)
    *_, last = map(session.rewrite, alternating(40))
    store.finish(last.record, last.transaction.journal)
    store.expire(before=last.record.time, max_bytes=ROOMY)

    with store.db() as db:
        assert db.execute("SELECT max(length(entry)) FROM journal").fetchone()[0] < 600
    key = last.transaction.journal_key
    assert len(last.transaction.terms.spans) == 40
    assert store.journal([key], JournalEntry)[key] == store.terms(last.record.id) == last.transaction.terms


def test_a_retry_under_another_policy_leaves_the_first_records_terms(store):
    first, second = (Session(store=store, fill=fill).rewrite(agent()) for fill in (0.9, 0.8))

    assert first.transaction.journal_key == second.transaction.journal_key
    assert store.terms(first.record.id) == first.transaction.terms
    assert [json.loads(store.policy_of(each.record.id))["fill"] for each in (first, second)] == [0.9, 0.8]


def test_a_reply_is_kept_with_its_request_if_text_is(open_store):
    for text in (True, False):
        store = open_store(audit=True, text=text)
        record = Session(store=store).rewrite([user(f"Hello, {text}.")]).record
        store.finish(record, {}, b'{"said": "Hello."}')
        store.finish(record, {})

        assert store.reply(record.id) == (b'{"said": "Hello."}' if text else None)
    assert problems_in(store) == []


def test_of_several_processes_one_gets_a_claim(open_store):
    stores = [open_store() for _ in range(4)]
    records = [Session(store=store).rewrite([user("Go.")]).record for store in stores]
    won = together(lambda n: stores[n].claim(b"brief", records[n]))

    assert sum(won) == 1
    assert stores[0].journal([b"brief"], Claim) == {b"brief": Claim(records[won.index(True)].id)}
    stores[0].expire(before=time.time(), max_bytes=ROOMY)
    assert stores[0].journal([b"brief"], Claim) == {}


def test_the_policy_is_kept_even_if_it_is_off(store):
    record = Session(store=store, enabled=False).rewrite(agent(turns=2)).record

    assert json.loads(store.policy_of(record.id))["enabled"] is False
