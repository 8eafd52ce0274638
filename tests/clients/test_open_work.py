"""Real agents, scripted through a plan, a todo list, a skill and a subagent, keep all four at the default policy."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clients.test_programs import CLIENTS, environment  # noqa: F401
from tests.providers.answers import Say
from tests.providers.formats import array_of
from tests.servers import Proxy

PLAN = (
    "Plan:\n1. Add the depot table.\n2. Backfill it in batches of 500.\n3. Drop the old column on a Friday."
)
SKILL = "Cut a release.\n\n1. Bump the version.\n2. Write the notes.\n3. Sign the tag.\n4. Leave the tag unpublished."
ERRAND = "Find out why letters vanish."
REPORT = "The retry loop in the mailer swallows time-outs, so that bounced letters count as delivered."
TODOS = [("Add the table", "completed"), ("Backfill the depots", "in_progress")]
TURNS = 22


def call(tool, arguments):
    return Say("", ((tool, arguments),))


def script(tool, arguments):
    return call("exec", f"text(await tools.{tool}({json.dumps(arguments)}));")


def counting(n):
    return f"seq -f 'line %g of step {n}' 160"


@pytest.fixture
def carries_on(tmp_path, upstream, provider, environment):  # noqa: F811
    """The program runs twice: the model proposes a plan, and the user then accepts it in two words."""
    home = Path(environment["HOME"])

    def run(skills, budget, first, second, steps, work):
        (skill := home / skills / "release" / "SKILL.md").parent.mkdir(parents=True)
        skill.write_text(f"---\nname: release\ndescription: How to cut a release.\n---\n{SKILL}\n")
        replies, prompts = iter([Say(PLAN), *steps, *map(work, range(TURNS))]), []

        def model(_, body):
            if "How would you migrate?" not in json.dumps(array_of(body)):
                return Say(REPORT)
            prompts.append(body)
            return next(replies, Say("All done."))

        provider.model = model
        flags = ["--upstream", upstream.url, "--budget", str(budget), "--data-dir", tmp_path / "data"]
        for command in ([*first, "How would you migrate?"], [*second, "Implement it."]):
            done = subprocess.run(
                [sys.executable, "-m", "graticule", "run", *flags, "--", *command],
                env=environment, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=240,
            )  # fmt: skip
            assert done.returncode == 0, done.stdout + done.stderr

        last = json.dumps(prompts[-1])
        assert provider.rejected == []
        assert [record["action"] for record in Proxy(0, tmp_path / "data").records()].count("collected") >= 3
        open_work = last.partition("## In force and open")[2].partition("</data-")[0]
        for text in (PLAN, SKILL, REPORT, "Backfill the depots", "[in_progress]"):
            assert json.dumps(text)[1:-1] in open_work
        assert "not seen to end" not in open_work

    return run


def test_claude_code(carries_on, environment, provider):  # noqa: F811
    provider.binds = (
        False  # It adds the tools that it loads to the request, which the fake would take for an edit.
    )
    environment["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    wrapper = CLIENTS / "node_modules" / "@anthropic-ai" / "claude-code" / "cli-wrapper.cjs"
    claude = ["node", wrapper, "--allowedTools", "Bash,Skill,Agent", "--print"]
    steps = [
        call("ToolSearch", {"query": "select:TaskCreate,TaskUpdate"}),
        *(call("TaskCreate", {"subject": text, "description": text}) for text, _ in TODOS),
        *(
            call("TaskUpdate", {"taskId": str(n + 1), "status": status})
            for n, (_, status) in enumerate(TODOS)
        ),
        call("Skill", {"skill": "release"}),
        call("Agent", {"description": "Letters", "prompt": ERRAND, "run_in_background": False}),
    ]
    carries_on(
        ".claude/skills", 24_000, claude, [*claude, "--continue"], steps,
        lambda n: call("Bash", {"command": counting(n)}),
    )  # fmt: skip


def test_codex(carries_on):
    settings = ["analytics.enabled=false", "check_for_update_on_startup=false", "features.plugins=false"]
    settings += ["tools.update_plan.enabled=true", "sandbox_mode=danger-full-access"]
    codex = ["codex", "exec", "--skip-git-repo-check", *(f"--config={setting}" for setting in settings)]
    steps = [
        script("update_plan", {"plan": [{"step": text, "status": status} for text, status in TODOS]}),
        script("exec_command", {"cmd": "cat .agents/skills/release/SKILL.md"}),
        call("collaboration.spawn_agent", {"task_name": "letters", "message": ERRAND, "fork_turns": "none"}),
        call("collaboration.wait_agent", {"timeout_ms": 30_000}),
    ]
    carries_on(
        ".agents/skills", 24_000, codex, [*codex, "resume", "--last"], steps,
        lambda n: script("exec_command", {"cmd": counting(n)}),
    )  # fmt: skip


@pytest.mark.skipif(not shutil.which("rg"), reason="opencode needs ripgrep to load a skill")
def test_opencode(carries_on):
    opencode = ["opencode", "run", "--title", "Depots", "--model", "anthropic/claude-sonnet-4-6"]
    steps = [
        call("todowrite", {"todos": [{"content": t, "status": s, "priority": "high"} for t, s in TODOS]}),
        call("skill", {"name": "release"}),
        call("task", {"description": "Letters", "prompt": ERRAND, "subagent_type": "general"}),
    ]
    carries_on(
        ".opencode/skills", 18_000, opencode, [*opencode, "--continue"], steps,
        lambda n: call("bash", {"command": counting(n)}),
    )  # fmt: skip
