"""Where the work runs: which device, in pieces of what size, and on which cores."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lgkde.data.graphs import Graphs
from lgkde.errors import InputError
from lgkde.model.ops.tensors import runs

CHUNK_COST = 2**15  # nodes, roughly, that are worked on at a time
LEAST_CHUNK_COST = 2**11  # below this, a core is not worth starting

Item = TypeVar("Item")
Result = TypeVar("Result")


def choose_device(name: str) -> torch.device:
    """Turn the `device` setting into a device that exists."""
    device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {name} was asked for, but torch {torch.__version__} finds {torch.cuda.device_count()} "
            "CUDA devices here: use device cpu or auto, or check the driver and that torch is a CUDA build"
        )
    return device


def memory_factor(device: torch.device) -> int:
    """Return how many times larger than on a CPU, where they should fit its cache, the pieces of work can be."""
    return max(1, torch.cuda.get_device_properties(device).total_memory >> 30) if device.type == "cuda" else 1


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> Iterator[Result]:
    """Map in order, one item to a core.

    The operations on graphs are too small for torch to share out well, and this way their rounding is the same on any
    number of cores.
    """
    cores = min(torch.get_num_threads(), len(items))

    def on_one_core(item: Item) -> Result:
        torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the limit
        with _openmp().limit(limits=1):  # this thread alone; `torch.set_num_threads` would change the whole process
            return work(item)

    if device.type != "cpu":
        yield from map(work, items)
    elif cores > 1:
        with ThreadPoolExecutor(cores) as pool:
            yield from pool.map(on_one_core, items)
    else:
        yield from map(on_one_core, items)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def chunks(graphs: Graphs, device: torch.device, order: NDArray[np.intp] | slice = slice(None)) -> Iterator[slice]:
    """Cut graphs, taken in this order, into runs that each take about the same work and memory."""
    nodes, rows = graphs.node_counts, graphs.edge_counts + graphs.step_counts
    walks = np.where(nodes <= 205, nodes**2 // 128, 64)  # exact walks are dear, and large graphs do without
    costs = torch.from_numpy((nodes + rows // 8 + walks + 8)[order])
    total = int(costs.sum())
    count = math.ceil(total / (CHUNK_COST * memory_factor(device)))
    if device.type == "cpu" and total >= 2 * LEAST_CHUNK_COST:
        count += count % 2  # to share out evenly; following the number of cores would let it change the rounding
    return runs(costs, total / max(count, 1))
