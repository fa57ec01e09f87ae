"""The perception head: a small U-Net on SAM's frozen features, with attention at its coarsest level."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.errors import InputError
from mvhoi.core.types import WINDOW, Label
from mvhoi.models.graphs.part import Part
from mvhoi.models.perception.percept import JOINTS
from mvhoi.models.weights import PERCEPTION_FILE, Source, find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors, save_halved

VERSION = 1
CLASSES = len(Label)
SAM_CHANNELS = 32, 64, 256  # At strides 4, 8 and 16.


class Maps(NamedTuple):
    """Each (B, C, S, S). Lengths are in sides of the window."""

    classes: Tensor  # logits, at stride 2
    surface: Tensor  # the unit normal, and the depth behind an unknown plane, at stride 4
    votes: Tensor  # from a hand's pixel to each joint's x, y and depth, then the logit of a right hand, at stride 16


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_convolution(width, width), nn.ReLU(), _convolution(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.body(x))


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self._heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.position = nn.Conv2d(width, width, 3, 1, 1, groups=width)  # Relative, so that it holds at any place.

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x + self.position(x)).flatten(2).transpose(1, 2)
        q, k, v = (
            self.qkv(self.norm(tokens)).reshape(len(x), tokens.shape[1], 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        )
        # For so few tokens, a CPU's fused kernel is slower than this.
        attended = (q @ k.transpose(2, 3) / (x.shape[1] // self._heads) ** 0.5).softmax(-1) @ v
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return (tokens + self.mlp(tokens)).transpose(1, 2).reshape(x.shape)


class _Up(nn.Module):
    """Doubles the side, and takes in the features of that level."""

    def __init__(self, coarse: int, skip: int, width: int) -> None:
        super().__init__()
        self.up, self.skip, self.mix = _convolution(coarse, width, 1), _convolution(skip, width, 1), _Residual(width)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.mix(functional.relu(functional.interpolate(self.up(x), scale_factor=2.0) + self.skip(skip)))


class PerceptionHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = SAM_CHANNELS
        self.enter = nn.Sequential(nn.Dropout2d(0.1), _convolution(coarse, 160, 1), nn.ReLU(), _Residual(160))
        self.context = nn.Sequential(_convolution(160, 224, stride=2), *(_Attention(224) for _ in range(3)))
        self.up16, self.up8, self.up4 = _Up(224, 160, 160), _Up(160, middle, 64), _Up(64, fine, 32)
        self.votes = nn.Sequential(_convolution(160, 160), nn.ReLU(), nn.Conv2d(160, 3 * JOINTS + 1, 1))
        self.surface = nn.Conv2d(32, 4, 1)
        # Each cell gives its four pixels' classes, with the picture's own edges to go by.
        self.edges = nn.Sequential(nn.Conv2d(3, 32, 4, 2, 1), nn.ReLU(), nn.Conv2d(32, 32, 1))
        self.classes = nn.Sequential(nn.ReLU(), nn.Conv2d(32, 4 * CLASSES, 3, 1, 1), nn.PixelShuffle(2))

    def forward(self, picture: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor) -> Maps:
        """The window (B, 3, WINDOW / 2, WINDOW / 2) in 0..1, and SAM's features of it."""
        assert picture.shape[-1] == WINDOW // 2
        at16 = self.enter(coarse)
        at16 = self.up16(self.context(at16), at16)
        at4 = self.up4(self.up8(at16, middle), fine)
        return Maps(self.classes(at4 + self.edges(4 * picture - 2)), self.surface(at4), self.votes(at16))


class _Perceive(nn.Module):
    def __init__(self, head: PerceptionHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, picture: Tensor, *features: Tensor) -> tuple[Tensor, ...]:
        classes, surface, votes = self.head(picture.permute(2, 0, 1)[None].float() / 255, *features)
        return classes[0].softmax(0), surface[0], votes[0]


def perception_parts(source: Source) -> dict[str, Part]:
    sides = WINDOW // 4, WINDOW // 8, WINDOW // 16
    features = (torch.zeros(1, channels, side, side) for channels, side in zip(SAM_CHANNELS, sides, strict=True))
    picture = torch.zeros(WINDOW // 2, WINDOW // 2, 3, dtype=torch.uint8)
    return {"perceive": Part(_Perceive(load_head(source)), (picture, *features))}


def save_head(tensors: Mapping[str, Tensor], path: Path) -> None:
    save_halved(tensors, path, {"mvhoi": json.dumps({"kind": "perception", "version": VERSION})})


def load_head(source: Source) -> PerceptionHead:
    path, head = find_weights(source, (PERCEPTION_FILE,)), PerceptionHead()
    tensors = read_tensors(path)
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            if json.loads((file.metadata() or {}).get("mvhoi", "{}")).get("version", VERSION) > VERSION:
                raise InputError(f"{path} was saved by a later mvhoi; upgrade to open it")
    load_whole(head, tensors, path)
    return head.eval().requires_grad_(False)
