import pytest

from graticule.engine import remedies
from graticule.store.records import Record
from tests import chats

READ = chats.step(chats.source(1), command="cat src/module_1.py")
EDIT = chats.step("", command="sed -i s/a/b/ src/module_1.py")


def signs(history, budget=3000):
    session, found = chats.Session(budget), {}
    for messages in chats.prefixes(history):
        for name, count in session.rewrite(messages).record.signs.items():
            found[name] = found.get(name, 0) + count
    return found


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ([], {}),
        (READ, {"rereads": 1}),
        (READ + READ, {"rereads": 1}),
        (chats.step(chats.source(1), tool="read_file", path="/work/src/module_1.py"), {"rereads": 1}),
        (EDIT + READ, {}),
        (chats.step(chats.source(99), command="sed -n 400,440p src/module_1.py"), {}),
        (chats.step(chats.source(15), command="cat src/module_15.py"), {}),
        (chats.step(chats.log(2), command="./job --run 2"), {"repeated_calls": 1}),
        (EDIT + chats.step("It passes now.", command="./job --run 2"), {}),
        (chats.step("Text.", tool="mcp__graticule__recall", what="task/1"), {"recalls": 1}),
        (chats.step("Text.", command="graticule recall 3f9a1c07be"), {"recalls": 1}),
    ],
    ids=["plain work", "re-read", "now in view", "by another tool", "after an edit", "next page", "still in view", "repeat", "test after an edit", "MCP", "command"],
)  # fmt: skip
def test_only_going_back_for_what_was_archived_is_a_sign(then, expected):
    assert signs(chats.agent(turns=16) + then) == expected


def test_without_a_collection_nothing_is_the_proxys_doing():
    assert signs(chats.agent(turns=4) + READ, budget=50_000) == {}


def test_a_clients_retry_is_not_counted_again():
    session, history = chats.Session(), chats.agent(turns=16)
    session.rewrite(history)
    assert [session.rewrite(history + READ).record.signs for _ in range(2)] == [{"rereads": 1}, {}]


def test_the_users_words_that_had_to_go_are_counted_when_they_go():
    session = chats.Session()
    history = chats.agent(*chats.says(chats.log(1, 400)), turns=1)
    session.rewrite(history[:2])
    assert session.rewrite(history[:4]).record.signs["dropped"] >= 1
    assert session.rewrite(history).record.signs == {}


def test_no_budget_is_suggested_that_the_model_cannot_take():
    def collected(budget):
        return Record(id="", time=0, action="collected", model="gpt-4o", budget=budget, tokens_before=300_000, cached_after=90_000)  # fmt: skip

    assert 100_000 < remedies.better_budget(collected(100_000)) < 128_000
    assert remedies.better_budget(collected(123_000)) is None
    assert "fewer tools" in remedies.budget_warning(collected(123_000))
