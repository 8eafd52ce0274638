"""Requests that open alike are told apart where they diverge, and only there."""

from contextlib import closing
from itertools import chain

from graticule.store.store import Store
from tests import chats
from tests.chats import Session, agent, assistant, step, user


def shape(histories, session=None):
    """A letter for each request's conversation. The first of a fork also has that of the one which it left."""
    session = session or Session()
    records = [session.rewrite(history).record for history in histories]
    letters = dict(zip(dict.fromkeys(record.conversation for record in records), "abcdefgh", strict=False))
    return " ".join(letters[r.conversation] + letters.get(r.forked_from, "") for r in records)


def chat(topic):
    return chats.prefixes([user("hi"), assistant("Hello!"), user(topic), assistant("Go on."), user("More.")])


def test_chats_that_open_alike_one_after_the_other():
    assert shape([*chat("herons"), *chat("walruses"), *chat("herons")]) == "a a a b b b c c c"


def test_chats_that_open_alike_at_the_same_time():
    together = chain(*zip(chat("herons"), chat("walruses"), chat("otters"), strict=True))

    assert shape(together) == "a a a a ba ca a b c"


def test_a_rewind_is_a_fork_and_what_it_left_can_go_on():
    main = chats.prefixes(agent(turns=5))
    other = [*main[2], assistant("Another way."), user("Good.")]

    assert shape([*main[:5], other, main[5], [*other, *step("Done.")]]) == "a a a a a ba a b"


def test_a_side_request_belongs_to_its_conversation_until_both_go_on():
    main = chats.prefixes(agent(turns=4))
    side = [*main[2], user("Suggest a title.")]

    assert shape([*main[:2], side, *main[2:], [*side, assistant("A title."), user("Shorter.")]]) == (
        "a a a a a a ba"
    )


def test_retries_gaps_cleared_results_and_passing_notes_make_no_fork():
    main = chats.prefixes(agent(turns=7))
    cleared = [{**m, "content": "(cleared)"} if m["role"] == "tool" else m for m in main[5]]
    noted = [*cleared, user("It is noon.")]
    rerun = [main[0], main[1], main[1], main[4], noted, main[6], main[7]]

    assert shape([*main[:2], *rerun]) == "a a b b b b b b b"


def test_a_window_that_slides_makes_no_fork():
    whole = agent(turns=9)
    opening = len(chats.prefixes(whole)[0])
    windows = [[*each[:opening], *each[opening:][-6:]] for each in chats.prefixes(whole)]

    assert set(shape(windows).split()) == {"a"}


def test_only_the_one_that_is_named_is_forgotten(tmp_path):
    with closing(Store(tmp_path)) as store:
        # Each request meets a new process.
        pairs = zip(chat("herons"), chat("walruses"), strict=True)
        *_, herons, walruses = (Session(store=store).rewrite(each).record for each in chain(*pairs))

        assert [fork.conversation for fork in store.forks(herons.conversation)] == [walruses.conversation]
        assert store.forget_conversation(herons.conversation) == 4
        assert [len(store.search(word, 5)) for word in ("herons", "walruses")] == [0, 1]
        assert [found.conversation for found in store.search("Hello", 5)] == [walruses.conversation]
