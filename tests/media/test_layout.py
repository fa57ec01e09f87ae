"""Frames as a player shows them: progressive, cropped and with their transparency."""

import struct
import tempfile

import av
import numpy as np
import pytest
from helpers import card, copied, make_video, pictures
from PIL import Image

from mvhoi.core.types import Box, Patch
from mvhoi.media.clip import Clip
from mvhoi.media.frame import planes_of
from mvhoi.media.writer import write_edited


def test_an_interlaced_video_shows_no_combing_from_any_start(tmp_path):
    with av.open(tmp_path / "a.mov", "w") as output:
        stream = output.add_stream("libx264", 25, {"crf": "5", "g": "3", "x264-params": "tff=1"}, width=96, height=64)
        for index in range(6):
            woven = np.zeros((64, 96), np.uint8)
            for field in (0, 1):
                woven[field::2, 12 * index + 6 * field :][:, :16] = 255
            output.mux(stream.encode(av.VideoFrame.from_ndarray(woven, "gray")))
        output.mux(stream.encode())
    clip, shown = Clip.open(tmp_path / "a.mov"), np.array(pictures(copied(tmp_path / "a.mov", tmp_path / "b.mkv")), int)
    assert len(shown) == 6
    assert np.abs(np.diff(shown[:, 4:-4], axis=1)).max() < 60  # 255 where fields are woven
    assert np.array_equal(clip.frame(3).picture(), shown[3])
    assert "interlaced" in clip.notes[0]
    assert Clip.open(tmp_path / "b.mkv").notes == []


@pytest.mark.parametrize("turn", [0, 90])
def test_the_clean_aperture_is_what_shows(tmp_path, turn):
    path = make_video(tmp_path / "a.mov", size=(96, 96), turn=turn)
    whole, content = pictures(path)[0], bytearray(path.read_bytes())
    clap = struct.pack(">I4s8i", 40, b"clap", 80, 1, 60, 1, 4, 1, -6, 1)  # 80x60, off centre by 4,-6
    at = content.rindex(b"moov")
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = content.index(parent, at)
        struct.pack_into(">I", content, at - 4, struct.unpack_from(">I", content, at - 4)[0] + len(clap))
    at = content.index(b"avcC", at) - 4
    path.write_bytes(content[:at] + clap + content[at:])
    expected = np.rot90(np.rot90(whole, -turn // 90)[12:72, 12:92], turn // 90)
    inner = np.s_[2:-2, 2:-2]  # At the edge, chroma is interpolated from fewer samples.
    assert np.array_equal(pictures(copied(path, tmp_path / "copy.mkv"))[0][inner], expected[inner])


def cutouts():
    alpha = np.zeros((64, 96), np.uint8)
    alpha[:, :48] = 255
    return [Image.fromarray(np.dstack([card(index), alpha])) for index in range(3)]


def folder_of(images, folder):
    folder.mkdir()
    for number, image in enumerate(images):
        image.save(folder / f"{number}.png")
    return folder


@pytest.mark.parametrize(("name", "container"), [("copy.mov", "mov"), ("copy.mkv", "matroska")])
def test_transparency_is_kept_and_the_product_is_opaque(tmp_path, name, container):
    clip = Clip.open(folder_of(cutouts(), tmp_path / "frames"))
    product, grey = np.zeros((20, 20, 4), np.uint8), np.full((20, 20, 3), 0.5, np.float32)
    product[5:15, 5:15] = 255
    patch = Patch(Box(60, 20, 20, 20), grey, grey, product[..., 3] / np.float32(255), product)
    write_edited(clip, (frame.edited(patch) for frame in clip.frames()), tmp_path / name, container, prores=True)
    expected = np.array(cutouts()[0])[..., 3] / 255
    expected[25:35, 65:75] = 1
    frame = Clip.open(tmp_path / name).frame(2)
    np.testing.assert_allclose(planes_of(frame.stored)[3] / (2**frame.colour.bits - 1), expected, atol=0.01)


def test_an_animated_webp_is_a_video(tmp_path):
    first, *others = (Image.fromarray(card(3 * index)) for index in range(4))
    first.save(tmp_path / "a.webp", append_images=others, save_all=True, duration=50, lossless=True)
    np.testing.assert_allclose(Clip.open(tmp_path / "a.webp").seconds(), [0, 0.05, 0.1, 0.15])
    assert np.array_equal(pictures(copied(tmp_path / "a.webp", tmp_path / "a.mkv"))[3], card(9))


def test_a_folder_of_frames_needs_no_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    folder = folder_of([Image.fromarray(card(index)) for index in range(3)], tmp_path / "frames")
    assert np.array_equal(pictures(copied(folder, tmp_path / "copy.mkv")), [card(index) for index in range(3)])
