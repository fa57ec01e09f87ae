from types import SimpleNamespace

import numpy as np
import pytest

from mvhoi.core.types import WINDOW, Box, Poses
from mvhoi.scene.lighting import measure_lighting
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.image import pixel_grid, resize, to_bytes
from mvhoi.vision.rotations import unit


def measured(light, skin=(0.7, 0.5, 0.4), lamp=False):
    """A ball of skin beside a grey object."""
    across = (pixel_grid(WINDOW) - (120, 192)) / (80, -80)
    hand, mask = np.square(across).sum(-1) < 0.95, np.zeros((WINDOW, WINDOW), bool)
    normals = np.dstack([across, np.sqrt(np.maximum(1 - np.square(across).sum(-1), 0.01))]).astype(np.float32)
    shade = np.sqrt(0.4 + 0.6 * np.maximum(normals @ unit(light), 0))
    picture = np.where(hand[..., None], shade[..., None] * skin, 0.25)
    mask[150:250, 240:300], picture[150:250, 240:300] = True, 0.5
    picture[:30, :150] += lamp
    picture, percept = to_bytes(picture), SimpleNamespace(normals=resize(normals, WINDOW // 4))
    box, pose = Box(0, 0, WINDOW, WINDOW), Poses(np.eye(3)[None], np.zeros((1, 2)), np.ones(1), np.zeros(1))
    key = TrackedFrame(0, box, picture, resize(picture, HALF), np.ones_like(mask), None, percept).with_mask(mask)
    return measure_lighting([key], [SimpleNamespace(mask=mask, hand=hand)], pose)


@pytest.mark.parametrize("skin", [(0.9, 0.75, 0.65), (0.4, 0.26, 0.2)])
@pytest.mark.parametrize("light", [(-0.7, 0.3, 0.6), (0.6, 0.6, 0.5)])
def test_the_hand_tells_where_the_light_is(light, skin):
    assert unit(measured(light, skin).light[0]) @ unit(light) > np.cos(np.radians(20))


def test_a_lamp_in_view_does_not_brighten_the_product():
    plain, with_lamp = (measured((0, 0.5, 0.8), lamp=lamp).white[0].max() for lamp in (False, True))
    assert with_lamp == pytest.approx(plain, abs=0.02)
    assert plain < 0.8
