"""The photo networks' files, and their steps as graphs."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from mvhoi.core.types import WINDOW
from mvhoi.models.graphs.part import Part
from mvhoi.models.perception.network import blank_features, unit_range
from mvhoi.models.photos.impression import NORMALS
from mvhoi.models.photos.networks import FormNetwork, MatteNetwork
from mvhoi.models.weights import FORM_FILE, MATTE_FILE, Source, find_weights
from mvhoi.models.weights.quiet import NO_FETCHED_CODE, quiet_transformers
from mvhoi.models.weights.tensors import load_whole, read_tensors, save_halved

VERSION = 1
NETWORKS: dict[str, type[nn.Module]] = {"matte": MatteNetwork, "form": FormNetwork}
FILES = {"matte": MATTE_FILE, "form": FORM_FILE}


def save_network(tensors: Mapping[str, Tensor], kind: str, path: Path) -> None:
    save_halved(tensors, path, {"mvhoi": json.dumps({"kind": kind, "version": VERSION})})


def load_network(kind: str, source: Source) -> nn.Module:
    path, network = find_weights(source, (FILES[kind],)), NETWORKS[kind]()
    load_whole(network, read_tensors(path), path)
    return network.eval().requires_grad_(False)


class _Step(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network


class _Matte(_Step):
    def forward(self, window: Tensor, *features: Tensor) -> tuple[Tensor, Tensor]:
        fine, rough = self.network(unit_range(window), *features)
        return fine[0, 0], rough[0, 1]


class _Form(_Step):
    def forward(self, cutout: Tensor, semantic: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
        normals, guesses = self.network(unit_range(cutout), semantic, held)
        return normals[0], guesses[0]


class _Kind(_Step):
    def forward(self, picture: Tensor) -> tuple[Tensor]:
        return (self.network(2 * unit_range(picture) - 1).logits[0].softmax(0),)


def _blank(side: int, channels: int = 3) -> Tensor:
    return torch.zeros(side, side, channels, dtype=torch.uint8)


def _matte_part(weights: Path) -> Part:
    return Part(_Matte, (load_network("matte", weights),), (_blank(WINDOW), *blank_features()))


def _form_part(weights: Path) -> Part:
    example = _blank(2 * NORMALS, 4), blank_features()[-1], torch.zeros(1, 1, 1, 1)
    return Part(_Form, (load_network("form", weights),), example)


def _kind_part(weights: Path) -> Part:
    from transformers import ViTForImageClassification

    with quiet_transformers():
        network = ViTForImageClassification.from_pretrained(
            weights.parent, attn_implementation="eager", **NO_FETCHED_CODE
        )
    return Part(_Kind, (network.requires_grad_(False),), (_blank(network.config.image_size),), int8=True)


PARTS = {"matte": _matte_part, "form": _form_part, "kind": _kind_part}
