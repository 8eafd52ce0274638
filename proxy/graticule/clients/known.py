"""The table of known agents. A policy adds to it with `tools` and `classify.client_tags`.

General signs come first, such as a tool named `write` with an argument `path`. List only what they miss:
opencode, for one, needs no entry.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from graticule.core.marks import LOAD_TOOL
from graticule.core.policy import ToolSettings


class Agent(NamedTuple):
    name: str
    tools: Mapping[str, ToolSettings] = {}
    tags: tuple[str, ...] = ()
    """Of the blocks that it adds to a user's message or a result."""
    phrases: tuple[str, ...] = ()
    """Patterns for the lines that it writes in the user's name."""
    summary_openings: tuple[str, ...] = ()
    """How the message begins with which it replaces a history that it has compacted."""


_FEEDBACK, _REPORT = ToolSettings(holds="feedback"), ToolSettings(holds="report")
_IDLE = ToolSettings(holds="nothing", repeatable=True)

AGENTS = (
    Agent(
        "Claude Code",
        tools={"TaskOutput": ToolSettings(holds="report", repeatable=True), "ToolSearch": _IDLE},
        tags=(
            "system-reminder", "local-command-stdout", "local-command-stderr", "local-command-caveat",
            "bash-stdout", "bash-stderr", "task-notification", "command-message", "ide_opened_file", "ide_selection",
        ),
        phrases=(r"\[Request interrupted by user(?: for tool use)?\]", r"Caveat: The messages below were generated .*"),
        summary_openings=("This session is being continued from a previous conversation",),
    ),
    Agent(
        "Codex",
        tools={"write_stdin": _IDLE},
        tags=(
            "environment_context", "turn_aborted", "user_shell_command", "skill", "INSTRUCTIONS",
            "subagent_notification",
        ),
        phrases=(r"# AGENTS\.md instructions(?: for .*)?",),
        summary_openings=("Another language model started to solve this problem and produced a summary",),
    ),
    Agent(
        "Cline and Roo",
        tools={
            "attempt_completion": _FEEDBACK, "ask_followup_question": _FEEDBACK, "plan_mode_respond": _FEEDBACK,
            "new_task": _REPORT,
        },
        tags=("environment_details", "file_content", "explicit_instructions"),
    ),
    Agent(
        "Gemini CLI",
        tools={"update_topic": _IDLE, "codebase_investigator": _REPORT},
        tags=("session_context", "hook_context"),
        summary_openings=("<state_snapshot>",),
    ),
    Agent(
        "Copilot CLI",
        tools={"report_intent": _IDLE},
        tags=("system_reminder", "system_notification", "current_datetime", "skill-context"),
    ),
    Agent("Graticule", tools={LOAD_TOOL: _IDLE}),
    Agent("OpenHands", tags=("EXTRA_INFO",)),
    Agent("pi", summary_openings=("The conversation history before this point was compacted",)),
    Agent("agents that write calls as text", tags=("tool_result", "tool_response")),
)  # fmt: skip

TOOLS = {name: tool for agent in AGENTS for name, tool in agent.tools.items()}
FEEDBACK_TOOLS = frozenset(name for name, tool in TOOLS.items() if tool.holds == "feedback")
PHRASES = tuple(phrase for agent in AGENTS for phrase in agent.phrases)
TAGS = tuple(tag for agent in AGENTS for tag in agent.tags)
SUMMARY_OPENINGS = tuple(opening for agent in AGENTS for opening in agent.summary_openings)
