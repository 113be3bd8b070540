"""The views in which graphs are compared. Each is one file here, and one line of `lgkde.settings.VIEWS`."""

from lgkde.model.piece import discover
from lgkde.model.views.base import View

VIEWS = discover(__name__, __path__, View)
