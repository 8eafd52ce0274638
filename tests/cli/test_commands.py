import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import chats, servers
from tests.chats import agent, body, step, user
from tests.servers import cli

OUTPUT = f"first\n\x1b]0;title\x07\x1b[2Jcheckout_total overflowed\n错误发生在结账时\n{chats.log(0)}"
REQUEST = body(agent(*step(OUTPUT)))


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with (
        servers.scripted_upstream() as upstream,
        servers.proxy(upstream.url, data, "--budget", 3000) as proxy,
    ):
        proxy.post(b"broken")
        proxy.id = proxy.post(REQUEST).headers["x-graticule-request-id"]
        proxy.forwarded = upstream.calls[-1].body
    proxy.handle = json.loads(proxy.cli("show", proxy.id, "--json").output)["messages"][3]["handle"]
    return proxy


def test_logs_lists_each_request(logged):
    refused, collected = map(json.loads, logged.cli("logs", "--json").output.splitlines())

    assert (refused["action"], refused["status"]) == ("refused", 400)
    assert (collected["id"], collected["tokens_before"]) == (logged.id, chats.size(REQUEST))
    assert {"classify", "select", "project", "simplify", "displace", "layer"} < set(collected["timings_ms"])
    assert logged.id in logged.cli("logs", "-n", 1).output.splitlines()[1]


def test_logs_can_follow(serve):
    proxy = serve()
    command = [sys.executable, "-m", "graticule", "logs", "--follow", "--data-dir", proxy.data]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            follower.stdout.readline()
            request_id = proxy.post(body([user("Hi")])).headers["x-graticule-request-id"]
            assert request_id in follower.stdout.readline()
        finally:
            follower.kill()


def test_show_explains_each_message_or_gives_the_exact_body(logged):
    report = logged.cli("show", logged.id[:6]).output

    assert f"-#3 tool {logged.handle}: first \\x1b]0;title" in report
    assert "older than the raw window" in report
    assert "\x1b" not in report
    assert logged.cli("show", logged.id, "--body").stdout_bytes == logged.forwarded
    assert json.loads(logged.cli("show", "last", "--original").output) == REQUEST


def test_recall_gives_the_original_whole_or_by_lines(logged):
    assert logged.cli("recall", logged.handle).stdout_bytes == OUTPUT.encode()
    assert (
        logged.cli("recall", logged.handle, "--lines", "3-4").output
        == "\n".join(OUTPUT.split("\n")[2:4]) + "\n"
    )


@pytest.mark.parametrize("query", ["overflowed total", "结账", 'overflowed" (*', "verflowe"])
def test_search_finds_the_handle_and_line(logged, query):
    output = logged.cli("search", query).output
    assert output.startswith(logged.handle)
    assert "\x1b" not in output


def test_stats_totals_the_log(logged):
    totals = json.loads(logged.cli("stats", "--json").output)

    assert (totals["requests"], totals["errors"], totals["upstream_cached_tokens"]) == (2, 1, 100)
    assert totals["tokens_before"] > totals["tokens_after"] == totals["upstream_prompt_tokens"]
    assert f"{totals['tokens_before']:,}" in logged.cli("stats").output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show", "ffffffffffff"], "matches no request"),
        (["recall", "ffffffffff"], "may have expired"),
        (["recall", "nonsense"], "ten hex digits"),
    ],
)
def test_what_is_not_there_is_said_plainly(logged, arguments, cause):
    result = logged.cli(*arguments)
    assert result.exit_code
    assert cause in result.output


def test_rewrite_is_a_dry_run_of_the_proxy(logged, tmp_path):
    (path := tmp_path / "request.json").write_text(json.dumps(REQUEST))

    assert json.loads(cli("rewrite", path, "--budget", "3k").stdout) == json.loads(logged.forwarded)
    assert "+[graticule:" in cli("rewrite", path, "--budget", "3k", "--diff").output
    assert "nothing has been logged" in cli("logs").output


def test_check_passes_the_shipped_files_and_reports_every_broken_one(tmp_path):
    assert cli("check", Path(__file__).parents[2] / "config.yaml").output.count(": ok") == 8

    (tmp_path / "policies").mkdir()
    (tmp_path / "config.yaml").write_text("server:\n  port: 1\n")
    (tmp_path / "policies" / "a.yaml").write_text("\nkep: 1")
    (tmp_path / "policies" / "b.yaml").write_text("scale: big")
    result = cli("check", "--config", tmp_path / "config.yaml")
    assert result.exit_code == 1
    assert "a.yaml:2: unknown key `kep`; did you mean `keep`?" in result.output
    assert "b.yaml:1: `scale`" in result.output


def test_the_demo_keeps_the_rule_and_recalls_the_failure(tmp_path):
    result = cli("demo", "--data-dir", tmp_path)

    assert result.exit_code == 0
    assert "collected" in result.output
    assert "AssertionError: '12.5' != '12.05'" in result.output.split("And its last")[1]
