"""One clock for all containers, and only what a player plays."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import copied, make_video, remuxed

from mvhoi.core.errors import InputError
from mvhoi.media.clip import Clip
from mvhoi.media.clock import Clock

SUFFIXES = [".mkv", ".mp4", ".mov"]
EVEN = np.arange(10) / 25


def shown_at(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def heard(path):
    """The times of the loud samples that a player plays, and how many seconds of sound the file stores."""
    with av.open(path) as container:
        packets = list(container.demux(audio=0))
        frames = [frame for packet in packets for frame in packet.decode()]
        stored = sum((packet.duration or 0) * packet.time_base for packet in packets if packet.size)
    times = np.concatenate([frame.time + np.arange(frame.samples) / frame.rate for frame in frames])
    levels = np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames]).astype(float))
    return times[levels > 0.3 * levels.max()], stored


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "start"), [("late.ts", 3600), ("late.mkv", 8000), ("late.mp4", 8000)])
def test_time_counts_from_the_start_of_the_file(tmp_path, name, start, suffix):
    source = remuxed(make_video(tmp_path / "a.mkv", sounds=[("aac", 0.1, 0.2)]), tmp_path / name, start)
    copy = copied(source, tmp_path / f"copy{suffix}")
    np.testing.assert_allclose(shown_at(copy), EVEN, atol=1e-3)
    np.testing.assert_allclose(heard(copy)[0][[0, -1]], heard(source)[0][[0, -1]] - shown_at(source)[0], atol=0.003)


def test_sound_that_starts_before_the_picture_is_kept(tmp_path):
    source = make_video(tmp_path / "a.mp4", stamps=range(10, 20), sounds=[("aac", 0, 0.8)])
    copy = copied(source, tmp_path / "copy.mp4")
    np.testing.assert_allclose([shown_at(copy)[0], heard(copy)[0][0]], [0.4, 0], atol=0.003)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
@pytest.mark.parametrize("starts", [(1, 1), (500, 1), (1, 500), (1, 1, 1)])
@pytest.mark.parametrize("codec", ["aac", "mp2"])
def test_joined_recordings_play_one_after_the_other(tmp_path, codec, starts, suffix):
    part = make_video(tmp_path / "part.mkv", sounds=[(codec, 0, 0.2)])
    source = tmp_path / "joined.ts"
    source.write_bytes(b"".join(remuxed(part, tmp_path / "part.ts", start).read_bytes() for start in starts))
    copy = copied(source, tmp_path / f"copy{suffix}")
    np.testing.assert_allclose(shown_at(copy), np.arange(10 * len(starts)) / 25, atol=1e-3)
    loud = heard(copy)[0]
    ends = loud[np.diff(loud, append=np.inf) > 0.1]
    np.testing.assert_allclose(ends, 0.2 + 0.4 * np.arange(len(starts)), atol=0.025)  # one packet of sound
    assert np.array_equal(Clip.open(source).frame(13).picture(), Clip.open(part).frame(3).picture())


def test_a_picture_that_is_held_over_sound_is_no_join():
    clock = Clock.of([(0, 1), (1, 1), (500, 1)], Fraction(1, 25), Fraction(25), np.arange(0, 20, 0.02).tolist(), True)
    assert clock.stamps == [0, 1, 500]


def test_b_frames_in_an_avi_are_evenly_spaced(tmp_path):
    source = make_video(tmp_path / "a.avi", options={"x264-params": "bframes=3:b-adapt=0:scenecut=0"})
    np.testing.assert_allclose(shown_at(copied(source, tmp_path / "copy.mp4")), EVEN)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mov", "pcm_s16le"), ("a.mp4", "libopus")])
def test_what_an_edit_list_cuts_off_is_neither_played_nor_stored(tmp_path, name, codec, suffix):
    whole = make_video(tmp_path / f"whole-{name}", frames=40, sounds=[(codec, 0, 1.6)])
    source = remuxed(whole, tmp_path / name, -0.6)
    content = bytearray(source.read_bytes())
    tick = struct.unpack_from(">I", content, content.rindex(b"mvhd") + 16)[0]
    for at in (content.index(b"elst", content.rindex(b"moov")), content.rindex(b"elst")):
        struct.pack_into(">I", content, at + 12, round(0.4 * tick))
    source.write_bytes(content)
    copy = copied(source, tmp_path / f"copy{suffix}")
    np.testing.assert_allclose(shown_at(copy), EVEN, atol=1e-3)
    loud, stored = heard(copy)
    # FFmpeg writes the last packet whole where it converts the sound, and for Opus in MP4.
    whole_packet = (codec, suffix) in [("pcm_s16le", ".mp4"), ("libopus", ".mov"), ("libopus", ".mp4")]
    np.testing.assert_allclose(loud[[0, -1]], [0, 0.4], atol=0.022 if whole_packet else 0.003)
    assert stored < 0.5


def test_chapters_move_with_the_clock(tmp_path):
    chapter = {"id": 1, "start": 8_000_200, "end": 8_000_400, "time_base": Fraction(1, 1000)}
    source = remuxed(
        make_video(tmp_path / "a.mp4"), tmp_path / "late.mkv", 8000, lambda output: output.set_chapters([chapter])
    )
    with av.open(copied(source, tmp_path / "copy.mkv")) as container:
        assert [each["start"] * each["time_base"] for each in container.chapters()] == [Fraction(1, 5)]


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_file_that_lacks_its_last_frames_is_refused(tmp_path, name):
    path = make_video(tmp_path / name, frames=30, codec="ffv1")
    with av.open(path) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    whole = path.read_bytes()
    path.write_bytes(whole[: sum(packets[-1]) + 8])  # Only its index is lost.
    assert len(Clip.open(path)) == 30
    path.write_bytes(whole[: packets[20][0] - 8])
    with pytest.raises(InputError, match="cut short"):
        Clip.open(path)


def test_a_file_that_ends_long_before_it_says_gets_a_note(tmp_path):
    path = make_video(tmp_path / "a.flv", stamps=range(0, 100, 10), options={"bf": "0"})
    assert Clip.open(path).notes == []
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux()][4]
    path.write_bytes(path.read_bytes()[:cut])
    assert "may be cut short" in Clip.open(path).notes[0]
