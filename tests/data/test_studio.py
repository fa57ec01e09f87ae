from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from mvhoi.core.types import Label
from mvhoi.data.scenes import make_scene
from mvhoi.data.studio.mesh import Material, transform
from mvhoi.data.studio.people import make_person
from mvhoi.data.studio.products import HELD_OUT, KINDS, Model, load_scan, make_model, scans_in
from mvhoi.data.studio.solids import box
from mvhoi.data.studio.staging import arrange, free_hand, reach_for
from mvhoi.data.studio.stills import GREY, make_still
from mvhoi.vision.distance import distance
from mvhoi.vision.hand import LOWER, UPPER

SMALL = (120, 160)
HALF = np.array([0.03, 0.07, 0.02])
BLOCK = Model.of("block", [box(HALF, Material((1, 0, 1), gloss=0), bevel=1e-4)])


def block_distance(points):
    """The exact signed distance to BLOCK."""
    beyond = np.abs(points) - HALF
    return np.linalg.norm(beyond.clip(0), axis=-1) + beyond.max(-1).clip(None, 0)


def hand_vertices(person, bones, side):
    parts = [part for part in person.parts if part.instance == 1 + side and part.mesh.material.scatter]
    return np.concatenate([part.posed(bones).mesh.vertices for part in parts])


@pytest.fixture(scope="module")
def stills():
    return [make_still(seed, 192) for seed in range(16)]


@pytest.fixture(scope="module")
def turning():
    scene = make_scene(1, 40, SMALL, BLOCK, "can", 360, view="presenter", cut=False, gloves="")
    return replace(scene, shutter=0)


def test_a_seed_gives_one_still(stills):
    again = make_still(3, 192)
    assert np.array_equal(again.picture, stills[3].picture)
    assert np.array_equal(again.joints, stills[3].joints)
    assert not np.array_equal(stills[4].picture, stills[3].picture)


def test_stills_have_every_class_and_both_framings(stills):
    assert set(np.unique([still.classes for still in stills])) == set(Label)
    assert {still.cropped for still in stills} == {False, True}
    assert not all(still.valid.all() for still in stills)
    for still in stills:
        assert (still.picture[~still.valid] == GREY).all()
        assert np.array_equal(still.hand, np.isin(still.instances, (1, 2)))
        assert np.array_equal(still.classes == Label.HELD, still.product & still.holding.any())


def test_normals_are_those_of_the_depth(stills):
    for still in stills:
        down, right = np.gradient(still.points, axis=(0, 1))
        normals = np.cross(down, right)[still.valid]
        cosines = (normals * still.normals[still.valid]).sum(1) / np.linalg.norm(normals, axis=1)
        assert np.median(cosines) > 0.95


def test_joints_project_onto_their_hand(stills):
    nearer, visible = [], 0
    for still in stills:
        points, pixels = still.joints_3d.reshape(-1, 3), still.joints.reshape(-1, 2)
        inside = ((pixels > 0) & (pixels < 191)).all(1) & (points[:, 2] < -0.05)
        projected = still.centre + still.focal * points[:, :2] * (1, -1) / -points[:, 2:]
        np.testing.assert_allclose(projected[inside], pixels[inside], atol=0.01)
        x, y = pixels[inside].round().astype(int).T
        # Skin, or something in front of it, covers a joint: the view never passes through one.
        nearer += list(still.depth[y, x] < 0.005 - points[inside, 2])
        visible += still.joints_visible.sum()
    assert np.mean(nearer) > 0.97
    assert visible > 0.4 * len(nearer) > 100


def test_a_tone_changes_the_skin_that_the_labels_mark():
    seed = next(seed for seed in range(20) if make_still(seed, 192, gloves="").hand.mean() > 0.02)
    light, dark = (make_still(seed, 192, tone=tone, gloves="") for tone in (0, 9))
    assert np.array_equal(light.classes, dark.classes)
    darker = light.picture.mean(2) - dark.picture.mean(2)
    assert np.median(darker[light.hand]) > 50
    assert np.median(darker[light.classes == Label.BACKGROUND]) <= 0


def test_the_distance_field_matches_a_box():
    points = np.random.default_rng(0).uniform(-1, 1, (400, 3)) * (HALF + 0.018)
    points = points[np.abs(block_distance(points)) > 0.004]
    found = [distance(BLOCK.field, *point) for point in points]
    np.testing.assert_allclose(found, block_distance(points), atol=0.0015)


