import os

import numpy as np
import pytest
from helpers import make_video
from PIL import Image

from mvhoi.core.errors import InputError
from mvhoi.train.prepare import command
from mvhoi.train.prepare.sources import Video


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    """Runs `prepare` on one row without the tracking, and says whether that row was done again."""
    make_video(tmp_path / "clip.mp4", 2, (48, 32))
    (tmp_path / "photos").mkdir()
    Image.fromarray(np.zeros((8, 8, 3), np.uint8)).save(tmp_path / "photos/front.bmp")
    (tmp_path / "clicks.csv").write_text("video,x,y,photos\nclip.mp4,9,9,photos\n")
    written = []
    monkeypatch.setattr(Video, "open", lambda *_: None)
    monkeypatch.setattr(command, "_write", lambda _, folder, *__: written.append(folder.mkdir()) or 1)

    def run(progress=False):
        written.clear()
        command.prepare(tmp_path, tmp_path / "out", mdop_only=True, device="cpu", progress=progress)
        return bool(written)

    assert run()
    return run


def test_a_source_is_known_by_its_content_and_its_photos_names(tmp_path, prepared):
    os.utime(tmp_path / "clip.mp4", (1, 1))
    assert not prepared()
    photo = tmp_path / "photos/front.bmp"
    before = photo.stat()
    Image.fromarray(np.full((8, 8, 3), 9, np.uint8)).save(photo)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (photo.stat().st_size, prepared()) == (before.st_size, True)
    photo.rename(photo.with_name("back.bmp"))
    assert prepared()


def test_samples_that_were_recorded_by_size_and_time_are_kept(tmp_path, prepared):
    row = [("photos", "photos"), ("video", "clip.mp4"), ("x", "9"), ("y", "9")]
    stamps = [
        (it.st_size, it.st_mtime_ns) for it in map(os.stat, [tmp_path / "clip.mp4", tmp_path / "photos/front.bmp"])
    ]
    (tmp_path / "out/samples/video-clip_mp4/source.txt").write_text(repr((row, stamps)))
    assert not prepared()
    os.utime(tmp_path / "clip.mp4", (1, 1))
    assert not prepared()


def test_a_second_run_is_refused_a_folder_that_is_being_written(tmp_path, prepared, monkeypatch):
    (tmp_path / "photos/front.bmp").rename(tmp_path / "photos/back.bmp")

    def second_run(*_):
        with pytest.raises(InputError, match="another `mvhoi prepare` is writing"):
            prepared()

    monkeypatch.setattr(Video, "open", second_run)
    assert prepared()


def test_piped_output_gets_lines_of_progress(prepared, capsys):
    prepared(progress=True)
    assert "Preparing: 1 of 1" in capsys.readouterr().err
