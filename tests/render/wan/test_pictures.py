import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mvhoi.data.products import make_model, on_background, photograph
from mvhoi.render.wan.blending import colour_matched, with_detail
from mvhoi.render.wan.conditions import hoi_masks, masked_stream
from mvhoi.render.wan.windows import steady_windows
from mvhoi.vision.image import blur, to_float
from mvhoi.vision.masks import solidity


def label(azimuth=0, seed=0):
    return to_float(on_background(photograph(make_model(np.random.default_rng(seed), "box"), azimuth, size=160)))


@given(st.integers(0, 999), st.integers(1, 120))
def test_windows_hold_the_object_and_do_not_follow_its_jitter(seed, frames):
    rng = np.random.default_rng(seed)
    centres = 500 + 200 * np.sin(np.arange(frames)[:, None] / 25 + rng.random(2) * 6) + rng.normal(0, 6, (frames, 2))
    corners = centres[:, None] + np.outer((-1, 1), rng.uniform(30, 150, 2))
    windows = np.array([(it.x, it.y, it.width) for it in steady_windows(corners, (1000, 1000))])
    assert (windows[:, :2] <= corners[:, 0]).all()
    assert (windows[:, :2] + windows[:, 2:] >= corners[:, 1]).all()
    assert 0 <= windows[:, :2].min() <= (windows[:, :2] + windows[:, 2:]).max() <= 1000 + 1e-6
    assert np.abs(np.diff(windows, 2, axis=0)).mean() < 1 if frames > 20 else len(windows) == frames


def test_the_hoi_mask_hides_the_outline_and_holds_the_frames_beside_it():
    objects = np.zeros((7, 64, 64), bool)
    objects[:, 10:50, 20:24] = objects[:, 46:50, 20:44] = objects[0, 12:16, 50:54] = True
    masks = hoi_masks(objects)
    assert masks[objects].all()
    assert solidity(masks[6]) > 0.95
    assert masks[:, 14, 52].tolist() == [True] * 3 + [False] * 4


def test_the_stream_is_grey_where_masked_but_for_the_anchor():
    pictures, masks = np.full((1, 1, 3, 3), 7, np.uint8), np.array([[[False, True, True]]])
    anchors = np.uint8([[[(200, 0, 0, 255), (200, 0, 0, 255), (255, 255, 255, 0)]]])
    assert masked_stream(pictures, masks, anchors).tolist() == [[[[7, 7, 7], [200, 0, 0], [128, 128, 128]]]]


def test_a_drift_of_colour_is_undone_inside_the_mask_and_leaves_no_seam():
    truth, masks = 0.2 + 0.6 * np.stack([label(), label(20)]), np.zeros((2, 160, 160), bool)
    masks[:, 55:105, 55:105] = True
    drifted = truth * np.float32([0.85, 1, 1.1]) + np.linspace(0, 0.04, 160, dtype=np.float32)[:, None]
    source = np.rint(np.where(masks[..., None], 0, truth) * 255).astype(np.uint8)
    off = np.abs(to_float(colour_matched(drifted, source, masks)) - truth)
    assert off[masks].mean() < 0.01
    assert off[:, 55:105, [55, 104]].max() < 0.012


def test_detail_comes_back_where_the_pose_agrees_and_nowhere_else():
    sharp = label()
    wanted = np.roll(sharp, 2, 1) * 0.93
    garbled = blur(wanted, 1.6)
    assert np.abs(with_detail(garbled, sharp, 3) - wanted).mean() < 0.6 * np.abs(garbled - wanted).mean()
    plain = np.full_like(sharp, 0.02)
    assert np.abs(with_detail(plain, sharp, 3) - plain).mean() < 0.004
