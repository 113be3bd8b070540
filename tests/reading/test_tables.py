import json

import pandas as pd
import pytest

from lgkde import InputError, read_graphs
from lgkde.readers import limits, read_labels
from lgkde.readers.sources import files
from tests.reading.samples import conformed, contents, write

CLEAN = "graph_id,source,target,weight,label\ng1,a,b,1.5,call\ng2,a,c,2,send\ng1,b,c,1200.25,call\n"
EXPECTED = [
    (
        "g1",
        None,
        "",
        [("a", {}), ("b", {}), ("c", {})],
        [("a", "b", {"weight": 1.5, "label": "call"}), ("b", "c", {"weight": 1200.25, "label": "call"})],
    ),
    ("g2", None, "", [("a", {}), ("c", {})], [("a", "c", {"weight": 2, "label": "send"})]),
]
SEMICOLONS = CLEAN.replace(",", ";")
AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "currency": CLEAN.replace("1200.25", "$1 200.25").replace(",2,", ",2 €,"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "header case": CLEAN.replace("graph_id,source,target,weight", " Graph ID ,SOURCE,Target, Weight"),
    "spaces after commas": CLEAN.replace(",", ", ").replace("call", '"call"'),
    "empty rows": "\n" + CLEAN.replace("\ng2", "\n\n,,,,\n  \ng2") + ",,,,\n\n",
    "title": "Calls, by day\n\n" + CLEAN,
    "padded title": "Calls;;;;\n;;;;\n" + SEMICOLONS,
    "comments": "# exported\n" + CLEAN + "# end\n",
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "trailing separators": CLEAN.replace("call\n", "call,\n"),
    "joined files": CLEAN.replace("g2", CLEAN.split()[0] + "\ng2"),
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, text):
    assert contents(read_graphs(write(tmp_path / "edges.csv", text))) == EXPECTED


def test_parquet_data_frames_and_json_rows_give_the_same(tmp_path):
    frame = pd.read_csv(write(tmp_path / "e.csv", CLEAN))
    frame.astype({"graph_id": "category"}).to_parquet(tmp_path / "e.parquet")
    rows = write(tmp_path / "e.json", json.dumps(frame.to_dict("records")))
    for source in (frame, frame.set_index("graph_id"), tmp_path / "e.parquet", rows):
        assert contents(read_graphs(source)) == EXPECTED


def test_ids_keep_their_spelling(tmp_path):
    ids = ["007", "7", "NA", "null", "1e3", "7.0", "=1+1", "<b>x</b>", "#1", "é"]
    path = write(tmp_path / "e.csv", "graph_id,source,target\n" + "".join(f"{name},1,2\n" for name in ids))
    assert read_graphs(path).ids.tolist() == ids


def test_a_quoted_line_break_may_cross_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 16)
    path = write(tmp_path / "e.csv", "graph_id,source,target,note\n" + 'g,a,b,"one\ntwo\nthree, four"\n' * 5)
    assert read_graphs(path).edges["note"].tolist() == ["one\ntwo\nthree, four"] * 5


@pytest.mark.parametrize(
    ("text", "decimal", "weights"),
    [
        ('graph_id,source,target,weight\ng,a,b,"1,234"\ng,b,c,850\n', ".", [1234, 850]),
        ("graph_id\tsource\ttarget\tweight\ng\ta\tb\t1,234\ng\tb\tc\t850\n", ",", [1.234, 850]),
        ("graph_id;source;target;weight\ng;a;b;1.234\ng;b;c;850\n", ",", [1234, 850]),
    ],
)
def test_an_ambiguous_mark_is_not_guessed(tmp_path, text, decimal, weights):
    path = write(tmp_path / "e.csv", text)
    with pytest.raises(InputError, match=r"column weight: the mark in 1.234 .* --decimal"):
        read_graphs(path)
    assert read_graphs(path, decimal=decimal).edges["weight"].tolist() == weights


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\ng3,a\n", r"e.csv, line 6: the header has 5 cells, but this row has 2"),
        ("Title\n" + CLEAN + "\n,a,b,1,call\n", r"e.csv, line 7: the row has no graph_id"),
        (CLEAN + 'g3,a,b,1,"call\ng4,a,b,1,call\n', r"e.csv, line 5: a quoted cell is not closed"),
        (CLEAN.replace("send", "é").encode("cp1252"), r"e.csv, line 3: this is not utf-8 text.*--encoding"),
        (CLEAN.replace("weight", "Source"), r"e.csv, line 1: 2 columns are named source"),
        (CLEAN.replace("graph_id", "batch"), r"has no graph_id column .*batch.* --graph-column"),
        (CLEAN.replace("target", "callee"), r"has no target column .*callee.* --target-column"),
        ("x,y\n1,2\n", r"its columns are x, y"),
    ],
)
def test_a_broken_table_is_refused_with_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_graphs(write(tmp_path / "e.csv", text))


