"""The parts of the score. Each is one file here, and one line in `lgkde.settings.Settings` for its weight."""

from lgkde.model.parts.base import Part
from lgkde.model.piece import discover

PARTS = discover(__name__, __path__, Part)
