"""The tracker stays on one object, and finds it with no click."""

import numpy as np
import pytest
from helpers import CASES, iou, needs_cases, write_pictures

import mvhoi
from mvhoi.core.types import Box
from mvhoi.data.scenes import make_scene
from mvhoi.media.clip import Clip
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.vision.crops import crop
from mvhoi.vision.image import resize

SIZE = 320, 400


def presenting(seed, frames, kind="box", **options):
    scene = make_scene(
        seed, frames, SIZE, kind, "can", 10, view="presenter", cut=False, gloves="", twins=False, **options
    )
    return [scene.shot(frame) for frame in range(frames)]


@pytest.fixture(scope="module")
def shots():
    return presenting(707, 12), presenting(3, 4, "bottle")


def test_with_no_click_the_object_that_is_held_longest_is_taken(shots, tmp_path):
    own, other = shots
    track = mvhoi.analyse_clip(write_pictures(tmp_path / "video.mp4", [shot.picture for shot in other + own]))
    assert track.seen.tolist() == [False] * 4 + [True] * 12
    assert iou(mask_in_frame(track, 10), own[6].product) > 0.85


def test_with_nothing_held_a_click_is_asked_for(tmp_path):
    wall = np.full((200, 200, 3), (200, 170, 140), np.uint8)
    with pytest.raises(mvhoi.InputError, match=r"no hand is seen to hold anything.*--click"):
        mvhoi.analyse_clip(write_pictures(tmp_path / "video.mp4", [wall] * 2))


def test_it_is_found_after_a_cut_at_another_size_and_another_persons_product_is_left(shots, tmp_path):
    own, other = shots
    wide = Box(-120, -260, 2 * SIZE[0], 2 * SIZE[1])
    frames = [shot.picture for shot in own[:4] + other] + [crop(shot.picture, wide, SIZE) for shot in own[8:]]
    track = mvhoi.analyse_clip(write_pictures(tmp_path / "video.mp4", frames), at=0)
    assert track.seen.tolist() == [True] * 4 + [False] * 4 + [True] * 4
    assert iou(mask_in_frame(track, 10), crop(own[10].product.astype(np.float32), wide, SIZE, 0) > 0.5) > 0.8


@needs_cases
def test_a_real_bottle_that_leaves_is_not_exchanged_for_its_twin():
    track = mvhoi.analyse_clip(CASES.parent / "wild/clips/intel_waterbottle/video.mp4", click=(316, 216))
    columns = [np.nonzero(mask_in_frame(track, frame))[1].mean() for frame in np.flatnonzero(track.seen)]
    assert np.ptp(columns) < 120  # Its twins stand 190 pixels to each side.
    assert track.seen[-1]


@needs_cases
def test_another_presenters_white_box_is_left_alone(tmp_path):
    own, other = (Clip.open(CASES / case / "video.mp4") for case in ("short2", "short4"))
    shots = (own, range(4)), (other, range(4)), (own, range(55, 59))
    frames = [resize(clip.frame(index).picture(), own.size) for clip, indices in shots for index in indices]
    track = mvhoi.analyse_clip(write_pictures(tmp_path / "video.mp4", frames), click=(283, 500))
    assert track.seen.tolist() == [True] * 4 + [False] * 4 + [True] * 4
