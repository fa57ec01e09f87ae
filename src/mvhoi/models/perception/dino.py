"""DINOv2, which knows what things are where SAM knows only where they end, with low-rank adapters (LoRA)."""

from collections.abc import Mapping
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.models.perception.percept import DINO_SIDE
from mvhoi.models.vit import IMAGENET_STATISTICS, PATCH, Block, Dense, standardised
from mvhoi.models.weights.tensors import within

WIDTH, DEPTH, RANK = 384, 12, 32
TAPS = 7, 11  # The blocks whose tokens are read.
CELLS = DINO_SIDE // PATCH
ADAPTED = {"attn.qkv": (1, 3), "attn.proj": (1, 1), "mlp.fc1": (1, 4), "mlp.fc2": (4, 1)}  # Widths in and out.
OUR_NAMES = {"attention.output.dense": "attn.proj", "layer_scale": "ls", "lambda1": "gamma"}


class Dino(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches, self.norm = nn.Conv2d(3, WIDTH, PATCH, PATCH), nn.LayerNorm(WIDTH, 1e-6)
        self.position = nn.Parameter(torch.zeros(1, 1 + CELLS**2, WIDTH))  # The first is the whole class token.
        self.blocks = nn.ModuleList(Block(WIDTH) for _ in range(DEPTH))
        for layer in self.get_submodule("blocks.0.mlp").children():
            if isinstance(layer, Dense):  # A few of their inputs are so large that bytes would lose the rest.
                layer.exact = True

    def forward(self, pictures: Tensor) -> Tensor:
        """(B, 3, DINO_SIDE, DINO_SIDE) in 0..1 to features (B, len(TAPS) * WIDTH, CELLS, CELLS)."""
        cells = self.patches(standardised(pictures, *IMAGENET_STATISTICS)).flatten(2).transpose(1, 2)
        tokens, taps = functional.pad(cells, (0, 0, 1, 0)) + self.position, []
        for place, block in enumerate(self.blocks):
            tokens = block(tokens)[0]
            taps += [self.norm(tokens[:, 1:])] if place in TAPS else []
        return torch.cat(taps, 2).transpose(1, 2).unflatten(2, (CELLS, CELLS))


def _given(dino: Dino, weights: Mapping[str, Tensor]) -> Dino:
    """They become buffers, since a trace loses sight of what becomes a parameter."""
    for name, value in weights.items():
        owner, _, field = name.rpartition(".")
        delattr(layer := dino.get_submodule(owner), field)
        layer.register_buffer(field, value)
    return dino


def in_our_layout(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`Dino`'s tensors, from those of the hub's `facebook/dinov2-small`."""
    positions = theirs["embeddings.position_embeddings"].float()
    first, grid = positions[:, :1], positions[:, 1:].transpose(1, 2).unflatten(2, (37, 37))
    grid = functional.interpolate(grid, CELLS, mode="bicubic").flatten(2).transpose(1, 2)
    ours = {"position": torch.cat([first + theirs["embeddings.cls_token"], grid], 1)}
    for its, own in ("embeddings.patch_embeddings.projection.", "patches."), ("layernorm.", "norm."):
        ours |= {own + name: value for name, value in within(theirs, its).items()}
    layers = within(theirs, "encoder.layer.")
    for name, value in layers.items():
        if ".query." in name:
            parts = [layers[name.replace("query", part)] for part in ("query", "key", "value")]
            ours["blocks." + name.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
        elif ".attention.attention." not in name:
            for its, own in OUR_NAMES.items():
                name = name.replace(its, own)
            ours["blocks." + name] = value
    return ours


def dino_from(theirs: Mapping[str, Tensor]) -> Dino:
    with torch.device("meta"):
        dino = Dino()
    return _given(dino, in_our_layout(theirs)).eval()


class Adapters(nn.Module):
    """They start as no change, and are added to the weights, so they cost nothing when the network runs."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ParameterList(
            torch.randn(DEPTH, RANK, wide * WIDTH) / (wide * WIDTH) ** 0.5 for wide, _ in ADAPTED.values()
        )
        self.up = nn.ParameterList(torch.zeros(DEPTH, wide * WIDTH, RANK) for _, wide in ADAPTED.values())

    def merged(self, dino: Dino) -> dict[str, Tensor]:
        """The weights that change, by their names in `dino`. The factor keeps them learning slower than the head."""
        changes = {
            f"blocks.{place}.{layer}.weight": change
            for layer, down, up in zip(ADAPTED, self.down, self.up, strict=True)
            for place, change in enumerate((0.05 * up @ down).unbind())
        }
        return {name: attrgetter(name)(dino) + change for name, change in changes.items()}


def adapted_dino(theirs: Mapping[str, Tensor], adapters: Adapters) -> Dino:
    dino = dino_from(theirs)
    return _given(dino, adapters.merged(dino))
