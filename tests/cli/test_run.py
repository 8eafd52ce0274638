import json
import os
import signal
import subprocess
import sys

import pytest

from tests import chats
from tests.providers.formats import in_dialect

CLIENT = """
import json, os, sys, urllib.request
for variable, path, body in json.load(sys.stdin):
    urllib.request.urlopen(os.environ[variable] + path, json.dumps(body).encode()).read()
print(sys.argv[1:])
sys.exit(3)
"""


def started(tmp_path, *arguments, **environment):
    command = [sys.executable, "-m", "graticule", "run", "--data-dir", tmp_path / "data", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell starts background jobs with SIGINT ignored, and children inherit that unless it is handled.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(
            command, env={**os.environ, **environment}, text=True, start_new_session=True, **pipes
        )
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_command_goes_through_the_proxy_to_where_it_would_have_gone(tmp_path, upstream, provider):
    requests = [
        ("OPENAI_BASE_URL", "/chat/completions", in_dialect("chat", chats.agent())),
        ("ANTHROPIC_BASE_URL", "/v1/messages", in_dialect("messages", chats.agent())),
    ]
    inherited = {"OPENAI_BASE_URL": upstream.url, "ANTHROPIC_BASE_URL": upstream.url.removesuffix("/v1")}
    with started(
        tmp_path, "--budget", "3k", "--", sys.executable, "-c", CLIENT, "--budget", **inherited
    ) as run:
        output, summary = run.communicate(json.dumps(requests), 60)

    assert (run.returncode, output) == (3, "['--budget']\n")
    assert [len(body["messages"]) < 30 for body in provider.accepted] == [True, True]
    assert summary.startswith("graticule: 2 requests; ")
    assert " saved." in summary


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_passed_on(tmp_path, upstream, number):
    with started(tmp_path, "--upstream", upstream.url, "sh", "-c", "echo ready; exec sleep 60") as run:
        run.stdout.readline()
        run.send_signal(number)
        assert run.wait(30) == 128 + number


def test_a_missing_program_is_named(tmp_path, upstream):
    with started(tmp_path, "--upstream", upstream.url, "no-such-agent") as run:
        assert "no-such-agent" in run.communicate(timeout=30)[1]
    assert run.returncode == 127
