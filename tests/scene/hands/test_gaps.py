"""Drawn windows: a green box, and a hand that comes from the left."""

import numpy as np

from mvhoi.core.types import WINDOW, Box
from mvhoi.scene.hands.gaps import gaps_in
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, without_handles
from mvhoi.vision.image import blur, resize
from mvhoi.vision.masks import signed_distance

SKIN, GREEN, UP = np.array([190, 135, 110]), np.array([40, 190, 60]), np.array([0.0, -1])


def block(left, top, right, bottom):
    mask = np.zeros((WINDOW, WINDOW), bool)
    mask[top:bottom, left:right] = True
    return mask


BOX, HAND = block(130, 90, 250, 300), block(60, 190, 200, 280)


def picture_with(*marks):
    picture = np.where(HAND[..., None], SKIN, np.where(BOX[..., None], GREEN, 128))
    for mask, colour in marks:
        picture[mask] = colour
    return blur(picture, 0.7).round().astype(np.uint8)


def test_a_gap_between_fingers_is_found_and_a_crease_or_a_nail_is_not():
    gap, crease, nail = block(150, 210, 200, 213), block(150, 235, 200, 238), block(180, 255, 195, 268)
    picture = picture_with((gap, 0.7 * GREEN), (crease, 0.6 * SKIN), (nail, (235, 215, 215)))
    found, clean = gaps_in(picture, HAND & BOX, BOX & ~HAND)
    assert found[gap].mean() > 0.8
    assert not found[crease | nail].any()
    assert np.abs(clean[crease | nail].astype(int) - picture[crease | nail]).mean() < 2


def test_a_faint_tint_of_the_object_is_taken_from_the_fingers():
    line = block(150, 210, 195, 212)
    picture = picture_with((line, 0.7 * SKIN + 0.15 * GREEN))
    red, green, _ = gaps_in(picture, HAND & BOX, BOX & ~HAND)[1][line].mean(0)
    assert green / red < SKIN[1] / SKIN[0] + 0.03 < picture[line, 1].mean() / picture[line, 0].mean()


def test_a_straw_and_a_handle_do_not_count_towards_the_body_and_a_bottles_neck_does():
    def body(mask):
        distance = 2 * signed_distance(resize(mask.astype(np.float32), HALF) > 0.5)
        return without_handles(TrackedFrame(0, Box(0, 0, WINDOW, WINDOW), None, None, np.ones_like(mask), distance), UP)

    straw, handle, neck = block(184, 30, 198, 90), block(250, 150, 300, 166), block(168, 30, 212, 90)
    assert body(BOX | straw | handle)[straw | handle].mean() < 0.15
    assert body(BOX | straw | handle)[BOX].mean() > 0.98
    assert body(BOX | neck)[neck].mean() > 0.95
