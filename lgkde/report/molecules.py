"""Draw a sketch as a molecule, where it is one that the molecule readers made and RDKit is installed."""

from importlib.util import find_spec
from typing import Any

import networkx as nx

HOT_COLOUR, WARM_COLOUR, MISSING_COLOUR = (1.0, 0.56, 0.5), (1.0, 0.84, 0.7), (0.72, 0.85, 1.0)


def draw_molecule(graph: nx.Graph, hot: float) -> str:
    """Return SVG with atoms and bonds of at least this heat highlighted, or "" for any other kind of graph."""
    forms = [fields.get("form", "") for _, fields in graph.nodes(data="fields")]
    if graph.is_directed() or not all(form.startswith(("aromatic", "aliphatic")) for form in forms):
        return ""
    if not find_spec("rdkit"):
        return ""
    from rdkit import Chem, rdBase
    from rdkit.Chem.Draw import rdMolDraw2D

    molecule, atoms = Chem.RWMol(), {}
    with rdBase.BlockLogs():
        try:
            for (node, marks), form in zip(graph.nodes(data=True), forms, strict=True):
                atom, (kind, _, charge) = Chem.Atom(marks["label"]), form.partition(" ")
                atom.SetFormalCharge(int(charge or 0))
                atom.SetIsAromatic(kind == "aromatic")
                atom.SetNoImplicit(len(graph) < graph.graph["size"])  # a region's cut bonds are no hydrogens
                if marks["heat"] >= hot and marks["id"].isdecimal():
                    atom.SetProp("atomNote", marks["id"])
                atoms[node] = molecule.AddAtom(atom)
            for one, other, label in graph.edges(data="label"):
                molecule.AddBond(atoms[one], atoms[other], Chem.BondType.names[label.upper()])
            molecule.UpdatePropertyCache(strict=False)
            Chem.GetSymmSSSR(molecule)
            # The graph does not say which aromatic nitrogen has a hydrogen: such rings keep their dashed bonds.
            Chem.KekulizeIfPossible(molecule)
            molecule = rdMolDraw2D.PrepareMolForDrawing(molecule, kekulize=False, addChiralHs=False)
        except (KeyError, ValueError, RuntimeError):
            return ""

        def colours(items: Any) -> dict[int, tuple[float, float, float]]:
            return {
                index: MISSING_COLOUR if marks["missing"] else HOT_COLOUR if marks["heat"] >= 2 * hot else WARM_COLOUR
                for index, marks in items
                if marks["missing"] or marks["heat"] >= hot
            }

        lit_atoms = colours(enumerate(graph.nodes.values()))
        lit_bonds = colours(enumerate(graph.edges.values()))
        canvas = rdMolDraw2D.MolDraw2DSVG(440, 240)
        options: Any = canvas.drawOptions()
        options.useBWAtomPalette()
        options.clearBackground, options.fixedBondLength, options.annotationFontScale = False, 30, 0.7
        canvas.DrawMolecule(molecule, list(lit_atoms), list(lit_bonds), lit_atoms, lit_bonds)
        canvas.FinishDrawing()
    body = canvas.GetDrawingText().partition("<!-- END OF HEADER -->")[2]
    return f'<svg class="molecule" role="img" aria-label="Molecule" viewBox="0 0 440 240">{body}'
