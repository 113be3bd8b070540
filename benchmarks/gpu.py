"""Check the CUDA path against the CPU, then time both. Needs only the core; exits 1 on a failed check."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np

from benchmarks.tables import print_table
from lgkde import LGKDE, Graphs, InputError, read_graphs
from lgkde.model.ops.devices import choose_device

TOLERANCE = 0.01  # between devices, relative to a score's size or to 1


def generated(count: int) -> dict[str, Graphs]:
    """Return dense graphs like COLLAB's, and large tree-like graphs like REDDIT-BINARY's."""
    rng = np.random.default_rng(0)
    dense = [nx.gnp_random_graph(int(rng.integers(32, 120)), 0.5, seed) for seed in range(count)]
    sparse = [nx.dual_barabasi_albert_graph(int(rng.integers(60, 800)), 1, 2, 0.85, seed) for seed in range(count)]
    return {"generated, dense": read_graphs(dense), "generated, tree-like": read_graphs(sparse)}


def with_fields(count: int) -> Graphs:
    rng, graphs = np.random.default_rng(0), [nx.gn_graph(12, seed=seed) for seed in range(count)]
    for graph in graphs:
        nx.set_node_attributes(graph, {n: {"label": f"s{rng.integers(4)}", "load": rng.lognormal()} for n in graph})
        nx.set_edge_attributes(
            graph, {e: {"label": f"c{rng.integers(2)}", "weight": rng.integers(1, 9)} for e in graph.edges}
        )
    return read_graphs(graphs)


def largest_gap(graphs: Graphs, trained_on: str, scored_on: str, **settings: object) -> float:
    """Train on one device, load the saved model on the other, and compare their scores."""
    detector = LGKDE(device=trained_on, epochs=3, **settings).fit(graphs[:60])
    with tempfile.TemporaryDirectory() as folder:
        detector.save(Path(folder, "model"))
        moved = LGKDE.load(Path(folder, "model"), device=scored_on)
    here, there = (side.score(graphs[60:100], explain=True).anomaly_score for side in (detector, moved))
    return float((abs(here - there) / np.maximum(1, abs(here))).max())


def timings(graphs: Graphs, device: str) -> tuple[float, float]:
    LGKDE(device=device, epochs=1).fit(graphs[:60])  # loads the device's kernels
    start = time.perf_counter()
    detector = LGKDE(device=device).fit(graphs)
    fitted = time.perf_counter()
    detector.score(graphs)
    return fitted - start, time.perf_counter() - fitted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with tu/COLLAB.zip and tu/REDDIT-BINARY.zip")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--graphs", type=int, default=2000, help="in each generated set; at least 100")
    args = parser.parse_args()
    try:
        choose_device(args.device)
    except InputError as error:
        sys.exit(str(error))
    names = ("COLLAB", "REDDIT-BINARY")
    sets = (
        {name: read_graphs(args.data / "tu" / f"{name}.zip") for name in names} if args.data else generated(args.graphs)
    )

    cases = {name: (graphs, {}) for name, graphs in sets.items()}
    cases |= {"every field": (with_fields(100), {}), "paper preset": (with_fields(100), {"preset": "paper"})}
    ways = (("cpu", args.device), (args.device, "cpu"))
    gaps = {name: [largest_gap(graphs, *way, **settings) for way in ways] for name, (graphs, settings) in cases.items()}
    rows = ([name, *(f"{gap:.1e}" for gap in both)] for name, both in gaps.items())
    print_table(f"Largest gap in score (at most {TOLERANCE})", ["Data", *(" to ".join(way) for way in ways)], rows)

    rows = []
    for name, graphs in sets.items():
        times = zip(timings(graphs, "cpu"), timings(graphs, args.device), strict=True)
        rows += [
            [name, job, f"{a:.2f}", f"{b:.2f}", f"{a / b:.1f}"]
            for job, (a, b) in zip(("fit", "score"), times, strict=True)
        ]
    print_table("Seconds", ["Data", "Job", "cpu", args.device, "Ratio"], rows)
    sys.exit(not np.max(list(gaps.values())) <= TOLERANCE)


if __name__ == "__main__":
    main()
