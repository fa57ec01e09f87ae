from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mvhoi.core.types import Hands
from mvhoi.priors.level import lift
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.vision.fitting.cylinder import FACES, GeneralisedCylinder

LOW = np.eye(10)[0]


def placed(job, width, grip=LOW, side=0, usual=0, extent=None, **adjustments):
    """The first pose, and its size in the old object's units, of a can two tall and twice this wide.

    As in a track of format 3, no hand is fitted, and the grip is known only from the outline.
    """
    track = replace(job.track, grip=grip, grip_side=np.full(24, side), hands=Hands.absent(24), metres=0.06)
    track = replace(
        track, poses=replace(track.poses, perspective=0 * track.poses.perspective), support=0 * track.support
    )
    track = track if extent is None else replace(track, extent=np.array(extent))
    can = GeneralisedCylinder.plain(width, 1, width, 1)
    product = replace(job.product, vertices=can.vertices, faces=FACES, extent=can.extent, metres=usual)
    pose = rigid_poses(track, product, Adjustments(**adjustments)).poses[0]
    return pose, pose.scale[0] / track.poses.scale[0], track


def base_level(job, width, grip):
    """Where the can's base is, from -1 at the old object's to 1 at its top."""
    pose, _, track = placed(job, width, grip)
    base = pose.project(np.array([[0, -1.0, 0]]))[0, 0, :2]
    low, high = track.poses[0].project(np.outer((-1, 1), (0, track.extent[1], 0)))[0, :, :2]
    return 2 * (base - low) @ (high - low) / np.square(high - low).sum() - 1


def test_a_wide_product_is_fitted_between_the_fingers_and_keeps_its_base_there(job):
    _, size, track = placed(job, 1.3, extent=(0.6, 1, 0.6))
    assert size * 1.3 == pytest.approx(track.extent[0], rel=0.15)
    assert base_level(job, 1.3, LOW) == pytest.approx(-1, abs=0.1)


def test_a_short_product_stays_in_the_main_hand_when_something_also_touches_the_top(job):
    assert base_level(job, 2, np.array([0.16, 0.27, 0.06, 0.03, 0.04, 0.04, 0.05, 0.11, 0.19, 0.05])) < -0.7


def test_a_slightly_shorter_product_hides_where_the_old_top_was():
    assert lift(np.r_[np.full(6, 1 / 6), np.zeros(4)], 1, 0.85) == pytest.approx(0.15)


def test_a_thin_product_does_not_tower(job):
    assert placed(job, 0.1)[1] < 1.4 * job.track.extent[1]


def test_a_thin_product_moves_over_to_a_hand_at_one_side(job):
    middle, left, right = (placed(job, 0.1, side=side)[0].centre[0, 0] for side in (0, -1, 1))
    assert left < middle < right
    assert 0.2 < (right - left) / 2 / job.track.poses.scale[0] < job.track.extent[0]


def test_a_given_height_is_kept_and_a_usual_one_counts(job):
    assert 2 * placed(job, 0.5, height=0.2)[1] * 0.06 == pytest.approx(0.2, rel=1e-3)
    assert placed(job, 0.5, usual=0.03)[1] < 0.9 * placed(job, 0.5, usual=0.12)[1]


def test_a_long_product_lies_along_a_long_object_that_is_held_across(job):
    pose, _, track = placed(job, 0.2, np.full(10, 0.1), extent=(1, 0.2, 0.2), height=0.12)
    assert abs(pose.rotation[0, :, 1] @ track.poses.rotation[0, :, 0]) == pytest.approx(1)


def test_turn_scale_and_offset_do_as_they_say(job):
    plain, size, _ = placed(job, 1)
    assert placed(job, 1, scale=1.5)[1] == pytest.approx(1.5 * size, rel=1e-3)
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


def test_a_product_covers_more_of_a_hole_that_is_never_seen(job):
    jobs = (SimpleNamespace(product=job.product, track=replace(job.track, invented=np.full(24, it))) for it in (0, 1))
    seen, unseen = (placed(one, 0.5, usual=0.025, extent=(0.6, 1, 0.6))[1] for one in jobs)
    assert 1.03 * seen < unseen < 1
