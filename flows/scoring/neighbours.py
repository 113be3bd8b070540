"""What a drop takes from the drops around it, and leaves for the next, to mend the graphs that they cut in two.

Each drop still has one row for each of its traces or sessions.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import pandas as pd

from lgkde.data.graphs import Graphs
from lgkde.detector import LGKDE
from lgkde.errors import InputError
from lgkde.readers import read_shards
from lgkde.whole_files import whole_file

from ..workspace import Workspace
from ..workspace.files import read_json, remove, write_json
from .cut_sessions import mended_sessions
from .cut_traces import mended_traces, span_rows
from .inbox import Drop
from .shard_files import load_shard, save_shard

LOOK_BACK = 3  # drops that a trace or a session may have begun in
KEPT_DROPS = 8
LARGEST_LOOK_AHEAD = 64e6  # bytes of a waiting drop that is worth reading twice

_PLAN = "neighbours"

log = logging.getLogger("lgkde")


def note_neighbours(
    workspace: Workspace, folder: Path, key: str, earlier: Sequence[str], following: Drop | None
) -> None:
    """Leave word in a claim's folder of the keys of the drops before it, and of the drop that waits after it."""
    ends = workspace.state / "trace-ends" / folder.parent.name  # each job has its own, under its own lock
    remove(ends / key)
    others = [path for path in ends.glob("*") if path.name not in earlier]
    for path in sorted(others, key=lambda path: path.stat().st_mtime)[: LOOK_BACK - KEPT_DROPS]:
        remove(path)
    near = following and sum(size for _, size, _ in following.snapshot) <= LARGEST_LOOK_AHEAD
    plan = {
        "own": str(ends / key),
        "earlier": [str(ends / other) for other in earlier if other != key],
        "following": str(following.path) if following and near else None,
    }
    write_json(folder / _PLAN, plan)


def mended(graphs: Graphs, number: int, folder: Path, detector: LGKDE) -> Graphs:
    """Return a shard with its graphs joined to their earlier pieces, and with those that are still pieces marked."""
    if (graphs.parents is None and graphs.periods is None) or not (folder / _PLAN).exists():
        return graphs
    plan = read_json(folder / _PLAN)
    earlier, own = list(map(Path, plan["earlier"])), Path(plan["own"], f"{number:08}")
    if graphs.parents is None:
        graphs, unfinished = mended_sessions(graphs, _kept_sessions(earlier), detector)
        if len(unfinished):
            with _keeping():
                save_shard(unfinished, own.with_suffix(".graphs"))
    else:
        later = _first_spans(plan["following"], folder, detector) if plan["following"] else None
        graphs, spans = mended_traces(graphs, earlier, later, detector.learned_.references)
        with _keeping(), whole_file(own.with_suffix(".parquet")) as partial:
            spans.to_parquet(partial)
    if count := graphs.pieces.sum():
        log.info("%s graphs are only pieces, and are judged if a later drop completes them", f"{count:,}")
    return graphs


@contextmanager
def _keeping() -> Iterator[None]:
    try:
        yield
    except (PermissionError, FileNotFoundError) as error:  # as on a cluster whose workers are another user
        log.warning("The next drop cannot be joined to this one: %s", error)


def _kept_sessions(folders: list[Path]) -> Iterator[Graphs]:
    for path in (path for folder in folders for path in sorted(folder.glob("*.graphs"))):
        with suppress(FileNotFoundError):
            yield load_shard(path)


@lru_cache(maxsize=1)
def _first_spans(path: str, claim: Path, detector: LGKDE) -> pd.DataFrame | None:
    """Read the start of the next drop, once for each claim. Its faults are reported when its own turn comes."""
    with suppress(InputError, OSError):
        graphs = next(read_shards(Path(path), **detector.schema_.options))
        return None if graphs.parents is None else span_rows(graphs)
    return None
