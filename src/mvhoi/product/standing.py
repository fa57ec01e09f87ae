"""Standing up the cut-out of a bottle or a tube that was photographed lying down."""

import numpy as np

from mvhoi.core.form import Form
from mvhoi.core.types import Array, Cutout
from mvhoi.models.photos.impression import Impression
from mvhoi.models.photos.reading import impression_of
from mvhoi.vision.masks import bounds

LONG = 1.5  # Length over width, from which a thing plainly has an axis to lie along.
NECK = 1.25  # One end's width over the other's, from which that other is a neck, and so the top.
AXIAL = [form in (Form.ROUND, Form.OVAL) for form in Form]


def _impression(photo: Array, device: str) -> Impression:
    return impression_of(Cutout(photo[..., :3], photo[..., 3] > 127), device)


def stood_up(photo: Array, device: str) -> tuple[int, Impression]:
    """The anticlockwise quarter turns that make an RGBA cut-out upright, and the impression that it then makes."""
    impression, mask = _impression(photo, device), photo[..., 3] > 127
    (width, height), (along, across, _) = bounds(mask)[1], impression.size
    if width < LONG * height or along < LONG * across or impression.forms[AXIAL].sum() < 0.5:
        return 0, impression
    left, *_, right = map(np.mean, np.array_split(mask.sum(0)[mask.any(0)], 5))
    top_is_right = left > right if max(left / right, right / left) > NECK else impression.up[0] > 0
    turns = 1 if top_is_right else -1
    return turns, _impression(np.rot90(photo, turns).copy(), device)
