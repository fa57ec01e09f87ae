import numpy as np
import pytest

from mvhoi.core.types import WINDOW, Box, Label
from mvhoi.data.studio.stills import make_still
from mvhoi.models.perception.percept import JOINTS, VOTE_GAIN, Percept
from mvhoi.models.perception.view import load_perception
from mvhoi.vision.image import pixel_grid


def perceived(still):
    return load_perception("cpu").see(Box(0, 0, WINDOW, WINDOW), still.picture, still.valid).percept


@pytest.mark.parametrize("looks", [{"tone": 0, "gloves": ""}, {"tone": 9, "gloves": ""}, {"gloves": "nitrile"}])
def test_hands_are_found_whatever_their_colour_and_their_normals_too(looks):
    counts, angles = np.zeros(2), []
    for still in (make_still(seed, cropped=True, **looks) for seed in range(8)):
        percept = perceived(still)
        found = percept.share(Label.HAND) > 0.5
        counts += (found & still.hand).sum(), (found | still.hand).sum()
        cosines = (percept.normals * still.normals[2::4, 2::4]).sum(-1)[still.hand[2::4, 2::4]]
        angles += np.degrees(np.arccos(cosines.clip(-1, 1))).tolist()
    assert counts[0] / counts[1] > 0.84
    assert np.median(angles) < 25


def test_votes_that_agree_give_two_hands_their_own_joints():
    joints = (
        np.random.default_rng(0).normal(0, 0.05, (2, JOINTS, 3)) + np.array([(0.25, 0.5, 0), (0.75, 0.5, 0)])[:, None]
    )
    places, side = np.dstack([(pixel_grid(24) + 0.5) / 24, np.zeros((24, 24))]), np.arange(24) // 12
    offsets = (joints[side] - places[:, :, None]).reshape(24, 24, -1) * VOTE_GAIN
    votes = np.dstack([offsets, np.broadcast_to(20.0 * side - 10, (24, 24))]).transpose(2, 0, 1)
    classes = np.zeros((len(Label), 192, 192), np.float32)
    classes[Label.HAND, 72:120, 24:72] = classes[Label.HAND, 72:120, 120:168] = 1
    hands = sorted(Percept(classes, np.ones((4, 96, 96)), votes).hands(), key=lambda hand: hand.right)
    np.testing.assert_allclose([hand.joints for hand in hands], joints * WINDOW - (0.5, 0.5, 0), atol=1e-3)
    np.testing.assert_allclose([hand.right for hand in hands], (0, 1), atol=1e-3)
