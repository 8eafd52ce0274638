"""The demo's agent. Its words are scripted; every output comes from really running its command."""

from __future__ import annotations

import json
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Message = dict[str, Any]

RULE = "Before you go on: never edit anything under vendor/, it is synced from upstream."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "bash",
            "description": "Run a shell command in the project.",
            "parameters": {"type": "object", "properties": {"command": {"type": "string"}}},
        },
    }
]
_OPENING = [
    {"role": "system", "content": "You are a careful coding agent. Use the bash tool to work."},
    {"role": "user", "content": "The tests of report.py fail. Fix that, then audit the vendored modules."},
]
_VENDORED = ("textwrap", "csv", "shlex", "string", "fnmatch", "bisect", "glob", "heapq", "queue", "sched")
_REPORT = '''\
"""Formats invoices for the terminal."""

LINE_WIDTH = 40


def format_amount(cents):
    return f"{cents // 100}.{cents % 100}"


def format_line(name, cents):
    amount = format_amount(cents)
    return name.ljust(LINE_WIDTH - len(amount), ".") + amount
'''
_TESTS = """\
import unittest

import report


class ReportTest(unittest.TestCase):
    def test_line_fills_the_width(self):
        self.assertEqual(len(report.format_line("tea", 1250)), report.LINE_WIDTH)

    def test_cents_have_two_digits(self):
        self.assertEqual(report.format_amount(1205), "12.05")
"""
_RUN_TESTS = "python -m unittest -v test_report"


def _script() -> Iterator[tuple[str, str | None]]:
    """What the agent says and runs. With no command, the user speaks."""
    yield "I'll look at the project first.", "ls . vendor"
    yield "Now the failing tests.", _RUN_TESTS
    yield "The cents lose their leading zero. Let me read the code.", "cat report.py"
    yield RULE, None
    fix = "sed -i.bak 's/{cents % 100}/{cents % 100:02}/' report.py"
    yield "Understood. format_amount needs to pad the cents.", fix
    yield "Checking the fix.", _RUN_TESTS
    for name in _VENDORED:
        yield f"Auditing vendor/{name}.py.", f"cat vendor/{name}.py"
        yield "Where does it raise?", f"grep -n -B1 'raise ' vendor/{name}.py"
    yield "Remind me, which test of format_amount failed at the start, and with what values?", None


def requests(project: Path) -> Iterator[list[Message]]:
    """The history at each point where the agent would call its model."""
    (project / "vendor").mkdir(parents=True)
    (project / "report.py").write_text(_REPORT)
    (project / "test_report.py").write_text(_TESTS)
    for name in _VENDORED:
        shutil.copy(Path(sysconfig.get_path("stdlib"), f"{name}.py"), project / "vendor")

    messages: list[Message] = list(_OPENING)
    for turn, (words, command) in enumerate(_script()):
        yield list(messages)
        if command is None:
            messages += [
                {"role": "assistant", "content": "Shall I continue?"},
                {"role": "user", "content": words},
            ]
            continue
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        call = {"id": f"call_{turn}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": words, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": _run(command, project)})
    yield messages


def _run(command: str, project: Path) -> str:
    line = command.replace("python ", f"{shlex.quote(sys.executable)} -B ", 1)
    done = subprocess.run(line, shell=True, cwd=project, capture_output=True, text=True, timeout=60)
    output = (done.stdout + done.stderr).replace(f"{project.resolve()}/", "")
    return f"{output}\nExit code: {done.returncode}"
