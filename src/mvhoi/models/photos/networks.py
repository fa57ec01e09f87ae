"""The matte network, which finds a photo's product, and the form network, which guesses its shape and its camera."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.models.perception.dino import CELLS, TAPS, WIDTH
from mvhoi.models.perception.trunk import Attention, Residual, Trunk, Up, convolution, silent
from mvhoi.models.photos.impression import GUESSES, NORMALS


def _enlarged(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps, side, mode="bilinear")


def _unlikeness(picture: Tensor, region: Tensor) -> Tensor:
    """How far each pixel's colour is from that of a soft region nearby. The root brings out white on white."""
    weights = region**4 + 1e-6
    sums = torch.cat([functional.avg_pool2d(picture, 4) * weights, weights], 1)
    sums = functional.avg_pool2d(sums, 5, 1, 2) + 1e-3 * functional.avg_pool2d(sums, 13, 1, 6)
    return ((picture - _enlarged(sums[:, :3] / sums[:, 3:], WINDOW)).abs().mean(1, keepdim=True) + 1e-3).sqrt()


class MatteNetwork(Trunk):
    def __init__(self) -> None:
        super().__init__()
        self.rough, self.hints = nn.Conv2d(32, 2, 3, 1, 1), nn.Conv2d(32, 8, 1)
        self.edges = nn.Sequential(
            nn.Conv2d(24, 24, 3, 1, 1), nn.ReLU(), nn.Conv2d(24, 16, 3, 1, 1), nn.ReLU(), silent(nn.Conv2d(16, 4, 1))
        )

    def forward(self, picture: Tensor, *features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of what shows of the product in a window (B, 3, WINDOW, WINDOW); and of that and all, at stride 4."""
        at4 = self.levels(*features)[1]
        rough = self.rough(at4).float()
        share, grey = rough[:, :1].detach().sigmoid(), picture.mean(1, keepdim=True)
        detail = (20 * (grey - _enlarged(functional.avg_pool2d(grey, 4), WINDOW))).tanh()
        logits = _enlarged(rough[:, :1], WINDOW)
        cues = [4 * _unlikeness(picture, region) - 1 for region in (share, 1 - share)]
        cells = functional.pixel_unshuffle(torch.cat([*cues, detail, (logits.detach() / 3).tanh()], 1), 2)
        hints = functional.interpolate(self.hints(at4), scale_factor=2.0)
        both = torch.cat([cells.to(hints.dtype), hints], 1).contiguous(memory_format=torch.channels_last)
        return logits + 4 * functional.pixel_shuffle(self.edges(both), 2), rough


class FormNetwork(nn.Module):
    def __init__(self, width: int = 160) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Dropout(0.1), nn.Conv2d(len(TAPS) * WIDTH, width, 1))
        self.fine = nn.Sequential(convolution(4, 16, 3, 2), nn.ReLU())
        self.middle = nn.Sequential(convolution(16, 48, 3, 2), nn.ReLU())
        self.coarse = nn.Sequential(convolution(48, 64, 3, 2), nn.ReLU(), Residual(64), convolution(64, width, 1))
        self.position = nn.Parameter(0.02 * torch.randn(width, CELLS, CELLS))
        self.in_hand = nn.Parameter(0.3 * torch.randn(width, 1, 1))
        self.body = nn.Sequential(*(Attention(width, 5) for _ in range(4)), nn.BatchNorm2d(width))
        self.up, self.normals = Up(width, 48, 48), nn.Sequential(nn.Conv2d(48, 4 * 3, 1), nn.PixelShuffle(2))
        self.guess = nn.Sequential(nn.Linear(3 * width, 256), nn.GELU(), nn.Linear(256, sum(GUESSES.values())))

    def forward(self, cutout: Tensor, semantic: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
        """From RGBA (B, 4, 2 * NORMALS, 2 * NORMALS) and DINOv2's features: normals, and the GUESSES in a row.

        `held` (B, 1, 1, 1) is 1 for a video's object, which may be any way up, and 0 for a photo's.
        """
        assert cutout.shape[-1] == 2 * NORMALS
        middle = self.middle(self.fine(4 * cutout - 2))
        cells = self.body(self.enter(semantic) + self.coarse(middle) + self.position + held * self.in_hand)
        weights = functional.avg_pool2d(cutout[:, 3:], 2 * NORMALS // CELLS) + 0.01
        # First moments keep what is above or beside what, which a mean would lose.
        along = torch.linspace(-2, 2, CELLS, device=cells.device)
        weighted = cells * weights / weights.sum((2, 3), keepdim=True)
        moments = [(weighted * factor).sum((2, 3)) for factor in (1, along, along[:, None])]
        return self.normals(self.up(cells, middle)), self.guess(torch.cat(moments, 1))
