"""The drops that wait in data/drops. Each is scored by the champion of the moment, and archived or set aside."""

import logging
from collections.abc import Iterator
from itertools import pairwise

from lgkde.errors import InputError
from lgkde.whole_files import whole_file

from ..errors import TRANSIENT_ERRORS, reason_for
from ..tools import alerts, dvc, registry
from ..workspace import Workspace
from ..workspace.ledger import DropEntry, DropRecord
from . import verdicts
from .backlog import waiting_drops
from .claims import Claim
from .inbox import Drop
from .neighbours import LOOK_BACK, note_neighbours
from .outcome import Outcome

MOST_FAILURES = 10  # crashes and unexplained errors in a row, before a drop is set aside

log = logging.getLogger("lgkde")


class NewDrops:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.ledger, self.outcome = workspace, workspace.ledger, Outcome()
        self._following: dict[str, Drop] = {}  # by the key of the drop before it

    def drops(self) -> list[tuple[Drop, DropEntry]]:
        """Return the settled drops. Those that failed before go last, so one that kills the scorer holds up none.

        A link to another drop goes before that one is moved.
        """
        settled = list(self._settled())
        inbox = (self.workspace.data / "drops").resolve()
        settled.sort(key=lambda pair: (pair[1].failures, not pair[0].links_into(inbox)))
        unscored = [(drop, entry) for drop, entry in settled if entry.state != "scored"]
        self._following = {entry.key: drop for (_, entry), (drop, _) in pairwise(unscored)}
        return settled

    def claim(self, drop: Drop, entry: DropEntry) -> Claim | None:
        if entry.state == "scored":
            log.info("%s was scored before, with the same name and content", drop.name)
            self._move_out(drop, entry.key)
            return None
        try:
            drop.check_readable()
            if entry.failures >= MOST_FAILURES:
                raise InputError(f"scoring it failed {entry.failures} times: {entry.reason or 'the scorer died'}")
        except InputError as error:
            self.failed(drop, entry, error)
            return None
        claim = Claim(self.workspace, "drops", drop, entry, registry.champion_now(self.workspace))
        earlier = [record["drop"]["key"] for record in self.ledger.recent_records(LOOK_BACK)]
        note_neighbours(self.workspace, claim.work.folder, entry.key, earlier, self._following.get(entry.key))
        self.ledger.mark_scoring(entry.key)
        return claim

    def scored(self, claim: Claim, record: DropRecord) -> None:
        self.outcome.add(record)
        self._move_out(claim.drop, claim.entry.key)

    def changed(self, claim: Claim) -> None:
        log.info("%s changed while it was being scored, and waits for the next pass", claim.drop.name)
        self.ledger.forget_unscored(claim.entry.key)

    def failed(self, drop: Drop, entry: DropEntry, error: Exception) -> None:
        """Set a bad drop aside, and leave any other for the next pass."""
        key, state, failures = entry.key, "waiting", entry.failures
        reason = reason_for(error).replace(f"{drop.path.parent}/", "")
        if isinstance(error, InputError) and self._may_be_incomplete(drop):
            event, message = None, f"{drop.name} cannot be read yet, and waits in case more is coming: {reason}"
            log.warning("%s", message)
        elif isinstance(error, InputError):
            state, failures = "rejected", 0
            event, message = "rejections", f"{drop.name} was set aside in data/rejected/{key}: {reason}"
            self.outcome.refused.append(message)
        else:
            transient = isinstance(error, TRANSIENT_ERRORS)
            failures += not transient
            event, message = "failure", f"{drop.name} waits for the next pass: {reason}"
            log.error("Could not score %s", drop.name, exc_info=None if transient else error)
            self.outcome.failed.append(message)
        with self.ledger.transaction():
            self.ledger.mark_failed(key, state, reason, failures)
            if event and (state, reason) != (entry.state, entry.reason):  # a lasting fault is reported once
                alerts.alert(self.workspace, event, message, drop={"name": drop.name, "key": key})
            if state == "rejected":
                verdicts.set_aside(self.workspace, message, {"name": drop.name, "key": key})
        if state == "rejected":
            self._move_out(drop, key)

    def _settled(self) -> Iterator[tuple[Drop, DropEntry]]:
        for drop in waiting_drops(self.workspace):
            if not drop.settled(self.workspace.params.drops.settle_seconds):
                continue
            try:
                key, sha256 = drop.identify()
            except OSError as error:  # such as a sender who took it back
                log.warning("%s waits for the next pass: %s", drop.name, error)
                continue
            yield drop, self.ledger.enter_drop(key, drop.name, sha256)

    def _may_be_incomplete(self, drop: Drop) -> bool:
        grace = self.workspace.params.drops.folder_grace_seconds
        return not drop.unchanged() or (drop.path.is_dir() and drop.quiet_seconds < grace)

    def _move_out(self, drop: Drop, key: str) -> None:
        """Move a scored drop to the archive, or a rejected one aside with its reason."""
        entry = self.ledger.drop(key)
        folder = self.workspace.data / ("archive" if entry.state == "scored" else "rejected") / key
        try:
            if entry.state == "scored":
                dvc.write_pointer(folder, drop.name, entry.dvc_hash)
            else:
                with whole_file(folder.with_suffix(".txt")) as partial:
                    partial.write_text(f"{drop.name}: {entry.reason}\n", encoding="utf-8")
            drop.move_to(folder, with_content=entry.state == "scored")
        except OSError as error:
            self.outcome.failed.append(f"{drop.name} could not be moved to {folder}: {error}")
