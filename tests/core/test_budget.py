import pytest

from graticule.core.budget import Bound, fair_share
from graticule.windows import window_of
from graticule.wire.document import Refusal
from tests import chats
from tests.chats import Session, agent, body, says, size, system, user, work


def prose(tokens):
    return " ".join(f"Clause {n} binds the parties." for n in range(tokens // 8))


def test_auto_is_the_smaller_of_100k_and_the_window_less_the_output():
    assert Bound.of("auto", window_of("gpt-4o").usable(None), 0).budget == 100_000
    assert Bound.of("auto", window_of("gpt-4").usable(1000), 0).budget == 8192 - 1000


def test_under_auto_a_pasted_document_stretches_the_budget_and_stays_for_questions():
    document = prose(110_000)
    session = Session("auto", window=400_000)
    got = session.forward(agent(*says(document), *says("And clause 7?"), turns=400))

    assert len(got) < 800
    assert document in chats.text_of(got)
    assert 110_000 < size(got) <= session.last.record.budget


@pytest.mark.parametrize("opening", [True, False])
def test_under_a_hard_budget_a_document_is_excerpted_marked_and_warned_of(opening):
    document = user(f"Read this.\n{prose(9000)}\nWho is bound?")
    session = Session(3000)
    got = session.forward([document] if opening else [user("Hi."), chats.assistant("Hello."), document])

    assert size(got) <= 3000
    assert all(text in chats.content(got[-1]) for text in ("Read this.", "Who is bound?", "archived as"))
    assert "excerpted" in session.events("warning")[0]


def test_under_auto_system_text_stretches_the_budget_up_to_the_window():
    messages = [system(prose(105_000)), user("Go."), *work(10)]

    assert Session("auto", window=200_000).forward(messages) == messages
    with pytest.raises(Refusal, match="the limit is 90000 tokens"):
        Session("auto", window=100_000).rewrite(body(messages, max_tokens=10_000))


def test_a_thousand_opening_messages_are_bounded_too():
    messages = [user(f"Line {n} of the transcript.") for n in range(1000)]
    got = Session(2000).forward(messages)

    assert size(got) <= 2000
    assert got[0] == messages[0]
    assert chats.content(got[-1]).startswith("Line 999")


def test_images_that_cannot_fit_are_dropped_with_a_mark():
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    got = Session(3000).forward([user([{"type": "text", "text": "Compare them."}, image, image, image])])

    assert "Compare them." in chats.content(got[0])
    assert got[0]["content"].count(image) == 1
    assert "2 more attachments omitted" in chats.content(got[0])


def test_a_fair_share_leaves_small_items_whole():
    assert fair_share([10, 500, 900], 410) == 200
    assert fair_share([10, 20], 100) == 20
