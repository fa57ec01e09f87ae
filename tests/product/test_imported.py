import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from trimesh.visual.material import PBRMaterial

import mvhoi
from mvhoi.core.progress import Progress
from mvhoi.core.types import Box
from mvhoi.media import meshes
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.product import imported
from mvhoi.product.turntable import framing
from mvhoi.vision.shader import Shader

RED, BLUE = (200, 30, 30), (20, 60, 220)


def labelled_box(repeats=1):
    """8 by 12 by 4 cm, red above and blue below."""
    box, picture = (
        trimesh.creation.box((0.08, 0.12, 0.04)),
        np.repeat(np.uint8([RED, BLUE]), 32, 0)[:, None].repeat(64, 1),
    )
    material = PBRMaterial(baseColorTexture=Image.fromarray(picture), roughnessFactor=0.25, metallicFactor=1)
    box.visual = trimesh.visual.TextureVisuals((box.vertices[:, :2] / (0.08, 0.12) + 0.5) * repeats, material)
    return box


def written(mesh, path):
    path.parent.mkdir(exist_ok=True)
    mesh.export(path)
    return path


def seen(product, azimuth=0):
    pose = framing(product.vertices, np.array([(azimuth, 0)]), 100)
    return 255 * Shader(product).draw(pose, Box(0, 0, 100, 100))


@pytest.mark.parametrize("name", ["box.glb", "box.gltf", "box.obj"])
def test_a_mesh_keeps_its_texture_and_its_size(tmp_path, name):
    product = mvhoi.build_product(written(labelled_box(), tmp_path / name))
    np.testing.assert_allclose(seen(product)[[25, 75], 50, :3], [RED, BLUE], atol=3)
    np.testing.assert_allclose(2 * product.extent * product.metres, (0.08, 0.12, 0.04), rtol=1e-3)
    assert product.measured
    np.testing.assert_allclose(product.cutouts[0].picture[200, 384], RED, atol=3)
    if name != "box.obj":
        np.testing.assert_allclose(product.finish.mean(0), (0.75, 1))


def test_each_piece_has_its_own_material_and_place_and_a_texture_repeats(tmp_path):
    scene, cap = trimesh.Scene(labelled_box(repeats=2)), trimesh.creation.box((0.04, 0.04, 0.04))
    cap.visual = trimesh.visual.TextureVisuals(material=PBRMaterial(baseColorFactor=(0, 55, 0, 255)))
    scene.add_geometry(cap, transform=trimesh.transformations.translation_matrix((0, 0.08, 0)))
    front = seen(mvhoi.build_product(written(scene, tmp_path / "both.glb")))
    np.testing.assert_allclose(front[[15, 36, 53, 70, 87], 50, :3], [(0, 128, 0), RED, BLUE, RED, BLUE], atol=4)


def test_a_bare_mesh_in_millimetres_and_inside_out_is_grey_and_of_a_usual_size(tmp_path):
    box, log = trimesh.creation.box((80, 120, 40)), Progress()
    box.invert()
    product = mvhoi.build_product(written(box, tmp_path / "bare.obj"), progress=log)
    np.testing.assert_allclose(seen(product)[50, 50], (204, 204, 204, 255), atol=1)
    assert not product.measured
    assert 0.05 < 2 * product.metres < 0.3
    assert "size is guessed" in log.notes[0]


def test_a_dense_mesh_is_thinned_and_looks_the_same(tmp_path, monkeypatch):
    ball = trimesh.creation.icosphere(5, 0.04)
    ball.visual.vertex_colors = np.where(ball.vertices[:, 1:2] > 0, (255, 0, 0, 255), (0, 0, 255, 255)).astype(np.uint8)
    whole = mvhoi.build_product(path := written(ball, tmp_path / "ball.glb"))
    monkeypatch.setattr(imported, "MOST_FACES", 1000)
    monkeypatch.setattr(imported, "CLUSTER", 0.1)
    thinned = mvhoi.build_product(path)
    assert len(thinned.faces) < len(whole.faces) / 3
    assert np.abs(seen(thinned) - seen(whole)).mean() < 4
    np.testing.assert_allclose(seen(thinned)[25, 50], (255, 0, 0, 255), atol=2)


def with_image(path, uri):
    header = json.loads(path.read_text())
    header["images"] = [{"uri": uri}]
    path.write_text(json.dumps(header))


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("gone.png", "is missing"),
        ("../private.png", "outside its folder"),
        ("link.png", "outside its folder"),
        ("ABSOLUTE", "outside its folder"),
    ],
)
def test_a_texture_that_is_not_in_the_meshs_folder_is_refused(tmp_path, uri, cause):
    path = written(labelled_box(), tmp_path / "mesh/box.gltf")
    Image.new("RGB", (8, 8)).save(tmp_path / "private.png")
    (path.parent / "link.png").symlink_to(tmp_path / "private.png")
    with_image(path, uri.replace("ABSOLUTE", str(tmp_path / "private.png")))
    with pytest.raises(mvhoi.InputError, match=cause):
        mvhoi.build_product(path)


@pytest.mark.parametrize("uri", ["my%20label.png", "C:\\art\\my label.png"])
def test_a_texture_beside_the_mesh_is_found_however_it_is_written(tmp_path, uri):
    with_image(path := written(labelled_box(), tmp_path / "box.gltf"), uri)
    Image.new("RGB", (8, 8), BLUE).save(tmp_path / "my label.png")
    np.testing.assert_allclose(seen(mvhoi.build_product(path))[25, 50, :3], BLUE, atol=2)
    assert tmp_path / "my label.png" in meshes.read_mesh(path)[1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.glb", "not a mesh at all, whatever its name says", "not a mesh"),
        ("a.obj", "v 0 0 0\nv 1 0 0\n", "no surface"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "no surface"),
        ("a.obj", "v 0 0 0\nv nan 0 0\nv 0 1 0\nf 1 2 3\n", "damaged"),
        ("a.obj", "mtllib gone.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "gone.mtl.*missing"),
        ("a.gltf", '{"extensionsRequired": ["KHR_draco_mesh_compression"]}', "compressed"),
    ],
)
def test_a_bad_mesh_is_refused_with_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(mvhoi.InputError, match=cause):
        mvhoi.build_product(tmp_path / name)


@pytest.mark.parametrize(("limit", "cause"), [("MAX_MESH_BYTES", "too large"), ("MAX_MESH_FACES", "too many")])
def test_a_huge_mesh_is_refused(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(meshes, limit, 10)
    with pytest.raises(mvhoi.InputError, match=cause):
        mvhoi.build_product(written(labelled_box(), tmp_path / "box.glb"))


def test_a_mesh_is_held_at_its_own_size_and_is_saved_whole(job, tmp_path):
    mvhoi.save(mvhoi.build_product(written(labelled_box(), tmp_path / "box.glb")), tmp_path / "box.product")
    product = mvhoi.load_product(tmp_path / "box.product")
    own, told = (rigid_poses(job.track, product, Adjustments(height=height)).poses for height in (None, 0.12))
    np.testing.assert_allclose(own.scale, told.scale, rtol=1e-3)
    np.testing.assert_allclose(seen(product)[25, 50, :3], RED, atol=3)


def test_an_exported_product_comes_back_as_it_was(job, tmp_path):
    mvhoi.export_product(job.product, tmp_path / "can.glb")
    again = mvhoi.build_product(tmp_path / "can.glb")
    assert again.extent[1] * again.metres == pytest.approx(job.product.extent[1] * job.product.metres, 1e-3)
    for azimuth in (0, 130):
        assert np.abs(seen(again, azimuth) - seen(job.product, azimuth)).mean() < 3
