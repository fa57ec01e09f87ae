"""SAM's image encoder, rearranged to give the same features with less arithmetic and less copying."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised

POSITION_TILE = 8  # Cells along a side of the learnt pattern that every window shares.


class Linear(nn.Module):
    """A layer of derived weights. They are buffers, since a trace loses sight of what becomes a parameter."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight, self.bias = nn.Buffer(weight), None if bias is None else nn.Buffer(bias)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


def _halved(cells: Tensor) -> Tensor:
    return functional.max_pool2d(cells.permute(2, 0, 1)[None], 2)[0].permute(1, 2, 0)


class _Block(nn.Module):
    """One of Hiera's, on cells (side, side, C). Its windows are padded after the projections, not before."""

    def __init__(self, block: Any, side: int) -> None:
        super().__init__()
        self.block, self._side, self._window = block, side, block.window_size or side
        self._count, self._heads = -(-side // self._window), block.attn.num_attention_heads
        self._shrink = 2 if block.query_stride else 1
        (query, key, value), (query_bias, _, value_bias) = (
            each.chunk(3) for each in (block.attn.qkv.weight, block.attn.qkv.bias)
        )
        # A bias that every key or value has can be left out or added later, which leaves the padding's at zero.
        self.query = Linear(query * block.attn.scale, query_bias * block.attn.scale)
        self.key, self.value = Linear(key), Linear(value)
        self.out = Linear(block.attn.proj.weight, block.attn.proj(value_bias))

    def _windows(self, cells: Tensor, shrink: int = 1) -> Tensor:
        """(windows, heads, cells of one, C / heads)"""
        count, size = self._count, self._window // shrink
        if spare := count * size - self._side // shrink:
            cells = functional.pad(cells, (0, 0, 0, spare, 0, spare))
        split = cells.reshape(count, size, count, size, self._heads, -1).permute(0, 2, 4, 1, 3, 5)
        return split.reshape(count**2, self._heads, size**2, -1)

    def forward(self, cells: Tensor) -> Tensor:
        normed, count, size = self.block.layer_norm1(cells), self._count, self._window // self._shrink
        query, side = self.query(normed), self._side // self._shrink
        if self._shrink > 1:
            cells, query = _halved(self.block.proj(normed)), _halved(query)
        shares = (self._windows(query, self._shrink) @ self._windows(self.key(normed)).transpose(2, 3)).softmax(-1)
        mixed = (shares @ self._windows(self.value(normed))).reshape(count, count, self._heads, size, size, -1)
        mixed = mixed.permute(0, 3, 1, 4, 2, 5).reshape(count * size, count * size, -1)
        cells = cells + self.out(mixed[:side, :side] if side < count * size else mixed)
        return cells + self.block.mlp(self.block.layer_norm2(cells))


def _pointwise(*convolutions: Any) -> Linear:
    """Pointwise convolutions in a row, as one layer."""
    weight, bias = convolutions[0].weight.flatten(1), convolutions[0].bias
    for later in convolutions[1:]:
        weight, bias = later.weight.flatten(1) @ weight, later.weight.flatten(1) @ bias + later.bias
    return Linear(weight, bias)


def _position(backbone: Any, side: int) -> Tensor:
    """(side, side, C), as `_get_pos_embed` gives it. That method's trace has branches."""
    smooth, tiles = functional.interpolate(backbone.pos_embed, side, mode="bicubic"), side // POSITION_TILE
    return (smooth + backbone.pos_embed_window.repeat(1, 1, tiles, tiles))[0].permute(1, 2, 0)


class Encode(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        backbone, neck, decoder = model.vision_encoder.backbone, model.vision_encoder.neck, model.mask_decoder
        side, self.blocks, self._ends = WINDOW // 4, nn.ModuleList(), backbone.stage_ends
        self.patches, self.position = backbone.patch_embed, nn.Buffer(_position(backbone, side))
        for block in backbone.blocks:
            self.blocks.append(_Block(block, side))
            side //= 2 if block.query_stride else 1
        coarsest, coarse, middle, fine = neck.convs
        chains = (fine, decoder.conv_s0), (middle, decoder.conv_s1), (coarse,), (coarsest,)
        self.neck = nn.ModuleList(_pointwise(*chain) for chain in chains)

    def forward(self, window: Tensor) -> tuple[Tensor, ...]:
        """uint8 (WINDOW, WINDOW, 3) to features (1, C, S, S) at strides 4, 8 and 16."""
        pixels = standardised(window.permute(2, 0, 1)[None].float() / 255, *IMAGENET_STATISTICS)
        cells, levels = self.patches(pixels)[0] + self.position, list[Tensor]()
        for place, block in enumerate(self.blocks):
            cells = block(cells)
            if place in self._ends:
                levels.append(self.neck[len(levels)](cells).permute(2, 0, 1)[None])
        fine, middle, coarse, coarsest = levels
        return fine, middle, coarse + functional.interpolate(coarsest, scale_factor=2.0)
