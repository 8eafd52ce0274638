import gzip
import json

import pytest

from tests import chats
from tests.chats import agent, assistant, body, step
from tests.servers import cli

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
        proxy.post(body(sent))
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
