"""A picture from its differences, by the screened Poisson equation."""

import cv2
import numpy as np

from mvhoi.core.types import Array


def integrated(across: Array, down: Array, reach: float) -> Array:
    """float32 (S, S, C) that rises by these steps from the pixel to the left and from the one above, as far as it can.

    A step's effect fades within about `reach` pixels.
    """
    across, down = across.copy(), down.copy()
    across[:, 0] = down[0] = 0
    drive = across - np.roll(across, -1, 1) + down - np.roll(down, -1, 0)
    waves = 2 - 2 * np.cos(np.pi * np.arange(len(drive), dtype=np.float32) / len(drive))
    stiffness = waves[:, None] + waves + np.float32(reach**-2)
    return cv2.merge([cv2.idct(cv2.dct(plane) / stiffness) for plane in cv2.split(drive)])
