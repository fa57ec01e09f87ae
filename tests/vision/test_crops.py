import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mvhoi.core.types import Box
from mvhoi.vision.crops import crop
from mvhoi.vision.image import pixel_grid


@given(st.floats(5, 60), st.floats(5, 60), st.floats(20, 300))
def test_a_crop_shows_the_pixels_that_its_box_names(x, y, side):
    box = Box(x, y, side, side)
    np.testing.assert_allclose(crop(pixel_grid(400), box, 48), box.from_crop(pixel_grid(48), 48), atol=0.15)
    np.testing.assert_allclose(box.to_crop(box.from_crop(pixel_grid(4))), pixel_grid(4), atol=1e-3)
