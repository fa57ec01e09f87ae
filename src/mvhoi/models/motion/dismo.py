"""DisMo's motion extractor, which the paper uses. Its public weights are non-commercial, and none ship."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import ANCHOR_STRIDE, LATENT, Array, Cutout
from mvhoi.models.vit import HEAD, PATCH, Block, named, patch_embedding, standardised
from mvhoi.vision.crops import tight_on_white
from mvhoi.vision.image import to_float

SIDE, ENCODED_SIDE = 256, 224
CELLS, LEARNT_CELLS, REGISTERS = ENCODED_SIDE // PATCH, 37, 4
WINDOW_FRAMES = 8
CLIP_STATISTICS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class _FrameEncoder(nn.Module):
    """DINOv2 with registers."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.cls_token, self.mask_token = nn.Parameter(torch.zeros(1, 1, width)), nn.Parameter(torch.zeros(1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + LEARNT_CELLS**2, width))
        self.register_tokens = nn.Parameter(torch.zeros(1, REGISTERS, width))
        self.patch_embed, self.norm = patch_embedding(width), nn.LayerNorm(width, 1e-6)
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))

    def forward(self, frames: Tensor) -> Tensor:
        small = standardised(functional.interpolate(frames, ENCODED_SIDE, mode="bilinear"), *CLIP_STATISTICS)
        grid = self.pos_embed[:, 1:].mT.unflatten(2, (LEARNT_CELLS, LEARNT_CELLS)).float()
        patches = self.patch_embed(small) + functional.interpolate(grid, CELLS, mode="bicubic", antialias=True)
        lead = torch.cat([self.cls_token + self.pos_embed[:, :1], self.register_tokens], 1)
        x = torch.cat([lead.expand(len(frames), -1, -1), patches.flatten(2).mT], 1)
        for block in self.blocks:
            x = block(x)[0]
        return self.norm(x[:, 1 + REGISTERS :])


class _Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x.float(), self.scale.shape, self.scale, 1e-6)


class _FeedForward(nn.Module):
    def __init__(self, width: int, out: int) -> None:
        super().__init__()
        self.norm = _Norm(width)
        self.up_proj, self.down_proj = nn.Linear(width, 6 * width, False), nn.Linear(3 * width, out, False)
        self.skip_proj = nn.Identity() if out == width else nn.Linear(width, out, False)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.up_proj(self.norm(x)).chunk(2, -1)
        return self.skip_proj(x) + self.down_proj(value * functional.silu(gate))


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.self_scale, self.self_norm = nn.Parameter(torch.full((width // HEAD,), 10.0)), _Norm(width)
        self.self_qkv, self.self_out = nn.Linear(width, 3 * width, False), nn.Linear(width, width, False)
        self.ff = _FeedForward(width, width)

    def _rotary(self, x: Tensor, angles: Tensor) -> Tensor:
        """Normalise queries or keys for cosine attention, and apply the rotary position embedding."""
        x = x.float() * (self.self_scale[:, None, None] / (x.float().square().sum(-1, keepdim=True) + 1e-6)).sqrt()
        first, second, rest = x.split([angles.shape[-1], angles.shape[-1], HEAD - 2 * angles.shape[-1]], -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], -1)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        q, k, v = self.self_qkv(self.self_norm(x)).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        q, k = (self._rotary(each, angles).to(v.dtype) for each in (q, k))
        attended = functional.scaled_dot_product_attention(q, k, v, scale=1)
        return self.ff(x + self.self_out(attended.transpose(1, 2).flatten(2)))


class _Positions(nn.Module):
    def __init__(self, heads: int) -> None:
        super().__init__()
        self.spatial_freqs = nn.Parameter(torch.zeros(2, heads, HEAD // 8))
        self.temporal_freqs = nn.Parameter(torch.zeros(heads, HEAD // 8))

    def forward(self, frames: int) -> Tensor:
        """Rotary angles (heads, tokens, 24) of a window's queries, and then of its patches."""
        times = torch.arange(frames).to(self.temporal_freqs)
        cells = (torch.arange(CELLS).to(times) + 0.5) * 2 / CELLS - 1
        queries = functional.pad(times[: frames - ANCHOR_STRIDE, None], (0, 2))
        positions = torch.cat([queries, torch.cartesian_prod(times, cells, cells)])
        frequencies = torch.cat([self.temporal_freqs[None], self.spatial_freqs])
        return (positions[None, :, :, None] * frequencies.transpose(0, 1)[:, None]).flatten(2)


class DisMo(nn.Module):
    STRIDE = 1  # It sees every frame.

    def __init__(self, width: int = 1024, depth: int = 20, frame_width: int = 1024, frame_depth: int = 24) -> None:
        super().__init__()
        self.frame_encoder = named(model=_FrameEncoder(frame_width, frame_depth))
        self.proj, self.query_tokens = nn.Linear(frame_width, width, False), nn.Parameter(torch.zeros(1, 1, width))
        self.pos_emb, self.layers = _Positions(width // HEAD), nn.ModuleList(_Layer(width) for _ in range(depth))
        self.head = nn.Sequential(_Norm(width), _FeedForward(width, width), _FeedForward(width, LATENT), _Norm(LATENT))

    @classmethod
    def shaped_like(cls, tensors: Mapping[str, Tensor]) -> Self:
        """An extractor of a checkpoint's sizes. It holds no values until that is loaded."""
        depth, frame_depth = (sum(name.endswith(end) for name in tensors) for end in (".self_scale", ".ls1.gamma"))
        width, frame_width = tensors["proj.weight"].shape
        with torch.device("meta"):
            return cls(width, depth, frame_width, frame_depth)

    @staticmethod
    def crops(cutouts: Sequence[Cutout]) -> Array:
        """(T, 3, 256, 256) in 0..1, each framed by itself."""
        return to_float(np.stack([tight_on_white(cutout, SIDE)[..., :3] for cutout in cutouts])).transpose(0, 3, 1, 2)

    def _window(self, patches: Tensor) -> Tensor:
        count, angles = patches.shape[1] - ANCHOR_STRIDE, self.pos_emb(patches.shape[1])
        x = torch.cat([self.query_tokens.expand(len(patches), count, -1), patches.flatten(1, 2)], 1)
        for layer in self.layers:
            x = layer(x, angles)
        return self.head(x[:, :count])

    def forward(self, crops: Tensor, every: int = ANCHOR_STRIDE) -> Tensor:
        """From crops (B, T, 3, 256, 256), the latents (B, K, 128) that lead from every so many frames to four later."""
        patches = torch.stack([self.proj(self.frame_encoder(frame)) for frame in crops.unbind(1)], 1)
        latents = []
        for time in range(0, crops.shape[1] - ANCHOR_STRIDE, every):
            start = max(0, time + ANCHOR_STRIDE + 1 - WINDOW_FRAMES)
            latents.append(self._window(patches[:, start : start + WINDOW_FRAMES])[:, time - start])
        return torch.stack(latents, 1)
