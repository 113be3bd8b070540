"""What a drop's shards showed, in bounded memory. Tallies add up, so each shard may be counted anywhere."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lgkde.data.graphs import Graphs
from lgkde.diagnosis.changes import Change, changes
from lgkde.diagnosis.counts import Counts
from lgkde.diagnosis.normal import Normal
from lgkde.diagnosis.signs import EVERY_GRAPH, Signs, Wording, sightings
from lgkde.explain.explainer import SEPARATOR, kind_code
from lgkde.explain.findings import Floats
from lgkde.explain.flags import LOST, UNIT, roots
from lgkde.explain.session_edges import session_edges
from lgkde.model.features.delays import time_columns
from lgkde.scores import HIGH

NOTED = 50  # changes that are put in words in each shard
EXAMPLES = 10
MOST_CUT = 0.25  # the share of traces that a drop's edges may cut in two
MOST_NOTES, MOST_SIGNS, MOST_REASONS = 2000, 200_000, 20


@dataclass(frozen=True)
class Note:
    """A change in words, with the ids of some graphs that show it, from the shard where it was strongest."""

    words: Wording
    ids: list[str]
    strength: float


@dataclass(frozen=True, eq=False)
class Tally:
    """The signs of a drop's whole, scored graphs, and what was wrong with the others.

    Attributes:
        totals: how many graphs were `scored`, `flagged`, `high` and `rejected`, and how many `lost` spans.
        reasons: how many were rejected, by reason.
        commonest: the commonest kind of flag in any one shard: its count, and its highest score's id and explanation.
        unit: the words for a time column that is in another unit, if any is.
    """

    counts: Counts | None = None
    notes: dict[int, Note] = field(default_factory=dict)
    totals: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    commonest: tuple[int, str, str] = (0, "", "")
    unit: str = ""

    @classmethod
    def of(cls, graphs: Graphs, scores: pd.DataFrame, normal: Normal) -> "Tally":
        """Count a conformed shard, given its explained scores."""
        sound, kinds = graphs.sound, scores["kind"].to_numpy(object)
        flagged, high = scores["is_anomaly"].to_numpy(bool, na_value=False), scores["severity"].to_numpy(object) == HIGH
        # A trace that lost spans seems to lack calls and to be slow, so it has no say in what else is wrong.
        lost = kinds == kind_code(LOST, "")
        if normal.whole_traces:
            lost |= sound & (roots(graphs) > 1) & ~high
        cut = graphs.pieces
        lost = lost | cut if normal.traces and cut.mean() > MOST_CUT else lost & ~cut
        # A piece has no say either, unless it has something new.
        cut = (cut | session_edges(graphs, normal.references, normal.model.copies).cut) & ~high
        units = np.flatnonzero(np.isin(kinds, [kind_code(UNIT, name) for _, name in time_columns(normal.schema)]))
        unit = scores["explanation"].iloc[units[0]].partition(SEPARATOR)[0] if len(units) else ""
        marks = {"scored": sound, "flagged": flagged, "high": high, "rejected": ~sound, "lost": lost}
        totals = Counter({name: int(own.sum()) for name, own in marks.items()})
        reasons = _commonest(Counter(graphs.reasons[~sound].tolist()))
        tally = cls(None, {}, totals, reasons, _commonest_flag(scores, kinds, flagged & ~lost & ~cut), unit)
        if not (whole := sound & ~lost & ~cut).any():
            return tally
        graphs, values = graphs if whole.all() else graphs[whole], scores["anomaly_score"].to_numpy()[whole]
        signs = normal.signs(graphs)
        counts = Counts.of(signs, np.ones(len(graphs)), flagged[whole], high[whole])
        notes = {c.key: _note(c, counts, signs, graphs, values, normal) for c in changes(counts, normal, NOTED)}
        return replace(tally, counts=counts, notes=notes)

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.counts + other.counts if self.counts and other.counts else self.counts or other.counts
        if counts and len(counts.key) > MOST_SIGNS:  # a basis is at least as common as its signs, so it stays with them
            counts = counts[counts.graphs > np.partition(counts.graphs, -MOST_SIGNS)[-MOST_SIGNS]]
        notes = sorted([*self.notes.items(), *other.notes.items()], key=lambda pair: pair[1].strength)[-MOST_NOTES:]
        reasons = _commonest(self.reasons + other.reasons)
        commonest = max(self.commonest, other.commonest)
        return Tally(counts, dict(notes), self.totals + other.totals, reasons, commonest, self.unit or other.unit)

    def save(self, path: Path) -> None:
        notes = {key: asdict(note) for key, note in self.notes.items()}
        facts = json.dumps([notes, self.totals, self.reasons, self.commonest, self.unit])
        with path.open("wb") as file:
            np.savez(file, facts=facts, **(asdict(self.counts) if self.counts else {}))

    @classmethod
    def load(cls, path: Path) -> "Tally":
        with np.load(path) as file:
            arrays = dict(file)
        notes, totals, reasons, commonest, unit = json.loads(arrays.pop("facts").item())
        notes = {int(key): Note(**own | {"words": Wording(**own["words"])}) for key, own in notes.items()}
        return cls(Counts(**arrays) if arrays else None, notes, Counter(totals), Counter(reasons), (*commonest,), unit)


def _note(change: Change, counts: Counts, signs: list[Signs], graphs: Graphs, scores: Floats, normal: Normal) -> Note:
    def showing(key: int) -> tuple[np.ndarray, Signs | None, np.ndarray]:
        marks, place = np.full(len(graphs), key == EVERY_GRAPH), counts.places([key])[0]
        if place < 0 or key == EVERY_GRAPH:
            return marks, None, marks
        own, rows = sightings(signs, counts.family[place], key)
        marks[own.graph[rows]] = True
        return marks, own, rows

    marks, own, rows = showing(change.key)
    words = own.words(rows) if own and change.rose else normal.words(change.family, change.key)
    examples = np.flatnonzero(marks if change.rose else showing(change.basis)[0] & ~marks)
    examples = examples[np.argsort(-scores[examples], kind="stable")[:EXAMPLES]]
    return Note(words, graphs.ids[examples].tolist(), change.strength)


def _commonest_flag(scores: pd.DataFrame, kinds: np.ndarray, flagged: np.ndarray) -> tuple[int, str, str]:
    if not flagged.any():
        return 0, "", ""
    kind, count = Counter(kinds[flagged].tolist()).most_common(1)[0]
    row = np.where(kinds == kind, scores["anomaly_score"], -np.inf).argmax()
    return count, scores["graph_id"].iloc[row], scores["explanation"].iloc[row].partition(SEPARATOR)[0]


def _commonest(reasons: Counter[str]) -> Counter[str]:
    return Counter(dict(reasons.most_common(MOST_REASONS)))
