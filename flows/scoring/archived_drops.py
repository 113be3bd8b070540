"""The drops of a backfill, which one chosen version scores again."""

from collections.abc import Iterator
from pathlib import Path

from lgkde.errors import InputError

from ..tools import dvc
from ..tools.registry import Version
from ..workspace import Workspace
from ..workspace.ledger import DropEntry, DropRecord
from .claims import Claim
from .inbox import Drop, look_at
from .neighbours import LOOK_BACK, note_neighbours
from .outcome import Outcome


class ArchivedDrops:
    def __init__(self, workspace: Workspace, entries: list[DropEntry], version: Version) -> None:
        self.workspace, self.entries, self.version, self.outcome = workspace, entries, version, Outcome()
        self._places = {entry.key: place for place, entry in enumerate(entries)}

    def drops(self) -> Iterator[tuple[Drop, DropEntry]]:
        """Yield each drop from the archive, or from DVC if the user has tidied or changed the archive."""
        for entry in self.entries:
            path = self._archived(entry)
            drop = look_at(path)
            if drop is None or drop.identify()[1] != entry.sha256:
                path = self.workspace.staging("backfill") / entry.key / entry.name
                try:
                    dvc.restore(self.workspace, entry.dvc_hash, path)
                except InputError as error:
                    self.outcome.refused.append(f"{entry.name}: {error}")
            if drop := look_at(path):
                yield drop, entry

    def claim(self, drop: Drop, entry: DropEntry) -> Claim:
        claim = Claim(self.workspace, "backfill", drop, entry, self.version)
        place = self._places[entry.key]
        earlier = [other.key for other in reversed(self.entries[max(place - LOOK_BACK, 0) : place])]
        following = (look_at(self._archived(other)) for other in self.entries[place + 1 : place + 2])
        note_neighbours(self.workspace, claim.work.folder, entry.key, earlier, next(following, None))
        return claim

    def scored(self, claim: Claim, record: DropRecord) -> None:
        self.outcome.add(record)

    def changed(self, claim: Claim) -> None:
        self.outcome.failed.append(f"{claim.drop.name}: it changed while it was being scored")

    def failed(self, drop: Drop, entry: DropEntry, error: Exception) -> None:
        problems = self.outcome.refused if isinstance(error, InputError) else self.outcome.failed
        problems.append(f"{drop.name}: {error}")

    def _archived(self, entry: DropEntry) -> Path:
        return self.workspace.data / "archive" / entry.key / entry.name
