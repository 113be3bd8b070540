"""The headline benchmark: real anomalies, beside each set's best simple rule and PyOD's detectors."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.protocol import Job, Result, arguments, planted_aurocs, run
from benchmarks.real_sets import SETS, SIXTEEN, RealSet, load_real
from benchmarks.rules import PYOD, RULES
from benchmarks.tables import print_table
from lgkde import LGKDE
from lgkde.evaluation.planted import UNTRAINED_KINDS
from lgkde.evaluation.ranking import evaluate, ranking_metrics
from lgkde.settings import PERTURBATIONS

GAMMA_TH = 0.05
VARIANTS: dict[str, dict] = {
    "lgkde": {},
    "untrained": {"epochs": 0},
    # bpic12's anomalies were planted by skipping, moving and inserting events.
    "unlike faults": {
        "perturbations": [name for name in PERTURBATIONS if "event" not in name and name != "swap_labels"]
    },
}


def work(data: Path, job: Job) -> list[Result]:
    real = load_real(data, job.set)
    if job.method in VARIANTS:
        detector = LGKDE(GAMMA_TH, job.seed, **VARIANTS[job.method]).fit(real.train)
        scores = detector.score(real.test)
        planted = planted_aurocs(detector, real.test[~real.abnormal], UNTRAINED_KINDS, job.seed)
        high = float((scores["severity"][~real.abnormal] == "high").mean())
        found = evaluate(scores, real.abnormal) | {"planted": np.mean([*planted.values()]), "high": high}
        return [found | delays_found(real, scores["anomaly_score"].to_numpy())]

    # Like lgkde, a rule learns from four fifths of the training graphs and takes its threshold from the rest.
    rule = PYOD.get(job.method) or RULES[SETS[job.set][1]]
    order = np.random.default_rng(job.seed).permutation(len(real.train))
    known, held_out = real.train[order[len(order) // 5 :]], real.train[order[: len(order) // 5]]
    scores, threshold = rule(real, known, real.test), np.quantile(rule(real, known, held_out), 1 - GAMMA_TH)
    flagged = scores > threshold
    rates = {"recall": flagged[real.abnormal].mean(), "false_alarm_rate": flagged[~real.abnormal].mean()}
    return [ranking_metrics(scores, real.abnormal) | rates | delays_found(real, scores)]


def delays_found(real: RealSet, scores: np.ndarray) -> Result:
    """Return the recall on network and CPU faults, where 5% of the normal test traces are flagged."""
    if "fault_type" not in real.labels:
        return {}
    delayed = real.abnormal & real.labels["fault_type"].str.contains("network|cpu", na=False).to_numpy()
    return {"delays": float((scores[delayed] > np.quantile(scores[~real.abnormal], 1 - GAMMA_TH)).mean())}


def report(rows: pd.DataFrame) -> None:
    means = 100 * rows.groupby(["set", "method"], sort=False).mean(numeric_only=True)

    def table(title: str, columns: dict[str, tuple[str, str]], groups: dict[str, list[str]]) -> None:
        cells = pd.DataFrame({name: means[key].xs(method, level=1) for name, (method, key) in columns.items()})
        body = ([name, *(f"{value:.1f}" for value in cells.loc[sets].mean())] for name, sets in groups.items())
        print_table(title, ["Set", *columns], body)

    sets = list(rows["set"].unique())
    each = {name: [name] for name in sets} | {"Mean, less hdfs": [name for name in sets if name in SIXTEEN]}
    ours, others = ["lgkde", "rule"], list(PYOD)
    table("AUROC", {method: (method, "auroc") for method in ours + others}, each)
    for title, key in (("Recall", "recall"), ("False alarms", "false_alarm_rate")):
        table(f"{title} at the default threshold", {method: (method, key) for method in ours + others}, each)
    table("Normal graphs of high severity", {"lgkde": ("lgkde", "high")}, each)
    if traces := {name: [name] for name in sets if SETS[name][0] == "traces"}:
        table("Network and CPU faults found at 5% false alarms", {m: (m, "delays") for m in ours + others}, traces)
    families = {family: [name for name in sets if SETS[name][0] == family] for family in (SETS[s][0] for s in sets)}
    columns = {
        f"{title}, {m}": (m, key)
        for title, key in (("Real", "auroc"), ("Planted", "planted"))
        for m in ("lgkde", "untrained")
    }
    table("What training earns, in AUROC. Training never generates the planted kinds", columns, families)
    if "bpic12" in sets:
        columns = {key: ("unlike faults", key) for key in ("auroc", "recall")}
        table("Without the perturbations that resemble its anomalies", columns, {"bpic12": ["bpic12"]})


def main() -> None:
    parser = arguments(__doc__, seeds=3)
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=SETS)
    args = parser.parse_args()
    jobs = [
        Job(name, method, False, 0, seed)
        for name in args.sets
        for method in (*VARIANTS, "rule", *PYOD)
        for seed in range(args.seeds)
        if method != "unlike faults" or name == "bpic12"
    ]
    report(run(work, jobs, args))


if __name__ == "__main__":
    main()
