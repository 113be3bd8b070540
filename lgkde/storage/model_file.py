"""A model as one safetensors file: tensors, plain JSON and Arrow tables, with a format version and no pickle."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from lgkde.data.graphs import Graphs, offsets_of
from lgkde.data.schema import Schema
from lgkde.errors import InputError
from lgkde.model.density import DensityModel
from lgkde.settings import Settings
from lgkde.stats.calibration import Calibration
from lgkde.whole_files import whole_file

FORMAT = 1
PROBES = 4
PROBE_TOLERANCE = 0.02  # far above the rounding between devices, far below any change to the method


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a detector learns before calibration.

    Attributes:
        packed_references: the reference graphs as `pack` gives them, unpacked only to explain a score.
        training_graphs: how many graphs it learned from.
    """

    model: DensityModel
    schema: Schema
    packed_references: dict[str, Tensor]
    training_graphs: int
    trimmed: list[str]
    history: list[dict[str, float]]

    @cached_property
    def references(self) -> Graphs:
        return self.schema.conform(unpack(self.packed_references))


def write_model(path: str | Path, learned: Learned, calibration: Calibration | None, gamma_th: float) -> None:
    model = learned.model
    # A few graphs with their scores let `read_model` notice a release that would score this model differently.
    probes = learned.references[np.argsort(learned.references.node_counts, kind="stable")[:PROBES]]
    groups = {"model": model.tensors(), "references": learned.packed_references, "probes": pack(probes)}
    if calibration:
        groups["calibration"] = {
            name: torch.from_numpy(getattr(calibration, name).copy()) for name in ("scores", "nodes", "edges")
        }
    facts = {
        "format": FORMAT,
        "settings": replace(model.settings, gamma_th=gamma_th, device="auto").to_dict(),
        "schema": learned.schema.to_dict(),
        "widths": model.metric.widths,
        "training_graphs": learned.training_graphs,
        "trimmed": learned.trimmed,
        "history": learned.history,
        "held_out_outliers": calibration.outliers if calibration else (),
        "probe_scores": model.score(probes)[0].tolist(),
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
        learned, calibration = _assemble(facts, groups, device)
        scores = learned.model.score(learned.schema.conform(unpack(groups["probes"])))[0]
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
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _assemble(
    facts: dict[str, Any], groups: dict[str, dict[str, Tensor]], device: torch.device
) -> tuple[Learned, Calibration | None]:
    settings, schema = Settings.resolve(**facts["settings"]), Schema.from_dict(facts["schema"])
    model = DensityModel.restore(settings, schema, facts["widths"], groups["model"], device)
    learned = Learned(model, schema, groups["references"], facts["training_graphs"], facts["trimmed"], facts["history"])
    held_out = {name: tensor.numpy() for name, tensor in groups.get("calibration", {}).items()}
    outliers = tuple(facts["held_out_outliers"])
    return learned, Calibration(**held_out, gamma_th=settings.gamma_th, outliers=outliers) if held_out else None


def pack(graphs: Graphs) -> dict[str, Tensor]:
    """Turn sound graphs into compressed Arrow tables, each held as a tensor of bytes."""
    tables = {
        "graphs": pd.DataFrame({"id": graphs.ids, "nodes": graphs.node_counts, "edges": graphs.edge_counts}),
        "ends": pd.DataFrame({"source": graphs.edge_index[0], "target": graphs.edge_index[1]}),
        "nodes": graphs.nodes,
        "edges": graphs.edges,
        "node_ids": pd.DataFrame({} if graphs.node_ids is None else {"id": graphs.node_ids}),
    }
    packed = {}
    for name, frame in tables.items():
        table, sink = (
            pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(),
            pa.BufferOutputStream(),
        )
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(table)
        packed[name] = torch.frombuffer(bytearray(sink.getvalue()), dtype=torch.uint8)
    return packed


def unpack(packed: dict[str, Tensor]) -> Graphs:
    tables = {name: pa.ipc.open_stream(pa.py_buffer(data.numpy())).read_pandas() for name, data in packed.items()}
    graphs = tables["graphs"]
    return Graphs(
        ids=graphs["id"].to_numpy(object),
        node_offsets=offsets_of(graphs["nodes"]),
        edge_offsets=offsets_of(graphs["edges"]),
        edge_index=tables["ends"].to_numpy().T,
        nodes=tables["nodes"].reindex(pd.RangeIndex(graphs["nodes"].sum())),
        edges=tables["edges"].reindex(pd.RangeIndex(graphs["edges"].sum())),
        reasons=np.full(len(graphs), "", object),
        node_ids=tables["node_ids"]["id"].array if "id" in tables["node_ids"] else None,
    )
