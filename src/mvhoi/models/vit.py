"""The parts of a DINOv2 transformer, named as in its checkpoints. MDOP's backbone and DisMo are built of them."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

PATCH, HEAD = 14, 64  # A patch's side in pixels, and a head's channels.
IMAGENET_STATISTICS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Rotary = tuple[Tensor, Tensor]  # the cosine and the sine of each token's angles, (tokens, HEAD)


def named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def patch_embedding(width: int) -> nn.Sequential:
    return named(proj=nn.Conv2d(3, width, PATCH, PATCH))


def rotated(x: Tensor, rotary: Rotary) -> Tensor:
    """Each half of a head turns by its own axis's angles, pairing channel j with j + 16."""
    cos, sin = (part[-x.shape[-2] :] for part in rotary)
    first, second = x.unflatten(-1, (2, 2, -1)).unbind(-2)
    return x * cos + torch.stack([-second, first], -2).flatten(-3) * sin


class Dense(nn.Linear):
    """On a CPU this runs as a convolution, which oneDNN does about a fifth faster than the BLAS does the product."""

    exact = False  # Whether it is also translated as one, which keeps it from being rounded to bytes.

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or (torch.jit.is_tracing() and not self.exact):
            return super().forward(x)
        rows = x.reshape(1, -1, 1, x.shape[-1]).movedim(3, 1)
        return functional.conv2d(rows, self.weight[..., None, None], self.bias).movedim(1, 3).reshape(*x.shape[:-1], -1)


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))


class Attention(nn.Module):
    def __init__(self, width: int, normed: bool) -> None:
        super().__init__()
        self.qkv, self.proj = Dense(width, 3 * width), Dense(width, width)
        self.q_norm, self.k_norm = (nn.LayerNorm(HEAD, 1e-5) if normed else nn.Identity() for _ in range(2))

    def split(self, x: Tensor, rotary: Rotary | None, last: int) -> tuple[Tensor, Tensor, Tensor]:
        """Queries of the last tokens, and keys and values of all, each (B, heads, tokens, HEAD)."""
        q, k, v = self.qkv(x).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        q, k = self.q_norm(q[:, :, -last:]), self.k_norm(k)
        if rotary is not None:
            q, k = rotated(q, rotary), rotated(k, rotary)
        return q.to(v.dtype), k.to(v.dtype), v


class Block(nn.Module):
    def __init__(self, width: int, normed: bool = False) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = Attention(width, normed)
        self.mlp = named(fc1=Dense(width, 4 * width), act=nn.GELU(), fc2=Dense(4 * width, width))
        self.ls1, self.ls2 = LayerScale(width), LayerScale(width)

    def forward(self, x: Tensor, rotary: Rotary | None = None, last: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """New tokens (B, tokens, width), or only the last so many, and the queries and keys that made them."""
        q, k, v = self.attn.split(self.norm1(x), rotary, last)
        attended = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = torch.addcmul(x[:, -last:], self.ls1.gamma, self.attn.proj(attended))
        return torch.addcmul(x, self.ls2.gamma, self.mlp(self.norm2(x))), q, k


def standardised(pictures: Tensor, mean: tuple[float, ...], spread: tuple[float, ...]) -> Tensor:
    """Pictures (..., 3, H, W) in 0..1, by each channel's statistics."""
    return (pictures - pictures.new_tensor(mean)[:, None, None]) / pictures.new_tensor(spread)[:, None, None]
