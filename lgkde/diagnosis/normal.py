"""What a model's normal graphs show: how many have each sign, and the range of each number."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
import torch

from lgkde.data.graphs import Graphs
from lgkde.diagnosis.counts import Counts
from lgkde.diagnosis.levels import SLOW, SLOW_FACTORS, Ranges, Readings, readings
from lgkde.diagnosis.signs import Named, Signs, Wording, sightings, structure_signs, word_keys
from lgkde.explain.explainer import Explainer
from lgkde.explain.findings import Floats
from lgkde.explain.flags import are_traces
from lgkde.explain.parts import Parts
from lgkde.storage.model_file import Learned

LEAST_NEW = 0.003  # of one training graph


class Normal:
    """The signs of the reference graphs, each counted as often as training had it.

    Attributes:
        trimmed: how many more graphs training had, of which no sign is known.
    """

    _made: ClassVar[WeakKeyDictionary[Learned, "Normal"]] = WeakKeyDictionary()

    def __init__(self, learned: Learned) -> None:
        self.model, self.schema, parts = learned.model, learned.schema, Explainer.of(learned).references
        details = self.model.details(parts.graphs)
        self.sessions, self.nested = parts.graphs.steps is not None, details.nested()
        self.references, self.whole_traces = learned.references, are_traces(learned)
        self.traces = self.nested or self.whole_traces
        self.noun = "trace" if self.traces else "session" if parts.are_events() else "graph"
        self.overlap = self.nested and details.starts_fit()
        named = Named(parts)
        self._readings = list(self._read(named))
        self._ranges = [Ranges(own) for own in self._readings]
        self._signs = list(self._all_signs(named, self._readings))
        copies = self.model.copies.double().cpu().numpy()
        none = np.zeros(len(copies), bool)
        self.counts, self.graphs = Counts.of(self._signs, copies, none, none), float(copies.sum())
        self._chances: dict[tuple[str, int], float] = {}
        self.trimmed = self.graphs * len(learned.trimmed) / max(learned.training_graphs - len(learned.trimmed), 1)

    @classmethod
    def of(cls, learned: Learned) -> "Normal":
        if learned not in cls._made:
            cls._made[learned] = cls(learned)
        return cls._made[learned]

    def signs(self, graphs: Graphs) -> list[Signs]:
        """Return all that these sound, conformed graphs show."""
        named = Named(Parts(graphs, self.schema))
        return list(self._all_signs(named, list(self._read(named))))

    def words(self, family: str, key: int) -> Wording:
        """Put in words a sign that normal graphs show."""
        own, rows = sightings(self._signs, family, key)
        return own.words(rows)

    def having(self, label: str) -> float:
        """Return how many normal graphs have this label."""
        return float(self.counts.showing(word_keys([label]))[0])

    @cached_property
    def nothing(self) -> Counts:
        """These signs, in no graph."""
        return replace(self.counts, graphs=0 * self.counts.graphs)

    @cached_property
    def slow_rates(self) -> Floats:
        """How often a place is slow to each degree, over all places."""
        slow = self.counts[self.counts.family == SLOW]
        chances = sum(self.counts.showing(np.unique(own.basis)).sum() for own in self._readings if own.time)
        return (np.bincount(slow.degree, slow.graphs, len(SLOW_FACTORS) + 1) + 1) / (chances + 2)

    def chance_of_new(self, family: str, degree: int) -> float:
        """Estimate the share of normal graphs that break a rule which all these keep, from how many nearly do.

        For structure that is a smoothed Good-Turing estimate. A number's tail is continued from the degree before.
        """
        if (family, degree) not in self._chances:
            own = self.counts[self.counts.family == family]
            if degree:
                before, same = (own.graphs[own.degree == d].sum() / self.graphs for d in (degree - 1, degree))
                chance = (before + 0.5 / self.graphs) ** 2 + same if degree > 1 else 1.0
            else:
                rare = np.append(own.graphs, self.counts.showing(own.basis) - own.graphs)
                chance = float((rare * np.exp((1 - rare) / 2)).sum()) / self.graphs
            self._chances[family, degree] = chance + (self.trimmed + LEAST_NEW) / self.graphs
        return self._chances[family, degree]

    @cached_property
    def places(self) -> dict[int, Wording]:
        """Where a trace spends its time: in a service, or on a call between two. Each is known by its basis."""
        if not self.nested:
            return {}
        times = self._readings[0]
        keys, first = np.unique(times.basis, return_index=True)
        return {key: times.words(row) for key, row in zip(keys.tolist(), first, strict=True)}

    def _read(self, named: Named) -> Iterator[Readings]:
        own_times = None
        if self.nested:
            with torch.inference_mode():
                own_times = self.model.details(named.parts.graphs).own_times(self.overlap).cpu().numpy()
        return readings(named, own_times, milliseconds=self.overlap)  # starts are in milliseconds, and they agree

    def _all_signs(self, named: Named, numbers: list[Readings]) -> Iterator[Signs]:
        graphs = named.parts.graphs
        yield from structure_signs(
            named, self.sessions and graphs.steps is not None, self.overlap and graphs.starts is not None
        )
        for ranges, own in zip(self._ranges, numbers, strict=True):
            yield from ranges.signs(own)
