"""Other framings and cameras for a batch of pictures, made on its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

CUT_OFF = 0.1  # The chance that a close-up reaches past each edge of the frame.
ONE = 1, 1, 1  # The shape of one draw for a whole picture.


class Dice:
    """One draw for each example, shaped (B, *shape)."""

    def __init__(self, like: Tensor) -> None:
        self._count, self._device = len(like), like.device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self._count, *shape, device=self._device)

    def normal(self, sigma: float, *shape: int) -> Tensor:
        return sigma * torch.randn(self._count, *shape, device=self._device)

    def chance(self, share: float, *shape: int) -> Tensor:
        return (self.uniform(0, 1, *shape) < share).float()

    def field(self, channels: int, cells: int, side: int) -> Tensor:
        """(B, channels, side, side) smooth noise, with a sigma of about 0.7."""
        return functional.interpolate(self.normal(1, channels, cells, cells), side, mode="bilinear")


def pixel_centres(side: int, device: torch.device) -> Tensor:
    """(1, side, side, 2) x and y in 0..1."""
    along = (torch.arange(side, device=device) + 0.5) / side
    return torch.stack(torch.meshgrid(along, along, indexing="xy"), -1)[None]


def sampled(image: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """At places (B, H, W, 2) in 0..1."""
    return functional.grid_sample(image.float(), 2 * places - 1, mode, "border", align_corners=False)


class Grade:
    """A change of colour, light and sharpness. Some pictures get any hue, so that no colour is taken for skin."""

    def __init__(self, like: Tensor, side: int) -> None:
        dice = self._dice = Dice(like)
        self._hue = dice.normal(0.08, *ONE) + dice.chance(0.08, *ONE) * dice.uniform(0, 2 * math.pi, *ONE)
        self._saturation = dice.normal(0.22, *ONE).exp() * dice.chance(0.98, *ONE)
        exposure = 0.06 + dice.normal(0.17, *ONE) - dice.chance(0.1, *ONE) * dice.uniform(0, 0.7, *ONE)
        self._gain, self._gamma = exposure + dice.normal(0.04, 3, 1, 1), dice.normal(0.18, *ONE).exp()
        self.shade = torch.stack(
            [
                dice.field(1, cells, side) * dice.uniform(0, most, *ONE)
                for cells, most in ((3, 0.25), (12, 0.08), (64, 0.04))
            ]
        ).sum(0)
        self._softness = dice.uniform(-1, 1, *ONE)
        self._enlarged = dice.chance(0.25, *ONE) * dice.uniform(0.4, 1, *ONE)

    def colours(self, colours: Tensor, shade: Tensor) -> Tensor:
        """Of colours (B, 3, H, W) in 0..1, given the log of the uneven light's gain on them."""
        grey = colours.mean(1, keepdim=True)
        across = (colours.roll(1, 1) - colours.roll(-1, 1)) / 3**0.5
        chroma = (colours - grey) * self._hue.cos() + across * self._hue.sin()
        return (grey + chroma * self._saturation).clamp(min=1e-3) ** self._gamma * (self._gain + shade).exp()

    def __call__(self, picture: Tensor) -> Tensor:
        picture = self.colours(picture, self.shade).clamp(0, 1)
        picture = torch.lerp(picture, functional.avg_pool2d(picture, 3, 1, 1, count_include_pad=False), self._softness)
        # The window round a small object is enlarged from few pixels.
        few = functional.interpolate(functional.avg_pool2d(picture, 3), picture.shape[2:], mode="bilinear")
        return torch.lerp(picture, few, self._enlarged).clamp(0, 1)

    def noisy(self, picture: Tensor) -> Tensor:
        return (picture + torch.randn_like(picture[:, :1]) * self._dice.uniform(0, 0.14, *ONE) ** 2).clamp(0, 1)


class Framing:
    """A turn, a mirror, a zoom and a shift. `close` (B, 1) is 1 for close-ups, and `frame` (B, 2, 2) holds pictures."""

    def __init__(self, close: Tensor, frame: Tensor) -> None:
        dice = Dice(close)
        angle = dice.chance(0.6, 1) * dice.normal(0.12, 1) + dice.chance(0.12, 1) * dice.uniform(-1.6, 1.6, 1) * close
        self.mirror = 1 - 2 * dice.chance(0.5, 1)
        self.zoom = (dice.uniform(0, 1, 1) ** 3 * 0.45 - 0.06).exp()
        self._middle, cos, sin = 0.5 + dice.normal(0.04, 2), angle.cos(), angle.sin()
        # From the new picture's axes to the old one's, with y down.
        self._turn = torch.stack([cos * self.mirror, -sin, sin * self.mirror, cos], 1).view(-1, 2, 2)
        margins = dice.uniform(0, 0.4, 2, 2) * dice.chance(CUT_OFF, 2, 2) * close[..., None]
        self._cut = margins[:, 0, None, None], 1 - margins[:, 1, None, None]
        self._frame = frame[:, 0, None, None], frame[:, 1, None, None]

    def grid(self, side: int) -> tuple[Tensor, Tensor]:
        """Where each pixel comes from, and whether it is in the frame. Beyond that, a window repeats the edge."""
        places = pixel_centres(side, self._turn.device)
        framed = places.clamp(*self._cut)
        offsets = (framed - 0.5)[..., None, :] * (self._turn / self.zoom[..., None])[:, None, None]
        source = offsets.sum(-1) + self._middle[:, None, None]
        kept = source.clamp(*self._frame)
        return kept, ((framed == places) & (kept == source)).all(-1)

    def moved(self, points: Tensor) -> Tensor:
        """Of points (B, N, 3)."""
        flat = (points[..., :2] - self._middle[:, None]) @ self._turn * self.zoom[..., None] + 0.5
        return torch.cat([flat, points[..., 2:] * self.zoom[..., None]], -1)

    def turned(self, vectors: Tensor) -> Tensor:
        """Of directions (B, 3, ...)."""
        y_up, listed = 1 - 2 * torch.arange(2, device=vectors.device), vectors.reshape(len(vectors), 3, -1).mT
        return torch.cat([(listed[..., :2] * y_up) @ self._turn * y_up, listed[..., 2:]], -1).mT.reshape(vectors.shape)
