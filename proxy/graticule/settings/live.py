"""Settings that follow their files. A bad edit leaves the last good ones in force."""

from __future__ import annotations

import logging
from pathlib import Path
from threading import Lock

from graticule.settings.routes import Flags, Routes, Stamp, stamp
from graticule.settings.yaml import SettingsError

log = logging.getLogger("graticule")


class LiveRoutes:
    def __init__(self, flags: Flags) -> None:
        self._stamps: dict[Path, Stamp] = {}
        self._routes = Routes(flags, self._stamps)
        self._lock = Lock()
        self.problem: str | None = None
        """Why the files as they are now are not in force."""

    @property
    def last(self) -> Routes:
        """As of the latest look at the files."""
        return self._routes

    def current(self) -> Routes:
        """A few calls to stat on each request, so that the very next one sees an edit."""
        with self._lock:
            changed = [path for path, seen in list(self._stamps.items()) if stamp(path) != seen]
            # An editor empties a file before it writes it.
            if changed and not any((now := stamp(path)) and now[1] == 0 for path in changed):
                self._reload()
            return self._routes

    def _reload(self) -> None:
        stamps: dict[Path, Stamp] = {}
        try:
            routes = Routes(self._routes.flags, stamps)
            routes.keep_policies_of(self._routes)
        except SettingsError as error:
            self._stamps.update({path: stamp(path) for path in self._stamps} | stamps)
            self.problem = str(error)
            log.warning("keeping the previous settings: %s", error)
        else:
            self._routes, self._stamps, self.problem = routes, stamps, None
            log.info("settings reloaded")
