"""Hands, scale, support and new grips on generated clips, given faultless perception."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import grasps
import numpy as np
import pytest
from oracle import see_truly

import mvhoi
from mvhoi.core.types import WINDOW
from mvhoi.data.scenes import make_scene
from mvhoi.evaluate.metrics.swap import changed, lost
from mvhoi.media.clip import Clip
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.render.composite import Compositor
from mvhoi.vision.crops import crop
from mvhoi.vision.masks import grow
from mvhoi.vision.skinning import hand_model

SCENES = {
    "shown": {"seed": 707, "frames": 10, "turn": 40},
    "picked": {"seed": 5, "frames": 30, "action": "pick", "view": "side", "twins": False},
}


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    @cache
    def of(name):
        scene = make_scene(size=(360, 480), source="box", target="can", cut=False, gloves="", **SCENES[name])
        video, photos = grasps.filmed(scene, tmp_path_factory.mktemp(name))
        with pytest.MonkeyPatch.context() as patch:
            see_truly(patch, scene)
            track = mvhoi.analyse_clip(video, click=scene.click())
        height = 2 * scene.target.extent[1]
        return SimpleNamespace(
            scene=scene, video=video, track=track, product=mvhoi.build_product(photos), height=height
        )

    return of


def posed(job, factor=1):
    return rigid_poses(job.track, job.product, Adjustments(height=factor * job.height))


def test_the_fitted_hand_is_the_right_one_and_lies_on_the_true_joints(analysed):
    job = analysed("shown")
    side, hands = job.scene.performance.layout.side, job.track.hands
    assert hands.present[:, side].all()
    for frame in (0, 4, 9):
        joints = hand_model().skeleton(hands.frames[frame, side], hands.angles[frame, side])[0]
        found, true = job.track.poses[frame].unturned().project(joints)[0, :, :2], job.scene.shot(frame).joints[side]
        assert np.linalg.norm(found - true, axis=1).mean() < 0.06 * np.ptp(true, axis=0).max()


@pytest.mark.parametrize("name", SCENES)
def test_tilt_size_and_contact_are_true(analysed, name):
    job = analysed(name)
    errors = grasps.errors(job.scene, job.track, job.product, posed(job))
    assert np.median(errors["tilt"]) < 6
    assert np.median(errors["size"]) < 12
    assert np.median(errors["fingers"]) < 6


@pytest.mark.parametrize("factor", [0.6, 1, 1.4])
def test_a_product_of_any_height_stands_still_on_the_table_and_is_lifted_from_it(analysed, factor):
    job = analysed("picked")
    target, resting = posed(job, factor), job.track.support.any(1)
    assert resting[:3].all()
    assert not resting[15]
    assert np.median(grasps.errors(job.scene, job.track, job.product, target)["support"]) < 3
    assert np.ptp(target.poses.centre[:3] - job.track.poses.centre[:3], axis=0).max() < 0.3


def test_fingers_close_on_a_thinner_product_and_keep_their_own_pixels(analysed):
    job = analysed("picked")
    target = posed(job, 0.6)
    moved, filmed = (
        grasps.errors(job.scene, job.track, job.product, replace(target, hands=hands))["fingers"]
        for hands in (target.hands, job.track.hands)
    )
    assert moved.mean() < 0.7 * filmed.mean()
    frame, window = Clip.open(job.video).frame(15), job.track.window(15)
    before = frame.window(window)
    frame.edited(Compositor(job.track, job.product, target).render(frame))
    after, fingers = frame.window(window), grow(crop(np.float32(job.scene.shot(15).fingers), window, WINDOW) > 0.5, -3)
    assert lost(before, after)[fingers].mean() < 0.8 * changed(before, after)[fingers].mean()


def test_a_hand_that_fits_is_left_as_it_was_filmed(analysed, tmp_path):
    job = analysed("shown")
    replace(job.scene, target=job.scene.source).write_photos(tmp_path)
    twin = mvhoi.build_product(tmp_path)
    target = rigid_poses(job.track, twin, Adjustments(height=2 * job.scene.source.extent[1]))
    assert np.array_equal(target.hands.angles, job.track.hands.angles)
    assert np.array_equal(target.hands.frames, job.track.hands.frames)


def test_a_product_that_no_hand_could_hold_is_named(analysed, tmp_path):
    job = analysed("shown")
    reports = [
        mvhoi.swap(job.video, job.product, tmp_path / f"{height}.mp4", track=job.track, height=height)
        for height in (job.height, "1cm")
    ]
    assert [any("no grip fits" in note for note in report.notes) for report in reports] == [False, True]


def test_the_hand_behind_the_object_is_drawn(analysed):
    job = analysed("shown")
    scene, layers, window = job.scene, job.track.layers[0], job.track.window(0)
    gone = replace(scene.performance, offset=np.array([0, 9.0, 0]), hands=tuple(scene.performance.hands_at(0)))
    true = replace(scene, performance=gone).shot(0)
    hidden = grow(crop(np.float32(true.hand & scene.shot(0).product), window, WINDOW) > 0.5, -2)
    assert hidden.sum() > 300
    assert (layers.whole_hand[hidden] > 127).mean() > 0.8
    assert (layers.front[hidden] < 128).mean() > 0.95
    errors = [
        np.abs(it.astype(int) - crop(true.picture, window, WINDOW))[hidden].mean()
        for it in (layers.fill, layers.backdrop)
    ]
    assert errors[0] < errors[1]
