"""How far the perception head's maps are from a batch's labels."""

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.core.types import Label
from mvhoi.models.perception.network import Maps
from mvhoi.models.perception.percept import BOX_PARTS, JOINTS, VOTE_GAIN
from mvhoi.train.errors import Figures, jaccard, length, sharpened, surprise, weighted_mean
from mvhoi.train.pool import Batch

FARTHEST = 0.7  # In sides of the window: how far before or behind the subject the depth of other things is learnt.


def _cell_centres(like: Tensor) -> Tensor:
    along = (torch.arange(like.shape[-1], device=like.device) + 0.5) / like.shape[-1]
    return torch.stack([*torch.meshgrid(along, along, indexing="xy"), torch.zeros_like(like[0, 0])])


def segmentation_loss(maps: Maps, batch: Batch) -> tuple[Tensor, Figures]:
    """Cross-entropy, and a Jaccard loss for each picture's hands and products, however small they are."""
    logs, truth, inside = maps.classes.log_softmax(1), batch["classes"], batch["inside"]
    found, wanted = (
        torch.stack([each[:, Label.HAND], each[:, Label.HELD], each[:, Label.HELD] + each[:, Label.OBJECT]], 1)
        * inside[:, None]
        for each in (logs.exp(), truth)
    )
    iou = jaccard(found, wanted).mean(0)
    known = inside[:, None, ::2, ::2] * functional.pad(batch["singled_out"], (1, 0), value=1)[..., None, None]
    amodal = jaccard(maps.amodal.sigmoid() * known, batch["amodal"] * known).mean()
    hidden = weighted_mean(
        functional.binary_cross_entropy_with_logits(maps.amodal, batch["amodal"], reduction="none"), known
    )
    loss = weighted_mean(-(logs * truth).sum(1), inside) + 0.6 * (1 - iou).sum() + hidden + 0.6 * (1 - amodal)
    return loss, {"hand_iou": iou[0], "held_iou": iou[1], "amodal_iou": amodal}


def surface_loss(maps: Maps, batch: Batch) -> tuple[Tensor, Figures]:
    """Normals, and depth up to a shift. The hands and the product count most."""
    inside = batch["inside"][:, ::2, ::2]
    near = (batch["hands"].sum(1) + batch["product"] > 0.99) * inside
    share = near / (near.sum((1, 2), keepdim=True) + 10)
    apart = length(functional.normalize(maps.surface[:, :3], dim=1) - batch["normals"])
    error = maps.surface[:, 3] - batch["depth"].clamp(-FARTHEST, FARTHEST)
    error = (error - (error * share).sum((1, 2), keepdim=True)).abs()
    depth = weighted_mean(error / (near.mean((1, 2), keepdim=True).sqrt() + 0.05), share)
    loss = weighted_mean(apart, share) + 0.3 * weighted_mean(apart, inside) + depth + 0.3 * weighted_mean(error, inside)
    return loss, {"normal_degrees": weighted_mean(apart, share).rad2deg(), "depth_error": depth}


def joint_loss(maps: Maps, batch: Batch) -> tuple[Tensor, Figures]:
    """Each cell of a hand votes for all its joints. Errors are in the hand's own size, and a forearm counts little."""
    votes, joints, places = maps.votes, batch["joints"], _cell_centres(maps.votes)
    centres = joints.mean(2)
    sizes = (joints - centres[:, :, None]).norm(dim=-1).mean(2)[..., None, None] + 0.01
    weights = functional.avg_pool2d(batch["hands"], 4) * batch["inside"][:, None, 4::8, 4::8]
    weights = weights / (1 + (length((centres[..., None, None] - places)[:, :, :2], 2) / (2 * sizes)) ** 4)
    weights = weights / (weights.sum((2, 3), keepdim=True) + 1)
    voted = votes[:, :-1].unflatten(1, (JOINTS, 3)) / VOTE_GAIN + places
    errors = length(voted[:, None] - joints[..., None, None], 3) / sizes[:, :, None]
    sides = functional.softplus(torch.stack([votes[:, -1], -votes[:, -1]], 1))
    each = (sharpened(errors, 0.15) + 0.15 * surprise(maps.spreads[:, None], errors)).mean(2) + 0.3 * sides
    return weighted_mean(each, weights), {"joint_error": weighted_mean(errors.mean(2), weights)}


def box_loss(maps: Maps, batch: Batch) -> tuple[Tensor, Figures]:
    """Each cell of the product votes for its whole bounding box."""
    found = dict(zip(BOX_PARTS, maps.box.split(list(BOX_PARTS.values()), 1), strict=True))
    true = {name: batch[name][..., None, None] for name in BOX_PARTS if name in batch}
    weights = functional.avg_pool2d(batch["product"], 4) * batch["inside"][:, 4::8, 4::8]
    weights = weights / (weights.sum((1, 2), keepdim=True) + 0.5)
    # The depth map has a shift of its own.
    near = batch["product"] / (batch["product"].sum((1, 2), keepdim=True) + 1e-3)
    shift = ((maps.surface[:, 3].detach() - batch["depth"]) * near).sum((1, 2))
    centre = true["centre"] + functional.pad(shift[:, None], (2, 0))[..., None, None]
    off = length(found["centre"] / VOTE_GAIN + _cell_centres(maps.box) - centre) / (true["size"].amax(1).exp() + 0.01)
    up, vertical = (functional.normalize(found[name], dim=1) for name in ("up", "vertical"))
    # Many things look the same upside down, and their axis is worth knowing even so.
    signed, leaning = length(up - true["up"]), length(vertical - true["vertical"])
    tilt = torch.minimum(signed, length(up + true["up"]))
    facing = length((found["facing"] - true["facing"]).unflatten(1, (2, 2)), 2).mean(1)
    size, metres = ((found[name] - true[name]).abs().mean(1) for name in ("size", "metres"))
    logits, wanted = (torch.cat([each["round"], each["resting"]], 1) for each in (found, true))
    flags = functional.binary_cross_entropy_with_logits(logits, wanted.expand_as(logits), reduction="none").sum(1)
    spreads = surprise(found["spreads"], torch.stack([tilt, leaning], 1)).sum(1)
    each = sharpened(tilt, 0.1) + 0.4 * signed + 0.6 * (facing + leaning + off + size + metres) + 0.25 * flags
    figures = {"tilt_degrees": tilt.rad2deg(), "vertical_degrees": leaning.rad2deg(), "facing_error": facing}
    figures |= {"size_error": size, "metres_error": metres}
    return weighted_mean(each + 0.1 * spreads, weights), {
        name: weighted_mean(value, weights) for name, value in figures.items()
    }
