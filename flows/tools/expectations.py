"""Great Expectations over the graph, node and edge tables, with what to expect taken from a model's schema.

A rule finds either malformed graphs, which are rejected, or unusual ones, which are reported and always scored.
"""

import logging
import sys
from collections.abc import Iterable
from typing import Any, TypedDict

import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations import (
    ExpectColumnValuesToBeBetween,
    ExpectColumnValuesToBeInSet,
    ExpectColumnValuesToBeUnique,
    ExpectTableRowCountToBeBetween,
)

from lgkde.data.graphs import WEIGHT, Graphs
from lgkde.data.schema import Schema
from lgkde.errors import listing

MALFORMED, UNUSUAL = "malformed", "unusual"
_EXAMPLES = 5

logging.getLogger("great_expectations").setLevel(logging.ERROR)


class Finding(TypedDict):
    kind: str
    table: str
    rule: str
    rows: int  # how many of the table's rows break the rule
    graphs: list[str]  # the ids of the first few graphs that do
    values: list[str]  # and the first few values


def suites(schema: Schema) -> dict[str, list[Any]]:
    """Return each table's expectations."""

    def rule(kind: str, text: str) -> dict[str, Any]:
        return {"description": text, "meta": {"kind": kind}}

    def within(column: str, span: tuple[float, float], name: str) -> Any:
        low, high = span
        text = f"{name} is within training's range, {low:.6g} to {high:.6g}"
        return ExpectColumnValuesToBeBetween(column=column, min_value=low, max_value=high, **rule(UNUSUAL, text))

    def fields(row: str, categories: dict[str, tuple[str, ...]], attributes: dict[str, Any]) -> list[Any]:
        known = [
            ExpectColumnValuesToBeInSet(
                column=column, value_set=list(values), **rule(UNUSUAL, f"{row} {column} was seen in training")
            )
            for column, values in categories.items()
        ]
        return known + [within(column, span, f"{row} {column}") for column, span in attributes.items()]

    graphs = [
        ExpectTableRowCountToBeBetween(min_value=1, **rule(MALFORMED, "there are graphs")),
        ExpectColumnValuesToBeInSet(column="problem", value_set=[""], **rule(MALFORMED, "each graph is well formed")),
        ExpectColumnValuesToBeUnique(column="graph_id", **rule(UNUSUAL, "graph ids are distinct")),
        *(within(column, span, f"the number of {column}") for column, span in schema.sizes.items()),
    ]
    edges = fields("edge", schema.edge_categories, schema.edge_attributes)
    if schema.weighted:
        finite = rule(MALFORMED, "edge weights are finite and not negative")
        edges.append(ExpectColumnValuesToBeBetween(column=WEIGHT, min_value=0, max_value=sys.float_info.max, **finite))
    return {"graphs": graphs, "nodes": fields("node", schema.node_categories, schema.node_attributes), "edges": edges}


class Validator:
    """Checks graphs that `schema.conform` has returned."""

    def __init__(self, schema: Schema) -> None:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        self._table = context.data_sources.add_pandas("lgkde").add_dataframe_asset("table")
        self._whole = self._table.add_batch_definition_whole_dataframe("whole")
        self.suites = {name: gx.ExpectationSuite(name, expectations=rules) for name, rules in suites(schema).items()}

    def check(self, graphs: Graphs) -> list[Finding]:
        # A malformed graph is reported once, with its reason. Its sizes are left empty, which passes any range.
        sound = graphs if graphs.sound.all() else graphs[graphs.sound]
        overview = pd.DataFrame({"graph_id": graphs.ids, "problem": graphs.reasons})
        for column, counts in (("nodes", graphs.node_counts), ("edges", graphs.edge_counts)):
            overview[column] = np.where(graphs.sound, counts, np.nan)
        return [
            *self._check("graphs", overview, graphs.ids, np.arange(len(graphs) + 1)),
            *self._check("nodes", sound.nodes, sound.ids, sound.node_offsets),
            *self._check("edges", sound.edges, sound.ids, sound.edge_offsets),
        ]

    def _check(self, name: str, table: pd.DataFrame, ids: np.ndarray, offsets: np.ndarray) -> Iterable[Finding]:
        suite = self.suites[name]
        if not suite.expectations or (table.empty and name != "graphs"):
            return
        batch = self._whole.get_batch(batch_parameters={"dataframe": table})
        for outcome in batch.validate(suite, result_format="SUMMARY").results:
            if outcome.success:
                continue
            rule: Any = outcome.expectation_config
            found = outcome.result
            if not found:  # Great Expectations reports its own errors as failures without a result
                raise RuntimeError(f"Great Expectations could not check {rule.description!r}: {outcome.exception_info}")
            owners = np.searchsorted(offsets, found.get("partial_unexpected_index_list", []), side="right") - 1
            values = (f"{v:.6g}" if isinstance(v, float) else str(v) for v in found.get("partial_unexpected_list", []))
            yield Finding(
                kind=rule.meta["kind"],
                table=name,
                rule=rule.description,
                rows=found.get("unexpected_count", 0),
                graphs=_first_few(ids[owners]),
                values=_first_few(values),
            )


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """Add up several shards' findings, rule by rule."""
    merged: dict[str, Finding] = {}
    for finding in findings:
        if earlier := merged.get(finding["rule"]):
            earlier["rows"] += finding["rows"]
            earlier["graphs"] = _first_few(earlier["graphs"] + finding["graphs"])
            earlier["values"] = _first_few(earlier["values"] + finding["values"])
        else:
            merged[finding["rule"]] = finding.copy()
    return sorted(merged.values(), key=lambda finding: (finding["kind"], finding["rule"]))


def describe(finding: Finding) -> str:
    return (
        f'"{finding["rule"]}" fails for {finding["rows"]:,} {finding["table"]}, '
        f"first in graphs {listing(finding['graphs'])} ({'; '.join(finding['values'])})"
    )


def _first_few(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))[:_EXAMPLES]
