"""Products from the photos that shops have: few, and from above or from a corner."""

from functools import cache

import numpy as np
import pytest
from PIL import Image
from products import built_from, from_new_viewpoints, from_own_cameras, random_aims

import mvhoi
from mvhoi.core.progress import Progress
from mvhoi.core.types import Box
from mvhoi.data.studio.mesh import Material
from mvhoi.data.studio.packshots import photograph
from mvhoi.data.studio.products import Model, make_model
from mvhoi.data.studio.solids import cylinder, loft
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.product.kinds import Usual
from mvhoi.product.matte.cutouts import cut_outs
from mvhoi.product.turntable import framing
from mvhoi.vision.shader import Shader


@cache
def model(kind):
    return make_model(np.random.default_rng(50001), kind)


def photo_of(subject, folder, *aim):
    Image.fromarray(photograph(subject, *aim)).save(path := folder / "front.png")
    return path


def seen(product, azimuth, elevation):
    pose = framing(product.vertices, np.array([(azimuth, elevation)]), 128)
    return Shader(product).draw(pose, Box(0, 0, 128, 128))


@pytest.mark.parametrize(("count", "least"), [(1, 0.78), (4, 0.92)])
def test_outlines_from_new_viewpoints_are_the_products(count, least):
    rng, scores = np.random.default_rng(count), []
    for kind in ("box", "flask", "pouch", "jar"):
        angles = random_aims(rng, count)
        scores.append(from_new_viewpoints(rng, model(kind), angles, built_from(model(kind), angles)))
    assert np.mean(scores) > least


@pytest.mark.parametrize("kind", ["plush", "tool", "bottle"])
def test_from_its_photos_own_camera_any_shape_looks_like_that_photo(tmp_path, kind):
    path = photo_of(model(kind), tmp_path, 25, 30)
    overlap, _, colour = from_own_cameras(mvhoi.build_product(path), cut_outs([path], "cpu", Progress()))[0]
    assert overlap > 0.95
    assert colour < 3


def test_a_cup_from_above_keeps_its_height_and_is_open_with_its_lining_inside(tmp_path):
    outside = loft([(0, 0), (0.034, 0), (0.04, 0.09)], Material((0.15, 0.15, 0.2)))
    inside = loft([(0.04, 0.09), (0.037, 0.09), (0.031, 0.006), (0, 0.006)], Material((0.95, 0.6, 0.2)))
    product = mvhoi.build_product(photo_of(Model.of("cup", [outside, inside]), tmp_path, 0, 40))
    assert np.degrees(camera_angles(product.views.rotation)[0, 1]) == pytest.approx(40, abs=7)
    assert product.extent[1] / product.extent[0] == pytest.approx(0.045 / 0.04, rel=0.15)
    assert product.vertices[np.hypot(*product.vertices[:, ::2].T) < 0.3, 1].max() < -0.5
    assert seen(product, 90, 0)[30:100, 45:83, 0].max() < 0.35


def test_a_bottle_that_lies_on_its_side_is_stood_on_its_base(tmp_path):
    for roll in (90, -90):
        x, y, z = mvhoi.build_product(photo_of(model("bottle"), tmp_path, 0, 5, roll)).vertices.T
        assert np.ptp(y) > 2 * np.ptp(x)
        assert np.hypot(x, z)[y > 0.8].max() < 0.8 * np.hypot(x, z)[y < -0.6].max()


def test_the_shape_that_the_user_names_overrules_the_guess(tmp_path):
    path = photo_of(model("box"), tmp_path, 0, 0)
    flat, drum = (mvhoi.build_product(path, shape=shape).extent for shape in ("Flat", "round"))
    assert flat[2] < 0.35 * flat[0]
    assert drum[2] == pytest.approx(drum[0], rel=0.1)


def test_an_unseen_lid_and_base_carry_no_label(tmp_path):
    product = mvhoi.build_product(photo_of(model("can"), tmp_path, 0, 0))
    for elevation in (89, -89):
        middle = seen(product, 0, elevation)[44:84, 44:84, :3].reshape(-1, 3)
        assert (middle / middle.mean(1, keepdims=True)).std(0).max() < 0.03


def test_a_highlight_goes_and_white_print_stays(tmp_path):
    photo = photograph(Model.of("can", [cylinder(0.033, 0, 0.12, Material((0.75, 0.1, 0.1), gloss=0))]), 0, 12) / 255
    photo += (1 - photo) * 0.6 * np.exp(-np.square((np.arange(512) - 215) / 12))[:, None]
    photo[240:270, 250:310] = 1
    Image.fromarray(np.uint8(255 * photo)).save(tmp_path / "front.png")
    product = mvhoi.build_product(tmp_path / "front.png")
    green = seen(product, 0, 12)[..., 1]
    assert green[80:100, 44:64].max() < 0.3
    assert green[60:68, 66:74].max() > 0.95
    assert product.finish[:, 0].min() > 0.7


def test_what_is_usual_follows_the_kind():
    shoe, lipstick, phone = (Usual.of(np.eye(1000)[number]) for number in (770, 629, 487))
    assert shoe.length > 0.24 > 0.16 > phone.length > 0.1 > lipstick.length
    assert Usual.of(np.eye(1000)[[770, 1]].mean(0)).length > 0.22  # A goldfish on it is only its print.
