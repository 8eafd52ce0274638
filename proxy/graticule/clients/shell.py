"""Which files a shell command reads, writes and removes, as far as its text shows.

A parsing library would refuse a command that is cut or broken, and its upgrades could move digests.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

_LONGEST = 20_000
_MOST_FILES = 100
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?(["']?)(\w+)\1(.*)\n(?s:.*?)(?:^\t*\2$|\Z)""", re.MULTILINE)
_TOKEN = re.compile(
    r"""#.*|(?P<test>\[\[ .{0,500}? \]\]|\(\(.{0,500}?\)\))"""
    r"""|(?P<end>&&|\|\|?|[;\n()]|&(?!>))|(?P<redirect>[\d&]?>>?&?|<+)"""
    r"""|(?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|\$\([^()]*\)|[^\s;&|<>()'"\\])++)""",
)
_PREFIX = re.compile(r"\w+=.*|sudo|env|time|then|else|do|\}", re.DOTALL)
_PATH = re.compile(r"(?!/dev/|-)[\w./~+@ -]*[^\W\d][\w./+@-]*")
_COUNT = re.compile(r"\+?\d+\w?")
_FILE_NAME = re.compile(r"[\w./-]+\.[A-Za-z]\w{0,7}")
_WRITES_FILES = re.compile(r"""\.write\w*\(|\bwriteFile\w*\(|["']w[b+]?["']""")
_QUOTED_FILE = re.compile(rf"""["']({_FILE_NAME.pattern})["']""")
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,3}i(?:\.\w+)?|--in-place.*")
_VIEWERS = ("cat", "nl", "head", "tail", "less", "bat")
_SEARCHERS = ("grep", "egrep", "rg", "journalctl")
_BRANCHES = ("if", "for", "while", "until", "case", "function", "exit", "return", "{")
_LOUD = (*_VIEWERS, "cd", "pushd", "mkdir", "touch", "echo", "printf", "sed", "rm", "mv", "cp", "tee", "")
"""Commands that say so when they fail, so that what follows their `&&` ran unless they did."""
_TESTS = ("test", "[", "!", "false", "cmp", "diff", "which", "command", "pgrep", *_SEARCHERS)
"""Commands that fail as a matter of course, and in silence."""
_LOOKERS = (
    *_VIEWERS, *_TESTS, "cd", "ls", "find", "fd", "tree", "wc", "pwd", "echo", "printf", "sort", "uniq", "cut", "awk",
    "jq", "stat", "file", "du", "df", "ps", "sleep", "true", "tr", "sed", "date", "type", "",
)  # fmt: skip
_GIT_LOOKERS = ("status", "diff", "log", "show", "grep", "blame", "ls-files", "rev-parse")
_PUBLISHES = re.compile(
    r"(?:git (?:push|commit|tag|merge)|(?:gh|glab) \w+ (?:create|merge|close|comment|edit|review|delete)"
    r"|(?:\S+ ){1,2}(?:publish|deploy|upload|push|apply|send)|(?:\S*/)?(?:send|mail|notify|deploy|publish)\S*)(?: |$)"
    r"|(?:curl|gh api) .*(?:-X ?(?:POST|PUT|PATCH|DELETE)|--data| -[df] )"
)
_REHEARSAL = re.compile(r"--dry-run|--help|--version")
_HESITANT = re.compile(r"-[a-zA-Z]*[inut][a-zA-Z]*|--(?:interactive|no-clobber|update|target-directory).*")
"""Options of `rm`, `mv` and `cp` under which the operands do not tell what happens."""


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
    looks: bool = True
    """Whether every step is known to leave things as they are."""
    publishes: bool = False
    """Whether it does something that others see, and that cannot be taken back."""
    detaches: bool = False
    """Whether it leaves a process running."""
    folder: str = ""
    branch: str = ""
    """Where it goes, if it goes elsewhere."""
    staged: list[str] = field(default_factory=list)
    commits: bool = False
    reverts: list[str] = field(default_factory=list)
    """Files that it puts back as version control has them. Here and in `staged`, a dot stands for all."""


