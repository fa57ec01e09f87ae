"""`--edits`, `--track` and `--preview`."""

import json

import numpy as np
import pytest
from helpers import pictures, write_pictures
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

import mvhoi
from mvhoi import Edits, Keyframe
from mvhoi.api.previews import Previewer
from mvhoi.evaluate.metrics.swap import changed
from mvhoi.media.clip import Clip
from mvhoi.priors.protocol import Adjustments
from mvhoi.render.composite import Compositor
from mvhoi.vision.masks import grow

FRAME = 5


@pytest.fixture(scope="module")
def plain(job):
    return Previewer(Clip.open(job.video), job.track, job.product, Adjustments(), Edits())


@pytest.fixture(scope="module")
def shown(job, plain):
    """The product's opaque pixels in FRAME."""
    patch = Compositor(job.track, job.product, plain.target).render(Clip.open(job.video).frame(FRAME))
    alpha, x, y = np.zeros(job.track.size[::-1], bool), int(patch.box.x), int(patch.box.y)
    alpha[y : y + len(patch.product), x : x + patch.product.shape[1]] = patch.product[..., 3] > 250
    return alpha


def picture(plain, **edits):
    return plain.edited(Edits(**edits)).frames([FRAME])[0].astype(float)


@given(st.integers(0, 23), st.tuples(*[st.floats(-90, 90)] * 6), st.floats(0.5, 2))
def test_a_keyframe_does_in_its_frame_what_it_says(plain, frame, numbers, scale):
    key = Keyframe(frame, numbers[:2], numbers[2], numbers[3:], scale)
    edited, old = plain.edited(Edits((key,))), plain.target.poses[frame]
    new, turn = edited.target.poses[frame], Rotation.from_rotvec(key.rotation, degrees=True).as_matrix()
    np.testing.assert_allclose(new.centre - old.centre, [key.offset], atol=1e-3)
    np.testing.assert_allclose(new.rotation, turn @ old.rotation, atol=1e-4)
    np.testing.assert_allclose(new.scale, scale * old.scale)
    back = edited.keyframe_at(frame)
    np.testing.assert_allclose([*back.offset, back.nearer, *back.rotation, back.scale], [*numbers, scale], atol=0.01)


def test_keyframes_are_eased_between_and_held_beyond(plain):
    target = plain.edited(Edits((Keyframe(14, scale=2), Keyframe(4)))).target
    growth = np.log2(target.poses.scale / plain.target.poses.scale)
    np.testing.assert_allclose(growth[[0, 4, 9, 14, 23]], [0, 0, 0.5, 1, 1], atol=1e-9)
    assert np.diff(growth)[4] < np.diff(growth)[8] / 4


def test_a_correction_stays_fixed_to_the_product_as_it_turns(plain):
    poses = plain.edited(Edits((Keyframe(0, rotation=(20, 0, 10)),))).target.poses
    own = plain.target.poses.rotation.mT @ poses.rotation
    np.testing.assert_allclose(own[23], own[0], atol=1e-5)


def test_a_product_that_is_brought_nearer_comes_out_before_the_fingers(job, plain, shown):
    fingers = grow(job.scene.shot(FRAME).fingers, -2) & grow(shown, 10)
    behind, before = (picture(plain, keyframes=(Keyframe(FRAME, nearer=way, scale=2),)) for way in (-100, 100))
    assert changed(behind, before)[fingers].mean() > 0.8


def test_the_look_changes_the_product_alone(plain, shown):
    usual = picture(plain)
    darker, warm, grey = picture(plain, exposure=-2), picture(plain, warmth=1), picture(plain, saturation=0)
    assert 0.45 < darker[shown].mean() / usual[shown].mean() < 0.7
    assert (warm - usual)[shown].mean(0) @ (1, 0, -1) > 10
    assert (picture(plain, tint=1) - usual)[shown].mean(0) @ (1, -2, 1) > 10
    assert np.ptp(grey[grow(shown, -2)], axis=1).mean() < np.ptp(usual[shown], axis=1).mean() / 3
    assert not changed(darker, usual)[~grow(grow(shown, 25), -15)].any()
    assert (picture(plain, gloss=0) != picture(plain, gloss=3))[shown].any()
    assert picture(plain, shadow=0).mean() > usual.mean() > picture(plain, shadow=2).mean()


