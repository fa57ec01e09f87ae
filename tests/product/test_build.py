import numpy as np
import pytest
from helpers import iou
from PIL import Image

from mvhoi.core.progress import Progress
from mvhoi.core.types import Box, Mesh, Poses
from mvhoi.data.products import KINDS, make_model, photograph
from mvhoi.product.build import make_product
from mvhoi.product.cameras.angles import camera_angles, camera_rotations
from mvhoi.product.cameras.sides import guess_angles, unphotographed
from mvhoi.product.texture.delighting import Surface
from mvhoi.vision.crops import crop
from mvhoi.vision.image import blur, to_bytes
from mvhoi.vision.masks import bounds, grow
from mvhoi.vision.shader import Shader

TOY = {"outline": 0.82, "colour": 32}  # Its limbs' depth is only roughly known from outlines.
FOUR = {"front": 0, "right": 90, "back": 180, "left": 270}


def build(folder, kind, azimuths, elevation=10):
    model, log = make_model(np.random.default_rng(4), kind), Progress()
    for name, azimuth in azimuths.items():
        Image.fromarray(photograph(model, azimuth, elevation)).save(folder / f"{name}.png")
    return model, make_product([folder / f"{name}.png" for name in azimuths], "cpu", log), log.notes


def framed(picture):
    centre, size = bounds(picture[..., 3] > 127)
    return crop(picture, Box.square(centre, 1.1 * size.max()), 128, outside=0)


def drawn(product, azimuth, elevation):
    rotation = camera_rotations(np.radians([[azimuth, elevation, 0]]))
    pose = Poses(rotation, np.full((1, 2), 200.0), np.array([110.0]), np.array([1 / 7]))
    return framed(to_bytes(Shader(product).draw(pose, Box(0, 0, 400, 400))))


def assert_alike(model, product, azimuth, elevation=10, outline=0.9, colour=22):
    ours, truth = drawn(product, azimuth, elevation), framed(photograph(model, azimuth, elevation))
    assert iou(ours[..., 3] > 127, truth[..., 3] > 127) > outline
    inside = grow((ours[..., 3] > 127) & (truth[..., 3] > 127), -3)
    ours, truth = (blur(picture, 1.5)[inside, :3] for picture in (ours, truth))
    assert np.abs(ours * truth.mean() / ours.mean() - truth).mean() < colour


def azimuths_of(product):
    return np.degrees(camera_angles(product.views.rotation)[: len(product.photos), 0])


def assert_angles(found, wanted, tolerance):
    assert np.abs((np.array(found) - list(wanted) + 180) % 360 - 180).max() < tolerance


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_closed_and_looks_right_between_its_photos(tmp_path, kind):
    model, product, notes = build(tmp_path, kind, FOUR)
    assert notes == []
    edges = np.sort(product.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), 1)
    assert (np.unique(edges, axis=0, return_counts=True)[1] % 2 == 0).all()
    for azimuth in (0, 45, 90, 225):
        assert_alike(model, product, azimuth, **TOY if kind == "toy" else {})
    assert_alike(model, product, 30, elevation=50, outline=0.75 if kind == "toy" else 0.87, colour=255)


def test_a_can_seen_level_from_front_and_back_is_round_and_evenly_lit(tmp_path):
    _, product, _ = build(tmp_path, "can", {"front": 0, "back": 180}, elevation=0)
    assert np.linalg.norm(product.vertices[:, ::2], axis=1).max() < 1.12 * product.extent[0]
    surface = Surface.of(product.photos[0], Mesh(product.vertices, product.normals, product.faces), product.views[0])
    assert abs(surface.light()[2]) < 0.06


def test_the_background_shows_through_glass(tmp_path):
    photo = photograph(make_model(np.random.default_rng(4), "can"), 0)
    photo[:190, :, 3] //= 4
    Image.fromarray(photo).save(tmp_path / "front.png")
    product = make_product([tmp_path / "front.png"], "cpu", Progress())
    pose = Poses(np.eye(3)[None], np.full((1, 2), 50.0), np.array([40.0]), np.zeros(1))
    clear, solid = (Shader(product, way).draw(pose, Box(0, 0, 100, 100))[..., 3] for way in (True, False))
    assert 0.2 < clear[30, 50] < 0.5
    np.testing.assert_allclose([clear[70, 50], solid[30, 50]], 1, atol=0.01)


def test_a_cup_seen_from_above_has_one_upright_handle(tmp_path):
    vertices = build(tmp_path, "cup", FOUR, elevation=18)[1].vertices
    handle = vertices[vertices[:, 0] > vertices[:, 0].max() - 0.3]
    assert np.ptp(handle[:, 2]) < 0.33


def test_an_unseen_side_is_as_busy_as_the_front(tmp_path):
    spreads = []
    for busy in (0, 90):
        photo = photograph(make_model(np.random.default_rng(4), "can"), 0)
        mottle = blur(np.random.default_rng(0).normal(0, 14 * busy, photo.shape[:2]), 5)
        photo[..., :3] = (np.array([150, 90, 60]) + mottle[..., None]).clip(0, 255)
        Image.fromarray(photo).save(tmp_path / "front.png")
        side = drawn(make_product([tmp_path / "front.png"], "cpu", Progress()), 90, 0)[40:88, 58:70, 0]
        spreads.append((side - blur(side, 4)).std())
    assert spreads[0] < 1.5 < 6 < spreads[1]


