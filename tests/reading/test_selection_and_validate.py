import subprocess
import sys

import pandas as pd
import pytest

from lgkde import InputError, read_graphs
from lgkde.cli import main
from lgkde.data.selection import is_normal, normal_graphs, sound_graphs
from tests.reading.samples import write

TABLE = {"graph_id": list("abcd"), "source": 1, "target": [2, 2, 2, None], "class": [1.0, -1.0, 1.0, 1.0]}


def test_normal_classes_are_chosen_and_never_guessed():
    graphs = read_graphs(pd.DataFrame(TABLE))
    assert normal_graphs(graphs, ["1.0"], False).ids.tolist() == ["a", "c", "d"]
    assert len(normal_graphs(graphs, [], True)) == 4
    assert len(normal_graphs(graphs[[0, 2]], [], False)) == 2
    with pytest.raises(InputError, match=r"several classes: 1 \(3\), -1 \(1\).*--normal-label"):
        normal_graphs(graphs, [], False)
    with pytest.raises(InputError, match="no graph has the class 0"):
        normal_graphs(graphs, ["1", "0"], False)
    assert is_normal(["1", "10", "Normal", ""], [1.0, "normal"]).tolist() == [True, False, True, False]


def test_too_many_rejected_graphs_stop_training():
    graphs = read_graphs(pd.DataFrame(TABLE))
    assert sound_graphs(graphs, 0.25).ids.tolist() == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"1 of 4 graphs were rejected: an edge has no target \(graph d\)"):
        sound_graphs(graphs, 0.2)


def test_validate_reports_contents_and_faults(tmp_path, capsys):
    path = write(tmp_path / "e.csv", "day,source,target,size,timestamp\nmon,a,b,1,5\ntue,a,b,nan,6\nwed,b,c,3,7\n")
    assert main(["validate", str(path), "--graph-column", "day", "--directed"]) == 0
    report = capsys.readouterr().out
    for line in (
        "Graphs: 3 (2 sound, 1 rejected)",
        "Edges: directed",
        "size (1 to 3)",
        "Ignored timestamp",
        "graph tue",
    ):
        assert line in report
    assert main(["validate", str(path)]) == 2
    assert "--graph-column" in capsys.readouterr().err


def test_validate_loads_no_heavy_library(tmp_path):
    path = write(tmp_path / "e.csv", "graph_id,source,target\ng,a,b\n")
    code = (
        "import sys; from lgkde.cli import main; assert 'pandas' not in sys.modules; "
        "assert main(['validate', sys.argv[1]]) == 0; "
        "assert not {'torch', 'prefect', 'networkx', 'rdkit'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 0
