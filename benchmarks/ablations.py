"""What each part of the default earns on real anomalies, by family, and a check that no family set its own weights.

Each variant leaves one thing out, or halves or doubles one weight. The fits are untrained, except where the variant
is about training.
"""

from pathlib import Path

import pandas as pd

from benchmarks.protocol import Job, Result, arguments, run
from benchmarks.real_sets import SETS, SIXTEEN, load_real
from benchmarks.tables import print_table
from lgkde import LGKDE
from lgkde.evaluation.ranking import ranking_metrics
from lgkde.settings import EDITS, Settings

DEFAULT = Settings.resolve()
SUMMED = ("novelty_weight", "count_weight", "total_weight", "excess_weight")
UNTRAINED: dict[str, dict] = {
    "untrained": {},
    **{f"{name} × {k:g}": {name: k * getattr(DEFAULT, name)} for name in SUMMED for k in (0, 0.5, 2)},
    **{f"{name} × 0": {name: 0} for name in ("rarity_weight", "value_weight", "slowest_weight")},
    "node_weight 0.3": {"node_weight": 0.3},
    "no trimming": {"trim": False},
}
VARIANTS = {name: {"epochs": 0} | changes for name, changes in UNTRAINED.items()} | {
    "trained": {},
    "trained, no contrast": {"contrast_weight": 0},
    "trained on edits alone": {"perturbations": EDITS},
}


def work(data: Path, job: Job) -> list[Result]:
    real = load_real(data, job.set)
    detector = LGKDE(seed=job.seed, **VARIANTS[job.method]).learn(real.train)
    return [ranking_metrics(detector.learned_.model.score(detector.conform(real.test))[0], real.abnormal)]


def main() -> None:
    args = arguments(__doc__).parse_args()
    jobs = [
        Job(name, variant, False, 0, seed) for name in SIXTEEN for variant in VARIANTS for seed in range(args.seeds)
    ]
    aurocs = 100 * run(work, jobs, args).pivot_table("auroc", "method", "set", sort=False)
    family = pd.Series({name: SETS[name][0] for name in aurocs})
    table = aurocs.T.groupby(family, sort=False).mean().T.assign(Mean=aurocs.mean(axis=1))
    print_table("AUROC", ["Variant", *table], ([name, *(f"{v:.1f}" for v in row)] for name, row in table.iterrows()))

    rows = []
    for name in family.unique():
        best = aurocs.loc[list(UNTRAINED), family != name].mean(axis=1).idxmax()
        rows.append([name, best, f"{table.loc[best, name]:.1f}", f"{table.loc['untrained', name]:.1f}"])
    print_table("Leaving each family out", ["Family", "The others' choice", "Its AUROC", "The default's"], rows)


if __name__ == "__main__":
    main()
