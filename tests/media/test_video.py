import ctypes
import platform
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import PATCHES, card, make_video, write_pictures

from mvhoi.core.errors import InputError
from mvhoi.core.types import Box, Patch
from mvhoi.media import clip as clips
from mvhoi.media.clip import Clip
from mvhoi.media.colour import BT2020, HLG, PQ, Colour
from mvhoi.media.writer import container_for, write_edited
from mvhoi.vision.image import resize

FORMS = {
    "plain.mp4": {},
    "bt601.mp4": {"matrix": 6},
    "full_range.mp4": {"full_range": True},
    "ten_bit.mp4": {"form": "yuv420p10le"},
    "prores.mov": {"codec": "prores_ks", "form": "yuv422p10le"},
    "odd.mp4": {"size": (95, 63), "form": "yuv444p"},
    "odd_420.webm": {"size": (95, 63), "codec": "libvpx-vp9"},
    "turned_90.mp4": {"turn": 90},
    "turned_180.mp4": {"turn": 180},
    "turned_270.mov": {"turn": 270, "codec": "prores_ks", "form": "yuv422p10le"},
    "uneven.mp4": {"stamps": [0, 40, 80, 145, 185, 225, 290, 360, 400, 465], "time_base": Fraction(1, 1000)},
    "ntsc.mp4": {"time_base": Fraction(1001, 30000)},
    "wide_pixels.mp4": {"aspect": Fraction(4, 3)},
    "rgb.mov": {"codec": "qtrle", "form": "rgb24"},
    "one_frame.mp4": {"frames": 1},
    "-100%_été: %03d.mp4": {},
}
PAINT, PLACE = np.float32([0.9, 0.6, 0.1]), Box(9, 11, 21, 15)


def painted(clip):
    for frame in clip.frames():
        before = frame.read(PLACE, (21, 15))
        yield frame.edited(Patch(PLACE, before, np.ones_like(before) * PAINT, np.ones_like(before[..., 0])))


def copy_of(clip, path):
    assert write_edited(clip, painted(clip), path, container_for(path)) == []
    return Clip.open(path)


def tags(clip):
    stored = clip.frame(0).stored
    return stored.colorspace, stored.color_primaries, stored.color_trc, clip.frame(0).colour.full_range


