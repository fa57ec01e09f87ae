"""The perception head: what each pixel of a window is, and where its hands and its product are."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import Tensor, nn

from mvhoi.core.errors import InputError
from mvhoi.core.types import WINDOW, Label
from mvhoi.models.graphs.part import Part
from mvhoi.models.perception.dino import CELLS, TAPS, WIDTH, Adapters, adapted_dino
from mvhoi.models.perception.percept import BOX_PARTS, DINO_SIDE, JOINTS
from mvhoi.models.perception.trunk import SAM_CHANNELS, Trunk, convolution, silent
from mvhoi.models.weights import PERCEPTION_FILE, Source, find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors, save_halved

VERSION, SINCE_2 = 2, ("adapters.", "meaning.", "geometry.", "spreads.", "amodal.", "box.")
CLASSES = len(Label)


class Maps(NamedTuple):
    """Each (B, C, S, S). Lengths are in sides of the window."""

    classes: Tensor  # logits, at stride 2
    surface: Tensor  # the unit normal, and the depth behind an unknown plane, at stride 4
    votes: Tensor  # from a hand's pixel to each joint's x, y and depth, then the logit of a right hand, at stride 16
    spreads: Tensor  # the log of the error to be expected of each of those votes
    amodal: Tensor  # logits of the hands as if the product were gone, and of all of the product, at stride 4
    box: Tensor  # from a product's pixel, the parts of `BOX_PARTS`, at stride 16


class PerceptionHead(Trunk):
    def __init__(self) -> None:
        super().__init__()
        self.votes = nn.Sequential(convolution(160, 160), nn.ReLU(), nn.Conv2d(160, 3 * JOINTS + 1, 1))
        self.surface = nn.Conv2d(32, 4, 1)
        # Each cell gives its four pixels' classes, with the picture's own edges to go by.
        self.edges = nn.Sequential(nn.Conv2d(3, 32, 4, 2, 1), nn.ReLU(), nn.Conv2d(32, 32, 1))
        self.classes = nn.Sequential(nn.ReLU(), nn.Conv2d(32, 4 * CLASSES, 3, 1, 1), nn.PixelShuffle(2))
        self.adapters = Adapters()
        self.spreads, self.amodal = silent(nn.Conv2d(160, JOINTS, 1)), silent(nn.Conv2d(32, 2, 3, 1, 1))
        self.box = nn.Sequential(nn.Conv2d(160, 320, 1), nn.GELU(), nn.Conv2d(320, sum(BOX_PARTS.values()), 1))

    def forward(self, picture: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor, semantic: Tensor) -> Maps:
        """The window (B, 3, WINDOW / 2, WINDOW / 2) in 0..1, SAM's features of it, and DINOv2's."""
        assert picture.shape[-1] == WINDOW // 2
        at16, at4 = self.levels(fine, middle, coarse, semantic)
        classes = self.classes(at4 + self.edges(4 * picture - 2))
        return Maps(classes, self.surface(at4), self.votes(at16), self.spreads(at16), self.amodal(at4), self.box(at16))


def unit_range(picture: Tensor) -> Tensor:
    """A graph's uint8 input (H, W, C) as a batch of one in 0..1."""
    return picture.permute(2, 0, 1)[None].float() / 255


class _Describe(nn.Module):
    def __init__(self, public: Mapping[str, Tensor], adapters: Adapters) -> None:
        super().__init__()
        self.dino = adapted_dino(public, adapters)

    def forward(self, picture: Tensor) -> tuple[Tensor]:
        return (self.dino(unit_range(picture)),)


class _Perceive(nn.Module):
    def __init__(self, head: PerceptionHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, picture: Tensor, *features: Tensor) -> tuple[Tensor, ...]:
        classes, surface, votes, spreads, amodal, box = (each[0] for each in self.head(unit_range(picture), *features))
        return classes.softmax(0), surface, votes, spreads.exp(), amodal.sigmoid(), box


def blank_features() -> list[Tensor]:
    """SAM's three and DINOv2's, to trace a head with."""
    shapes = zip((*SAM_CHANNELS, len(TAPS) * WIDTH), (WINDOW // 4, WINDOW // 8, WINDOW // 16, CELLS), strict=True)
    return [torch.zeros(1, channels, side, side) for channels, side in shapes]


def perception_parts(source: Source, dino: Path) -> dict[str, Part]:
    head = load_head(source)
    half, small = (torch.zeros(side, side, 3, dtype=torch.uint8) for side in (WINDOW // 2, DINO_SIDE))
    return {
        "describe": Part(_Describe, (read_tensors(dino), head.adapters), (small,), int8=True),
        "perceive": Part(_Perceive, (head,), (half, *blank_features())),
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