class _SimpleCommand(NamedTuple):
    """A simple command. Either list may be empty."""

    words: list[str]
    targets: list[str]
    """The files that its output goes to."""
    end: str
    """The operator after it."""

    @property
    def ends_list(self) -> bool:
        return self.end in (";", "\n", "&", "||") and bool(self.words or self.targets)


def effects_of(command: str, folder: str = "") -> Effects:
    command = command[:_LONGEST]
    shell = _Shell(folder)
    steps = list(_steps(command.rstrip("; \n")))
    last_list = max((n + 1 for n, step in enumerate(steps[:-1]) if step.ends_list), default=0)
    for index, step in enumerate(steps):
        if step.words or step.targets:
            shell.run(step.words, step.targets)
        shell.pass_over(step, sets_status=index >= last_list)
        shell.effects.detaches |= step.end == "&"
    if _WRITES_FILES.search(command):
        shell.effects.suspects += _QUOTED_FILE.findall(command)
    return shell.effects


def _steps(command: str) -> Iterator[_SimpleCommand]:
    words: list[str] = []
    targets: list[str] = []
    redirect = ""
    for token in _TOKEN.finditer(_HERE_DOCUMENT.sub(r"\3", command).replace("\\\n", " ") + "\n"):
        word = token[0].strip("'\"")
        if token["end"]:
            yield _SimpleCommand(words, targets, token["end"])
            words, targets = [], []
        elif token["test"]:  # In which > compares.
            words.append("test")
        elif token["word"] and redirect.endswith(">"):
            targets.append(word)
        elif token["word"] and not redirect and (words or not _PREFIX.fullmatch(word)):
            words.append(word)
        redirect = token["redirect"] or ""


