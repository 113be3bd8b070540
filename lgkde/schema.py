"""What a model uses of its graphs: decided once from the training data, then imposed on every later drop."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lgkde.errors import InputError, listing
from lgkde.graphs import LABEL, WEIGHT, Graphs, as_category, offsets_of
from lgkde.readers import inference, names, values
from lgkde.readers.files import natural_order
from lgkde.readers.options import Options, flag

MISSING = "(none)"  # the category of a node or edge that has no value
NODE_NAMES = "#names"  # the source of labels that are the nodes' names

_VERSION = 1


@dataclass(frozen=True)
class Schema:
    """The fields that a model reads, with the values that training saw in them.

    Attributes:
        weighted: whether edges have a `weight`, which is not among the attributes.
        node_categories, edge_categories: each column's sorted vocabulary, `label` first.
        node_attributes, edge_attributes: each column's least and greatest value.
        sizes: the least and greatest count of "nodes" and of "edges" (rows, as listed) in a graph.
        ignored: the columns that are left out, each with the reason.
        options: the reading options for later drops.
        optional: the categories, such as "edge kind", that many training graphs lack, and so a drop may.
        sources: for "node" and "edge", the columns that come from others: from one of another name, from the
            nodes' names, or from several that are one-hot.
    """

    directed: bool
    weighted: bool
    node_categories: dict[str, tuple[str, ...]]
    edge_categories: dict[str, tuple[str, ...]]
    node_attributes: dict[str, tuple[float, float]]
    edge_attributes: dict[str, tuple[float, float]]
    sizes: dict[str, tuple[int, int]]
    ignored: dict[str, str] = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    optional: list[str] = field(default_factory=list)
    sources: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def infer(cls, graphs: Graphs) -> "Schema":
        """Decide what to use of training graphs."""
        _check_named_columns(graphs)
        if not graphs.sound.any():
            raise InputError(f"no graph can be used: {listing(dict.fromkeys(graphs.reasons), 3) or 'there are none'}")
        graphs = graphs if graphs.sound.all() else graphs[graphs.sound]
        ignored = dict(graphs.ignored)
        node_sources, node_categories, node_attributes = _choose(graphs, "node", ignored)
        edge_sources, edge_categories, edge_attributes = _choose(graphs, "edge", ignored)
        counts = {"nodes": graphs.node_counts, "edges": graphs.edge_counts}
        return cls(
            directed=bool(graphs.directed),
            weighted=edge_attributes.pop(WEIGHT, None) is not None,
            node_categories=node_categories,
            edge_categories=edge_categories,
            node_attributes=node_attributes,
            edge_attributes=edge_attributes,
            sizes={kind: (int(count.min()), int(count.max())) for kind, count in counts.items()},
            ignored=ignored,
            options=graphs.options | ({"or_usual_names": True} if names.named(graphs.options) else {}),
            optional=[*_optional(graphs, "node", node_categories), *_optional(graphs, "edge", edge_categories)],
            sources={"node": node_sources, "edge": edge_sources},
        )

    def conform(self, graphs: Graphs) -> Graphs:
        """Return the same graphs with exactly this schema's columns, and a reason for each that cannot be scored.

        A category's codes index its vocabulary, and unseen values follow it.

        Raises:
            InputError: the graphs lack a field, or the direction, that training had.
        """
        if self.directed and graphs.directed is False and len(graphs.edges):
            raise InputError("the model was trained on directed graphs, but these are undirected")
        reasons = graphs.reasons.copy()
        reasons[(graphs.node_counts == 0) & (reasons == "")] = "it has no nodes"
        missing: list[str] = []
        tables = {}
        for kind, table in (("node", graphs.nodes), ("edge", graphs.edges)):
            columns = dict(self._columns(graphs, kind, reasons, missing))
            tables[kind] = pd.DataFrame(columns, table.index, copy=False) if columns or table.shape[1] else table
        if missing:
            raise InputError(f"the data lacks what the model was trained on: {listing(missing, 8)}")
        return replace(
            graphs,
            nodes=tables["node"],
            edges=tables["edge"],
            reasons=reasons,
            directed=self.directed,
            options=self.options | graphs.options,
            ignored=graphs.ignored | self._left_out,
        )

    def describe(self) -> str:
        """Say what is used and what is ignored."""
        lines = [
            f"Edges: {'directed' if self.directed else 'undirected'}, {'weighted' if self.weighted else 'unweighted'}"
        ]
        for kind in ("node", "edge"):
            categories, attributes = self._fields(kind)
            for name, vocabulary in categories.items():
                title = f"{kind.title()} labels" if name == LABEL else f"{kind.title()} category {name}"
                source = self.sources.get(kind, {}).get(name)
                origin = f" (from {_source_name(source)})" if source else ""
                lines.append(f"{title}{origin}: {listing(vocabulary, 10)}")
            if kind == "node" and not categories:
                lines.append("Node labels: none")
            ranges = [f"{name} ({low:.4g} to {high:.4g})" for name, (low, high) in attributes.items()]
            lines.append(f"{kind.title()} attributes: {listing(ranges, 10) or 'none'}")
        lines += [f"Ignored {name}: {reason}" for name, reason in self.ignored.items()]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON. Columns are listed as pairs, as their order matters."""
        plain = asdict(self)
        return (
            {"version": _VERSION} | plain | {name: [[k, list(v)] for k, v in plain[name].items()] for name in _ORDERED}
        )

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Schema":
        plain = dict(plain)
        if plain.pop("version") > _VERSION:
            raise InputError("the schema was written by a later release of lgkde: upgrade to read it")
        plain |= {name: {key: tuple(value) for key, value in plain[name]} for name in _ORDERED}
        return cls(**plain)

    def _fields(self, kind: str) -> tuple[dict[str, tuple[str, ...]], dict[str, tuple[float, float]]]:
        return getattr(self, f"{kind}_categories"), getattr(self, f"{kind}_attributes")

    @cached_property
    def _left_out(self) -> dict[str, str]:
        """The input's columns that conformed graphs no longer have."""
        moves = [(name, source) for sources in self.sources.values() for name, source in sources.items()]
        return self.ignored | {source[0]: f"used as {name}" for name, source in moves if source != [NODE_NAMES]}

    @cached_property
    def _vocabularies(self) -> dict[tuple[str, str], "_Vocabulary"]:
        kinds = ("node", "edge")
        return {(kind, name): _Vocabulary(words) for kind in kinds for name, words in self._fields(kind)[0].items()}

    def _columns(
        self, graphs: Graphs, kind: str, reasons: NDArray[np.object_], missing: list[str]
    ) -> Iterator[tuple[str, Any]]:
        """Yield the nodes' or edges' conformed columns, adding to `reasons` and `missing`."""
        table, offsets = _rows_of(graphs, kind)
        categories, attributes = self._fields(kind)
        for name in [*categories, *attributes, *[WEIGHT] * (kind == "edge" and self.weighted)]:
            source = self.sources.get(kind, {}).get(name)
            column = _fetch(graphs, table, name, source)
            optional = f"{kind} {name}" in self.optional
            if column is None:
                if len(table) and not optional:
                    missing.append(f"{kind} {name}" + (f" ({_source_name(source)})" if source else ""))
                column = np.full(len(table), np.nan)
            if name in categories:
                if source and len(source) > 1 and isinstance(column, pd.Categorical):
                    _reject(reasons, offsets, column.codes < 0, f"{kind} {name} ({_source_name(source)}) is NaN")
                column = self._vocabularies[kind, name].encode(column)
                if not optional and MISSING in column.categories:
                    reasons[_lacking(column == MISSING, offsets) & (reasons == "")] = f"its {kind}s have no {name}"
            else:
                column = inference.to_numbers(column)
                _reject(reasons, offsets, ~np.isfinite(column), f"{kind} {name} is missing, NaN or not a finite number")
                if kind == "edge" and name == WEIGHT:
                    _reject(reasons, offsets, column < 0, "an edge's weight is negative")
            yield name, column


