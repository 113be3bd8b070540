"""The commands that need no workspace: `train`, `score` and `evaluate`."""

import argparse
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lgkde.cli.arguments import add_model, add_normal_classes, add_overrides, load_model, overrides
from lgkde.cli.reading import add_read_options, read_options
from lgkde.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

DATA = "a file, a folder, an archive or tu:NAME"
MEASURES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "fpr95": "FPR95",
    "false_alarm_rate": "False alarms at the threshold",
    "recall": "Recall at the threshold",
}


def add_commands(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser("train", help="fit and calibrate a model on normal graphs")
    parser.add_argument("data", metavar="DATA", help=DATA)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the model file to write")
    add_normal_classes(parser)
    parser.add_argument("--anomalies", metavar="DATA", help="a few graphs confirmed as abnormal")
    parser.add_argument("--false-alarms", metavar="DATA", help="flagged graphs confirmed as normal")
    add_overrides(parser)
    add_read_options(parser)
    parser.set_defaults(run=train)

    parser = commands.add_parser("score", help="write one row per graph: its score and flag")
    add_model(parser)
    parser.add_argument("data", metavar="DATA", help=DATA)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .csv or .parquet file")
    add_read_options(parser)
    parser.set_defaults(run=score)

    parser = commands.add_parser("evaluate", help="measure a model on graphs with known classes")
    add_model(parser)
    parser.add_argument("data", metavar="DATA", help=DATA)
    parser.add_argument("--normal-label", action="append", required=True, metavar="L", help="a class that is normal")
    parser.add_argument("--labels", type=Path, metavar="FILE", help="a graph_id,label table, if DATA has no classes")
    parser.add_argument("--json", action="store_true", help="print JSON, with shares from 0 to 1")
    add_read_options(parser)
    parser.set_defaults(run=evaluate)


def train(args: argparse.Namespace) -> None:
    from lgkde.settings import Settings

    settings = overrides(args)
    Settings.resolve(**settings)  # a slip is reported before the libraries load
    _check_output(args.out, args.data, args.anomalies, args.false_alarms)

    from lgkde.detector import LGKDE
    from lgkde.readers import read_graphs
    from lgkde.selection import normal_graphs

    graphs = normal_graphs(read_graphs(args.data, **read_options(args)), args.normal_label, args.all_normal)
    detector = LGKDE(**settings).fit(graphs, anomalies=args.anomalies, false_alarms=args.false_alarms)
    detector.save(args.out)
    print(detector.summary())
    log.info("Saved the model as %s", args.out)


def score(args: argparse.Namespace) -> None:
    from lgkde.scores import check_score_path, write_scores

    check_score_path(args.out)
    _check_output(args.out, args.data, args.model)
    counts: Counter[str] = Counter()
    write_scores(_counted(load_model(args).score_shards(args.data, **read_options(args)), counts), args.out)
    log.info(
        f"Scored {counts['scored']:,} graphs, flagged {counts['flagged']:,} and rejected {counts['rejected']:,}: %s",
        args.out,
    )


def evaluate(args: argparse.Namespace) -> None:
    from lgkde import metrics
    from lgkde.readers import read_graphs, read_labels
    from lgkde.selection import is_normal

    detector = load_model(args)
    graphs = read_graphs(args.data, **detector.schema_.options | read_options(args))
    if args.labels:
        labels = read_labels(args.labels)
        classes = [labels.get(graph, "") for graph in graphs.ids]
    elif graphs.classes is not None:
        classes = graphs.classes.tolist()
    else:
        raise InputError(f"{args.data} has no classes: give --labels FILE or --class-column")
    unknown = [graph for graph, name, ok in zip(graphs.ids, classes, graphs.sound, strict=True) if ok and name == ""]
    if unknown:
        raise InputError(f"{args.labels or args.data} gives no class for {len(unknown):,} graphs: {listing(unknown)}")
    normal = is_normal(classes, args.normal_label)
    if not normal.any():
        log.warning("No graph has the class %s: the classes are %s", listing(args.normal_label), listing(set(classes)))

    result = metrics.evaluate(detector.score(graphs), ~normal)
    if args.json:
        print(json.dumps(result))
        return
    print("Graphs: {normal:,} normal, {anomalies:,} abnormal, {rejected:,} rejected".format(**result))
    absent = "abnormal" if result["normal"] else "normal"
    for key, title in MEASURES.items():
        print(f"{title}: " + (f"undefined (no {absent} graphs)" if result[key] is None else f"{result[key]:.4f}"))


def _check_output(output: Path, *inputs: str | None) -> None:
    if output.is_dir():
        raise InputError(f"--out {output} is a folder: name a file")
    if output.exists() and any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"--out {output} would overwrite an input: name another file")


def _counted(frames: Iterable["pd.DataFrame"], counts: Counter[str]) -> Iterator["pd.DataFrame"]:
    """Pass tables of scores on, with a running count and a progress bar."""
    from tqdm import tqdm

    with tqdm(desc="Graphs", unit="graph", delay=2, leave=False, disable=None) as bar:
        for frame in frames:
            counts.update(frame["status"].value_counts().to_dict(), flagged=int(frame["is_anomaly"].sum()))
            bar.update(len(frame))
            yield frame
