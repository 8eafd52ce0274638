import json
import time
from itertools import count

import pytest

from graticule import tokens
from graticule.evaluate.advice import choose
from graticule.evaluate.methods import Subject, whole
from graticule.evaluate.sampling import sample
from graticule.evaluate.sources import Library
from graticule.settings.routes import Flags, Routes
from graticule.wire import dialects
from tests import chats
from tests.evaluate import logs
from tests.evaluate.logs import saved, script
from tests.servers import cli, completion, hosted


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "COPILOT_HOME",
        "GEMINI_CLI_HOME",
        "PI_CODING_AGENT_DIR",
        "XDG_DATA_HOME",
    ):
        monkeypatch.delenv(name, raising=False)


def advise(*arguments):
    return json.loads(cli("advise", "--json", *arguments).stdout)


def test_it_finds_each_agents_logs_and_says_that_short_sessions_save_little(tmp_path):
    places = {
        "Claude Code": ".claude/projects/p/s.jsonl",
        "Codex": ".codex/sessions/2026/06/01/rollout-1.jsonl",
        "Gemini CLI": ".gemini/tmp/p/chats/session-1.jsonl",
        "Copilot CLI": ".copilot/session-state/s/events.jsonl",
        "pi": ".pi/agent/sessions/p/s.jsonl",
    }
    for n, (agent, place) in enumerate(places.items()):
        saved(tmp_path / place, logs.WRITERS[agent](script(3, start=1000 * n + 1)))
    logs.opencode_database(tmp_path / ".local/share/opencode/opencode.db", logs.opencode(script(3)))
    files, result, report = sorted(tmp_path.rglob("*")), cli("advise"), advise()

    assert {own["agent"]: own["requests"] for own in report["agents"]} == dict.fromkeys(logs.WRITERS, 3)
    assert (report["worthwhile"], report["saving_percent"], report["auto"], report["sampled"]) == (
        False,
        0,
        True,
        False,
    )
    assert f"Reading {tmp_path / '.codex'}: Codex, 1 log" in result.stderr
    assert "would save little" in result.stdout and "graticule run --budget auto -- codex" in result.stdout
    assert sorted(tmp_path.rglob("*")) == files


def test_without_logs_it_says_where_it_looked(tmp_path):
    result = cli("advise")
    assert result.exit_code == 1 and str(tmp_path / ".claude" / "projects") in result.stderr


def test_it_recommends_a_budget_with_room_beside_the_fixed_prompt(tmp_path):
    turns = script(36)
    path, budgets = saved(tmp_path / "log.jsonl", logs.claude(turns)), ("2k", "6k", "64k")
    report = advise(path, *(f"--budget={budget}" for budget in budgets), "--plot", tmp_path / "plot.png")
    small, right, large = report["results"]
    paid = sum(1.25 * turn.written + 0.1 * turn.cached for turn in turns)

    assert (small["refused"], large["cost_percent"]) == (36, 100)
    assert (report["budget"], report["worthwhile"], report["command"]) == (
        6000,
        True,
        "graticule run --budget 6k -- claude",
    )
    assert report["saving_dollars"] == pytest.approx(3e-6 * (paid - right["cost"]), abs=1e-5)
    assert report["fixed_prompt"]["cost_percent"] == pytest.approx(
        100 * logs.FIXED * (1.25 + 35 * 0.1) / paid, abs=0.2
    )
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("rows", "chosen"),
    [
        ([(48, 50, 20), (64, 70, 4), ("auto", 85, 0)], 64),
        ([(64, 70, 4), (80, 73, 1)], 80),
        ([(64, 84, 0), ("auto", 85, 0), (128, 85.5, 0)], "auto"),
        ([(48, 122, 0), (128, 100, 0)], 128),
        ([(48, 50, 30), (64, 60, 20)], 64),
    ],
    ids=["too harmful", "harm has a price", "the default wins a tie", "a loss", "none is safe"],
)
def test_the_choice_weighs_the_bill_against_lost_evidence(rows, chosen):
    table = [
        {"name": name, "budget": 100 if name == "auto" else name, "auto": name == "auto", "refused": 0, "cost_percent": cost, "starved_turns_percent": starved}
        for name, cost, starved in rows
    ]  # fmt: skip
    assert choose(table, 0)["name"] == chosen


def test_unused_tools_are_priced(tmp_path):
    tools = [
        {"name": "bash"},
        {"name": "atlas", "description": " map" * 500},
        {"name": "later", "defer_loading": True},
    ]
    path = saved(
        tmp_path / "log.jsonl",
        [{"type": "api-request-shape", "shape": {"tools": tools}}, *logs.claude(script(3))],
    )
    report = advise(path)
    unused = report["unused_tools"]

    assert (unused["names"], unused["offered"]) == (["atlas"], 2)
    assert unused["dollars"] == pytest.approx(3e-6 * unused["tokens"] * (1.25 + 2 * 0.1), rel=0.02)
    assert "Unused tools, 1 of 2" in " ".join(cli("advise", path).stdout.split())


def test_a_session_behind_the_proxy_is_read_from_the_proxys_log_alone(upstream, tmp_path):
    turns, messages = script(3, start=time.time()), chats.agent(turns=3)
    usages = (
        {
            "prompt_tokens": t.prompt,
            "completion_tokens": 1,
            "prompt_tokens_details": {"cached_tokens": t.cached},
        }
        for t in turns
    )
    upstream.script = lambda call: call.reply({**completion(), "usage": next(usages)})
    with hosted(Flags(upstream=upstream.url), tmp_path / ".local/share/graticule") as proxy:
        for sent in chats.prefixes(messages)[:3]:
            proxy.post(chats.body(sent))
        proxy.post(chats.body([chats.user("Hi")], model="echo"))
    saved(tmp_path / ".claude/projects/p/behind.jsonl", logs.claude(turns))
    saved(tmp_path / ".claude/projects/p/direct.jsonl", logs.claude(script(2)))

    assert {own["agent"]: own["requests"] for own in advise()["agents"]} == {
        "Graticule's log": 3,
        "Claude Code": 2,
    }


def test_a_sample_keeps_to_its_time_and_stands_for_the_rest(tmp_path):
    scripts = [script(8 if n % 10 == 0 else 2, start=1000 * n + 1) for n in range(60)]
    for n, turns in enumerate(scripts):
        saved(tmp_path / f"{n}.jsonl", logs.claude(turns))
    library, shown = Library(known := dialects(tokens.count)), []
    subjects = [Subject("plain", "auto", Routes(Flags()), lambda _: whole)]
    found = sample(library.named([tmp_path]), library, subjects, known, 220, shown.append, count().__next__)

    assert 10 < found.read < 30 and shown[-1] > 0.9
    everything = sum(turn.prompt for turns in scripts for turn in turns)
    assert found.by_agent["Claude Code"].recorded["tokens"] == pytest.approx(everything, rel=0.3)


def test_a_budget_that_refuses_one_session_is_shown_and_not_recommended(tmp_path):
    saved(tmp_path / "usual.jsonl", logs.claude(script(3)))
    saved(tmp_path / "large.jsonl", logs.claude(script(2, fixed=9000)))
    text = cli("advise", tmp_path, "--budget=1k", "--budget=8k", "--budget=16k").stdout

    assert "refuses 2 requests" in text and "too large: 1k." in text
    assert "graticule run --budget 16k -- claude" in text
