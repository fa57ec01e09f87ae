"""`--passes`."""

import json
import struct
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from oracle import see_truly
from PIL import Image
from scipy.spatial.transform import Rotation

import mvhoi
from mvhoi.api.outputs import Outputs
from mvhoi.api.passes import LAYERS
from mvhoi.core.progress import Progress
from mvhoi.core.types import CLEAR, Poses
from mvhoi.data.scenes import make_scene
from mvhoi.media.clip import Clip
from mvhoi.media.frame import planes_of
from mvhoi.priors.protocol import Adjustments, SwapJob
from mvhoi.product import animation, export
from mvhoi.render.composite import Compositor
from mvhoi.render.retouch import Retouch
from mvhoi.scene.frame_mask import mask_in_frame

FRAME = 1  # Of four. Only this one and the next are swapped.


@pytest.fixture(scope="module")
def swap(job, tmp_path_factory):
    """Writes the outputs of a swap with grain, a shadow, glass, and fingers that close on a thinner product."""
    scene = make_scene(seed=707, frames=4, turn=10, size=(180, 240), source="box", target="can", cut=False, gloves="")
    scene.write_video(video := tmp_path_factory.mktemp("passes") / "video.mp4")
    with pytest.MonkeyPatch.context() as patching:
        see_truly(patching, scene)
        clip, track = Clip.open(video), mvhoi.analyse_clip(video, click=scene.click())
    look = replace(track.look, grain=track.look.grain + 0.02)
    track, photos = replace(track, seen=np.array([False, True, True, False]), look=look), job.product.photos.copy()
    upper = photos[:, : photos.shape[1] // 2, :, 3]
    upper.clip(0, round(255 * CLEAR) + 30, upper)
    swapping = SwapJob(clip, track, replace(job.product, photos=photos), Adjustments(scale=0.7), Progress(False))
    target = mvhoi.RigidPrior().poses(swapping)

    def rendered(index, target=target, shadow=2):
        retouch = Retouch.open(mvhoi.Edits(shadow=shadow), clip)
        return Compositor(track, swapping.product, target, retouch).render(clip.frame(index))

    patches = {index: rendered(index) for index in (FRAME, FRAME + 1)}
    assert abs(patches[FRAME].occluders.sum() - rendered(FRAME, replace(target, hands=None)).occluders.sum()) > 1
    shadowed, plain = (clip.frame(FRAME).signal(it) for it in (patches[FRAME], rendered(FRAME, shadow=0)))
    assert (plain - shadowed)[..., 1].sum() > 1

    def write(output, change=lambda patch: patch):
        outputs = Outputs(output, passes=output.parent / "passes")
        outputs.check([video])
        with ExitStack() as stack:
            outputs.write(stack, swapping, lambda frame: change(patches[frame.index]), target)
        return dict(zip(["result", *LAYERS, "scene"], outputs.files, strict=True))

    write.clip, write.track, write.target, write.patch = clip, track, target, patches[FRAME]
    with pytest.MonkeyPatch.context() as patching:
        patching.setattr(export, "SIDE", 64)
        yield write


def values(path, index=FRAME):
    return Clip.open(path).frame(index).signal()


def rebuilt(files):
    plate, product = values(files["plate"]), values(files["product"])
    return product[..., :3] * product[..., 3:] + plate[..., :3] * (1 - product[..., 3:])


RENDERERS = {
    "composite": lambda patch: patch,
    "repainting": lambda patch: replace(patch, after=1 - patch.after),
    "generating": lambda patch: replace(patch, after=patch.after**2, plate=None, occluders=None),
    "bare": lambda patch: replace(patch, product=None, plate=None, occluders=None),
}


@pytest.mark.parametrize(
    ("renderer", "suffix", "rounding"),
    [*((name, ".png", 1 / 255) for name in RENDERERS), ("composite", ".exr", 1e-3)],
)
def test_product_over_plate_is_the_result(swap, tmp_path, renderer, suffix, rounding):
    files = swap(tmp_path / f"out.####{suffix}", RENDERERS[renderer])
    assert np.abs(rebuilt(files) - values(files["result"])).max() <= rounding * 1.001


def test_the_layers_are_the_renderers_own_and_lie_over_the_source(swap, tmp_path):
    files, patch = swap(tmp_path / "out.mkv"), swap.patch
    source, result = swap.clip, Clip.open(files["result"])
    for name in LAYERS:
        layer = Clip.open(files[name])
        assert (layer.size, layer.seconds().tolist()) == (source.size, source.seconds().tolist())
    x, y = int(patch.box.x), int(patch.box.y)
    box = np.s_[y : y + int(patch.box.height), x : x + int(patch.box.width)]
    alpha = values(files["product"])[..., 3]
    assert ((alpha > 0.1) & (alpha < 0.6)).sum() > 0.2 * (alpha > 0.1).sum()
    assert np.abs(255 * alpha[box] - patch.product[..., 3]).max() < 1.1
    assert np.percentile(np.abs(values(files["plate"])[box] - patch.plate), 99.9) < 2 / 255
    # The video halves its chroma, and holds some colours that RGB does not.
    picture, frame = rebuilt(files), result.frame(FRAME)
    error = np.abs(frame.colour.to_samples(picture)[..., 0] - planes_of(frame.stored)[0])
    assert error[(np.abs(picture - 0.5) < 0.497).all(-1)].max() < 1.5

    old, holdout, edit = (values(files[name])[..., 0] for name in LAYERS[2:])
    assert ((old > 0.5) != mask_in_frame(swap.track, FRAME)).sum() < 5
    assert np.abs(holdout[box] - patch.occluders).max() < 0.005
    assert edit[(result.frame(FRAME).picture() != source.frame(FRAME).picture()).any(-1)].all()
    assert np.abs(values(files["plate"], 0) - source.frame(0).signal()).max() < 0.51 / 255
    assert not any(values(files[name], 0).any() for name in LAYERS[1:])


def test_the_passes_of_an_mp4_are_prores(swap, tmp_path):
    files = swap(tmp_path / "out.mp4")
    assert files["product"].name == "product.mov"
    assert np.abs(rebuilt(files) - values(files["result"])).mean() < 0.01


def test_a_failure_leaves_nothing(swap, tmp_path):
    with pytest.raises(ZeroDivisionError):
        swap(tmp_path / "out.#.png", lambda _: 1 / 0)
    assert [path.name for path in tmp_path.rglob("*")] == ["passes"]


def test_a_batch_writes_a_sequence_and_its_passes_and_knows_them_as_its_own(job, swap, tmp_path):
    def states():
        return [outcome.state for outcome in mvhoi.run_batch(tmp_path / "jobs.csv").values()]

    for frame in swap.clip.frames():
        Image.fromarray(frame.picture()).save(tmp_path / f"shot.{1001 + frame.index}.png")
    mvhoi.save(swap.track, tmp_path / "a.track")
    mvhoi.save(job.product, tmp_path / "a.product")
    (tmp_path / "jobs.csv").write_text("video,photos,track,output,passes\nshot.####.png,a.product,a.track,out,out/p")
    assert [states(), states()] == [["done"], ["skipped"]]
    assert [len(list(tmp_path.glob(f"out/{name}.100?.png"))) for name in ("shot", "p/plate")] == [4, 4]
    (retouched := tmp_path / "out/p/plate.1003.png").write_text("mine")
    assert (states(), retouched.read_text()) == (["failed"], "mine")
    assert not list(tmp_path.rglob(".mvhoi-*"))


@pytest.mark.parametrize(("output", "passes"), [("p/plate.mov", "p"), ("p/plate.###.exr", "p"), ("a.mkv", "a.mkv")])
def test_outputs_that_clash_are_refused(tmp_path, output, passes):
    with pytest.raises(mvhoi.InputError, match="clashes"):
        Outputs(tmp_path / output, passes=tmp_path / passes).check([])


def projected(data, key, points, size):
    """Points of the mesh at one key, by glTF's specification."""
    length = struct.unpack_from("<I", data, 12)[0]
    tree, buffer = json.loads(data[20 : 20 + length]), data[28 + length :]

    def read(number):
        view = tree["bufferViews"][tree["accessors"][number]["bufferView"]]
        flat = np.frombuffer(buffer, "<f4", view["byteLength"] // 4, view["byteOffset"])
        return flat.reshape(tree["accessors"][number]["count"], -1)

    (clip,) = tree["animations"]
    for channel in clip["channels"]:
        sampler = clip["samplers"][channel["sampler"]]
        row = max(np.searchsorted(read(sampler["input"])[:, 0], key + 1e-4) - 1, 0)
        tree["nodes"][channel["target"]["node"]][channel["target"]["path"]] = read(sampler["output"])[row].copy()
    chain = [tree["nodes"][tree["scenes"][0]["nodes"][0]]]
    while "mesh" not in chain[-1]:
        chain.append(tree["nodes"][chain[-1]["children"][0]])
    for node in reversed(chain):
        points = Rotation.from_quat(node["rotation"]).apply(points * node.get("scale", 1)) + node.get("translation", 0)
    lens = tree["cameras"][0]["perspective"]
    view = points[:, :2] / -points[:, 2:] / np.tan(lens["yfov"] / 2) / (lens["aspectRatio"], -1)
    return (view + 1) / 2 * size - 0.5


def test_the_scene_shows_the_mesh_where_it_was_drawn_and_only_then(job, swap, tmp_path):
    path, size, seconds = swap(tmp_path / "out.#.tif")["scene"], swap.track.size, swap.clip.seconds()
    mesh = trimesh.load(path, process=False).geometry.popitem()[1]
    metres = np.ptp(mesh.vertices[:, 1]) / np.ptp(job.product.vertices[:, 1])
    assert 0.05 < np.ptp(mesh.vertices[:, 1]) < 0.4
    for index in (FRAME, FRAME + 1):
        drawn = swap.target.poses[index].project(mesh.vertices / metres)[0, :, :2]
        np.testing.assert_allclose(projected(path.read_bytes(), seconds[index], mesh.vertices, size), drawn, atol=0.01)
    for index in (0, FRAME + 2):
        assert not np.ptp(projected(path.read_bytes(), seconds[index], mesh.vertices, size), axis=0).any()


def test_one_camera_serves_poses_in_the_corners_and_of_any_perspective(job, swap):
    rng, count, size = np.random.default_rng(0), 12, (1920, 1080)
    centres, scales = rng.random((count, 2)) * size, rng.uniform(50, 400, count)
    poses = Poses(Rotation.random(count, rng).as_matrix(), centres, scales, np.r_[0, rng.uniform(0, 0.3, count - 1)])
    data = animation.animated_glb(replace(job.product, metres=1), poses, np.ones(count, bool), np.arange(count), size)
    points = rng.uniform(-1, 1, (20, 3))
    for index in range(count):
        drawn = poses[index].project(points)[0, :, :2]
        np.testing.assert_allclose(projected(data, index, points, size), drawn, atol=0.01 if index else 0.5)
