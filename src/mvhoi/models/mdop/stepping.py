"""MDOP's step from arrays to arrays, in int8 where the shipped weights run on a CPU."""

from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor, nn

from mvhoi.core.types import LATENT
from mvhoi.models.graphs import Graph, load_graphs
from mvhoi.models.graphs.part import Part
from mvhoi.models.mdop.checkpoints import Networks
from mvhoi.models.mdop.model import Mdop, References
from mvhoi.models.weights import MDOP_FILE, SHIPPED


class _Step(nn.Module):
    def __init__(self, mdop: Mdop, count: int) -> None:
        super().__init__()
        self.mdop, self._count = mdop, count

    def forward(self, state: Tensor, tokens: Tensor, latent: Tensor) -> tuple[Tensor, ...]:
        """The fields of a Prediction, as far as it has them."""
        prediction = self.mdop(state, References(tokens, self._count), latent)
        return tuple(field for field in vars(prediction).values() if field is not None)


def _part(mdop: Mdop, count: int, shape: torch.Size) -> Part:
    example = torch.zeros(1, 3, mdop.config.side, mdop.config.side), torch.zeros(shape), torch.zeros(1, LATENT)
    return Part(_Step(mdop, count), example, int8=True)


@lru_cache(2)
def _translated(mdop: Mdop, count: int, shape: torch.Size) -> Graph:
    name, sources = f"step-{count}-{shape[1]}", (SHIPPED / MDOP_FILE, Path(__file__))
    return load_graphs([name], lambda: {name: _part(mdop, count, shape)}, sources, "cpu")[0]


def step_for(networks: Networks, references: References) -> Graph:
    given, device = (networks.mdop, references.count, references.tokens.shape), str(references.tokens.device)
    return _translated(*given) if networks.shipped and device == "cpu" else _part(*given).on(device)
