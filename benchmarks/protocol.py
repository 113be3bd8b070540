"""The protocol that the detection benchmarks share: the sets, their folds, and a resumable pool of fits."""

import argparse
import json
import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import StratifiedKFold
from tqdm import tqdm

from lgkde import LGKDE, Graphs, read_graphs
from lgkde.evaluation.planted import KINDS, plant
from lgkde.evaluation.ranking import evaluate, ranking_metrics

NINE = ("AIDS", "BZR", "COX2", "DHFR", "ENZYMES", "NCI1", "PROTEINS_full", "IMDB-BINARY", "REDDIT-BINARY")
SET_ASIDE = ("MUTAG", "DD", "COLLAB")  # no setting was chosen on these
SMALL_GRAPHS = (*NINE[:-1], "MUTAG")
FOLDS = 5
GAMMA_TH = 0.1
PLANTED_GRAPHS = 150  # of a test fold's normal graphs

Result = dict[str, float | None]


@dataclass(frozen=True)
class Job:
    """One fit. Standard: the smallest class label is the anomaly. Flipped: it is the normal class."""

    set: str
    method: str
    flipped: bool
    fold: int
    seed: int


@dataclass(frozen=True)
class Split:
    """A training fold's normal graphs and its anomalies, each in random order, and the test fold with its truth."""

    normal: Graphs
    anomalies: Graphs
    test: Graphs
    abnormal: np.ndarray


@lru_cache(maxsize=1)
def _read(path: Path) -> Graphs:
    return read_graphs(path)


def load(data: Path, name: str, fields: bool = False) -> Graphs:
    """Read a TU set, with node labels only unless `fields` asks for attributes and edge labels too."""
    graphs = _read(data / "tu" / f"{name}.zip")
    return graphs if fields else replace(graphs, nodes=graphs.nodes.filter(["label"]), edges=graphs.edges[[]])


def split(graphs: Graphs, flipped: bool = False, fold: int = 0, seed: int = 0) -> Split:
    classes, rng = graphs.classes.astype(int), np.random.default_rng([seed, fold])
    abnormal = (classes == classes.min()) != flipped
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(classes, classes))
    train, test = map(rng.permutation, folds[fold])
    return Split(graphs[train[~abnormal[train]]], graphs[train[abnormal[train]]], graphs[test], abnormal[test])


def measure(parts: Split, job: Job, planted: bool = False, confirmed: int = 0, **settings: object) -> Result:
    """Fit on the normal graphs, less the fifth that calibrates, and measure on the test fold."""
    anomalies = parts.anomalies[:confirmed] if confirmed else None
    detector = LGKDE(GAMMA_TH, job.seed, **settings).fit(parts.normal, anomalies=anomalies)
    scores = detector.score(parts.test)
    result = evaluate(scores, parts.abnormal)
    if planted and job.set in SMALL_GRAPHS:
        result |= planted_aurocs(detector, parts.test[~parts.abnormal], KINDS, job.seed)
    return result


def planted_aurocs(detector: LGKDE, normal: Graphs, kinds: Iterable[str], seed: int) -> Result:
    """Compare edited graphs with the unedited ones that they were made from."""
    normal, found = normal[:PLANTED_GRAPHS], {}
    scores = detector.score(normal)
    for kind in kinds:
        if len(edited := plant(normal, kind, seed)) >= 3:
            before = scores.anomaly_score[scores.graph_id.isin(edited.ids)]
            both = np.r_[before, detector.decision_function(edited)]
            found[kind] = ranking_metrics(both, np.arange(len(both)) >= len(before))["auroc"]
    return found


def arguments(description: str, seeds: int = 1) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a folder with real/, tu/ and hdfs/")
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="fits at a time, each on one core")
    parser.add_argument("--resume", type=Path, metavar="FILE", help="keep each fit's result here, and skip those in it")
    return parser


def jobs_for(sets: Iterable[str], methods: Iterable[str], seeds: int) -> list[Job]:
    cases = [(flipped, fold, seed) for seed in range(seeds) for flipped in (False, True) for fold in range(FOLDS)]
    return [Job(name, method, *case) for name in sets for method in methods for case in cases]


def run(work: Callable[[Path, Job], list[Result]], jobs: Sequence[Job], args: argparse.Namespace) -> pd.DataFrame:
    """Return the rows that `work` gives for each job, beside the job's own fields."""
    lines = args.resume.read_text().splitlines() if args.resume and args.resume.exists() else []
    done = {Job(**job): rows for job, rows in map(json.loads, lines)}
    waiting = sorted(set(jobs) - set(done), key=jobs.index)
    if waiting:
        with multiprocessing.get_context("spawn").Pool(args.workers, torch.set_num_threads, (1,)) as pool:
            results = pool.imap(partial(work, args.data), waiting)
            for job, rows in zip(waiting, tqdm(results, "Fits", len(waiting), disable=None), strict=True):
                done[job] = rows
                if args.resume:
                    with args.resume.open("a") as file:
                        print(json.dumps([asdict(job), rows]), file=file)
    return pd.DataFrame([asdict(job) | row for job in jobs for row in done[job]])


def both_ways(rows: pd.DataFrame, column: str) -> str:
    """Write a mean in per cent as "standard / flipped", each set counting once."""
    means = rows.groupby(["flipped", "set"])[column].mean().groupby("flipped").mean()
    return " / ".join(f"{100 * mean:.1f}" for mean in means)


def short(name: str) -> str:
    return name.removesuffix("_full").replace("BINARY", "B")
