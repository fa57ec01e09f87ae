"""Moving a rough outline onto the picture's own edges."""

import numpy as np

from mvhoi.core.kernels import kernel
from mvhoi.core.types import Array
from mvhoi.vision.image import blur


@kernel(fastmath=True)
def _lean(picture: Array, distance: Array, doubt: float) -> Array:
    """For pixels near the outline, from -1 to 1: whether their colour is found nearby outside it or inside it."""
    height, width = distance.shape
    lean, reach = np.zeros((height, width), np.float32), int(2 * doubt + 3)
    stride = max(2, reach // 5)
    for y in range(height):
        for x in range(width):
            if abs(distance[y, x]) > 2 * doubt:
                continue
            inner = outer = 10**6
            red, green, blue = np.int32(picture[y, x, 0]), np.int32(picture[y, x, 1]), np.int32(picture[y, x, 2])
            for v in range(max(y - reach, 0), min(y + reach + 1, height), stride):
                for u in range(max(x - reach, 0), min(x + reach + 1, width), stride):
                    r, g, b = red - picture[v, u, 0], green - picture[v, u, 1], blue - picture[v, u, 2]
                    apart = r * r + g * g + b * b
                    inner = min(inner, apart if distance[v, u] >= doubt else 10**6)
                    outer = min(outer, apart if distance[v, u] <= -doubt else 10**6)
            if max(inner, outer) < 1e6:
                lean[y, x] = (np.sqrt(outer) - np.sqrt(inner)) / (np.sqrt(outer) + np.sqrt(inner) + 12)
    return lean


def snap(picture: Array, distance: Array, doubt: float) -> Array:
    """A mask from a signed distance that may be off by about `doubt` pixels. Where colours agree, it stays put."""
    return blur(distance / doubt + 2.5 * _lean(picture, np.asarray(distance, np.float32), float(doubt)), 0.8) > 0