@pytest.mark.parametrize("colour", [(20, 40, 90), (70, 20, 25), (60, 60, 60)])
def test_a_dark_product_keeps_its_colours(tmp_path, colour):
    photo = np.full((300, 300, 3), 255, np.uint8)
    photo[45:255, 95:205], photo[100:150, 110:190] = colour, 128
    Image.fromarray(photo).save(tmp_path / "front.png")
    front = drawn(make_product([tmp_path / "front.png"], "cpu", Progress()), 0, 0)
    np.testing.assert_allclose([front[95, 64, :3], front[50, 64, :3]], [colour, (128,) * 3], atol=2)


def test_names_that_the_outlines_belie_are_put_right_and_the_user_is_told(tmp_path):
    _, product, notes = build(tmp_path, "box", {"front": 0, "back": 90})
    assert_angles(np.abs(azimuths_of(product)), (0, 90), 8)
    assert notes[0] == "front.png is the front, back.png is the right"


def test_careless_angles_and_a_high_camera_are_measured(tmp_path):
    azimuths = {"front": 0, "right": 68, "back": 165, "left": 288}
    _, product, _ = build(tmp_path, "can", azimuths, elevation=20)
    # This can is blank wherever the back's photo overlaps another, so that one cannot be placed.
    assert_angles(azimuths_of(product)[[0, 1, 3]], (0, 68, 288), 5)
    np.testing.assert_allclose(np.degrees(camera_angles(product.views.rotation)[:, 1]), 20, atol=6)


def test_swapped_left_and_right_are_found(tmp_path):
    azimuths = {"front": 0, "right": 270, "back": 180, "left": 90}
    _, product, notes = build(tmp_path, "can", azimuths)
    assert_angles(azimuths_of(product), azimuths.values(), 5)
    assert "left and right exchanged" in notes[0]


@pytest.mark.parametrize(("kind", "count"), [("can", 12), ("box", 8), ("toy", 6), ("bottle", 3)])
def test_unnamed_photos_go_round_in_order(tmp_path, kind, count):
    azimuths = {f"IMG_{i}": i * 360 / count for i in range(count)}
    model, product, _ = build(tmp_path, kind, azimuths)
    assert_angles(azimuths_of(product), azimuths.values(), 8)
    assert_alike(model, product, 20, **TOY if kind == "toy" else {})


@pytest.mark.parametrize("kind", ["box", "can", "cup"])
def test_one_photo_gives_its_own_side_and_no_mirrored_text(tmp_path, kind):
    model, product, _ = build(tmp_path, kind, {"front": 0})
    assert unphotographed(product)[:3] == ["right", "back", "left"]
    assert_alike(model, product, 0)
    assert (np.linalg.det(product.views.rotation) > 0).all()


def test_one_photo_of_a_box_from_its_corner_gives_its_depth(tmp_path):
    model, product, _ = build(tmp_path, "box", {"shop": 32}, elevation=18)
    np.testing.assert_allclose(product.extent / product.extent[1], model.extent, atol=0.15)


@pytest.mark.parametrize(
    ("names", "degrees"),
    [
        (["Back.PNG", "FRONT.jpg", "left.png", "canRight.jpeg"], [180, 0, 270, 90]),
        (["tank_top_back.jpg", "tank_top_front.jpg"], [180, 0]),
        (["bright.jpg", "leftover.jpg"], [0, 180]),
        (["front.jpg", "front-left.jpg"], [0, 315]),
        (["a.jpg", "b.jpg", "back.jpg", "c.jpg"], [0, 90, 180, 270]),
        (["back.jpg"], [0]),
        (["backview.jpg", "frontview.jpg", "leftview.jpg", "rightview.jpg"], [180, 0, 270, 90]),
        (["milkback.jpg", "milkfront.jpg", "milkleftside.jpg"], [180, 0, 270]),
        (["hinten.jpg", "links.jpg", "rechts.jpg", "vorne.jpg"], [180, 270, 90, 0]),
        (["Rückseite.jpg", "Seitenansicht.jpg", "Vorderseite.jpg"], [180, 90, 0]),
        (["arrière.jpg", "côté gauche.jpg", "vue de face.jpg"], [180, 270, 0]),
        (["derecha.jpg", "frente.jpg", "trasera.jpg"], [90, 0, 180]),
        (["牛奶背面.jpg", "牛奶左侧.jpg", "牛奶正面.jpg"], [180, 270, 0]),
        (["сзади.jpg", "спереди.jpg"], [180, 0]),
        (["front.jpg", "side.jpg"], [0, 90]),
        (["front.jpg", "right.jpg", "side.jpg"], [0, 90, 270]),
        (["main.jpg", "side.jpg"], [0, 90]),
        (["left.jpg", "main.jpg"], [270, 0]),
        (["flip-top-back.jpg", "flip-top-front.jpg", "flip-top-side.jpg"], [180, 0, 90]),
        ([f"right_guard_{number}.jpg" for number in range(1, 5)], [0, 90, 180, 270]),
        (["right_guard_back.jpg", "right_guard_front.jpg", "right_guard_right.jpg"], [180, 0, 90]),
        (["backpack.jpg", "backpack_back.jpg", "backpack_left.jpg"], [0, 180, 270]),
        (["front.jpg", "front-left.jpg", "front-right.jpg"], [0, 315, 45]),
        (["background.jpg", "feedback.jpg", "laptop.jpg"], [0, 120, 240]),
    ],
)
def test_names_tell_the_sides(names, degrees):
    azimuths, elevations = np.degrees(guess_angles(names)[0]).T
    assert_angles(azimuths, degrees, 1e-6)
    assert not elevations.any()
