from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import SMALL, write_pictures

import mvhoi
from mvhoi import Edits, Keyframe
from mvhoi.api.previews import Previewer
from mvhoi.api.verdict import verdict_on
from mvhoi.media.clip import Clip
from mvhoi.priors.protocol import Adjustments
from mvhoi.vision.masks import bounds


@pytest.fixture(scope="module")
def twin(job, tmp_path_factory):
    """The old object's own photos, so that nothing is amiss."""
    replace(job.scene, target=job.scene.source).write_photos(folder := tmp_path_factory.mktemp("twin") / "photos")
    return replace(mvhoi.build_product(folder), metres=0)


def problems(job, product, track=None, **edits):
    previewer = Previewer(Clip.open(job.video), track or job.track, product, Adjustments(), Edits(**edits))
    return {problem.kind: problem for problem in previewer.problems()}


def test_a_good_result_has_no_note(job, twin, tmp_path):
    report = mvhoi.swap(job.video, twin, track=job.track, preview=tmp_path / "sheet.jpg")
    assert (report.verdict, report.problems, report.notes) == ("good", [], [])


def test_a_product_that_leaves_the_fingers_is_bad_in_those_frames_only(job, twin):
    found = problems(job, twin, keyframes=(Keyframe(8), Keyframe(12, offset=(0, -300))))
    ((first, last),) = found["contact"].frames
    assert (8 < first <= 12, last, verdict_on([*found.values()])) == (True, 23, "bad")
    assert f"frames {first}-23" in found["contact"].message


def test_made_up_background_counts_where_it_shows_unless_the_user_has_a_plate(job, twin, tmp_path):
    track, small = replace(job.track, invented=np.ones(24)), (Keyframe(0, scale=0.4),)
    assert "background" not in problems(job, twin, track)
    assert "background" in problems(job, twin, track, keyframes=small)
    assert "background" not in problems(job, twin, track, keyframes=small, plate=job.video)


def test_a_giant_is_bad(job, twin):
    usual = replace(twin, metres=job.track.metres * job.track.extent[1] / twin.extent[1])
    found = problems(job, usual, keyframes=(Keyframe(0, scale=2.5),))
    assert found["size"].verdict == found["bulk"].verdict == "bad"


@pytest.mark.parametrize(("gone", "verdict"), [((9, 12), "bad"), ((18, 23), "check")])
def test_an_object_that_blinks_out_is_worse_than_one_that_leaves(job, twin, gone, verdict):
    seen = ~np.isin(np.arange(24), range(gone[0], gone[1] + 1))
    lost = problems(job, twin, replace(job.track, seen=seen))["lost"]
    assert (lost.frames, lost.verdict) == ([gone], verdict)


def test_the_user_is_told_where_the_object_is_squeezed(job, tmp_path):
    shot, frames = job.scene.shot(0), []
    (x, y), _ = bounds(shot.product)
    across, down = np.meshgrid(*map(np.arange, SMALL))
    for index in range(26):
        waist = 1 + 0.9 * np.clip(4 - abs(index - 10), 0, 1) * np.exp(-(((down - y + 15) / 28) ** 2))
        places = np.float32(x + (across - x) * waist), np.float32(down)
        frames.append(cv2.remap(shot.picture, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))
    video = write_pictures(tmp_path / "video.mp4", frames)
    report = mvhoi.swap(video, job.product, click=job.scene.click(), preview=tmp_path / "sheet.jpg")
    assert any(note.startswith("the fit is poor in frames 7-13") for note in report.notes)


def test_the_user_is_told_which_photo_to_add(job):
    previewer = Previewer(
        Clip.open(job.video), job.track, mvhoi.build_product(job.photos / "front.png"), Adjustments(), Edits()
    )
    asked = [problem.message.rpartition(" ")[2] for problem in previewer.problems() if problem.kind == "side"]
    assert sorted(asked) == ["back.jpg", "left.jpg"]  # Its front turns to the right, by half a turn.
