"""Cut real traces at random times, as a drop's end does, and count the flags that this adds and that it withholds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.incidents import SYSTEMS
from benchmarks.protocol import Job, Result, arguments, run
from benchmarks.tables import print_table
from lgkde import LGKDE, read_graphs
from lgkde_flows.scoring.trace_pieces import pieces

CUTS = {"end": "Spans that have ended", "start_time": "Spans that have begun", "trace_start": "Whole traces"}
DROPS, SECONDS = 100, (10, 30, 120)  # for each way to cut, and how long one may be
COUNTS = ["Pieces", "Flagged for the cut", "If not known as pieces", "Flags of whole graphs", "Withheld"]


def counts(cut: np.ndarray, due: np.ndarray, flagged: np.ndarray, plain: np.ndarray) -> Result:
    """Count a drop, given its pieces, the flags that whole graphs are due, its flags, and pieces' flags if unknown."""
    marks = cut, cut & flagged & ~due, plain & ~due, ~cut & due, ~cut & due & ~flagged
    return {name: int(own.sum()) for name, own in zip(COUNTS, marks, strict=True)}


def work(data: Path, job: Job) -> list[Result]:
    folder, rng = data / "real" / job.set, np.random.default_rng([job.seed, 1])
    detector = LGKDE(seed=job.seed).fit(folder / "train.csv.gz")
    spans = pd.read_csv(folder / "test.csv.gz", dtype={"span_id": str, "parent_id": str})
    sizes, whole = spans.groupby("trace_id").size(), detector.score(spans).set_index("graph_id")["is_anomaly"]
    times = spans.assign(
        end=spans["start_time"] + spans["duration_us"],
        trace_start=spans.groupby("trace_id")["start_time"].transform("min"),
    )
    rows: list[Result] = []
    for by in CUTS:
        for last in rng.choice(times[by], DROPS):
            chosen = (times[by] <= last) & (times["trace_start"] > last - 1e6 * rng.choice(SECONDS))
            if not chosen.any():
                continue
            graphs = read_graphs(spans[chosen])
            marked = detector.conform(replace(graphs, cut=pieces(graphs, detector.learned_.references)))
            flagged = detector.score_conformed(marked)["is_anomaly"].to_numpy(bool)
            cut, due = graphs.node_counts < sizes[graphs.ids].to_numpy(), whole[graphs.ids].to_numpy(bool)
            plain = detector.predict(graphs).astype(bool)
            rows.append({"by": by} | counts(cut, due, flagged, cut & plain))
    return rows


def main() -> None:
    args = arguments(__doc__, seeds=2).parse_args()
    rows = run(work, [Job(name, "lgkde", False, 0, seed) for name in SYSTEMS for seed in range(args.seeds)], args)
    sums = rows.groupby("by")[COUNTS].sum()
    print_table("Drops' ends", ["A drop holds", *COUNTS], ([words, *sums.loc[by]] for by, words in CUTS.items()))


if __name__ == "__main__":
    main()
