"""Footage as editors cut it, and the files that they need back."""

from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from helpers import pictures, write_pictures
from PIL import Image
from sketches import make_sketch

import mvhoi
from mvhoi.evaluate.metrics.swap import changed
from mvhoi.media.clip import Clip
from mvhoi.vision.image import LUMA
from mvhoi.vision.masks import bounds, grow


def swapped(job, frames, tmp_path, click):
    video = write_pictures(tmp_path / "video.mp4", frames)
    mvhoi.swap(video, job.product, tmp_path / "out.mkv", click=click)
    return np.array(pictures(video)), np.array(pictures(tmp_path / "out.mkv"))


def test_a_caption_and_a_sticker_stay_on_top_and_a_second_copy_is_left_alone(job, tmp_path):
    scene = make_sketch(20, frames=16, size=(384, 512), source="box", turn=20)
    scene = replace(scene, position=scene.position[0] + np.outer(np.arange(16), (0.035, 0.02, 0)))
    shots, overlay = [scene.shot(index) for index in range(16)], np.zeros((512, 384, 4), np.uint8)
    centre, size = bounds(shots[8].product)
    x, y = centre.astype(int)
    for shift in ((-2, 0), (2, 0), (0, -2), (0, 2), (0, 0)):
        colour = (0, 0, 0, 255) if any(shift) else (255, 230, 0, 255)
        cv2.putText(overlay, "ON SALE NOW", np.add((x - 95, y - 22), shift), cv2.FONT_HERSHEY_SIMPLEX, 0.9, colour, 2)
    cv2.circle(overlay, (x, y + 22), 15, (255, 0, 255, 255), -1)
    laid, copy = overlay[..., 3] == 255, np.roll(shots[0].product, (-170, -110), (0, 1))
    other = np.roll(shots[0].picture, (-170, -110), (0, 1))
    frames = [np.where(laid[..., None], overlay[..., :3], np.where(copy[..., None], other, it.picture)) for it in shots]
    before, after = swapped(job, frames, tmp_path, (x - int(size[0] / 2) + 8, y))
    differs = changed(before, after)
    assert differs[:, overlay[..., 0] == 255].mean() < 0.08  # The box is black, so the letters' border is in doubt.
    assert not differs[:, copy].any()
    assert np.mean([one[shot.product & ~grow(laid, 3)].mean() for one, shot in zip(differs, shots, strict=True)]) > 0.85


def test_only_the_time_range_is_tracked_and_swapped(job, tmp_path):
    report = mvhoi.swap(job.video, job.product, tmp_path / "out.mkv", click=job.scene.click(5), start=0.2, end=0.32)
    pairs = zip(pictures(job.video), pictures(tmp_path / "out.mkv"), strict=True)
    assert [index for index, pair in enumerate(pairs) if not np.array_equal(*pair)] == [5, 6, 7]
    assert report.swapped == [(5, 7)]
    assert "lost" not in [problem.kind for problem in report.problems]


def test_prores_and_the_layer_hold_the_same_product_and_mp4_is_visually_lossless(job, tmp_path):
    for name, options in (("a.mkv", {}), ("b.mp4", {}), ("c.mov", {"prores": True, "layer": tmp_path / "layer.mov"})):
        mvhoi.swap(job.video, job.product, tmp_path / name, track=job.track, end=0.2, **options)
    exact = np.array(pictures(tmp_path / "a.mkv"), float)
    for name in ("b.mp4", "c.mov"):
        assert 10 * np.log10(255**2 / np.square(pictures(tmp_path / name) - exact).mean()) > 42
    with av.open(tmp_path / "c.mov") as video, av.open(tmp_path / "layer.mov") as layer:
        assert video.streams.video[0].cctx.name == layer.streams.video[0].cctx.name == "prores"
        alphas = [frame.to_ndarray(format="rgba")[..., 3] for frame in layer.decode(video=0)]
    assert np.array_equal(Clip.open(tmp_path / "layer.mov").seconds(), Clip.open(job.video).seconds())
    assert [bool(alpha.any()) for alpha in alphas] == [True] * 5 + [False] * 19
    brighter = (pictures(tmp_path / "layer.mov")[2] - exact[2]) @ LUMA  # Only the layer has colour at full size.
    assert np.abs(brighter)[alphas[2] == 255].mean() < 4
    assert alphas[2][grow(job.scene.shot(2).fingers, -2) & grow(grow(job.scene.shot(2).product, 9), -12)].mean() < 25


def test_a_folder_of_frames_is_a_video_in_the_order_of_their_numbers(job, tmp_path):
    (tmp_path / "frames").mkdir()
    for number, picture in enumerate(pictures(job.video), 1):
        Image.fromarray(picture).save(tmp_path / f"frames/{number}.png")
    assert np.array_equal(pictures(tmp_path / "frames"), pictures(job.video))
    report = mvhoi.swap(tmp_path / "frames", job.product, tmp_path / "out.mp4", track=job.track, end=0.1)
    assert "25 frames a second" in report.notes[0]
    Image.new("RGB", (8, 8)).save(tmp_path / "frames/25.png")
    with pytest.raises(mvhoi.InputError, match=r"25\.png is 8x8"):
        Clip.open(tmp_path / "frames")


def test_a_preview_is_the_swaps_own_frames(job, tmp_path):
    mvhoi.swap(job.video, job.product, tmp_path / "out.mkv", track=job.track, turn=30)
    previews = mvhoi.preview(job.video, job.product, job.track, [3, 20], turn=30)
    assert np.array_equal(previews, np.array(pictures(tmp_path / "out.mkv"))[[3, 20]])
