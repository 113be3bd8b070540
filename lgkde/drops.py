"""Score a drop into a file, shard by shard, with explanations and, if wanted, a report and a false discovery rate."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow.parquet as pq
from tqdm import tqdm

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.diagnosis.normal import Normal
from lgkde.diagnosis.tally import Tally
from lgkde.diagnosis.verdict import diagnosis
from lgkde.readers import read_shards
from lgkde.readers.sources.stores import without_secrets
from lgkde.report.blocks import SUFFIX, block_name, blocks
from lgkde.report.index import DropIndex
from lgkde.scores import write_scores
from lgkde.stats.drift import DriftCheck
from lgkde.stats.fdr import Discoveries, discover
from lgkde.whole_files import whole_file

log = logging.getLogger(__name__)


class ScoredDrop:
    """A drop's scored shards in a folder, which several processes may fill.

    They wait there because no flag is final, under a false discovery rate, until every p-value is known.
    """

    def __init__(self, detector: LGKDE, folder: Path) -> None:
        self.detector, self.folder = detector, folder
        self.discoveries: Discoveries | None = None
        self._index: DropIndex | None = None

    def path(self, number: int) -> Path:
        """Return a shard's file. It appears once the shard is done."""
        return self.folder / f"{number:08}.parquet"

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.parquet"))

    def add(self, number: int, graphs: Graphs, examples: bool = True) -> None:
        """Score a conformed shard, and keep its scores. With `examples`, keep its graphs too, for pages to draw."""
        scores = self.detector.score_conformed(graphs, explain=True)
        with ThreadPoolExecutor(1) as beside:  # compressing leaves Python free to count
            kept = beside.submit(self._keep_graphs, number, graphs) if examples else None
            Tally.of(graphs, scores, Normal.of(self.detector.learned_)).save(self.path(number).with_suffix(".tally"))
        if kept:
            kept.result()
        self._keep_scores(number, graphs, scores)

    def keep(self, number: int, graphs: Graphs, scores: pd.DataFrame) -> None:
        """Keep a shard that is scored already. It has no part in `diagnose`."""
        self._keep_graphs(number, graphs)
        self._keep_scores(number, graphs, scores)

    def _keep_graphs(self, number: int, graphs: Graphs) -> None:
        (folder := self.path(number).with_suffix("")).mkdir(exist_ok=True)
        for first, block in blocks(graphs):
            (folder / block_name(first)).write_bytes(block)

    def _keep_scores(self, number: int, graphs: Graphs, scores: pd.DataFrame) -> None:
        with whole_file(self.path(number)) as partial:
            scores.assign(nodes=graphs.node_counts, edges=graphs.edge_counts).to_parquet(partial)

    def limit_flags(self, fdr: float | None) -> None:
        """From now on, give only the flags that a false discovery rate allows."""
        if fdr is not None:
            p_values = (pd.read_parquet(path, columns=["p_value"])["p_value"] for path in self.paths())
            self.discoveries = discover(p_values, self.detector.calibration_, fdr)

    def scores(self) -> Iterator[pd.DataFrame]:
        """Yield each shard's rows, in input order."""
        for path in self.paths():
            scores = pd.read_parquet(path).drop(columns=["nodes", "edges"])
            yield self.discoveries.flag(scores) if self.discoveries else scores

    def diagnose(self) -> dict[str, Any]:
        """Return what `LGKDE.diagnose` would for the whole drop."""
        tally = sum((Tally.load(path.with_suffix(".tally")) for path in self.paths()), Tally())
        return diagnosis(tally, Normal.of(self.detector.learned_), self.detector.calibration_)

    def drift(self, **rules: Any) -> dict[str, Any]:
        check = DriftCheck(self.detector.calibration_)
        for path in self.paths():
            check.add(pd.read_parquet(path, columns=["p_value", "nodes", "edges"]))
        return check.assess(**rules)

    def index(self, folder: Path) -> DropIndex:
        """Gather the final scores and the kept graphs in a new folder, for a report or the console to read."""
        from lgkde.report.summary import summarise

        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        first = 0
        for path in self.paths():
            for block in path.with_suffix("").glob(f"*{SUFFIX}"):
                shutil.copyfile(block, folder / block_name(first + int(block.stem)))
            first += pq.read_metadata(path).num_rows
        index = DropIndex.write(folder, self.scores(), self.detector.threshold_)
        index.finish(summarise(self.detector, self.scores()))
        self._index = index
        return index

    def write_report(self, target: str | Path, name: str, record: Mapping[str, Any]) -> None:
        from lgkde.report.drop import write_drop_report

        record = {"fdr": self.discoveries and asdict(self.discoveries), **record}
        write_drop_report(self.detector, self._index or self.index(self.folder / "index"), target, name, record)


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

    def shards() -> Iterator[Graphs]:
        with tqdm(desc="Graphs", unit="graph", delay=2, leave=False, disable=None) as bar:
            for shard in read_shards(source, **detector.schema_.options | options):
                yield detector.conform(shard)
                bar.update(len(shard))

    def counted(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for scores in frames:
            counts.update(scores["status"].value_counts().to_dict(), flagged=int(scores["is_anomaly"].sum()))
            yield scores

    if not report and fdr is None:  # nothing needs a second look at the shards
        write_scores(counted(detector.score_conformed(graphs, explain=True) for graphs in shards()), out)
        return counts
    with TemporaryDirectory() as folder:
        drop = ScoredDrop(detector, Path(folder))
        for number, graphs in enumerate(shards()):
            drop.add(number, graphs, examples=bool(report))
        drop.limit_flags(fdr)
        write_scores(counted(drop.scores()), out)
        if drop.discoveries:
            log.log(logging.WARNING if drop.discoveries.too_small else logging.INFO, "%s", drop.discoveries.note)
        if report:
            named = isinstance(source, str | PathLike)
            name = Path(without_secrets(str(source))).resolve().name if named else Path(out).stem
            drop.write_report(
                report, name, {"diagnosis": drop.diagnose(), "drift": drop.drift(), "file": Path(out).name}
            )
    return counts
