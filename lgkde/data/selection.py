"""Choose the graphs to train on: the normal classes, and of those the sound ones."""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lgkde.data.graphs import Graphs
from lgkde.errors import InputError, listing

log = logging.getLogger(__name__)


def is_normal(classes: ArrayLike, normal_labels: Iterable[object]) -> NDArray[np.bool_]:
    """Return which classes are among the normal labels. Numbers match by value, and words in any case."""
    wanted = {_key(label) for label in ([normal_labels] if isinstance(normal_labels, str) else normal_labels)}
    codes, distinct = pd.factorize(np.asarray(classes, object), use_na_sentinel=False)
    return np.array([_key(value) in wanted for value in distinct], bool)[codes]


def normal_graphs(graphs: Graphs, normal_labels: Iterable[object] = (), all_normal: bool = False) -> Graphs:
    """Return the graphs of the normal classes, refusing to guess which those are."""
    labels = [normal_labels] if isinstance(normal_labels, str) else list(normal_labels or ())
    if all_normal or (graphs.classes is None and not labels):
        return graphs
    if graphs.classes is None:
        raise InputError("--normal-label was given, but the data has no classes: drop it, or give --class-column")
    found = class_counts(graphs)
    if not labels:
        if len({_key(name) for name in graphs.classes[graphs.sound]} - {""}) > 1:
            raise InputError(
                f"the data has several classes: {found}. Say which are normal with --normal-label, or give --all-normal"
            )
        return graphs
    for label in labels:
        if not is_normal(graphs.classes, [label]).any():
            raise InputError(f"no graph has the class {label}: the classes are {found}")
    return graphs[is_normal(graphs.classes, labels)]


def sound_graphs(graphs: Graphs, max_rejected_share: float) -> Graphs:
    """Return the graphs that can be used, saying how many cannot and why; refuse if they are too many."""
    rejected = int((~graphs.sound).sum())
    if not rejected:
        return graphs
    message = f"{rejected:,} of {len(graphs):,} graphs were rejected: {listing(rejections(graphs))}"
    if rejected > max_rejected_share * len(graphs):
        raise InputError(
            f"{message}. That is more than max_rejected_share ({max_rejected_share:.0%}): "
            "mend the data, leave a faulty column out with --ignore-column, or raise the setting"
        )
    log.warning("%s", message)
    return graphs[graphs.sound]


def rejections(graphs: Graphs) -> list[str]:
    """Describe each reason for rejection with its graphs, commonest first."""
    ids: dict[str, list[str]] = {}
    for graph, reason in zip(graphs.ids[~graphs.sound], graphs.reasons[~graphs.sound], strict=True):
        ids.setdefault(reason, []).append(graph)
    ranked = sorted(ids.items(), key=lambda item: -len(item[1]))
    return [f"{reason} (graph{'s' * (len(own) > 1)} {listing(own, 3)})" for reason, own in ranked]


def class_counts(graphs: Graphs) -> str:
    """List the classes with their sizes, largest first."""
    counts = Counter([] if graphs.classes is None else graphs.classes.tolist())
    return listing((f"{name or '(none)'} ({count:,})" for name, count in counts.most_common()), 10)


def _key(label: object) -> object:
    text = str(label).strip().casefold()
    try:
        return text if text == "nan" else float(text)
    except ValueError:
        return text
