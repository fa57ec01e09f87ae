"""Fields that say where each pixel of a clean plate comes from, and the pictures that they point into.

A field is (HALF, HALF, 5) float32: the step to the source in the frame's pixels, and the three channels named below.
"""

import cv2
import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array, Box
from mvhoi.scene.tracking.frames import HALF
from mvhoi.vision.image import resize, to_bytes

SOURCE, CONFIDENCE, BODY = 2, 3, 4  # Its number; from 0 to 1; and the chance that the pixel is the presenter's.


@kernel("f4[:,:,::1], i8[::1], f8[::1], u1[:,:,::1], f8[::1], u1[:,:,::1]", fastmath=True)
def _fetch(field: Array, cells: Array, box: Array, picture: Array, its_box: Array, out: Array) -> None:
    """Paint the pixels of some of a field's cells, by their flat numbers, from one picture. Boxes are x, y and side."""
    side, cell, last = len(out), len(out) // len(field), len(picture) - 1.001
    step, zoom = box[2] / side, len(picture) / its_box[2]
    for number in cells:
        row, column = divmod(number, len(field))
        left, top = box[0] + field[row, column, 0] - its_box[0], box[1] + field[row, column, 1] - its_box[1]
        for y in range(row * cell, (row + 1) * cell):
            for x in range(column * cell, (column + 1) * cell):
                u = min(max((left + (x + 0.5) * step) * zoom - 0.5, 0.0), last)
                v = min(max((top + (y + 0.5) * step) * zoom - 0.5, 0.0), last)
                i, j = int(v), int(u)
                for k in range(out.shape[2]):
                    upper = picture[i, j, k] * (j + 1 - u) + picture[i, j + 1, k] * (u - j)
                    lower = picture[i + 1, j, k] * (j + 1 - u) + picture[i + 1, j + 1, k] * (u - j)
                    out[y, x, k] = upper * (i + 1 - v) + lower * (v - i) + 0.5


def field_of(source: int, confidence: Array, body: Array) -> Array:
    """In the source's own window."""
    zero = np.zeros_like(body)
    return cv2.merge([zero, zero, zero + source, confidence.astype(np.float32), body])


class Sources:
    def __init__(self) -> None:
        self._boxes, self._sharp, self._small = list[Array](), list[Array](), list[Array]()

    def add(self, box: Box, picture: Array, usable: Array) -> int:
        """Take a square picture, of which a (HALF, HALF) mask shows background. Gives its number."""
        self._boxes.append(np.array([box.x, box.y, box.width]))
        self._sharp.append(picture)
        self._small.append(np.dstack([resize(picture, HALF), to_bytes(usable)]))
        return len(self._boxes) - 1

    def _painted(self, pictures: list[Array], field: Array, where: Array, box: Box, side: int) -> Array:
        out, own = np.zeros((side, side, pictures[0].shape[2]), np.uint8), np.array([box.x, box.y, box.width])
        numbers = field[..., SOURCE][where].astype(np.uint16)
        cells, ends = np.flatnonzero(where)[numbers.argsort(kind="stable")], np.r_[0, np.bincount(numbers).cumsum()]
        for source in np.flatnonzero(np.diff(ends)).tolist():
            _fetch(field, cells[ends[source] : ends[source + 1]], own, pictures[source], self._boxes[source], out)
        return out

    def colours(self, field: Array, where: Array, box: Box, side: int) -> Array:
        """uint8 RGB of a window, whose side is a multiple of HALF. It is black outside the mask `where`."""
        return self._painted(self._sharp, field, where, box, side)

    def preview(self, field: Array, where: Array, box: Box) -> tuple[Array, Array]:
        """Likewise at HALF size: float32 RGB in 0..255, and whether each pixel's source shows background there."""
        painted = self._painted(self._small, field, where, box, HALF)
        return painted[..., :3].astype(np.float32), painted[..., 3] > 200