_ORDERED = ("node_categories", "edge_categories", "node_attributes", "edge_attributes", "sizes")


class _Vocabulary:
    """Gives a column the codes that its values had in training."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self.words, self.dtype = words, pd.CategoricalDtype(pd.Index(words, object))
        self.codes = {word: code for code, word in enumerate(words)}

    @cached_property
    def _by_number(self) -> dict[str, str]:
        """Words such as "007" by their number's text, for a drop whose column happens to hold numbers alone."""
        numbers = as_category(inference.to_numbers(pd.Categorical(self.words)))
        return {
            number: word
            for number, word in zip(numbers, self.words, strict=True)
            if number not in self.codes and number
        }

    def encode(self, column: Any) -> pd.Categorical:
        if isinstance(column, pd.Categorical):
            if column.categories is self.dtype.categories and column.codes.min(initial=0) >= 0:
                return column
            texts = column.categories.tolist()
        else:
            column = as_category(column)
            texts = [self._by_number.get(text, text) for text in column.categories]
        texts = [str(text) or MISSING for text in texts] + [MISSING]  # code -1 takes the last
        codes = np.array([self.codes.get(text, -1) for text in texts], np.int32)[column.codes]
        if codes.min(initial=0) >= 0:
            return pd.Categorical.from_codes(codes, dtype=self.dtype, validate=False)
        unseen = sorted({texts[code] for code in np.unique(column.codes[codes < 0])})
        extended = self.codes | {word: code for code, word in enumerate(unseen, len(self.words))}
        codes = np.array([extended.get(text, -1) for text in texts], np.int32)[column.codes]
        return pd.Categorical.from_codes(codes, pd.Index(list(extended), object), validate=False)


