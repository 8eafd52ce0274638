"""The JSON endpoints. Each blocks, and `app` runs it on a worker thread."""

from __future__ import annotations

from msgspec import structs

from graticule.engine.remedies import described
from graticule.engine.restore import Restorer
from graticule.engine.savings import totals
from graticule.inspector import archive, overview, prompt, search
from graticule.inspector.comparison import comparison
from graticule.inspector.conversation import conversation
from graticule.inspector.editor import Editor
from graticule.inspector.finding import finding
from graticule.inspector.parameters import Find, Paging, Search, Selection, Side, Which
from graticule.inspector.preview import preview
from graticule.inspector.problems import not_logged
from graticule.inspector.seen import Seen, bodies
from graticule.inspector.state import fold_state
from graticule.settings.live import LiveRoutes
from graticule.store import queries
from graticule.store.records import Record
from graticule.store.store import Store

_NEIGHBOURS = 100
"""On each side, so that the page can step on before the next request has loaded."""


class Api:
    def __init__(self, store: Store, routes: LiveRoutes) -> None:
        self._store, self._routes, self._restore = store, routes, Restorer(store)

    def pulse(self) -> object:
        return {"pulse": queries.pulse(self._store)}

    def models(self) -> object:
        return {"models": queries.models(self._store)}

    def totals(self, query: Selection) -> object:
        return totals(queries.sums(self._store, query.filter()))

    def conversations(self, query: Paging) -> object:
        return overview.conversations(self._store, query)

    def conversation(self, id: str) -> object:
        return conversation(self._store, id)

    def requests(self, query: Paging) -> object:
        return overview.requests(self._store, query)

    def request(self, id: str) -> object:
        store, (seq, record) = self._store, self._find(id)
        rows, (original, forwarded) = store.rows(id), bodies(store, record, really=False)
        seen = Seen(record.dialect, rows, original, forwarded) if original and rows else None
        earlier, later = queries.own_ids(store, record.conversation, seq, _NEIGHBOURS)
        editor = Editor(store, self._routes.current(), record)
        offshoots = queries.requests(store, queries.Filter([record.conversation], request=id), _NEIGHBOURS)
        return {
            **comparison(record, rows, seen),
            "totals": totals(queries.sums(store, queries.Filter([record.conversation], request=id))),
            "harm": described(record.harm()),
            "policy": editor.reproducing,
            "editor": editor.described(),
            "parts": prompt.parts_by_size(record, seen, original)
            if seen and original and not forwarded
            else None,
            "reply": prompt.reply_to(store, record),
            "offshoots": [
                {"id": own.id, "action": own.action} for _, own in offshoots[::-1] if own.parent == id
            ],
            "previous": earlier[0] if earlier else None,
            "next": later[0] if later else None,
            "sequence": [*earlier[::-1], id, *later],
        }

    def state(self, id: str) -> object:
        record = self._find(id)[1]
        seen = Seen.of(self._store, record, "its rules, claims and AWE lists cannot be worked out")
        return fold_state(self._restore(record), seen)

    def prompt(self, id: str) -> object:
        return prompt.whole_prompt(self._store, self._find(id)[1])

    def body(self, query: Side, id: str) -> bytes:
        return prompt.body_of(self._store, self._find(id)[1], original=query.side == "original")

    def find(self, query: Find, id: str) -> object:
        return finding(self._store, self._find(id)[1], query.q)

    def message_at(self, id: str, index: int) -> object:
        if index >= len(rows := self._store.rows(self._find(id)[1].id)):
            raise not_logged(f"message {index} of request {id}")
        found = self._store.recall(rows[index].handle)
        return {**structs.asdict(rows[index]), "glimpse": archive.glimpse(found[0].text) if found else None}

    def marked(self, query: Which, id: str, handle: str) -> object:
        """An original with the lines that this request forwarded. `lines` is null if it is none of its messages."""
        seen, original = Seen.of(self._store, self._find(id)[1]), archive.original(self._store, handle)
        places = [index for index, row in enumerate(seen.rows) if row.handle == handle]
        # Of several alike, the last is the likeliest to be in view.
        index = query.message if query.message in places else max(places, default=None)
        lines = None if index is None else [line._asdict() for line in seen.lines(index)]
        return {**structs.asdict(original), "lines": lines}

    def preview(self, id: str, policy: str, budget: str) -> object:
        return preview(self._store, self._routes.current(), self._find(id)[1], policy, budget)

    def search(self, query: Search) -> object:
        return search.by_conversation(self._store, query)

    def messages(self, query: Search) -> object:
        return search.messages(self._store, query)

    def message(self, handle: str) -> object:
        return archive.original(self._store, handle)

    def _find(self, id: str) -> tuple[int, Record]:
        if (found := queries.request(self._store, id)) is None:
            raise not_logged(f"request {id}")
        return found
