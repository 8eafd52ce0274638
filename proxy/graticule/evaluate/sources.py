"""Finds what there is to replay, without reading it yet: files, agents' logs and the proxy's own."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from graticule.core.marks import counted
from graticule.evaluate.logs import AGENTS, opencode
from graticule.evaluate.logs.transcript import Transcript
from graticule.evaluate.recordings import (
    NoConversation,
    UnreadableFile,
    explained,
    files_in,
    read_bodies,
    read_records,
)
from graticule.evaluate.sessions import (
    Dialects,
    Session,
    from_request,
    from_transcript,
    keys_by_size,
    longest,
)
from graticule.store.records import Record
from graticule.store.store import Store
from graticule.wire.request import Json, Request

REQUESTS, OWN_LOG = "request bodies", "Graticule's log"
_TELLING_RECORDS = 200
_SQLITE = b"SQLite format 3\0"
_BYTES_A_TOKEN = 4
_PACKING = 5
"""About how many times smaller compression makes a log."""
_SAME_CALL_SECONDS = 600


@dataclass(frozen=True)
class Source:
    agent: str
    path: Path
    size: int
    """In bytes, roughly."""
    read: Callable[[], Iterable[Session]]


class Library:
    """Reads sources, and keeps what the user should be told about them."""

    def __init__(self, dialects: Dialects) -> None:
        self._dialects = dialects
        self.problems: list[str] = []
        self._damaged = Counter[Path]()
        self._seen = set[bytes]()
        self._proxied: dict[tuple[int, int], list[float]] = defaultdict(list)
        """When the proxy forwarded a prompt of each size and cached part."""

    @property
    def notes(self) -> list[str]:
        return [f"{path}: skipped {counted(n, 'damaged record')}" for path, n in self._damaged.items() if n]

    def named(self, paths: Sequence[Path]) -> list[Source]:
        """Files, and whatever is in folders. Claude Code keeps a session's subagents in a folder of its name."""
        sources, known = [], set[Path]()
        for path in paths:
            subagents = path.parent / path.name.partition(".")[0] / "subagents"
            found = []
            for file in files_in([path, subagents] if subagents.is_dir() else [path]):
                if file.resolve() not in known:
                    known.add(file.resolve())
                    found += self._in_file(file, None)
            among_logs = any(source.agent != REQUESTS for source in found)
            sources += [s for s in found if not (among_logs and s.agent == REQUESTS and _is_stray(s.path))]
        return sources

    def at_home(self) -> list[Source]:
        """The logs of each agent, where it keeps them."""
        files = ((file, agent) for agent in AGENTS for file in sorted(agent.folder().glob(agent.pattern)))
        return [source for file, agent in files if file.is_file() for source in self._in_file(file, agent)]

    def logged(self, store: Store, place: Path, ignored_model: str | None = None) -> list[Source]:
        conversations = defaultdict(list)
        for _, record in store.records():
            if not record.parent and record.model != ignored_model:
                conversations[record.conversation].append(record)
        return [
            Source(
                OWN_LOG,
                place,
                _BYTES_A_TOKEN * max(r.tokens_before for r in records),
                partial(self._logged, store, records),
            )
            for records in conversations.values()
        ]

    def prefer_logged(self, store: Store) -> None:
        """An agent's log of a session behind the proxy has the proxy's bill, so it is left to the proxy's log."""
        for _, record in store.records():
            if record.usage and record.usage.get("prompt"):
                self._proxied[record.usage["prompt"], record.usage.get("cached", 0)].append(record.time)

    def sessions(self, source: Source) -> list[Session]:
        try:
            with explained(source.path):
                sessions = [session for session in source.read() if not self._was_proxied(session)]
        except UnreadableFile as error:
            self.problems.append(str(error))
            return []
        if source.agent not in (REQUESTS, OWN_LOG):
            steps = [step for session in sessions for step in session.steps if step.counts]
            identities = [step.identity for step in steps]
            for step, identity in zip(steps, identities, strict=True):
                step.counts = identity not in self._seen
            self._seen.update(identities)
        return [session for session in sessions if any(step.counts for step in session.steps)]

    def _was_proxied(self, session: Session) -> bool:
        calls = [step.call for step in session.steps]
        matches = sum(
            any(abs(time - call.time) < _SAME_CALL_SECONDS for time in self._proxied.get(call.usage[:2], ()))
            for call in calls
            if call.usage and call.time
        )
        return matches > len(calls) / 2

    def _in_file(self, path: Path, agent: type[Transcript] | None) -> list[Source]:
        try:
            with explained(path):
                if _is_database(path):
                    return [
                        Source(
                            opencode.Opencode.name,
                            path,
                            size,
                            partial(
                                self._log, opencode.Opencode, path, partial(opencode.records_in, path, name)
                            ),
                        )
                        for name, size in opencode.sessions_in(path)
                    ]
                agent = agent or _agent_of(path)
                size = path.stat().st_size if path.is_file() else 0
        except UnreadableFile as error:
            self.problems.append(str(error))
            return []
        size *= _PACKING if path.suffix in (".gz", ".zst") else 1
        if agent is None:
            return [Source(REQUESTS, path, size, partial(self._bodies, path))]
        return [Source(agent.name, path, size, partial(self._log, agent, path, partial(read_records, path)))]

    def _bodies(self, path: Path) -> Iterator[Session]:
        requests = [self._dialects[name].parse(body) for name, body in read_bodies(path)]
        return map(from_request, longest(requests))

    def _log(
        self, agent: type[Transcript], path: Path, records: Callable[[], Iterable[Json | None]]
    ) -> Iterator[Session]:
        transcript = agent()
        for whole in records():
            self._damaged[path] += whole is None
            for record in agent.split(whole) if whole else ():
                try:
                    transcript.read(record)
                except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
                    self._damaged[path] += 1
        return from_transcript(transcript, self._dialects)

    def _logged(self, store: Store, records: list[Record]) -> Iterator[Session]:
        """Newest first, so that a conversation is held once however often it was resent."""
        requests, by_history = list[Request](), dict[bytes, Record]()
        earlier: dict[int, bytes] = {}
        for record in reversed(records):
            # Most requests are the start of a later one. Their size shows that, without fetching the body.
            if key := earlier.get(int(record.tokens_before / record.ratio)):
                by_history.setdefault(key, record)
            elif original := store.bodies(record.id)[0]:
                # The model of a Gemini request is in its URL.
                request = self._dialects[record.dialect].parse(original, {"model": record.model})
                keys = keys_by_size(request)
                by_history.setdefault(keys[request.tokens], record)
                earlier |= keys
                requests = longest([*requests, request])
        return (from_request(request, by_history) for request in requests)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE


def _agent_of(path: Path) -> type[Transcript] | None:
    for record in filter(None, islice(read_records(path), _TELLING_RECORDS)):
        if agent := next((agent for agent in AGENTS if agent.recognises(record)), None):
            return agent
        if record.keys() & {"messages", "input", "contents", "body"}:
            break
    return None


def _is_stray(path: Path) -> bool:
    """Agents keep settings, indexes and empty sessions beside their logs."""
    try:
        read_bodies(path)
    except UnreadableFile as error:
        return isinstance(error, NoConversation)
    return False
