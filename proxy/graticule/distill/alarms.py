"""Which lines report that something went wrong, and which of them say the same."""

from __future__ import annotations

import re

_WORDS = (
    "error", "Error", "ERROR", "ERR!", "fatal", "Fatal", "FATAL", "CRITICAL", "SEVERE", "panic", "Panic",
    "panicked", "failed", "Failed", "FAIL", "FAILED", "FAILURE", "cannot", "Cannot", "could not", "Could not",
    "unable to", "Unable to", "denied", "refused", "not found", "Not found", "No such", "timed out", "Killed",
    "Aborted", "Segmentation fault", "undefined reference", "Out of memory", "Unhandled exception",
)  # fmt: skip
_PHRASES = (
    "[emerg]", "[alert]", "[crit]", "Exception in thread",
    "错误", "失败", "エラー", "失敗", "ошибка", "Ошибка", "Fehler",
)  # fmt: skip
CUES = (*_WORDS, *_PHRASES, "Exception", "\nE", "\nF", '" 5', "=5", ": 5", '":5')
"""Every error holds one of these, and they can be searched for far faster than a pattern."""

_STATUS = re.compile(r'(?:HTTP/[\d.]+"? |(?:status|code|returned)"?[ :=]{1,2})([1-5]\d\d)\b')
_KLOG = r"^[EF][01]\d{3} \d\d:"
_ERROR = re.compile(
    rf"(?<![\w/.-])(?:{'|'.join(_WORDS)})(?![\w/=-]|\.\w)|{'|'.join(map(re.escape, _PHRASES))}"
    rf'|[a-z](?:Error|Exception)(?::|$)|^E: |{_KLOG}|(?:HTTP/[\d.]+"? |\bstatus"?[:=] ?)5\d\d\b'
)
ALL_CLEAR = re.compile(
    r"(?<![\w.])(?:0|no) (?:errors?|failed)"
    r"""|(?:error|failed)["']?\s*[:=]\s*(?:0|null|none|nil|false|"")(?=\s*(?:$|[,;|)}\]]|\w+[:=]))""",
    re.IGNORECASE,
)
_SEVERE = re.compile(rf"(?:^|[\s\[])(?:ERROR|FATAL|CRITICAL)[\s:\]]|^(?:error|fatal|panic): |{_KLOG}", re.M)
_VARIABLE = re.compile(r"[A-Za-z_-]{0,24}\d[\w.-]*|[#=█▉▊▋▌▍▎▏━─>. -]{6,}")
_PATH = re.compile(r"(?<![\w.#-])[\w.#-]*/[\w./#-]+")


def is_error(line: str) -> bool:
    """An all-clear such as "0 failed" cancels its own words, and not the rest of the line."""
    line = line[:600]
    return bool(_ERROR.search(line) and _ERROR.search(ALL_CLEAR.sub("", line)))


def is_severe(text: str) -> bool:
    """Whether a program marked a line as an error, which prose and code that mention one do not."""
    return bool(_SEVERE.search(text, 0, 600))


def statuses(line: str) -> str:
    return " ".join(_STATUS.findall(line, 0, 600))


def template(line: str) -> str:
    """The line without what varies between repeats. A status code is meaning, not variation."""
    return _VARIABLE.sub("#", line[:240]) + statuses(line)


def error_template(line: str) -> str:
    """One fault that strikes many files is still one fault."""
    return "!" + _PATH.sub("#", template(line))
