"""Making a workspace, its settings, and its expectations."""

import sqlite3
from pathlib import Path

import pandas as pd
import pytest

from lgkde import InputError, read_graphs
from lgkde.cli import main
from lgkde.data.schema import Schema
from lgkde_flows.workspace.layout import TEMPLATES, Workspace
from lgkde_flows.workspace.params import read_params, resolve
from tests.pipeline.support import edit_params, finish, start, write_graphs


def test_the_templates_hold_the_defaults_and_the_checkout_s_stages():
    written, defaults = resolve(read_params(TEMPLATES / "params.yaml")), resolve({})
    assert written.detector == defaults.detector and defaults.model_dump().items() <= written.model_dump().items()
    assert (TEMPLATES / "dvc.yaml").read_text() == (Path(__file__).parents[2] / "dvc.yaml").read_text()


def test_init_overwrites_nothing(tmp_path):
    assert main(["init", str(tmp_path / "ours")]) == 0
    edit_params(tmp_path / "ours", seed=3)
    assert Workspace.create(tmp_path / "ours").params.detector.seed == 3
    (tmp_path / "params.yaml").write_text("theirs: 1")
    assert main(["init", str(tmp_path)]) == 2 and not (tmp_path / "dvc.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["drops"], "no champion yet"),
        (["rollback"], "no champion yet"),
        (["run", "missing.csv"], "no such file"),
        (["run", "."], "holds the workspace itself"),
        (["lineage", "params.yaml"], "not `champion`, a version number, or a scores file"),
        (["status", "--set", "gama_th=0.1"], "did you mean gamma_th"),
        (["status", "--set", "drops.settle=1"], "drops.settle"),
        (["status", "--set", "drops.settle_seconds=-1"], "drops.settle_seconds"),
        (["status", "--set", "read.graph=x"], "graph_column"),
        (["status", "--workspace", "data"], "is not a workspace"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(Workspace.create(tmp_path).root)
    edit_params(tmp_path, drops={"settle_seconds": 0})
    write_graphs(tmp_path / "data/drops/early.csv", 1)
    assert main(arguments) == 2 and message in capsys.readouterr().err
    assert (tmp_path / "data/drops/early.csv").exists()


def test_a_workspace_of_a_later_format_is_refused(tmp_path):
    sqlite3.connect(Workspace.create(tmp_path).ledger.path).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(InputError, match="format 99"):
        Workspace(tmp_path)


def test_expectations_keep_unusual_apart_from_malformed():
    from lgkde_flows.tools.expectations import DropValidator

    def graphs(*rows):
        return read_graphs(
            pd.DataFrame(rows, columns=["graph_id", "source", "target", "latency"]), names_as_labels=True
        )

    usual = [(f"g{n}", "web", "db", 1 + n % 7 / 4) for n in range(30)]
    schema = Schema.infer(graphs(*usual))
    odd = [("new", "web", "mail", 2), ("slow", "web", "db", 90), ("nan", "web", "other", float("nan"))]
    conformed = schema.conform(graphs(usual[0], *odd))
    findings = [(found["kind"], found["graphs"], found["values"]) for found in DropValidator(schema).check(conformed)]
    assert findings == [
        ("malformed", ["nan"], [conformed.reasons[3]]),
        ("unusual", ["new"], ["mail"]),
        ("unusual", ["slow"], ["90"]),
    ]
    assert conformed.sound.tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("torn", "allowed", "passed"), [(0, 0, True), (7, 0.07, True), (8, 0.075, False), (1, 0, False)]
)
def test_the_checkpoint_stops_training_only_beyond_the_allowed_share(torn, allowed, passed):
    from lgkde_flows.tools.expectations import check_training_data

    rows = [(f"g{n}", "a", None if n < torn else "b") for n in range(100)]
    graphs = read_graphs(pd.DataFrame(rows, columns=["graph_id", "source", "target"]))
    graphs.ids[-1] = graphs.ids[-2]  # worth a warning, and no more
    verdict = check_training_data(Schema.infer(graphs).conform(graphs), allowed)
    found = {finding["rule"]: finding["rows"] for finding in verdict.findings}
    assert verdict.passed == passed
    assert found == {"graph ids are distinct": 2} | ({"each graph is well formed": torn} if torn else {})
    assert len(verdict.suite["expectations"]) == 2  # no rule beyond the two that this test has seen fail


def test_a_missing_pipeline_extra_is_named_and_spares_the_other_commands(tmp_path):
    absent = "import sys; sys.modules.update(dict.fromkeys('filelock pydantic prefect mlflow dvc httpx torch'.split()))"
    assert "deploy" in finish(start(tmp_path, "--help", before=absent)).stdout
    refused = finish(start(tmp_path, "status", before=absent))
    assert refused.returncode == 2 and "needs the 'pipeline' extra" in refused.stderr
