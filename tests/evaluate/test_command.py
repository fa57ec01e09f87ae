import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import pictures, write_pictures

import mvhoi
from mvhoi.apps import cli
from mvhoi.core.types import WINDOW
from mvhoi.evaluate import command, judge
from mvhoi.evaluate.reenactment import is_box
from mvhoi.vision.image import resize
from mvhoi.vision.masks import convex_mask, grow


def missing(device):
    raise mvhoi.MvhoiError("could not download it")


@pytest.fixture(autouse=True)
def without_the_standard_networks(monkeypatch):
    monkeypatch.setattr(judge, "NETWORKS", dict.fromkeys(judge.NETWORKS, missing))


@pytest.fixture(scope="module")
def cases(job, tmp_path_factory):
    (case := tmp_path_factory.mktemp("cases") / "<i>box").mkdir()
    write_pictures(case / "video.mkv", pictures(job.video)[:13])
    shutil.copytree(job.photos, case / "product")
    (case / "case.json").write_text(json.dumps({"click": job.scene.click(), "frame": 0}))
    return case.parent


def test_one_video_gives_one_flat_object_with_null_for_what_is_unavailable(tmp_path, monkeypatch, capsys):
    truth = np.random.default_rng(0).integers(200, size=(2, 48, 64, 3), dtype=np.uint8)
    paths = [str(write_pictures(tmp_path / f"{add}.mkv", truth + add)) for add in (10, 0)]
    monkeypatch.setattr(sys, "argv", ["mvhoi", "evaluate", paths[0], "--truth", paths[1], "--json"])
    with pytest.raises(SystemExit):
        cli.main()
    scores = json.loads(capsys.readouterr().out)
    assert scores["psnr"] == pytest.approx(20 * np.log10(25.5), abs=0.01)
    assert 0.9 < scores["ssim"] < 1
    assert 0 < scores["lpips"] < 0.05
    assert scores["fid"] is scores["fvd"] is None


def test_the_measures_tell_a_swap_from_no_swap_and_from_a_still(job, cases, tmp_path):
    true = [job.scene.shot(index, swapped=True).picture for index in range(13)]
    videos = {"unswapped": pictures(job.video)[:13], "still": [resize(true[0], (216, 288))] * 9, "true": true}
    for name, frames in videos.items():
        (tmp_path / "methods" / name).mkdir(parents=True)
        write_pictures(tmp_path / f"methods/{name}/<i>box.mkv", frames)
    scores = command.evaluate_methods(tmp_path / "methods", cases, tmp_path / "report").methods
    unswapped, still, true = map(scores.get, videos)
    assert true["likeness"] > unswapped["likeness"] + 0.1
    assert min(true["motion"], unswapped["motion"]) > 0.75 > 0.3 > still["motion"]
    assert unswapped["old_left"] > 0.99 > 0.1 > true["old_left"]
    assert unswapped["fingers_lost"] == 0 < 0.2 < still["fingers_lost"]
    assert (unswapped["outside_psnr"], still["frames"], true["o_clip"]) == (100, 9, None)
    assert json.loads((tmp_path / "report/scores.json").read_text())["methods"] == scores
    page = (tmp_path / "report/index.html").read_text()
    assert "&lt;i&gt;box" in page
    assert "<i>" not in page
    assert page.count("<video") == len(list((tmp_path / "report/videos").iterdir())) == 8


def test_self_reenactment_hides_the_object_and_scores_no_reference_frame(job, cases, tmp_path, monkeypatch):
    scored, fidelity = [], judge.Tools.fidelity
    monkeypatch.setattr(judge.Tools, "fidelity", lambda self, *pair: scored.append(pair[1]) or fidelity(self, *pair))
    scores = command.evaluate_methods(tmp_path, cases, setting="self", run=["mvhoi"], every=5).methods["mvhoi"]
    given = tmp_path / "inputs/self/<i>box"
    assert np.ptp(pictures(given / "hidden.mkv")[4][grow(job.scene.shot(4).product, -3)]) <= 1
    references = [pictures(job.video)[int(path.name.split("-")[1])] for path in (given / "product").iterdir()]
    assert len(references) > 1
    assert not any(np.array_equal(frame, reference) for frame in scored for reference in references)
    assert scores["psnr"] > scores["hoi_psnr"] > 17


def test_a_turning_box_is_known_for_one_and_a_can_of_its_size_is_not(job):
    track, ring = job.track, np.linspace(0, 2 * np.pi, 24)
    rims = np.vstack([np.c_[np.cos(ring), y + 0 * ring, np.sin(ring)] for y in (-1, 1)]) * track.extent
    outlines = (track.poses[i].in_crop(track.window(i)).project(rims)[0, :, :2] for i in range(24))
    layers = {
        i: replace(track.layers[i], mask=convex_mask(outline, (WINDOW, WINDOW)) * np.uint8(255))
        for i, outline in enumerate(outlines)
    }
    assert is_box(track)
    assert not is_box(replace(track, layers=layers))
