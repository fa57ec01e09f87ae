"""MDOP's step from arrays to arrays, in int8 where the shipped weights run on a CPU."""

from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor, nn

from mvhoi.core.types import LATENT
from mvhoi.media.identity import cache_key, weights_digest
from mvhoi.models.graphs import Graph
from mvhoi.models.graphs.part import Part
from mvhoi.models.graphs.sources import code_behind
from mvhoi.models.graphs.store import stored_graph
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
    return Part(partial(_Step, count=count), (mdop,), example, int8=True)


@lru_cache(2)
def _translated(mdop: Mdop, count: int, shape: torch.Size) -> Graph:
    """Its graph depends on the number of photos, so it is traced here and does not ship."""
    facts = weights_digest(SHIPPED / MDOP_FILE), str(torch.__version__), count, tuple(shape)
    key = cache_key(code_behind(Path(__file__)), *facts)
    return stored_graph("step", key, lambda: _part(mdop, count, shape).traced().SerializeToString())


def step_for(networks: Networks, references: References) -> Graph:
    given, device = (networks.mdop, references.count, references.tokens.shape), str(references.tokens.device)
    return _translated(*given) if networks.shipped and device == "cpu" else _part(*given).on(device)