class _Shell:
    def __init__(self, folder: str) -> None:
        self.effects = Effects()
        self._folder = self._last_folder = folder
        self._outer_folders: list[str] = []
        self._branched = False
        """Whether the rest of the command may or may not run."""
        self._guarded = False
        """The same for the rest of one `&&` list."""
        self._alternative = False

    def pass_over(self, step: _SimpleCommand, *, sets_status: bool) -> None:
        """Follow the control flow, as far as to know which of the later steps are sure to run."""
        program = step.words[0] if step.words else ""
        # After `|| true` the paths join again.
        self._branched |= program in _BRANCHES or (self._alternative and program not in ("true", ":"))
        self._alternative = step.end == "||"
        if step.end == "&&":
            self._guarded |= program in _TESTS if sets_status else program not in _LOUD
        elif step.end == "(":
            self._outer_folders.append(self._folder)
        elif step.end == ")" and self._outer_folders:
            self._folder = self._outer_folders.pop()
        elif step.ends_list and not self._outer_folders:
            self._guarded = False

    def run(self, words: list[str], targets: list[str]) -> None:
        effects = self.effects
        program, *arguments = words or [""]
        options = [word for word in arguments if word.startswith("-")]
        operands = [word for word in arguments if word and not word.startswith("-")]
        in_place = program in ("sed", "perl") and any(map(_IN_PLACE.fullmatch, options))
        views = not targets and not in_place and (program in _VIEWERS or words[:2] == ["sed", "-n"])
        effects.does_more |= not views and program != "cd"
        effects.relays &= views or program in ("cd", *_SEARCHERS)
        is_query = program in _LOOKERS or (
            program == "git" and not set(operands[:2]).isdisjoint(_GIT_LOOKERS)
        )
        effects.looks &= is_query and not in_place and not any(map(_is_path, targets))
        self._write(targets)
        if any(map(_REHEARSAL.fullmatch, options)):
            return
        effects.publishes |= not is_query and bool(_PUBLISHES.match(" ".join(words)[:300]))
        if program == "popd" or words == ["cd", "-"]:
            self._folder, self._last_folder = self._last_folder, self._folder
        elif program in ("cd", "pushd"):
            self._folder, self._last_folder = self._placed(operands[0]) if operands else "~", self._folder
            if not self._outer_folders:
                effects.folder = self._folder
        elif views:
            files = operands[program == "sed" :]
            effects.reads += [self._placed(f) for f in files if _is_path(f) and not _COUNT.fullmatch(f)]
        elif in_place:
            self._write(operands[max(1, options.count("-e")) :])
        elif program == "git" and operands:
            self._git(operands[0], operands[1:], arguments)
        elif program in ("find", "xargs"):
            self._for_each(arguments)
        else:
            self._file_command(program, operands, options)

    def _for_each(self, arguments: list[str]) -> None:
        """The files are not named, so any that fits the pattern may be among them."""
        edits = {"sed", "perl"}.intersection(arguments) and any(map(_IN_PLACE.fullmatch, arguments))
        if edits or {"-delete", "rm", "mv"}.intersection(arguments):
            patterns = [word for option, word in pairwise(arguments) if option == "-name"]
            self.effects.suspects += patterns or ["*"]

    def _file_command(self, program: str, operands: list[str], options: list[str]) -> None:
        if program in ("rm", "mv", "cp") and any(map(_HESITANT.fullmatch, options)):
            self.effects.suspects += map(self._placed, operands[:_MOST_FILES])
        elif program in ("rm", "unlink"):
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
        self._history(verb, operands, arguments, files)
        if verb in ("status", "diff"):
            effects.surveys |= all(word in ("HEAD", ".", *files) and ".." not in word for word in operands)
        elif {"--cached", "--staged", "-b", "-c"}.intersection(arguments):
            return
        elif verb in ("rm", "mv"):
            self._file_command(verb, operands, [word for word in arguments if word.startswith("-")])
        elif verb in ("checkout", "restore") and files and "." not in files:
            self._write(files)
        elif verb in ("checkout", "restore", "switch", "reset", "stash", "apply", "pull", "merge", "rebase"):
            effects.suspects.append("*")

    def _history(self, verb: str, operands: list[str], arguments: list[str], files: list[str]) -> None:
        """What a git command does to the branch, the index and the uncommitted changes."""
        effects = self.effects
        created = [name for option, name in pairwise(arguments) if option in ("-b", "-B", "-c")]
        if verb in ("checkout", "switch", "worktree") and created:
            effects.branch = created[0]
        elif verb == "switch" and operands:
            effects.branch = operands[0]
        elif verb == "add" or (verb == "commit" and {"-a", "-am", "--all"}.intersection(arguments)):
            effects.staged += (
                list(map(self._placed, operands))
                if verb == "add" and operands and "." not in operands
                else ["."]
            )
        elif verb in ("checkout", "restore") and "--staged" not in arguments:
            effects.reverts += ["."] if "." in operands else list(map(self._placed, files))
        elif verb == "reset" and "--hard" in arguments:
            effects.reverts.append(".")
        effects.commits |= verb == "commit"

    def _write(self, words: list[str]) -> None:
        for path in self._certain(words):
            self.effects.removes = [gone for gone in self.effects.removes if gone != path]
            self.effects.changes.append(path)

    def _remove(self, words: list[str]) -> None:
        for path in self._certain(words):
            self.effects.changes = [f for f in self.effects.changes if not f"{f}/".startswith(f"{path}/")]
            self.effects.removes.append(path)

    def _certain(self, words: list[str]) -> list[str]:
        """The plain paths among these words. A glob, or a step that may not run, only raises a suspicion."""
        paths = [self._placed(word) for word in words[:_MOST_FILES] if _is_path(word)]
        unsure = self._branched or self._guarded or self._alternative
        self.effects.suspects += [self._placed(word) for word in words if "*" in word] + paths * unsure
        return [] if unsure else paths

    def _placed(self, path: str) -> str:
        return posixpath.normpath(path if path.startswith("~") else posixpath.join(self._folder, path))


def _is_path(word: str) -> bool:
    return len(word) < 300 and bool(_PATH.fullmatch(word))
