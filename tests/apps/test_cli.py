import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, pictures
from PIL import Image
from showcase import showcase

from mvhoi.api import pipeline
from mvhoi.apps import cli
from mvhoi.evaluate.metrics.swap import changed


def test_help_loads_nothing_heavy():
    script = "import sys, mvhoi.apps.cli; print(sorted({'torch', 'numpy', 'av', 'cv2'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_demo_shows_before_and_after_as_the_readme_does_and_replaces_nothing(tmp_path):
    (tmp_path / "mvhoi-demo.mp4").write_text("mine")
    done = subprocess.run([sys.executable, "-m", "mvhoi", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if not line.startswith("note: ")]) == (0, [])
    assert (tmp_path / "mvhoi-demo.mp4").read_text() == "mine"
    frames = pictures(tmp_path / "mvhoi-demo-2.mp4")
    for frame in frames:
        assert 0.01 < changed(*np.hsplit(frame, 2)).mean() < 0.2
    shown = np.asarray(Image.open(Path(__file__).parents[2] / "docs/demo.jpg"))
    assert changed(shown, showcase(frames)).mean() < 0.02


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gone.mp4 photos --click 9,9 -o out.mp4", "gone.mp4 does not exist"),
        ("note.txt photos --click 9,9 -o out.mp4", "is not a video"),
        ("in.mp4 empty --click 9,9 -o out.mp4", "holds no photos"),
        ("in.mp4 note.txt --click 9,9 -o out.mp4", "not a picture"),
        ("in.mp4 white.png --click 9,9 -o out.mp4", "white.png shows no product"),
        ("in.mp4 --click 9,9 -o out.mp4", "PRODUCT"),
        ("in.mp4 photos --exclude 9,999 -o out.mp4", "outside the 288x384 picture"),
        ("in.mp4 photos --click 30%,150% -o out.mp4", "outside the 288x384 picture"),
        ("in.mp4 photos --click 9 -o out.mp4", "--click takes X,Y"),
        ("in.mp4 photos --click nan,9 -o out.mp4", "--click takes X,Y"),
        ("in.mp4 photos --click 900,9 -o out.mp4", "outside the 288x384 picture"),
        ("in.mp4 photos --click 9,9@24 -o out.mp4", "frames are 0 to 23"),
        ("in.mp4 photos --click 9,9 --at -1 -o out.mp4", "frames are 0 to 23"),
        ("in.mp4 photos --click 9,9 --box 1,1,50,50 -o out.mp4", "only one of"),
        ("in.mp4 photos --box 1,1,500,50 -o out.mp4", "box must lie inside"),
        ("in.mp4 photos --mask white.png -o out.mp4", "does not fit"),
        ("in.mp4 photos --mask black.png -o out.mp4", "marks nothing"),
        ("in.mp4 photos --click 9,9 -o in.mp4 --overwrite", "one of the inputs"),
        ("in.mp4 photos --click 9,9 -o new/../in.mp4 --overwrite", "one of the inputs"),
        ("in.mp4 photos --click 9,9 -o old.mp4", "--overwrite"),
        ("in.mp4 photos --click 9,9 -o out.avi", "must end in"),
        ("in.mp4 photos --click 9,9 -o note.txt/out.mp4", "not a writable folder"),
        ("in.mp4 photos --click 9,9 -o kept/edit_mask.mkv --keep kept", "clashes"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --prores", "needs a .mov"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --layer alone.mp4", "can hold alpha"),
        ("in.mp4 photos --click 9,9 -o out.mov --layer out.mov", "clashes"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --start 0:05", "the last of in.mp4 is at 0.92 s"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --start soon", "--start takes seconds"),
        ("in.mp4 photos --click 9,9@20 -o out.mp4 --end 0.4", "keep frames 0 to 9"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --scale 0", "--scale"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --prior magic", "no prior 'magic'"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --device abacus", "not available"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --prior mdop --mdop note.txt", "cannot be read"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --full-frame", "--full-frame needs --renderer wan"),
        ("in.mp4 photos --click 9,9 -o out.mp4 --renderer wan --model empty", "it has no model_index.json"),
    ],
)
def test_bad_input_gets_one_line_before_tracking_and_changes_nothing(
    job, tmp_path, monkeypatch, capsys, arguments, cause
):
    shutil.copy(job.video, tmp_path / "in.mp4")
    shutil.copytree(job.photos, tmp_path / "photos")
    (tmp_path / "empty").mkdir()
    (tmp_path / "note.txt").write_text("A note.")
    (tmp_path / "old.mp4").write_text("mine")
    Image.new("RGB", (200, 200), "white").save(tmp_path / "white.png")
    Image.new("L", SMALL).save(tmp_path / "black.png")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["mvhoi", "swap", *arguments.split()])
    monkeypatch.setattr(pipeline, "analyse", None)
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code != 0
    assert line.startswith("error: ")
    assert cause in line
    assert files() == before
