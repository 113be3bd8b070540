"""Traces: each span is a node labelled with its service, with an edge from its parent."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from lgkde.data import names, values
from lgkde.data.graphs import DURATION, LABEL, Graphs
from lgkde.data.options import Options
from lgkde.errors import InputError
from lgkde.readers.building.assembly import Assembly, encode_together, look_up
from lgkde.readers.building.grouping import Rows
from lgkde.readers.building.times import microseconds, milliseconds
from lgkde.readers.sources.tables import LocatedRows, Table

_MILLISECONDS = {"s": 1e3, "us": 1e-3, "ns": 1e-6}  # by the end of the duration column's name
_CATEGORIES = {"operation": ["operation", "operation_name", "span_name", "name"], "status": ["status", "status_code"]}
_STATUS = {"0": "ok", "1": "ok", "2": "error", "unset": "ok"}  # OpenTelemetry leaves a span that went well unset
_KINDS = dict(zip("012345", ["unspecified", "internal", "server", "client", "producer", "consumer"], strict=True))
_SPAN_BATCH = 50_000
_OWN_START = "start_time_unix_nano"


def trace_graphs(shard: Assembly, rows: Rows) -> Graphs:
    """Build each trace's call graph. A span whose parent is absent becomes a root: unusual, but sound."""
    span, parent, service = (
        names.require(rows.table.column_names, role, shard.options, shard.where)
        for role in ("span", "parent", "service")
    )
    rows, ids, parents, texts, repeated = _find_parents(rows, span, parent)
    if repeated.any():  # exporters that retry send the same span again
        frame = pa.table([values.as_text(column) for column in rows.table.columns], rows.table.column_names).to_pandas()
        fresh = ~frame.assign(**{"#graph": rows.graph}).duplicated().to_numpy()
        rows, ids, parents, texts, repeated = _find_parents(
            Rows(rows.graph[fresh], rows.table.filter(fresh)), span, parent
        )
    graph, table = rows.graph, rows.table
    shard.reject(graph, values.matches(texts, "^$")[ids], lambda row: "a span has no id")
    shard.reject(graph, repeated, lambda row: f"two different spans have the id {texts[ids[row]]}")

    shard.nodes = {LABEL: values.category(table[service])}
    table = table.drop_columns(list({span, parent, service}))
    for field, spellings in _CATEGORIES.items():
        if column := names.among(set(table.column_names) - names.named(shard.options), spellings):
            shard.nodes[field] = values.category(table[column])
            table = table.drop_columns(column)
    table = _take_durations(shard, graph, table)
    details = [name for name in table.column_names if name.startswith("#")]
    shard.ignored |= {name[1:]: "a span's attribute: name it to use it" for name in details}
    shard.nodes = shard.fields(table.drop_columns(details)) | shard.nodes
    children = np.flatnonzero((parents >= 0) & (parents != np.arange(len(parents))))
    shard.node_graph, shard.node_ids, shard.edge_graph = graph, texts.take(ids), graph[children]
    return shard.finish(np.stack([parents[children], children]), directed=True)


def _find_parents(rows: Rows, span: str, parent: str) -> tuple[Rows, Any, Any, pa.Array, Any]:
    codes, texts = encode_together(rows.table[span], rows.table[parent])
    ids, parent_ids = codes.reshape(2, -1)
    parents, repeated = look_up(rows.graph, ids, rows.graph, parent_ids, max(len(texts), 1))
    return rows, ids, parents, texts, repeated


