"""What is known of each file that an agent has touched, under whichever spelling of its path."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

_NEVER = -1
_REMEMBERED = 300


class File(NamedTuple):
    """Each number is the position of the latest result of its kind."""

    read: int = _NEVER
    changed: int = _NEVER
    differed: int = _NEVER
    """Version control showed a change, made at some time before."""
    doubted: int = _NEVER
    """Something ran that may have changed it."""
    removed: bool = False
    staged: int = _NEVER
    committed: int = _NEVER

    @property
    def is_committed(self) -> bool:
        return self.committed >= max(self.changed, self.differed, 0)

    @property
    def is_stale(self) -> bool:
        return _NEVER < self.read < self.changed


class Files(dict[str, File]):
    """By path, least recent first."""

    def of(self, path: str) -> File:
        return self.get(self._spelling(path), File())

    def note(self, path: str, **facts: Any) -> None:
        path = self._spelling(path)
        self[path] = self.pop(path, File())._replace(**facts)
        if len(self) > _REMEMBERED:
            del self[next(iter(self))]

    def change(self, path: str, position: int) -> None:
        self.suspect(path, position)
        self.note(path, changed=position, removed=False)

    def remove(self, path: str, position: int) -> None:
        """A folder takes its files with it."""
        self.suspect(path, position)
        for gone in [known for known in self if known.startswith(f"{path}/")] + [path]:
            self.note(gone, changed=position, removed=True)

    def suspect(self, pattern: str, position: int) -> None:
        """Doubt every known file that a path, a folder or a glob may stand for."""
        for path, file in self.items():
            matches = fnmatchcase(f"/{path}", f"*/{pattern.lstrip('/')}") if "*" in pattern else False
            if matches or f"/{pattern.lstrip('/')}/" in f"/{path}/" or pattern.endswith(f"/{path}"):
                self[path] = file._replace(doubted=position)

    def commit(self, staged: Iterable[str], position: int, *, commits: bool) -> None:
        """Stage these files and folders, of which a dot stands for all, and perhaps commit what is staged."""
        wanted = list(staged)
        for path, file in self.items():
            if any(
                name == "." or f"/{name.strip('/')}/" in f"/{path}/" or name.endswith(f"/{path}")
                for name in wanted
            ):
                file = file._replace(staged=position)
            if commits and not file.is_committed and file.staged >= max(file.changed, file.differed, 0):
                file = file._replace(committed=position)
            self[path] = file

    def _spelling(self, path: str) -> str:
        """The working folder is unknown, so a relative path is matched to the one absolute path it ends."""
        if path in self:
            return path
        name = "/" + path.rpartition("/")[2]
        namesakes = (known for known in self if known.endswith(name))
        others = [known for known in namesakes if _ends(known, path) or _ends(path, known)]
        return others[0] if len(others) == 1 else path


def _ends(absolute: str, relative: str) -> bool:
    # A bare name such as README.md is in too many folders to go by.
    return absolute.startswith("/") and "/" in relative and absolute.endswith(f"/{relative}")


def is_same_file(path: str, other: str) -> bool:
    """One of the two may be spelled from a folder further down."""
    return bool(path) and (f"/{path}".endswith(f"/{other}") or f"/{other}".endswith(f"/{path}"))
