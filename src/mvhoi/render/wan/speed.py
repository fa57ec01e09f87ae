"""Ways to make a step of the transformer cheaper."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

FP8 = torch.float8_e4m3fn


def blocks_of(transformer: Any) -> list[Any]:
    return [*transformer.blocks, *transformer.vace_blocks]


class TextAttention:
    """A processor for Wan's cross-attention, whose keys and values are the same at every step."""

    def __init__(self) -> None:
        self.prompt = torch.zeros(1, dtype=torch.int64)  # Which text is meant; a number would be compiled in.

    @torch.no_grad()
    def install(self, transformer: Any, texts: Tensor) -> None:
        states = transformer.condition_embedder.text_embedder(texts)
        for attn in (block.attn2 for block in blocks_of(transformer)):
            both = torch.stack([attn.norm_k(attn.to_k(states)), attn.to_v(states)], 1)
            attn.register_buffer("of_texts", both.unflatten(-1, (attn.heads, -1)).transpose(2, 3), persistent=False)
            attn.set_processor(self)

    def __call__(self, attn: Any, x: Tensor, *_: object) -> Tensor:
        q = attn.norm_q(attn.to_q(x)).unflatten(2, (attn.heads, -1)).transpose(1, 2)
        k, v = attn.of_texts[self.prompt].unbind(1)
        return attn.to_out[0](functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def _in_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax().float().clamp_min(1e-8) / torch.finfo(FP8).max
    return (x.float() / scale).to(FP8), scale


class Fp8Linear(nn.Module):
    """One scale for the weights and one for each input. It needs a GPU of compute capability 8.9 or later."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, scale = _in_fp8(linear.weight.detach())
        self.weight, self.scale, self.bias = nn.Parameter(weight, requires_grad=False), nn.Buffer(scale), linear.bias

    def forward(self, x: Tensor) -> Tensor:
        rows, scale = _in_fp8(x.flatten(0, -2))
        product = torch._scaled_mm(rows, self.weight.T, scale, self.scale, out_dtype=x.dtype)
        return (product + self.bias).unflatten(0, x.shape[:-1])


def to_fp8(transformer: Any) -> None:
    """Convert every block's large linear layers. The text's are left, as they are computed only once."""
    for block in blocks_of(transformer):
        for name, module in list(block.named_modules()):
            if isinstance(module, nn.Linear) and name.startswith(("attn1.", "ffn.", "attn2.to_q", "attn2.to_out")):
                block.set_submodule(name, Fp8Linear(module))
