"""What a user would assemble today: a GraKeL graph kernel with a scikit-learn outlier detector."""

import numpy as np
from grakel.kernels import Propagation, WeisfeilerLehman
from sklearn.ensemble import IsolationForest
from sklearn.svm import OneClassSVM

from lgkde import Graphs

KERNELS = {
    "WL": lambda: WeisfeilerLehman(n_iter=3, normalize=True),
    "Propagation": lambda: Propagation(normalize=True, random_state=0),
}


def to_grakel(graphs: Graphs) -> list[list[dict]]:
    """Return GraKeL's in-memory form: neighbour lists, and node labels or else degrees."""
    converted = []
    for position, size in enumerate(graphs.node_counts.tolist()):
        neighbours: dict[int, list[int]] = {node: [] for node in range(size)}
        for source, target in graphs.edge_index[:, slice(*graphs.edge_offsets[position : position + 2])].T.tolist():
            neighbours[source].append(target)  # TU sets list each edge both ways
        labels = [len(others) for others in neighbours.values()]
        if "label" in graphs.nodes:
            labels = graphs.nodes["label"].array.codes[slice(*graphs.node_offsets[position : position + 2])].tolist()
        converted.append([neighbours, dict(enumerate(labels))])
    return converted


def kernel_scores(kernel_name: str, train: Graphs, test: Graphs) -> dict[str, np.ndarray]:
    """Return each detector's anomaly scores on one kernel."""
    kernel = KERNELS[kernel_name]()
    within = np.nan_to_num(kernel.fit_transform(to_grakel(train)))
    across = np.nan_to_num(kernel.transform(to_grakel(test)))
    return {
        "isolation forest": -IsolationForest(random_state=0).fit(within).score_samples(across),
        "one-class SVM": -OneClassSVM(kernel="precomputed", nu=0.1).fit(within).decision_function(across),
        "nearest neighbour": -across.max(1),
    }


def size_scores(train: Graphs, test: Graphs) -> np.ndarray:
    """Return the mean distance to the five nearest training graphs in log node and edge counts."""
    known, new = (np.log1p(np.c_[graphs.node_counts, graphs.edge_counts]) for graphs in (train, test))
    return np.sort(np.linalg.norm(new[:, None] - known, axis=2), 1)[:, :5].mean(1)
