"""The sets whose anomalies are real: faults, attacks, fraud, toxicity, or graphs from another source."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from lgkde import Graphs, read_graphs

# name -> its family, and the simple rule that did best on it
SETS = {
    "trainticket": ("traces", "root duration"),
    "boutique": ("traces", "excess own time"),
    "bgl": ("logs", "unseen events"),
    "adfa_ld": ("logs", "unseen 5-grams"),
    "bpic12": ("logs", "unseen 3-grams"),
    "flow_somospie": ("workflows", "neighbours on all values"),
    "flow_eht_imaging": ("workflows", "total runtime"),
    "flow_pycbc_inference": ("workflows", "total runtime"),
    "eth_phishing": ("payments", "neighbours on totals"),
    "tox21_hse_smiles": ("toxicity", "neighbours on element counts"),
    "tox21_mmp_smiles": ("toxicity", "larger is abnormal"),
    "ood_aids_dhfr": ("other source", "neighbours on degree counts"),
    "ood_bzr_cox2": ("other source", "neighbours on degree counts"),
    "ood_bbbp_bace": ("other source", "Tanimoto neighbours"),
    "ood_clintox_lipo": ("other source", "Tanimoto neighbours"),
    "ood_tox21_sider": ("other source", "larger is abnormal"),
    "hdfs": ("logs", "unseen 3-grams"),
}
SIXTEEN = [name for name in SETS if name != "hdfs"]


@dataclass(frozen=True)
class RealSet:
    """Sound training and test graphs. `labels` has a row for each test graph; `paths` holds the two files."""

    train: Graphs
    test: Graphs
    labels: pd.DataFrame
    paths: tuple[Path, Path]

    @property
    def abnormal(self) -> np.ndarray:
        return (self.labels["label"] != "normal").to_numpy()


@lru_cache(maxsize=1)
def load_real(data: Path, name: str) -> RealSet:
    """Read a set, less its bystanders: traces from the time of a fault that never touch the faulty service."""
    folder = data / name if name == "hdfs" else data / "real" / name
    files = [path for path in sorted(folder.iterdir()) if not path.name.endswith(("_labels.csv", "_kinds.csv"))]
    test_path, train_path = files
    options = {"directed": True} if name.startswith(("flow_", "eth_")) else {}
    train, test = read_graphs(train_path, **options), read_graphs(test_path, **options)
    labels = pd.read_csv(folder / "test_labels.csv", dtype=str).set_index("graph_id").loc[test.ids]
    kept = test.sound & (labels["label"] != "bystander").to_numpy()
    return RealSet(train[train.sound], test[kept], labels[kept], (train_path, test_path))
