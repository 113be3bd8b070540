from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from lgkde import InputError, read_graphs
from lgkde.data.schema import Schema
from lgkde.readers.formats import chemistry, molecule_graphs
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


def test_a_blank_row_keeps_its_place_unless_it_is_the_last(tmp_path, monkeypatch):
    path = write(tmp_path / "m.csv", "smiles\n\nCCO\n\n\nCCN\n\n\n")
    for block in (1, 5, 100):
        monkeypatch.setattr("lgkde.readers.sources.files.BLOCK", block)
        assert read_graphs(path).sound.tolist() == [False, True, False, False, True]
    assert len(read_graphs(write(path, "smiles\r\r\nCCO\r\r\nCCN\r\r\n"))) == 2
    record = Chem.MolToMolBlock(Chem.MolFromSmiles("CO")) + "$$$$\n"
    graphs = read_graphs(write(tmp_path / "m.sdf", f"{record}\n$$$$\n{record}\n$$$$\n\n"))
    assert graphs.sound.tolist() == [True, False, True]


def test_metal_complexes_stay_whole_while_salts_lose_their_ions():
    complexes = ["N[Pt](N)(Cl)Cl", "N.N.Cl[Pt]Cl", "CCO[Ti](OCC)(OCC)OCC", "[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1"]
    assert read_graphs([*complexes, "C[Hg]C.O", "CCO[K]"]).node_counts.tolist() == [5, 5, 13, 11, 3, 3]
    chelate = "[Fe+3].[O-]C(=O)CN(CC([O-])=O)CCN(CC([O-])=O)CC([O-])=O"
    assert read_graphs([chelate, "O=C1CC(=O)O[Pt](N)(N)O1", "CC(=O)O[Hg]C"]).node_counts.tolist() == [21, 10, 6]
    salts = ["CC(O)C(=O)[O-].CC(O)C(=O)[O-].[Fe+2]", "CC(O)C(=O)O[Zn]OC(=O)C(C)O", "CC(O)C(=O)O.[Ag+].O"]
    assert read_graphs([*salts, "CC[N+](C)(CC)CC.Cl[Fe-](Cl)(Cl)Cl"]).node_counts.tolist() == [6, 6, 6, 8]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text", ["id\tsmiles\nm1\tCCO\nm2\tCN\n", "No Name SMILES\n1 m1 CCO\n2 m2 CN", "m1 CCO\nm2 CN\n"]
)
def test_the_name_may_come_before_the_smiles(tmp_path, text, encoding):
    graphs = read_graphs(write(tmp_path / "m.smi", text.encode(encoding)))
    assert (graphs.ids.tolist(), graphs.node_counts.tolist()) == (["m1", "m2"], [3, 2])


def test_a_hydrogen_in_a_drawing_group_is_still_implicit(tmp_path):
    molecule = Chem.AddHs(Chem.MolFromSmiles("CO"))
    Chem.CreateMolSubstanceGroup(molecule, "SUP").AddAtomWithIdx(5)
    assert len(read_graphs(write(tmp_path / "m.sdf", Chem.MolToMolBlock(molecule))).nodes) == 2


@pytest.mark.parametrize("as_floats", [False, True])
def test_pyg_s_codes_for_atoms_and_bonds_are_categories(as_floats):
    from torch_geometric.utils import from_smiles

    items = [from_smiles(text) for text in ("CCO", "c1ccccc1Cl", "CC#N")]
    for data in items if as_floats else []:
        data.x, data.edge_attr, data.smiles = data.x.float(), data.edge_attr.float(), None
    schema = Schema.infer(read_graphs(items))
    assert (schema.node_categories["label"], schema.edge_categories["label"]) == (
        ("17", "6", "7", "8"),
        ("1", "12", "3"),
    )
    assert not schema.node_attributes and not schema.edge_attributes


def test_molecules_are_found_by_content_beside_columns_that_a_log_could_have(tmp_path):
    path = write(tmp_path / "m.csv", "Name,Structure,Activity,Sequence\na,CC(=O)O,1,MK\nb,c1ccccc1,0,MV\n")
    assert [row[:2] for row in contents(read_graphs(path))] == [("a", "1"), ("b", "0")]


GROUPS = [
    "C",
    "N",
    "O",
    "S",
    "P",
    "F",
    "Br",
    "c2ccccc2",
    "C2=CC=CN2",
    "c2ccc[nH]c2=O",
    "C#N",
    "C(=O)O",
    "C(=O)[O-]",
    "[NH3+]",
    "N(=O)=O",
    "[N+](=O)[O-]",
    "O[N+](=O)[O-]",
    "N=N#N",
    "S(C)=O",
    "S(=O)(=O)N",
    "P(=O)=O",
    "P(=O)(O)O",
    "c2ccccn2=O",
    "C(N)=[N+](C)C",
    "N=CC=[N+](C)C",
    "[Si]",
    "[13CH2]",
    "O[H]",
    "O.[Na+]",
    "C:C",
    "C~C",
    "N->C",
    "c2c#cccc2",
    "[CH2]",
    "I=O",
    "S(=O)(=O)[O-]",
]
CORES = [("C", ""), ("c1cc", "ccc1"), ("C", "=C")]


def test_the_quick_way_with_plain_molecules_gives_what_the_whole_way_does(monkeypatch):
    smiles = [f"{ring}({one}){rest}{other}" for one in GROUPS for other in GROUPS for ring, rest in CORES]
    quick = read_graphs(smiles)
    monkeypatch.setattr(chemistry._Toolkit, "_is_plain", lambda *_, **__: False)
    monkeypatch.setattr(chemistry, "_MATRIX_ATOMS", 0)
    slow = read_graphs(smiles)
    assert quick.sound.mean() > 0.9 and quick.reasons.tolist() == slow.reasons.tolist()
    assert quick.nodes.astype(str).equals(slow.nodes.astype(str))
    bonds = [set(zip(*map(tuple, np.sort(own.edge_ends, 0)), own.edges["label"], strict=True)) for own in (quick, slow)]
    assert bonds[0] == bonds[1]


def test_molecules_that_other_processes_read_are_the_same(tmp_path, monkeypatch, capfd):
    path = write(tmp_path / "m.smi", "".join(f"C{group}\nC1CC\n" for group in GROUPS) * 20)
    alone = contents(read_graphs(path))
    monkeypatch.chdir(write(tmp_path / "joblib.py", "raise SystemExit('a file among the data was run')").parent)
    monkeypatch.setattr(molecule_graphs, "SHARED_FROM", 0)
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 2)
    assert contents(read_graphs(path)) == alone
    assert capfd.readouterr().err == ""
