"""A linear reading of SAM's features, fitted to one clip as it goes by."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.imaging import resize
from mvhoi.tracking.sighting import HALF, Sighting
from mvhoi.types import Array

RIDGE = 0.01


def _maps(sighting: Sighting, hint: Array) -> list[Tensor]:
    assert sighting.features is not None
    hints = torch.from_numpy(hint)[None, None]
    return [*(level.cpu() for level in sighting.features), hints, torch.ones(1, 1, 1, 1)]


class Probe:
    def __init__(self) -> None:
        self._moments: Tensor | None = None  # of the features and, last, the answer
        self._weights: Tensor | None = None

    @torch.inference_mode()
    def learn(self, sighting: Sighting, hint: Array, answer: Array, weight: Array) -> None:
        """Take in one key frame. `hint` is one more feature; it, `answer` and `weight` are (HALF, HALF)."""
        maps = [*_maps(sighting, hint), *(torch.from_numpy(each).float()[None, None] for each in (answer, weight))]
        along = (torch.arange(40) + 0.5) / 20 - 1
        grid = torch.stack(torch.meshgrid(along, along, indexing="xy"), -1)[None]
        rows = torch.cat(
            [functional.grid_sample(each, grid, padding_mode="border", align_corners=False) for each in maps], 1
        )
        rows, weights = rows[0, :-1].flatten(1), rows[0, -1].flatten()
        moments = ((rows * weights) @ rows.T).double()
        self._moments, self._weights = moments if self._moments is None else self._moments + moments, None

    @torch.inference_mode()
    def belief(self, sighting: Sighting, hint: Array) -> Array:
        """(HALF, HALF), near 1 where the answer would be yes and near 0 where it would be no."""
        if self._weights is None:
            assert self._moments is not None
            features, count = self._moments[:-1, :-1], self._moments[-2, -2] + 1e-6
            spread = features.diagonal() - features[-1] ** 2 / count
            self._weights = torch.linalg.solve(
                features + torch.diag(RIDGE * spread + 1e-3), self._moments[:-1, -1]
            ).float()
        maps = _maps(sighting, hint)
        parts = self._weights.split([each.shape[1] for each in maps])
        shares = [torch.einsum("chw,c->hw", each[0], part).numpy() for each, part in zip(maps, parts, strict=True)]
        return np.sum([resize(share, HALF) for share in shares], 0)
