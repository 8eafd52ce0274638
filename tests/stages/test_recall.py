import json
import random

import pytest

from graticule import tokens
from graticule.distill.words import terms
from tests import chats
from tests.chats import Session, agent, assistant, content, step, user

PEOPLE = ["sister", "neighbour", "dentist", "cousin", "landlord", "teacher", "uncle", "colleague"]
DEEDS = [
    ("adopted a puppy from", "Where did my {} adopt the puppy?"),
    ("is studying ceramics in", "Where does my {} study ceramics?"),
    ("ran two marathons in", "Which city's marathon did my {} run?"),
    ("bought a sailing boat near", "Remind me where my {} keeps the boat"),
    ("lost a suitcase in", "What happened to my {}'s suitcase?"),
]


def small_talk(turns, seed=0):
    rng = random.Random(seed)
    lines = [f"I spent the day on the {' and the '.join(rng.sample(chats.WORDS, 4))}." for _ in range(turns)]
    return [
        m for line in lines for m in (assistant("That sounds like a full day. How did it go?"), user(line))
    ]


def ask(messages, question, **settings):
    got = Session(4000, **settings).forward([user("Hello."), *messages, assistant("I see."), user(question)])
    assert chats.size(got) <= 4000
    return content(got[-1])


def test_a_question_brings_back_the_turn_that_it_is_about():
    facts = [
        (f"My {who} {deed} Town{n}{m}.", asked.format(who))
        for n, who in enumerate(PEOPLE)
        for m, (deed, asked) in enumerate(DEEDS)
    ]
    history = [user("Hello.")] + [
        m for n, (fact, _) in enumerate(facts) for m in chats.says(fact) + small_talk(9, n)
    ]
    session = Session(4000, classify={"tenured_share": 0.05})

    assert all(fact in session.seen(history + chats.says(question)) for fact, question in facts)


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("我的猫叫做雪球，她三岁了。", "我的猫叫做什么名字？"),
        ("Мы остановились в гостинице у вокзала.", "Где была наша гостиница?"),
        ("駐車場の暗証番号は4417です。", "暗証番号は何でしたか？"),
        ("ร้านอาหารโปรดของฉันอยู่เชียงใหม่", "ร้านอาหารโปรดอยู่ที่ไหน?"),
    ],
)
def test_recall_works_in_any_script(fact, question):
    # With extracts on, the digest may quote so unusual a line already, and then no note is needed.
    assert fact in ask([assistant(fact), user("ok"), *small_talk(400)], question, select={"enabled": False})


@pytest.mark.parametrize(
    ("asked", "answer", "request_"),
    [
        ("Write a haiku about rain.", "Soft drums on the tin", "Repeat the haiku please."),
        ("Explain compound interest.", "It earns on itself.", "Go back to the compound interest thing."),
        ("Who is my landlord?", "Mr Okafor.", "Draft a note to my landlord about the leak."),
        ("Schreib ein Gedicht.", "Leise rieselt es.", "Wiederhole bitte das Gedicht."),
    ],
)
def test_a_request_brings_back_the_turn_that_shares_a_rare_word_with_it(asked, answer, request_):
    messages = [*chats.says(asked), assistant(answer), user("ok"), *small_talk(400)]

    assert answer in ask(messages, request_, select={"enabled": False})


def test_recalled_text_comes_with_its_turn_and_date_and_the_answer_that_followed():
    dated = [
        *chats.says("[8 May 2031] Morning!"),
        assistant("Which telescope did you order?"),
        user("The blue one"),
    ]
    note = ask([*dated, *small_talk(400)], "Which telescope was it?", classify={"tenured_share": 0})

    assert "[turn 1, 8 May 2031]\nthe user: [8 May 2031] Morning!\n" in note
    assert "\nyou: Which telescope did you order?\nthe user: The blue one\n" in note


def recalled(messages, question, **settings):
    """With no digest to quote them, the messages can only come back in the note."""
    unquoted = {"classify": {"tenured_share": 0}, "select": {"enabled": False}}
    return ask([*messages, *small_talk(170)], question, **unquoted, **settings)


def test_turns_in_a_row_share_a_heading_until_the_date_changes():
    first_day = [*chats.says("[8 May 2031] Morning!"), *small_talk(3), assistant("Any telescope yet?")]
    note = recalled([*first_day, user("[9 May 2031] It came."), assistant("Good.")], "Which telescope?")

    assert note.count("[turn ") == 2
    assert ", last date given 8 May 2031]\n" in note
    assert "9 May 2031]\nthe user: [9 May 2031] It came.\nyou: Good." in note