@pytest.mark.parametrize("block", [1, 25, 60, 10**6])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b",a,b,x", "the row has no graph_id"),
        (b"g,a", "the header has 4 cells"),
        (b'g,a,b,"open', "a quoted cell is not closed"),
    ],
)
def test_lines_are_counted_through_quoted_breaks_and_blocks(tmp_path, monkeypatch, block, row, cause):
    monkeypatch.setattr(files, "BLOCK", block)
    text = b"Title\ngraph_id,source,target,note\n" + b'g,a,b,"one\n\ntwo"\n\ng,b,c,x\n' * 4 + row + b"\ng,c,d,x\n"
    with pytest.raises(InputError, match=f"e.csv, line 23: {cause}"):
        read_graphs(write(tmp_path / "e.csv", text))


def test_a_quote_inside_a_cell_is_text_in_any_size_of_block(tmp_path, monkeypatch):
    path = write(tmp_path / "e.csv", "graph_id,source,target,note\n" + 'g,a,b,5" pipe\ng,b,c,"x, y"\n' * 3)
    for block in (1, 20, 10**6):
        monkeypatch.setattr(files, "BLOCK", block)
        assert read_graphs(path).edges["note"].tolist() == ['5" pipe', "x, y"] * 3


def test_a_row_that_goes_on_over_many_lines_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 1)
    monkeypatch.setattr(limits, "LINE", 100)
    path = write(tmp_path / "e.csv", CLEAN + '"x\n",' * 100)
    with pytest.raises(InputError, match="past the limit of 100 characters in a row"):
        read_graphs(path)


def test_a_bad_byte_far_into_a_file_is_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 30_000)
    text = ("graph_id,source,target\n" + "g,é,b\n" * 20_000).encode() + b"g,\xe9,b\n"
    with pytest.raises(InputError, match=r"e.csv, line 20002: this is not utf-8 text"):
        read_graphs(write(tmp_path / "e.csv", text))


def test_broken_utf_16_is_placed(tmp_path):
    path = write(tmp_path / "e.csv", (CLEAN + "\ud800x").encode("utf-16", "surrogatepass"))
    with pytest.raises(InputError, match=r"e.csv, line 5: this is not utf-16 text"):
        read_graphs(path, encoding="utf-16")


