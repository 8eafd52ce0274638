"""What is known of each file that an agent has touched, under whichever spelling of its path."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, NamedTuple

_NEVER = -1


class File(NamedTuple):
    """Each number is the position of the latest result of its kind."""

    read: int = _NEVER
    changed: int = _NEVER
    differed: int = _NEVER
    """Version control showed a change, made at some time before."""
    doubted: int = _NEVER
    """Something ran that may have changed it."""
    removed: bool = False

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

    def _spelling(self, path: str) -> str:
        """The working folder is unknown, so a relative path is matched to the one absolute path it ends."""
        if path in self:
            return path
        others = [known for known in self if _ends(known, path) or _ends(path, known)]
        return others[0] if len(others) == 1 else path


def _ends(absolute: str, relative: str) -> bool:
    # A bare name such as README.md is in too many folders to go by.
    return absolute.startswith("/") and "/" in relative and absolute.endswith(f"/{relative}")
