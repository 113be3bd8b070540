"""The poster's figures, and its theory as measurements. Writes PNG files and prints their numbers."""

import argparse
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.stats import beta, spearmanr
from sklearn.manifold import TSNE

from benchmarks.peers import KERNELS, to_grakel
from benchmarks.protocol import load, split
from benchmarks.tables import print_table
from lgkde import LGKDE, Graphs, read_graphs
from lgkde.evaluation.planted import plant
from lgkde.model.fit.perturb import reshape_spectrum

SIZES = (25, 50, 100, 200, 400, 800, 1600)
EDITS = (1, 2, 4, 8, 16)


def random_graphs(count: int, seed: int) -> tuple[Graphs, np.ndarray]:
    """Return Erdős–Rényi graphs with n uniform in 20 to 50 and p from Beta(2, 2), and their p."""
    rng = np.random.default_rng(seed)
    chances = rng.beta(2, 2, count)
    return read_graphs([nx.gnp_random_graph(int(rng.integers(20, 51)), p, rng) for p in chances]), chances


def log_density(detector: LGKDE, graphs: Graphs) -> np.ndarray:
    return detector.learned_.model.score(detector.conform(graphs))[1]


def density_recovery(out: Path, seeds: int) -> None:
    test, chances = random_graphs(1000, 0)
    true, pools = beta(2, 2).pdf(chances), [random_graphs(SIZES[-1], 1 + seed)[0] for seed in range(seeds)]
    found = [log_density(LGKDE(seed=seed).learn(pool[:1000]), test) for seed, pool in enumerate(pools)]
    rows = [
        [seed, f"{spearmanr(own, true)[0]:.3f}", f"{chances[np.argsort(-own)[:50]].mean():.2f}"]
        for seed, own in enumerate(found)
    ]
    print_table("Density recovery", ["Seed", "Spearman", "Mean p of the densest 5%"], rows)

    # A density over graphs has no unit in common with one over p, so each is scaled to a mean of 1 on the test graphs.
    def scaled(values: np.ndarray) -> np.ndarray:
        return values / values.mean()

    estimates = np.array(
        [[scaled(np.exp(log_density(LGKDE(epochs=0).learn(pool[:n]), test))) for n in SIZES] for pool in pools]
    )
    errors = {
        "against the true density": ((estimates - scaled(true)) ** 2).mean(axis=(0, 2)),
        "between samples": estimates.var(axis=0, ddof=1).mean(1),
    }
    rates = {name: np.polyfit(np.log(SIZES), np.log(error), 1)[0] for name, error in errors.items()}
    rows = [[name, *(f"{e:.2g}" for e in error), f"{rates[name]:.2f}"] for name, error in errors.items()]
    print_table("Mean squared error by N, untrained", ["Error", *map(str, SIZES), "Fitted rate"], rows)

    figure = Figure((10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    dots = left.scatter(chances, scaled(np.exp(found[0])), 6, test.node_counts)
    left.plot(np.sort(chances), scaled(true)[np.argsort(chances)], "k", label="true: Beta(2, 2)")
    left.set(xlabel="edge probability p", ylabel="density, scaled to a mean of 1")
    figure.colorbar(dots, label="nodes")
    for name, error in errors.items():
        right.loglog(SIZES, error, "o-", label=f"{name}: N^{rates[name]:.2f}")
    right.set(xlabel="training graphs N", ylabel="mean squared error")
    left.legend(), right.legend()
    figure.savefig(out / "density.png", dpi=90)


def maps(out: Path, mutag: Graphs) -> None:
    detector = LGKDE().fit(split(mutag).normal)
    model = detector.learned_.model
    embedded = model.assess(detector.conform(mutag)).seen.embedding
    squared = {"lgkde": model.distance.squared(embedded, embedded).numpy()}
    squared |= {f"{name} kernel": 2 - 2 * kernel().fit_transform(to_grakel(mutag)) for name, kernel in KERNELS.items()}
    figure = Figure((10, 3.4), layout="constrained")
    for axes, (name, distances) in zip(figure.subplots(1, 3), squared.items(), strict=True):
        points = TSNE(metric="precomputed", init="random", random_state=0).fit_transform(np.sqrt(distances.clip(min=0)))
        for label, meaning in (("1", "normal"), ("-1", "abnormal")):
            axes.scatter(*points[mutag.classes == label].T, 12, label=meaning)
        axes.set(title=name, xticks=[], yticks=[])
    axes.legend()
    figure.savefig(out / "tsne.png", dpi=90)


def spectra(out: Path, mutag: Graphs) -> None:
    graphs = [nx.Graph(mutag[position].edge_index.T.tolist()) for position in range(len(mutag))]
    figure, layout = Figure((12, 2.6), layout="constrained"), nx.kamada_kawai_layout(graphs[0])
    panels = figure.subplots(1, 5)
    nx.draw(graphs[0], layout, panels[0], node_size=20)
    panels[0].set_title("a MUTAG graph")
    for column, (title, adding) in enumerate({"damped high values": False, "lifted low values": True}.items(), 1):
        before = [torch.tensor(nx.to_numpy_array(graph)) for graph in graphs]
        after = [reshape_spectrum(matrix[None], torch.tensor([adding]))[0].fill_diagonal_(False) for matrix in before]
        nx.draw(nx.from_numpy_array(after[0].numpy(), nodelist=list(graphs[0])), layout, panels[column], node_size=20)
        panels[column].set_title(title)
        panels[column + 2].hist(
            [float((new != old).sum() / old.sum()) for new, old in zip(after, before, strict=True)], 20
        )
        panels[column + 2].set(title=title, xlabel="changed edges / edges", ylabel="graphs")
    figure.savefig(out / "spectral.png", dpi=90)


def robustness(graphs: Graphs) -> None:
    parts = split(graphs)
    detector = LGKDE().fit(parts.normal)
    normal, rows = parts.test[~parts.abnormal], []
    before = detector.score(normal).set_index("graph_id")[["anomaly_score", "log_density"]]
    for kind in ("relabel", "move_edge"):
        edited, changes = normal, []
        for count in range(1, EDITS[-1] + 1):
            edited = plant(edited, kind, count)
            if count in EDITS:
                changes.append((detector.score(edited).set_index("graph_id")[before.columns] - before).mean())
        rows += [[kind, column, *(f"{change[column]:+.2f}" for change in changes)] for column in before]
    print_table("Mean change on NCI1 by the number of edits", ["Edit", "Column", *map(str, EDITS)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with tu/MUTAG.zip and tu/NCI1.zip")
    parser.add_argument("--out", type=Path, default=Path("docs"))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    density_recovery(args.out, args.seeds)
    maps(args.out, load(args.data, "MUTAG"))
    spectra(args.out, load(args.data, "MUTAG"))
    robustness(load(args.data, "NCI1"))


if __name__ == "__main__":
    main()
