"""The motion encoder: how an object turned between two crops, and how it stands in one."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.crops import crop
from mvhoi.imaging import bounds
from mvhoi.types import Array, Box
from mvhoi.weights import MOTION_ENCODER, load_into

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

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_stage(4, 32), _stage(32, 64), Residual(64))
        self.match = nn.Conv2d(64, 64, 1)
        stages = _stage(136, 96, 1), _stage(96, 128), _stage(128, 160), _stage(160, 160)
        self.trunk = nn.Sequential(*stages, *_head(128), nn.LayerNorm(128))
        self.turn = nn.Linear(128, 3)
        self.stance = nn.Sequential(_stage(64, 96), _stage(96, 128), _stage(128, 160), *_head(8))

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

    def turn_between(self, first: Tensor, second: Tensor) -> Tensor:
        """Rotation vectors (B, 3) in the viewer's axes. Reading both ways cancels the network's bias."""
        there, back = (self.turn(self.latent(torch.cat([first, second]), torch.cat([second, first]))) / 4).chunk(2)
        return (there - back) / 2


@dataclass(frozen=True, eq=False)
class Stances:
    """How an object stands in each of N crops."""

    up: Array  # (N, 3) unit vectors
    facing: Array  # (N,) complex: its angle is four times the yaw, and its size how box-like the object looks


def object_crop(picture: Array, mask: Array, side: float) -> Array:
    """(4, 96, 96): the square of this side round a mask, as the encoder takes it."""
    cut_out = np.dstack([np.where(mask[..., None], 255 - picture, 0), mask * np.uint8(255)])
    small = crop(cut_out, Box.square(bounds(mask)[0], side), SIZE, outside=0).transpose(2, 0, 1) / np.float32(255)
    return np.concatenate([1 - small[:3], small[3:]])


@torch.inference_mode()
def read_motion(encoder: MotionEncoder, crops: Array, pairs: Array) -> tuple[Stances, Array]:
    """Each crop's stance, and the rotation vector from the first to the second crop of each pair (M, 2)."""
    device = encoder.turn.weight.device
    features = torch.cat([encoder.features(batch.to(device)) for batch in torch.from_numpy(crops).split(BATCH)])
    stance = torch.cat([encoder.stance(batch[:, :-1]) for batch in features.split(BATCH)]).cpu().double().numpy() / 2
    turns = [np.empty((0, 3))]
    for start in range(0, len(pairs), BATCH // 2):
        first, second = pairs[start : start + BATCH // 2].T
        turns.append(encoder.turn_between(features[first], features[second]).cpu().numpy())
    up = stance[:, :3] / np.linalg.norm(stance[:, :3], axis=1, keepdims=True)
    return Stances(up, stance[:, 3] + 1j * stance[:, 4]), np.concatenate(turns)


@cache
def load_motion_encoder(device: torch.device, path: Path | None = None) -> MotionEncoder:
    encoder = MotionEncoder()
    load_into(encoder, path or MOTION_ENCODER)
    return encoder.to(device).eval().requires_grad_(False)
