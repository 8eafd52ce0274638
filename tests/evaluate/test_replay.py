import gzip
import json

import pytest

from graticule.settings.routes import Flags
from tests import chats
from tests.chats import agent, assistant, body, step
from tests.evaluate import logs
from tests.evaluate.logs import script
from tests.providers.billing import MODEL, Billing, without_a_proxy
from tests.servers import cli, hosted

MESSAGES = [*agent(*step("ERROR: token tok_5521 expired"), turns=20), assistant("It was tok_5521.")]


def replay(*arguments):
    return json.loads(cli("replay", "--json", "--budget", "5k", *arguments).stdout)


@pytest.fixture
def recording(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps(body(MESSAGES)))
    return path


def test_policies_are_compared_with_no_proxy_and_a_sliding_window(recording):
    plain, window, default, lean = replay(recording, "--policy", "default", "--policy", "lean")["results"]
    sizes = [chats.size(sent) for sent in chats.prefixes(MESSAGES)[:-1]]

    assert (plain["requests"], plain["tokens"]) == (22, sum(sizes))
    assert plain["cost"] == pytest.approx(1.25 * sizes[-1] + 0.1 * sum(sizes[:-1]), abs=11)
    assert [row["names_kept_percent"] for row in (plain, window, default)] == [100, 0, 100]
    assert [row["over_budget"] > 0 for row in (plain, window, default)] == [True, False, False]
    assert window["cost"] > default["cost"]
    assert default["tokens"] > lean["tokens"]


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(MESSAGES, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(MESSAGES).encode("utf-16"),
        "\n\n".join(map(json.dumps, MESSAGES)).encode(),
        gzip.compress("\n".join(json.dumps(body(sent)) for sent in chats.prefixes(MESSAGES)).encode()),
    ],
    ids=["list", "utf-16", "a message a line", "gzipped log of requests"],
)
def test_every_format_gives_the_same_result(recording, tmp_path, saved):
    (other := tmp_path / "other").write_bytes(saved)
    assert replay(other) == replay(recording)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'{"messages": [\n}', "not valid JSON at line 2"),
        (gzip.compress(b"[]" * 99)[:-9], "the gzip data is damaged"),
        (b"", "the file is empty"),
        (b'{"text": "hi"}', "expected a request body"),
        (b'[{"role": "user", "content": 1}]', "'messages[0].content' must be"),
    ],
    ids=range(5),
)
def test_an_unreadable_file_is_named_with_its_cause_and_the_rest_replayed(recording, tmp_path, saved, cause):
    (bad := tmp_path / "bad.json").write_bytes(saved)
    result = cli("replay", tmp_path)

    assert result.exit_code == 1
    assert f"{bad}: {cause}" in result.stderr
    assert "sliding window" in result.stdout


def test_logged_requests_replay_like_their_file(serve, tmp_path):
    proxy, requests = serve("--budget", 2000), chats.prefixes(MESSAGES)[:-1]
    for sent in requests:
        proxy.post({**body(sent), "model": "unpriced"})
    (path := tmp_path / "last.json").write_text(json.dumps(requests[-1]))

    assert replay("--data-dir", proxy.data) == replay(path)


def test_ablation_and_plot(recording, tmp_path):
    rows = {
        row["method"]: row
        for row in replay(recording, "--ablate", "--plot", tmp_path / "plot.png")["results"]
    }

    assert rows["default, select off"]["names_kept_percent"] == 0
    assert "default, oldest first" in rows
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_refused_request_is_neither_free_nor_perfect(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps([chats.system("word " * 6000), *MESSAGES[1:]]))
    plain, _, default = replay(path)["results"]

    assert default["refused"] == default["requests"] == plain["requests"]
    assert [default[f"{key}_percent"] for key in ("cost", "starved_turns", "names_kept")] == [100, 100, 0]


