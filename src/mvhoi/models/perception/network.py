"""The perception head: a small U-Net on SAM's and DINOv2's features, with attention at its coarser levels."""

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
from mvhoi.models.perception.dino import TAPS, WIDTH, Adapters, load_dino
from mvhoi.models.perception.percept import BOX_PARTS, DINO_SIDE, JOINTS
from mvhoi.models.weights import PERCEPTION_FILE, Source, find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors, save_halved

VERSION, SINCE_2 = 2, ("adapters.", "meaning.", "geometry.", "spreads.", "amodal.", "box.")
CLASSES = len(Label)
SAM_CHANNELS = 32, 64, 256  # At strides 4, 8 and 16.


class Maps(NamedTuple):
    """Each (B, C, S, S). Lengths are in sides of the window."""

    classes: Tensor  # logits, at stride 2
    surface: Tensor  # the unit normal, and the depth behind an unknown plane, at stride 4
    votes: Tensor  # from a hand's pixel to each joint's x, y and depth, then the logit of a right hand, at stride 16
    spreads: Tensor  # the log of the error to be expected of each of those votes
    amodal: Tensor  # logits of the hands as if the product were gone, and of all of the product, at stride 4
    box: Tensor  # from a product's pixel, the parts of `BOX_PARTS`, at stride 16


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


def _silent(layer: nn.Conv2d) -> nn.Conv2d:
    for values in layer.parameters():
        nn.init.zeros_(values)
    return layer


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
        attended = functional.scaled_dot_product_attention(q, k, v)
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
        # Format 1 lacks the rest. What is added to its features starts at zero, so its weights give what they gave.
        self.adapters, self.meaning = Adapters(), _silent(nn.Conv2d(len(TAPS) * WIDTH, 160, 1))
        self.geometry = nn.Sequential(_Attention(160, 5), _Attention(160, 5), _silent(nn.Conv2d(160, 160, 1)))
        self.spreads, self.amodal = _silent(nn.Conv2d(160, JOINTS, 1)), _silent(nn.Conv2d(32, 2, 3, 1, 1))
        self.box = nn.Sequential(nn.Conv2d(160, 320, 1), nn.GELU(), nn.Conv2d(320, sum(BOX_PARTS.values()), 1))

    def forward(self, picture: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor, semantic: Tensor) -> Maps:
        """The window (B, 3, WINDOW / 2, WINDOW / 2) in 0..1, SAM's features of it, and DINOv2's."""
        assert picture.shape[-1] == WINDOW // 2
        semantic = functional.dropout(semantic, 0.1, self.training)  # As its rounding to bytes will disturb it.
        meaning = functional.interpolate(self.meaning(semantic), WINDOW // 16, mode="bilinear")
        at16 = self.enter(coarse) + meaning
        at16 = self.up16(self.context(at16), at16)
        at16 = at16 + self.geometry(at16 + meaning)
        at4 = self.up4(self.up8(at16, middle), fine)
        classes = self.classes(at4 + self.edges(4 * picture - 2))
        return Maps(classes, self.surface(at4), self.votes(at16), self.spreads(at16), self.amodal(at4), self.box(at16))


def _unit_range(picture: Tensor) -> Tensor:
    return picture.permute(2, 0, 1)[None].float() / 255


class _Describe(nn.Module):
    def __init__(self, dino: nn.Module) -> None:
        super().__init__()
        self.dino = dino

    def forward(self, picture: Tensor) -> tuple[Tensor]:
        return (self.dino(_unit_range(picture)),)


class _Perceive(nn.Module):
    def __init__(self, head: PerceptionHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, picture: Tensor, *features: Tensor) -> tuple[Tensor, ...]:
        classes, surface, votes, spreads, amodal, box = (each[0] for each in self.head(_unit_range(picture), *features))
        return classes.softmax(0), surface, votes, spreads.exp(), amodal.sigmoid(), box


def perception_parts(source: Source, dino_folder: Path) -> dict[str, Part]:
    head, dino = load_head(source), load_dino(dino_folder)
    dino.load_state_dict(head.adapters.merged(dino), strict=False)
    sides = WINDOW // 4, WINDOW // 8, WINDOW // 16
    features = (torch.zeros(1, channels, side, side) for channels, side in zip(SAM_CHANNELS, sides, strict=True))
    half, small = (torch.zeros(side, side, 3, dtype=torch.uint8) for side in (WINDOW // 2, DINO_SIDE))
    return {
        "describe": Part(_Describe(dino), (small,), int8=True),
        "perceive": Part(_Perceive(head), (half, *features, dino(_unit_range(small)))),
    }


def save_head(tensors: Mapping[str, Tensor], path: Path) -> None:
    save_halved(tensors, path, {"mvhoi": json.dumps({"kind": "perception", "version": VERSION})})


def load_head(source: Source) -> PerceptionHead:
    path, head = find_weights(source, (PERCEPTION_FILE,)), PerceptionHead()
    tensors, version = read_tensors(path), VERSION
    if path.suffix == ".safetensors":
        with safe_open(path, "pt") as file:
            version = json.loads((file.metadata() or {}).get("mvhoi", "{}")).get("version", VERSION)
    if version > VERSION:
        raise InputError(f"{path} was saved by a later mvhoi; upgrade to open it")
    if version == 1:
        tensors |= {name: value for name, value in head.state_dict().items() if name.startswith(SINCE_2)}
    load_whole(head, tensors, path)
    return head.eval().requires_grad_(False)
