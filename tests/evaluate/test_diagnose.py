import json
import os
import socket
import sys

import click
import pytest
from click.testing import CliRunner

from graticule import tokens
from graticule.cli import main
from graticule.wire.chat import Chat
from tests.servers import KEY, completion

SMALL = ["--trials", "1", "--budget", "600", "--length", "900", "--size", "300", "--size", "1200"]


def run(*arguments):
    return CliRunner().invoke(main, ["diagnose", *SMALL, *map(str, arguments)], catch_exceptions=False)


def rows(result, **wanted):
    return [row for row in json.loads(result.stdout)["results"] if wanted.items() <= row.items()]


@pytest.fixture
def answers(tmp_path):
    return tmp_path / "answers.jsonl"


@pytest.fixture
def flags(upstream, answers):
    return ["--upstream", upstream.url, "--model", "m", "--answers", str(answers)]


def test_with_no_model_it_reports_only_evidence_and_says_so():
    result = run("--json")

    assert "No model was called" in json.loads(result.stdout)["notes"][-1]
    assert {row["evidence"]["value"] for row in rows(result, arm="no proxy")} == {1}
    assert len({row["condition"] for row in rows(result, experiment="families")} - {"all"}) == 6
    assert not any({"accuracy", "violations", "rereads"} & row.keys() for row in rows(result))
    assert "No model was called" in run("--only", "sizes").stdout


def test_ablation_turns_each_operator_off():
    compared = {row["arm"] for row in rows(run("--only", "families", "--ablate", "--json"))}
    operators = ("select", "project", "simplify", "aggregate", "displace", "layer", "reconnaissance")

    assert {f"{operator} off" for operator in operators} <= compared


def test_an_arm_that_changed_no_prompt_is_called_untested():
    result = run("--only", "families", "--length", "1")

    assert "untested at these sizes: no proxy, sliding window." in result.stdout


def test_a_whole_run_reports_each_experiment_and_asks_nothing_twice(upstream, flags, tmp_path):
    result = run(*flags, "--yes", "--plot", tmp_path / "plot.svg")

    for text in ("Six families", "by depth", "several sizes", "model summary", "with briefs", "Closed loop"):
        assert text in result.stdout
    assert {"accuracy", "violations", "re-reads", "tokens"} <= set(result.stdout.split("\n")[1].split())
    assert len({call.body for call in upstream.calls}) == len(upstream.calls)
    assert "<svg" in (tmp_path / "plot.svg").read_text()


def test_the_estimate_is_what_gets_sent_and_nothing_is_sent_unasked(upstream, flags):
    refused = run(*flags, "--only", "sizes")
    assert (refused.exit_code, upstream.calls) == (1, [])
    assert "--yes" in refused.stderr

    run(*flags, "--only", "sizes", "--yes")
    sent = sum(Chat(tokens.count).parse(call.body).tokens for call in upstream.calls)
    assert f"About 3 requests and {sent:,} prompt tokens" in refused.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_on_a_terminal_it_asks(upstream, flags, monkeypatch, capsys):
    command = [*SMALL, *flags, "--only", "sizes"]
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"n\ny\n")
        with pytest.raises(click.Abort):
            main(["diagnose", *command], standalone_mode=False)
        assert upstream.calls == []
        main(["diagnose", *command], standalone_mode=False)

    assert "Send them?" in capsys.readouterr().err
    assert len(upstream.calls) == 3


def test_a_failed_run_resumes_with_nothing_lost_and_the_key_kept_nowhere(
    upstream, flags, answers, monkeypatch
):
    monkeypatch.setenv("MY_KEY", KEY)
    command = [*flags, "--only", "sizes", "--yes", "--api-key-env", "MY_KEY"]
    upstream.script = lambda call: (
        call.reply({"error": f"bad key {KEY}"}, 401) if len(upstream.calls) == 3 else call.reply(completion())
    )

    failed = run(*command)
    answers.write_bytes(answers.read_bytes() + b'\n["half a li')
    resumed, repeated = run(*command), run(*command)

    assert (failed.exit_code, resumed.exit_code, repeated.stdout) == (1, 0, resumed.stdout)
    assert "answered 401" in failed.stderr
    assert [call.headers["authorization"] for call in upstream.calls] == [f"Bearer {KEY}"] * 4
    assert KEY not in failed.output + answers.read_text()


def test_no_providers_key_is_sent_unasked_and_fields_can_be_changed(upstream, flags, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("GRATICULE_API_KEY", raising=False)
    run(*flags, "--only", "sizes", "--yes", "--field", "max_tokens=null", "--field", "seed=7")

    assert "authorization" not in upstream.calls[0].headers
    assert upstream.calls[0].json.keys() == {"model", "messages", "tools", "temperature", "seed"}


def test_a_full_window_is_a_result_and_not_an_error(upstream, flags):
    def small_window(call):
        if Chat(tokens.count).parse(call.body).tokens > 1000:
            return call.reply({"error": {"type": "exceed_context_size_error"}}, 400)
        return call.reply(completion())

    upstream.script = small_window
    result = run(*flags, "--only", "sizes", "--yes", "--json")

    overflowed = [(row["condition"], row["arm"]) for row in rows(result) if row["overflows"]["value"]]
    assert overflowed == [("1200", "no proxy")]


@pytest.mark.parametrize(
    ("status", "body", "message", "attempts"),
    [(429, b"slow down", "answered 429: slow down", 4), (200, b'{"choices": []}', "no chat completion", 1)],
)
def test_a_failing_upstream_is_explained(upstream, flags, status, body, message, attempts):
    upstream.script = lambda call: call.reply(body, status, retry_after="0")
    result = run(*flags, "--only", "sizes", "--yes")

    assert (result.exit_code, len(upstream.calls)) == (1, attempts)
    assert message in result.stderr


def test_an_unreachable_upstream_is_explained():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}/v1"
        result = run("--upstream", url, "--model", "m", "--only", "sizes", "--yes")

    assert result.exit_code == 1
    assert f"no answer from {url}" in result.stderr


@pytest.mark.parametrize("wrong", ["--model m", "--budget auto", "--budget 300", "--only loop", "--trials 0"])
def test_bad_options_are_usage_errors(wrong):
    assert run(*wrong.split()).exit_code == 2


@pytest.mark.parametrize("wrong", ["--field seed", "--api-key-env UNSET_KEY", "--upstream nowhere"])
def test_bad_options_for_a_model_send_nothing(upstream, flags, wrong):
    assert (run(*flags, "--yes", *wrong.split()).exit_code, upstream.calls) == (2, [])
