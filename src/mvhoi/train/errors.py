"""Measures of error that several losses share."""

from torch import Tensor

Figures = dict[str, Tensor]


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-6)


def length(vectors: Tensor, dim: int = 1) -> Tensor:
    return (vectors.square().sum(dim) + 1e-6).sqrt()


def sharpened(error: Tensor, scale: float) -> Tensor:
    """Small errors go on mattering beside the large ones that nothing in the picture could settle."""
    return 0.5 * error + 2 * scale * (error / scale).log1p()


def surprise(log_spread: Tensor, error: Tensor) -> Tensor:
    """Least where the spread is the usual error."""
    return (log_spread - (error.detach() + 1e-3).log()).abs()


def jaccard(found: Tensor, wanted: Tensor) -> Tensor:
    """(B, C) soft IoU, with 20 pixels of grace, so that finding nothing can be right."""
    both, total = (found * wanted).sum((2, 3)), (found + wanted).sum((2, 3))
    return (both + 20) / (total - both + 20)
