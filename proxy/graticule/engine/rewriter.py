"""The engine's front: rewrites a request, and again if the upstream complains, and learns from replies."""

from __future__ import annotations

from dataclasses import replace

from msgspec import Struct, structs

from graticule import tokens
from graticule.engine.fit import Fits, after_overflow, after_usage
from graticule.engine.folding import Folding
from graticule.engine.job import Job, Rewrite
from graticule.engine.journal import Found, Journal
from graticule.engine.rewriting import Machinery, Rewriting
from graticule.engine.rows import Rows
from graticule.store.records import Happening, JournalEntry
from graticule.store.store import Store
from graticule.wire import dialects
from graticule.wire.complaints import Complaint, Overflow
from graticule.wire.document import Refusal


class Rewriter:
    """Safe to call from several threads. It reads the store; writing is left to the caller."""

    def __init__(self, store: Store | None = None) -> None:
        self.dialects = dialects(tokens.count)
        self.journal = Journal(store)
        self._parts = Machinery(self.dialects, self.journal, Fits(), Folding(store), Rows())

    def __call__(self, job: Job) -> Rewrite:
        rewrite = Rewriting(self._parts, job).run()
        if not job.dry:
            self._parts.journal.remember(rewrite.transaction.journal)
        return rewrite

    def cured(self, refused: Rewrite, complaint: Complaint) -> Rewrite | None:
        """Another rewrite that answers the upstream's complaint, if there is one and it is the first."""
        job, record = refused.job, refused.record
        if isinstance(complaint, Overflow):
            if job.fit or job.route.shadow or not job.route.policy.enabled:
                return None
            if (fit := after_overflow(refused, complaint)) is None:
                return None
            job, why = (
                replace(job, fit=fit),
                f"the upstream refused {record.tokens_after:,} tokens as too many",
            )
        elif job.unbound:
            return None
        else:
            job, why = replace(job, unbound=True), "the upstream refused a thinking block's signature"
        try:
            rewrite = Rewriting(self._parts, job).run()
        except Refusal:
            return None
        if rewrite.body == refused.body:
            return None
        self._parts.journal.remember(rewrite.transaction.journal)
        if isinstance(complaint, Overflow) and complaint.limit:
            self._parts.fits.share(rewrite.fit, job.route, job.caller)
        earlier = [event for event in record.events if event.kind == "retry"]
        rewrite.record.id, rewrite.record.parent = record.id, record.parent
        rewrite.record.events += [*earlier, Happening(rewrite.turn, "upstream", "retry", why)]
        return rewrite

    def learn(self, rewrite: Rewrite, prompt_tokens: int) -> dict[bytes, Struct]:
        """Take in the size that the upstream reported. Returns what to add to the stored journal."""
        job = rewrite.job
        fit = rewrite.fit if job.route.shadow else after_usage(rewrite, prompt_tokens)
        entries = rewrite.transaction.journal.items() if fit != rewrite.fit else ()
        learned: dict[bytes, Struct] = {
            key: structs.replace(entry, learned=fit)
            for key, entry in entries
            if isinstance(entry, JournalEntry)
        }
        if learned:
            known = self._parts.fits.of(Found(None), fit.model, job.route, job.caller)
            self._parts.fits.share(structs.replace(known, ratio=fit.ratio), job.route, job.caller)
        return learned
