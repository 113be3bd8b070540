"""The pieces that a method is made of, and how each is written down as plain data."""

import pkgutil
from collections.abc import Iterable
from importlib import import_module
from inspect import get_annotations
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

Constants = dict[str, Any]
P = TypeVar("P", bound="Piece")


class Piece(nn.Module):
    """A module that declares all that its output depends on.

    An annotated attribute with a value is a *constant*. The value is only the default for new fits: a model file
    stores each constant, so tuning one never moves a stored model's scores. An attribute annotated as `Tensor` is
    *state*, which fitting fills in and the model file stores too.
    """

    def __init__(self, constants: Constants) -> None:
        super().__init__()
        self.adopt(constants)
        for name, kind in self._declared().items():
            if kind is Tensor:
                self.register_buffer(name, torch.empty(0, device="cpu"))

    def adopt(self, constants: Constants) -> None:
        """Take a value for every constant. None may be left to its default."""
        if constants.keys() != self.defaults().keys():
            raise ValueError(f"{type(self).__name__} has the constants {[*self.defaults()]}, got {[*constants]}")
        for name, value in constants.items():
            setattr(self, name, value)

    @classmethod
    def new(cls, **changes: Any) -> Self:
        """Make a piece to be fitted, with today's defaults."""
        return cls(cls.defaults() | changes)

    @classmethod
    def defaults(cls) -> Constants:
        return {name: getattr(cls, name) for name in cls._declared() if hasattr(cls, name)}

    def constants(self) -> Constants:
        return {name: getattr(self, name) for name in self.defaults()}

    @classmethod
    def _declared(cls) -> dict[str, Any]:
        owners = (owner for owner in reversed(cls.__mro__) if issubclass(owner, Piece))
        return {name: kind for owner in owners for name, kind in get_annotations(owner).items()}


def discover(package: str, path: Iterable[str], kind: type[P]) -> dict[str, type[P]]:
    """Return the pieces of one kind in a package, each named after its file."""
    found = {}
    for name in (module.name for module in pkgutil.iter_modules(path) if module.name != "base"):
        module = import_module(f"{package}.{name}")
        own = (value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__)
        (found[name],) = (value for value in own if isinstance(value, type) and issubclass(value, kind))
    return found
