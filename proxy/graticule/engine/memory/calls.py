"""The call for a brief, in the form of a rewrite, so that it is sent and logged as any other is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from graticule.engine.calibration import scaled
from graticule.engine.job import Rewrite
from graticule.engine.memory.commission import Commission
from graticule.engine.rendering import stored_body
from graticule.engine.rows import bare_record, printable
from graticule.store.records import Transaction
from graticule.wire.asides import with_aside
from graticule.wire.dialect import Dialect
from graticule.wire.document import encode


def call_for(answered: Rewrite, commission: Commission, dialects: Mapping[str, Dialect]) -> Rewrite:
    job, own = answered.job, answered.record
    record = bare_record("brief", "chat" if commission.writer else own.dialect)
    record.parent, record.conversation, record.scope = own.parent or own.id, own.conversation, own.scope
    record.policy, record.budget = own.policy, own.budget
    dialect = dialects[record.dialect]
    if writer := commission.writer:
        prompt = f"{commission.transcript(writer.input_tokens)}\n\n{commission.instruction}"
        request = dialect.parse(encode({"model": writer.model, "messages": [dialect.says("user", prompt)]}))
        record.tokens_after = request.tokens
    else:
        sent = dialect.parse(answered.body, job.request.implied)
        pieces = with_aside(dialect, sent, commission.instruction, scaled(commission.size, answered.fit))
        request = dialect.parse(pieces.source, sent.implied)
        record.ratio, record.cache_seconds, record.cached_after = (
            own.ratio,
            own.cache_seconds,
            own.tokens_after,
        )
        record.tokens_after = scaled(answered.counted + commission.asking_tokens, answered.fit)
    record.model = printable(request.model)
    transaction = Transaction(job.caller, record, rewritten=stored_body(request.body, request.pieces))
    return Rewrite(replace(job, request=request), request.body, transaction, answered.fit, request.tokens)
