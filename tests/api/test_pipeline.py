import json

import av
import numpy as np
import pytest
from helpers import iou, pictures, write_pictures
from PIL import Image

import mvhoi
from mvhoi.render.composite import Compositor


def decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def test_keep_tells_what_was_done_and_nothing_changes_outside_the_edit(job, tmp_path):
    mvhoi.swap(job.video, job.product, tmp_path / "out.mkv", track=job.track, keep=tmp_path / "kept")
    edits, sources = (
        [frame[..., 0] > 127 for frame in pictures(tmp_path / f"kept/{name}_mask.mkv")] for name in ("edit", "source")
    )
    for before, after, edit in zip(decoded(job.video), decoded(tmp_path / "out.mkv"), edits, strict=True):
        assert np.array_equal(before[~edit], after[~edit])
        assert 0 < edit.mean() < 0.3
    assert iou(sources[5], job.scene.shot(5).product) > 0.88
    report = json.loads((tmp_path / "kept/report.json").read_text())
    assert (report["version"], report["swapped"], np.shape(report["photo_weights"])) == (1, [[0, 23]], (24, 4))
    assert report["settings"]["prior"] == "rigid"
    assert report["seconds"]["rendering"] > 0
    assert np.asarray(Image.open(tmp_path / "kept/anchors.png")).std() > 20


def test_a_failure_midway_leaves_no_file(job, tmp_path, monkeypatch):
    render = Compositor.render

    def failing(self, frame):
        if frame.index == 10:
            raise OSError("No space left on device")
        return render(self, frame)

    monkeypatch.setattr(Compositor, "render", failing)
    with pytest.raises(OSError, match="No space"):
        mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, keep=tmp_path / "kept")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_track_of_another_video_is_refused(job, tmp_path):
    other = write_pictures(tmp_path / "other.mp4", [frame[::-1].copy() for frame in pictures(job.video)])
    with pytest.raises(mvhoi.InputError, match="another video"):
        mvhoi.swap(other, job.product, tmp_path / "out.mp4", track=job.track)


@pytest.mark.parametrize("adjustments", [{"scale": 5}, {"scale": 0.1}, {"offset": (5000, -5000)}])
def test_extreme_adjustments_still_give_every_frame(job, tmp_path, adjustments):
    mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, **adjustments)
    assert len(pictures(tmp_path / "out.mp4")) == 24
