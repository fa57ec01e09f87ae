"""Two small U-Nets. Pictures are in 0..1, and masks have one channel."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mvhoi.models.perception.trunk import Attention, Residual, Up, convolution, silent


class UNet(nn.Module):
    """Its levels are at strides 2, 4, 8 and 16, and the last has attention."""

    def __init__(self, inputs: int, outputs: int, widths: tuple[int, int, int, int], depth: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(inputs, widths[0], 4, 2, 1), nn.ReLU())
        self.down = nn.ModuleList(
            nn.Sequential(convolution(before, after, stride=2), nn.ReLU(), Residual(after))
            for before, after in pairwise(widths)
        )
        self.middle = nn.Sequential(*((Attention, Attention, Residual)[i % 3](widths[-1]) for i in range(depth)))
        self.up = nn.ModuleList(Up(coarse, fine, fine) for coarse, fine in pairwise(widths[::-1]))
        self.out = nn.Sequential(silent(nn.Conv2d(widths[0], 4 * outputs, 3, 1, 1)), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.stem(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = self.middle(levels.pop())
        for up in self.up:
            x = up(x, levels.pop())
        return self.out(x).float()


def interpolated(picture: Tensor, known: Tensor) -> Tensor:
    """Push-pull, at a quarter of the size."""
    levels = [functional.avg_pool2d(torch.cat([picture * known, known], 1), 4)]
    for _ in range(6):
        level = 4 * functional.avg_pool2d(levels[-1], 2)
        levels.append(level / level[:, -1:].clamp(min=1))
    top = levels.pop()
    filled = (top[:, :-1] + 5e-4) / (top[:, -1:] + 1e-3)
    for level in reversed(levels):
        filled = level[:, :-1] + (1 - level[:, -1:]) * functional.interpolate(filled, scale_factor=2.0, mode="bilinear")
    return functional.interpolate(filled, scale_factor=4.0, mode="bilinear")


class Inpainting(NamedTuple):
    """A scene in layers, without its object. The last four are logits."""

    backdrop: Tensor
    hands: Tensor  # their colour
    shadow: Tensor  # the log of the share of light that the object left to what is round it
    whole_hand: Tensor  # the hands' alpha, with what the object hid
    erased: Tensor  # the object, with what its mask missed
    trust: Tensor  # the share of `backdrop` that is the hint's
    skin: Tensor  # where the backdrop is bare skin


class Inpainter(nn.Module):
    """It corrects a smooth interpolation of each layer, so plain surfaces keep their colour exactly."""

    def __init__(self) -> None:
        super().__init__()
        self.net = UNet(16, 11, (24, 56, 112, 192), 9)

    def forward(self, picture: Tensor, hint: Tensor, masks: Tensor) -> Inpainting:
        """`hint` is the backdrop as other frames show it.

        The rough `masks` are of the object, the hands, the hands with what is hidden, and where there is a hint."""
        hole, hand, _, hinted = masks.split(1, 1)
        beyond = 1 - functional.max_pool2d(torch.cat([hole, hand, 1 - hand], 1), 5, 1, 2)
        backdrop, skin = (interpolated(picture, beyond[:, :1] * beyond[:, i : i + 1]) for i in (1, 2))
        given = [4 * picture - 2, 4 * (hint - backdrop) * hinted, 4 * backdrop - 2, 4 * skin - 2, 2 * masks - 1]
        paint, on_hands, shadow, *logits = self.net(torch.cat(given, 1)).split([3, 3, 1, 1, 1, 1, 1], 1)
        whole_hand, erased, trust, bare = (3 * one for one in logits)
        backdrop = backdrop + trust.sigmoid() * hinted * (hint - backdrop) + 0.3 * paint
        return Inpainting(backdrop, skin + 0.3 * on_hands, 0.3 * shadow, whole_hand, erased, trust, bare)


class ShadowNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = UNet(16, 3, (16, 32, 64, 96), 4)

    def forward(self, plate: Tensor, normals: Tensor, masks: Tensor, light: Tensor) -> tuple[Tensor, Tensor]:
        """The log of the light that a product leaves to the plate, and the shares of the key and the ambient on it.

        `masks` are what shows of the product, all of it, and the hands. `light` (B, 7, 1, 1) is the key light, the
        vertical and whether the product rests."""
        shows = masks[:, :1]
        given = [(4 * plate - 2) * (1 - shows), 2 * normals * shows, 2 * masks - 1]
        out = self.net(torch.cat([*given, 2 * light.expand(-1, -1, *plate.shape[2:])], 1))
        return 0.2 * out[:, :1], (2 * out[:, 1:] + 1).sigmoid()
