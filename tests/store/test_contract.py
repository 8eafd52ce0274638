"""What both stores must do."""

import json
import time
from dataclasses import replace

import pytest

from graticule.engine.rows import bare_record
from graticule.store import migrations, queries
from graticule.store.backends import Mode
from graticule.store.memory import Memory
from graticule.store.records import JournalEntry, StoreError, Summary
from tests import chats
from tests.chats import Session, agent, body, step, user
from tests.store.checks import ROOMY, problems_in, together


def test_resent_history_is_stored_once(store):
    session, empty = Session(10**6, store=store), store.size()
    resent = sum(
        len(session.rewrite(sent).transaction.original.data) for sent in chats.prefixes(agent(turns=80))
    )

    assert store.size() - empty < resent / 5


@pytest.mark.parametrize("spelling", [{}, {"indent": 2}, {"separators": (",", ":")}, None])
def test_both_bodies_come_back_byte_for_byte(store, spelling):
    data = json.dumps(body(agent(*step("\x00 \ud800 é"))), **spelling or {}).encode()
    data = data if spelling is not None else data.replace(b'}, {"role": "tool"', b'},\n{"role": "tool"')
    result = Session(store=store).rewrite(data)

    assert store.bodies(result.record.id) == (data, result.body)
    assert store.recall(result.transaction.rows[3].handle)[0].text == "\x00 \ud800 é"


def test_a_message_expires_by_its_last_use(store, tmp_path):
    session = Session(store=store)
    session.rewrite([user("forgettable")])
    session.rewrite([user("lasting")])
    cutoff = time.time()
    latest = session.rewrite([user("lasting"), *step("more")])

    assert store.expire(before=cutoff, max_bytes=ROOMY) == 2
    assert store.bodies(latest.record.id)[0] == latest.body
    assert (len(store.search("lasting", 5)), store.search("forgettable", 5)) == (1, [])
    assert not any(b"forgettable" in path.read_bytes() for path in tmp_path.iterdir())


def test_past_the_size_limit_the_oldest_records_go(store, tmp_path):
    session = Session(10**6, enabled=False, store=store)
    ids = [session.rewrite([user(chats.source(n, 200))]).record.id for n in range(60)]
    limit = store.size() // 2
    store.expire(before=0, max_bytes=limit)

    left = [record.id for _, record in store.records()]
    assert max([store.size(), *(path.stat().st_size for path in tmp_path.glob("*.db"))]) <= limit
    assert 10 < len(left) < 40
    assert left == ids[-len(left) :]


def test_callers_share_no_stored_data(store):
    session = Session(store=store)
    one, other = (session.rewrite(agent(), caller) for caller in ("one", "other"))

    assert one.transaction.journal.keys().isdisjoint(other.transaction.journal)
    assert one.record.conversation != other.record.conversation


def test_a_record_comes_back_with_its_rows_terms_and_policy(store):
    result = Session(store=store).rewrite(agent(), "me")
    record, transaction = result.record, result.transaction

    assert store.find(record.id[:6]) == [record]
    assert store.latest(record.conversation, "me") == store.latest(record.id) == record
    assert store.latest(record.conversation, "another") is None
    assert store.rows(record.id) == transaction.rows
    assert store.terms(record.id) == transaction.journal[transaction.journal_key]
    assert store.policy(transaction.policy[0]) == transaction.policy[1]


def test_the_log_is_read_in_order_and_in_parts(store):
    session = Session(store=store)
    a, b, c = (
        session.rewrite(sent).record for sent in ([user("A")], [user("B")], [user("A"), *step("more")])
    )
    numbered = store.records()

    assert [record for _, record in numbered] == [a, b, c]
    assert store.records(last=2) == store.records(after=numbered[0][0]) == numbered[1:]
    assert store.records(conversation=a.conversation[:8]) == numbered[::2]


def test_the_inspectors_queries_page_and_add_up(store):
    session = Session(store=store)
    first, second = (session.rewrite(sent).record for sent in ([user("A")], [user("A"), *step("more")]))
    second.status, second.usage = 200, {"prompt": 50, "cached": 20}
    store.finish(second, {})
    chosen = queries.Filter([first.conversation], model="gpt-4o", since=1.5, text="PT-4")

    assert queries.requests(store, chosen, 5) == [(2, second), (1, first)]
    assert queries.conversations(store, chosen, 5) == [(first.conversation, 1, 2)]
    assert (queries.models(store), queries.pulse(store)) == (["gpt-4o"], "1-2-1")
    for by_conversation in (False, True):
        sums = queries.sums(store, chosen, by_conversation=by_conversation)
        assert [(s.after, s.after_cached) for s in sums if s.basis == "cached"] == [(50, 20)]


def test_a_retry_replaces_the_record_and_the_reply_completes_it(store):
    result = Session(store=store).rewrite(agent())
    store.save(result.transaction)
    result.record.status = 200
    store.finish(result.record, {b"key": Summary("learned")})

    assert [record.status for _, record in store.records()] == [200]
    assert store.journal([b"key", b"other"], Summary) == {b"key": Summary("learned")}
    assert store.journal([], JournalEntry) == {}


