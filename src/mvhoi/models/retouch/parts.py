"""The retouching networks' file, and their steps as graphs."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from mvhoi.models.graphs.part import Part
from mvhoi.models.retouch.networks import Inpainter, ShadowNetwork
from mvhoi.models.retouch.sides import INPAINTING_SIDE, SHADOW_SIDE
from mvhoi.models.weights import RETOUCH_FILE, Source, find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors, save_halved

VERSION = 1


class Retouchers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inpainter, self.shadows = Inpainter(), ShadowNetwork()


def save_retouchers(tensors: Mapping[str, Tensor], path: Path) -> None:
    save_halved(tensors, path, {"mvhoi": json.dumps({"kind": "retouch", "version": VERSION})})


def load_retouchers(source: Source) -> Retouchers:
    path, networks = find_weights(source, (RETOUCH_FILE,)), Retouchers()
    load_whole(networks, read_tensors(path), path)
    return networks.eval().requires_grad_(False)


class _OnPictures(nn.Module):
    """Inputs and outputs are (H, W, C). The outputs from `first_logit` on become probabilities."""

    def __init__(self, network: nn.Module, first_logit: int) -> None:
        super().__init__()
        self.network, self._first_logit = network, first_logit

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = [out[0].permute(1, 2, 0) for out in self.network(*(one.permute(2, 0, 1)[None] for one in inputs))]
        return *outputs[: self._first_logit], *(out.sigmoid() for out in outputs[self._first_logit :])


def retouch_parts(source: Source) -> dict[str, Part]:
    networks = load_retouchers(source)
    layers = tuple(torch.zeros(INPAINTING_SIDE, INPAINTING_SIDE, channels) for channels in (3, 3, 4))
    maps = *(torch.zeros(SHADOW_SIDE, SHADOW_SIDE, 3) for _ in range(3)), torch.zeros(1, 1, 7)
    return {
        "inpaint": Part(_OnPictures(networks.inpainter, 3), layers),
        "shadows": Part(_OnPictures(networks.shadows, 2), maps),
    }
