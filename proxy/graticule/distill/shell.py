"""Which files a shell command reads, writes and removes, as far as its text shows."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_LONGEST = 20_000
_MOST_FILES = 100
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?(["']?)(\w+)\1(.*)\n(?s:.*?)(?:^\t*\2$|\Z)""", re.MULTILINE)
_TOKEN = re.compile(
    r"""#.*|(?P<end>&&|\|\|?|[;\n()]|&(?!>))|(?P<redirect>[\d&]?>>?&?|<+)"""
    r"""|(?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|\$\([^()]*\)|[^\s;&|<>()'"\\])++)""",
)
_PREFIX = re.compile(r"\w+=.*|sudo|env|time|then|else|do|[{}]", re.DOTALL)
_PATH = re.compile(r"(?!/dev/|-)[\w./~+@ -]*[^\W\d][\w./+@-]*")
_COUNT = re.compile(r"\+?\d+\w?")
_FILE_NAME = re.compile(r"[\w./-]+\.[A-Za-z]\w{0,7}")
_WRITES_FILES = re.compile(r"""\.write\w*\(|\bwriteFile\w*\(|["']w[b+]?["']""")
_QUOTED_FILE = re.compile(rf"""["']({_FILE_NAME.pattern})["']""")
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,3}i(?:\.\w+)?|--in-place.*")
_VIEWERS = ("cat", "nl", "head", "tail", "less", "bat")
_SEARCHERS = ("grep", "egrep", "rg", "journalctl")


@dataclass
class Effects:
    reads: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    removes: list[str] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)
    """Files, folders and patterns that it may have changed."""
    does_more: bool = False
    """Whether it does anything but show files."""
    relays: bool = True
    """Whether all that it prints is text from elsewhere, whose errors are not its own."""
    surveys: bool = False
    """Whether it lists the changes in the working tree."""


def effects_of(command: str, folder: str = "") -> Effects:
    command = command[:_LONGEST]
    shell = _Shell(folder)
    for words, targets in _steps(command):
        shell.run(words, targets)
    if _WRITES_FILES.search(command):
        shell.effects.suspects += _QUOTED_FILE.findall(command)
    return shell.effects


def _steps(command: str) -> Iterator[tuple[list[str], list[str]]]:
    """The words of each simple command, and the files that its output goes to."""
    words: list[str] = []
    targets: list[str] = []
    redirect = ""
    for token in _TOKEN.finditer(_HERE_DOCUMENT.sub(r"\3", command).replace("\\\n", " ") + "\n"):
        word = token[0].strip("'\"")
        if token["end"]:
            if words or targets:
                yield words, targets
            words, targets = [], []
        elif token["word"] and redirect.endswith(">"):
            targets.append(word)
        elif token["word"] and not redirect and (words or not _PREFIX.fullmatch(word)):
            words.append(word)
        redirect = token["redirect"] or ""


class _Shell:
    def __init__(self, folder: str) -> None:
        self.effects = Effects()
        self._folder = folder

    def run(self, words: list[str], targets: list[str]) -> None:
        effects = self.effects
        program, *arguments = words or [""]
        options = [word for word in arguments if word.startswith("-")]
        operands = [word for word in arguments if word and not word.startswith("-")]
        in_place = program in ("sed", "perl") and any(map(_IN_PLACE.fullmatch, options))
        views = not targets and not in_place and (program in _VIEWERS or words[:2] == ["sed", "-n"])
        effects.does_more |= not views and program != "cd"
        effects.relays &= views or program in ("cd", *_SEARCHERS)
        self._write(targets)
        if program == "cd":
            self._folder = self._placed(operands[0]) if operands else "~"
        elif views:
            files = operands[program == "sed" :]
            effects.reads += [self._placed(f) for f in files if _is_path(f) and not _COUNT.fullmatch(f)]
        elif in_place:
            self._write(operands[max(1, options.count("-e")) :])
        elif program == "git" and operands:
            self._git(operands[0], operands[1:], arguments)
        else:
            self._file_command(program, operands)

    def _file_command(self, program: str, operands: list[str]) -> None:
        if program in ("rm", "unlink"):
            self._remove(operands)
        elif program == "tee":
            self._write(operands)
        elif program in ("mv", "cp") and len(operands) > 1:
            *sources, target = operands
            into_folder = len(sources) > 1 or target.endswith(("/", "."))
            arrivals = [posixpath.join(target, posixpath.basename(source)) for source in sources]
            self._remove(sources if program == "mv" else [])
            self._write(arrivals if into_folder else [target])
        elif program == "patch":
            self.effects.suspects.append("*")

    def _git(self, verb: str, operands: list[str], arguments: list[str]) -> None:
        effects = self.effects
        listed = arguments[arguments.index("--") + 1 :] if "--" in arguments else []
        files = listed or [word for word in operands if _FILE_NAME.fullmatch(word)]
        if verb in ("status", "diff"):
            effects.surveys |= all(word in ("HEAD", ".", *files) and ".." not in word for word in operands)
        elif {"--cached", "--staged", "-b", "-c"}.intersection(arguments):
            return
        elif verb in ("rm", "mv"):
            self._file_command(verb, operands)
        elif verb in ("checkout", "restore") and files and "." not in files:
            self._write(files)
        elif verb in ("checkout", "restore", "switch", "reset", "stash", "apply", "pull", "merge", "rebase"):
            effects.suspects.append("*")

    def _write(self, words: list[str]) -> None:
        for path in self._certain(words):
            self.effects.removes = [gone for gone in self.effects.removes if gone != path]
            self.effects.changes.append(path)

    def _remove(self, words: list[str]) -> None:
        for path in self._certain(words):
            self.effects.changes = [f for f in self.effects.changes if not f"{f}/".startswith(f"{path}/")]
            self.effects.removes.append(path)

    def _certain(self, words: list[str]) -> list[str]:
        """The plain paths among these words. A glob only raises a suspicion."""
        self.effects.suspects += [self._placed(word) for word in words if "*" in word]
        return [self._placed(word) for word in words[:_MOST_FILES] if _is_path(word)]

    def _placed(self, path: str) -> str:
        return posixpath.normpath(path if path.startswith("~") else posixpath.join(self._folder, path))


def _is_path(word: str) -> bool:
    return len(word) < 300 and bool(_PATH.fullmatch(word))
