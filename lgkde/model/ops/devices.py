"""Where the work runs: which device, in pieces of what size, and on which cores."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from lgkde.errors import InputError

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


def room(device: torch.device) -> int:
    """Return how many times larger than on a CPU, where they should fit its cache, the pieces of work can be."""
    return max(1, torch.cuda.get_device_properties(device).total_memory >> 30) if device.type == "cuda" else 1


def on_all_cores(work: Callable[[Item], Result], items: Sequence[Item], device: torch.device) -> Iterator[Result]:
    """Map in order, one item to a core.

    The operations on graphs are too small for torch to share out well, and this way their rounding is the same on any
    number of cores.
    """
    cores = min(torch.get_num_threads(), len(items))
    if device.type != "cpu":
        yield from map(work, items)
    elif cores > 1:
        with ThreadPoolExecutor(cores, initializer=_keep_to_one_core) as pool:
            yield from pool.map(work, items)
    else:
        for item in items:
            with _openmp().limit(limits=1):
                result = work(item)
            yield result


def _keep_to_one_core() -> None:
    """Limit this thread alone; `torch.set_num_threads` would change the whole process."""
    torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the limit
    _openmp().limit(limits=1)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
