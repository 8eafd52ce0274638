"""What operators see of each request once it has ended: a log line, metrics and perhaps a span. No text."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

from graticule.server.accounts import Accounts
from graticule.server.client import Client
from graticule.settings.yaml import SettingsError
from graticule.store.records import Record

log = logging.getLogger("graticule")

Watcher = Callable[[Record, Client], None]
_LOGGED = (
    "id",
    "parent",
    "conversation",
    "dialect",
    "model",
    "action",
    "status",
    "tokens_before",
    "tokens_after",
    "usage",
    "timings_ms",
    "signs",
    "unbounded",
)
_PROVIDERS = {"messages": "anthropic", "gemini": "gcp.gemini"}
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


def log_line(record: Record, _: Client) -> None:
    if log.isEnabledFor(logging.INFO):
        fields = {name: getattr(record, name) for name in _LOGGED}
        log.info("%(id)s %(action)s %(status)s: %(tokens_before)d → %(tokens_after)d tokens", fields)


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **({"exception": self.formatException(record.exc_info)} if record.exc_info else {}),
        }
        return json.dumps(line | record.args if isinstance(record.args, dict) else line, default=str)


class Metrics:
    """The number of series is bounded, whatever clients send."""

    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self._requests = Counter(
            "graticule_requests", "Requests answered.", ("dialect", "action", "status"), registry=own
        )
        self._accounts = Accounts(own)
        self._briefs = Counter("graticule_briefs", "Briefs that the proxy asked for.", registry=own)
        self._usage = Counter(
            "graticule_upstream_tokens", "Tokens that upstreams reported.", ("kind",), registry=own
        )
        self._rounds = Counter(
            "graticule_inner_rounds", "Further calls that the proxy made itself.", registry=own
        )
        self._seconds = Histogram(
            "graticule_seconds",
            "Time in the rewrite and upstream.",
            ("phase",),
            registry=own,
            buckets=_SECONDS,
        )
        self.store_failures = Counter("graticule_store_failures", "Writes that were lost.", registry=own)

    def __call__(self, record: Record, _: Client) -> None:
        if record.action == "brief":
            self._briefs.inc()
        elif record.parent:
            self._rounds.inc()
        else:
            self._requests.labels(record.dialect, record.action, record.status).inc()
        self._accounts.add(record)
        for kind, count in (record.usage or {}).items():
            self._usage.labels(kind).inc(count)
        for phase, timing in (("rewrite", "total"), ("upstream", "upstream")):
            if timing in record.timings_ms:
                self._seconds.labels(phase).observe(record.timings_ms[timing] / 1000)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)


class Spans:
    """By the GenAI conventions, to the collector that the usual OTEL_ variables name."""

    def __init__(self) -> None:
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import OTELResourceDetector, Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            raise SettingsError(
                "`server.otel` needs OpenTelemetry, which the `otel` extra installs"
            ) from None
        resource = Resource.create({"service.name": "graticule"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("graticule")

    def __call__(self, record: Record, client: Client) -> None:
        from opentelemetry import propagate, trace

        usage, failed = record.usage or {}, (record.status or 0) >= 400
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(record.dialect, "openai"),
            "gen_ai.request.model": record.model,
            "gen_ai.conversation.id": record.conversation,
            "gen_ai.usage.input_tokens": usage.get("prompt"),
            "gen_ai.usage.output_tokens": usage.get("completion"),
            "gen_ai.usage.cache_read.input_tokens": usage.get("cached"),
            "gen_ai.usage.cache_write.input_tokens": usage.get("cache_written"),
            # Its earlier name, which dashboards may still use.
            "gen_ai.usage.cache_creation.input_tokens": usage.get("cache_written"),
            "error.type": str(record.status) if failed else None,
            **{
                f"graticule.{name}": getattr(record, name)
                for name in ("id", "action", "tokens_before", "tokens_after")
            },
        }
        span = self._tracer.start_span(
            f"chat {record.model}".strip(),
            propagate.extract({name: client.header(name) or "" for name in ("traceparent", "tracestate")}),
            trace.SpanKind.CLIENT,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=int(record.time * 1e9),
        )
        span.set_status(trace.StatusCode.ERROR if failed else trace.StatusCode.UNSET)
        span.end()

    def close(self) -> None:
        self._provider.shutdown()
