"""The JSON endpoints. Each blocks, and `app` runs it on a worker thread."""

from __future__ import annotations

from graticule.engine.restore import Restorer
from graticule.inspector import archive, overview
from graticule.inspector.comparison import comparison
from graticule.inspector.conversation import conversation
from graticule.inspector.parameters import Page, Search, Selection
from graticule.inspector.preview import policy_text, preview
from graticule.inspector.problems import no_text, not_logged
from graticule.inspector.savings import totals
from graticule.inspector.state import state_of
from graticule.settings.live import LiveRoutes
from graticule.store import queries
from graticule.store.records import Record
from graticule.store.store import Store


class Api:
    def __init__(self, store: Store, routes: LiveRoutes) -> None:
        self._store, self._routes, self._restore = store, routes, Restorer(store)

    def pulse(self) -> object:
        return {"pulse": queries.pulse(self._store)}

    def models(self) -> object:
        return {"models": queries.models(self._store)}

    def totals(self, query: Selection) -> object:
        return totals(queries.sums(self._store, query.filter()))

    def conversations(self, query: Page) -> object:
        return overview.conversations(self._store, query)

    def conversation(self, id: str) -> object:
        return conversation(self._store, id)

    def requests(self, query: Page) -> object:
        return overview.requests(self._store, query)

    def request(self, id: str) -> object:
        store, (seq, record) = self._store, self._find(id)
        earlier, later = queries.neighbours(store, record.conversation, seq)
        return {
            **comparison(record, store.rows(id), *store.bodies(id, expanded=True)),
            "totals": totals(queries.sums(store, queries.Filter([record.conversation], request=id))),
            "policy": policy_text(store, record),
            "previous": earlier,
            "next": later,
        }

    def state(self, id: str) -> object:
        if self._store.bodies((record := self._find(id)[1]).id)[0] is None:
            raise no_text("its rules, claims and AWE lists cannot be worked out")
        return state_of(self._restore(record))

    def preview(self, id: str, policy: str) -> object:
        return preview(self._store, self._routes, self._find(id)[1], policy)

    def search(self, query: Search) -> object:
        return {"messages": archive.search(self._store, query.q, query.limit)}

    def message(self, handle: str) -> object:
        return archive.original(self._store, handle)

    def _find(self, id: str) -> tuple[int, Record]:
        if (found := queries.request(self._store, id)) is None:
            raise not_logged(f"request {id}")
        return found
