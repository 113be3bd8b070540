import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load, save_file

from benchmarks.awkward import traces
from lgkde import LGKDE, InputError
from lgkde.cli import main
from lgkde.model.piece import Piece
from lgkde.scores import read_scores, write_scores
from tests.detector.samples import molecules, rings


def write_graphs(path, graphs, classes=None):
    for number, graph in enumerate(graphs):
        graph.graph.update({"id": f"g{number}"} | ({"label": classes[number]} if classes else {}))
    path.write_text("\n".join(json.dumps(nx.node_link_data(graph)) for graph in graphs))
    return str(path)


def rewrite(path, change):
    with safe_open(path, "pt") as file:
        header = file.metadata()
    facts, tensors = json.loads(header["lgkde"]), load(path.read_bytes())
    change(facts, tensors)
    save_file(tensors, path, header | {"lgkde": json.dumps(facts)})


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_scores_survive_saving(tmp_path, preset):
    detector = LGKDE(preset=preset, epochs=1).fit(molecules(50), anomalies=molecules(2, seed=7))
    detector.save(tmp_path / "model")
    loaded, fresh = LGKDE.load(tmp_path / "model"), molecules(20, seed=1)
    pd.testing.assert_frame_equal(loaded.score(fresh), detector.score(fresh), check_exact=True)
    assert (loaded.get_params(), loaded.summary()) == (detector.get_params(), detector.summary())


def test_a_new_process_scores_alike_and_loads_no_pipeline_tool(tmp_path, on_molecules):
    on_molecules.save(tmp_path / "model")
    data = write_graphs(tmp_path / "new.jsonl", molecules(20, seed=1))
    program = "import sys; from lgkde.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", program, "score", "model", data, "--out", "scores.csv"]
    modules = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.split()
    assert not {"prefect", "mlflow", "dvc", "great_expectations", "pydantic", "torch_geometric"} & set(modules)
    expected = on_molecules.score(data)
    pd.testing.assert_frame_equal(read_scores(tmp_path / "scores.csv")[expected.columns], expected)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: save_file({"x": torch.ones(1)}, path), "not an lgkde model"),
        (lambda path: rewrite(path, lambda facts, _: facts.update(format=99)), "format 99, from a later release"),
        (lambda path: rewrite(path, lambda _, tensors: tensors["calibration/scores"].zero_()), "damaged.*checksum"),
        (lambda path: path.unlink(), "no such model"),
    ],
)
def test_a_bad_model_file_is_named_with_its_cause(tmp_path, on_rings, damage, message):
    on_rings.save(tmp_path / "bad.lgkde")
    damage(tmp_path / "bad.lgkde")
    with pytest.raises(InputError, match=f"bad.lgkde.*{message}"):
        LGKDE.load(tmp_path / "bad.lgkde")


def test_a_stored_model_ignores_every_default_of_a_later_release(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    detector, fresh = (
        LGKDE(epochs=1, node_weight=1).fit(traces(rng, 60), anomalies=traces(rng, 2, 3)),
        traces(rng, 20, 2),
    )
    detector.save(tmp_path / "model")
    expected = detector.score(fresh)
    for kind in {type(piece) for piece in detector.learned_.model.modules() if isinstance(piece, Piece)}:
        for name in kind.defaults():
            monkeypatch.setattr(kind, name, None)
    scores = LGKDE.load(tmp_path / "model").learned_.model.score(detector.conform(fresh))
    assert scores.tolist() == expected[["anomaly_score", "log_density"]].to_numpy().T.tolist()


def test_a_release_that_would_score_a_model_differently_refuses_it(tmp_path, on_molecules, monkeypatch):
    on_molecules.save(tmp_path / "model")
    monkeypatch.setattr("lgkde.model.ops.batch.scramble", lambda keys: keys * 7)
    with pytest.raises(InputError, match="no longer gives the scores"):
        LGKDE.load(tmp_path / "model")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_ids_come_back_exactly_and_stay_text_in_a_spreadsheet(tmp_path, on_rings, suffix):
    ids = ["007", "NA", "1e3", "-5", "=1+1", "'=1+1", "@x", " +cmd", "\tx", 'a,"b"\nc', "'plain"]
    scores = on_rings.score([*rings(len(ids) - 1), nx.Graph()]).assign(graph_id=ids)
    write_scores([scores[:4], scores[4:]], tmp_path / f"scores.{suffix}")
    pd.testing.assert_frame_equal(read_scores(tmp_path / f"scores.{suffix}"), scores, check_exact=True)
    if suffix == "csv":
        cells = pd.read_csv(tmp_path / "scores.csv", dtype=str, keep_default_na=False).graph_id.tolist()
        assert cells[:9] == ["007", "NA", "1e3", "-5", "'=1+1", "''=1+1", "'@x", "' +cmd", "'\tx"]


def test_train_score_and_evaluate(tmp_path, capsys):
    graphs = rings(60) + [nx.complete_graph(9) for _ in range(10)]
    data, model = write_graphs(tmp_path / "all.jsonl", graphs, [1] * 60 + [-1] * 10), str(tmp_path / "model")
    assert main(["train", data, "--out", model]) == 2
    assert "--normal-label" in capsys.readouterr().err
    assert main(["train", data, "--out", model, "--normal-label", "1", "--set", "epochs=1"]) == 0
    assert "95% interval" in capsys.readouterr().out

    assert main(["score", model, data, "--out", str(tmp_path / "scores.parquet")]) == 0
    assert read_scores(tmp_path / "scores.parquet").is_anomaly[60:].all()
    assert main(["evaluate", model, data, "--normal-label", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"auroc": 1, "recall": 1, "normal": 60}.items()

    (tmp_path / "labels.csv").write_text("graph_id,label\n" + "".join(f"g{number},ok\n" for number in range(70)))
    assert main(["evaluate", model, data, "--normal-label", "ok", "--labels", str(tmp_path / "labels.csv")]) == 0
    assert "AUROC: undefined" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train data.csv --out m --set epochs", "KEY=VALUE"),
        ("train absent.csv --out m", "absent.csv"),
        ("train data.csv --out data.csv", "would overwrite"),
        ("score m data.csv --out data.csv", "would overwrite"),
        ("score m data.csv --out scores.xlsx", ".csv or .parquet"),
        ("score data.csv data.csv --out scores.csv", "not an lgkde model"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("graph_id,source,target\ng,1,2\n")
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]