def test_a_topic_brings_back_the_turns_around_it_that_never_name_it():
    talk = [assistant("Any news?"), user("We saw a comet."), assistant("And?"), user("I felt tiny.")]

    assert "I felt tiny." in recalled(talk, "How was the comet?")


@pytest.mark.parametrize(
    ("opening", "question"),
    [
        ("[9 June 2031] Ana: ", "Where did Ana sail?"),
        ("[3 March 2031] Ben: ", "Where was the sailing in March?"),
    ],
    ids=["speaker", "date"],
)
def test_a_small_note_goes_to_the_speaker_or_the_date_that_a_question_names(opening, question):
    def day(opening, port):
        speaker = opening.split()[-1]
        filler = [assistant("Ana and Ben, go on."), user("Ben and Ana agree.")] * 3
        return [
            *chats.says(f"{opening}Hello."),
            *filler,
            *chats.says(f"{speaker} We sailed to {port}."),
            *filler,
        ]

    others = [m for n in range(1, 7) for m in day(f"[{n} June 2031] Ben: ", "Oslo, Ana")]

    assert "Tromso" in recalled(
        [*day(opening, "Tromso last week"), *others], question, recall={"max_tokens": 200}
    )


@pytest.mark.parametrize("allowance", [120, 333])
def test_a_note_of_many_short_turns_keeps_to_its_allowance(allowance):
    talk = [m for n in range(12) for m in (*chats.says(f"Comet {n} is bright."), *small_talk(n % 3, n))]
    note = recalled(talk, "Which comet?", recall={"max_tokens": allowance}).removeprefix("Which comet?")

    assert allowance - 60 < tokens.count(note) <= allowance


@pytest.mark.parametrize("message", ["Thanks, that helps.", "What is a quasar?"])
def test_a_message_about_nothing_archived_gets_no_note(message):
    assert "archived text" not in ask(small_talk(400), message)


def test_recall_can_be_switched_off():
    messages = [assistant("The wifi password is plum-tree."), user("ok"), *small_talk(400)]

    assert "plum-tree" in ask(messages, "What was the wifi password?")
    assert "plum-tree" not in ask(messages, "What was the wifi password?", recall={"enabled": False})


def test_naming_something_archived_brings_its_text_back():
    code = chats.source(900, 60)
    history = agent(*step(code, command="cat big.py"), turns=25)
    session = Session(6000)
    seen = session.seen(history)
    definition = next(line for line in code.split("\n")[::4] if line not in seen)
    named = step("ok", say=f"I need {definition[4:].partition('(')[0]} again.")

    assert definition in content(session.forward(history + named)[-1])


def test_quoting_archived_lines_brings_back_what_follows_them():
    lines = chats.source(900, 90).split("\n")
    history = agent(*step("\n".join(lines), command="cat big.py"), turns=25)
    session = Session(8000)
    copied = step("written", tool="write", path="copy.py", text="\n".join(lines[200:208]))

    assert lines[209] not in session.seen(history)
    assert "\n".join(lines[208:215]) in content(session.forward(history + copied)[-1])


@pytest.mark.parametrize(
    ("output", "has_floor"),
    [
        (json.dumps([{"id": f"ord_{n}x", "total": n} for n in range(60)]), False),
        ("\n".join(f"def ord_{n}x(total):\n    return total + {n}\n" for n in range(60)), True),
    ],
    ids=["record", "source"],
)
def test_at_a_small_budget_a_name_brings_back_source_but_an_id_needs_nothing(output, has_floor):
    history = agent(*step(output, command="./show"), turns=25)
    session = Session(4000)
    seen = session.seen(history)
    name = next(f"ord_{n}x" for n in range(60) if f"def ord_{n}x" not in seen and f'"ord_{n}x' not in seen)
    newest = content(session.forward(history + step("ok", say=f"I need {name} again."))[-1])

    assert (name in newest) == has_floor


def test_a_question_that_names_a_call_brings_back_its_result_and_says_the_call_once():
    history = agent(*step("depth = 4\nwidth = 917", command="cat etc/pelican.conf"), turns=40)
    note = ask(history[2:], "What was in etc/pelican.conf?", select={"enabled": False})

    assert "bash: cat etc/pelican.conf\ndepth = 4\nwidth = 917" in note
    assert note.count("cat etc/pelican.conf") == 1


@pytest.mark.parametrize(("stated", "asked"), [("врача", "врач"), ("котом", "кот"), ("книгами", "книга")])
def test_the_cases_of_a_short_russian_word_are_one_term(stated, asked):
    assert list(terms(stated)) == list(terms(asked))
