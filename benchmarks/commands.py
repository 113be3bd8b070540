"""Wall time and peak memory of each command and flow, file to file, on small and large inputs."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.reading import generate
from benchmarks.tables import print_table

LGKDE = str(Path(sys.executable).with_name("lgkde"))
REAL_SETS = ("NCI1", "DD", "REDDIT-BINARY", "COLLAB")
Row = list[str]


def timed(title: str, *command: object, repeats: int = 1) -> Row:
    """Run a command in a fresh process; of several runs, report the median."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        with tempfile.TemporaryFile("w+") as log:
            _, status, usage = os.wait4(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log).pid, 0)
            runs.append((time.perf_counter() - start, usage.ru_maxrss / 1e6))
            if status:
                log.seek(0)
                sys.exit(f"{title} failed:\n{log.read()}")
    seconds, peak = sorted(runs)[repeats // 2]
    return [title, f"{seconds:.2f}" if seconds < 10 else f"{seconds:.0f}", f"{peak:.2f}"]


def molecules(folder: Path, count: int) -> Path:
    """Return a folder of node and edge tables with this many graphs of 25 labelled nodes."""
    path = folder / f"graphs-{count}"
    if not path.exists():
        generate("folder of tables", count, path)
    return path


def one_graph(folder: Path, nodes: int) -> Path:
    path, rng = folder / f"nodes-{nodes}", np.random.default_rng(0)
    path.mkdir()
    ends = {"source": rng.integers(0, nodes, 5 * nodes), "target": rng.integers(0, nodes, 5 * nodes)}
    pd.DataFrame({"graph_id": "g", **ends, "weight": 1}).to_csv(path / "edges.csv", index=False)
    labels = {"node_id": np.arange(nodes), "label": rng.integers(0, 8, nodes)}
    pd.DataFrame({"graph_id": "g", **labels}).to_csv(path / "nodes.csv", index=False)
    return path


def small(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    model, data, out = folder / "small.lgkde", molecules(folder, 100), folder / "scores.csv"
    yield timed("`--help`", LGKDE, "--help", repeats=5)
    yield timed(
        "Importing torch, pandas and pyarrow alone", sys.executable, "-c", "import torch, pandas, pyarrow", repeats=5
    )
    yield timed("`validate`, 100 graphs", LGKDE, "validate", data, repeats=3)
    yield timed("`train`, 1,000 graphs", LGKDE, "train", molecules(folder, 1000), "--out", model)
    yield timed("`score`, 100 graphs", LGKDE, "score", model, data, "--out", out, repeats=5)
    yield timed(
        "`score --report`, 100 graphs", LGKDE, "score", model, data, "--out", out, "--report", folder / "r.html"
    )
    yield timed("`explain`, one of 100 graphs", LGKDE, "explain", model, data, "--graph", "graph-7", repeats=3)
    labels = folder / "labels.csv"
    pd.DataFrame({"graph_id": [f"graph-{n}" for n in range(100)], "label": np.arange(100) % 2}).to_csv(
        labels, index=False
    )
    yield timed("`evaluate`, 100 graphs", LGKDE, "evaluate", model, data, "--labels", labels, "--normal-label", 0)


def real(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    for name in REAL_SETS if args.data else ():
        data = args.data / "tu" / f"{name}.zip"
        yield timed(f"`train`, all of {name}", LGKDE, "train", data, "--all-normal", "--out", folder / "real.lgkde")


def large(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    model, out = folder / "large.lgkde", folder / "scores.csv"
    for count in (args.graphs // 100, args.graphs // 10):
        row = timed(f"`train`, {count:,} graphs", LGKDE, "train", molecules(folder, count), "--out", model)
        yield [f"{row[0]} (a model of {model.stat().st_size / 1e6:.0f} MB)", *row[1:]]
    for count in (args.graphs // 10, args.graphs):
        yield timed(f"`score`, {count:,} graphs", LGKDE, "score", model, molecules(folder, count), "--out", out)
    for nodes in (10_000, 100_000):
        title = f"`score`, one graph of {nodes:,} nodes and {5 * nodes:,} edges"
        yield timed(title, LGKDE, "score", model, one_graph(folder, nodes), "--out", out)


def flows(folder: Path, args: argparse.Namespace) -> Iterator[Row]:
    workspace = folder / "workspace"
    inside = ("--workspace", workspace)
    yield timed("`init`", LGKDE, "init", workspace)
    yield timed("`run`, 1,000 graphs", LGKDE, "run", molecules(folder, 1000), *inside)
    yield timed("`run`, nothing changed", LGKDE, "run", *inside)
    yield timed("`drops`, nothing waiting", LGKDE, "drops", *inside, repeats=3)
    for count in (100, args.graphs // 10):
        shutil.copytree(molecules(folder, count), workspace / "data" / "drops" / f"drop-{count}")
        yield timed(f"`drops`, {count:,} graphs", LGKDE, "drops", *inside, "--set", "drops.settle_seconds=0")
    yield timed("`status`", LGKDE, "status", *inside, repeats=3)
    yield timed("`lineage`", LGKDE, "lineage", "1", *inside)


def main() -> None:
    parts = {part.__name__: part for part in (small, real, large, flows)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with tu/NAME.zip")
    parser.add_argument("--graphs", type=int, default=1_000_000, help="in the largest drop")
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = (row for name in args.parts for row in parts[name](Path(folder), args))
        print_table(f"On {os.cpu_count()} cores", ["Command", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    main()
