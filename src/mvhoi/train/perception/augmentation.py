"""Examples for the perception head, under another framing and camera."""

import torch
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.train.augmentation import Framing, Grade, sampled
from mvhoi.train.perception.examples import unpacked
from mvhoi.train.pool import Batch


def augmented(batch: Batch) -> Batch:
    """Turned, mirrored, moved and regraded, with labels at the strides of the head's maps."""
    inset = (1 - 2 * torch.arange(2, device=batch["frame"].device)[:, None]) / WINDOW
    framing, grade = Framing(batch["cropped"], batch["frame"] + inset), Grade(batch["picture"], WINDOW)
    (full, _), (_, inside), (quarter, _) = map(framing.grid, (WINDOW, WINDOW // 2, WINDOW // 4))
    classes, owners, amodal = unpacked(sampled(batch["labels"][:, None], full, "nearest")[:, 0].byte())
    owners, zoom, mirror = functional.avg_pool2d(owners.float(), 4), framing.zoom, framing.mirror
    joints, swap = framing.moved(batch["joints"].flatten(1, 2)).view(-1, 2, 21, 3), mirror[..., None, None] < 0
    product = owners[:, 2:] / (owners[:, 2:].sum((2, 3), keepdim=True) + 1e-3)
    shade = (functional.avg_pool2d(grade.shade, 4) * product).sum((2, 3), keepdim=True)
    return batch | {
        "picture": grade.noisy(grade(sampled(batch["picture"].movedim(-1, 1), full) / 255)),
        "inside": inside.float(),
        "classes": functional.avg_pool2d(classes.float(), 2),
        "hands": torch.where(swap, owners[:, :2].flip(1), owners[:, :2]),
        "product": owners[:, 2],
        "amodal": functional.avg_pool2d(amodal.float(), 4),
        "normals": functional.normalize(framing.turned(sampled(batch["normals"].movedim(-1, 1), quarter)), dim=1),
        "depth": sampled(batch["depth"][:, None], quarter, "nearest")[:, 0] * zoom[..., None],
        "joints": torch.where(swap, joints.flip(1), joints),
        "centre": framing.moved(batch["centre"][:, None])[:, 0],
        **{name: framing.turned(batch[name]) for name in ("up", "vertical", "key")},
        "grey": grade.colours(batch["grey"][..., None, None], shade)[..., 0, 0].clamp(min=0.05),
        "facing": batch["facing"] * torch.cat([mirror.abs(), mirror], 1).repeat(1, 2),
        "size": batch["size"] + zoom.log(),
        "metres": batch["metres"] - zoom.log(),
    }
