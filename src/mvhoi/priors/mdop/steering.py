"""Reading an anchor's pose from its product coordinates, and keeping a rollout on its course."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.core.types import Array
from mvhoi.models.mdop.adapters import LightAdapter
from mvhoi.models.mdop.model import Prediction
from mvhoi.priors.states import DISTANCE, HALF_SIDE

EVERY = 3  # Pixels between those that are read.
SLACK = np.radians(7)  # How far from its course a latent may lead.


def poses_of(prediction: Prediction, expected: Array) -> Array:
    """Rotations (B, 3, 3) that put each pixel's product point at that pixel.

    A thin product seen square on does not show its tilt, so the fit leans a little towards `expected`.
    """
    assert prediction.alpha is not None
    assert prediction.coordinates is not None
    maps = torch.cat([prediction.coordinates, prediction.alpha.sigmoid() ** 4], 1).detach()[..., 1::EVERY, 1::EVERY]
    points, weights = np.split(maps.flatten(2).mT.double().cpu().numpy(), [3], -1)
    along = ((np.arange(1, prediction.alpha.shape[-1], EVERY) + 0.5) / prediction.alpha.shape[-1] * 2 - 1) * HALF_SIDE
    seen = np.stack(np.meshgrid(along, -along), -1).reshape(-1, 2)
    weighted, pull = (points * weights / (weights.sum(1, keepdims=True) + 1e-9)).mT, 1e-3
    rotation = expected
    for _ in range(3):  # Each round takes the perspective from the one before.
        flat = seen * (1 - points @ rotation[:, 2, :, None] / DISTANCE)
        axes = np.linalg.solve(weighted @ points + pull * np.eye(3), weighted @ flat + pull * expected[:, :2].mT)
        left, _, right = np.linalg.svd(axes.mT, full_matrices=False)
        across = left @ right
        rotation = np.concatenate([across, np.cross(across[:, :1], across[:, 1:])], 1)
    return rotation


def steered(adapter: LightAdapter, latents: Tensor, turns: Array, needed: Array, forced: Array | bool) -> Tensor:
    """Latents (B, 128) that stand for `turns` (B, 3), replaced where those are not the ones that are needed."""
    off = (Rotation.from_rotvec(needed) * Rotation.from_rotvec(turns).inv()).magnitude()
    exact = adapter.latent_for(torch.from_numpy(needed).to(latents.device, torch.float32))
    return torch.where(torch.from_numpy((off > SLACK) | forced).to(latents.device)[:, None], exact, latents)
