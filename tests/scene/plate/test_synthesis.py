import numpy as np
import pytest

from mvhoi.core.types import WINDOW
from mvhoi.scene.plate.synthesis import synthesised
from mvhoi.vision.image import blur

Y, X = np.indices((WINDOW, WINDOW))
HOLE = (abs(X - 192) < 70) & (abs(Y - 210) < 90)
NOBODY = np.zeros((WINDOW, WINDOW, 2), np.float32)


def filled(truth, people=NOBODY, hole=HOLE):
    return synthesised(np.where(hole[..., None], 0, truth).astype(np.uint8), ~hole, hole, people)[0]


@pytest.mark.parametrize(("skin", "dress"), [((230, 180, 150), (40, 60, 140)), ((110, 70, 50), (240, 240, 235))])
def test_skin_is_not_made_up_between_a_neck_and_bare_arms(skin, dress):
    bare = (Y < 125) & (abs(X - 192) < 60) | (abs(X - 192) > 66) & (abs(X - 192) < 120) & (Y > 150) & (Y < 280)
    painted = filled(np.where(bare[..., None], skin, dress), np.dstack([bare, ~bare]).astype(np.float32))
    from_skin, from_dress = (np.linalg.norm(painted - np.array(colour), axis=-1) for colour in (skin, dress))
    assert (from_dress < from_skin)[(abs(X - 192) < 55) & (abs(Y - 218) < 78)].all()


def test_a_face_is_not_given_a_patch_of_clothes():
    face, hole = np.hypot(X - 192, Y - 150) < 120, np.hypot(X - 192, Y - 220) < 35
    painted = filled(np.where(face[..., None], (230, 180, 150), 20), np.dstack([face, ~face]).astype(np.float32), hole)
    assert painted[hole, 0].min() > 200


def test_a_slanting_edge_goes_on_straight():
    truth = np.where((Y - 210 > 0.4 * (X - 192))[..., None], (200, 170, 120), (40, 50, 60))
    assert (np.abs(filled(truth) - truth).max(-1) < 40)[HOLE].mean() > 0.93


def test_a_busy_wall_stays_busy():
    truth = (128 + 500 * blur(np.random.default_rng(0).normal(0, 1, (WINDOW, WINDOW, 3)), 4)).clip(0, 255)
    painted = filled(truth).astype(np.float32)
    assert (painted - blur(painted, 10))[HOLE].std() > 0.7 * (truth - blur(truth, 10))[HOLE].std()