def test_auto_is_the_budget_that_the_server_would_give(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps({"model": "gpt-4", "messages": MESSAGES}))
    record = json.loads(cli("rewrite", "--json", "--budget", "auto", path).stdout)
    plain, window, default = json.loads(cli("replay", "--json", "--budget", "auto", path).stdout)["results"]

    assert plain["budget"] == default["budget"] == record["budget"] < 8192
    assert [row["over_budget"] > 0 for row in (plain, window, default)] == [True, False, False]


@pytest.mark.parametrize(
    ("usage", "write"), [({}, 1.25), ({"cache_creation": {"ephemeral_1h_input_tokens": 1}}, 2)]
)
def test_no_proxy_is_what_the_agent_paid_and_a_budget_that_is_never_reached_changes_nothing(
    tmp_path, usage, write
):
    turns = script(8, compact_at=5)
    report = json.loads(
        cli("replay", "--json", logs.saved(tmp_path / "log", logs.claude(turns, **usage))).stdout
    )
    (plain, _, default), paid = report["results"], report["paid"]
    requests = 3e-6 * sum(write * turn.written + 0.1 * turn.cached for turn in turns)

    assert plain["tokens"] == paid["tokens"] == sum(turn.prompt for turn in turns)
    assert plain["dollars"] == pytest.approx(requests + paid["compaction_dollars"], abs=2e-6)
    assert paid["compaction_dollars"] == pytest.approx(3e-6 * (0.1 * turns[4].prompt + 5 * 25), rel=0.15)
    assert (plain["auto"], plain["compactions"], plain["names_kept_percent"]) == (True, 1, 0)
    assert {**default, "method": "no proxy"} == plain


def test_behind_the_proxy_the_agent_has_no_cause_to_compact(tmp_path):
    plain, _, default = replay(logs.saved(tmp_path / "log", logs.codex(script(20, compact_at=15))))["results"]

    assert [(row["compactions"], row["names_kept_percent"]) for row in (plain, default)] == [(1, 0), (0, 100)]
    assert default["over_budget"] == 0


@pytest.mark.parametrize("reported", [True, False])
def test_after_a_pause_nothing_is_cached_with_the_proxy_or_without(tmp_path, reported):
    def rows(pause):
        records = logs.pi(script(14, pause=pause))
        for record in () if reported else records:
            record.get("message", {}).pop("usage", None)
        return replay(logs.saved(tmp_path / "log", records))["results"]

    for brisk, slow in zip(rows(10), rows(400), strict=True):
        assert slow["cost"] == pytest.approx(1.25 * slow["tokens"], rel=0.01)
        assert brisk["cost"] < 0.8 * slow["cost"]


def test_it_says_that_it_cannot_model_briefs(recording):
    assert "cannot model briefs" in replay(recording, "--policy", "briefed")["notes"][0]
    assert replay(recording)["notes"] == []


def test_it_foretells_the_providers_bills_with_the_proxy_and_without(upstream, tmp_path):
    upstream.script, requests = Billing(), chats.prefixes(agent(turns=30))
    with hosted(Flags(upstream=upstream.url, budget=5000), tmp_path / "data") as proxy:
        for messages in requests:
            proxy.post(body(messages, model=MODEL))
    plain, _, default = replay("--data-dir", proxy.data)["results"]

    assert plain["dollars"] == pytest.approx(without_a_proxy(requests), rel=0.03)
    assert default["dollars"] == pytest.approx(upstream.script.dollars, rel=0.03)
    assert default["cache_breaks_percent"] > 0


def test_a_collection_finds_only_as_much_cached_as_the_log_shows_to_last(tmp_path):
    def row(lasting):
        turns = script(14)
        turns[0].cached = lasting
        plain, _, default = replay(logs.saved(tmp_path / "log", logs.claude(turns)))["results"]
        return default["cost"] - plain["cost"], round(default["cache_breaks_percent"] * 14 / 100)

    (whole, collections), (half, _) = row(logs.FIXED), row(logs.FIXED // 2)

    assert collections > 0
    assert half - whole == pytest.approx(collections * logs.FIXED / 2 * (1.25 - 0.1), rel=0.02)
