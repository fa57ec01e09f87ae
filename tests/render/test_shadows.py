import numpy as np

from mvhoi.core.types import CUBE, Poses
from mvhoi.render.shadows import SIDE, Shadows, Table
from mvhoi.vision.rotations import rotation_from_up

UP = np.array([0, 0.8, 0.6])  # The table is seen from above.
POSE = Poses(rotation_from_up(UP).as_matrix()[None], np.full((1, 2), 64.0), np.array([16.0]), np.array([0.05]))
BOX = np.concatenate([CUBE * (1, height, 1) for height in np.linspace(0, 1, 30)])


def from_side(x):
    return Shadows(BOX, POSE, 0.04, np.array([x, 0.35, 0.3]))


def test_a_finger_shades_the_product_on_the_side_away_from_the_light():
    finger = np.zeros((SIDE, SIDE), np.float32)
    finger[:, 60:68] = 1
    key, ambient = np.moveaxis(from_side(-0.3).on_product(finger)[64], -1, 0)
    assert key[69] < 0.5 < 0.9 < key[58]
    assert ambient[69] == ambient[58] < 0.85 < 0.99 < ambient[100]


def test_a_resting_product_shades_the_table_and_less_once_it_is_lifted():
    shadows = from_side(-0.4)
    resting, lifted = (shadows.gain(shadows.on_table(Table(UP, gap, 1))) for gap in (0, 2))
    assert resting[74, 84] < 0.8 < 0.95 < resting[74, 42]
    assert resting[87, 64] < 0.93  # At its foot, where the key light does reach.
    assert lifted[87, 64] > resting[87, 64]
    assert (resting[[0, -1]] == 1).all()
