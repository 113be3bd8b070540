import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest

from lgkde import InputError, read_graphs
from tests.reading.samples import conformed, contents, write

SET = {
    "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "-1\n1\n",
    "node_labels": "3\n7\n7\n7\n3\n",
    "node_attributes": "0.5, 1\n1.5, 2\n2.5, 3\n3.5, 4\n4.5, 5\n",
    "edge_labels": "0\n0\n1\n1\n0\n0\n",
}
SHARED = Path(__file__).parents[3] / "shared" / "data" / "tu"


def tu_set(folder, edit=str, **changes):
    for part, text in (SET | changes).items():
        if text is not None:
            write(folder / f"S_{part}.txt", edit(text))
    return folder


def test_every_file_is_read(tmp_path):
    first, second = contents(read_graphs(tu_set(tmp_path)))
    assert first == (
        "1",
        "-1",
        "",
        [
            ("1", {"label": "3", "attribute_1": 0.5, "attribute_2": 1}),
            ("2", {"label": "7", "attribute_1": 1.5, "attribute_2": 2}),
        ],
        [("1", "2", {"label": "0"}), ("2", "1", {"label": "0"})],
    )
    assert second[:2] == ("2", "1")
    assert [edge[:2] for edge in second[4]] == [("3", "4"), ("4", "3"), ("4", "5"), ("5", "4")]


@pytest.mark.parametrize(
    "edit",
    [
        str.rstrip,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text + "\n \n",
        lambda text: "\ufeff" + text,
        lambda text: text.replace(", ", ","),
    ],
)
def test_line_ends_and_spacing_do_not_matter(tmp_path, edit):
    assert contents(read_graphs(tu_set(tmp_path / "a", edit))) == contents(read_graphs(tu_set(tmp_path / "b")))


@pytest.mark.parametrize(("edges", "counts"), [("1, 2\n", [1, 0]), ("", [0, 0])])
def test_graphs_without_edges_are_kept(tmp_path, edges, counts):
    graphs = conformed(tu_set(tmp_path, A=edges, edge_labels=None))
    assert (graphs.edge_counts.tolist(), graphs.node_counts.tolist(), graphs.sound.all()) == (counts, [2, 3], True)


def test_nodes_need_not_be_sorted_by_graph(tmp_path):
    graphs = read_graphs(tu_set(tmp_path, graph_indicator="2\n1\n2\n1\n2\n", A="1, 5\n4, 2\n", edge_labels="8\n9\n"))
    assert [graph[4] for graph in contents(graphs)] == [[("4", "2", {"label": "9"})], [("1", "5", {"label": "8"})]]


def test_a_graph_without_nodes_keeps_its_row(tmp_path):
    graphs = read_graphs(tu_set(tmp_path, graph_indicator="1\n1\n3\n3\n3\n", graph_labels="0\n1\n2\n"))
    assert graphs.reasons.tolist() == ["", "it has no nodes", ""]
    assert graphs.classes.tolist() == ["0", "1", "2"]


def test_several_label_columns_are_several_categories(tmp_path):
    graphs = conformed(tu_set(tmp_path, node_labels="0, 5\n1, 5\n0, 6\n1, 6\n0, 5\n"))
    assert graphs.nodes["label_2"].tolist() == ["5", "5", "6", "6", "5"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "1, 2\n\n2, 3\n", "edge_labels": None}, r"S_A.txt, line 3: the edge 2, 3 joins two graphs, 1 and 2"),
        ({"A": "1, 2\n2, 9\n"}, r"S_A.txt, line 2: there is no node 9"),
        ({"A": "0, 1\n"}, r"S_A.txt, line 1: there is no node 0"),
        ({"A": "1, 2\n2, 1\n3\n"}, r"S_A.txt, line 3: expected 2 whole numbers, got '3'"),
        ({"node_attributes": "1\n2\nx\n4\n5\n"}, r"S_node_attributes.txt, line 3: expected 1 number"),
        ({"node_labels": "1\n2\n"}, r"S_node_labels.txt ends after line 2"),
        ({"edge_labels": "0\n" * 7}, r"S_edge_labels.txt, line 7: it has more lines"),
        ({"graph_labels": "1\n"}, r"S_graph_labels.txt has 1 lines.* 2 graphs"),
        ({"A": None}, r"S_A.txt is missing"),
        ({"graph_indicator": None}, r"S_graph_indicator.txt is missing"),
    ],
)
def test_a_broken_set_is_refused_with_file_and_line(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_graphs(tu_set(tmp_path, **changes))


def test_a_named_set_is_downloaded_once(tmp_path, monkeypatch):
    served = tu_set(tmp_path / "served")
    with zipfile.ZipFile(served / "S.zip", "w", zipfile.ZIP_LZMA) as archive:
        for path in served.glob("*.txt"):
            archive.write(path, f"S/{path.name}")
    write(served / "PAGE.zip", "<html>not found</html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("LGKDE_TU_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LGKDE_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            first = contents(read_graphs("tu:S"))
            (served / "S.zip").unlink()
            assert contents(read_graphs("tu:S")) == first == contents(read_graphs(tu_set(tmp_path / "plain")))
            for name, message in (("NONE", "404"), ("PAGE", "whole zip"), ("../S", "not the name")):
                with pytest.raises(InputError, match=message):
                    read_graphs(f"tu:{name}")
        finally:
            server.shutdown()
    assert [path.name for path in (tmp_path / "cache" / "tu").iterdir()] == ["S.zip"]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the TU sets are not here")
@pytest.mark.parametrize(
    ("name", "count"),
    [("AIDS", 2000), ("Cuneiform", 267), ("ENZYMES", 600), ("IMDB-BINARY", 1000), ("MUTAG", 188), ("NCI1", 4110)],
)
def test_real_sets_have_a_node_and_an_edge_for_each_line(name, count):
    graphs = conformed(SHARED / f"{name}.zip")
    with zipfile.ZipFile(SHARED / f"{name}.zip") as archive:
        lines = [len(archive.read(f"{name}/{name}_{part}.txt").splitlines()) for part in ("graph_indicator", "A")]
    assert [graphs.sound.sum(), len(graphs.nodes), len(graphs.edges)] == [count, *lines]
