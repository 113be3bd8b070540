"""A model as one safetensors file: tensors, plain JSON and Arrow tables, with a format version and no pickle."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lgkde.data.graphs import Graphs
from lgkde.data.schema import Schema
from lgkde.errors import InputError
from lgkde.model.density import DensityModel
from lgkde.model.method import describe, restore
from lgkde.settings import Settings
from lgkde.stats.calibration import Calibration
from lgkde.storage.migrations import FORMAT, migrate
from lgkde.storage.packing import unpack
from lgkde.whole_files import whole_file

PROBES = 4
PROBE_TOLERANCE = 0.02  # far above the rounding between devices, far below any change to the method


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a detector learns before calibration.

    Attributes:
        settings: those that it was fitted with. Scoring reads only the model's own method.
        packed_references: the reference graphs as `pack` gives them; scoring does not need them unpacked.
        probes: a few of them, likewise. Their stored scores show if a release would score this model differently.
        training_graphs: how many graphs it learned from.
    """

    model: DensityModel
    settings: Settings
    schema: Schema
    packed_references: dict[str, Tensor]
    probes: dict[str, Tensor]
    training_graphs: int
    trimmed: list[str]
    history: list[dict[str, float]]

    @cached_property
    def references(self) -> Graphs:
        return self.schema.conform(unpack(self.packed_references))

    def probe_scores(self) -> NDArray[np.float64]:
        return self.model.score(self.schema.conform(unpack(self.probes)))[0]


def choose_probes(references: Graphs) -> Graphs:
    return references[np.argsort(references.node_counts, kind="stable")[:PROBES]]


def write_model(path: str | Path, learned: Learned, calibration: Calibration | None, gamma_th: float) -> None:
    model = learned.model
    method, state = describe(model)
    groups = {"model": state, "references": learned.packed_references, "probes": learned.probes}
    if calibration:
        groups["calibration"] = {
            name: torch.from_numpy(getattr(calibration, name).copy()) for name in ("scores", "nodes", "edges")
        }
    facts = {
        "format": FORMAT,
        "settings": replace(learned.settings, gamma_th=gamma_th, device="auto").to_dict(),
        "schema": learned.schema.to_dict(),
        "method": method,
        "training_graphs": learned.training_graphs,
        "trimmed": learned.trimmed,
        "history": learned.history,
        "calibration": calibration and {"outliers": calibration.outliers, "tie": calibration.tie},
        "probe_scores": learned.probe_scores().tolist(),
    }
    tensors = {f"{group}/{name}": t.cpu().contiguous() for group, part in groups.items() for name, t in part.items()}
    text = json.dumps(facts)
    with whole_file(path) as partial:
        partial.write_bytes(save(tensors, {"lgkde": text, "checksum": _checksum(text, tensors)}))


def read_model(path: str | Path, device: torch.device) -> tuple[Learned, Calibration | None]:
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such model file")
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            facts = json.loads(header["lgkde"])
            if facts["format"] > FORMAT:
                raise InputError(
                    f"{path}: the model has format {facts['format']}, from a later release of lgkde; "
                    f"this release reads up to format {FORMAT}: upgrade lgkde"
                )
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}  # and so off the file's mapping
        if _checksum(header["lgkde"], tensors) != header["checksum"]:
            raise ValueError("its checksum is wrong")
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        migrate(facts, groups)
        learned, calibration = _assemble(facts, groups, device)
        scores = learned.probe_scores()
    except InputError:
        raise
    except (SafetensorError, KeyError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path}: the file is truncated, damaged or not an lgkde model ({error})") from error
    if not np.allclose(scores, facts["probe_scores"], PROBE_TOLERANCE, PROBE_TOLERANCE):
        raise InputError(
            f"{path}: the model no longer gives the scores that it gave when it was saved, so this installation "
            "computes differently: score with the release that trained it, or train again"
        )
    return learned, calibration


def _checksum(facts: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(facts.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().data)
    return digest.hexdigest()


def _assemble(
    facts: dict[str, Any], groups: dict[str, dict[str, Tensor]], device: torch.device
) -> tuple[Learned, Calibration | None]:
    settings, schema = Settings.resolve(**facts["settings"]), Schema.from_dict(facts["schema"])
    model = restore(facts["method"], schema, groups["model"], device)
    record = facts["training_graphs"], facts["trimmed"], facts["history"]
    learned = Learned(model, settings, schema, groups["references"], groups["probes"], *record)
    if "calibration" not in groups:
        return learned, None
    held_out = {name: tensor.numpy() for name, tensor in groups["calibration"].items()}
    outliers, tie = tuple(facts["calibration"]["outliers"]), facts["calibration"]["tie"]
    return learned, Calibration(**held_out, gamma_th=settings.gamma_th, outliers=outliers, tie=tie)
