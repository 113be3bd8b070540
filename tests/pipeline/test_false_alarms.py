"""The flow splits awkward training data as `fit` does, so its false-alarm rate holds too."""

import pandas as pd
import pytest

from benchmarks.awkward import awkward
from lgkde import LGKDE
from lgkde.cli import main
from lgkde.stats.drift import chance_of_flags
from lgkde_flows.tools import registry
from lgkde_flows.workspace import Workspace


@pytest.mark.parametrize(("source", "count"), [("copied traces", 100), ("long tail", 700)])
def test_the_champion_flags_about_gamma_and_is_the_model_that_fit_gives(prefect_api, tmp_path, source, count):
    train, fresh = awkward(source, 0, count, 400)
    train.to_csv(tmp_path / "train.csv", index=False)
    root = Workspace.create(tmp_path / "workspace").root
    assert main(["run", str(tmp_path / "train.csv"), "--set", "epochs=1", "--workspace", str(root)]) == 0
    champion = LGKDE.load(registry.model_file(root, "champion"))
    flags = champion.predict(fresh).sum()
    assert flags and chance_of_flags(flags, 400, 0.05, len(champion.calibration_.scores)) > 0.005

    roles = pd.read_parquet(root / "stages/roles.parquet")
    alone = LGKDE(epochs=1).fit(
        train[train.iloc[:, 0].isin(roles["graph_id"][roles["role"].isin(["fit", "calibrate"])])]
    )
    assert alone.threshold_ == pytest.approx(champion.threshold_, rel=1e-3)
