"""Examples under another framing and camera, with masks and hints as faulty as those of real footage."""

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.models.retouch.sides import INPAINTING_SIDE as SIDE
from mvhoi.train.augmentation import ONE, Dice, Framing, Grade, pixel_centres, sampled
from mvhoi.train.pool import Batch
from mvhoi.train.retouch.examples import DEEPEST_SHADOW, LAYERS, MAPS


def grown(mask: Tensor, radius: int) -> Tensor:
    """By a square, one axis at a time."""
    mask = functional.max_pool2d(mask, (1, 2 * radius + 1), 1, (0, radius))
    return functional.max_pool2d(mask, (2 * radius + 1, 1), 1, (radius, 0))


def _softened(mask: Tensor, cell: int) -> Tensor:
    small = functional.avg_pool2d(functional.avg_pool2d(mask, cell), 3, 1, 1, count_include_pad=False)
    return functional.interpolate(small, scale_factor=float(cell), mode="bilinear")


def _warped(image: Tensor, pixels: Tensor) -> Tensor:
    """By a smooth field and a shift, of about this many pixels (B, 1, 1, 1)."""
    dice = Dice(image)
    field = (dice.field(2, 6, SIDE) + 0.4 * dice.field(2, 20, SIDE) + dice.normal(0.5, 2, 1, 1)) * pixels / SIDE
    return sampled(image, pixel_centres(SIDE, image.device) + field.movedim(1, -1))


def _blots(like: Tensor, share: float, cells: int = 8) -> Tensor:
    """Random patches, in this share of the examples."""
    dice = Dice(like)
    field = dice.field(1, cells, SIDE) + 0.25 * dice.field(1, 4 * cells, SIDE)
    return (field > dice.uniform(0.5, 1.2, *ONE)) * dice.chance(share, *ONE)


def _rough_masks(batch: Batch) -> tuple[Tensor, Tensor]:
    """Of the object and the hands. The object's may lack thin parts, a rim or an end, or take in its surroundings."""
    product, hand, dice = batch["product"], batch["hand"], Dice(batch["hand"])
    blunt = grown(1 - grown(1 - product, 5), 6) * product
    mask = torch.lerp(product, blunt, dice.chance(0.25, *ONE))
    mask = mask * (1 - _blots(hand, 0.25) * (_softened(product, 8) < dice.uniform(0.5, 0.9, *ONE)))
    mask, hand = _warped(torch.cat([mask, hand], 1), dice.uniform(0, 1.7, *ONE) ** 2).split(1, 1)
    hand = (hand > 0.5) * (1 - _blots(hand, 0.25, 12)) + _blots(hand, 0.15, 12) * grown(hand, 6)
    wider = _softened(mask, 4) > dice.uniform(0.03, 1.2, *ONE)
    mask = (mask + wider * (1 - hand * dice.chance(0.7, *ONE)) + _blots(hand, 0.2) * (_softened(mask, 16) > 0.1)) > 0.5
    return mask.float(), (hand > 0.5) * ~mask * 1.0


def _hint(batch: Batch, mask: Tensor, hand: Tensor) -> tuple[Tensor, Tensor]:
    """The backdrop as a frame would show it whose hands and object are elsewhere, badly aligned; and where it does."""
    dice, taken = Dice(mask), grown(torch.maximum(mask, hand), 3)
    shift = functional.normalize(dice.normal(1, 1, 1, 2), dim=-1) * dice.uniform(-4, 0, *ONE).exp()
    layer = torch.cat([batch["picture"], torch.maximum(batch["product"], batch["hand"]), taken, batch["shadow"]], 1)
    colour, alpha, hidden, shadow = sampled(layer, pixel_centres(SIDE, mask.device) + shift).split([3, 1, 1, 1], 1)
    other = torch.lerp(batch["backdrop"] * shadow.exp(), colour, alpha)
    error = dice.uniform(-2.5, 1, *ONE).exp() + dice.chance(0.25, *ONE) * dice.uniform(2, 30, *ONE)
    other, hidden = _warped(torch.cat([other, hidden], 1), error).split([3, 1], 1)
    other = torch.lerp(other, _softened(other, 2), dice.uniform(0, 1, *ONE) ** 4)
    other = other * (dice.normal(0.03, *ONE) + dice.normal(0.01, 3, 1, 1) + 0.04 * dice.field(1, 5, SIDE)).exp()
    hinted = (hidden < 0.1) * grown(taken, 6) * dice.chance(0.6, *ONE)
    return other * hinted, hinted


def augmented(examples: Batch) -> Batch:
    """The planes by name, as floats of the full size, and the networks' other inputs."""
    resting, dice = examples["resting"], Dice(examples["resting"])
    frame = torch.arange(2.0, device=resting.device)[None, :, None]
    framing, grade = Framing(torch.ones_like(resting), frame), Grade(resting, SIDE)
    places, batch = framing.grid(SIDE)[0], Batch()
    for stack, planes in ("layers", LAYERS), ("maps", MAPS):
        moved = sampled(examples[stack].movedim(-1, 1), places) / 255
        batch |= zip(planes, moved.split(list(planes.values()), 1), strict=True)
    # Real shadows are often deeper than the generator's.
    shadow, deeper = -DEEPEST_SHADOW * batch["shadow"], dice.uniform(0, 1, *ONE)
    batch["picture"] = batch["picture"] * (shadow * deeper).exp()
    batch["shadow"] = shadow * (1 + deeper)
    batch |= {name: grade(batch[name]) for name in ("picture", "clean", "backdrop")}
    batch["picture"], batch["normals"] = grade.noisy(batch["picture"]), framing.turned(2 * batch["normals"] - 1)

    mask, hand = _rough_masks(batch)
    guess = _softened(_warped(batch["whole_hand"], dice.uniform(2, 16, *ONE)), 8) * (1 - _blots(mask, 0.4, 5))
    batch["hint"], hinted = _hint(batch, mask, hand)
    batch["masks"] = torch.cat([mask, hand, torch.maximum(hand, guess * mask * dice.chance(0.7, *ONE)), hinted], 1)
    key, up = framing.turned(examples["directions"]).unbind(2)
    key = key * dice.uniform(0.6, 1.2, 1) + dice.normal(0.09, 3)
    light = torch.cat([key, up + dice.normal(0.12, 3), resting * dice.chance(0.8, 1)], 1)
    return batch | {"light": light[..., None, None]}
