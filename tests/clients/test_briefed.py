"""Real agent programs under the preset `briefed`."""

import json
import subprocess
import sys

import pytest

from tests.clients.test_programs import environment  # noqa: F401
from tests.providers.answers import Say
from tests.providers.fake import size
from tests.providers.formats import array_of
from tests.server.test_brief import HEADING, TEXT

CODEX = (
    "codex exec --skip-git-repo-check --sandbox danger-full-access --config=analytics.enabled=false "
    "--config=check_for_update_on_startup=false --config=features.plugins=false Count."
)
BUDGET = 26_000


@pytest.mark.parametrize(
    ("command", "dialect", "tool", "key"),
    [("claude -p Count. --allowedTools Bash", "messages", "Bash", "command"), (CODEX, "responses", "exec_command", "cmd")],
    ids=["claude", "codex"],
)  # fmt: skip
def test_a_program_gets_a_brief(tmp_path, upstream, provider, environment, command, dialect, tool, key):  # noqa: F811
    def model(n, body):
        if "Write a handoff" in json.dumps(array_of(body)[-2:]):
            return Say(TEXT)
        if HEADING in json.dumps(body) or n > 60:
            return Say("All done.")
        return Say(f"Step {n}.", ((tool, {key: f"seq -f 'line %g of step {n}' 160"}),))

    provider.model = model
    flags = [
        "--upstream",
        upstream.url,
        "--budget",
        str(BUDGET),
        "--policy",
        "briefed",
        "--data-dir",
        tmp_path / "data",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "graticule", "run", *flags, "--", *command.split()],
        env=environment, cwd=environment["HOME"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240,
    )  # fmt: skip

    assert "All done." in done.stdout, done.stdout + done.stderr
    assert provider.rejected == []
    assert HEADING in json.dumps(provider.accepted[-1])
    assert max(size(dialect, body) for body in provider.accepted) <= BUDGET
