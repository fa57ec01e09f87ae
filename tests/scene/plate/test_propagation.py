import numpy as np
import pytest

from mvhoi.core.types import WINDOW, Box
from mvhoi.scene.plate.propagation import Propagation
from mvhoi.scene.plate.shadow import old_shadow
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.image import blur, resize, to_bytes

SIDE = 2 * WINDOW
NOBODY, NOTHING = np.zeros((HALF, HALF, 2), np.float32), np.zeros((WINDOW, WINDOW), bool)


@pytest.fixture(scope="module")
def wall():
    """Its finest print is too fine for the window."""
    rng = np.random.default_rng(0)
    coarse, fine = blur(rng.normal(0, 1, (SIDE, 2 * SIDE)), 6), rng.normal(0, 0.04, (SIDE, 2 * SIDE))
    return np.dstack([0.6 + 1.5 * coarse + fine] * 3).astype(np.float32)


def filmed(wall, lefts, pan=0, shadow=1.0):
    """A red block at each of these places in the window, with a shadow to its right, before a wall that pans."""
    run, holes = [], []
    for index, left in enumerate(lefts):
        picture, hole = wall[:, index * pan : index * pan + SIDE].copy(), NOTHING.copy()
        hole[150:230, left : left + 50] = True
        picture[300:460, 2 * left + 100 : 2 * left + 150] *= shadow
        picture[300:460, 2 * left : 2 * left + 100] = 1, 0, 0
        large, box = to_bytes(picture), Box(0, 0, SIDE, SIDE)
        run.append(TrackedFrame(index, box, resize(large, WINDOW), resize(large, HALF), ~NOTHING, None, large=large))
        holes.append(hole)
    return run, holes, Propagation(run, [NOTHING] * len(run), holes, [NOBODY] * len(run), None).plates()


@pytest.mark.parametrize("place", [0, 5])
def test_what_any_frame_shows_is_taken_at_the_videos_resolution(wall, place):
    _, holes, plates = filmed(wall, range(60, 300, 40))
    plate, hole = plates[place], resize(np.float32(1) * holes[place], SIDE) > 0.5
    assert plate.is_real[holes[place][::2, ::2]].all()
    assert np.abs(plate.colour - 255 * wall[:, :SIDE])[hole].mean() < 2


def test_it_follows_a_camera_that_pans(wall):
    _, holes, plates = filmed(wall, [170] * 12, pan=12)
    hole = resize(np.float32(1) * holes[0], SIDE) > 0.5
    errors = blur(plates[0].colour - 255 * wall[:, :SIDE], 2)
    assert np.abs(errors[hole]).mean() < 0.35 * 255 * blur(wall, 2).std()


def test_what_no_frame_shows_is_made_up_once(wall):
    _, holes, plates = filmed(wall, [170] * 4)
    first, last = plates[0], plates[3]
    assert not first.is_real[holes[0][::2, ::2]].any()
    assert np.abs(first.colour.astype(int) - last.colour).max() <= 1
    assert np.ptp(first.colour, axis=-1).max() < 20  # Nothing of the red block.


def test_the_old_shadow_is_measured_against_frames_without_it(wall):
    run, holes, plates = filmed(wall, range(40, 280, 40), shadow=0.7)
    gain = np.exp(old_shadow(run[0], plates[0], NOTHING, holes[0]))
    assert gain[42:52, 24:27].mean() == pytest.approx(0.73, abs=0.07)
    assert gain[:30].min() > 0.99
