"""What a call does: its gist in a line, and the files that it reads and changes."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from graticule.core.conversation import Call

_PATH_KEY = re.compile(r"(?:\w*_)?(?:path|file|filename|filepath)", re.IGNORECASE)
_COMMAND_KEYS = ("command", "cmd", "keystrokes", "script", "")
_CHANGES = re.compile(r"edit(?!or)|write|create|replace|patch|insert|append|delete|save", re.IGNORECASE)
_READS = re.compile(r"read|view|open|cat\b", re.IGNORECASE)

_FILE = r"""["']?((?!/dev/)[\w./~+-]*[\w-]\.[A-Za-z]\w{0,7})["']?(?=$|[\s;|&)<])"""
_SHELL_READ = re.compile(
    rf"""^(?:cat|nl|head|tail|less|bat|sed -n) (?:(?:-\w+|['"+]?\d[\w,$]*['"]?) )*{_FILE}"""
)
_SHELL_VIEW = re.compile(r"(?:cd|cat|nl|head|tail|less|bat|sed -n)\b")
_SHELL_WRITE = re.compile(rf"(?:(?<![-=\w])>>? ?|^tee (?:-a )?){_FILE}|^sed -i\S* .* {_FILE}")
_PATCHED = re.compile(r"^\*\*\* (?:Update|Add|Delete) File: (\S+)", re.MULTILINE)
_QUOTED = re.compile(r"'[^']* [^']*'|\"[^\"]* [^\"]*\"")

_FENCED = re.compile(r"^```(?:bash|sh|shell|console|tool\w*|\w*command\w*)[ \t]*\n(.*?)\n?```", re.M | re.S)
_TAGGED = re.compile(r"<(?:function=|invoke name=\")([\w.-]+)\"?>")
_PARAMETER = re.compile(r"<parameter(?:=| name=\")(\w+)\"?>([^<]*(?:<(?!/parameter>)[^<]*)*)")
_ELEMENT = re.compile(r"<([a-z]+(?:_[a-z]+)+|execute|bash|command|action|tool)>(?=(.*))", re.S)
_CHILD = re.compile(r"<(\w+)>([^<]*)</\1>")
_LABELLED = re.compile(r"^(?:Action|Command|Tool)(?: \d+)?: *(.+)(?:\nAction Input: *(.+))?", re.M | re.I)
_KEYED = re.compile(r'"(?:keystrokes|command|cmd|action|tool|tool_name)"\s*:\s*("(?:[^"\\]|\\.)*"|)')


@dataclass(frozen=True, slots=True)
class Action:
    gist: str
    reads: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    does_more: bool = False
    """Whether the output may hold something besides the files that were read."""

    @property
    def is_complete(self) -> bool:
        """Whether equal gists mean equal calls."""
        return not self.gist.endswith(" …") and not self.changes


def action_of(call: Call) -> Action:
    fields = call.fields()
    path = next((value for key, value in fields if _PATH_KEY.fullmatch(key) and "\n" not in value), "")
    command = " ".join(value for key, value in fields if key in _COMMAND_KEYS).strip()
    if path and len(command.split()) <= 1:
        verb = f"{call.name} {command}".strip()
        details = [f"{key}={value}" for key, value in fields if value.isdigit()]
        if _CHANGES.search(command or call.name):
            return Action(_one_line(f"{verb} {path}"), changes=(path,))
        if _READS.search(command or call.name):
            return Action(_one_line(" ".join([verb, path, *details])), reads=(path,))
    if patched := _PATCHED.findall("\n".join(value for _, value in fields)):
        return Action(_one_line(f"{call.name} {' '.join(patched)}"), changes=tuple(patched))
    if command:
        return _shell(call.name, command)
    return Action(_one_line(f"{call.name}({', '.join(f'{key}={value}' for key, value in fields[:12])})"))


def _shell(tool: str, command: str) -> Action:
    # What follows a here-document's first line is content, not commands.
    script = re.split(r"(?<=<<)(.*)\n", command[:4000], maxsplit=1)
    steps = [s.strip() for s in re.split(r"&&|\|\|?|[;\n]", _QUOTED.sub("''", "".join(script[:2])))]
    reads = [found[1] for step in steps if (found := _SHELL_READ.match(step[:400]))]
    changes = [found[1] or found[2] for step in steps for found in _SHELL_WRITE.finditer(step[:400])]
    more = any(step and not _SHELL_VIEW.match(step) for step in steps)
    gist = _one_line(f"{tool}: {command}")
    return Action(gist, tuple(dict.fromkeys(reads)), tuple(dict.fromkeys(changes)), more)


def _one_line(text: str, most: int = 200) -> str:
    line = text.partition("\n")[0][:most]
    return line if line == text else f"{line} …"


def call_in_text(text: str) -> Call | None:
    """The action in a reply, for agents that parse text instead of using tool calls."""
    text = text[-20_000:]
    if tagged := _TAGGED.search(text):
        return Call("", tagged[1], json.dumps({k: v.strip("\n") for k, v in _PARAMETER.findall(text)}))
    if text.lstrip().startswith(("{", "```json")) and (keyed := _KEYED.findall(text)):
        return Call("", "command", f'{{"command": [{", ".join(filter(None, keyed))}]}}')
    if fenced := _FENCED.findall(text):
        return Call("", "bash", json.dumps({"command": fenced[-1]}))
    element = _ELEMENT.search(text)
    if element and f"</{element[1]}>" in element[2]:
        body = element[2].partition(f"</{element[1]}>")[0].strip()
        return Call("", element[1], json.dumps(dict(_CHILD.findall(body)) or {"command": body}))
    if labelled := _LABELLED.search(text):
        return Call("", labelled[1][:60], labelled[2]) if labelled[2] else Call("", "action", labelled[1])
    return None
