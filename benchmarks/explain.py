"""Measure how often explanations point at a planted edit, and what explanations and the report cost.

python benchmarks/explain.py planted DATA_FOLDER [--sets NCI1 herg] [--seeds 3] [--preset paper]
python benchmarks/explain.py cost DATA_FOLDER [--graphs 100000]

DATA_FOLDER holds tu/NAME.zip and molecules/herg.tab. The weights of the evidence were fitted on NCI1 and AIDS.
"""

import argparse
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lgkde import LGKDE, Graphs, read_graphs
from lgkde.evaluation.planted import plant
from lgkde.explain.explainer import Explainer
from lgkde.model.fit.edit import differing

SETS = ("NCI1", "AIDS", "BZR", "COX2", "DHFR", "MUTAG", "herg")
EDITS = ("relabel", "add_edge")


def split(folder: Path, name: str, seed: int) -> tuple[Graphs, Graphs]:
    """Return four fifths of a set's molecules, and the rest. Coordinates would give an edit away, so they go."""
    graphs = read_graphs(folder / ("molecules/herg.tab" if name == "herg" else f"tu/{name}.zip"))
    graphs = replace(
        graphs, nodes=graphs.nodes.select_dtypes("category"), ids=np.arange(len(graphs)).astype(str).astype(object)
    )
    graphs = graphs[np.random.default_rng(seed).permutation(np.flatnonzero(graphs.sound))]
    return graphs[len(graphs) // 5 :], graphs[: len(graphs) // 5]


def found(detector: LGKDE, held_out: Graphs, edit: str, seed: int) -> list[bool]:
    """Plant one edit in each graph, and say whether a node that it touched is among the top three."""
    edited = detector.conform(plant(held_out, edit, seed))
    encode = detector.learned_.model.encoding
    originals = detector.conform(held_out[pd.Index(held_out.ids).get_indexer(edited.ids)])
    truths = np.split(differing(encode(originals), encode(edited)).cpu().numpy(), edited.node_offsets[1:-1])
    explanations = Explainer.of(detector.learned_).explain(edited)
    return [truth[np.argsort(-why.nodes)[:3]].any() for truth, why in zip(truths, explanations, strict=True)]


def planted(args: argparse.Namespace) -> None:
    print("| Set | Graphs learned from | Edits | Wrong label | Added edge | Both |\n" + "| --- " * 6 + "|")
    for name in args.sets:
        hits: dict[str, list[bool]] = {edit: [] for edit in EDITS}
        for seed in range(args.seeds):
            training, held_out = split(args.data, name, seed)
            detector = LGKDE(seed=seed, preset=args.preset).fit(training)
            for edit in EDITS:
                hits[edit] += found(detector, held_out, edit, seed)
        both = np.concatenate(list(hits.values()))
        rates = " | ".join(f"{np.mean(values):.1%}" for values in (*hits.values(), both))
        print(f"| {name} | {detector.learned_.training_graphs:,} | {len(both):,} | {rates} |", flush=True)


def cost(args: argparse.Namespace) -> None:
    """Time whole `lgkde score` commands, and scoring in memory, on held-out NCI1 molecules drawn with replacement."""
    training, held_out = split(args.data, "NCI1", 0)
    detector = LGKDE(device="cpu").fit(training)
    drop = held_out[np.random.default_rng(0).integers(len(held_out), size=args.graphs)]
    for explain in (False, True):
        start = time.perf_counter()
        flagged = detector.score(drop, explain=explain)["is_anomaly"].mean()
        print(f"score(explain={explain}): {time.perf_counter() - start:.2f} s, {flagged:.1%} flagged", flush=True)

    with TemporaryDirectory() as name:
        folder = Path(name)
        detector.save(folder / "model.lgkde")
        _write_tables(drop, folder / "drop")
        command = [sys.executable, "-c", "import sys; from lgkde.cli import main; sys.exit(main())", "score"]
        command += ["model.lgkde", "drop", "--out", "scores.csv", "--device", "cpu"]
        times = [[_timed(command + more, folder) for more in ([], ["--report", "r.html"])] for _ in range(args.repeats)]
        for clock, (plain, reported) in zip(("wall", "CPU"), np.min(times, axis=0).T, strict=True):
            print(f"lgkde score, {clock}: {plain:.2f} s; with a report {reported:.2f} s ({reported / plain - 1:+.1%})")
        print(f"The report is {(folder / 'r.html').stat().st_size / 1e6:.2f} MB")


def _timed(command: list[str], folder: Path) -> tuple[float, float]:
    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])])

    start = clocks()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return tuple(clocks() - start)


def _write_tables(graphs: Graphs, folder: Path) -> None:
    folder.mkdir()
    owners = np.repeat(np.arange(len(graphs)), graphs.node_counts)
    positions = np.arange(len(owners)) - graphs.node_offsets[owners]
    graphs.nodes.assign(graph_id=owners, node_id=positions).to_parquet(folder / "nodes.parquet")
    ends = dict(zip(("source", "target"), graphs.edge_index, strict=True))
    edges = pd.DataFrame({"graph_id": np.repeat(np.arange(len(graphs)), graphs.edge_counts)} | ends)
    edges.to_parquet(folder / "edges.parquet")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["planted", "cost"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--graphs", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    {"planted": planted, "cost": cost}[arguments.measure](arguments)
