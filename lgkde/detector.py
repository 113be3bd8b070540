"""The detector, as Python users call it."""

import math
from collections.abc import Iterator, Sized
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lgkde.data.graphs import Graphs, concatenate
from lgkde.data.schema import Schema
from lgkde.data.selection import rejections, sound_graphs
from lgkde.errors import InputError, listing
from lgkde.model.ops.devices import choose_device
from lgkde.model.trimming import CLEAR, GROSS
from lgkde.readers import read_graphs, read_shards
from lgkde.scores import score_table
from lgkde.settings import Settings
from lgkde.stats.calibration import Calibration, held_out_count
from lgkde.storage.model_file import Learned, pack, read_model, write_model


class NotFittedError(InputError, AttributeError):
    """The detector was used before the step that this needs."""


class LGKDE:
    """Learns the density of normal graphs, and flags graphs that lie where it is low.

    Wherever a method takes graphs, it takes anything that `read_graphs` does.

    Args:
        gamma_th: the share of normal graphs that may be flagged; 0.05 unless the preset says otherwise.
        seed: the same seed and data give the same scores.
        settings: any other field of `lgkde.settings.Settings`, such as `preset="paper"` or `device="cpu"`.
    """

    def __init__(self, gamma_th: float | None = None, seed: int | None = None, **settings: Any) -> None:
        self._given: dict[str, Any] = {}
        self._learned: Learned | None = None
        self._calibration: Calibration | None = None
        self.set_params(gamma_th=gamma_th, seed=seed, **settings)

    # Fitting

    def fit(self, graphs: Any, y: None = None, *, anomalies: Any = None, false_alarms: Any = None) -> Self:
        """Learn from most of the normal graphs, and set the threshold on the rest.

        Args:
            graphs: normal graphs; a few anomalies among them do little harm.
            y: unused, as in scikit-learn's outlier detectors.
            anomalies: graphs confirmed as abnormal. Graphs like them score higher.
            false_alarms: flagged graphs confirmed as normal. They are learned from, and never trimmed.
        """
        schema, graphs, trusted = self._usable(graphs, false_alarms)
        held_out = np.zeros(len(graphs), bool)
        order = trusted + np.random.default_rng([self.settings.seed, 1]).permutation(len(graphs) - trusted)
        held_out[order[: held_out_count(len(order), self.gamma_th)]] = True
        return self._learn(schema, graphs[~held_out], trusted, anomalies).calibrate(graphs[held_out])

    def learn(self, graphs: Any, anomalies: Any = None, false_alarms: Any = None) -> Self:
        """Learn the density from all these graphs. `calibrate` must follow, on others."""
        return self._learn(*self._usable(graphs, false_alarms), anomalies)

    def calibrate(self, graphs: Any) -> Self:
        """Set the threshold on normal graphs that `learn` did not see."""
        model = self.learned_.model
        graphs = sound_graphs(self.conform(graphs), self.settings.max_rejected_share)
        scores = model.score(graphs)[0]
        order = scores.argsort(kind="stable")
        calibration = Calibration(scores[order], graphs.node_counts[order], graphs.edge_counts[order], self.gamma_th)
        if model.settings.trim:
            highest = graphs[order[-math.ceil(len(order) * max(0.1, self.gamma_th)) :]]
            far = model.outlyingness(highest)
            calibration = replace(calibration, outliers=tuple(sorted(highest.ids[far > CLEAR])))
            if float(model.trimming.gross_share) <= self.gamma_th:
                calibration = calibration.discounting(far > GROSS)
        self._calibration = calibration
        return self

    def _usable(self, source: Any, false_alarms: Any) -> tuple[Schema, Graphs, int]:
        """Return the schema, the sound graphs in that form, and how many false alarms stand first among them."""
        graphs = read_graphs(source)
        schema, trusted = Schema.infer(graphs), 0
        graphs = schema.conform(graphs)
        if (confirmed := _confirmed(false_alarms, schema)) is not None:
            schema, trusted = schema.widened(confirmed), int(confirmed.sound.sum())
            graphs = schema.conform(concatenate([confirmed, graphs]))
        return schema, sound_graphs(graphs, self.settings.max_rejected_share), trusted

    def _learn(self, schema: Schema, graphs: Graphs, trusted: int, anomalies: Any) -> Self:
        from lgkde.model.fit.fitting import fit_model

        device = choose_device(self.settings.device)
        if len(graphs) < 2:
            raise InputError(f"learning needs at least 2 normal graphs, but there are {len(graphs)}")
        if (anomalies := _confirmed(anomalies, schema)) is not None:
            anomalies = sound_graphs(anomalies, self.settings.max_rejected_share)
            anomalies = anomalies[-self.settings.max_references :] if len(anomalies) else None
        fit = fit_model(graphs, trusted, anomalies, schema, self.settings, device)
        trimmed = graphs.ids[fit.trimmed].tolist()
        self._learned = Learned(fit.model, schema, pack(graphs[fit.references]), len(graphs), trimmed, fit.history)
        self._calibration = None
        return self

    # Scoring

    def conform(self, graphs: Any) -> Graphs:
        """Read graphs as the training data was read, and keep the fields that the model uses."""
        return self.schema_.conform(_read_like(graphs, self.schema_))

    def score(self, graphs: Any, *, explain: bool = False) -> pd.DataFrame:
        """Return one row per graph, in input order: its score and flag, or the reason for its rejection.

        With `explain`, each flagged row also has a one-line `explanation`, and the `kind` that it shares with others.
        """
        calibration, graphs = self.calibration_, self.conform(graphs)
        sound = graphs.sound
        values = np.full((2, len(graphs)), np.nan)
        values[:, sound] = self.learned_.model.score(graphs if sound.all() else graphs[sound])
        scores = score_table(graphs, values, self.schema_, calibration)
        if not explain:
            return scores
        from lgkde.explain.explainer import with_explanations

        return with_explanations(scores, graphs, self.learned_)

    def explain(self, graphs: Any, graph_id: object = None, **options: Any) -> dict[str, Any]:
        """Say why the graph with this id, or the only graph, got its score: what `lgkde explain --json` prints."""
        from lgkde.explain.explainer import explain_one, find_graph

        graph = self.conform(find_graph(read_shards(graphs, **self.schema_.options | options), graph_id))
        return explain_one(self.score(graph), graph, self.learned_)

    def score_shards(self, source: Any, **options: Any) -> Iterator[pd.DataFrame]:
        """Yield the rows of `score` a shard at a time, in bounded memory. `options` are those of `read_graphs`."""
        return map(self.score, read_shards(source, **self.schema_.options | options))

    def decision_function(self, graphs: Any) -> NDArray[np.float64]:
        """Return anomaly scores, as PyOD does: higher is more abnormal."""
        return self._score_all(graphs)["anomaly_score"].to_numpy(copy=True)

    def predict(self, graphs: Any) -> NDArray[np.int64]:
        """Return 1 for each flagged graph and 0 for each other, as PyOD does."""
        return self._score_all(graphs)["is_anomaly"].to_numpy(np.int64)

    def _score_all(self, source: Any) -> pd.DataFrame:
        graphs = self.conform(source)
        if not graphs.sound.all():
            raise InputError(
                f"some graphs have no score: {listing(rejections(graphs))}. `score` reports each in its row"
            )
        return self.score(graphs)

    # What was learned

    @property
    def learned_(self) -> Learned:
        if self._learned is None:
            raise NotFittedError("the detector has not been fitted: call fit, or LGKDE.load")
        return self._learned

    @property
    def calibration_(self) -> Calibration:
        if self._calibration is None:
            raise NotFittedError(f"the detector has no threshold: call {'calibrate' if self._learned else 'fit'} first")
        return self._calibration

    @property
    def threshold_(self) -> float:
        """Graphs that score above this are flagged."""
        return self.calibration_.threshold

    @property
    def schema_(self) -> Schema:
        return self.learned_.schema

    @property
    def history_(self) -> list[dict[str, float]]:
        """Each epoch's `train_loss` and, where graphs were set aside for stopping, `stop_loss`."""
        return self.learned_.history

    @property
    def trimmed_(self) -> list[str]:
        """The ids of the training graphs, held-out ones included, that were clear outliers."""
        return [*self.learned_.trimmed, *(self._calibration.outliers if self._calibration else ())]

    def summary(self) -> str:
        """Say what the model uses, what it learned from, and how often it will flag a normal graph."""
        learned = self.learned_
        lines = [
            self.schema_.describe(),
            f"Learned from {learned.training_graphs:,} graphs in {len(self.history_)} epochs, "
            f"and kept {len(learned.model.copies):,} distinct ones as references",
            f"Trimmed as clear outliers: {len(self.trimmed_):,}"
            + f" ({listing(self.trimmed_, 20)})" * bool(self.trimmed_),
        ]
        if self._calibration:
            low, high = self._calibration.interval
            lines.append(
                f"Threshold: {self.threshold_:.4g}, from {len(self._calibration.scores):,} held-out graphs at gamma_th "
                f"{self.gamma_th:g}; expect false alarms on {low:.2%} to {high:.2%} of normal graphs (95% interval)"
            )
        return "\n".join(lines)

    # Files

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that needs nothing else. It holds the reference graphs: share it as you would the data."""
        write_model(Path(path), self.learned_, self._calibration, self.gamma_th)

    @classmethod
    def load(cls, path: str | PathLike[str], device: str = "auto") -> Self:
        detector = cls(device=device)
        detector._learned, detector._calibration = read_model(Path(path).expanduser(), choose_device(device))
        return detector.set_params(**detector._learned.model.settings.to_dict() | {"device": device})

    # scikit-learn's habits

    @property
    def gamma_th(self) -> float:
        return self.settings.gamma_th

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {setting.name: getattr(self.settings, setting.name) for setting in fields(Settings)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. A new `gamma_th` moves the threshold at once; the others apply from the next fit."""
        resolved = Settings.resolve(**self._given | settings)
        if self._calibration:
            self._calibration = replace(self._calibration, gamma_th=resolved.gamma_th)
        self.settings = resolved
        self._given = {name: value for name, value in (self._given | settings).items() if value is not None}
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self._given)

    def __sklearn_is_fitted__(self) -> bool:
        return self._calibration is not None

    def __repr__(self) -> str:
        usual = Settings.resolve(preset=self.settings.preset).to_dict() | {"preset": "default"}
        changed = (f"{name}={value!r}" for name, value in self.settings.to_dict().items() if value != usual[name])
        return f"LGKDE({', '.join(changed)})"


def _read_like(source: Any, schema: Schema) -> Graphs:
    """Read graphs with the options that read the training data."""
    return source if isinstance(source, Graphs) else read_graphs(source, **schema.options)


def _confirmed(source: Any, schema: Schema) -> Graphs | None:
    """Read graphs that the user has reviewed, if there are any."""
    if source is None or (isinstance(source, Sized) and not len(source)):
        return None
    return schema.conform(_read_like(source, schema))
