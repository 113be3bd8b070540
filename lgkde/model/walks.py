"""Closed walks: each node's random-walk return probabilities, and the short rings through each link.

Small or dense graphs get exact values from padded matrix products. That is cubic in a graph's size, so large
sparse graphs get a bounded form that sees their tree-like part and their triangles. Both ignore node order.
"""

import torch
from torch import Tensor

from lgkde.model.batch import Batch, pair_keys
from lgkde.model.tensors import room, runs, spans

STEPS = 8  # return probabilities at steps 2 to 9
RINGS = 5  # rings of 3 to 6 nodes, and then of any length
LEAK = 0.002  # each node's conductance to the ground, which gives every graph's Laplacian an inverse
EXACT_NODES = 128  # graphs up to this size are always exact
DENSE_NODES = 1024  # and so are graphs up to this size that have a 32nd of all possible links
TRIANGLE_DEGREE = 64  # the bounded form sees a triangle if one of its nodes has at most this many neighbours


def closed_walks(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return [N, STEPS] return probabilities, and [H, RINGS] counts of the ways back from each link's far end.

    A way back is a walk of 2 to 5 steps that never retraces its last step, so it closes a ring of 3 to 6.
    """
    sizes, links = batch.sizes, batch.graph_sum(batch.degree)
    exact = (sizes <= EXACT_NODES) | ((sizes <= DENSE_NODES) & (sizes * sizes <= 32 * links))
    returns, rings = batch.labels.new_zeros(batch.nodes, STEPS), batch.labels.new_zeros(len(batch.links[0]), RINGS)
    first_link, local = (
        links.cumsum(0) - links,
        torch.arange(batch.nodes, device=batch.device) - batch.starts[batch.graph],
    )

    padded = ((sizes + 7) // 8 * 8).where(exact, 0)
    for width in padded.unique().tolist():
        bucket = (padded == width).nonzero()[:, 0]
        for graphs in bucket.split(max(1, 2**18 * room(batch.device) // width**2) if width else len(bucket)):
            nodes, rows = batch.node_rows(graphs), spans(first_link[graphs], links[graphs])
            if not width:
                returns[nodes], rings[rows] = bounded_walks(batch if len(graphs) == len(batch) else batch[graphs])
                continue
            node_cells = torch.repeat_interleave(sizes[graphs]) * width + local[nodes]
            link_rows = torch.repeat_interleave(links[graphs]) * width + local[batch.links[0][rows]]
            link_cells = link_rows * width + local[batch.links[1][rows]]
            adjacency = returns.new_zeros(len(graphs) * width * width).index_fill_(0, link_cells, 1)
            returns[nodes], rings[rows] = _exact_walks(adjacency.view(-1, width, width), node_cells, link_cells)
    return returns, rings


def _exact_walks(adjacency: Tensor, node_cells: Tensor, link_cells: Tensor) -> tuple[Tensor, Tensor]:
    """Work on [B, n, n] padded adjacency matrices, and read the results off at the given flat positions."""
    degree = adjacency.sum(2)
    # With S = D^-1/2 A D^-1/2, the return probability at step j + k is the product of a node's rows in S^j and S^k.
    root = degree.clamp(min=1).rsqrt()
    step = adjacency * root[:, :, None] * root[:, None, :]
    power, returns = step, []
    for _ in range(STEPS // 2):
        following = step @ power
        returns += [(power * power).sum(1), (power * following).sum(1)]
        power = following

    # Walks that never turn straight back: B_1 = A, B_2 = A² - D, B_k = A B_(k-1) - (D - I) B_(k-2).
    earlier, walks = adjacency, adjacency @ adjacency
    walks.diagonal(dim1=1, dim2=2).zero_()
    rings = [walks.view(-1)[link_cells]]
    for _ in range(RINGS - 2):
        earlier, walks = walks, (adjacency @ walks).addcmul_(earlier, 1 - degree[:, :, None])
        rings.append(walks.view(-1)[link_cells])

    # A link's effective resistance is 1 on no ring, and 1 / (1 + c) where the other ways round conduct c.
    potentials = torch.linalg.inv_ex(torch.diag_embed(degree + LEAK).double() - adjacency)[0]
    own = potentials.diagonal(dim1=1, dim2=2)
    resistance = (own[:, :, None] + own[:, None, :] - 2 * potentials).reshape(-1)[link_cells]
    rings.append((20 * (1 / resistance - 1)).float())
    return torch.stack(returns, 2).view(-1, STEPS)[node_cells], torch.stack(rings, 1).clamp_(min=0)


def bounded_walks(batch: Batch) -> tuple[Tensor, Tensor]:
    """Approximate `closed_walks` in time linear in the links: exact on trees, and at steps 2 and 3."""
    node, neighbour = batch.links
    keys, share = pair_keys(node, neighbour), 1 / batch.degree.clamp(min=1)
    reverse = pair_keys(neighbour, node).argsort()  # where each link stands the other way round
    there_and_back = share[node] * share[neighbour]

    # first[k]: the chance of a first return at step k. A walk leaves along a link, wanders in the branch behind
    # it for 2m steps (wander[m]; `avoiding` holds that branch's first returns), and comes back the same way.
    first, avoiding, wander = {}, [], [torch.ones_like(there_and_back)]
    for steps in range(2, STEPS + 1, 2):
        by_link = there_and_back * wander[-1]
        first[steps] = torch.zeros_like(share).index_add_(0, node, by_link)
        avoiding.append(first[steps][neighbour] - by_link[reverse])
        wander.append(torch.stack([f * w for f, w in zip(avoiding, reversed(wander), strict=True)]).sum(0))

    first[3], rings = torch.zeros_like(share), share.new_zeros(len(node), RINGS)
    rank = pair_keys(batch.degree, torch.arange(batch.nodes, device=batch.device))
    upward = ((rank[node] < rank[neighbour]) & (batch.degree[node] <= TRIANGLE_DEGREE)).nonzero()[:, 0]
    position = torch.arange(len(upward), device=batch.device)
    later = torch.searchsorted(node[upward], node[upward], right=True) - position - 1
    for run in runs(later, 2**21):
        # Each triangle is found once: from its lowest-ranked node, as two upward links whose far ends are linked.
        one, two = upward[run].repeat_interleave(later[run]), upward[spans(position[run] + 1, later[run])]
        wanted = pair_keys(neighbour[one], neighbour[two])
        three = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        sides = torch.stack([one, two, three])[:, keys[three] == wanted]
        corners = torch.stack([node[sides[0]], neighbour[sides[0]], neighbour[sides[1]]])
        first[3].index_add_(0, corners.flatten(), (2 * share[corners].prod(0)).repeat(3))
        rings[:, 0] += torch.bincount(sides.flatten(), minlength=len(node))
    rings[:, 0] = rings[:, 0] + rings[reverse, 0]

    returns = [torch.ones_like(share), torch.zeros_like(share)]
    for steps in range(2, STEPS + 2):
        returns.append(torch.stack([f * returns[steps - k] for k, f in first.items() if k <= steps]).sum(0))
    return torch.stack(returns[2:], 1), rings
