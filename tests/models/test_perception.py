import numpy as np
import pytest
import torch
from transformers import Dinov2Model

from mvhoi.core.types import WINDOW, Box, Label
from mvhoi.data.studio.stills import make_still
from mvhoi.models.landmarks import crop_round, load_landmarks
from mvhoi.models.perception.dino import dino_from
from mvhoi.models.perception.percept import JOINTS, VOTE_GAIN, Percept
from mvhoi.models.perception.view import load_perception
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.models.weights import dino_folder, dino_weights
from mvhoi.models.weights.tensors import read_tensors
from mvhoi.vision.image import pixel_grid
from mvhoi.vision.rotations import along_rays


def perceived(still):
    return load_perception("cpu").see(Box(0, 0, WINDOW, WINDOW), still.picture, still.valid).percept


@pytest.mark.parametrize("looks", [{"tone": 0, "gloves": ""}, {"tone": 9, "gloves": ""}, {"gloves": "nitrile"}])
def test_hands_are_found_whatever_their_colour_and_their_normals_too(looks):
    counts, angles = np.zeros(2), []
    for still in (make_still(seed, cropped=True, **looks) for seed in range(8)):
        percept = perceived(still)
        found = percept.share(Label.HAND) > 0.5
        counts += (found & still.hand).sum(), (found | still.hand).sum()
        cosines = (percept.normals * along_rays(still.normals, still.points)[2::4, 2::4]).sum(-1)[
            still.hand[2::4, 2::4]
        ]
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
    hands = sorted(
        Percept(classes, np.ones((4, 96, 96)), votes, np.ones((JOINTS, 24, 24)), None, None).hands(),
        key=lambda hand: hand.right,
    )
    np.testing.assert_allclose([hand.joints for hand in hands], joints * WINDOW - (0.5, 0.5, 0), atol=1e-3)
    np.testing.assert_allclose([hand.right for hand in hands], (0, 1), atol=1e-3)


def test_our_dinov2_is_the_public_one():
    pictures = torch.from_numpy(make_still(0, 224).picture).permute(2, 0, 1)[None] / 255
    public = Dinov2Model.from_pretrained(dino_folder())(standardised(pictures, *IMAGENET_STATISTICS)).last_hidden_state
    ours = dino_from(read_tensors(dino_weights()))(pictures)
    torch.testing.assert_close(ours[:, -384:].flatten(2).mT, public[:, 1:], atol=0.01, rtol=0)


def test_the_landmark_network_finds_the_joints_of_open_hands():
    errors = []
    for still in (make_still(seed, cropped=True, gloves="") for seed in range(14)):
        for joints in still.joints[still.joints_visible.sum(1) > 14]:
            found = load_landmarks("cpu").read(still.picture, crop_round(joints))
            errors.append(np.linalg.norm(found.joints[:, :2] - joints, axis=1).mean() / np.ptp(joints, axis=0).max())
    assert len(errors) > 2
    assert np.median(errors) < 0.07