def _take_durations(shard: Assembly, graph: Any, table: pa.Table) -> pa.Table:
    """Set each span's duration, in milliseconds where the unit is known, and its start. Return the other columns."""
    columns, options = table.column_names, shard.options
    start, end = (names.among(columns, [edge, f"{edge}_time", f"{edge}_time_unix_nano"]) for edge in ("start", "end"))

    def times(name: str) -> Any:
        return microseconds(table[name], graph, shard.where, shard.decimal, options.get("day_first"))

    if "duration_column" in options or names.find(columns, "duration", options):
        name = names.require(columns, "duration", options, shard.where)
        unit = _MILLISECONDS.get(name.rpartition("_")[2], 1.0)
        shard.nodes[DURATION] = milliseconds(table[name], unit, f"{shard.where}, column {name}", shard.decimal)
        with suppress(InputError):  # a start only says which calls overlap, so an unclear one is no reason to refuse
            if start:  # a number too small to be a date is an offset, in the durations' unit
                numbers = values.numbers(table[start], shard.where, shard.decimal)
                shard.starts = np.where(np.abs(numbers) < 1e9, numbers * unit, times(start) / 1000)
        return table.drop_columns([name, *{_OWN_START} & set(columns)])
    if not (start and end):
        return table
    began = times(start)
    shard.nodes[DURATION], shard.starts = (times(end) - began) / 1000, began / 1000
    return table.drop_columns([start, end])


def is_opentelemetry(document: Any) -> bool:
    return isinstance(document, dict) and not {"resourceSpans", "resource_spans", "batches"}.isdisjoint(document)


def span_table(name: str, documents: Iterable[tuple[str, Any]], options: Options) -> Table:
    """Present OpenTelemetry JSON exports, each with its place in the file, as a span table."""
    wanted = names.named(options)
    columns = ["trace_id", "span_id", "parent_id", "service", "operation", "status", "kind", "duration", _OWN_START]

    def batch(spans: list[tuple], details: list[dict[str, Any]]) -> LocatedRows:
        places, *cells = zip(*spans, strict=True)
        table = pa.table([values.to_arrow(column) for column in cells], columns)
        for key in sorted({key for own in details for key in own} - set(columns)):
            if key in wanted:
                table = table.append_column(key, values.to_arrow([own.get(key) for own in details]))
            else:
                table = table.append_column(f"#{key}", pa.nulls(len(table)))
        return table, places.__getitem__

    def batches() -> Iterator[LocatedRows]:
        spans, details = [], []
        for place, document in documents:
            try:
                for row, attributes in _spans(document):
                    spans.append((place, *row))
                    details.append(attributes)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise InputError(f"{place}: this is not OpenTelemetry trace JSON ({error!r})") from error
            if len(spans) >= _SPAN_BATCH:
                yield batch(spans, details)
                spans, details = [], []
        if spans:
            yield batch(spans, details)

    return Table(name, columns, batches)


def _spans(document: dict[str, Any]) -> Iterator[tuple[tuple, dict[str, Any]]]:
    if document and not is_opentelemetry(document):
        raise KeyError("resourceSpans")
    for resource in _get(document, "resourceSpans") or document.get("batches") or []:
        shared = _attributes(resource.get("resource") or {})
        service = shared.pop("service_name", "unknown_service")
        for scope in _get(resource, "scopeSpans") or _get(resource, "instrumentationLibrarySpans") or []:
            for span in scope.get("spans") or []:
                status = str((span.get("status") or {}).get("code", 0)).lower().removeprefix("status_code_")
                kind = str(span.get("kind", 0)).lower().removeprefix("span_kind_")
                start: float | None
                try:
                    began = int(_get(span, "startTimeUnixNano"))
                    start, duration = float(began), (int(_get(span, "endTimeUnixNano")) - began) / 1e6
                except (TypeError, ValueError, OverflowError):
                    start = duration = None
                own, parent = (str(_get(span, key) or "") for key in ("spanId", "parentSpanId"))
                row = (_get(span, "traceId"), own, parent, service, span.get("name"))
                details = (_STATUS.get(status, status), _KINDS.get(kind, kind), duration, start)
                yield (*row, *details), shared | _attributes(span)


def _get(item: dict[str, Any], key: str) -> Any:
    """Return a field that is spelled in camel case, as the standard says, or in snake case."""
    return item[key] if key in item else item.get(names.standard(key))


def _attributes(item: dict[str, Any]) -> dict[str, Any]:
    pairs = item.get("attributes") or []
    return {names.standard(pair["key"]): next(iter((pair.get("value") or {}).values()), None) for pair in pairs}