def test_awkward_numbers_and_names_are_kept_exactly(open_store):
    store = open_store(audit=True)
    result = Session().rewrite({"model": "m\x00%s?", "messages": [user("\x00\ud800")]})
    record = result.record
    record.time, record.usage = 1_700_000_000.1234567, {"prompt": 2**62 + 1, "cached": 2**63}
    store.save(result.transaction)

    with store.db() as db:
        row = db.execute(
            "SELECT time, usage_prompt FROM requests WHERE model LIKE 'm%' AND id = ?", [record.id]
        )
        assert row.fetchall() == [(record.time, 2**62 + 1)]
    assert store.find(record.id) == [record]
    assert problems_in(store) == []


@pytest.mark.parametrize(
    ("wanted", "found"),
    [("LEDGER parse", [0, 1]), ("parse_ledger", [1, 0]), ("edge", [1, 0]), ("größe", [2]), ("0%", [2]), ("%_", []), ("\x00\ud800'", [])],
)  # fmt: skip
def test_search_finds_words_and_then_parts_of_words(store, wanted, found):
    texts = ["The ledger parse failed.", "See src/parse_ledger.py for it.", "Die größe\x00ist 100%."]
    for text in texts:
        Session(store=store).rewrite([user(text)])

    assert [hit.text for hit in store.search(wanted, 5)] == [texts[n] for n in found]


def test_search_follows_what_is_added_and_removed(store):
    session = Session(10**6, store=store)
    for name in ("heron", "walrus"):
        record = session.rewrite([user(f"{name} number {n}") for n in range(100)]).record
        if name == "heron":
            store.forget_conversation(record.conversation)

    assert (len(store.search("number heron", 500)), len(store.search("number walrus", 500))) == (0, 100)


def test_a_message_of_a_great_many_words_is_archived(store):
    text = " ".join(f"w{n:x}" for n in range(130_000))
    result = Session(10**7, enabled=False, store=store).rewrite([user(text)])

    assert store.recall(result.transaction.rows[0].handle)[0].text == text


def test_memory_keeps_to_its_scope_and_can_be_forgotten(store):
    with store.scope("me", "team", writing=True) as scope:
        fact = scope.add(Memory("fact", "The port is 80.", "", 1.25, 1.25))
        scope.use([fact.id], 2.5)
    with store.scope("you", "team") as other, store.scope("me", "team") as own:
        assert (other.entries(), other.version()) == ([], (0, 0, 0))
        assert ([m.uses for m in own.entries()], own.version()) == ([1], (1, 1.25, 2.5))

    assert store.scopes() == [("me", "team")]
    assert (store.forget_scope("me", "team"), store.scopes()) == (1, [])


def test_a_write_that_fails_midway_leaves_nothing(store):
    with pytest.raises(StoreError), store.db(Mode.EXCLUSIVE) as db:
        db.execute("INSERT INTO policies VALUES ('f', ?, '')", [b"{}"])
        db.execute("SELECT * FROM nowhere")

    assert store.policy("f") is None


def test_processes_that_start_and_write_together_keep_one_sound_audit_log(open_store):
    def work(_):
        session = Session(store=open_store(audit=True))
        return [session.rewrite(sent).record.id for sent in chats.prefixes(agent(turns=4))]

    written, store = {name for names in together(work) for name in names}, open_store()

    assert {record.id for _, record in store.records()} == written
    assert problems_in(store) == []


def test_retention_takes_nothing_that_a_record_being_written_needs(open_store):
    open_store(audit=True)
    session = Session(10**6)
    transactions = [session.rewrite(sent).transaction for sent in chats.prefixes(agent(turns=50))[35:]]

    def work(number):
        store, found = open_store(), []
        for transaction in transactions:
            if number:
                store.save(replace(transaction, record=bare_record("untouched", "chat")))
            else:
                store.expire(before=time.time(), max_bytes=ROOMY)
                found += problems_in(store)
        return found + problems_in(store)

    assert together(work, 3) == [[], [], []]


def test_a_later_schema_step_migrates_what_is_stored_and_an_older_release_refuses_it(open_store, monkeypatch):
    record = Session(store=open_store()).rewrite(agent()).record
    with monkeypatch.context() as patch:
        later = migrations.Step(["CREATE TABLE later (x {text})"])
        patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, later])
        newer = open_store()

    assert newer.find(record.id) == [record]
    with newer.db() as db:
        assert db.execute("SELECT * FROM later").fetchall() == []
    with pytest.raises(StoreError, match="has format 3, and this release reads up to 2"):
        open_store()


def test_reading_makes_no_store(open_store):
    with pytest.raises(StoreError, match="nothing has been logged in"):
        open_store(create=False)


def test_recall_and_search_can_keep_to_one_caller(store):
    mine, yours = (Session(store=store).rewrite([user(f"ledger of {name}")], name) for name in ("me", "you"))

    for words in ("ledger", "edge"):
        assert [hit.text for hit in store.search(words, 1, "me")] == ["ledger of me"]
    assert [len(store.recall(each.transaction.rows[0].handle, "me")) for each in (mine, yours)] == [1, 0]
