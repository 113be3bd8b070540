"""Decide where each drop is scored: here, or on the cluster."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from lgkde.errors import import_extra

from ..errors import TRANSIENT_ERRORS
from .claims import Claim, DropSource

if TYPE_CHECKING:
    from .cluster import Cluster

AHEAD = 32  # drops that a cluster may work on at once


class Placement(ExitStack):
    """Sends large drops and backfills to the cluster, if there is one, and connects to it on first need."""

    def __init__(self, source: DropSource) -> None:
        super().__init__()
        self.source, self.rules = source, source.workspace.params.cluster

    def claims(self) -> Iterator[Claim]:
        """Yield each claim when its turn comes. Those on the cluster run while the caller does the others."""
        running: deque[Claim] = deque()
        for drop, entry in self.source.drops():
            try:
                if not (claim := self.source.claim(drop, entry)):
                    continue
                self._place(claim)
            except TRANSIENT_ERRORS as error:  # any other, such as a damaged model, ends the run
                self.source.failed(drop, entry, error)
                continue
            if not claim.wait_for_cluster:
                yield claim
                continue
            running.append(claim)
            if len(running) >= AHEAD:
                yield running.popleft()
        yield from running

    def _place(self, claim: Claim) -> None:
        megabytes = sum(size for _, size, _ in claim.drop.snapshot) / 1e6
        if self.rules.address and (megabytes >= self.rules.min_megabytes or claim.job == "backfill"):
            shares = math.ceil(megabytes / max(self.rules.min_megabytes, 1))  # a worker's share must repay its start
            claim.wait_for_cluster = self._cluster.start(claim.work, most_shares=max(shares, 1))

    @cached_property
    def _cluster(self) -> "Cluster":
        import_extra("prefect_dask", "cluster")
        from .cluster import Cluster

        return self.enter_context(Cluster(address=self.rules.address))
