"""DVC: version training data and drops, run the stages, and bring any version back."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TypeVar

import yaml
from dvc.exceptions import ReproductionError
from dvc.lock import LockError
from dvc.repo import Repo
from dvc.rwlock import RWLockFileCorruptedError
from dvc.stage.exceptions import StageCmdFailedError
from dvc_data.hashfile import load
from dvc_data.hashfile.build import build
from dvc_data.hashfile.checkout import checkout
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.state import StateNoop
from dvc_data.hashfile.transfer import transfer
from dvc_data.hashfile.tree import Tree

from lgkde.errors import InputError
from lgkde.whole_files import whole_file

from ..errors import Busy
from ..workspace import Workspace
from ..workspace.files import remove
from ..workspace.layout import STAGE_PROBLEM, TRAINING_FOLDERS

LOCK_WAIT_SECONDS = 20

log = logging.getLogger("lgkde")
logging.getLogger("dvc").setLevel(logging.ERROR)  # it reports progress on standard output
T = TypeVar("T")


@contextmanager
def _repo(workspace: Workspace) -> Iterator[Repo]:
    """Open the repository without Git, so that no job depends on what the user has committed or ignored."""
    core = {"no_scm": True, "site_cache_dir": str(workspace.root / ".dvc/tmp/site")}
    with Repo(str(workspace.root), config={"core": core}) as repo:
        yield repo


def _command(workspace: Workspace, command: Callable[[Repo], T]) -> T:
    """Run a DVC command that takes the repository's lock, waiting a bounded time for other DVC commands."""
    deadline, told = time.monotonic() + LOCK_WAIT_SECONDS, False
    while True:
        try:
            with chdir(workspace.root), _repo(workspace) as repo:
                try:
                    return command(repo)
                except ReproductionError as error:
                    raise error.__cause__ or error from None
        except RWLockFileCorruptedError:  # DVC was killed while it wrote down which paths it was using
            (workspace.root / ".dvc/tmp/rwlock").unlink()
        except LockError as error:
            if time.monotonic() > deadline:
                raise Busy(f"another DVC command still holds its lock after {LOCK_WAIT_SECONDS} s: {error}") from None
            if not told:
                log.info("Waiting up to %d s for another DVC command to release its lock", LOCK_WAIT_SECONDS)
            told = True
            time.sleep(1)


def version_training_data(workspace: Workspace) -> dict[str, str]:
    """`dvc add` the training folders, and return each one's hash."""
    targets = [f"data/{folder}" for folder in TRAINING_FOLDERS]
    stages = _command(workspace, lambda repo: repo.add(targets, relink=False))
    hashes = {folder: stage.outs[0].hash_info.value for folder, stage in zip(TRAINING_FOLDERS, stages, strict=True)}
    for folder, dvc_hash in hashes.items():
        workspace.ledger.add_training_data(dvc_hash, folder)
    return hashes


