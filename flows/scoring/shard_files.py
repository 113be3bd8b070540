"""Shards as the readers gave them, in files that pass to the workers that score a drop, or to the next drop."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import save

from lgkde.data.graphs import Graphs
from lgkde.storage.packing import frame_of, pack, packed, unpack
from lgkde.whole_files import whole_file

_ABOUT = ("directed", "options", "ignored", "messages")
_TEXTS = ("reasons", "classes", "parents")


def save_shard(graphs: Graphs, path: Path) -> None:
    texts = {name: getattr(graphs, name) for name in _TEXTS}
    tensors = pack(graphs) | {name: packed(pd.DataFrame({name: own})) for name, own in texts.items() if own is not None}
    if graphs.periods is not None:
        tensors["periods"] = torch.tensor(graphs.periods)
    with whole_file(path) as partial:
        partial.write_bytes(save(tensors, {name: json.dumps(getattr(graphs, name)) for name in _ABOUT}))


def load_shard(path: Path) -> Graphs:
    with safe_open(path, "pt") as file:
        tensors, about = {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
    texts = {name: frame_of(tensors.pop(name))[name] for name in _TEXTS if name in tensors}
    fields = {name: own.array if name == "parents" else own.to_numpy(object, copy=True) for name, own in texts.items()}
    if "periods" in tensors:
        fields["periods"] = tensors.pop("periods").numpy()
    return replace(unpack(tensors), **fields, **{name: json.loads(about[name]) for name in _ABOUT})
