"""Real programs that `graticule run` has to point at the proxy, each in its own way."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from graticule.cli.launch import remedy_for
from tests.clients.test_programs import environment  # noqa: F401
from tests.providers.answers import Say
from tests.providers.fake import saying
from tests.servers import Proxy

AIDER = (
    "aider --no-git --no-check-update --no-analytics --no-show-model-warnings --yes-always -m Hello. --model"
)


@pytest.fixture
def launch(tmp_path, upstream, provider, environment):  # noqa: F811
    provider.model = saying(Say("All done."))

    def run_program(command, files=None):
        for name, settings in (files or {}).items():
            (path := Path(environment["HOME"], name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(settings))
        flags = ["--upstream", upstream.url, "--data-dir", tmp_path / "data"]
        done = subprocess.run(
            [sys.executable, "-m", "graticule", "run", *flags, "--", *command.split()],
            env=environment, cwd=environment["HOME"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120,
        )  # fmt: skip
        assert "All done." in done.stdout, done.stdout + done.stderr
        return done, {record["dialect"] for record in Proxy(0, tmp_path / "data").records()}

    return run_program


@pytest.mark.parametrize(
    ("command", "dialect"),
    [
        ("opencode run Hello. --title t --model anthropic/claude-sonnet-4-6", "messages"),
        ("opencode run Hello. --title t --model openai/gpt-5.4", "responses"),
        ("opencode run Hello. --title t --model google/gemini-2.5-pro", "gemini"),
        (f"{AIDER} gpt-4o", "chat"),
        (f"{AIDER} anthropic/claude-sonnet-4-5", "messages"),
        (f"{AIDER} gemini/gemini-2.5-pro", "gemini"),
        ("pi -p Hello. --model anthropic/claude-sonnet-4-6", "messages"),
        ("pi -p Hello. --model openai/gpt-5.4", "responses"),
        ("pi -p Hello. --model google/gemini-2.5-pro", "gemini"),
    ],
)
def test_a_program_goes_through_the_proxy(launch, command, dialect):
    assert launch(command)[1] == {dialect}


def test_gemini_cli_goes_through_the_proxy_with_the_line_that_run_prints(launch):
    quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    settings = quiet | json.loads(remedy_for("gemini").partition("settings.json: ")[2])

    assert launch("gemini -p Hello. -m gemini-2.5-pro", {".gemini/settings.json": settings})[1] == {"gemini"}


def test_a_provider_that_pi_was_given_another_address_for_is_left_alone(launch, upstream):
    models = {"providers": {"openai": {"baseUrl": upstream.url}}}
    done, dialects = launch("pi -p Hello. --model openai/gpt-5.4", {".pi/agent/models.json": models})

    assert not dialects
    assert "sent no request" in done.stderr and "models.json" in done.stderr


def test_claude_code_still_defers_its_tools(launch, provider):
    launch("claude -p Hello.")

    assert "ToolSearch" in [tool["name"] for tool in provider.accepted[-1]["tools"]]
