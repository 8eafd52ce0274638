"""What each type of Messages block is to the fold."""

from __future__ import annotations

from graticule.wire.request import Json

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
UPLOAD = "container_upload"

HANDLED = ("text", "tool_use", "tool_result", "compaction", "tool_addition", UPLOAD, *THINKING, *SERVER_CALLS)
"""Each has a rule of its own."""
CARRIED = (
    "image", "document", "search_result", "tool_removal", "mcp_tool_listing", "fallback", "mcp_tool_result",
    "web_search_tool_result", "web_fetch_tool_result", "advisor_tool_result", "code_execution_tool_result",
    "bash_code_execution_tool_result", "text_editor_code_execution_tool_result", "tool_search_tool_result",
)  # fmt: skip
"""These are counted, and stay or leave with their message. So does a block of any type that is not listed."""


def awaits_server(reply: list[Json]) -> bool:
    """Whether a server tool waits for the client's results, whose turn may then hold nothing else."""
    answered = {block.get("tool_use_id") for block in reply}
    return any(block.get("type") in SERVER_CALLS and block.get("id") not in answered for block in reply)
