from dataclasses import replace

import numpy as np
import pytest

from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import TALLEST, rigid_poses
from mvhoi.vision.fitting.cylinder import GeneralisedCylinder

LOW, BOTH_ENDS = np.eye(10)[0], (np.eye(10)[0] + np.eye(10)[9]) / 2


def placed(job, width, grip=LOW, side=0, **adjustments):
    """The first pose, and its size in the old object's units, of a can two tall and twice this wide."""
    track = replace(job.track, grip=grip, grip_side=np.full(24, side))
    track = replace(track, poses=replace(track.poses, perspective=0 * track.poses.perspective))
    can = GeneralisedCylinder.plain(width, 1, width, 1)
    wall = np.concatenate([can.vertices[:48] * (1, level, 1) for level in np.linspace(-1, 1, 30)])
    product = replace(job.product, vertices=wall, extent=can.extent)
    pose = rigid_poses(track, product, Adjustments(**adjustments)).poses[0]
    return pose, pose.scale[0] / track.poses.scale[0], track


def test_a_wide_product_is_fitted_between_the_fingers_and_keeps_its_base_there(job):
    pose, size, track = placed(job, 2)
    assert size * 2 == pytest.approx(track.extent[0])
    base = track.poses[0].project(np.array([[0, -track.extent[1], 0]]))
    np.testing.assert_allclose(pose.project(np.array([[0, -1.0, 0]]))[..., :2], base[..., :2])


def base_level(job, width, grip):
    """Where the can's base is, from -1 at the old object's to 1 at its top."""
    pose, _, track = placed(job, width, grip)
    base = pose.project(np.array([[0, -1.0, 0]]))[0, 0, :2]
    low, high = track.poses[0].project(np.outer((-1, 1), (0, track.extent[1], 0)))[0, :, :2]
    return 2 * (base - low) @ (high - low) / np.square(high - low).sum() - 1


def test_a_short_product_is_raised_in_long_fingers_but_not_out_of_them(job):
    assert -0.87 < base_level(job, 2, np.r_[0.4, 0.3, 0.2, 0.1, np.zeros(6)]) < -0.8


def test_a_short_product_stays_in_the_main_hand_when_something_also_touches_the_top(job):
    assert base_level(job, 2, np.array([0.16, 0.27, 0.06, 0.03, 0.04, 0.04, 0.05, 0.11, 0.19, 0.05])) < -0.7


def test_a_slightly_shorter_product_hides_where_the_old_top_was(job):
    pose, _, track = placed(job, 1.2 * job.track.extent[0] / job.track.extent[1], np.r_[np.full(6, 1 / 6), np.zeros(4)])
    top = track.poses[0].project(np.array([[0, track.extent[1], 0]]))
    np.testing.assert_allclose(pose.project(np.array([[0, 1.0, 0]]))[..., :2], top[..., :2], atol=1)


def test_a_thin_product_does_not_tower(job):
    assert placed(job, 0.1)[1] == pytest.approx(TALLEST * job.track.extent[1])
    assert placed(job, 0.1, BOTH_ENDS)[1] < 1.05 * job.track.extent[1]


def test_a_thin_product_moves_over_to_a_hand_at_one_side(job):
    middle, left, right = (placed(job, 0.1, side=side)[0].centre[0, 0] for side in (0, -1, 1))
    assert right - middle == pytest.approx(middle - left)
    assert 0.3 < (right - middle) / job.track.poses.scale[0] < job.track.extent[0]


def test_turn_scale_and_offset_do_as_they_say(job):
    plain, size, _ = placed(job, 1)
    assert placed(job, 1, scale=1.5)[1] == pytest.approx(1.5 * size)
    np.testing.assert_allclose(placed(job, 1, offset=(7, -3))[0].centre - plain.centre, [[7, -3]], atol=1e-9)
    np.testing.assert_allclose(placed(job, 1, turn=90)[0].rotation[0, :, 2], plain.rotation[0, :, 0], atol=1e-9)


def test_the_photo_of_the_side_in_view_weighs_most(job):
    weights = rigid_poses(job.track, job.product, Adjustments()).photo_weights
    np.testing.assert_allclose(weights.sum(1), 1)
    assert list(dict.fromkeys(job.product.names[best] for best in weights.argmax(1))) == [
        "front.png",
        "left.png",
        "back.png",
    ]
