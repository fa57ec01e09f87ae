"""Reading an anchor's pose from its product coordinates, and keeping a rollout on its trajectory."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvhoi.core.types import Array
from mvhoi.models.mdop.adapters import LightAdapter
from mvhoi.models.mdop.model import Prediction
from mvhoi.priors.states import DISTANCE, HALF_SIDE

STRIDE = 3  # Pixels between those that are read.
PRIOR_WEIGHT = 1e-3  # Of the expected rotation, where the pixels' weights sum to 1.
ITERATIONS = 3  # Each corrects for perspective with the rotation of the one before.
SLACK = np.radians(7)  # How far from the trajectory a latent may lead before it is replaced.


def poses_of(prediction: Prediction, expected: Array) -> Array:
    """Rotations (B, 3, 3) from the pixels' product coordinates, by iterated scaled-orthographic least squares.

    A thin product seen square on does not constrain its tilt, so the fit is regularised towards `expected`.
    """
    assert prediction.alpha is not None
    assert prediction.coordinates is not None
    maps = torch.cat([prediction.coordinates, prediction.alpha.sigmoid() ** 4], 1).detach()[..., 1::STRIDE, 1::STRIDE]
    points, weights = np.split(maps.flatten(2).mT.double().cpu().numpy(), [3], -1)
    along = ((np.arange(1, prediction.alpha.shape[-1], STRIDE) + 0.5) / prediction.alpha.shape[-1] * 2 - 1) * HALF_SIDE
    seen = np.stack(np.meshgrid(along, -along), -1).reshape(-1, 2)
    weighted = (points * weights / (weights.sum(1, keepdims=True) + 1e-9)).mT
    rotation = expected
    for _ in range(ITERATIONS):
        flat = seen * (1 - points @ rotation[:, 2, :, None] / DISTANCE)
        normal_matrix = weighted @ points + PRIOR_WEIGHT * np.eye(3)
        axes = np.linalg.solve(normal_matrix, weighted @ flat + PRIOR_WEIGHT * expected[:, :2].mT)
        left, _, right = np.linalg.svd(axes.mT, full_matrices=False)
        across = left @ right
        rotation = np.concatenate([across, np.cross(across[:, :1], across[:, 1:])], 1)
    return rotation


def steered(adapter: LightAdapter, latents: Tensor, rotvecs: Array, needed: Array, forced: Array | bool) -> Tensor:
    """Latents (B, 128) that stand for `rotvecs` (B, 3), replaced if `forced` or over SLACK from `needed`."""
    error = (Rotation.from_rotvec(needed) * Rotation.from_rotvec(rotvecs).inv()).magnitude()
    exact = adapter.latent_for(torch.from_numpy(needed).to(latents.device, torch.float32))
    return torch.where(torch.from_numpy((error > SLACK) | forced).to(latents.device)[:, None], exact, latents)
