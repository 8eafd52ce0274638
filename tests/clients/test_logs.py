"""`graticule advise` finds and reads the log that each real program writes."""

import json
import subprocess
import sys

import pytest

from tests.clients.test_launch import launch  # noqa: F401
from tests.clients.test_programs import environment  # noqa: F401

CODEX = "--skip-git-repo-check -c analytics.enabled=false -c check_for_update_on_startup=false -c features.plugins=false"
GEMINI = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


@pytest.mark.parametrize(
    ("agent", "command"),
    [
        ("Claude Code", "claude -p Hello."),
        ("Codex", f"codex exec {CODEX} Hello."),
        ("opencode", "opencode run Hello. --title t --model anthropic/claude-sonnet-4-6"),
        ("Gemini CLI", "gemini -p Hello. -m gemini-2.5-pro"),
        ("pi", "pi -p Hello. --model anthropic/claude-sonnet-4-6"),
    ],
)
def test_its_log_has_the_prompt_that_the_provider_counted(launch, environment, tmp_path, agent, command):  # noqa: F811
    launch(command, {".gemini/settings.json": GEMINI})

    def graticule(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "graticule", *arguments, "--json"],
            env=environment,
            capture_output=True,
            check=True,
        )
        return json.loads(done.stdout)

    (own,), stats = graticule("advise")["agents"], graticule("stats", "--data-dir", tmp_path / "data")

    assert (own["agent"], own["requests"]) == (agent, 1)
    assert own["paid"]["tokens"] == stats["savings"]["tokens_after"]
