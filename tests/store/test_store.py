import json
import sqlite3
import time
from contextlib import closing

import pytest

from graticule.store import migrations
from graticule.store.records import StoreError
from graticule.store.sqlite import Store
from tests import chats
from tests.chats import Session, agent, body, step, user

ROOMY = 10**9


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


def test_resent_history_is_stored_once(store):
    session, empty = Session(8000, store=store), store.size()
    resent = sum(
        len(session.rewrite(sent).transaction.original.data) for sent in chats.prefixes(agent(turns=150))
    )

    assert store.size() - empty < resent / 10


@pytest.mark.parametrize("spelling", [{}, {"indent": 2}, {"separators": (",", ":")}, None])
def test_both_bodies_come_back_byte_for_byte(store, spelling):
    data = json.dumps(body(agent(*step("\x00 \ud800 é"))), **spelling or {}).encode()
    data = data if spelling is not None else data.replace(b'}, {"role": "tool"', b'},\n{"role": "tool"')
    result = Session(store=store).rewrite(data)

    assert store.bodies(result.record.id) == (data, result.body)
    assert store.recall(result.transaction.rows[3].handle)[0].text == "\x00 \ud800 é"


def test_a_message_expires_by_its_last_use(store):
    session = Session(store=store)
    session.rewrite([user("forgettable")])
    session.rewrite([user("lasting")])
    cutoff = time.time()
    latest = session.rewrite([user("lasting"), *step("more")])

    assert store.expire(before=cutoff, max_bytes=ROOMY) == 2
    assert store.bodies(latest.record.id)[0] == latest.body
    assert (len(store.search("lasting", 5)), store.search("forgettable", 5)) == (1, [])
    assert not any(b"forgettable" in path.read_bytes() for path in store.path.parent.iterdir())


def test_past_the_size_limit_the_oldest_records_go(store):
    session = Session(10**6, store=store)
    ids = [session.rewrite([user(chats.source(n, 200))]).record.id for n in range(60)]
    limit = store.size() // 2
    store.expire(before=0, max_bytes=limit)

    left = [record.id for _, record in store.records()]
    assert store.path.stat().st_size <= limit
    assert 10 < len(left) < 40
    assert left == ids[-len(left) :]


def test_callers_share_no_stored_data(store):
    session = Session(store=store)
    one, other = (session.rewrite(agent(), caller) for caller in ("one", "other"))

    assert one.transaction.journal.keys().isdisjoint(other.transaction.journal)
    assert one.record.conversation != other.record.conversation


def test_a_later_schema_step_migrates_what_is_stored_and_an_older_release_refuses_it(
    store, tmp_path, monkeypatch
):
    record = Session(store=store).rewrite(agent()).record
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, ["CREATE TABLE later (x)"]])
        with closing(Store(tmp_path)) as newer:
            assert newer.find(record.id) == [record]
    with closing(sqlite3.connect(store.path)) as db:
        assert db.execute("SELECT * FROM later").fetchall() == []
    with pytest.raises(StoreError, match="has format 2, and this release reads up to 1"):
        Store(tmp_path)
