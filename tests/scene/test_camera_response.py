import numpy as np
import pytest

from mvhoi.core.types import WINDOW, Box
from mvhoi.scene.camera_response import blur_and_shutter, edge_spreads
from mvhoi.scene.tracking.frames import TrackedFrame
from mvhoi.vision.crops import crop
from mvhoi.vision.image import blur, resize, to_bytes


@pytest.mark.parametrize("side", [200, 384, 600])
@pytest.mark.parametrize("sigma", [0.01, 0.9, 1.5])
def test_a_lens_blur_is_measured_at_any_size(side, sigma):
    y, x = np.indices((4 * side,) * 2) / (4 * side) - 0.5
    disc, box = (np.hypot(x, y) < 0.28).astype(np.float32), Box(0, 0, side, side)
    frame = np.dstack([resize(blur(0.15 + 0.7 * disc, 4 * sigma), side)] * 3)
    window, mask = to_bytes(crop(frame, box, WINDOW, cubic=True)), resize(disc, WINDOW) > 0.5
    tracked = TrackedFrame(0, box, window, window, np.ones_like(mask), mask).with_mask(mask)
    measured = blur_and_shutter(edge_spreads(tracked, np.zeros(2)))[0]
    assert measured == pytest.approx(sigma, abs=0.2 * max(side / WINDOW, 1))  # A fifth of the coarser pixel.
