import shutil
import sys

import numpy as np
import pytest
import trimesh
from helpers import pictures
from PIL import Image

import mvhoi
from mvhoi.apps import cli


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_set_up_process", lambda: None)

    def command(arguments):
        monkeypatch.setattr(sys, "argv", ["mvhoi", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, capsys.readouterr().err

    return command


def test_a_product_is_saved_at_its_height_then_exported_and_drawn(run, brief):
    shutil.copytree(brief.photos, "photos")
    for arguments in ("photos --height 9cm -o can.product", "can.product -o can.glb", "can.glb -o can.jpg"):
        assert run(f"product {arguments} -q") == (0, "")
    assert trimesh.load_mesh("can.glb").extents[1] == pytest.approx(0.09, 1e-3)
    tiles = np.asarray(Image.open("can.jpg"))[-800:].reshape(2, 400, 4, 400, 3)
    assert tiles.std((1, 3, 4)).min() > 10


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("box.glb -o out.stl", "must end in"),
        ("box.glb -o box.glb --overwrite", "one of the inputs"),
        ("box.glb front.png -o out.jpg", "give it alone"),
        ("box.glb --shape flat -o out.jpg", "shape of its own"),
        ("front.png --shape blob -o out.jpg", "--shape must be one of"),
        ("front.png --height 3 -o out.jpg", "--height"),
        ("gone.product -o out.jpg", "does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, tmp_path, arguments, cause):
    trimesh.creation.box((0.1, 0.1, 0.1)).export("box.glb")
    Image.new("RGB", (9, 9)).save("front.png")
    status, errors = run(f"product {arguments}")
    assert (status, errors.count("\n")) == (1, 1)
    assert cause in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["box.glb", "front.png"]


def test_a_batch_swaps_a_mesh_in_and_again_when_its_material_changes(brief, tmp_path):
    corners = trimesh.exchange.obj.export_obj(trimesh.creation.box((0.06, 0.1, 0.04)))
    (tmp_path / "box.obj").write_text(f"mtllib box.mtl\nusemtl paint\n{corners}")
    (tmp_path / "jobs.csv").write_text(
        f"video,photos,output,x,y\n{brief.video},box.obj,out.mkv,{brief.click[0]},{brief.click[1]}"
    )
    results = []
    for colour in ("1 0 0", "0 1 0"):
        (tmp_path / "box.mtl").write_text(f"newmtl paint\nKd {colour}\n")
        assert mvhoi.run_batch(tmp_path / "jobs.csv")[2].state == "done"
        results.append(pictures(tmp_path / "out.mkv")[0])
    box = np.abs(results[0].astype(int) - results[1]).max(-1) > 60
    assert box[brief.old].mean() > 0.15
    assert [np.median(result[box], 0).argmax() for result in results] == [0, 1]
