"""Real faults in HDFS log sessions, with clean training data and with anomalies mixed into it."""

from pathlib import Path

import numpy as np

from benchmarks.protocol import Job, Result, arguments, run
from benchmarks.tables import print_table
from lgkde import LGKDE, read_graphs
from lgkde.data.graphs import concatenate
from lgkde.evaluation.ranking import evaluate
from lgkde.readers import read_labels

MIXED = {"clean": 0, "1% anomalies": 0.01, "5% anomalies": 0.05}
COLUMNS = {"auroc": "AUROC", "recall": "Recall", "false_alarm_rate": "False alarms"}


def work(data: Path, job: Job) -> list[Result]:
    train, test = (read_graphs(data / "hdfs" / f"{part}_events.csv.gz") for part in ("train", "test"))
    labels = read_labels(data / "hdfs" / "test_labels.csv")
    abnormal, share = np.array([labels[graph] != "normal" for graph in test.ids]), MIXED[job.method]
    # The anomalies that go into the training data leave the test data.
    moved = np.random.default_rng(job.seed).permutation(np.flatnonzero(abnormal))[
        : round(len(train) * share / (1 - share))
    ]
    rest = np.setdiff1d(np.arange(len(test)), moved)
    mixed = concatenate([train, test[moved]])
    return [
        {"gamma_th": gamma_th} | evaluate(LGKDE(gamma_th, job.seed).fit(mixed).score(test[rest]), abnormal[rest])
        for gamma_th in (0.01, 0.05)
    ]


def main() -> None:
    args = arguments(__doc__, seeds=5).parse_args()
    rows = run(work, [Job("HDFS", mix, False, 0, seed) for mix in MIXED for seed in range(args.seeds)], args)
    body = (
        [*key, *(f"{100 * own[column].mean():.2f} ± {100 * own[column].std():.2f}" for column in COLUMNS)]
        for key, own in rows.groupby(["method", "gamma_th"], sort=False)
    )
    print_table(f"HDFS, per cent, over {args.seeds} seeds", ["Training data", "γ_TH", *COLUMNS.values()], body)


if __name__ == "__main__":
    main()