@pytest.mark.parametrize("encoding", ["UTF8", "utf-8-sig", "utf-16-le"])
def test_a_byte_order_mark_is_passed_over_in_a_named_encoding(tmp_path, encoding):
    path = write(tmp_path / "e.csv", ("\ufeff" + AS_SAVED["quoted"]).encode(encoding.removesuffix("-sig")))
    assert contents(read_graphs(path, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_can_be_named(tmp_path, encoding):
    path = write(tmp_path / "e.csv", CLEAN.replace("send", "é").encode(encoding))
    assert read_graphs(path, encoding=encoding).edges["label"].tolist() == ["call", "call", "é"]


def test_options_name_the_columns(tmp_path):
    path = write(tmp_path / "e.csv", "Day,Payer,Payee,Sum,Kind,Verdict\nmon,a,b,5,1,ok\ntue,b,a,7,2,bad\n")
    options = {"graph_column": "Day", "source_column": "payer", "target_column": "Payee", "class_column": "Verdict"}
    graphs = conformed(path, **options, weight_column="Sum", edge_label_column="Kind", directed=True)
    assert contents(graphs)[1] == ("tue", "bad", "", [("b", {}), ("a", {})], [("b", "a", {"label": "2", "weight": 7})])
    assert graphs.directed


@pytest.mark.parametrize("options", [{"graph_colum": "x"}, {"directed": "no"}, {"decimal": ";"}, {"encoding": "x"}])
def test_a_wrong_option_is_refused(tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read_graphs(write(tmp_path / "e.csv", CLEAN), **options)


def test_a_folder_joins_graphs_nodes_and_edges(tmp_path):
    write(tmp_path / "graphs.csv", "graph_id,label,owner\nlone,1,x\nok,0,x\nbroken,0,x\ntwice,0,x\nvoid,1,x\n")
    write(
        tmp_path / "nodes.csv", "graph_id,node_id,label\nok,1,C\nok,2,N\nbroken,1,C\nlone,5,O\ntwice,1,C\ntwice,1,N\n"
    )
    write(tmp_path / "edges.csv", "graph_id,source,target\nbroken,1,2\nok,2.0,1\n")
    graphs = read_graphs(tmp_path)
    assert contents(graphs) == [
        ("lone", "1", "", [("5", {"label": "O"})], []),
        ("ok", "0", "", [("1", {"label": "C"}), ("2", {"label": "N"})], [("2", "1", {})]),
        ("broken", "0", "an edge names the missing node 2", [], []),
        ("twice", "0", "node 1 is listed twice", [], []),
        ("void", "1", "it has no nodes", [], []),
    ]
    assert "owner" in graphs.ignored


def test_a_folder_may_have_no_edges(tmp_path):
    write(tmp_path / "nodes.csv", "graph_id,node_id\ng,1\n")
    write(tmp_path / "edges.csv", "graph_id,source,target,weight\n")
    assert contents(conformed(tmp_path)) == [("g", None, "", [("1", {})], [])]


def test_separate_files_keep_their_own_graphs_but_parts_share_them(tmp_path):
    for name in ("days/day1.csv", "days/day2.csv", "spark/part-0.csv", "spark/part-1.csv"):
        write(tmp_path / name, CLEAN)
    assert contents(read_graphs(tmp_path / "days")) == EXPECTED * 2
    assert read_graphs(tmp_path / "spark").edge_counts.tolist() == [4, 2]


def test_an_edge_without_an_end_rejects_only_its_graph(tmp_path):
    graphs = read_graphs(write(tmp_path / "e.csv", CLEAN + "g2,c,,1,call\n"))
    assert graphs.reasons.tolist() == ["", "an edge has no target"]


def test_edges_may_carry_their_ends_labels(tmp_path):
    text = "graph_id,source,target,source_label,target_label\ng,1,2,C,N\ng,2,3,N,O\nh,1,2,C,N\nh,2,1,O,C\n"
    graphs = read_graphs(write(tmp_path / "e.csv", text))
    assert graphs.nodes["label"].tolist() == ["C", "N", "O"]
    assert "more than one label" in graphs.reasons[1]


@pytest.mark.parametrize(("column", "good", "bad"), [("class", "0", "1"), ("label", "normal", "anomaly")])
def test_the_class_is_never_a_feature(tmp_path, column, good, bad):
    text = f"graph_id,source,target,{column}\ng,a,b,{good}\nh,a,b,{bad}\ni,a,b,{good}\ni,b,c,{bad}\n"
    graphs = read_graphs(write(tmp_path / "e.csv", text))
    assert (graphs.classes.tolist(), list(graphs.edges)) == ([good, bad, "+".join(sorted([good, bad]))], [])


def test_a_labels_table(tmp_path):
    assert read_labels(write(tmp_path / "l.csv", "Graph ID;Label\n007;1.0\n7;x\n")) == {"007": "1", "7": "x"}
    with pytest.raises(InputError, match="graph a is labelled both 0 and 1"):
        read_labels(write(tmp_path / "l.csv", "graph_id,label\na,0\na,1\n"))
    with pytest.raises(InputError, match="needs the columns graph_id and label"):
        read_labels(write(tmp_path / "l.csv", "graph_id,verdict\na,0\n"))


def test_negative_amounts_as_ledgers_write_them(tmp_path):
    path = write(tmp_path / "e.csv", "graph_id,source,target,amount\ng,a,b,(1.5)\ng,a,b,2-\ng,a,b,−３\n")
    assert read_graphs(path).edges["amount"].tolist() == [-1.5, -2, -3]
