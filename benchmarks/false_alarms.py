"""Whether the false-alarm rate holds, and recall is steady, over many seeds of real and of awkward training data."""

from pathlib import Path

import pandas as pd
from scipy.stats import betabinom

from benchmarks.awkward import SOURCES, awkward
from benchmarks.protocol import Job, Result, arguments, run
from benchmarks.real_sets import SETS, load_real
from benchmarks.tables import print_table
from lgkde import LGKDE
from lgkde.evaluation.ranking import evaluate

GAMMA_TH = 0.05
SIZES = (120, 1000)  # of generated training sets, by turns
FRESH = 1000


def work(data: Path, job: Job) -> list[Result]:
    if job.set in SOURCES:
        train, test = awkward(job.set, job.seed, SIZES[job.seed % 2], FRESH)
        abnormal = [False] * FRESH
    else:
        real = load_real(data, job.set)
        train, test, abnormal = real.train, real.test, real.abnormal
    detector = LGKDE(GAMMA_TH, job.seed).fit(train)
    return [evaluate(detector.score(test), abnormal) | {"held_out": len(detector.calibration_.scores)}]


def row(name: str, own: pd.DataFrame) -> list[str]:
    # One model's rate on so many test graphs is at most this 39 times in 40, given its number of held-out graphs.
    rank = (GAMMA_TH * (own["held_out"] + 1)).astype(int)
    limits = betabinom.ppf(0.975, own["normal"], rank, own["held_out"] + 1 - rank) / own["normal"]
    rates, recall = own["false_alarm_rate"], own["recall"].astype(float)
    figures = [rates.mean(), rates.max(), limits.mean(), recall.median(), recall.min()]
    return [name, *("" if pd.isna(value) else f"{100 * value:.1f}" for value in figures), str((rates > limits).sum())]


def main() -> None:
    parser = arguments(__doc__, seeds=10)
    # adfa_ld's test normals are unlike its training graphs, so no threshold could hold there.
    parser.add_argument("--sets", nargs="+", default=[*SOURCES, *(name for name in SETS if name != "adfa_ld")])
    args = parser.parse_args()
    rows = run(work, [Job(name, "lgkde", False, 0, seed) for name in args.sets for seed in range(args.seeds)], args)
    header = ["Set", "False alarms", "Worst seed", "Interval's top", "Median recall", "Least recall", "Seeds above it"]
    print_table(f"Per cent, at gamma_th {GAMMA_TH}", header, (row(*own) for own in rows.groupby("set", sort=False)))
    for title, own in rows.groupby(rows["set"].isin(SOURCES).map({True: "generated", False: "real"})):
        print(f"Mean false alarms on the {title} sets: {own['false_alarm_rate'].mean():.1%}")


if __name__ == "__main__":
    main()
