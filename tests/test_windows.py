"""Windows from the table, and guesses for the models that it lacks."""

import pytest

from graticule.windows import guessed_window, window_of
from tests import chats
from tests.chats import Session, body, system, user


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-opus-9-9", "claude-opus-"),
        ("us.anthropic.claude-sonnet-9-20300101-v1:0", "claude-sonnet-"),
        ("anthropic/claude-haiku-9.1", "claude-haiku-"),
        ("claude-opus-4-5@20251101", "claude-opus-4-5"),
        ("claude-novel-9", "claude-"),
        ("gpt-9-nova", "gpt-"),
        ("gemini-9-flash", "gemini-"),
    ],
)
def test_a_model_that_the_table_lacks_follows_its_nearest_relative(model, family):
    guess = guessed_window(model)

    assert guess.guessed_from.startswith(family)
    assert guess.tokens == window_of(guess.guessed_from).tokens > 128_000


def test_the_reply_takes_nothing_from_a_limit_for_the_input():
    usable = [window_of(model).usable(64_000) for model in ("gpt-5", "gemini-2.5-pro", "claude-opus-4-5")]

    assert usable == [272_000, 1_048_576, 136_000]


@pytest.mark.parametrize("model", ["claude-opus-9", "in-house"])
def test_max_tokens_does_not_halve_a_budget_on_a_guess(model):
    session = Session("auto")
    session.rewrite(body([user("Hi")], model=model, max_tokens=128_000))

    assert (session.last.record.budget, session.last.record.window_guessed) == (100_000, True)


@pytest.mark.parametrize("role", [user, system])
def test_nothing_that_the_user_sent_is_cut_or_refused_on_a_guess(role):
    document = " ".join(f"Clause {n} binds the parties." for n in range(20_000))
    session = Session("auto")
    rewrite = session.rewrite(body([role(document), user("Who is bound?"), *chats.work(3)], model="in-house"))

    assert rewrite.record.tokens_before > 128_000
    assert rewrite.record.action == "untouched"
