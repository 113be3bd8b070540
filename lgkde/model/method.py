"""A model's method as plain data: which views, encoder and parts it has, and every constant of every piece.

    {"views": ["shape", ...], "encoder": "residual", "parts": ["graph", ...],
     "constants": {"distance.walks": {"exact_nodes": 128, ...}, "part.graph.scale": {"bend": 2.0, ...}, ...}}

Settings and class defaults decide the method of a new fit. A stored model is built from its own description alone.
"""

from typing import Any

import torch
from torch import Tensor, nn

from lgkde.data.schema import Schema
from lgkde.errors import InputError
from lgkde.model.density import DensityModel
from lgkde.model.distance import Distance, Embedding
from lgkde.model.features.encoding import Encoding, Standardiser
from lgkde.model.features.gnn import ENCODERS
from lgkde.model.features.walks import ClosedWalks
from lgkde.model.join import Join
from lgkde.model.kde import MultiScaleKDE
from lgkde.model.ops.tensors import Random
from lgkde.model.parts import PARTS
from lgkde.model.piece import Piece
from lgkde.model.plain_density import PlainDensity
from lgkde.model.trimming import Trimming
from lgkde.model.views import VIEWS
from lgkde.model.views.base import NodeView
from lgkde.settings import VIEWS as VIEW_ORDER
from lgkde.settings import Settings

STEEP = 4  # from this dimension up, the farther references add next to nothing

Method = dict[str, Any]


def new_model(settings: Settings, schema: Schema, device: torch.device) -> DensityModel:
    """Return the unfitted model that these settings ask for."""
    views = {
        name: VIEWS[name].new(weight=settings.views.get(name, 0.0))
        for name in VIEW_ORDER
        if VIEWS[name].suits(schema) and (name in settings.views or issubclass(VIEWS[name], NodeView))
    }
    if not any(view.weight for view in views.values()):
        raise InputError(f"the data has none of the views that were asked for: {', '.join(settings.views)}")
    mmd = {name: getattr(settings, name) for name in Distance.defaults()}
    distance = Distance(mmd, ClosedWalks.new(), views, ENCODERS[settings.encoder].new())
    kde = MultiScaleKDE.new(dimension=settings.dimension, **{} if settings.dimension >= STEEP else {"neighbours": 0})
    kde.start(torch.tensor(settings.bandwidths, device=device), settings.learn_mixture)
    weights = {name: getattr(settings, kind.setting) if kind.setting else 1.0 for name, kind in PARTS.items()}
    parts = {name: PARTS[name].new(weight=weight) for name, weight in weights.items() if weight}
    encoding, trimming = Encoding(schema, Standardiser.defaults()), Trimming.new() if settings.trim else None
    return DensityModel(encoding, distance, kde, parts, Join.new(), PlainDensity.new(), trimming, device)


def describe(model: DensityModel) -> tuple[Method, dict[str, Tensor]]:
    """Return a fitted model's method and its learned state, for `restore`."""
    method = {
        "views": list(model.distance.views),
        "encoder": next(name for name, kind in ENCODERS.items() if type(model.distance.encoder) is kind),
        "parts": list(model.parts),
        "constants": {path: piece.constants() for path, piece in model.named_modules() if isinstance(piece, Piece)},
    }
    anomalies = model.anomalies.tensors("anomalies") if model.anomalies else {}
    state = dict(model.state_dict())
    return method, state | model.references.tensors("references") | anomalies


def restore(method: Method, schema: Schema, tensors: dict[str, Tensor], device: torch.device) -> DensityModel:
    constants = method["constants"]
    views = {name: VIEWS[name](constants[f"distance.views.{name}"]) for name in method["views"]}
    encoder = ENCODERS[method["encoder"]](constants["distance.encoder"])
    encoder.start(Random(0, device))
    model = DensityModel(
        Encoding(schema, constants["encoding.node_numbers"]),
        Distance(constants["distance"], ClosedWalks(constants["distance.walks"]), views, encoder),
        MultiScaleKDE(constants["kde"]),
        {name: PARTS[name](constants[f"part.{name}"]) for name in method["parts"]},
        Join(constants["join"]),
        PlainDensity(constants["density"]),
        Trimming(constants["trimming"]) if "trimming" in constants else None,
        device,
    )
    for path, piece in model.named_modules():  # which reaches the pieces that others hold, too
        if isinstance(piece, Piece):
            piece.adopt(constants[path])
    tensors = {name: tensor.to(device) for name, tensor in tensors.items()}
    for name, tensor in model.state_dict(keep_vars=True).items():
        owner, _, attribute = name.rpartition(".")  # load_state_dict would need each buffer's shape beforehand
        value = nn.Parameter(tensors[name]) if isinstance(tensor, nn.Parameter) else tensors[name]
        setattr(model.get_submodule(owner), attribute, value)
    model.references = Embedding.restore(tensors, "references")
    model.anomalies = Embedding.restore(tensors, "anomalies") if "anomalies.vectors" in tensors else None
    return model.eval()
