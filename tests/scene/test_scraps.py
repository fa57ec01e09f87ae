from types import SimpleNamespace

import numpy as np

from mvhoi.core.types import WINDOW, Box, Poses
from mvhoi.scene.scraps import find_scraps
from mvhoi.scene.tracking.frames import HALF, TrackedFrame
from mvhoi.vision.histogram import ColourHistogram
from mvhoi.vision.image import resize

BODY, ARM, CAP, SHELF = np.s_[130:270, 140:240], np.s_[200:212, 240:262], np.s_[95:130, 175:205], np.s_[150:165, :140]


def scraps_of(frames_with_cap):
    """A yellow toy whose mask lacks its arm, beside a long yellow shelf. Only the network can tell its dark cap."""
    picture, mask, run = np.full((WINDOW, WINDOW, 3), 90, np.uint8), np.zeros((WINDOW, WINDOW), bool), []
    picture[BODY] = picture[ARM] = 240, 190, 20
    picture[157, :140] = 240, 190, 20
    mask[BODY] = True
    for index in range(5):
        product = mask.astype(np.float32)
        product[CAP] = 0.5 * (index in frames_with_cap)
        percept = SimpleNamespace(share=lambda *_, size, product=product: resize(product, size))
        box, inside = Box(0, 0, WINDOW, WINDOW), np.ones_like(mask)
        run.append(TrackedFrame(index, box, picture, resize(picture, HALF), inside, None, percept).with_mask(mask))
    poses = Poses(np.tile(np.eye(3), (5, 1, 1)), np.tile([190.0, 200], (5, 1)), np.full(5, 70.0), np.zeros(5))
    no_hands, never_a_hands = [np.full((HALF, HALF), -24, np.float32)] * 5, np.full_like(ColourHistogram().counts, -4)
    return find_scraps(run, poses, no_hands, never_a_hands)[0]


def test_a_part_of_the_objects_colour_goes_with_it_and_a_shelf_of_that_colour_stays():
    scraps = scraps_of([])
    assert scraps[ARM].mean() > 0.8
    assert not scraps[SHELF].any()


def test_a_cap_goes_with_it_and_what_it_only_passes_does_not():
    assert scraps_of(range(5))[CAP].mean() > 0.85
    assert not scraps_of([0, 1])[CAP].any()
