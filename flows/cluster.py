"""Score on a Dask cluster. Its workers need this package, the workspace at the same path, and Prefect's API."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError

from distributed import KilledWorker
from prefect import task
from prefect_dask import DaskTaskRunner

from .retrying import RETRIES
from .scoring import Job, score_shards

WORKER_WAIT_SECONDS = 60

score_lane = task(task_run_name="lane {lane} of {lanes}", **RETRIES)(score_shards)


class Cluster(DaskTaskRunner):
    def workers(self) -> int:
        """Count the workers, waiting a bounded time for the first."""
        deadline = time.monotonic() + WORKER_WAIT_SECONDS
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ConnectionError(f"the Dask cluster at {self.address} has no workers")
            time.sleep(0.5)
        return len(threads)

    def start(self, job: Job, most_lanes: int) -> Callable[[], None]:
        """Deal a job's shards among the workers, and return a function that waits for them.

        Each lane's worker reads the drop itself and skips the others' shards, so no graph crosses the scheduler.
        Dask gives a dead worker's lane to another.
        """
        lanes = min(self.workers(), most_lanes)
        futures = [self.submit(score_lane, {"job": job, "lane": lane, "lanes": lanes}) for lane in range(lanes)]

        def wait() -> None:
            try:
                for future in futures:
                    while not future.wrapped_future.done():
                        future.wait(timeout=5)
                        self.workers()
                for future in futures:
                    future.result()
            except CancelledError as error:
                raise ConnectionError(f"lost the Dask scheduler at {self.address}") from error
            except KilledWorker as error:
                raise RuntimeError("several workers died while scoring it") from error

        return wait
