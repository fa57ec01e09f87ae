import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import pictures

import mvhoi

PAGE = Path(__file__).parents[2] / "docs/extending.md"


def test_the_manuals_prior_and_renderer_work(job, tmp_path, monkeypatch):
    shutil.copy(job.video, tmp_path / "clip.mp4")
    shutil.copytree(job.photos, tmp_path / "photos")
    mvhoi.save(job.track, tmp_path / "clip.track")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], names := {})
    assert (names["report"].settings["prior"], names["report"].settings["renderer"]) == ("FacingPrior", "GreenRenderer")
    for frame, picture in list(enumerate(pictures(tmp_path / "out.mkv")))[::6]:
        green = np.abs(picture.astype(int) - (0, 255, 0)).max(-1) < 40
        assert green[job.scene.shot(frame).product].mean() > 0.4


def test_a_users_prior_drives_the_wan_renderer(job, tiny_wan, tmp_path):
    class Own(mvhoi.Prior):
        def poses(self, job):
            return mvhoi.RigidPrior().poses(job)

    options = {"track": job.track, "renderer": "wan", "model": tiny_wan, "steps": 1, "guidance": 1, "end": 0.2}
    for name, prior in (("own.mkv", Own()), ("rigid.mkv", "rigid")):
        mvhoi.swap(job.video, job.product, tmp_path / name, prior=prior, **options)
    assert np.array_equal(pictures(tmp_path / "own.mkv"), pictures(tmp_path / "rigid.mkv"))


def test_a_prior_that_leaves_frames_out_is_refused(job, tmp_path):
    class Short(mvhoi.RigidPrior):
        def poses(self, job):
            return replace(target := super().poses(job), poses=target.poses[:3])

    with pytest.raises(mvhoi.InputError, match="for each of 24 frames"):
        mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, prior=Short())


def test_every_exported_name_exists():
    assert [getattr(mvhoi, name).__name__ for name in mvhoi.__all__] == mvhoi.__all__
