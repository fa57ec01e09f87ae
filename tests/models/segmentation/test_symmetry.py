import cv2
import numpy as np
import pytest

from mvhoi.models.segmentation.symmetry import lopsided


def block(left, top, right, bottom, lean):
    mask = cv2.rectangle(np.zeros((384, 384), np.uint8), (left, top), (right, bottom), 1, -1)
    return cv2.warpAffine(mask, cv2.getRotationMatrix2D((192, 192), lean, 1), mask.shape) > 0


@pytest.mark.parametrize("lean", [0, -30, 20])
def test_a_cap_and_two_ears_belong_and_a_piece_on_one_side_does_not(lean):
    body, cap, stray = block(140, 100, 244, 300, lean), block(172, 70, 212, 97, lean), block(247, 240, 290, 280, lean)
    ears = block(110, 110, 137, 140, lean) | block(247, 110, 274, 140, lean)
    assert (lopsided(cap | ears | stray, body, np.zeros_like(body)) == stray).all()
