"""Attention enhancement (Eq. 3 and 4): each frame attends more to the photos that show its side of the product."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.render.wan.speed import blocks_of

EPSILON = 0.05
ALIGNMENT = 8  # Fused kernels need a head's size to be a multiple of this.


def view_bias(weights: Tensor, alpha: float, epsilon: float = EPSILON) -> Tensor:
    """Eq. 3's B, for weights w in 0..1."""
    return alpha * ((weights.float() + epsilon) / (1 - weights.float() + epsilon)).log()


def biased_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """Eq. 4 for (B, heads, tokens, d), with no dense mask. The tokens are N references' and then F frames'.

    `bias` (F, N) is added to the logits from each frame's tokens to each reference's. A query carries its frame's
    row in extra channels, where a key says which reference it belongs to, so that the product adds just that.
    """
    (frames, views), (batch, heads, tokens, size) = bias.shape, q.shape
    extra = -(size + views) % ALIGNMENT + views
    rows = functional.pad(bias.to(q.device) * size**0.5, (0, extra - views, views, 0))
    whose = functional.pad(torch.eye(views, device=q.device), (0, extra - views, 0, frames))
    q, k = (
        torch.cat([x, more.to(x).repeat_interleave(tokens // (views + frames), 0).expand(batch, heads, -1, -1)], -1)
        for x, more in ((q, rows), (k, whose))
    )
    return functional.scaled_dot_product_attention(q, k, functional.pad(v, (0, extra)), scale=size**-0.5)[..., :size]


def _rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = cos[..., ::2], sin[..., 1::2]
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2).type_as(x)


class EnhancedAttention:
    """A processor for Wan's self-attention. One serves every block, and `bias` is set for each segment."""

    def __init__(self) -> None:
        self.bias: Tensor | None = None

    def install(self, transformer: Any) -> None:
        for block in blocks_of(transformer):
            block.attn1.set_processor(self)

    def __call__(self, attn: Any, x: Tensor, _text: None, _mask: None, rotary: tuple[Tensor, Tensor]) -> Tensor:
        q, k, v = (
            each.unflatten(2, (attn.heads, -1))
            for each in (attn.norm_q(attn.to_q(x)), attn.norm_k(attn.to_k(x)), attn.to_v(x))
        )
        q, k, v = (each.transpose(1, 2) for each in (_rotated(q, *rotary), _rotated(k, *rotary), v))
        if self.bias is None:
            attended = functional.scaled_dot_product_attention(q, k, v)
        else:
            attended = biased_attention(q, k, v, self.bias)
        return attn.to_out[0](attended.transpose(1, 2).flatten(2))
