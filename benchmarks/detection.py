"""Detection on the TU sets, standard and flipped: other classes as anomalies, and planted edits."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.protocol import (
    GAMMA_TH,
    NINE,
    SET_ASIDE,
    Job,
    Result,
    arguments,
    both_ways,
    jobs_for,
    load,
    measure,
    run,
    short,
    split,
)
from benchmarks.tables import print_table
from lgkde import Graphs
from lgkde.evaluation.planted import KINDS, UNTRAINED_KINDS
from lgkde.evaluation.ranking import ranking_metrics

METHODS = ("default", "untrained", "fields", "paper", "WL", "Propagation", "size")
SEEDED = ("default", "untrained")  # the others run with one seed
WITH_FIELDS = ("AIDS", "BZR", "COX2", "DHFR", "ENZYMES", "MUTAG")

# Where a method is too slow for whole sets: the most nodes, and the most graphs, in its training and test samples.
SAMPLES = {"paper": (8_000, 400), "Propagation": (12_000, 150), "WL": (200_000, 2_000)}
PAPER_BATCH_NODES = 400


def work(data: Path, job: Job) -> list[Result]:
    parts = split(load(data, job.set, job.method == "fields"), job.flipped, job.fold, job.seed)
    if job.method in SAMPLES:
        test = _sample(parts.test, *SAMPLES[job.method])
        normal = _sample(parts.normal, *SAMPLES[job.method])
        parts = replace(parts, normal=normal, test=test, abnormal=parts.abnormal[: len(test)])
    fitted = parts.normal[len(parts.normal) // 5 :]
    if job.method in peers.KERNELS:
        found = peers.kernel_scores(job.method, fitted, parts.test)
        return [{"method": f"{job.method}, {name}"} | ranking_metrics(s, parts.abnormal) for name, s in found.items()]
    if job.method == "size":
        return [ranking_metrics(peers.size_scores(fitted, parts.test), parts.abnormal)]
    settings = {
        "untrained": {"epochs": 0},
        "paper": {"preset": "paper", "batch_nodes": PAPER_BATCH_NODES, "epochs": 100 if _small(parts.normal) else 20},
    }
    return [measure(parts, job, planted=job.method in SEEDED, **settings.get(job.method, {}))]


def _small(graphs: Graphs) -> bool:
    return graphs.node_counts.mean() < 100


def _sample(graphs: Graphs, nodes: int, most: int) -> Graphs:
    """Take the first of shuffled graphs: at least 30, and then as many as fit; ten edge rows weigh as a node."""
    costs = np.maximum(graphs.node_offsets, graphs.edge_offsets // 10)
    return graphs[: min(most, max(30, int(np.searchsorted(costs, nodes))))]


def report(rows: pd.DataFrame) -> None:
    sets, methods = rows["set"].unique(), dict(list(rows.groupby("method", sort=False)))
    groups = {short(name): [name] for name in sets} | ({"The nine": NINE} if set(NINE) <= set(sets) else {})

    def cell(own: pd.DataFrame, names: list[str], column: str) -> str:
        return both_ways(own[own["set"].isin(names)], column) if set(names) <= set(own["set"]) else ""

    for column in ("auroc", "auprc", "fpr95"):
        body = ([method, *(cell(own, names, column) for names in groups.values())] for method, own in methods.items())
        print_table(f"{column.upper()}, standard / flipped", ["Method", *groups], body)

    spread = rows.groupby(["method", "set", "flipped"], sort=False)[["auroc", "auprc", "fpr95"]].std().reset_index()
    body = (
        [f"{method}, {column.upper()}", *(cell(own, names, column) for names in groups.values())]
        for method, own in spread.groupby("method", sort=False)
        for column in ("auroc", "auprc", "fpr95")
    )
    print_table("Standard deviation over folds and seeds, standard / flipped", ["Method", *groups], body)

    for method in (name for name in SEEDED if name in methods):
        own = methods[method]
        edits = own.groupby("set", sort=False)[[kind for kind in KINDS if kind in own]].mean().dropna(how="all")
        edits["Mean"] = edits.mean(axis=1)
        edits.loc["Mean"] = edits.mean()
        header = ["Set", *(kind + "*" * (kind in UNTRAINED_KINDS) for kind in edits)]
        body = (
            [short(name), *("" if np.isnan(v) else f"{100 * v:.1f}" for v in row)] for name, row in edits.iterrows()
        )
        print_table(f"AUROC on planted edits, {method} (* never generated in training)", header, body)
        rate = own["false_alarm_rate"]
        print(f"\nFalse alarms at gamma_th {GAMMA_TH}: {rate.mean():.2%} ± {rate.sem():.2%} over {len(rate)} fits")
        by_seed = (both_ways(part, "auroc") for _, part in own[own["set"].isin(NINE)].groupby("seed"))
        print(f"Mean AUROC of the sets among the nine, by seed: {'; '.join(by_seed)}")


def main() -> None:
    parser = arguments(__doc__, seeds=3)
    parser.add_argument("--sets", nargs="+", default=[*NINE, *SET_ASIDE])
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    args = parser.parse_args()
    jobs = [
        job
        for job in jobs_for(args.sets, args.methods, args.seeds)
        if (job.method != "fields" or job.set in WITH_FIELDS)
        and (not job.seed or (job.method in SEEDED and job.set not in ("DD", "COLLAB")))
    ]
    report(run(work, jobs, args))


if __name__ == "__main__":
    main()
