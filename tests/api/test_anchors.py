import shutil

import numpy as np
import pytest
import torch
from helpers import iou, pictures, write_pictures
from layouts import HEADER, ROW
from PIL import Image
from upstream import needs_upstream, seeded

import mvhoi
from mvhoi.api import anchors
from mvhoi.data.layout import read_transfer_cases


@pytest.mark.parametrize("prior", ["mdop", "rigid"])
def test_anchors_follow_the_driving_clip_framed_like_the_first_frame(layout, tmp_path, prior):
    assert mvhoi.write_anchors(layout, tmp_path, prior=prior) == [tmp_path / "one.mp4"]
    found, truth = pictures(tmp_path / "one.mp4"), pictures(layout.with_name("clip-mask.mkv"))
    assert (len(found), found[0].shape) == (11, (128, 192, 3))
    drawn, true = [frame.min(-1) < 235 for frame in found], [frame[..., 0] > 127 for frame in truth]
    assert iou(drawn[0], true[0]) > 0.9
    assert iou(drawn[10], true[10]) > max(0.65, iou(drawn[0], true[10]) + 0.15)
    assert min(frame[:, :20].min() for frame in found) > 250
    with pytest.raises(mvhoi.InputError, match="--overwrite"):
        mvhoi.write_anchors(layout, tmp_path, prior=prior)


@pytest.mark.parametrize(("frame", "noted"), [(0, False), (6, True)])
def test_a_first_frame_that_is_not_the_clips_is_pointed_out(layout, tmp_path, monkeypatch, capsys, frame, noted):
    monkeypatch.setattr(anchors, "by_rigid", lambda *_: [np.zeros((16, 16, 4), np.uint8)])
    Image.fromarray(pictures(layout.with_name("clip.mkv"))[frame]).reduce(2).save(tmp_path / "first.jpg", quality=60)
    layout.with_name("first.csv").write_text(f"{HEADER}\n{ROW}{tmp_path / 'first.jpg'}")
    mvhoi.write_anchors(layout.with_name("first.csv"), tmp_path, prior="rigid", progress=True)
    assert ("one: first_frame_path is not the first frame" in capsys.readouterr().err) == noted


@needs_upstream
def test_a_checkpoint_of_the_authors_runs_with_dismo(layout, tmp_path):
    torch.save(seeded("mdop_small_golden"), tmp_path / "ckpt.pt")
    torch.save(seeded("dismo_small_golden"), tmp_path / "dismo.pt")
    shutil.copytree(layout.parent, tmp_path / "data")
    for name in ("motion.mkv", "motion-mask.mkv"):
        write_pictures(tmp_path / "data" / name, pictures(layout.with_name(name))[:5])
    networks = {"mdop": tmp_path / "ckpt.pt", "motion_encoder": tmp_path / "dismo.pt"}
    found = pictures(mvhoi.write_anchors(tmp_path / "data/test.csv", tmp_path, **networks)[0])
    held = [abs(frame.astype(int) - found[4]).mean() < 3 for frame in found]
    assert held == [False, False, False, True, True]


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{HEADER}\r\n\r\n{ROW}\r\n,,,,,,\r\n",
        f"My cases;;;\n{HEADER.upper().replace(',', ';')}\n{ROW.replace(',', '; ')}",
        f'{HEADER.replace("_", " ")},note\n{ROW},"a, b"'.replace(",", "\t"),
    ],
)
def test_a_table_as_spreadsheets_save_it_reads_as_a_clean_one(layout, text):
    layout.with_name("saved.csv").write_bytes(text.encode())
    assert read_transfer_cases(layout.with_name("saved.csv")) == read_transfer_cases(layout)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2", "no header row with the columns video_id"),
        (HEADER, "no rows"),
        (f"{HEADER}\n{ROW}\n{ROW.replace('one', 'ONE')}", "more than once"),
        (f"{HEADER}\n{ROW.replace('one', '../one')}", "row 2 .* cannot be a file's name"),
        (f"{HEADER}\n\n{ROW.replace('motion.mkv', 'absent.mkv')}", "row 3 .*absent.mkv does not exist"),
        (f"{HEADER}\n{ROW.replace('clip-mask.mkv', '')}", "go together"),
        (f"{HEADER}\n{ROW},extra", "more cells than the header"),
        (f"{HEADER}\n{ROW.replace('one', 'café')}", "not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(layout, tmp_path, text, message):
    layout.with_name("bad.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(mvhoi.InputError, match=message):
        mvhoi.write_anchors(layout.with_name("bad.csv"), tmp_path / "out")
    assert not (tmp_path / "out").exists()