@pytest.mark.parametrize("name", FORMS)
def test_every_form_shows_the_same_upright_colours(tmp_path, name):
    clip = Clip.open(make_video(tmp_path / name, **FORMS[name]))
    width, height = FORMS[name].get("size", (96, 64))
    assert clip.size == (width * FORMS[name].get("aspect", 1), height)
    assert len(clip) == FORMS[name].get("frames", 10)
    picture = clip.frame(0).picture()
    middles = picture[np.ix_([16, 48], [clip.size[0] // 4, clip.size[0] * 3 // 4])]
    np.testing.assert_allclose(middles, PATCHES, atol=4)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
@pytest.mark.parametrize("name", FORMS)
def test_a_copy_keeps_size_times_and_tags_and_takes_the_edit(tmp_path, name, suffix):
    clip = Clip.open(make_video(tmp_path / name, **FORMS[name]))
    copy = copy_of(clip, tmp_path / f"copy{suffix}")
    assert copy.size == clip.size
    times = [[float(stamp * each.time_base) for stamp in each.stamps] for each in (clip, copy)]
    np.testing.assert_allclose(*times, atol=0.00051 if suffix == ".mkv" else 0)  # Matroska counts milliseconds.
    if name != "rgb.mov":
        assert tags(copy) == tags(clip)
    for before, after in zip(clip.frames(), copy.frames(), strict=True):
        np.testing.assert_allclose(after.read(Box(16, 16, 6, 5), 1)[0, 0], PAINT, atol=0.025)
        if suffix == ".mkv":
            patch = Patch(PLACE, np.zeros((15, 21, 3)), np.ones((15, 21, 3)), np.ones((15, 21)))
            outside = ~before.reach_of(patch)
            assert np.array_equal(before.picture()[outside], after.picture()[outside])


def test_no_ghost_of_fine_colour_stays_under_a_patch(tmp_path):
    print_ = np.random.default_rng(0).integers(0, 2, (16, 24, 3)).repeat(4, 0).repeat(4, 1).astype(np.uint8) * 255
    (frame,) = Clip.open(write_pictures(tmp_path / "print.mp4", [print_])).frames()
    before = frame.read(PLACE, (21, 15))
    frame.edited(Patch(PLACE, before, np.full_like(before, 0.5), np.ones_like(before[..., 0])))
    np.testing.assert_allclose(frame.read(PLACE, (21, 15))[3:-3, 3:-3], 0.5, atol=0.01)


def sound_of(path):
    """For each track: its loudest pitch, and when its tone starts and ends."""
    with av.open(str(path)) as container:
        count = len(container.streams.audio)
    tracks = []
    for number in range(count):
        with av.open(str(path)) as container:
            frames = list(container.decode(audio=number))
        samples = np.concatenate([frame.to_ndarray()[0] for frame in frames]).astype(float)
        loud = np.flatnonzero(np.abs(samples) > 0.3 * np.abs(samples).max())
        pitch = np.abs(np.fft.rfft(samples)).argmax() * frames[0].rate / len(samples)
        tracks.append((pitch / 1000, *(frames[0].time + loud[[0, -1]] / frames[0].rate)))
    return tracks


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".mov"])
@pytest.mark.parametrize(
    ("name", "sounds"),
    [
        ("two.mp4", [("aac", 0, 0.4), ("aac", 0, 0.4)]),
        ("late.mp4", [("aac", 0.2, 0.2)]),
        ("long.mp4", [("aac", 0, 3)]),
        ("pcm.mov", [("pcm_s16le", 0, 0.4)]),
        ("opus.mkv", [("libopus", 0, 0.4)]),
        ("mp3.mp4", [("libmp3lame", 0, 0.4)]),
    ],
)
def test_all_sound_is_kept_in_step(tmp_path, name, sounds, suffix):
    clip = Clip.open(make_video(tmp_path / name, sounds=sounds))
    copy = copy_of(clip, tmp_path / f"copy{suffix}")
    assert copy.stamps[0] * copy.time_base == clip.stamps[0] * clip.time_base
    assert len(copy) == len(clip)
    assert len(sound_of(copy.path)) == len(sounds)
    np.testing.assert_allclose(sound_of(copy.path), sound_of(clip.path), atol=0.005)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
def test_frames_come_from_any_start_and_backwards(tmp_path, monkeypatch, name):
    monkeypatch.setattr(clips, "REVERSE_PIXELS", 96 * 64 * 7)
    clip = Clip.open(make_video(tmp_path / name, frames=30, options={"g": "8", "bf": "3", "crf": "8"}))

    def bars(frames):
        return [(frame.index, (frame.picture()[1, :, 1] > 127).sum() // 2 - 1) for frame in frames]

    assert bars(clip.frames(13)) == [(index, index) for index in range(13, 30)]
    assert bars(clip.frames_backwards(21)) == [(index, index) for index in range(21, -1, -1)]


@pytest.mark.parametrize(("transfer", "paper_white"), [(HLG, 0.75), (PQ, 0.58)])
def test_a_product_is_drawn_at_paper_white_in_hdr(transfer, paper_white):
    colour = Colour(rgb=False, bits=10, matrix=9, full_range=False, transfer=transfer, primaries=BT2020)
    white = colour.to_samples(np.ones((1, 1, 3), np.float32))[0, 0]
    assert (white[0] - 64) / 876 == pytest.approx(paper_white, abs=0.04)
    picture = card(0) / np.float32(280)
    np.testing.assert_allclose(colour.to_picture(colour.to_samples(picture))[8:], picture[8:], atol=0.01)


def test_a_file_that_is_no_whole_video_is_refused_with_the_cause(tmp_path):
    whole = make_video(tmp_path / "whole.mp4", frames=30).read_bytes()
    streamed = tmp_path / "streamed.mp4"
    copy_of(Clip.open(tmp_path / "whole.mp4"), streamed)  # This has its index first.
    with av.open(str(tmp_path / "sound.mp4"), "w") as output:
        track = output.add_stream("aac", 48000)
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 4800), np.int16), "s16", "mono")
        sound.rate = 48000
        output.mux([*track.encode(sound), *track.encode()])
    cases = [
        (b"", "is empty"),
        (b"A note, not a video.", "is not a video"),
        (whole[: len(whole) // 2], "cut short"),
        (streamed.read_bytes()[:-400], "cut short"),
        ((tmp_path / "sound.mp4").read_bytes(), "has sound but no picture"),
    ]
    for content, cause in cases:
        (tmp_path / "bad.mp4").write_bytes(content)
        with pytest.raises(InputError, match=cause):
            Clip.open(tmp_path / "bad.mp4")


def test_a_video_past_the_limit_of_length_is_refused(tmp_path):
    with pytest.raises(InputError, match="too long"):
        Clip.open(make_video(tmp_path / "long.mkv", frames=2, stamps=[0, 25 * 3 * 3600]))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's switch that fills fresh memory")
def test_the_same_frames_give_the_same_file_whatever_was_in_memory(tmp_path):
    noise, files, perturb = np.random.default_rng(0).integers(0, 255, (270, 160, 3), np.uint8), set(), -6
    frames = [np.roll(resize(noise, (608, 1080)), (3 * index, index), (0, 1)) for index in range(16)]
    for filling in (1, 0x40, 0x80, 0xC0, 0):
        ctypes.CDLL(None).mallopt(perturb, filling)
        files.add(write_pictures(tmp_path / "video.mp4", frames).read_bytes())
    assert len(files) == 1
