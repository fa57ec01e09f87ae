import numpy as np
import pytest
from helpers import CASES, iou, needs_cases, pictures, write_pictures
from sketches import make_sketch

from mvhoi.core.errors import InputError
from mvhoi.core.types import Label
from mvhoi.data.scenes import make_scene
from mvhoi.data.studio.stills import make_still
from mvhoi.media.clip import Clip
from mvhoi.models.perception.view import load_perception
from mvhoi.scene.tracking.prompts import Prompt, Prompts
from mvhoi.vision.crops import recrop
from mvhoi.vision.masks import bounds, distance_transform, solidity


def selected(frame, prompt):
    found = prompt.select(load_perception("cpu"), frame)
    return recrop(found.mask.astype(np.float32), found.view.box, frame.whole, frame.size, outside=0) > 0.5


def first_frame(tmp_path, picture):
    return Clip.open(write_pictures(tmp_path / "frame.mp4", [picture])).frame(0)


def middle(mask):
    return np.array(
        [np.unravel_index(distance_transform(np.pad(mask, 1))[1:-1, 1:-1].argmax(), mask.shape)[::-1]], float
    )


@pytest.fixture(scope="module")
def presenter():
    return make_scene(707, 2, (480, 600), "box", "can", 0, view="presenter", cut=False, gloves="", twins=False).shot(0)


def test_a_click_or_none_selects_most_held_objects(tmp_path):
    stills = (make_still(seed, 512, cropped=False) for seed in range(100))
    held = [
        still
        for still, _ in zip(
            filter(lambda it: (it.classes == Label.HELD).mean() > 0.005, stills), range(12), strict=False
        )
    ]

    def score(still, prompt):
        try:
            return iou(selected(first_frame(tmp_path, still.picture), prompt), still.product)
        except InputError:
            return 0

    assert np.median([score(still, Prompt(middle(still.product))) for still in held]) > 0.7
    assert np.median([score(still, Prompt()) for still in held]) > 0.7


def test_fingers_over_the_label_are_left_out(presenter, tmp_path):
    mask = selected(first_frame(tmp_path, presenter.picture), Prompt(middle(presenter.product)))
    assert mask[presenter.fingers].mean() < 0.1
    assert iou(mask, presenter.product) > 0.9


def test_a_box_selects_it_too(presenter, tmp_path):
    centre, size = bounds(presenter.product)
    mask = selected(first_frame(tmp_path, presenter.picture), Prompt(box=centre + np.outer((-0.55, 0.55), size)))
    assert iou(mask, presenter.product) > 0.9


def test_an_excluded_point_is_left_out_with_its_part(tmp_path):
    picture = np.full((300, 300, 3), 200, np.uint8)
    picture[120:240, 110:190], picture[70:120, 125:175] = (30, 60, 170), (220, 40, 30)
    prompt = Prompt(np.array([[150.0, 190]]), excluded=np.array([[150.0, 90]]))
    assert iou(selected(first_frame(tmp_path, picture), prompt), picture[..., 0] == 30) > 0.9


@pytest.mark.parametrize("label", [Label.SKIN, Label.CLOTHING])
def test_a_click_on_the_presenter_is_refused(presenter, tmp_path, label):
    with pytest.raises(InputError, match="there is a person"):
        selected(first_frame(tmp_path, presenter.picture), Prompt(middle(presenter.classes == label)))


@pytest.mark.parametrize("prompt", [Prompt(np.array([[60.0, 50]])), Prompt(box=np.array([[20.0, 20], [90, 120]]))])
def test_a_bare_wall_is_refused(tmp_path, prompt):
    picture = make_sketch(0).shot(0).picture
    picture[:200] = (90, 150, 90)
    with pytest.raises(InputError, match="no object to track"):
        selected(first_frame(tmp_path, picture), prompt)


def test_places_may_be_shares_of_the_picture(tmp_path):
    clip = Clip.open(write_pictures(tmp_path / "video.mp4", [np.zeros((100, 200, 3), np.uint8)] * 2))
    prompts = Prompts.check(clip, [("50%", 20), ("100%", "0%", 1)], None, None, None, exclude=(10, "25%"))
    np.testing.assert_allclose(prompts.by_frame[0].clicks, [(99.5, 20)])
    np.testing.assert_allclose(prompts.by_frame[0].excluded, [(10, 24.75)])
    np.testing.assert_allclose(prompts.by_frame[1].clicks, [(199, 0)])
    with pytest.raises(InputError, match="outside"):
        Prompts.check(clip, ("120%", 5), None, None, None)


@needs_cases
@pytest.mark.parametrize("click", [(300, 420), (330, 600), (520, 150)], ids=["face", "cardigan", "wall"])
def test_a_real_presenter_and_a_real_wall_are_refused(click):
    with pytest.raises(InputError, match="no object to track"):
        selected(Clip.open(CASES / "short1/video.mp4").frame(0), Prompt(np.array([click], float)))


@needs_cases
def test_a_presenter_before_a_beige_wall_is_not_taken_for_what_she_holds():
    mask = selected(Clip.open(CASES / "long1/video.mp4").frame(107), Prompt(np.array([[341.0, 487]])))
    assert iou(mask, Clip.open(CASES / "long1/mask.mkv").frame(107).picture()[..., 0] > 127) > 0.6


@needs_cases
@pytest.mark.parametrize("frame", range(4))
def test_an_orange_bottle_is_neither_the_holder_of_its_label_nor_part_of_an_arm(tmp_path, frame):
    copy = first_frame(tmp_path, Clip.open(CASES / "short1/video.mp4").frame(frame).picture())
    truth = Clip.open(CASES / "short1/mask.mkv").frame(frame).picture()[..., 0] > 127
    assert iou(selected(copy, Prompt(np.array([[183.0, 560]]))), truth) > 0.8


@needs_cases
@pytest.mark.parametrize("frame", [144, 233, 291])
def test_a_collar_behind_is_no_part_of_a_toy(frame):
    still = Clip.open(CASES / "long1/published/mvhoi.mp4").frame(frame)
    click = np.argwhere(Clip.open(CASES / "long1/mask.mkv").frame(frame).picture()[..., 0] > 127).mean(0)[::-1]
    assert solidity(selected(still, Prompt(click[None]))) > 0.78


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
def test_a_click_on_a_real_label_selects_its_bearer_and_no_hand(case, click):
    mask = selected(Clip.open(CASES / case / "video.mp4").frame(0), Prompt(np.array([click], float)))
    assert iou(mask, pictures(CASES / case / "mask.mkv")[0][..., 0] > 127) > 0.87
