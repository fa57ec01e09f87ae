import numpy as np
import pytest
from helpers import SMALL
from sketches import MAX_COVER, MAX_SPEED, MAX_TURN, make_sketch

from mvhoi.vision.masks import bounds, grow


def test_a_seed_gives_one_scene():
    first, again, other = (make_sketch(seed, 12, SMALL).shot(7).picture for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("seed", range(6))
def test_scenes_stay_within_their_stated_limits(seed):
    scene = make_sketch(seed, size=SMALL)
    spin = np.degrees(scene.spin)
    assert 30 < np.ptp(spin) <= MAX_TURN + 1e-6
    assert np.abs(np.diff(spin)).max() <= MAX_SPEED
    assert max(map(scene.covered, range(0, len(scene), 2))) <= MAX_COVER


def test_the_true_swap_differs_only_at_the_two_products():
    scene = make_sketch(3, 12, SMALL)
    old, new = scene.shot(0), scene.shot(0, swapped=True)
    differs = (old.picture != new.picture).any(-1)
    assert differs[old.product].mean() > 0.9
    assert not differs[~grow(old.product | new.product | old.hand, 6)].any()
    assert not (old.product & old.hand).any()


def test_the_stated_rotation_is_the_one_that_is_drawn():
    scene = make_sketch(5, 30, SMALL, source="cup", turn=180)
    for frame in (0, 29):
        x = SMALL[0] / 2 - scene.focal * scene.position[frame, 0] / scene.position[frame, 2]
        handle_side = np.sign(bounds(scene.shot(frame).product)[0][0] - x)
        assert handle_side == np.sign(scene.rotation[frame, 0, 0])
    assert scene.rotation[0, 0, 0] > 0.9 > -0.9 > scene.rotation[29, 0, 0]
