"""What each part of the default earns, and what a few confirmed anomalies add."""

from pathlib import Path

import pandas as pd

from benchmarks.protocol import NINE, Job, Result, arguments, both_ways, jobs_for, load, measure, run, short, split
from benchmarks.tables import print_table
from lgkde.evaluation.planted import KINDS
from lgkde.settings import Settings

VIEWS = dict(Settings.resolve().views)
POSTER_SETS = ("MUTAG", "PROTEINS_full")

# These need training, so they run on the poster's two sets.
TRAINED: dict[str, dict] = {
    "default": {},
    "no training": {"epochs": 0},
    "one bandwidth": {"bandwidths": [0.1]},
    "fixed mixture weights": {"learn_mixture": False},
    "feature perturbations only": {"perturbations": ["swap_labels"]},
    "spectral perturbations only": {"perturbations": ["spectral"]},
    "random edges only": {"perturbations": ["add_edge", "remove_edge"]},
    "no learned view": {"views": VIEWS | {"learned": 0}},
    "no contrast part": {"contrast_weight": 0},
}
# These concern the fixed parts, so they run untrained, which leaves time for more sets.
FIXED: dict[str, dict] = {
    "untrained": {},
    **{f"no {view} view": {"views": VIEWS | {view: 0}} for view in ("labels", "walks", "subtrees", "profile", "size")},
    "mean readout (the profile view alone)": {"views": {"profile": 1}},
    "mean pooling": {"pooling": "mean"},
    "no spreads": {"neighbours": 0},
    "no node density": {"node_weight": 0},
    "no trimming": {"trim": False},
    **{f"{count} confirmed anomalies": {"confirmed": count} for count in (5, 10, 20)},
}


def work(data: Path, job: Job) -> list[Result]:
    settings = TRAINED[job.method] if job.method in TRAINED else {"epochs": 0} | FIXED[job.method]
    return [measure(split(load(data, job.set), job.flipped, job.fold, job.seed), job, planted=True, **settings)]


def table(title: str, rows: pd.DataFrame, groups: dict[str, tuple[str, ...]]) -> None:
    def cells(own: pd.DataFrame) -> list[str]:
        return [both_ways(own, "auroc"), f"{100 * own.groupby('set')[list(KINDS)].mean().mean(axis=1).mean():.1f}"]

    header = ["Variant", *(column for name in groups for column in (name, "planted"))]
    body = (
        [method, *(cell for names in groups.values() for cell in cells(own[own["set"].isin(names)]))]
        for method, own in rows.groupby("method", sort=False)
    )
    print_table(f"{title}: AUROC, standard / flipped, and on planted edits", header, body)


def main() -> None:
    args = arguments(__doc__).parse_args()
    poster = {short(name): (name,) for name in POSTER_SETS}
    fixed = run(work, jobs_for((*NINE, "MUTAG"), FIXED, args.seeds), args)
    table("Untrained", fixed, poster | {"The nine": NINE})
    table("Trained", run(work, jobs_for(POSTER_SETS, TRAINED, args.seeds), args), poster)


if __name__ == "__main__":
    main()
