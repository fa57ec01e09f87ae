"""Masked normalised cross-correlation (NCC) of high-pass pictures, over a range of shifts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mvhoi.core.types import Array


@dataclass(frozen=True, eq=False)
class MaskedSignal:
    """The three arrays that masked NCC correlates, or their spectra. Indexing applies to all."""

    values: Array  # times the weight
    energy: Array  # the squared values, times the weight
    weight: Array

    @classmethod
    def of(cls, values: Array, weight: Array, noise: float) -> Self:
        """`noise` is added to the energy as a standard deviation, so that fainter texture scores low."""
        return cls(values * weight, (values**2 + noise**2) * weight, weight)

    def __getitem__(self, index: int | slice) -> "MaskedSignal":
        return self.map(lambda array: array[index])

    def map(self, function: Callable[[Array], Array]) -> "MaskedSignal":
        return MaskedSignal(function(self.values), function(self.energy), function(self.weight))


def masked_ncc(
    first: MaskedSignal,
    second: MaskedSignal,
    correlate: Callable[[Array, Array], Array],
    energy_floor: Array | float = 0,
    norm_floor: float = 0,
) -> Array:
    """NCC = sum(a b) / sqrt((sum(a^2) + energy_floor) (sum(b^2) + energy_floor) + norm_floor^2), over the overlap.

    `correlate` gives the sum of two arrays' products at each shift. Either floor damps a small or faint overlap.
    """
    # By FFT, an empty overlap can come out slightly negative.
    first_energy = np.maximum(correlate(first.energy, second.weight), 0) + energy_floor
    second_energy = np.maximum(correlate(first.weight, second.energy), 0) + energy_floor
    return correlate(first.values, second.values) / np.sqrt(first_energy * second_energy + norm_floor**2)
