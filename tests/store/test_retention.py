"""Whatever a record holds stays for as long as it does, and no longer."""

import random
import time
from dataclasses import replace

import pytest

from graticule.store import retention
from tests import chats
from tests.chats import Session, agent, step, user
from tests.store.checks import ROOMY, left_in, problems_in


def after(steps):
    """Cancels a sweep, as a stop would."""
    left = iter(range(steps))
    return lambda: next(left, None) is None


@pytest.mark.parametrize("seed", range(3))
def test_writes_retries_and_broken_off_sweeps_in_any_order(open_store, monkeypatch, seed):
    monkeypatch.setattr(retention, "_STEP_SECONDS", 0)
    store, rng, sessions = open_store(audit=True), random.Random(seed), [Session(3000), Session(2500)]
    histories = [*chats.prefixes(agent(turns=24)), *chats.prefixes(agent(*step("Other."), turns=6))]
    saved = {}
    for _ in range(40):
        rewrite = rng.choice(sessions).rewrite(rng.choice(histories), rng.choice("ab"))
        own = [record for _, record in store.records() if record.conversation == rewrite.record.conversation]
        if own and rng.random() < 0.3:
            rewrite.record.id = rng.choice(own).id
        store.save(rewrite.transaction)
        saved[rewrite.record.id] = rewrite
        before = rng.choice([0, 0, *(record.time for _, record in store.records())])
        store.expire(before=before, max_bytes=ROOMY, is_cancelled=after(rng.randrange(12)))

        for _, record in store.records():
            assert store.bodies(record.id)[1] == saved[record.id].body
            assert store.terms(record.id) == saved[record.id].transaction.terms
    assert problems_in(store) == []
    store.expire(before=time.time(), max_bytes=ROOMY)
    assert left_in(store) == []


def test_what_is_about_to_be_freed_can_be_taken_up_again(open_store, monkeypatch):
    monkeypatch.setattr(retention, "_STEP_SECONDS", 0)
    store, rewrite = open_store(audit=True), Session().rewrite(agent(turns=18))
    for steps in range(1, 14):
        store.save(rewrite.transaction)
        store.expire(before=time.time(), max_bytes=ROOMY, is_cancelled=after(steps))
        again = Session().rewrite(agent(turns=18))
        store.save(again.transaction)
        store.expire(before=0, max_bytes=ROOMY)

        assert problems_in(store) == []
        store.expire(before=time.time(), max_bytes=ROOMY)


def test_what_a_retry_replaces_is_freed(store):
    first, second = (Session().rewrite([user("Go."), *step(text)]) for text in ("heron", "walrus"))
    store.save(first.transaction)
    store.save(replace(second.transaction, record=first.record))
    store.expire(before=0, max_bytes=ROOMY)

    assert (len(store.search("heron", 5)), len(store.search("walrus", 5))) == (0, 1)


def test_the_journal_of_a_retry_expires_after_its_request_has(store):
    first, retry = (Session().rewrite(agent(turns=18)) for _ in range(2))
    retry.record.id = first.record.id
    store.save(first.transaction)
    store.save(retry.transaction)

    assert store.expire(before=retry.record.time, max_bytes=ROOMY) == 1
    assert left_in(store) == ["journal"]
    store.expire(before=time.time(), max_bytes=ROOMY)
    assert left_in(store) == []


def test_a_damaged_page_does_not_stop_it(store):
    Session(store=store).rewrite(agent(turns=2))
    with store.db() as db:
        db.execute("UPDATE blobs SET data = ?", [b"damaged"])

    assert store.expire(before=time.time(), max_bytes=ROOMY) == 1


def test_it_gets_on_while_a_request_arrives_in_every_pause(open_store, monkeypatch):
    monkeypatch.setattr(retention, "_STEP_SECONDS", 0)
    store = open_store(audit=True)
    Session(store=store).rewrite(agent(turns=2))
    before, is_over = time.time(), after(20)

    def write():
        Session(store=store).rewrite([user(f"It is {time.time()}.")])
        return is_over()

    assert store.expire(before=before, max_bytes=ROOMY, is_cancelled=write) == 1
    assert problems_in(store) == []
