"""Find the clear outliers in the training data, which a steep density would otherwise learn as normal."""

from torch import Tensor

from lgkde.model.tensors import quantile

CLEAR = 3.0


def outliers(squared: Tensor, copies: Tensor) -> Tensor:
    """Return [R] whether each distinct graph is a clear outlier, from [R, R] squared distances and [R] copies."""
    broad = -((1 / (squared + 0.3)) @ copies - 1 / 0.3).clamp(min=1e-9).log()
    median = quantile(broad, copies, 0.5)
    return broad > median + CLEAR * (quantile(broad, copies, 0.9) - median).clamp(min=0.1)
