"""What each type of Responses item is to the fold."""

from __future__ import annotations

import json
from enum import Enum, auto

from graticule.core.conversation import Call
from graticule.wire.document import expect
from graticule.wire.request import Json
from graticule.wire.responses.references import REFERENCE

COMPACTION, TRIGGER = "compaction", "compaction_trigger"
ADDED_TOOLS = "additional_tools"
FRAGMENTED = {
    "function_call": ("function_call_arguments", "arguments"),
    "custom_tool_call": ("custom_tool_call_input", "input"),
}
"""The calls whose arguments come in pieces: the name of their events, and the field."""
_ARGUMENTS = ("arguments", "input", "action", "actions", "operation")
_ALWAYS_HOSTED = ("clock_call", "multi_agent_call")


class Kind(Enum):
    MESSAGE = auto()
    REASONING = auto()
    CALL = auto()
    """Another item answers it."""
    WORK = auto()
    """Anything else that the model does, such as a hosted call that holds its own result."""
    RESULT = auto()
    SEALED_RESULT = auto()
    """Its form has no place for other text."""
    REPORT = auto()
    """From another agent, which has a tool's authority and not the user's."""
    LASTING = auto()
    SETTING = auto()
    """It holds until the next of its type."""
    PASSING = auto()


_TYPES = {
    Kind.MESSAGE: "message",
    Kind.REASONING: "reasoning",
    Kind.CALL: """function_call custom_tool_call computer_call shell_call local_shell_call apply_patch_call
        tool_search_call clock_call multi_agent_call video_metadata_call video_read_call""",
    Kind.WORK: """web_search_call file_search_call code_interpreter_call image_generation_call mcp_call
        mcp_list_tools mcp_approval_request program program_output""",
    Kind.RESULT: """function_call_output custom_tool_call_output shell_call_output local_shell_call_output
        apply_patch_call_output""",
    Kind.SEALED_RESULT: """computer_call_output tool_search_output clock_call_output multi_agent_call_output
        video_metadata_call_output video_read_call_output mcp_approval_response""",
    Kind.REPORT: "agent_message",
    Kind.LASTING: f"{ADDED_TOOLS} {REFERENCE}",
    Kind.SETTING: f"{COMPACTION} reasoning_deadline configuration_update",
    Kind.PASSING: f"{TRIGGER} current_time_reminder",
}
KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}


def classified(name: str, item: Json) -> Kind:
    """A type that is not in the table is judged by its name. If that says nothing, the latest one stays."""
    kind = KINDS.get(name, Kind.SETTING)
    if name not in KINDS and name.endswith(("_call", "_output")):
        kind = Kind.CALL if name.endswith("_call") else Kind.SEALED_RESULT
    if name == "mcp_call" and item.get("approval_request_id"):
        # It is what came of the request for approval, and so belongs to that exchange.
        return Kind.RESULT
    if kind in (Kind.CALL, Kind.SEALED_RESULT) and name not in FRAGMENTED and not call_id_of(item):
        return Kind.WORK
    return kind


def call_id_of(item: Json) -> str:
    own = item.get("id") if item.get("type") == "local_shell_call_output" else None
    return str(item.get("call_id") or item.get("approval_request_id") or own or "")


def call_of(item: Json, where: str = "output") -> Call | None:
    kind = str(item.get("type"))
    if classified(kind, item) is not Kind.CALL:
        return None
    name = (
        expect(item.get("name"), str, f"{where}.name") if kind in FRAGMENTED else kind.removesuffix("_call")
    )
    arguments = next((item[key] for key in _ARGUMENTS if item.get(key)), "")
    return Call(call_id_of(item), name, arguments if isinstance(arguments, str) else json.dumps(arguments))


def is_for_client(item: Json) -> bool:
    """Whether it is a call that the client is to run. The provider has run the others by now."""
    kind, environment = str(item.get("type")), item.get("environment")
    in_container = isinstance(environment, dict) and str(environment.get("type")).startswith("container")
    is_hosted = kind in _ALWAYS_HOSTED or in_container or item.get("execution") == "server"
    return kind in FRAGMENTED or (classified(kind, item) is Kind.CALL and not is_hosted)


def setting_of(item: Json) -> str:
    """The name under which a later item replaces this one. Changes to the tools add up, so they have none."""
    if item["type"] != "configuration_update":
        return str(item["type"])
    changed = sorted(
        f"{key}.{inner}" for key, value in item.items() if isinstance(value, dict) for inner in value
    )
    return "" if item.get("tools") else " ".join(changed)
