"""Score one large drop locally and on a Dask cluster on loopback, file to file, and report the overhead.

    python benchmarks/cluster.py [--graphs 200000] [--workers 2]

The workers share this machine's cores, so the cluster cannot be faster: the difference is what it costs.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
from distributed import LocalCluster

from lgkde.readers import read_shards
from lgkde.scores import read_scores
from lgkde_flows.example import write_traces
from lgkde_flows.workspace import Workspace

COMMAND = Path(sys.executable).with_name("lgkde")


def timed_pass(root: Path, drop: Path, *settings: str) -> tuple[float, float]:
    """Return the seconds and peak megabytes of `lgkde drops` on a copy of the drop."""
    shutil.copy(drop, root / "data/drops")
    began = time.perf_counter()
    arguments = [COMMAND, "drops", "--set=drops.settle_seconds=0", *settings]
    process = subprocess.Popen(arguments, cwd=root, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("the pass failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=200_000)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        local, small, large = Workspace.create(folder / "local").root, folder / "small.csv", folder / "large.csv"
        write_traces(local / "data/train/normal.csv", 2000, seed=0)
        write_traces(small, 100, seed=1)
        write_traces(large, args.graphs, seed=2)
        subprocess.run([COMMAND, "run"], cwd=local, check=True, capture_output=True)
        remote = shutil.copytree(local, folder / "remote", symlinks=True)

        began = time.perf_counter()
        shards = sum(1 for _ in read_shards(large))
        reading = time.perf_counter() - began
        passes = {"local": [timed_pass(local, drop) for drop in (small, large)]}
        threads = str(max((os.cpu_count() or 1) // args.workers, 1))
        os.environ["PREFECT_HOME"] = str(folder / "prefect")  # for the workers
        options = {
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
        }
        dask.config.set({f"distributed.nanny.pre-spawn-environ.{lib}_NUM_THREADS": threads for lib in ("OMP", "MKL")})
        with LocalCluster(n_workers=args.workers, threads_per_worker=1, **options) as cluster:
            settings = (f"--set=cluster.address={cluster.scheduler_address}", "--set=cluster.min_megabytes=0")
            cluster.get_client().run(
                exec, "import lgkde_flows.scoring.cluster"
            )  # a standing cluster has done its imports
            passes["cluster"] = [timed_pass(remote, drop, *settings) for drop in (small, large)]
        first, second = (read_scores(next(root.glob("data/scores/large*.csv"))) for root in (local, remote))

    print(f"{args.graphs:,} traces in {shards} shards; reading alone takes {reading:.1f} s, which each worker repeats")
    for where, ((fixed, _), (seconds, megabytes)) in passes.items():
        rate = args.graphs / seconds
        print(f"{where}: {seconds:.1f} s ({rate:,.0f} graphs/s, peak {megabytes:,.0f} MB); 100 traces: {fixed:.1f} s")
    extra = passes["cluster"][1][0] - passes["local"][1][0]
    print(f"overhead with {args.workers} workers: {extra:+.1f} s ({extra / passes['local'][1][0]:+.0%})")
    same_flags = first[["graph_id", "is_anomaly"]].equals(second[["graph_id", "is_anomaly"]])
    difference = np.abs(first["anomaly_score"] - second["anomaly_score"]).max()
    print(f"same graphs and flags: {same_flags}; largest difference in score: {difference:.2g}")
    machines = 1e9 / 86_400 / (args.graphs / passes["cluster"][1][0])
    print(f"on paper, a billion such graphs a day keep {machines:.1f} machines like this one busy")
    return int(not same_flags)


if __name__ == "__main__":
    sys.exit(main())
