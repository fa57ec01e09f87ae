from dataclasses import replace

import numpy as np
import pytest
from helpers import pictures, write_pictures

from mvhoi.media.clip import Clip
from mvhoi.scene.fingerprint import is_of_clip
from mvhoi.vision.image import LUMA, to_bytes, to_float

GRADES = {
    "brighter": lambda picture: picture + 0.05,
    "warmer, with more contrast": lambda picture: (picture**1.5) * (1.1, 1, 0.85),
    "black and white": lambda picture: np.dstack([picture @ LUMA] * 3),
}


def of_format_2(track):
    return replace(track, closeup_frames=track.closeup_frames[:0], closeups=track.closeups[:0])


@pytest.mark.parametrize("grade", GRADES)
def test_a_graded_copy_is_the_same_clip(job, tmp_path, grade):
    graded = [to_bytes(GRADES[grade](to_float(picture))) for picture in pictures(job.video)]
    clip = Clip.open(write_pictures(tmp_path / "graded.mp4", graded))
    assert is_of_clip(job.track, clip)
    assert is_of_clip(of_format_2(job.track), clip)


def test_another_take_on_the_same_set_is_not_even_if_it_starts_alike(job, tmp_path):
    frames = pictures(job.video)
    other = Clip.open(write_pictures(tmp_path / "other.mp4", frames[::-1]))
    assert not is_of_clip(job.track, other)
    assert not is_of_clip(of_format_2(job.track), other)
    assert not is_of_clip(job.track, Clip.open(write_pictures(tmp_path / "alike.mp4", frames[:12] + frames[11::-1])))
