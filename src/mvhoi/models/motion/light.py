"""The light motion encoder: a CNN that regresses the relative rotation between two crops, and orientation in one."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import ANCHOR_STRIDE, LATENT
from mvhoi.models.graphs.part import Part
from mvhoi.models.motion.reader import SIZE, MotionReader, light_crops

CELLS = SIZE // 4
# The weights were trained with these factors, so none can change without training again.
TEMPERATURE, LOCALITY = 4, 4  # Of the matching softmax; the second weighs squared distance, in half sides of a crop.
FLOW_GAIN, CONFIDENT_FLOW_GAIN = 8, 16  # On the flow that the trunk is given.
ORIENTATION_SCALE, ROTVEC_SCALE = 2, 4  # The heads' outputs over the values that they stand for.


class Match(NamedTuple):
    latent: Tensor  # (B, 128)
    logits: Tensor  # (B, cells, cells), the cost volume from the first crop's cells to the second's
    places: Tensor  # (B, cells, 2), its soft argmax, in -1..1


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
    crops = staticmethod(light_crops)

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_stage(4, 32), _stage(32, 64), Residual(64))
        self.match = nn.Conv2d(64, 64, 1)
        stages = _stage(136, 96, 1), _stage(96, 128), _stage(128, 160), _stage(160, 160)
        self.trunk = nn.Sequential(*stages, *_head(LATENT), nn.LayerNorm(LATENT))
        self.turn = nn.Linear(LATENT, 3)
        self.stance = nn.Sequential(_stage(64, 96), _stage(96, 128), _stage(128, 160), *_head(8))

    def forward(self, crops: Tensor) -> Tensor:
        """From crops (B, K + 1, 4, 96, 96), the latents (B, K, 128) that lead from each to the next."""
        features = self.features(crops.flatten(0, 1)).unflatten(0, crops.shape[:2])
        return self.latent(features[:, :-1].flatten(0, 1), features[:, 1:].flatten(0, 1)).unflatten(0, (len(crops), -1))

    def features(self, crops: Tensor) -> Tensor:
        """(B, 65, 24, 24); the last channel is the mask."""
        learnt = self.stem((crops * 2 - 1).contiguous(memory_format=torch.channels_last))
        return torch.cat([learnt, functional.avg_pool2d(crops[:, 3:], 4)], 1)

    def latent(self, first: Tensor, second: Tensor) -> Tensor:
        return self.matched(first, second).latent

    def matched(self, first: Tensor, second: Tensor) -> Match:
        """The motion latent, from two crops' features and the soft-argmax flow of their cost volume."""
        axis = (torch.arange(CELLS, device=first.device) + 0.5) / CELLS * 2 - 1
        cells = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1).flatten(0, 1)
        queries, keys = (self.match(features[:, :-1]).flatten(2).transpose(1, 2) for features in (first, second))
        logits = queries @ keys.transpose(1, 2) / TEMPERATURE - LOCALITY * (cells[:, None] - cells).square().sum(-1)
        probabilities = logits.softmax(-1)
        inside, confidence = first[:, -1:].flatten(2).transpose(1, 2), probabilities.amax(-1, keepdim=True)
        with torch.autocast(first.device.type, enabled=False):  # In bfloat16 a small flow would be rounded away.
            places = probabilities @ cells
        flow = (places - cells) * inside
        flows = flow * FLOW_GAIN, flow * confidence * CONFIDENT_FLOW_GAIN
        hints = torch.cat([*flows, confidence * inside, inside, cells.expand_as(flow)], -1)
        both = torch.cat([first[:, :-1], second[:, :-1], hints.transpose(1, 2).reshape(-1, 8, CELLS, CELLS)], 1)
        return Match(self.trunk(both), logits, places)

    def stands(self, features: Tensor) -> Tensor:
        """The orientation (B, 5): the up axis, and the cosine and sine of four times the yaw."""
        return self.stance(features[:, :-1])[:, :5] / ORIENTATION_SCALE

    def turn_of(self, latents: Tensor) -> Tensor:
        """The rotation vectors, in the viewer's axes, that latents stand for."""
        return self.turn(latents) / ROTVEC_SCALE

    def rotvec_between(self, first: Tensor, second: Tensor) -> Tensor:
        """Rotation vectors (B, 3) between features. Averaging both directions cancels the network's bias."""
        forward, backward = self.turn_of(self.latent(torch.cat([first, second]), torch.cat([second, first]))).chunk(2)
        return (forward - backward) / 2

    def parts(self) -> dict[str, Part]:
        features = torch.zeros(2, 65, CELLS, CELLS)
        return {
            "see": Part(_See, (self,), (torch.zeros(2, 4, SIZE, SIZE),), growing=1),
            "compare": Part(_Compare, (self,), (features, features.clone()), growing=2),
        }

    def reader(self) -> MotionReader:
        return MotionReader(*(part.on(str(self.turn.weight.device)) for part in self.parts().values()))


class _See(nn.Module):
    def __init__(self, encoder: MotionEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder.features(crops)
        return features, self.encoder.stands(features)


class _Compare(nn.Module):
    def __init__(self, encoder: MotionEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor]:
        return (self.encoder.rotvec_between(first, second),)