@pytest.mark.parametrize("seed", range(6))
def test_thumb_and_forefinger_touch_the_object_and_nothing_enters_it(seed):
    rng = np.random.default_rng(seed)
    person = make_person(rng, gloves="")
    body, layout = person.body, arrange(rng, person.body, BLOCK, "presenter")
    grasp = reach_for(rng, body, BLOCK, layout, layout.side)
    hands = [free_hand(rng, body, BLOCK, layout, side, raised=False) for side in range(2)]
    hands[layout.side] = grasp.pose.moved(layout.pose)
    bones = body.posed(layout.torso, hands, layout.flares)
    skin, joints = hand_vertices(person, bones, layout.side), body.hand_joints(bones)[layout.side]
    gaps = block_distance(transform(np.linalg.inv(layout.pose), skin))
    # Over 70 grasps the median depth was 2.1 mm and the worst 6.5 mm, where an edge falls between two spheres.
    assert gaps.min() > -0.005
    for tip in joints[[8] if grasp.style == "palm" else [4, 8]]:
        assert gaps[KDTree(skin).query_ball_point(tip, 0.018)].min() < 0.003
    assert ((grasp.pose.angles >= LOWER) & (grasp.pose.angles <= UPPER)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_a_centred_thing_of_a_size_to_hold(kind):
    for seed in range(5):
        model = make_model(np.random.default_rng(seed), kind)
        np.testing.assert_allclose(model.points.max(0), model.extent, atol=1e-6)
        assert 0.015 < model.extent.max() < 0.2


def test_scans_keep_their_size_and_the_test_ones_are_kept_apart(tmp_path):
    trimesh = pytest.importorskip("trimesh")
    scan = trimesh.creation.box(2 * HALF, trimesh.transformations.rotation_matrix(0.5, (0, 1, 0)))
    scan.visual = trimesh.visual.TextureVisuals(np.zeros((8, 2)), image=Image.new("RGB", (4, 4), "red"))
    for name in ("block", HELD_OUT[0]):
        scan.export(tmp_path / f"{name}.glb")
    assert [path.stem for held_out in (False, True) for path in scans_in(tmp_path, held_out)] == ["block", HELD_OUT[0]]
    np.testing.assert_allclose(np.sort(load_scan(tmp_path / "block.glb").extent), np.sort(HALF), atol=1e-4)


def test_a_clip_shows_the_product_where_its_pose_and_mask_say(turning):
    for frame in (0, 13, 26):
        shot = turning.shot(frame)
        np.testing.assert_allclose(shot.pose, turning.poses[frame])
        on_block = transform(np.linalg.inv(shot.pose), shot.points[shot.product])
        assert np.abs(block_distance(on_block)).max() < 0.002
        red, green, blue = shot.picture.astype(float).transpose(2, 0, 1)
        assert (np.minimum(red, blue) > 1.3 * green)[binary_erosion(shot.product)].mean() > 0.95
        assert 0 < shot.fingers.sum() < shot.hand.sum()
    assert turning.shot(0).product[turning.click()[::-1]]


def test_a_positive_turn_moves_the_front_to_the_right_and_all_the_way_round(turning):
    front = turning.rotation[:, :, 2]
    heading = np.degrees(np.unwrap(np.arctan2(front[:, 0], front[:, 2])))
    assert abs(heading[0]) < 30
    assert heading.max() - heading[0] == pytest.approx(360, abs=30)
    steps = Rotation.from_matrix(turning.rotation[1:] @ turning.rotation[:-1].mT).magnitude()
    assert np.degrees(steps).max() < 22


def test_fingers_stay_on_a_turning_product(turning):
    side = turning.performance.layout.side
    for frame in range(0, len(turning), 3):
        moment = turning.performance.at(frame)
        gaps = block_distance(transform(np.linalg.inv(moment.pose), hand_vertices(turning.person, moment.bones, side)))
        assert -0.006 < gaps.min() < 0.002


def test_the_true_swap_changes_the_product_and_leaves_the_room(turning):
    shot, swapped = turning.shot(5), turning.shot(5, swapped=True)
    assert swapped.kind == "can"
    np.testing.assert_allclose(swapped.pose[:3, :3], shot.pose[:3, :3])
    changed = np.abs(shot.picture.astype(int) - swapped.picture).max(2) > 12
    assert changed[shot.product].mean() > 0.7
    assert changed[shot.classes == Label.BACKGROUND].mean() < 0.05


def test_photos_show_four_different_sides_on_white(turning, tmp_path):
    photos = list(turning.photos().values())
    assert all((photo[[0, -1]] == 255).all() and (photo < 240).any(2).mean() > 0.2 for photo in photos)
    assert np.abs(photos[0].astype(int) - photos[2]).mean() > 2
    turning.write_photos(tmp_path)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["back", "front", "left", "right"]


def test_both_products_rest_on_the_table_until_they_are_picked_up():
    scene = make_scene(2, 30, SMALL, BLOCK, "jar", action="pick", view="side", cut=True)
    for performance in (scene.performance, scene.swap):
        moments = [performance.at(frame) for frame in (0, 15, 29)]
        heights = [transform(moment.pose, performance.model.points)[:, 1].min() for moment in moments]
        first, lifted, last = np.array(heights) - performance.layout.table
        assert max(abs(first), abs(last)) < 1e-4 < 0.03 < lifted
        assert [moment.holding.any() for moment in moments] == [False, True, False]
    (cut,) = scene.cuts
    before, after = (scene.camera(frame).focal / -scene.poses[frame, 2, 3] for frame in (cut - 1, cut))
    assert abs(np.log(after / before)) > 0.1


def test_path_tracing_draws_the_same_scene(turning):
    pytest.importorskip("mitsuba")
    fast, traced = turning.shot(5), turning.shot(5, samples=4)
    assert np.array_equal(fast.classes, traced.classes)
    assert not np.array_equal(fast.picture, traced.picture)
    assert np.corrcoef(fast.picture.ravel(), traced.picture.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("options", [{"size": (121, 160)}, {"view": "below"}, {"action": "throw"}, {"source": "piano"}])
def test_unknown_options_are_refused(options):
    with pytest.raises(ValueError, match="not "):
        make_scene(0, **options)
