"""From the query view's features to the next anchor, in the light form and in the authors'.

Each head gives RGB (B, 3, H, W) on white and, if it has them, four more maps: alpha's logit and product coordinates.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.models.mdop.config import MdopConfig
from mvhoi.models.vit import PATCH, named


class LightHead(nn.Module):
    def __init__(self, config: MdopConfig) -> None:
        super().__init__()
        self.fuse = nn.Linear(len(config.taps) * config.width, 4 * 160)
        coarse = nn.GELU(), nn.Conv2d(160, 192, 3, 1, 1), nn.GELU(), nn.Conv2d(192, 16 * 49, 1)
        self.paint = nn.Sequential(*coarse, nn.PixelShuffle(7), nn.GELU(), nn.Conv2d(16, 7, 3, 1, 1))

    def forward(self, features: list[Tensor]) -> tuple[Tensor, Tensor | None]:
        across = torch.cat([each.chunk(2, 1)[1] for each in features], 1)
        maps = self.paint(functional.pixel_shuffle(self.fuse(across.movedim(1, 3)).movedim(3, 1), 2)).float()
        colour = maps[:, :3].sigmoid() * 1.1 - 0.05  # So that black and white can be reached.
        return 1 + (colour - 1) * maps[:, 3:4].sigmoid(), maps[:, 3:]


def _resized(x: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(x, size, mode="bilinear", align_corners=True)


def _with_positions(x: Tensor, aspect: float) -> Tensor:
    """Add a sinusoidal position embedding, scaled as in Depth Anything 3."""
    channels, rows, columns = x.shape[1:]
    frequencies = 100 ** -(torch.arange(channels // 4, device=x.device) / (channels // 4))
    codes = []
    for count, span in ((columns, aspect), (rows, 1.0)):
        along = ((2 * torch.arange(count, device=x.device) + 1) / count - 1) * span / math.hypot(aspect, 1)
        codes.append(torch.cat([(frequencies[:, None] * along).sin(), (frequencies[:, None] * along).cos()]))
    return x + 0.1 * torch.cat([codes[0][:, None].expand(-1, rows, -1), codes[1][..., None].expand(-1, -1, columns)])


class _Refinement(nn.Module):
    def __init__(self, width: int, joins: bool) -> None:
        super().__init__()

        def unit() -> nn.Module:
            first, second = (nn.Conv2d(width, width, 3, 1, 1) for _ in range(2))
            return named(relu1=nn.ReLU(), conv1=first, relu2=nn.ReLU(), conv2=second)

        self.resConfUnit1 = unit() if joins else None
        self.resConfUnit2, self.out_conv = unit(), nn.Conv2d(width, width, 1)

    def forward(self, coarser: Tensor | None, stage: Tensor, size: tuple[int, ...]) -> Tensor:
        x = stage if coarser is None or self.resConfUnit1 is None else coarser + stage + self.resConfUnit1(stage)
        return self.out_conv(_resized(x + self.resConfUnit2(x), size))


class AuthorsHead(nn.Module):
    """Depth Anything 3's DPT depth head, predicting colour in place of depth."""

    def __init__(self, config: MdopConfig) -> None:
        super().__init__()
        width, stages = config.head_width, config.head_stages
        self.norm = nn.LayerNorm(2 * config.width, 1e-5)
        self.projects = nn.ModuleList(nn.Conv2d(2 * config.width, stage, 1) for stage in stages)
        finer = (nn.ConvTranspose2d(stage, stage, by, by) for stage, by in zip(stages, (4, 2), strict=False))
        self.resize_layers = nn.ModuleList([*finer, nn.Identity(), nn.Conv2d(stages[3], stages[3], 3, 2, 1)])
        self.scratch = nn.ModuleDict()
        for number, stage in enumerate(stages, 1):
            self.scratch[f"layer{number}_rn"] = nn.Conv2d(stage, width, 3, 1, 1, bias=False)
            self.scratch[f"refinenet{number}"] = _Refinement(width, joins=number < len(stages))
        self.scratch["output_conv1"] = nn.Conv2d(width, width // 2, 3, 1, 1)
        self.scratch["output_conv2"] = self._last(width // 2)
        self.extra = self._last(width // 2) if config.coordinates else None

    @staticmethod
    def _last(width: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(width, 32, 3, 1, 1), nn.ReLU(), nn.Conv2d(32, 4, 1))

    def forward(self, features: list[Tensor]) -> tuple[Tensor, Tensor | None]:
        rows, columns = features[0].shape[2:]
        with torch.autocast(features[0].device.type, enabled=False):
            stages = []
            for i, each in enumerate(features):
                projected = self.projects[i](self.norm(each.float().movedim(1, -1)).movedim(-1, 1))
                stage = self.resize_layers[i](_with_positions(projected, columns / rows))
                stages.append(self.scratch[f"layer{i + 1}_rn"](stage))
            x, sizes = None, [(8 * rows, 8 * columns), *(stage.shape[2:] for stage in stages)]
            for i in reversed(range(len(stages))):
                x = self.scratch[f"refinenet{i + 1}"](x, stages[i], sizes[i])
            full = _resized(self.scratch["output_conv1"](x), (PATCH * rows, PATCH * columns))
            full = _with_positions(full, columns / rows)
            return self.scratch["output_conv2"](full)[:, :3].sigmoid(), self.extra(full) if self.extra else None
