import numpy as np
import pytest
from helpers import CASES, iou, needs_cases, pictures, write_pictures

from mvhoi.core.errors import InputError
from mvhoi.data.scenes import make_scene
from mvhoi.media.clip import Clip
from mvhoi.scene.tracking.prompts import Prompt
from mvhoi.vision.crops import recrop
from mvhoi.vision.masks import bounds, solidity


def selected(sam, frame, prompt):
    found = prompt.select(sam, frame)
    return recrop(found.mask.astype(np.float32), found.view.box, frame.whole, frame.size, outside=0) > 0.5


def first_frame(tmp_path, picture):
    return Clip.open(write_pictures(tmp_path / "frame.mp4", [picture])).frame(0)


# A bottle, a box, two toys, a box under flat fingers, a cup and a box that could pass for skin, and two bottles
# that touch both a hand and a face, a cup whose hand ends in a sleeve, one before a face,
# and a black bottle before a black shirt.
@pytest.mark.parametrize("seed", [0, 2, 4, 10, 1011, 2008, 5000, 6006, 6022, 7008, 7025, 7028])
def test_one_click_selects_the_whole_object(sam, tmp_path, seed):
    scene = make_scene(seed)
    shot = scene.shot(0)
    mask = selected(sam, first_frame(tmp_path, shot.picture), Prompt(np.array([scene.click()], float)))
    assert iou(mask, shot.product) > 0.85


# A toy whose body has the shirt's colour, and a black box beside black hair.
@pytest.mark.parametrize(("seed", "least"), [(8010, 0.7), (8021, 0.89)])
def test_the_selection_reaches_the_hand_and_no_further(sam, tmp_path, seed, least):
    scene = make_scene(seed)
    shot = scene.shot(0)
    mask = selected(sam, first_frame(tmp_path, shot.picture), Prompt(np.array([scene.click()], float)))
    assert iou(mask, shot.product) > least


def test_a_single_finger_over_the_label_is_left_out(sam, tmp_path):
    scene = make_scene(3016)
    shot = scene.shot(0)
    mask = selected(sam, first_frame(tmp_path, shot.picture), Prompt(np.array([scene.click()], float)))
    assert mask[shot.fingers].mean() < 0.06


def test_a_box_selects_it_too(sam, tmp_path):
    shot = make_scene(0).shot(0)
    centre, size = bounds(shot.product)
    mask = selected(sam, first_frame(tmp_path, shot.picture), Prompt(box=centre + np.outer((-0.55, 0.55), size)))
    assert iou(mask, shot.product) > 0.9


@pytest.mark.parametrize("prompt", [Prompt(np.array([[60.0, 50]])), Prompt(box=np.array([[20.0, 20], [90, 120]]))])
def test_a_bare_wall_is_refused(sam, tmp_path, prompt):
    picture = make_scene(0).shot(0).picture
    picture[:200] = (90, 150, 90)
    with pytest.raises(InputError, match="no object to track"):
        prompt.select(sam, first_frame(tmp_path, picture))


@needs_cases
def test_a_presenter_before_a_beige_wall_is_not_taken_for_what_she_holds(sam):
    mask = selected(sam, Clip.open(CASES / "long1/video.mp4").frame(107), Prompt(np.array([[341.0, 487]])))
    assert iou(mask, Clip.open(CASES / "long1/mask.mkv").frame(107).picture()[..., 0] > 127) > 0.6


@needs_cases
@pytest.mark.parametrize("frame", range(4))
def test_an_orange_bottle_is_neither_the_holder_of_its_label_nor_part_of_an_arm(sam, tmp_path, frame):
    copy = first_frame(tmp_path, Clip.open(CASES / "short1/video.mp4").frame(frame).picture())
    truth = Clip.open(CASES / "short1/mask.mkv").frame(frame).picture()[..., 0] > 127
    assert iou(selected(sam, copy, Prompt(np.array([[183.0, 560]]))), truth) > 0.8


@needs_cases
@pytest.mark.parametrize("frame", [144, 233, 291])
def test_a_collar_behind_is_no_part_of_a_toy(sam, frame):
    still = Clip.open(CASES / "long1/published/mvhoi.mp4").frame(frame)
    click = np.argwhere(Clip.open(CASES / "long1/mask.mkv").frame(frame).picture()[..., 0] > 127).mean(0)[::-1]
    assert solidity(selected(sam, still, Prompt(click[None]))) > 0.78


@needs_cases
@pytest.mark.parametrize(
    ("case", "click"),
    [
        ("short1", (168, 560)),
        ("short1", (205, 575)),
        ("short2", (283, 500)),
        ("short4", (285, 605)),
        ("long1", (196, 530)),
        ("book", (380, 830)),
    ],
)
def test_a_click_on_a_real_label_selects_its_bearer_and_no_hand(sam, case, click):
    mask = selected(sam, Clip.open(CASES / case / "video.mp4").frame(0), Prompt(np.array([click], float)))
    assert iou(mask, pictures(CASES / case / "mask.mkv")[0][..., 0] > 127) > 0.87
