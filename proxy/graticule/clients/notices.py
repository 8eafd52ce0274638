"""General signs in a result or a client's block: of instructions, of a mode, and of a job's start and end."""

from __future__ import annotations

import re

from graticule.core.conversation import Call

_INSTRUCTION_FILE = re.compile(
    r"(?:[\w./~@+-]{0,300}/)?(?:\b(?:AGENTS?|CLAUDE|GEMINI|QWEN|SKILL|[\w-]+[.-]instructions)(?:\.local|\.override)?\.md"
    r"|\.(?:cursor|cline|windsurf|roo)rules|\.(?:claude|cursor|roo)/rules/[\w./-]+)(?![\w.-]*\w)"
)
_SKILL = re.compile(r"""<(?:activated_)?skill[\w-]*(?: name=["']([^"'\n]+)|>\s*<name>([^<\n]+)|[ >])""")
_GUIDANCE = re.compile(
    r"<(?:EXTRA_INFO|INSTRUCTIONS|explicit_instructions)\b|--- [^\n]*(?:Context|Instructions)"
)
_MODE = re.compile(
    r"\b(?:plan(?:ning)?|read-only|operational|auto|act|build|ask|review|approval) mode\b", re.IGNORECASE
)
_STILL = re.compile(r"\bstill (?:active|in|on)\b", re.IGNORECASE)
_REFUSED = re.compile(
    r"\b(?:rejected|declined|denied|not approved|doesn't want|keep planning)\b", re.IGNORECASE
)
_BACKGROUND_KEY = re.compile(r"(?:run_in_|is_?)?(?:background|detach(?:ed)?|async)", re.IGNORECASE)
_RUNNING = re.compile(
    r"\b(?:running|moved|started|launched|spawned|working) (?:\w+ ){0,3}(?:background|(?:session|cell) ID)"
    r"|\bbackgrounded\b|\bstill running\b|\basync \w+ (?:launched|started)"
    r"""|\b(?:status|state)["']?[:=>] ?["']?(?:accepted|queued|running|started|submitted)\b"""
    r'|"session_id":',
    re.IGNORECASE,
)
_ENDED = re.compile(
    r"""\b(?:status|state)["']?[:=>] ?[{"' ]*(?:completed?|failed|killed|stopped|done|finished|errored|succeeded)\b"""
    r"|\bexited with|<exit_code>|\bexit[ _]code\"?:? ?-?\d|\b(?:has|have) (?:completed|finished)|\"completed\":"
    r"|Type: FINAL_ANSWER|\Ascript completed(?!(?s:.*)\"session_id\":)",
    re.IGNORECASE,
)
_ID = re.compile(
    r"""(?<!Chunk )(?<!chunk_)(?:\b|(?<=[a-z_]))(?:ID|[Ii]d|PID|pid|[Kk]ey|[Jj]ob|[Tt]icket|[Hh]andle|task_name)"""
    r"""["']?[:= ]+["'#]?([\w:./-]*[\w])"""
)
_ID_LIKE = re.compile(r"\b[A-Za-z][A-Za-z_-]*+\d[\w-]*")
_OPENING = 400


def instruction_file(text: str) -> str:
    """The first one that this path or heading names."""
    found = _INSTRUCTION_FILE.search(text[:_OPENING])
    return found[0] if found else ""


def instructions_in(block: str) -> tuple[str, bool] | None:
    """If a client's block holds instructions: their name, and whether they are for one task, as a skill is."""
    if skill := _SKILL.match(block):
        return f"skill {skill[1] or skill[2] or ''}".strip(), True
    if path := instruction_file("\n".join(block[:_OPENING].split("\n")[:3])):
        return path, path.endswith("SKILL.md")
    return ("added by the client", False) if _GUIDANCE.match(block) else None


def sets_mode(block: str) -> bool:
    """A reminder that a mode still holds is shorter than the text that began it, and does not replace that."""
    return bool(_MODE.search(block, 0, _OPENING // 3)) and not _STILL.search(block, 0, _OPENING // 3)


def is_refused(result: str) -> bool:
    return bool(_REFUSED.search(result.lstrip().partition("\n")[0][:_OPENING]))


def asks_for_background(call: Call) -> bool:
    fields = call.fields()
    return any(
        (_BACKGROUND_KEY.fullmatch(key) and value == "true") or value in ("background", "async")
        for key, value in fields
    )


def is_running(result: str) -> bool:
    return bool(_RUNNING.search(result, 0, _OPENING)) and not has_ended(result)


def has_ended(result: str) -> bool:
    """What a running job prints may tell of the end of something else."""
    preamble = result[: 2 * _OPENING].partition("\nOutput:")[0]
    return bool(_ENDED.search(preamble if _RUNNING.search(preamble) else result[: 2 * _OPENING]))


def ids_in(result: str) -> tuple[str, ...]:
    """Those that are called so. Failing that, in a receipt of one line, the words that look like one."""
    is_receipt = len(result) <= _OPENING and "\n" not in result.strip()
    found = _ID.findall(result, 0, _OPENING) or (_ID_LIKE.findall(result) if is_receipt else [])
    return tuple(dict.fromkeys(found))
