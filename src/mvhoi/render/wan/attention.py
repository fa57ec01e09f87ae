"""Attention enhancement (Eq. 3 and 4): each frame attends more to the photos that show its side of the product."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.render.wan.kernels import Kernel, kernel_for
from mvhoi.render.wan.speed import blocks_of

EPSILON = 0.05  # Eq. 3's; it keeps the bias within 3.05 alpha of zero.


def view_bias(weights: Tensor, alpha: float, epsilon: float = EPSILON) -> Tensor:
    """Eq. 3's B, for weights w in 0..1."""
    return alpha * ((weights.float() + epsilon) / (1 - weights.float() + epsilon)).log()


def biased_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, kernel: Kernel) -> Tensor:
    """Eq. 4 for (B, heads, tokens, d), with no dense mask. The tokens are N references' and then F frames'.

    `bias` (F, N) is added to the logits from each frame's tokens to each reference's. So the keys of each reference,
    and those of the video, are attended to apart, and the outputs are merged by their biased log-sum-exps.
    """
    frames, views = bias.shape
    each = q.shape[2] // (views + frames)
    lengths = [each] * views + [each * frames]
    outputs = [kernel(q, *group) for group in zip(k.split(lengths, 2), v.split(lengths, 2), strict=True)]
    logsumexp = torch.stack([output[1].flatten(2)[..., : q.shape[2]] for output in outputs], -1)
    weights = (logsumexp + functional.pad(bias, (0, 1, views, 0)).repeat_interleave(each, 0)).softmax(-1).to(q.dtype)
    mixed = outputs[views][0] * weights[..., views, None]
    for view in range(views):
        mixed.addcmul_(outputs[view][0], weights[..., view, None])
    return mixed


def _apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = cos[..., ::2], sin[..., 1::2]
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2).type_as(x)


class EnhancedAttention:
    """A processor for Wan's self-attention. One serves every block, and `bias` is set for each segment."""

    def __init__(self, head_size: int, dtype: torch.dtype, device: torch.device) -> None:
        self.bias: Tensor | None = None
        self._kernel = kernel_for(torch.zeros(1, 2, 65, head_size, dtype=dtype, device=device))

    def install(self, transformer: Any) -> None:
        for block in blocks_of(transformer):
            block.attn1.set_processor(self)

    def __call__(self, attn: Any, x: Tensor, _text: None, _mask: None, rotary: tuple[Tensor, Tensor]) -> Tensor:
        q, k, v = (
            each.unflatten(2, (attn.heads, -1))
            for each in (attn.norm_q(attn.to_q(x)), attn.norm_k(attn.to_k(x)), attn.to_v(x))
        )
        q, k, v = (each.transpose(1, 2) for each in (_apply_rope(q, *rotary), _apply_rope(k, *rotary), v))
        if self.bias is None:
            attended = functional.scaled_dot_product_attention(q, k, v)
        else:
            attended = biased_attention(q, k, v, self.bias, self._kernel)
        return attn.to_out[0](attended.transpose(1, 2).flatten(2))
