"""Give real sessions generated times, rotate their log ten times, and count the flags that this adds and withholds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cut_traces import COUNTS, counts
from benchmarks.protocol import Job, Result, arguments, run
from benchmarks.tables import print_table
from lgkde import LGKDE, Graphs, read_graphs
from lgkde_flows.scoring.cut_sessions import mended_sessions
from lgkde_flows.scoring.neighbours import LOOK_BACK

SETS = ("hdfs", "real/bpic12")
# Sessions that begin each second, and the deviation of the log of the seconds between two events.
PACES = {"Quiet": (0.05, 0.5), "Busy": (0.5, 0.5), "Busy, with long pauses": (0.5, 1.5)}
SESSIONS, FAULTS, DROPS = 3000, 100, 10


def timed(events: pd.DataFrame, ids: pd.Index, pace: str, rng: np.random.Generator) -> pd.DataFrame:
    events, (rate, deviation) = events[events["graph_id"].isin(ids)], PACES[pace]
    starts = pd.Series(rng.uniform(0, len(ids) / rate, len(ids)), ids)
    waits = pd.Series(rng.lognormal(0, deviation, len(events)), events.index)
    times = 1.7e9 + events["graph_id"].map(starts) + waits.groupby(events["graph_id"]).cumsum()
    return events.assign(timestamp=times).sort_values("timestamp", kind="stable", ignore_index=True)


def work(data: Path, job: Job) -> list[Result]:
    folder, pace, rng = data / job.set, job.method, np.random.default_rng([job.seed, 1])
    train, test = (pd.read_csv(next(folder.glob(f"{name}*.gz")), dtype=str) for name in ("train", "test"))
    normal = pd.read_csv(folder / "test_labels.csv", dtype=str, index_col="graph_id")["label"].isin(["normal", "0"])
    detector = LGKDE(seed=job.seed).fit(timed(train, pd.Index(train["graph_id"].unique()[:SESSIONS]), pace, rng))
    ids = normal.index[normal][:SESSIONS]
    rows: list[Result] = []
    for part in np.array_split(np.arange(len(log := timed(test, ids, pace, rng))), DROPS):
        graphs = read_graphs(log.iloc[part])
        alerts = (detector.diagnose(own)["incident"] for own in (graphs, replace(graphs, periods=None)))
        rows.append(dict(zip(("Incidents", "If not known"), map(int, alerts), strict=True)))

    log = timed(test, ids.append(normal.index[~normal][:FAULTS]), pace, rng)
    sizes, whole = log["graph_id"].value_counts(), detector.score(log).set_index("graph_id")["is_anomaly"]
    kept: list[Graphs] = []
    for part in np.array_split(np.arange(len(log)), DROPS):
        graphs = read_graphs(log.iloc[part])
        mended, unfinished = mended_sessions(graphs, kept[:LOOK_BACK], detector)
        kept.insert(0, unfinished)
        flagged = detector.score_conformed(detector.conform(mended))["is_anomaly"].to_numpy(bool)
        cut, due = mended.step_counts < sizes[graphs.ids].to_numpy(), whole[graphs.ids].to_numpy(bool)
        plain = detector.predict(graphs).astype(bool) & (graphs.step_counts < sizes[graphs.ids].to_numpy())
        rows.append(counts(cut, due, flagged, plain))
    return rows


def main() -> None:
    args = arguments(__doc__).parse_args()
    jobs = [Job(name, pace, False, 0, seed) for name in SETS for pace in PACES for seed in range(args.seeds)]
    columns = [*COUNTS, "Incidents", "If not known"]
    sums = run(work, jobs, args).groupby("method")[columns].sum().astype(int)
    print_table("Rotated logs", ["Log", *columns], ([pace, *sums.loc[pace]] for pace in PACES))


if __name__ == "__main__":
    main()
