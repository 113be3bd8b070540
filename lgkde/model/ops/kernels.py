"""Steps that a CPU does several times faster by another route than torch's usual one. Other devices take that."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, pad


def _in_numpy(values: Tensor) -> bool:
    """Whether NumPy, whose sorts and sines use the widest vector instructions, can work on a tensor's own memory."""
    return values.is_cpu and not values.requires_grad


def in_order(keys: Tensor) -> Tensor:
    """Sort [M] integers that are nearly in order, as keys that begin with a graph are. A stable sort merges runs."""
    return torch.from_numpy(np.sort(keys.numpy(), kind="stable")) if _in_numpy(keys) else keys.sort().values


def each_once(keys: Tensor) -> Tensor:
    """Return the distinct ones of [M] integers, sorted."""
    return in_order(keys).unique_consecutive()


def numbered(keys: Tensor, nearly_in_order: bool = False) -> tuple[Tensor, Tensor]:
    """Return the distinct ones of [M] integers, sorted, and each one's place among those."""
    if not _in_numpy(keys):
        return keys.unique(return_inverse=True)
    order = torch.from_numpy(keys.numpy().argsort(kind="stable" if nearly_in_order else None))
    unique, place = keys.index_select(0, order).unique_consecutive(return_inverse=True)
    return unique, torch.empty_like(place).index_copy_(0, order, place)


def smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` least of each row of [Q, R] values, in order, and their positions."""
    if not (_in_numpy(values) and 8 < count < (length := values.shape[1])):
        return values.topk(count, largest=False)
    if (size := round((length / count) ** 0.5)) > 2:
        # Each of the least lies in one of the `count` groups whose own least are the least, or in the row's remainder.
        groups = length // size
        best = _some_least(values[:, : size * groups].unflatten(1, (size, groups)).amin(1), count)
        members = (best[:, None] + groups * torch.arange(size, device="cpu")[:, None]).flatten(1)
        members = torch.cat([members, torch.arange(size * groups, length, device="cpu").expand(len(values), -1)], 1)
        positions = members.gather(1, _some_least(values.gather(1, members), count))
    else:
        positions = _some_least(values, count)
    least, order = values.gather(1, positions).sort()
    return least, positions.gather(1, order)


def _some_least(values: Tensor, count: int) -> Tensor:
    return torch.from_numpy(values.numpy().argpartition(count, 1)[:, :count])


def waves(angles: Tensor) -> tuple[Tensor, Tensor]:
    """Return cosines and sines."""
    if not _in_numpy(angles):
        return angles.cos(), angles.sin()
    return torch.from_numpy(np.cos(angles.numpy())), torch.from_numpy(np.sin(angles.numpy()))


def products(rows: Tensor, others: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return rows @ others.T + bias."""
    large = len(rows) > 16 and others.numel() >= 2**13 and rows.dtype == torch.float32
    if not (large and rows.is_cpu and torch.backends.mkldnn.is_available()) or torch.is_grad_enabled():
        return linear(rows, others, bias)
    # oneDNN uses the widest vector instructions on any maker's CPU; torch's default, MKL, has half the rate on AMD's.
    # It compiles and keeps a kernel for each shape, so it is given few shapes.
    blocks = [pad(block, (0, 0, 0, -len(block) % 64)) if len(block) % 64 else block for block in rows.split(512)]
    results = [linear(block.to_mkldnn(), others, bias).to_dense() for block in blocks]
    return (results[0] if len(results) == 1 else torch.cat(results))[: len(rows)]
