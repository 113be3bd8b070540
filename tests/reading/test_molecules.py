from pathlib import Path

import networkx as nx
import pytest

from lgkde import InputError, read_graphs
from tests.reading.samples import contents, write

Chem = pytest.importorskip("rdkit.Chem")
HERG = Path(__file__).parents[3] / "shared" / "data" / "molecules" / "herg.tab"


def structures(path):
    for *_, nodes, edges in contents(read_graphs(path)):
        graph = nx.Graph(edges)
        graph.add_nodes_from(nodes)
        yield graph


def same(one, other):
    return len(one) > 0 and nx.is_isomorphic(one, other, dict.__eq__, dict.__eq__)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "id,smiles\na,CCO\nb,C1CC\nc,\nd,c1ccccc1\n"),
        ("m.tsv", "Structure\tCompound ID\nCCO\ta\nC1CC\tb\n\tc\n\t\nc1ccccc1\td\n"),
        ("m.smi", "CCO a\nC1CC b\n\tc\n\nc1ccccc1\td"),
        ("m.smi", "CCO |&1:1| a\nC1CC b\n\tc\nc1ccccc1 |c:0,2|\td"),
        ("m.smi", "SMILES Name\nCCO a\nC1CC b\n\tc\nc1ccccc1 d\n"),
    ],
)
def test_each_smiles_row_keeps_its_id(tmp_path, name, text, capfd):
    graphs = read_graphs(write(tmp_path / name, text))
    assert graphs.ids.tolist() == ["a", "b", "c", "d"]
    assert graphs.reasons.tolist() == ["", "invalid SMILES 'C1CC'", "its SMILES is empty", ""]
    assert graphs.nodes["label"].tolist() == list("CCOCCCCCC")
    assert graphs.edges["label"].tolist() == ["single"] * 2 + ["aromatic"] * 6
    assert capfd.readouterr().err == ""


def test_a_lone_smiles_column_is_numbered(tmp_path):
    graphs = read_graphs(write(tmp_path / "m.csv", 'smiles\nCCO\n""\nCC O\nC(C)(C)(C)(C)C\n'))
    assert (graphs.ids.tolist(), graphs.sound.tolist()) == (list("0123"), [True, False, False, False])
    with pytest.raises(InputError, match="no header row"):
        read_graphs(write(tmp_path / "m.csv", "CCO\nCCN\n"))


@pytest.mark.parametrize(
    "spellings",
    [
        ["CC(=O)O", "OC(C)=O", "CC(=O)[O-].[Na+]", "CC(=O)O[Na]", "[H]OC(=O)C([H])([H])[2H]"],
        ["c1ccccc1N", "NC1=CC=CC=C1", "Cl.[NH3+]c1ccccc1"],
        ["C[N+](=O)[O-]", "CN(=O)=O"],
        ["CS(C)=O", "C[S+](C)[O-]"],
        ["N[C@@H](C)C(=O)O", "[NH3+]C(C)C([O-])=O"],
    ],
)
def test_a_molecule_is_the_same_however_it_is_written(tmp_path, spellings):
    block = Chem.MolToMolBlock(Chem.AddHs(Chem.MolFromSmiles(spellings[0])))
    first, *others = structures(write(tmp_path / "m.smi", "\n".join(spellings)))
    assert all(same(first, other) for other in [*others, *structures(write(tmp_path / "m.sdf", block))])


def test_sdf_records_keep_their_titles_and_classes(tmp_path):
    block = Chem.MolToMolBlock(Chem.MolFromSmiles("CCO"))
    text = f"first{block}> <Activity>\n1\n\n$$$$\nbroken\n\n\nx\nM  END\n$$$$\n{block}$$$$\n"
    graphs = read_graphs(write(tmp_path / "m.sdf", text))
    assert [row[:3] for row in contents(graphs)] == [
        ("first", "1", ""),
        ("broken", "", "invalid SDF record"),
        ("2", "", ""),
    ]


@pytest.mark.skipif(not HERG.exists(), reason="the hERG table is not here")
def test_a_real_table_needs_no_options():
    graphs = read_graphs(HERG)
    assert (graphs.sound.sum(), graphs.ids[1], set(graphs.classes)) == (655, "GBR-12909", {"0", "1"})


def test_options_name_a_tables_columns(tmp_path):
    path = write(tmp_path / "m.csv", "id,Code,first,second,label,Toxic\n1,x,CCO,CCCC,a,0\n")
    graphs = read_graphs(path, graph_column="Code", smiles_column="second", class_column="Toxic")
    assert (graphs.ids[0], graphs.classes[0], len(graphs.nodes)) == ("x", "0", 4)
    for option in ("graph_column", "smiles_column"):
        with pytest.raises(InputError, match="has no slip column"):
            read_graphs(path, **{option: "slip"})
