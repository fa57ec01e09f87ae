"""SAM's attention to its memories, for a chosen set of cells."""

from typing import Any

import torch
from torch import Tensor, nn

from mvhoi.core.types import WINDOW
from mvhoi.models.sam.encoder import Linear

GRID = WINDOW // 16
DEPTH = 64  # Of a memory's cell.


class _Attention(nn.Module):
    """One head with rotary positions. Values are projected after they are mixed, when there are fewer of them."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        # Rotary pairs go to the two halves, where turning them takes no interleaving.
        order, scale = torch.arange(source.head_dim).reshape(-1, 2).T.flatten(), source.scaling
        self.query = Linear(source.q_proj.weight[order] * scale, source.q_proj.bias[order] * scale)
        self.key = Linear(source.k_proj.weight[order], source.k_proj.bias[order])
        self.out = Linear(source.o_proj.weight @ source.v_proj.weight, source.o_proj(source.v_proj.bias))

    def forward(
        self, asking: Tensor, turns: Tensor, keys: Tensor, key_turns: Tensor, values: Tensor, lead: Tensor
    ) -> Tensor:
        query, key = _turned(self.query(asking), turns), _turned(self.key(keys), key_turns)
        return self.out((query @ key.T + lead).softmax(-1) @ values)


def _turned(cells: Tensor, turns: Tensor) -> Tensor:
    return cells * turns[0] + torch.cat([cells[:, 2 * DEPTH :], cells[:, : 2 * DEPTH]], 1) * turns[1]


class Recall(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        memory, device = model.memory_attention, model.no_memory_embedding.device  # Another part may have moved it.
        coarse = torch.zeros(1, model.hidden_dim, GRID, GRID, device=device)
        self.layers, self.norm = memory.layers, memory.layer_norm
        self.among = nn.ModuleList(_Attention(layer.self_attn) for layer in self.layers)
        self.across = nn.ModuleList(_Attention(layer.cross_attn_image) for layer in self.layers)
        self.position, self.cell_position = (
            nn.Buffer(encoding(coarse.shape, device, coarse.dtype)[0].flatten(1).T.contiguous())
            for encoding in (model.vision_encoder.neck.position_encoding, model.memory_encoder.position_encoding)
        )
        cos, sin = (each[0, :, ::2] for each in memory.rotary_emb(coarse, memory.position_ids))
        self.turns = nn.Buffer(torch.stack([torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)]))
        self.slot_codes = nn.Buffer(model.memory_temporal_positional_encoding[:, 0, 0])
        self.age_code = model.temporal_positional_encoding_projection_layer
        half = model.hidden_dim // 2
        periods = (model.config.max_object_pointers_in_encoder - 1) * 10000 ** (2 * (torch.arange(half) // 2) / half)
        self.periods = nn.Buffer(periods)

    def forward(self, *inputs: Tensor) -> tuple[Tensor]:
        """Cells (N, 256) of the coarse features, once they have seen the memories.

        Those cells, and the memories' (M, 64), each come with their places in the grid and the logs of how many they
        stand for. Then come the latter's time slots (M,), and the memories' pointers (K, 256) and ages (K,).
        """
        cells, places, lead, kept, kept_places, kept_lead, slots, pointers, ages = inputs
        phase = ages[:, None] / self.periods
        times = self.age_code(torch.cat([phase.sin(), phase.cos()], 1)).repeat(1, 4).reshape(-1, DEPTH)
        values = torch.cat([kept, pointers.reshape(-1, DEPTH)])
        keys = values + torch.cat([self.cell_position[kept_places] + self.slot_codes[slots], times])
        nothing = torch.zeros_like(times[:, 0])
        # The first cell is not turned, and neither are pointers.
        turns, key_turns = self.turns[:, places], self.turns[:, torch.cat([kept_places, nothing.long()])]
        cells, kept_lead = cells + 0.1 * self.position[places], torch.cat([kept_lead, nothing])
        for layer, among, across in zip(self.layers, self.among, self.across, strict=True):
            normed = layer.layer_norm1(cells)
            cells = cells + among(normed, turns, normed, turns, normed, lead)
            cells = cells + across(layer.layer_norm2(cells), turns, keys, key_turns, values, kept_lead)
            cells = cells + layer.linear2(layer.activation(layer.linear1(layer.layer_norm3(cells))))
        return (self.norm(cells),)
