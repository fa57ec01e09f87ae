import cv2
import numpy as np
import pytest
from helpers import iou
from PIL import Image
from sketched_rooms import room
from sketches import make_sketch

from mvhoi.core.errors import InputError
from mvhoi.core.types import Box
from mvhoi.data.products import make_model, on_background, photograph
from mvhoi.data.studio.listings import make_listing
from mvhoi.data.studio.prints import package
from mvhoi.product.matte import matting
from mvhoi.product.matte.cutouts import cut_out, found_in
from mvhoi.product.matte.matting import corrected
from mvhoi.vision.crops import crop
from mvhoi.vision.image import blur
from mvhoi.vision.masks import bounds, grow


def find_product(device, photo):
    return matting.find_product(device, photo)[0]


def opaque(picture):
    return cv2.cvtColor(picture, cv2.COLOR_RGB2RGBA)


def product(kind):
    photo = np.pad(photograph(make_model(np.random.default_rng(2), kind), 0, 10), ((70, 70), (70, 70), (0, 0)))
    return photo, photo[..., 3] > 127


@pytest.mark.parametrize("kind", ["box", "cup", "toy"])
@pytest.mark.parametrize("background", ["white", "shadow", "clutter", "transparent"])
def test_a_product_is_cut_from_any_background(kind, background):
    photo, truth = product(kind)
    behind = {
        "white": 255,
        "shadow": 255 - 90 * blur(np.roll(truth, (14, 26), (0, 1)), 9)[..., None],
        "clutter": 255 * room(np.random.default_rng(1), truth.shape).clip(0, 1),
    }
    given = photo if background == "transparent" else opaque(on_background(photo, behind[background]))
    assert iou(find_product("cpu", given), truth) > (0.9 if kind == "toy" else 0.95)  # The toy is half white.


def with_badges(picture):
    cv2.circle(picture, (60, 60), 42, (220, 30, 30), -1)
    cv2.putText(picture, "BEST SELLER 500 ml", (120, 42), 0, 1.1, (20, 20, 120), 4)
    cv2.putText(picture, "myshop.example", (300, 510), 0, 0.8, (90, 90, 90), 2)


def in_a_frame(picture):
    cv2.rectangle(picture, (0, 0), (523, 523), (240, 90, 30), 30)


def in_a_ruled_line(picture):
    cv2.rectangle(picture, (8, 8), (515, 515), (60, 60, 60), 2)


def on_a_glossy_floor(picture):
    floor = np.flatnonzero((picture < 200).any((1, 2))).max() + 1
    fading = np.linspace(0.35, 0, len(picture) - floor)[:, None, None]
    picture[floor:] = 255 - fading * (255 - picture[:floor][::-1][: len(fading)])


def padded_to_a_square(picture):
    between = picture[:, 65:458]
    between[between.min(-1) > 250] = 170, 190, 210


@pytest.mark.parametrize("kind", ["box", "cup"])
@pytest.mark.parametrize("dress", [with_badges, in_a_frame, in_a_ruled_line, on_a_glossy_floor, padded_to_a_square])
def test_what_a_shop_adds_round_a_product_is_left_out(kind, dress):
    photo, truth = product(kind)
    dress(picture := on_background(photo))
    saved = cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 88])[1], cv2.IMREAD_COLOR)
    assert iou(find_product("cpu", opaque(saved)), truth) > 0.97


def test_a_hand_before_a_white_wall_is_no_part_of_the_product():
    shot = make_sketch(0).shot(0)
    centre, size = bounds(shot.product)
    box = Box.square(centre, 1.5 * size.max())
    picture = crop(np.where((shot.product | shot.hand)[..., None], shot.picture, np.uint8(255)), box, 512)
    assert iou(find_product("cpu", opaque(picture)), crop(shot.product.astype(np.float32), box, 512) > 0.5) > 0.85


