"""Making up the background that no frame shows, layer by layer: scenery from scenery, and clothes from clothes."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.scene.plate.flow import QUARTER
from mvhoi.vision.image import blur, resize, to_bytes
from mvhoi.vision.inpaint import inpaint
from mvhoi.vision.isophotes import along_isophotes
from mvhoi.vision.masks import components, grow, hull
from mvhoi.vision.quilting import quilted

# Lengths are in pixels at QUARTER size.
SKIN_REACH, SKIN_ROUNDING = 2, 3  # Past the skin that shows; and a sigma that rounds its end as a neckline does.
SKIN_RIM, BESIDE = 2, 8  # Skin's mixed edge; and from the hole, within which clothes may go on in it.
GUIDE = 120  # What another layer counts for, as a difference in one channel out of 255.


def bare(skin: Array, clothes: Array, hole: Array) -> Array:
    """Where made-up skin may be. With clothes near the hole, it only spans a patch that shows, as across a chin."""
    if not (clothes & grow(hole, BESIDE)).any():
        return np.ones_like(hole)
    (labels, areas), spanned = components(skin), np.zeros_like(hole)
    for label in range(1, len(areas)):
        spanned |= hull(labels == label)
    return blur(grow(spanned, SKIN_REACH), SKIN_ROUNDING) > 0.5


def _textured(picture: Array, known: Array, wanted: Array, guide: Array) -> Array:
    return to_bytes(quilted(inpaint(picture, known, wanted, guide).astype(np.float32), known, wanted, guide) / 255)


def synthesised(picture: Array, known: Array, wanted: Array, people: Array) -> tuple[Array, Array]:
    """Repaint the `wanted` pixels of a square uint8 picture. `people` has the chances of skin and of clothes there.

    Also gives the chance, at QUARTER size, that each pixel is now the body's.
    """
    side, people = len(picture), resize(people, QUARTER)
    seen, hole = resize(known.astype(np.float32), QUARTER) > 0.99, resize(wanted.astype(np.float32), QUARTER) > 0
    layers = along_isophotes(255 * people, seen, hole) / 255
    skin, clothes = (seen & (people[..., layer] > 0.5) for layer in range(2))
    allowed = bare(skin, clothes, hole) | seen
    layers = np.dstack([layers[..., 0] * allowed, layers[..., 1] + layers[..., 0] * ~allowed])
    guide, body = GUIDE * blur(resize(layers, side), 1), layers.sum(-1)
    if (allowed | ~hole).all():
        return _textured(picture, known, wanted, guide), body
    covered, any_skin = (resize(np.float32(1) * one, side) > 0.5 for one in (~allowed, grow(skin, SKIN_RIM)))
    # Skin is painted over and not left out, or the hair on either side of a neck would be joined across it.
    cloth = np.median(resize(picture, QUARTER)[clothes & grow(hole, BESIDE)], 0).astype(np.uint8)
    dressed = _textured(np.where(any_skin[..., None], cloth, picture), known, wanted & covered, guide)
    picture = np.where((wanted & covered)[..., None], dressed, picture)
    return inpaint(picture, known | wanted & covered, wanted & ~covered, guide), body
