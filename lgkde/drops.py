"""Score a drop into a file, shard by shard, with explanations and, if wanted, a report and a false discovery rate."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from tqdm import tqdm

from lgkde.detector import LGKDE
from lgkde.drift import DriftCheck
from lgkde.fdr import discover
from lgkde.readers import read_shards
from lgkde.scores import write_scores

log = logging.getLogger(__name__)


def score_drop(
    detector: LGKDE,
    source: Any,
    out: str | Path,
    report: str | Path | None = None,
    fdr: float | None = None,
    **options: Any,
) -> Counter[str]:
    """Do what `lgkde score` does, and return the counts of `scored`, `flagged` and `rejected` graphs."""
    counts: Counter[str] = Counter()
    page, discoveries, drift = None, None, DriftCheck(detector.calibration_)
    if report:
        from lgkde.report.drop import DropReport, choose_examples

        page = DropReport(detector)

    def scored() -> Iterator[pd.DataFrame]:
        with tqdm(desc="Graphs", unit="graph", delay=2, leave=False, disable=None) as bar:
            for shard in read_shards(source, **detector.schema_.options | options):
                graphs = detector.conform(shard)
                scores = detector.score(graphs, explain=True)
                if page:
                    page.add_examples(*choose_examples(graphs, scores, detector.threshold_))
                    drift.add(scores.assign(nodes=graphs.node_counts, edges=graphs.edge_counts))
                bar.update(len(scores))
                yield scores

    def counted(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for scores in frames:
            counts.update(scores["status"].value_counts().to_dict(), flagged=int(scores["is_anomaly"].sum()))
            if page:
                page.add(scores)
            yield scores

    if fdr is None:
        write_scores(counted(scored()), out)
    else:
        with TemporaryDirectory() as folder:  # no flag is known until every p-value is
            paths = []
            for number, scores in enumerate(scored()):
                paths.append(Path(folder, f"{number}.parquet"))
                scores.to_parquet(paths[-1])
            discoveries = discover((pd.read_parquet(path)["p_value"] for path in paths), detector.calibration_, fdr)
            write_scores(counted(discoveries.flag(pd.read_parquet(path)) for path in paths), out)
        log.log(logging.WARNING if discoveries.too_small else logging.INFO, "%s", discoveries.note)
    if page and report:
        name = Path(source).resolve().name if isinstance(source, str | PathLike) else Path(out).stem
        page.write(report, name, {"drift": drift.assess()}, discoveries)
    return counts
