"""Have RDKit read molecules, and standardise them so that each is the same graph however it is written.

Other processes run this for a large file, so it imports no table library.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lgkde.errors import import_extra
from lgkde.readers import limits

_COMPLEX_METALS = (13, *range(21, 32), *range(39, 52), *range(57, 85), *range(89, 104))  # all but groups 1 and 2
_SALT_METAL = "[Al,Cr,Mn,Fe,Co,Ni,Cu,Zn,Ag,Bi;!$(*~[!#7;!#8;!#16])]"  # free, or drawn bonded to its acid
_ORGANIC_ACID = "[$([O,S,N;-,H1][C,S,P]=[O,S]);!$([NH]C)]"
_ORGANIC_CATION = "[#7,#15,#16;+;H0;$(*[#6]);!$(*~[-])]"
_CHELATOR = "[$(N(CC(=O)O)CC(=O)O),$([#7;r5]~[#6;r5]~[#6,#7;R;!r5]~[#6;r5]~[#7;r5])]"  # as in EDTA, or a porphyrin
# Standardising changes nothing without one of these: a charge, another element, or a valence that it writes as charges.
_UNUSUAL = "[!+0,!#6&!#7&!#8&!#16&!#9&!#17&!#35&!#53&!#15,#7&v5,#15&v5&X3,#16&X3]"
# The normaliser has no rule for an ammonium, or for the anion of an acid of carbon or sulfur.
_SIMPLE_ION = "[$([N+;X4;!$(*~[!#6])]),$([O-;X1][C,S&X4;+0]=[O+0])]"
_OTHER_BONDS = re.compile("[:~$<>]")  # which a matrix of bond orders does not tell from the usual ones
_MATRIX_ATOMS = 200
_TOO_LARGE = f"it is past the limit of {limits.ATOMS:,} atoms"

Numbers = NDArray[np.int32]


class Block(NamedTuple):
    """One record of an SDF file."""

    text: str


class Refused(NamedTuple):
    """What stands where a molecule should."""

    reason: str


class Skeletons(NamedTuple):
    """Molecules end to end. One with a reason has no atoms.

    Attributes:
        counts: [G, 2] atoms and bonds.
        atoms: [N, 3] atomic number, formal charge, and whether it is aromatic.
        bonds: [E, 3] the ends' places in their molecule, and RDKit's number for the bond's type.
    """

    reasons: list[str]
    counts: Numbers
    atoms: Numbers
    bonds: Numbers


def skeletons(written: Sequence[Any]) -> Skeletons:
    """Read molecules that are each SMILES text, a `Block`, an RDKit molecule or `Refused`."""
    kit, lists = toolkit(), _Lists()
    with kit.quiet():
        for item in written:
            found = kit.read(item)
            if isinstance(found, Refused):
                lists.add_nothing(found.reason)
            elif found[1] and isinstance(item, str) and not _OTHER_BONDS.search(item):
                lists.add_plain(found[0], kit)
            else:
                lists.add(found[0])
    return lists.finished(kit)


class _Lists:
    """Gathers atoms and bonds. Each call into RDKit takes a microsecond, so plain molecules are read with few."""

    def __init__(self) -> None:
        self.reasons: list[str] = []
        self.sizes: list[int] = []
        self.atoms: list[int] = []  # fives: molecule, place, and the three numbers. One left out is a neutral carbon
        self.bonds: list[int] = []  # fours: molecule, and the three numbers
        self.plain: list[int] = []
        self.cells: list[NDArray[np.intp]] = []  # of each plain molecule's matrix, those that are not 0
        self.orders: list[NDArray[np.float64]] = []

    def add_nothing(self, reason: str) -> None:
        self.reasons.append(reason)
        self.sizes.append(0)

    def add(self, molecule: Any) -> None:
        number, size = len(self.sizes), molecule.GetNumAtoms()
        for place, atom in enumerate(map(molecule.GetAtomWithIdx, range(size))):
            self.atoms += number, place, atom.GetAtomicNum(), atom.GetFormalCharge(), atom.GetIsAromatic()
        for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())):
            self.bonds += number, bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond.GetBondType()
        self.reasons.append("")
        self.sizes.append(size)

    def add_plain(self, molecule: Any, kit: "_Toolkit") -> None:
        """Add a molecule whose bonds are all single, double, triple, or in an aromatic ring."""
        number, size = len(self.sizes), molecule.GetNumAtoms()
        if size > _MATRIX_ATOMS:
            return self.add(molecule)
        for (place,) in molecule.GetSubstructMatches(kit.unlike_carbon, False):
            atom = molecule.GetAtomWithIdx(place)
            self.atoms += number, place, atom.GetAtomicNum(), atom.GetFormalCharge(), False
        orders = kit.chem.GetAdjacencyMatrix(molecule, True).ravel()
        self.plain.append(number)
        self.cells.append(cells := orders.nonzero()[0])
        self.orders.append(orders[cells])
        self.reasons.append("")
        self.sizes.append(size)

    def finished(self, kit: "_Toolkit") -> Skeletons:
        sizes, listed = np.array(self.sizes), np.array(self.atoms, np.int32).reshape(-1, 5)
        starts, bonds = sizes.cumsum() - sizes, np.array(self.bonds, np.int32).reshape(-1, 4)
        atoms = np.tile(np.array([6, 0, 0], np.int32), (sizes.sum(), 1))
        atoms[starts[listed[:, 0]] + listed[:, 1]] = listed[:, 2:]
        if self.plain:
            owner, orders = np.repeat(self.plain, list(map(len, self.cells))), np.concatenate(self.orders)
            one, other = np.divmod(np.concatenate(self.cells), sizes[owner])
            atoms[(starts[owner] + one)[orders == 1.5], 2] = True
            kinds = np.where(orders == 1.5, int(kit.chem.BondType.AROMATIC), orders.astype(int))
            bonds = np.concatenate([bonds, np.stack([owner, one, other, kinds], 1)[one < other]], dtype=np.int32)
            bonds = bonds[bonds[:, 0].argsort(kind="stable")]
        counts = np.stack([sizes, np.bincount(bonds[:, 0], minlength=len(sizes))], 1, dtype=np.int32)
        return Skeletons(self.reasons, counts, atoms, bonds[:, 1:])


class _Toolkit:
    """RDKit's standardisers and patterns, which are slow to set up."""

    def __init__(self) -> None:
        self.chem = import_extra("rdkit.Chem", "molecules")
        self.quiet = import_extra("rdkit.rdBase", "molecules").BlockLogs
        standardise = import_extra("rdkit.Chem.MolStandardize.rdMolStandardize", "molecules")
        with self.quiet():
            self.disconnector, self.normaliser = standardise.MetalDisconnector(), standardise.Normalizer()
            self.chooser, self.uncharger = (
                standardise.LargestFragmentChooser(preferOrganic=True),
                standardise.Uncharger(),
            )
        self.metal = self.chem.MolFromSmarts("[!#1;!#5;!#6;!#7;!#8;!#9;!#14;!#15;!#16;!#17;!#35;!#53]")
        self.centre = self.chem.MolFromSmarts(f"[{','.join(f'#{number}' for number in _COMPLEX_METALS)}]")
        self.salt_metal, self.acid, self.cation, self.chelator, self.carbon = map(
            self.chem.MolFromSmarts, (_SALT_METAL, _ORGANIC_ACID, _ORGANIC_CATION, _CHELATOR, "[#6]")
        )
        self.charged, self.unusual, self.nitro, self.unlike_carbon = map(
            self.chem.MolFromSmarts, ("[!+0]", _UNUSUAL, "[N+;X3]([OX1-])(=[O+0])[#6]", "[!#6,!+0]")
        )
        self.simple_ion = self.chem.MolFromSmarts(_SIMPLE_ION)
        self.smiles_settings = self.chem.SmilesParserParams()
        self.smiles_settings.parseName = self.smiles_settings.sanitize = self.smiles_settings.removeHs = False

    def read(self, item: Any) -> tuple[Any, bool] | Refused:
        """Return the standard form of a molecule, and whether it had no metal, whose bonds may be dative."""
        if isinstance(item, str):
            if not item or len(item) > 10 * limits.ATOMS:
                return Refused(_TOO_LARGE if item else "its SMILES is empty")
            molecule = self.chem.MolFromSmiles(item, self.smiles_settings) if item.isascii() else None
        elif isinstance(item, Block):
            molecule = self.chem.MolFromMolBlock(item.text, sanitize=False)
        elif isinstance(item, Refused):
            return item
        else:
            molecule = self.chem.Mol(item)  # a copy, as standardising changes it
        if molecule is None:
            return Refused(_fault(item))
        if molecule.GetNumAtoms() > limits.ATOMS:
            return Refused(_TOO_LARGE)
        try:
            self.chem.SanitizeMol(molecule)
            if not isinstance(item, str):
                self.chem.ClearMolSubstanceGroups(molecule)  # they only say how to draw, but would keep their hydrogens
            if molecule.GetNumAtoms() > molecule.GetNumHeavyAtoms() > 0:
                molecule = self.chem.RemoveAllHs(molecule)
            if self._is_plain(molecule):
                return molecule, True
            organic = not molecule.HasSubstructMatch(self.metal)
            return self._standardised(molecule, organic), organic
        except (ValueError, RuntimeError) as error:
            return Refused(f"{_fault(item)}: {' '.join(str(error).split())}")

    def _is_plain(self, molecule: Any, ions: bool = False) -> bool:
        """Whether a molecule is in one piece, with no unusual atom but those of nitro groups, and any simple `ions`."""
        unusual = len(molecule.GetSubstructMatches(self.unusual))
        if ions and unusual:
            unusual -= len(molecule.GetSubstructMatches(self.simple_ion))
        if unusual and unusual != 2 * len(molecule.GetSubstructMatches(self.nitro)):
            return False
        return len(self.chem.GetMolFrags(molecule)) == 1

    def _standardised(self, molecule: Any, organic: bool) -> Any:
        """Return the largest fragment, or the whole of a metal complex, as neutral as it can be."""
        parent = self._largest(molecule if organic else self.disconnector.Disconnect(molecule))
        centres = 0 if organic else len(molecule.GetSubstructMatches(self.centre))
        if not centres or self._is_salt(molecule, centres, parent):
            molecule = parent
        elif len((largest := self._largest(molecule)).GetSubstructMatches(self.centre)) == centres:
            molecule = largest
        if not self._is_plain(molecule, ions=True):
            molecule = self.normaliser.normalize(molecule)
        if molecule.HasSubstructMatch(self.charged):
            molecule = self.uncharger.uncharge(molecule)
        self.chem.SanitizeMol(molecule)
        return molecule

    def _largest(self, molecule: Any) -> Any:
        return self.chooser.choose(molecule) if len(self.chem.GetMolFrags(molecule)) > 1 else molecule

    def _is_salt(self, molecule: Any, centres: int, parent: Any) -> bool:
        """Whether the metal is a mere counter-ion of the largest fragment, as in zinc gluconate."""
        holds = parent.HasSubstructMatch
        if holds(self.centre) or holds(self.chelator) or not holds(self.carbon):
            return False
        if holds(self.cation) and not self._largest(molecule).HasSubstructMatch(self.centre):
            return True
        return bool(holds(self.acid) and len(molecule.GetSubstructMatches(self.salt_metal)) == centres)


toolkit = cache(_Toolkit)


def _fault(item: Any) -> str:
    if isinstance(item, str):
        return f"invalid SMILES {item[:80]!r}"
    return "invalid SDF record" if isinstance(item, Block) else "invalid molecule"