def test_a_transparent_photo_loses_its_badge_and_keeps_a_loose_cap():
    photo, truth = product("bottle")
    photo[120:140], truth[120:140] = 0, False
    cv2.circle(photo, (60, 60), 42, (220, 30, 30, 255), -1)
    assert iou(find_product("no such device", photo), truth) > 0.98


@pytest.mark.parametrize("margins", [((12, 12), (12, 12)), ((0, 0), (75, 75))], ids=["all round", "at the sides"])
def test_a_flat_box_that_fills_its_photo_is_no_frame(margins):
    front = cv2.circle(np.full((450, 300, 3), (30, 90, 170), np.uint8), (150, 225), 110, (250, 200, 40), -1)
    for words, row in (("SUNNY", 70), ("oat flakes", 410)):  # Without them, it is as much a ball before a blue wall.
        cv2.putText(front, words, (40, row), 0, 1.6, (255, 255, 255), 4)
    picture, truth = np.pad(front, (*margins, (0, 0)), constant_values=255), np.pad(np.ones((450, 300), bool), margins)
    assert iou(find_product("cpu", opaque(picture)), truth) > 0.97


def test_a_white_product_on_white_is_whole():
    photo, truth = product("bottle")
    photo[..., :3] = 255 - 14 * (1 - blur(truth, 12))[..., None] - 2
    cv2.putText(photo, "MILK", (205, 330), 0, 1.5, (20, 60, 200, 255), 5)
    assert iou(find_product("cpu", opaque(on_background(photo))), truth) > 0.93


def test_glass_in_a_transparent_photo_is_part_of_the_product_and_a_shadow_is_not():
    photo, truth = product("bottle")
    glass = truth & (np.arange(len(truth)) < 240)[:, None]
    photo[glass] = 150, 160, 160, 60
    photo[~truth] = 0
    photo[~truth, 3] = 120 * blur(np.roll(truth, (14, 26), (0, 1)), 9)[~truth]
    assert iou(find_product("cpu", photo), truth) > 0.95


def test_unseen_listings_are_cut_out():
    listings = [make_listing(seed) for seed in range(40000, 40010)]
    scores = [
        iou(find_product("cpu", opaque(one.picture)), one.masks[..., 0] > 0.5) for one in listings if one.masks.any()
    ]
    assert np.median(scores) > 0.97
    assert np.mean(scores) > 0.92


def test_a_small_product_in_a_corner_is_found():
    photo, truth = (np.pad(each, ((500, 0), (0, 700), (0, 0))[: each.ndim]) for each in product("bottle"))
    assert iou(find_product("cpu", opaque(on_background(photo))), truth) > 0.97


def test_flat_artwork_is_refused_as_that(tmp_path):
    Image.fromarray(package(3).levels[0][..., :3]).resize((900, 450)).save(tmp_path / "label.png")
    with pytest.raises(InputError, match="flat artwork"):
        found_in(tmp_path / "label.png", "cpu")


def test_a_blank_photo_has_no_product():
    assert not find_product("cpu", np.full((200, 200, 4), 255, np.uint8)).any()


def test_a_fringe_of_the_old_background_is_painted_out():
    photo, mask = product("can")
    photo[mask, :3] = (200, 30, 30)
    photo[mask & ~grow(mask, -2), :3] = (0, 255, 0)
    cut = cut_out(photo, mask, 384)
    assert cut[cut[..., 3] > 0, 1].max() < 60


def test_a_click_takes_a_thing_out_of_a_cut_out_and_puts_it_back():
    photo = np.full((200, 300, 4), 255, np.uint8)
    photo[30:170, 40:140, :3], photo[90:160, 190:260, :3] = (200, 30, 30), (30, 60, 200)
    product, both = photo[..., 0] == 200, photo[..., 1] < 255
    without = corrected("cpu", photo, both, (225, 125), keep=False)
    assert iou(without, product) > 0.97
    assert iou(corrected("cpu", photo, without, (225, 125), keep=True), both) > 0.97
