"""Perturbations that imitate real faults, and the choice of those that suit a kind of graph."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from lgkde.data.graphs import DURATION
from lgkde.data.schema import Schema
from lgkde.model.fit import perturb
from lgkde.model.fit.edit import Edit
from lgkde.model.fit.perturb import any_edge, any_node, first_valid, with_edges
from lgkde.model.ops.batch import Batch
from lgkde.model.ops.tensors import Random
from lgkde.settings import Settings

Perturbation = Callable[[Batch, Tensor, Random], Edit]  # it takes [G] counts: how many times to try it in each graph

BRANCH_DEPTH = 6


def suitable(batch: Batch, schema: Schema, settings: Settings, sessions: bool) -> dict[str, Perturbation]:
    """Return those of the settings' perturbations that these training graphs allow."""
    trees = batch.directed and not sessions and len(batch.target.unique()) == len(batch.target)
    timed = trees and DURATION in schema.node_attributes
    amounts = len(schema.edge_attributes) + schema.weighted, schema.directed and not schema.weighted
    allowed: dict[str, Perturbation | bool] = {
        "swap_labels": bool(schema.node_categories or schema.node_attributes) and perturb.swap_labels,
        "spectral": partial(perturb.spectral, most_nodes=settings.spectral_nodes),
        "add_edge": perturb.add_edge,
        "remove_edge": perturb.remove_edge,
        "slow_call": timed and partial(slow_call, column=list(schema.node_attributes).index(DURATION)),
        "scale_amount": not timed
        and bool(schema.node_attributes or amounts[0])
        and partial(scale_amount, edge_columns=amounts),
        "drop_branch": trees and partial(repeat_branch, times=0),
        "repeat_branch": trees and partial(repeat_branch, times=2),
        "skip_event": sessions and skip_event,
        "swap_events": sessions and swap_events,
    }
    return {name: edit for name in settings.perturbations if callable(edit := allowed[name])}


def slow_call(batch: Batch, counts: Tensor, random: Random, column: int) -> Edit:
    """Make one span far slower than its operation's usual, and its callers somewhat so."""
    edit, node = Edit.nothing(batch), any_node(batch, counts.nonzero()[:, 0], random)
    delay = batch.labels.new_zeros(batch.nodes).index_copy_(0, node, _deviations(len(node), random))
    for _ in range(BRANCH_DEPTH):
        delay = delay.scatter_reduce(0, batch.source, 0.6 * delay[batch.target] * (delay[batch.target] > 3), "amax")
    edit.node_shifts[:, column] = delay
    return edit


def scale_amount(batch: Batch, counts: Tensor, random: Random, edge_columns: tuple[int, bool]) -> Edit:
    """Multiply one number of a node or of an edge by a large or a small factor.

    Args:
        edge_columns: how many of the edges' features are the user's numbers, and whether a count of repeats follows.
    """
    edit, (numbers, counted) = Edit.nothing(batch), edge_columns
    graph = with_edges(batch, counts.clamp(max=1)) if numbers else counts.nonzero()[:, 0]
    column = random.below(torch.full_like(graph, batch.attributes.shape[1] + numbers)) - batch.attributes.shape[1]
    shift = _deviations(len(graph), random) * (random.uniform(len(graph)) - 0.5).sign()
    on_node = column < 0
    edit.node_shifts[any_node(batch, graph[on_node], random), column[on_node]] = shift[on_node]
    edit.edge_shifts[any_edge(batch, graph[~on_node], random), -1 - counted - column[~on_node]] = shift[~on_node]
    return edit


def repeat_branch(batch: Batch, counts: Tensor, random: Random, times: int) -> Edit:
    """Leave out one call with all that it calls, or make it twice."""
    top = batch.target[any_edge(batch, with_edges(batch, counts.clamp(max=1)), random)]
    inside = torch.zeros_like(batch.colours).index_fill_(0, top, 1)
    for _ in range(BRANCH_DEPTH):
        inside = inside.scatter_reduce(0, batch.target, inside[batch.source], "amax")
    inside *= (batch.graph_sum(inside) < batch.sizes)[batch.graph]  # a ring of calls would go whole
    return replace(Edit.nothing(batch), repeats=1 + (times - 1) * inside)


def skip_event(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Turn a → b → c into a → c, without b."""
    source, target = batch.source, batch.target

    def draw(graph: Tensor) -> tuple[Tensor, ...]:
        first = any_edge(batch, graph, random)
        return first, torch.searchsorted(source, target[first]).clamp(max=len(source) - 1)

    def valid(first: Tensor, second: Tensor) -> Tensor:
        middle = target[first]
        return (source[second] == middle) & (source[first] != middle) & (target[second] != middle)

    first, second = first_valid(with_edges(batch, counts.clamp(max=1)), draw, valid)
    edit = replace(Edit.nothing(batch), source=source[first], target=target[second], like=first)
    edit.repeats[target[first]] = 0
    return edit


def swap_events(batch: Batch, counts: Tensor, random: Random) -> Edit:
    """Exchange two events of which one follows the other."""
    edit, edge = Edit.nothing(batch), any_edge(batch, with_edges(batch, counts.clamp(max=1)), random)
    edit.donors[batch.source[edge]], edit.donors[batch.target[edge]] = batch.target[edge], batch.source[edge]
    return edit


def _deviations(count: int, random: Random) -> Tensor:
    """Draw how many standard deviations a faulty number is off by."""
    return 4 + 4 * random.uniform(count)
