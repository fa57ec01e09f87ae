"""How far the photo networks are from a batch's labels."""

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.models.photos.impression import GUESSES
from mvhoi.train.errors import Figures, jaccard, length, sharpened, surprise, weighted_mean
from mvhoi.train.pool import Batch


def matte_loss(outputs: tuple[Tensor, ...], batch: Batch) -> tuple[Tensor, Figures]:
    fine, rough = outputs
    seen, both = batch["seen"][:, None], functional.avg_pool2d(torch.stack([batch["seen"], batch["whole"]], 1), 4)
    wrong = functional.binary_cross_entropy_with_logits(fine, seen, reduction="none")
    near = functional.max_pool2d((both[:, :1] * (1 - both[:, :1]) > 0.01).float(), 3, 1, 1)
    iou, rough_iou = jaccard(fine.sigmoid(), seen).mean(), jaccard(rough.sigmoid(), both).mean()
    edges = weighted_mean(functional.avg_pool2d(wrong, 4), near)
    areas = wrong.mean() + functional.binary_cross_entropy_with_logits(rough, both)
    return areas + edges + 2 - iou - rough_iou, {"iou": iou, "edge_loss": edges}


def form_loss(outputs: tuple[Tensor, ...], batch: Batch) -> tuple[Tensor, Figures]:
    normals, guesses = outputs
    found = dict(zip(GUESSES, guesses.split(list(GUESSES.values()), 1), strict=True))
    inside = functional.avg_pool2d(batch["cutout"][:, 3], 2) > 0.9
    apart = weighted_mean(length(normals - batch["normals"]), inside / (inside.sum((1, 2), keepdim=True) + 50))
    up = functional.normalize(found["up"], dim=1)
    # Many things look the same upside down, and their axis is worth knowing even so.
    signed = length(up - batch["up"])
    tilt = torch.minimum(signed, length(up + batch["up"]))
    facing = length((found["facing"] - batch["facing"]).unflatten(1, (2, 2)), 2).mean(1)
    size, perspective = ((found[name] - batch[name]).abs().mean(1) for name in ("size", "perspective"))
    form = functional.cross_entropy(found["form"], batch["form"], label_smoothing=0.05)
    hollow = functional.binary_cross_entropy_with_logits(found["open"], batch["open"])
    each = (
        sharpened(tilt, 0.1)
        + 0.3 * signed
        + facing
        + size
        + 0.2 * (perspective + surprise(found["spread"][:, 0], tilt))
    )
    right = (found["form"].argmax(1) == batch["form"].argmax(1)).float()
    figures = {"normal_degrees": apart.rad2deg(), "tilt_degrees": tilt.median().rad2deg(), "form_right": right.mean()}
    figures |= {"facing_error": facing.mean(), "size_error": size.mean()}
    return 3 * apart + each.mean() + 0.3 * (form + hollow), figures
