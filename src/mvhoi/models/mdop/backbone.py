"""Depth Anything 3's transformer, which fuses the state, the references and the motion query (Eq. 2)."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.models.mdop.config import MdopConfig
from mvhoi.models.vit import HEAD, Block, Rotary, patch_embedding


@dataclass(frozen=True, eq=False)
class Fused:
    features: list[Tensor]  # for each tap (B, views, 2 * width, rows, columns): within the view, then across views
    attention: Tensor  # (B, S), the mean attention from the last view's patches to each view's


def _rotary(rows: int, columns: int, across: int, device: torch.device) -> Rotary:
    """2D RoPE. Within a view a patch is at its row and column; in attention over `across` views all are at (1, 1)."""
    places = torch.tensor(list(product(range(rows), range(columns))), device=device) + 1.0
    places = functional.pad(torch.ones_like(places) if across else places, (0, 0, 1, 0)).repeat(across or 1, 1)
    frequencies = 100 ** -(torch.arange(HEAD // 4, device=device) / (HEAD // 4))
    angles = (places[..., None] * frequencies).repeat(1, 1, 2).flatten(1)
    return angles.cos(), angles.sin()


class Backbone(nn.Module):
    def __init__(self, config: MdopConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.camera_token = nn.Parameter(0.1 * torch.randn(1, 2, width))
        self.pos_embed = nn.Parameter(0.2 * torch.randn(1, 1 + config.learnt_cells**2, width))
        self.patch_embed, self.norm = patch_embedding(width), nn.LayerNorm(width, 1e-5)
        self.blocks = nn.ModuleList(Block(width, i >= config.alternate_from) for i in range(config.depth))

    def _positions(self, rows: int, columns: int) -> Tensor:
        cells = self.config.learnt_cells
        grid = self.pos_embed[:, 1:].transpose(-2, -1).unflatten(2, (cells, cells))
        if (rows, columns) == (cells, cells):
            return grid
        # DINOv2 resizes by a factor, which gives other values than resizing to a size.
        factors = (rows + 0.1) / cells, (columns + 0.1) / cells
        return functional.interpolate(grid.float(), scale_factor=factors, mode="bicubic")

    def apart(self, views: Tensor, roles: Tensor | None = None, leading: bool = False) -> Tensor:
        """The blocks that see each view alone: standardised (B, S, 3, H, W) to tokens (B, S, 1 + patches, width).

        `roles` (S, width) is added to every token of a view. If `leading`, the first gets the reference camera token.
        """
        patches = self.patch_embed(views.flatten(0, 1))
        rows, columns = patches.shape[2:]
        patches = (patches + self._positions(rows, columns)).flatten(2).transpose(-2, -1)
        x = torch.cat([(self.cls_token + self.pos_embed[:, :1]).expand(len(patches), -1, -1), patches], 1)
        if roles is not None:
            x = x + roles.repeat(len(views), 1)[:, None]
        for block in self.blocks[: self.config.alternate_from]:
            x = block(x)[0]
        cameras = self.camera_token[0, [int(i > 0 or not leading) for i in range(views.shape[1])]]
        x = torch.cat([cameras.repeat(len(views), 1)[:, None], x[:, 1:]], 1)
        x = self.blocks[self.config.alternate_from](x, _rotary(rows, columns, 0, x.device))[0]
        return x.unflatten(0, views.shape[:2])

    def together(self, x: Tensor, grid: tuple[int, int], wanted: int = 1) -> Fused:
        """The remaining blocks, over the tokens of all S views. Features come back for the last `wanted`."""
        config, (batch, views, tokens, width) = self.config, x.shape
        features = []
        within, across = (_rotary(*grid, count, x.device) for count in (0, views))
        for i in range(config.alternate_from, config.depth, 2):
            local = x if i == config.alternate_from else self.blocks[i](x.flatten(0, 1), within)[0].view(x.shape)
            needed = wanted * tokens if i + 2 == config.depth else 0  # Nothing reads the other views after the last.
            x, q, k = self.blocks[i + 1](local.flatten(1, 2), across, needed)
            x = x.view(batch, -1, tokens, width)
            if i + 1 == config.readout:
                probabilities = (q[:, :, 1 - tokens :] @ k.transpose(-2, -1) / HEAD**0.5).float().softmax(-1)
                attention = probabilities.mean((1, 2)).view(batch, views, tokens)[..., 1:].mean(-1)
            if i + 1 in config.taps:
                both = torch.cat([local[:, -wanted:, 1:], self.norm(x[:, -wanted:, 1:])], -1)
                features.append(both.transpose(-2, -1).unflatten(3, grid))
        return Fused(features, attention)
