"""The light motion encoder: how an object turned between two crops, and how it stands in one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.crops import on_white
from mvhoi.imaging import bounds, to_float
from mvhoi.types import ANCHOR_STRIDE, LATENT, UP, Array, Box, Cutout

SIZE = 96
CELLS = SIZE // 4
BATCH = 16


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.net = nn.Sequential(*_convolution(channels, channels), nn.ReLU(), *_convolution(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.net(x))


def _convolution(before: int, after: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)]


def _stage(before: int, after: int, stride: int = 2) -> nn.Sequential:
    return nn.Sequential(*_convolution(before, after, stride), nn.ReLU(), Residual(after))


def _head(outputs: int) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(1440, 256), nn.GELU(), nn.Linear(256, outputs)]


class MotionEncoder(nn.Module):
    """Takes RGBA crops (B, 4, 96, 96) in 0..1, white outside the mask."""

    STRIDE = ANCHOR_STRIDE  # It sees only the frames at the ends of a step.

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_stage(4, 32), _stage(32, 64), Residual(64))
        self.match = nn.Conv2d(64, 64, 1)
        stages = _stage(136, 96, 1), _stage(96, 128), _stage(128, 160), _stage(160, 160)
        self.trunk = nn.Sequential(*stages, *_head(LATENT), nn.LayerNorm(LATENT))
        self.turn = nn.Linear(LATENT, 3)
        self.stance = nn.Sequential(_stage(64, 96), _stage(96, 128), _stage(128, 160), *_head(8))

    @staticmethod
    def crops(cutouts: Sequence[Cutout]) -> Array:
        """(N, 4, 96, 96) of an object in successive pictures. The zoom is steady, so that its outline may change."""
        centres, sizes = zip(*(bounds(one.mask) for one in cutouts), strict=True)
        pixels = np.array([one.pixel for one in cutouts])
        largest = maximum_filter1d(np.max(sizes, 1) * pixels, 3, mode="nearest")
        boxes = map(Box.square, centres, 1.15 * gaussian_filter1d(largest, 1, mode="nearest") / pixels)
        crops = [on_white(one, box, SIZE) for one, box in zip(cutouts, boxes, strict=True)]
        return to_float(np.stack(crops)).transpose(0, 3, 1, 2)

    def forward(self, crops: Tensor) -> Tensor:
        """From crops (B, K + 1, 4, 96, 96), the latents (B, K, 128) that lead from each to the next."""
        features = self.features(crops.flatten(0, 1)).unflatten(0, crops.shape[:2])
        return self.latent(features[:, :-1].flatten(0, 1), features[:, 1:].flatten(0, 1)).unflatten(0, (len(crops), -1))

    def features(self, crops: Tensor) -> Tensor:
        """(B, 65, 24, 24); the last channel is the mask."""
        learnt = self.stem((crops * 2 - 1).contiguous(memory_format=torch.channels_last))
        return torch.cat([learnt, functional.avg_pool2d(crops[:, 3:], 4)], 1)

    def latent(self, first: Tensor, second: Tensor) -> Tensor:
        """The motion latent (B, 128) between two crops' features."""
        axis = (torch.arange(CELLS, device=first.device) + 0.5) / CELLS * 2 - 1
        cells = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1).flatten(0, 1)
        queries, keys = (self.match(features[:, :-1]).flatten(2).mT for features in (first, second))
        chances = (queries @ keys.mT / 4 - 4 * torch.cdist(cells, cells).square()).softmax(-1)
        inside, sureness = first[:, -1:].flatten(2).mT, chances.amax(-1, keepdim=True)
        flow = (chances @ cells - cells) * inside
        hints = torch.cat([flow * 8, flow * sureness * 16, sureness * inside, inside, cells.expand_as(flow)], -1)
        return self.trunk(torch.cat([first[:, :-1], second[:, :-1], hints.mT.unflatten(2, (CELLS, CELLS))], 1))

    def stands(self, features: Tensor) -> Tensor:
        """(B, 5): the up axis, and the cosine and sine of four times the yaw."""
        return self.stance(features[:, :-1])[:, :5] / 2

    def turn_of(self, latents: Tensor) -> Tensor:
        """The rotation vectors, in the viewer's axes, that latents stand for."""
        return self.turn(latents) / 4

    def turn_between(self, first: Tensor, second: Tensor) -> Tensor:
        """Rotation vectors (B, 3) between features. Reading both ways cancels the network's bias."""
        there, back = self.turn_of(self.latent(torch.cat([first, second]), torch.cat([second, first]))).chunk(2)
        return (there - back) / 2


@dataclass(frozen=True, eq=False)
class Stances:
    """How an object stands in each of N crops."""

    up: Array  # (N, 3) unit vectors
    facing: Array  # (N,) complex: its angle is four times the yaw, and its size how box-like the object looks


@torch.inference_mode()
def read_motion(encoder: MotionEncoder, crops: Array, pairs: Array) -> tuple[Stances, Array, Tensor]:
    """Each crop's stance, the rotation vector from the first to the second crop of each pair (M, 2), and features."""
    device = encoder.turn.weight.device
    features = torch.cat([encoder.features(batch.to(device)) for batch in torch.from_numpy(crops).split(BATCH)])
    stance = torch.cat([encoder.stands(batch) for batch in features.split(BATCH)]).cpu().double().numpy()
    turns = [np.empty((0, 3))]
    for start in range(0, len(pairs), BATCH // 2):
        first, second = pairs[start : start + BATCH // 2].T
        turns.append(encoder.turn_between(features[first], features[second]).cpu().numpy())
    up = stance[:, :3] / np.linalg.norm(stance[:, :3], axis=1, keepdims=True)
    return Stances(up, stance[:, 3] + 1j * stance[:, 4]), np.concatenate(turns), features


def chained(first: Rotation, turns: Array, ups: Array, trust: Array) -> list[Rotation]:
    """The rotation after each of the turns (M, 3), given the up axis (M, 3) that is then read, and the trust in it."""
    chain = [first]
    for turn, up, weight in zip(turns, ups, trust, strict=True):
        turned = Rotation.from_rotvec(turn) * chain[-1]
        now = turned.apply(UP)
        # The stances keep the chain from leaning over, but may take another of a box's axes for up.
        chain.append(Rotation.from_rotvec(np.cross(now, up) * 0.2 * weight * (now @ up > 0.85)) * turned)
    return chain[1:]
