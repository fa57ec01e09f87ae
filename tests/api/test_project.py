import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import mvhoi
from mvhoi.api.project import Click, Photo, Project, cut_out, is_project, swap_arguments
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.product.cameras.sides import view_name


@pytest.fixture
def stored(tmp_path):
    return Project.read(shutil.copytree(Path(__file__).parents[1] / "stored/1.project", tmp_path / "project"))


def test_a_stored_project_swaps_with_its_track_and_with_its_lone_photo_on_the_chosen_side(stored, tmp_path):
    assert is_project(stored.folder) and is_project(stored.folder / "project.json")
    assert not is_project(tmp_path) and not is_project(stored.folder / stored.video)
    arguments = swap_arguments(stored.folder)
    assert arguments["track"].parent == stored.folder / "made" and "click" not in arguments
    product = mvhoi.load_product(arguments["photos"])
    assert product.names == ("can.jpg",)
    assert view_name(*camera_angles(product.views.rotation)[0, :2]) == "back"
    settings = mvhoi.swap(**arguments, output=tmp_path / "out.mp4").settings
    assert [settings["height"], settings["turn"], settings["scale"]] == [0.12, 30, 1.1]
    assert settings["edits"] == stored.edits.as_json()


def test_what_is_not_current_is_left_for_the_swap_to_make(stored):
    clicks, photo = (Click(50.0, 90.0), Click(10.0, 10.0, keep=False)), Photo(stored.photos[0].file)
    arguments = swap_arguments(replace(stored, clicks=clicks, photos=(photo,)))
    assert "track" not in arguments
    assert (arguments["click"], arguments["exclude"]) == ([(50, 90, 0)], [(10, 10, 0)])
    assert (arguments["photos"], arguments["shape"]) == ([stored.folder / photo.file], "round")


def test_tracking_reaches_a_click_outside_the_time_range(stored, brief):
    shutil.copy(brief.video, stored.folder / stored.video)
    pointed = replace(stored, start=0.12, end=0.16, clicks=(Click(9, 9, frame=1), Click(9, 9, frame=5))).pointed()
    assert (pointed["start"], pointed["end"]) == (pytest.approx(0.04), None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade mvhoi"),
        ({"video": "files/a/../../../clip.mp4"}, "not one of the project's files"),
        ({"edits": {"plate": "/clip.mp4"}}, "not one of the project's files"),
        ({"scale": None}, "scale cannot be None"),
        ({"turn": float("nan")}, "turn cannot be nan"),
        ({"clicks": [{"x": 1}]}, "not a project's settings"),
        ({"photos": [{"file": "files/a/b.glb"}, {"file": "files/a/c.jpg"}]}, "or one mesh"),
        ({"photos": [{"file": "files/a/c.jpg", "side": "inside"}]}, "a side is one of"),
    ],
)
def test_settings_that_cannot_be_used_are_refused_in_one_line(stored, change, message):
    (stored.folder / "project.json").write_text(json.dumps(stored.as_json() | change))
    with pytest.raises(mvhoi.InputError, match=message):
        swap_arguments(stored.folder)


def test_a_loose_piece_that_the_user_keeps_reaches_the_product(stored):
    picture = cv2.rectangle(np.full((400, 400, 3), 255, np.uint8), (150, 100), (250, 300), (30, 90, 170), -1)
    Image.fromarray(cv2.circle(picture, (300, 270), 28, (220, 30, 30), -1)).save(stored.folder / stored.photos[0].file)

    photo = Photo(stored.photos[0].file)
    assert not cut_out(stored, photo, "cpu")[1][270, 300]
    project = replace(stored, photos=(replace(photo, clicks=(Click(300, 270),)),))
    cut = mvhoi.load_product(swap_arguments(project)["photos"]).photos[0]
    assert ((cut[..., 3] > 127) & (cut[..., 0] > 180) & (cut[..., 2] < 80)).sum() > 1000