def test_the_users_matte_alone_says_what_is_in_front(job, plain, shown, tmp_path):
    matte = np.zeros(shown.shape, np.uint8)
    matte[: int(np.nonzero(shown)[0].mean())] = 255
    write_pictures(tmp_path / "matte.mkv", [np.dstack([matte * (index == FRAME)] * 3) for index in range(24)])
    different = changed(
        picture(plain, matte=tmp_path / "matte.mkv", keyframes=(Keyframe(0, scale=2),)), pictures(job.video)[FRAME]
    )
    assert not different[grow(matte > 0, -2)].any()
    assert different[job.scene.shot(FRAME).fingers & grow(shown, 5) & (matte == 0)].mean() > 0.8


@pytest.mark.parametrize("name", ["plate.png", "plate.mkv"])
def test_the_users_plate_shows_where_the_old_object_was(job, plain, tmp_path, name):
    green = np.full((*(2 * side for side in job.track.size[::-1]), 3), (0, 255, 0), np.uint8)
    Image.fromarray(green).save(tmp_path / "plate.png")
    write_pictures(tmp_path / "plate.mkv", [green * (index == FRAME) for index in range(24)])
    result = picture(plain, plate=tmp_path / name, keyframes=(Keyframe(0, offset=(900, 0)),))
    assert np.median(result[job.scene.shot(FRAME).product] @ (-1, 1, -1)) > 200
    assert np.array_equal(result[-3:], pictures(job.video)[FRAME][-3:])


def test_a_file_of_edits_and_a_saved_track_give_the_previewed_video(job, plain, tmp_path):
    edits = Edits((Keyframe(2, (5, -5), rotation=(0, 40, 0)),), exposure=0.5)
    (tmp_path / "edits.json").write_text(json.dumps(edits.as_json()), encoding="utf-8-sig")
    mvhoi.save(job.track, tmp_path / "clip.track")
    files = {"edits": tmp_path / "edits.json", "track": tmp_path / "clip.track"}
    report = mvhoi.swap(job.video, job.product, tmp_path / "out.mkv", **files)
    assert np.array_equal(pictures(tmp_path / "out.mkv")[FRAME], plain.edited(edits).frames([FRAME])[0])
    assert Edits.of(report.settings["edits"]) == edits


def test_a_preview_is_written_in_place_of_the_video(job, tmp_path):
    report = mvhoi.swap(job.video, job.product, tmp_path / "out.mp4", track=job.track, preview=tmp_path / "look.jpg")
    assert [path.name for path in tmp_path.iterdir()] == ["look.jpg"]
    before, after = np.split(np.asarray(Image.open(tmp_path / "look.jpg")), 2)
    assert 0.05 < changed(before, after).mean() < 0.5
    assert report.verdict in ("good", "check", "bad")
    with pytest.raises(mvhoi.InputError, match="exists"):
        mvhoi.swap(job.video, job.product, track=job.track, preview=tmp_path / "look.jpg")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"exposure": 1,}', "is not JSON at line 1"),
        ("[]", "must be an object"),
        ('{"exposur": 1}', "write exposure"),
        ('{"exposure": "1"}', "exposure must be a number from -4 to 4"),
        ('{"gloss": NaN}', "gloss must be a number"),
        ('{"version": 2}', "upgrade"),
        ('{"keyframes": {"frame": 1}}', "must be a list"),
        ('{"keyframes": [{"scale": 2}]}', "frame must be a whole number"),
        ('{"keyframes": [{"frame": 1, "rotation": 30}]}', "rotation must be 3 numbers"),
        ('{"keyframes": [{"frame": 1}, {"frame": 1}]}', "two keyframes at frame 1"),
        ('{"keyframes": [{"frame": 24}]}', "frames are 0 to 23"),
        ('{"matte": "none.png"}', "none.png does not exist"),
        ('{"plate": "wide.png"}', "is 40x10, which does not fit"),
    ],
)
def test_bad_edits_are_refused_by_their_cause_before_any_work(job, tmp_path, text, cause):
    (tmp_path / "edits.json").write_text(text)
    Image.new("RGB", (40, 10)).save(tmp_path / "wide.png")
    with pytest.raises(mvhoi.InputError, match=cause):
        mvhoi.swap(job.video, job.photos, tmp_path / "out.mp4", edits=tmp_path / "edits.json")
