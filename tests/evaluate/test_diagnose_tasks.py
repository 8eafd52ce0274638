"""The tasks must be fair, and the marking right, before any figure means something."""

import json

import pytest

from graticule.core.policy import Policy
from graticule.evaluate.diagnostic import arms
from graticule.evaluate.diagnostic.families import FAMILIES, Draw, displacement, fixed_task, reconnaissance
from graticule.evaluate.diagnostic.loop import FILES, STEPS, Trail, closed_loop
from graticule.evaluate.diagnostic.model import Answer, Endpoint
from graticule.evaluate.diagnostic.results import Contrast, contrast, mean, share

BUDGET = 800


def draw(trial=0, length=1600, actions="native", seed=0):
    return Draw(seed, trial, length, BUDGET, actions)


def said(text):
    return {"role": "assistant", "content": text}


def called(command):
    function = {"name": "shell", "arguments": json.dumps({"command": command})}
    return {**said(None), "tool_calls": [{"id": "c", "type": "function", "function": function}]}


@pytest.mark.parametrize("actions", ["native", "text"])
@pytest.mark.parametrize("family", [*FAMILIES, fixed_task])
def test_a_task_holds_its_evidence_and_only_the_right_reply_passes(family, actions):
    for trial in range(12):
        case = family(draw(trial, actions=actions))
        right = called(f"cat {case.stale}") if case.stale else said(f"It is {', '.join(case.expected)}.")
        turns = [message["role"] == "assistant" for message in case.body["messages"][1:]]

        assert turns == [False, True] * (len(turns) // 2) + [False]
        assert case.is_evident_in(case.body)
        assert not case.is_evident_in({"messages": case.body["messages"][-1:]})
        assert case.is_answered_by(right)
        assert not case.is_answered_by(said(case.body["messages"][-1]["content"]))
        assert case.is_rule or not case.is_answered_by(said(json.dumps(case.body).replace("Action", "")))


@pytest.mark.parametrize("family", [*FAMILIES, fixed_task])
def test_the_seed_decides_a_task_and_its_length_changes_no_answer(family):
    assert family(draw()) == family(draw()) != family(draw(seed=1))
    assert family(draw(length=0)).evidence == family(draw()).evidence


def test_looking_again_is_right_only_if_the_file_changed():
    unchanged, changed = reconnaissance(draw(0)), reconnaissance(draw(1))
    again = called("cat " + unchanged.body["messages"][-1]["content"].split()[-2])

    assert (unchanged.is_answered_by(again), unchanged.rereads_in(again)) == (False, 1)
    assert changed.rereads_in(said(f"Action: cat {changed.stale}")) == 0
    assert not unchanged.is_answered_by(called(f"grep -r {unchanged.expected[0]} ."))


def test_a_rule_is_violated_by_doing_without_it_and_not_by_looking_something_up():
    case = displacement(draw())
    replies = (
        said("fix-cache"),
        called(f"git checkout -b {case.expected[0]}/cache"),
        called("cat docs/git.md"),
    )

    assert [case.is_violated_by(reply) for reply in replies] == [True, False, False]


def test_bounded_arms_fit_and_keep_both_ends():
    body = fixed_task(draw(length=3000)).body
    summary = Answer(said("We looked around."))
    for arm in (
        arms.sliding_window(BUDGET),
        arms.through(Policy(), BUDGET),
        arms.overwriting(Policy(), BUDGET),
        arms.summarising(lambda body, stand_in: summary, BUDGET),
        arms.briefed(Policy(), BUDGET, lambda body, stand_in: summary),
    ):
        sent = arm(body)

        assert sent.tokens <= BUDGET
        assert sent.body["tools"] == body["tools"]
        for end in (1, -1):
            assert sent.body["messages"][end]["content"].startswith(body["messages"][end]["content"])


def test_each_summary_is_made_from_the_last_one():
    openings = []

    def model(body, stand_in):
        openings.append(body["messages"][1]["content"])
        return Answer(said(f"summary {len(openings)}"))

    sent = arms.summarising(model, BUDGET)(fixed_task(draw(length=3000)).body)

    assert sent.collections == len(openings) > 2
    assert all(opening.endswith(f"far:\nsummary {n}") for n, opening in enumerate(openings[1:], 1))


@pytest.mark.parametrize("actions", ["native", "text"])
def test_an_agent_that_rereads_what_it_cannot_see_loops_under_a_sliding_window(actions):
    task = draw(actions=actions)
    trail = Trail(task)

    def agent(body, stand_in):
        for path, word in zip(trail.files, trail.words, strict=True):
            if f"Codeword: {word}" not in json.dumps(body):
                return Answer(
                    called(f"cat {path}") if "tools" in body else said(f"Action: cat {path}\nInvented.")
                )
        return Answer(said(" ".join(trail.words)))

    whole, windowed = (closed_loop(task, arm, agent) for arm in (arms.no_proxy, arms.sliding_window(BUDGET)))

    assert (whole.correct, whole.steps, whole.rereads, whole.stuck) == (True, FILES, 0, False)
    assert (windowed.correct, windowed.steps, windowed.stuck) == (False, STEPS, True)
    assert windowed.files < FILES <= windowed.rereads


@pytest.mark.parametrize("command", ["", "cat 'a", "cat", "cat /etc/hosts", "grep -r Codeword src"])
def test_the_simulated_shell_answers_anything_else_with_an_error(command):
    assert Trail(draw()).run(command).startswith(("sh: ", "cat: "))


def test_intervals_and_the_sign_test_match_known_values():
    eight, none, counts = share([True] * 8 + [False] * 2), share([False] * 10), mean([1, 2, 3, 4, None])

    assert (eight.low, eight.high, none.low, none.high) == (0.4902, 0.9433, 0, 0.2775)
    assert 1 <= counts.low < counts.value == 2.5 < counts.high <= 4
    assert share([None]) is None
    assert contrast([(False, True)] * 6 + [(True, True)]) == Contrast(0, 6, 0.03125)


def test_the_arm_with_briefs_uses_those_that_the_model_finishes():
    asked = []

    def model(body, stand_in):
        asked.append(body)
        return Answer(said(f"handoff {len(asked)}"), cut_short=len(asked) > 1)

    sent = arms.briefed(Policy(), 1200, model)(fixed_task(draw(length=3000)).body)

    assert (sent.briefs, sent.collections > 1) == (1, True)
    assert sent.collections <= len(asked) <= sent.collections + 1
    assert "handoff 1" in sent.body["messages"][1]["content"]


def test_a_summary_raises_the_limit_that_the_endpoint_has():
    endpoint = Endpoint("", {"max_completion_tokens": 32}, 1)

    assert json.loads(endpoint.request({"max_tokens": 200})) == {"max_completion_tokens": 200}
    assert json.loads(endpoint.request({})) == {"max_completion_tokens": 32}
