"""What a user would write instead: one-line rules, and PyOD's detectors on counts and totals."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from benchmarks.real_sets import RealSet
from lgkde import Graphs

Rule = Callable[[RealSet, Graphs, Graphs], np.ndarray]  # scores the second graphs, having seen the first


def owners(counts: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(counts)), counts)


def total(graphs: Graphs, name: str) -> np.ndarray:
    table, counts = (graphs.nodes, graphs.node_counts) if name in graphs.nodes else (graphs.edges, graphs.edge_counts)
    return np.bincount(owners(counts), table[name], len(graphs))


def tally(graphs: Graphs, keys: object) -> pd.DataFrame:
    return pd.crosstab(owners(graphs.node_counts), np.asarray(keys))


def label_counts(graphs: Graphs) -> pd.DataFrame:
    return tally(graphs, graphs.nodes["label"])


def degree_counts(graphs: Graphs) -> pd.DataFrame:
    return tally(graphs, np.bincount(graphs.edge_ends.ravel(), minlength=len(graphs.nodes)))


def totals(graphs: Graphs) -> pd.DataFrame:
    names = [name for table in (graphs.nodes, graphs.edges) for name in table.select_dtypes("number")]
    sums = {name: total(graphs, name) for name in names if name != "start_time"}
    return pd.DataFrame(sums | {"nodes": graphs.node_counts, "edges": graphs.edge_counts})


def all_values(graphs: Graphs) -> pd.DataFrame:
    """Every number of every node, for graphs that all have the same nodes."""
    table = graphs.nodes.select_dtypes("number").set_index([owners(graphs.node_counts), np.asarray(graphs.node_ids)])
    return table.unstack().fillna(0)


def counts_and_totals(graphs: Graphs) -> pd.DataFrame:
    counts = label_counts(graphs) if "label" in graphs.nodes else degree_counts(graphs)
    return pd.concat([counts.add_prefix("count of "), totals(graphs)], axis=1)


def features(
    describe: Callable[[Graphs], pd.DataFrame], known: Graphs, new: Graphs, standardise: bool
) -> tuple[np.ndarray, np.ndarray]:
    both = np.log1p(pd.concat([describe(known), describe(new)]).fillna(0).to_numpy(float).clip(0))
    if standardise:
        both = StandardScaler().fit(both[: len(known)]).transform(both)
    return both[: len(known)], both[len(known) :]


def neighbours(
    describe: Callable[[Graphs], pd.DataFrame], standardise: bool, _: RealSet, *graphs: Graphs
) -> np.ndarray:
    known, new = features(describe, *graphs, standardise)
    return NearestNeighbors().fit(known).kneighbors(new)[0].mean(1)


def root_duration(_: RealSet, known: Graphs, new: Graphs) -> np.ndarray:
    return np.maximum.reduceat(new.nodes["duration"].to_numpy(), new.node_offsets[:-1])


def excess_own_time(_: RealSet, known: Graphs, new: Graphs) -> np.ndarray:
    def own_times(graphs: Graphs) -> pd.Series:
        durations, (parent, child) = graphs.nodes["duration"].to_numpy(), graphs.edge_ends
        own = (durations - np.bincount(parent, durations[child], len(durations))).clip(0)
        return pd.Series(own, graphs.nodes["label"].astype(str) + graphs.nodes["operation"].astype(str))

    usual, own = own_times(known).groupby(level=0).quantile(0.95), own_times(new)
    return np.bincount(owners(new.node_counts), (own - usual.reindex(own.index, fill_value=0)).clip(0))


def unseen_runs(length: int, _: RealSet, known: Graphs, new: Graphs) -> np.ndarray:
    """The share of a session's runs of events that training never had; for single events, their number."""

    def runs(graphs: Graphs) -> list[list[tuple]]:
        events = graphs.nodes["label"].to_numpy()[graphs.steps + graphs.node_offsets[owners(graphs.step_counts)]]
        padded = ([""] * (length - 1) + own.tolist() + [""] for own in np.split(events, graphs.step_offsets[1:-1]))
        return [list(zip(*(own[k:] for k in range(length)), strict=False)) for own in padded]

    seen = {run for own in runs(known) for run in own}
    return np.array([(np.mean if length > 1 else np.sum)([run not in seen for run in own]) for own in runs(new)])


def tanimoto(real: RealSet, known: Graphs, new: Graphs) -> np.ndarray:
    from rdkit import Chem, DataStructs, rdBase
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    smiles = pd.concat(pd.read_csv(path, index_col="graph_id")["smiles"] for path in real.paths)
    with rdBase.BlockLogs():
        generator = GetMorganGenerator(radius=2)
        old, now = ([generator.GetFingerprint(Chem.MolFromSmiles(s)) for s in smiles[g.ids]] for g in (known, new))
    return np.array([1 - np.mean(sorted(DataStructs.BulkTanimotoSimilarity(own, old))[-5:]) for own in now])


def pyod(name: str, _: RealSet, *graphs: Graphs) -> np.ndarray:
    from pyod.models.ecod import ECOD
    from pyod.models.iforest import IForest
    from pyod.models.knn import KNN

    known, new = features(counts_and_totals, *graphs, standardise=True)
    detector = {"kNN": KNN, "ECOD": ECOD, "isolation forest": partial(IForest, random_state=0)}[name]()
    return detector.fit(known).decision_function(new)


RULES: dict[str, Rule] = {
    "root duration": root_duration,
    "excess own time": excess_own_time,
    "unseen events": partial(unseen_runs, 1),
    "unseen 3-grams": partial(unseen_runs, 3),
    "unseen 5-grams": partial(unseen_runs, 5),
    "total runtime": lambda _, known, new: total(new, "runtime"),
    "larger is abnormal": lambda _, known, new: new.node_counts.astype(float),
    "neighbours on all values": partial(neighbours, all_values, True),
    "neighbours on totals": partial(neighbours, totals, True),
    "neighbours on element counts": partial(neighbours, label_counts, False),
    "neighbours on degree counts": partial(neighbours, degree_counts, False),
    "Tanimoto neighbours": tanimoto,
}
PYOD: dict[str, Rule] = {name: partial(pyod, name) for name in ("kNN", "ECOD", "isolation forest")}
