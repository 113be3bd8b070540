"""What released versions stored still opens, and scores as it did.

Each format's folder was made once, from generated data, by the release that wrote that format, and is never remade.
A model stands beside some data and the scores that it gave them. A workspace has trained one version and scored
today.csv.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from lgkde import LGKDE
from lgkde.scores import read_scores

HERE = Path(__file__).parent
MODELS, WORKSPACES = (
    pytest.mark.parametrize(
        "folder", sorted(path.parent for path in HERE.rglob(name)), ids=lambda path: str(path.relative_to(HERE))
    )
    for name in ("model.lgkde", "workspace.tar.xz")
)
COLUMNS = ["graph_id", "anomaly_score", "log_density", "p_value", "is_anomaly", "unseen_labels", "status"]


def assert_same(scores, stored):
    pd.testing.assert_frame_equal(scores[COLUMNS], read_scores(stored)[COLUMNS], rtol=1e-3, atol=1e-3)


@MODELS
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_stored_model(folder, saved_again, tmp_path):
    detector = LGKDE.load(folder / "model.lgkde")
    if saved_again:
        detector.save(tmp_path / "again.lgkde")
        detector = LGKDE.load(tmp_path / "again.lgkde")
    scores = detector.score(*folder.glob("today.*"), explain=True)
    assert_same(scores, folder / "scores.csv")
    assert (scores.explanation != "").tolist() == scores.is_anomaly.fillna(False).tolist()


@WORKSPACES
def test_a_stored_workspace(folder, tmp_path):
    shutil.unpack_archive(folder / "workspace.tar.xz", tmp_path, filter="data")
    (stored,) = tmp_path.glob("data/scores/*.csv")
    own_servers = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "MLFLOW_"))}

    def lgkde(*arguments):
        command = [Path(sys.executable).with_name("lgkde"), *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=own_servers, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "today.csv" in json.dumps(json.loads(lgkde("lineage", stored, "--json")))
    shutil.copy(folder / "today.csv", tmp_path / "data/drops/again.csv")
    lgkde("drops", "--set", "drops.settle_seconds=0")
    assert_same(read_scores(*tmp_path.glob("data/scores/again*.csv")), stored)