def replace_training_data(workspace: Workspace, source: Path) -> None:
    """Make a copy of `source` the whole of data/train, once DVC holds what was there."""
    train, incoming = workspace.data / "train", workspace.data / ".incoming"
    if source == train:
        return
    if train.is_relative_to(source):
        raise InputError(f"{source} holds the workspace itself: name the file or folder that has the graphs")
    remove(incoming)
    incoming.mkdir()
    # Fresh modification times, since DVC trusts a file whose size and time it has seen before.
    if source.is_dir():
        shutil.copytree(source, incoming / source.name, copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(incoming):
            Path(folder).chmod(Path(folder).stat().st_mode | 0o700)  # a read-only source must stay replaceable
    else:
        shutil.copyfile(source, incoming / source.name)
    earlier = [path for path in train.iterdir() if path.name != ".gitkeep"]
    if earlier:
        log.info("DVC keeps the earlier training data as %s", version_training_data(workspace)["train"])
    for path in earlier:
        remove(path)
    shutil.move(incoming / source.name, train)
    incoming.rmdir()


def reproduce(workspace: Workspace, stage: str) -> None:
    """Run one stage of dvc.yaml if what it depends on has changed."""
    problem = workspace.state / "stage-problem.txt"  # where `stages.run_stage` leaves a user's mistake
    problem.write_text("")
    os.environ[STAGE_PROBLEM] = str(problem)
    try:
        if not _command(workspace, lambda repo: repo.reproduce(stage, single_item=True)):
            log.info("The %s stage is up to date", stage)
    except StageCmdFailedError:
        if message := problem.read_text():
            raise InputError(message) from None
        raise ChildProcessError(f"the {stage} stage did not finish; its messages are above") from None
    finally:
        del os.environ[STAGE_PROBLEM]


def version_drop(workspace: Workspace, path: Path) -> str:
    """Put a drop in DVC's cache, and return its hash.

    `dvc add` would wait for training's lock and read the pointer of every earlier drop. This does neither.
    """
    with _repo(workspace) as repo:
        repo.cache.local.state = StateNoop()  # a drop is hashed once, so DVC's memo of hashes would only grow
        staging, _, content = build(repo.cache.local, str(path), repo.fs, "md5")
        if transfer(staging, repo.cache.local, {content.hash_info}, shallow=False).failed:
            raise OSError(f"DVC could not store {path.name} in {repo.cache.local.path}")
    return str(content.hash_info.value)


def write_pointer(folder: Path, name: str, dvc_hash: str) -> None:
    """Write the .dvc file by which `dvc push`, `pull` and `checkout` know an archived drop."""
    with whole_file(folder / ".drop.dvc") as partial:  # hidden, as no drop is
        partial.write_text(yaml.safe_dump({"outs": [{"md5": dvc_hash, "hash": "md5", "path": name}]}))


def push(workspace: Workspace, dvc_hash: str) -> None:
    """Copy one version to DVC's default remote."""
    with _repo(workspace) as repo:
        if repo.cloud.push(_objects(repo, [dvc_hash])).failed:
            raise OSError(f"DVC could not push {dvc_hash}")


def has_remote(workspace: Workspace) -> bool:
    with _repo(workspace) as repo:
        return bool(repo.config["core"].get("remote"))


def restore(workspace: Workspace, dvc_hash: str, target: Path) -> None:
    """Write out one version of a file or folder, from the cache or else from the remote."""
    with _repo(workspace) as repo:
        cache, wanted = repo.cache.local, HashInfo("md5", dvc_hash)

        def missing() -> set[HashInfo]:
            return {part for part in _objects(repo, [dvc_hash]) if not cache.exists(part.value)}

        if missing() and has_remote(workspace):
            repo.cloud.pull([wanted])  # a folder's listing comes first, and names its files
            repo.cloud.pull(missing())
        if missing():
            raise InputError(f"DVC's cache does not hold the data {dvc_hash}, and no remote gave it")
        (target if wanted.isdir else target.parent).mkdir(parents=True, exist_ok=True)
        checkout(str(target), repo.fs, load(cache, wanted), cache, force=True, quiet=True)


def forget(workspace: Workspace, unwanted: Iterable[str], kept: Iterable[str]) -> None:
    """Delete versions from the local cache, but no file that a kept version or any DVC file shares."""

    def delete(repo: Repo) -> None:
        with repo.lock:
            used = _objects(repo, kept).union(*repo.used_objs().values())
            for value in {part.value for part in _objects(repo, unwanted)} - {part.value for part in used}:
                if repo.cache.local.exists(value):
                    repo.cache.local.delete(value)

    _command(workspace, delete)


def _objects(repo: Repo, hashes: Iterable[str]) -> set[HashInfo]:
    """Return the versions' own objects, and the files of those that are cached folders."""
    objects = {HashInfo("md5", value) for value in hashes}
    folders = [Tree.load(repo.cache.local, one) for one in objects if one.isdir and repo.cache.local.exists(one.value)]
    return objects | {file for folder in folders for _, _, file in folder}