def _lacking(blank: NDArray[np.bool_], offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which graphs have rows, all of them blank."""
    return (np.diff(offsets_of(~blank)[offsets]) == 0) & (np.diff(offsets) > 0)


def _optional(graphs: Graphs, kind: str, categories: dict[str, tuple[str, ...]]) -> Iterator[str]:
    table, offsets = _rows_of(graphs, kind)
    for name, vocabulary in categories.items():
        if MISSING in vocabulary and name in table:
            blank = as_category(table[name].array).isin(["", MISSING])
            if _lacking(blank, offsets).mean() > 0.05:
                yield f"{kind} {name}"


def _rows_of(graphs: Graphs, kind: str) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    return (graphs.nodes, graphs.node_offsets) if kind == "node" else (graphs.edges, graphs.edge_offsets)


def _reject(reasons: NDArray[np.object_], offsets: NDArray[np.int64], bad: NDArray[np.bool_], reason: str) -> None:
    if bad.any():
        owners = np.unique(np.searchsorted(offsets, np.flatnonzero(bad), side="right") - 1)
        reasons[owners[reasons[owners] == ""]] = reason


def _source_name(source: list[str]) -> str:
    if len(source) > 1:
        return f"one-hot {source[0]} to {source[-1]}"
    return "the nodes' names" if source == [NODE_NAMES] else source[0]


def _fetch(graphs: Graphs, table: pd.DataFrame, name: str, source: list[str] | None) -> Any:
    """Return a field's column from its source, or else by its own name, which is how conformed graphs have it."""
    if source == [NODE_NAMES]:
        if name not in table and graphs.node_ids is not None:
            return values.category(values.to_arrow(pd.Series(graphs.node_ids)))
    elif source and len(source) > 1:
        if all(column in table for column in source):
            block = np.stack([inference.to_numbers(table[column].array) for column in source])
            hot = np.select([np.isnan(block).any(axis=0), block.any(axis=0)], [-1, block.argmax(axis=0)], len(source))
            words = pd.Index([*map(str, range(len(source))), "(other)"], object)
            return pd.Categorical.from_codes(hot, words, validate=False)
    elif source and (found := names.among(table, source)):
        return table[found].array
    found = name if name in table else names.among(table, [name])
    return table[found].array if found else None


def _check_named_columns(graphs: Graphs) -> None:
    """Refuse an option that names no column of the training data, as a slip there would change the model unseen."""
    present = [*graphs.nodes, *graphs.edges, *graphs.ignored]
    present += [name.rpartition("_")[0] for name in present]  # a vector's name
    stand_ins = {"node_label_column": LABEL, "edge_label_column": LABEL, "weight_column": WEIGHT}
    for option in (*stand_ins, "attribute_columns", "category_columns", "ignore_columns"):
        given = graphs.options.get(option, [])
        for name in [given] if isinstance(given, str) else given:
            if not names.among(present, [name]):
                columns = listing([*graphs.nodes, *graphs.edges], 12) or "none"
                raise InputError(f"{flag(option)} names {name}, which is not among the data's fields: {columns}")
    if "class_column" in graphs.options and graphs.classes is None:
        raise InputError(f"--class-column names {graphs.options['class_column']}, which the data does not have")


def _sources(graphs: Graphs, kind: str, columns: list[str]) -> dict[str, list[str]]:
    """Find the label, the weight and one-hot categories where they are not simply columns of those names."""
    table, options = _rows_of(graphs, kind)[0], graphs.options
    sources = {}
    usual = [] if LABEL in columns else [f"{kind}_label"]
    if label := names.among(columns, [*filter(None, [options.get(f"{kind}_label_column")]), *usual]):
        sources[LABEL] = [label]
    free = [name for name in columns if name not in names.named(options)]
    for block in inference.one_hot_blocks(table, free):
        sources[f"{block[0]}_to_{block[-1].rpartition('_')[2]}" if LABEL in {*columns, *sources} else LABEL] = block
    if kind == "node" and graphs.node_ids is not None and LABEL not in {*columns, *sources}:
        wanted = options.get("names_as_labels")
        if inference.names_are_labels(graphs.node_ids) if wanted is None else wanted:
            sources[LABEL] = [NODE_NAMES]
    if kind == "edge":
        weight = names.among(columns, filter(None, [options.get("weight_column")]))
        if weight := weight or names.among(free, [WEIGHT, "edge_weight", "count"]):
            signed = np.mean(inference.to_numbers(table[weight].array) < 0) > 0.05  # such weights are no counts
            sources["signed_weight" if signed else WEIGHT] = [weight]
    return {name: source for name, source in sources.items() if source != [name]}


def _choose(graphs: Graphs, kind: str, ignored: dict[str, str]) -> tuple[dict, dict, dict]:
    """Return the nodes' or edges' sources, categories and attributes, adding the other columns to `ignored`."""
    (table, offsets), options = _rows_of(graphs, kind), graphs.options

    def asked(option: str, name: str) -> bool:
        return bool(names.among(options.get(option, []), [name, re.sub(r"_\d+$", "", name)]))

    ignored |= {name: "as asked" for name in table if asked("ignore_columns", name)}
    columns = [name for name in table if not asked("ignore_columns", name)] if len(table) else []
    sources = _sources(graphs, kind, columns) if len(table) else {}
    consumed = {column for source in sources.values() for column in source}
    ignored |= {name: f"{sources[name][0]} takes its place" for name in sources if name in set(columns) - consumed}
    categories, attributes = {}, {}
    for name in sorted(set(columns) - consumed | set(sources), key=lambda name: (name != LABEL, natural_order(name))):
        column = _fetch(graphs, table, name, sources.get(name))
        is_weight = kind == "edge" and name in (WEIGHT, "signed_weight")
        as_number = asked("attribute_columns", name)
        as_text = asked("category_columns", name) or (name in sources and not is_weight)
        fault = None if as_number or as_text else inference.fault_in_name(name)
        if not fault and (
            is_weight or as_number or (not as_text and name != LABEL and inference.holds_numbers(column))
        ):
            numbers = inference.to_numbers(column)
            known = numbers[np.isfinite(numbers)]
            fault = (
                None if (is_weight or as_number) and len(known) else inference.fault_in_numbers(name, numbers, offsets)
            )
            if not fault:
                attributes[name] = (float(known.min()), float(known.max()))
        elif not fault:
            column = as_category(column)
            fault = None if as_text else inference.fault_in_text(column, name == LABEL)
            if not fault:
                categories[name] = _vocabulary(column)
        if fault:
            ignored[name] = fault
    return sources, categories, attributes


def _vocabulary(column: pd.Categorical) -> tuple[str, ...]:
    words = {str(word) or MISSING for word in inference.used_values(column)}
    return tuple(sorted(words | ({MISSING} if (column.codes < 0).any() else set())))
