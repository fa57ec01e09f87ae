"""Other framings and cameras for a batch of examples, made on its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.train.perception.examples import unpacked
from mvhoi.train.pool import Batch

CUT_OFF = 0.1  # The chance that a close-up reaches past each edge of the frame.


class _Dice:
    """One draw for each example, shaped (B, *shape)."""

    def __init__(self, like: Tensor) -> None:
        self._count, self._device = len(like), like.device

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self._count, *shape, device=self._device)

    def normal(self, sigma: float, *shape: int) -> Tensor:
        return sigma * torch.randn(self._count, *shape, device=self._device)

    def chance(self, share: float, *shape: int) -> Tensor:
        return (self.uniform(0, 1, *shape) < share).float()


def _regraded(picture: Tensor) -> Tensor:
    """Of pictures (B, 3, H, W) in 0..1. Some get any hue, so that no colour is taken for skin."""
    dice, one = _Dice(picture), (1, 1, 1)
    grey = picture.mean(1, keepdim=True)
    hue = dice.normal(0.08, *one) + dice.chance(0.08, *one) * dice.uniform(0, 2 * math.pi, *one)
    chroma = (picture - grey) * hue.cos() + (picture.roll(1, 1) - picture.roll(-1, 1)) * hue.sin() / 3**0.5
    picture = (grey + chroma * dice.normal(0.22, *one).exp() * dice.chance(0.98, *one)).clamp(min=1e-3)
    shade = sum(
        functional.interpolate(dice.normal(1, 1, cells, cells) * dice.uniform(0, most, *one), WINDOW, mode="bilinear")
        for cells, most in ((3, 0.25), (12, 0.08), (64, 0.04))
    )
    gain = (shade + 0.04 + dice.normal(0.15, *one) + dice.normal(0.04, 3, 1, 1)).exp()
    picture = (picture ** dice.normal(0.18, *one).exp() * gain).clamp(0, 1)
    soft = functional.avg_pool2d(picture, 3, 1, 1, count_include_pad=False)
    picture = torch.lerp(picture, soft, dice.uniform(-1, 1, *one))
    return (picture + torch.randn_like(grey) * dice.uniform(0, 0.14, *one) ** 2).clamp(0, 1)


def augmented(batch: Batch) -> Batch:
    """Turned, mirrored, moved and regraded, with labels at the strides of the head's maps."""
    dice, close = _Dice(batch["picture"]), batch["cropped"]
    angle = dice.chance(0.6, 1) * dice.normal(0.12, 1) + dice.chance(0.12, 1) * dice.uniform(-1.6, 1.6, 1) * close
    mirror = 1 - 2 * dice.chance(0.5, 1)
    zoom = (dice.uniform(0, 1, 1) ** 3 * 0.45 - 0.06).exp()
    middle = 0.5 + dice.normal(0.04, 2)
    # From the new picture's axes to the old one's, with y down.
    turn = torch.stack([angle.cos() * mirror, -angle.sin(), angle.sin() * mirror, angle.cos()], 1).view(-1, 2, 2)
    margins = dice.uniform(0, 0.4, 2, 2) * dice.chance(CUT_OFF, 2, 2) * close[..., None]
    low, high = margins[:, 0, None, None], 1 - margins[:, 1, None, None]
    first, last = (batch["frame"][:, end, None, None] + inset / WINDOW for end, inset in enumerate((1, -1)))

    def grid(side: int) -> tuple[Tensor, Tensor]:
        """Where each pixel comes from, and whether it is in the frame. Beyond that, a window repeats the edge."""
        along = (torch.arange(side, device=turn.device) + 0.5) / side
        places = torch.stack(torch.meshgrid(along, along, indexing="xy"), -1)[None]
        framed = places.clamp(low, high)
        offsets = (framed - 0.5)[..., None, :] * (turn / zoom[..., None])[:, None, None]
        source = offsets.sum(-1) + middle[:, None, None]
        kept = source.clamp(first, last)
        return 2 * kept - 1, ((framed == places) & (kept == source)).all(-1)

    def sampled(image: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
        return functional.grid_sample(image.float(), places, mode, align_corners=False)

    def moved(points: Tensor) -> Tensor:
        flat = (points[..., :2] - middle[:, None]) @ turn * zoom[..., None] + 0.5
        return torch.cat([flat, points[..., 2:] * zoom[..., None]], -1)

    def turned(vectors: Tensor) -> Tensor:
        y_up = 1 - 2 * torch.arange(2, device=turn.device)
        return torch.cat([(vectors[..., :2] * y_up) @ turn * y_up, vectors[..., 2:]], -1)

    (full, _), (_, inside), (quarter, _) = map(grid, (WINDOW, WINDOW // 2, WINDOW // 4))
    classes, owners, amodal = unpacked(sampled(batch["labels"][:, None], full, "nearest")[:, 0].byte())
    owners, joints = functional.avg_pool2d(owners.float(), 4), moved(batch["joints"].flatten(1, 2)).view(-1, 2, 21, 3)
    normals, swap = sampled(batch["normals"].movedim(-1, 1), quarter).flatten(2).mT, mirror[..., None, None] < 0
    return batch | {
        "picture": _regraded(sampled(batch["picture"].movedim(-1, 1), full) / 255),
        "inside": inside.float(),
        "classes": functional.avg_pool2d(classes.float(), 2),
        "hands": torch.where(swap, owners[:, :2].flip(1), owners[:, :2]),
        "product": owners[:, 2],
        "amodal": functional.avg_pool2d(amodal.float(), 4),
        "normals": functional.normalize(turned(normals), dim=2).mT.unflatten(2, quarter.shape[1:3]),
        "depth": sampled(batch["depth"][:, None], quarter, "nearest")[:, 0] * zoom[..., None],
        "joints": torch.where(swap, joints.flip(1), joints),
        "centre": moved(batch["centre"][:, None])[:, 0],
        "up": turned(batch["up"][:, None])[:, 0],
        "vertical": turned(batch["vertical"][:, None])[:, 0],
        "facing": batch["facing"] * torch.cat([mirror.abs(), mirror], 1).repeat(1, 2),
        "size": batch["size"] + zoom.log(),
        "metres": batch["metres"] - zoom.log(),
    }
