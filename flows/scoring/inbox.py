"""The drops folder: what waits in it, whether it has finished arriving, and moving it out unchanged."""

import fcntl
import hashlib
import os
import re
import shutil
import signal
import stat
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lgkde.errors import InputError

from ..workspace.files import remove, sha256_of

_UNFINISHED = (".part", ".tmp")
_TU_FILE = re.compile(r"(.+)_(A|graph_indicator|(graph|node|edge)_(labels|attributes))\.txt", re.IGNORECASE)

Snapshot = tuple[tuple[str, int, int], ...]  # each file's path within the drop, size and modification time


@dataclass(frozen=True)
class Drop:
    """A file or folder in data/drops, as it was when we looked."""

    path: Path
    snapshot: Snapshot
    quiet_seconds: float  # since its last change
    being_written: bool

    @property
    def name(self) -> str:
        """The name as text, even where its bytes are not UTF-8."""
        return os.fsencode(self.path.name).decode(errors="replace")

    def settled(self, seconds: float) -> bool:
        return self.quiet_seconds >= seconds and not self.being_written

    def unchanged(self) -> bool:
        now = look_at(self.path)
        return now is not None and now.snapshot == self.snapshot

    def check_readable(self) -> None:
        """Refuse a drop with a part that a reader would hang on or pass over, such as a pipe or a closed folder."""
        for member in chain([self.path], self.path.rglob("*")):
            if not (_readable(member) or _enterable(member)):
                raise InputError(f"{member.name} is not a file or a folder that this user may read")

    def identify(self) -> tuple[str, str]:
        """Return the drop's key, which stands for its name and content, and the content's SHA-256."""
        digests = [(name, _digest(self.path / name)) for name, _, _ in self.snapshot]
        content = dict(digests).get(".") or _sha256(repr(digests))  # "." is the drop itself, where it is one file
        return _sha256(f"{self.name}/{content}")[:16], content

    def move_to(self, folder: Path) -> None:
        """Move the drop into the folder that its key names. One that has changed stays, as a new drop."""
        if not self.unchanged():
            return
        target = folder / self.path.name
        if self.path.is_symlink() and target.exists():  # perhaps a link to the archived copy itself
            self.path.unlink()
            return
        folder.mkdir(parents=True, exist_ok=True)
        remove(target)  # the same name and content, sent before
        shutil.move(self.path, target)
        moved = look_at(target)
        if moved and moved.snapshot != self.snapshot and not target.is_symlink():  # replaced as we moved it
            shutil.move(target, self.path.with_name(f"{time.time_ns()}-{self.path.name}"))


def waiting(folder: Path) -> list[Drop]:
    """Return the folder's drops, oldest first."""
    paths = [path for path in folder.iterdir() if not path.name.startswith(".") and not _unfinished(path)]
    return sorted(filter(None, map(look_at, paths)), key=lambda drop: -drop.quiet_seconds)


def gather_tu_files(folder: Path) -> None:
    """Put the loose files of each TU set in a folder of the set's name: together they are one drop."""
    for path in list(folder.iterdir()):
        if (match := _TU_FILE.fullmatch(path.name)) and not path.name.startswith("."):
            target = folder / match[1] / path.name
            if not target.exists() and not target.parent.is_file():
                target.parent.mkdir(exist_ok=True)
                path.rename(target)


def look_at(path: Path) -> Drop | None:
    """Describe a file or folder; None if it vanished as we looked."""
    try:
        members = [path, *sorted(filter(os.path.lexists, path.rglob("*")))] if _enterable(path) else [path]
        stats = {member: member.stat(follow_symlinks=os.access(member, os.F_OK)) for member in members}
    except FileNotFoundError:
        return None
    files = {member: found for member, found in stats.items() if not stat.S_ISDIR(found.st_mode)}
    now = time.time()
    # A sender's clock may be ahead of ours; the time of the last status change is always our own.
    changed = max(found.st_mtime if found.st_mtime <= now else found.st_ctime for found in stats.values())
    return Drop(
        path,
        tuple((str(file.relative_to(path)), found.st_size, found.st_mtime_ns) for file, found in files.items()),
        max(now - changed, 0),
        any(_unfinished(file) or _open_for_writing(file) for file in files),
    )


def _readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def _enterable(path: Path) -> bool:
    return os.access(path, os.R_OK | os.X_OK) and path.is_dir()


def _unfinished(path: Path) -> bool:
    return path.name.lower().endswith(_UNFINISHED)


def _open_for_writing(file: Path) -> bool:
    """Catch a copy that has stalled: Linux refuses a read lease on a file that a process has open for writing."""
    if sys.platform != "linux" or not _readable(file):
        return False
    with suppress(OSError), file.open("rb") as opened:  # only the file's owner and root may ask
        fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # harmless, should a writer break the lease
        try:
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return not _on_network(file)  # NFS and SMB also refuse when their server has not delegated the file
    return False


def _on_network(file: Path) -> bool:
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if file.resolve().is_relative_to(mount.mountpoint)]
    return max(mounts, key=lambda mount: len(mount.mountpoint)).fstype.startswith(("nfs", "cifs", "smb"))


def _digest(file: Path) -> str:
    """Return a file's SHA-256. What cannot be read is known by its size and time, so that it can be set aside."""
    if _readable(file):
        return sha256_of(file)
    found = file.lstat()
    return _sha256(f"unreadable {found.st_size} {found.st_mtime_ns}")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
