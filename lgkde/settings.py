"""The detector's settings: each default and valid range, and the presets."""

import math
import re
from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from lgkde.errors import InputError

# Each file of lgkde/model/views, with its default weight. A node view may read those before it.
VIEWS = {
    "shape": 0.0,
    "walks": 1.0,
    "rings": 0.0,
    "labels": 0.5,
    "attributes": 1.0,
    "edges": 1.0,
    "learned": 0.5,
    "subtrees": 3.0,
    "profile": 0.4,
    "size": 0.6,
}
EDITS = ("swap_labels", "spectral", "add_edge", "remove_edge")
FAULTS = ("slow_call", "scale_amount", "drop_branch", "repeat_branch", "skip_event", "swap_events")
PERTURBATIONS = (*EDITS, *FAULTS)


@dataclass(frozen=True)
class Rule:
    """What a setting may be. `read` returns the value in its proper type, or raises ValueError or TypeError."""

    says: str
    read: Callable[[Any], Any]


def _require(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError(value)
    return value


def _number(low: float, high: float) -> Rule:
    # float() also reads 1e-3, which YAML leaves as text.
    return Rule(
        f"a number from {low:g} to {high:g}",
        lambda value: _require(not isinstance(value, bool) and low <= float(value) <= high, float(value)),
    )


def _whole(low: int, high: int) -> Rule:
    return Rule(
        f"a whole number from {low:,} to {high:,}",
        lambda value: _require(_number(low, high).read(value).is_integer(), int(float(value))),
    )


def _one_of(*choices: Any) -> Rule:
    return Rule("one of " + ", ".join(map(str, choices)), lambda value: choices[choices.index(value)])


def _list(item: Rule) -> Rule:
    def read(value: Any) -> tuple[Any, ...]:
        items = tuple(map(item.read, value if isinstance(value, list | tuple) else [value]))
        return _require(0 < len(items) <= 64, items)

    return Rule(f"a list, each item {item.says}", read)


def _view_weights(value: Any) -> dict[str, float]:
    weights = {_one_of(*VIEWS).read(k): _number(0, 100).read(w) for k, w in dict(value).items()}
    return _require(sum(weights.values()) > 0, {name: weight for name, weight in weights.items() if weight})


def _setting(default: Any, rule: Rule) -> Any:
    return field(default_factory=lambda: copy(default), metadata={"rule": rule})


_FLAG = _one_of(True, False)
_WEIGHT = _number(0, 100)
_DEVICE = Rule("auto, cpu, cuda or cuda:N", lambda v: _require(bool(re.fullmatch(r"auto|cpu|cuda(:\d+)?", v)), v))
_VIEWS = Rule(f"weights from 0 to 100 by view ({', '.join(VIEWS)}), not all 0", _view_weights)


@dataclass(frozen=True)
class Settings:
    """Every setting of the detector; docs/settings.md says what each does. Make one with `resolve`."""

    preset: str = _setting("default", _one_of("default", "paper"))
    gamma_th: float = _setting(0.05, _number(1e-5, 0.5))
    seed: int = _setting(0, _whole(0, 2**32 - 1))
    device: str = _setting("auto", _DEVICE)
    max_rejected_share: float = _setting(0.05, _number(0, 1))

    # The distance between graphs
    views: Mapping[str, float] = _setting({name: weight for name, weight in VIEWS.items() if weight}, _VIEWS)
    frequencies: int = _setting(64, _whole(0, 4096))
    kernel_widths: tuple[float, ...] = _setting((0.125,), _list(_number(1e-4, 1e4)))
    pooling: str = _setting("sqrt", _one_of("sqrt", "mean"))
    rescale: bool = _setting(True, _FLAG)

    # The densities
    bandwidths: tuple[float, ...] = _setting(
        tuple(round(0.025 * math.sqrt(2) ** k, 4) for k in range(14)), _list(_number(1e-4, 1e4))
    )
    dimension: float = _setting(16.0, _number(1, 64))
    neighbours: int = _setting(20, _whole(0, 256))
    max_references: int = _setting(4096, _whole(8, 65536))
    reference_nodes: int = _setting(1024, _whole(64, 262144))
    trim: bool = _setting(True, _FLAG)

    # The weight of each file of lgkde/model/parts
    contrast_weight: float = _setting(2.7, _WEIGHT)
    novelty_weight: float = _setting(1.0, _WEIGHT)
    count_weight: float = _setting(0.3, _WEIGHT)
    total_weight: float = _setting(2.0, _WEIGHT)
    excess_weight: float = _setting(4.5, _WEIGHT)
    node_weight: float = _setting(0.0, _WEIGHT)
    anomaly_weight: float = _setting(1.0, _WEIGHT)
    rarity_weight: float = _setting(1.0, _WEIGHT)
    value_weight: float = _setting(1.0, _WEIGHT)
    slowest_weight: float = _setting(1.0, _WEIGHT)

    # Training
    encoder: str = _setting("residual", _one_of("residual", "gcn"))
    perturbations: tuple[str, ...] = _setting(PERTURBATIONS, _list(_one_of(*PERTURBATIONS)))
    swap_share: float = _setting(0.05, _number(0, 1))
    spectral_nodes: int = _setting(16, _whole(4, 4096))
    epochs: int = _setting(30, _whole(0, 10000))
    epoch_steps: int = _setting(8, _whole(1, 1000))
    batch_nodes: int = _setting(1200, _whole(64, 10**7))
    learning_rate: float = _setting(0.006, _number(1e-6, 1))
    weight_decay: float = _setting(0.0, _number(0, 1))
    learn_mixture: bool = _setting(True, _FLAG)
    stop_share: float = _setting(0.1, _number(0, 0.5))

    @classmethod
    def resolve(cls, **overrides: Any) -> "Settings":
        """Return the preset's settings with the overrides applied; None leaves a setting as the preset has it."""
        rules: dict[str, Rule] = {setting.name: setting.metadata["rule"] for setting in fields(cls)}
        values = {}
        for name, value in overrides.items():
            if name not in rules:
                close = get_close_matches(name, rules, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(rules)}"
                raise InputError(f"there is no setting {name!r}; {hint}")
            try:
                if value is not None:
                    values[name] = rules[name].read(value)
            except (ValueError, TypeError):
                raise InputError(f"{name} must be {rules[name].says}, got {value!r}") from None
        settings = cls(**(deepcopy(PAPER) if values.get("preset") == "paper" else {}) | values)
        if settings.frequencies and len(settings.kernel_widths) > 1:
            raise InputError("several kernel_widths need exact MMD: set frequencies to 0")
        return settings

    @property
    def common_scale(self) -> bool:
        """Whether any two fits put their scores on one scale. A bare -log f, as the paper has it, is on none."""
        return bool(self.rarity_weight or self.count_weight)

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for YAML or JSON, which `resolve` reads back."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}


PAPER: dict[str, Any] = {
    "gamma_th": 0.1,
    "views": {"learned": 1.0},
    "frequencies": 0,
    "kernel_widths": (0.01, 0.1, 1.0, 10.0, 100.0),
    "pooling": "mean",
    "rescale": False,
    "bandwidths": (0.01, 0.1, 1.0, 10.0, 100.0),
    "dimension": 1.0,
    "neighbours": 0,
    **{own.name: 0.0 for own in fields(Settings) if own.name.endswith("_weight") and own.name != "anomaly_weight"},
    "trim": False,
    "encoder": "gcn",
    "perturbations": ("swap_labels", "spectral"),
    "swap_share": 0.2,
    "spectral_nodes": 512,
    "epochs": 100,
    "epoch_steps": 1,
    "batch_nodes": 4000,
    "learning_rate": 0.01,
    "weight_decay": 0.1,
    "stop_share": 0.0,
}
