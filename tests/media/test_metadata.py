"""What travels from a clip to its outputs, and what never does."""

import os
from fractions import Fraction

import av
import pytest
from helpers import copied, make_video, remuxed

from mvhoi.media.clip import Clip
from mvhoi.media.layer import layer_container, layer_writer
from mvhoi.media.metadata import HdrLevels

PRIVATE = {
    "location": "+48.8577+002.2950/",
    "com.apple.quicktime.location.ISO6709": "+48.8577+002.2950+035.000/",
    "comment": "GPS (48.8577, 2.2950, 12)",
    "camera_serial": "C3441",
    "a_key_of_tomorrow": "C3441",
}
LEVELS = HdrLevels("G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1)", "1000,400")


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".mov"])
def test_only_descriptive_tags_travel(tmp_path, suffix):
    def add_tags(output):
        for holder in (output, *output.streams):
            holder.metadata.update(PRIVATE | {"title": os.fsdecode(b"Caf\xe9"), "language": "ita"})
        chapter = {"id": 1, "start": 0, "end": 5, "time_base": Fraction(1, 25), "metadata": PRIVATE | {"title": "One"}}
        output.set_chapters([chapter])

    source = remuxed(make_video(tmp_path / "a.mp4", sounds=[("aac", 0, 0.4)]), tmp_path / "a.mkv", 0, add_tags)
    copy = copied(source, tmp_path / f"copy{suffix}")
    for secret in (b"48.8577", b"C3441"):
        assert secret in source.read_bytes()
        assert secret not in copy.read_bytes()
    assert b"loci" not in copy.read_bytes()  # MP4 stores a location as numbers.
    with av.open(copy) as container:
        assert container.metadata["title"] == "Caf\N{REPLACEMENT CHARACTER}"
        assert container.streams.audio[0].language == "ita"
        assert container.chapters()[0]["metadata"] == {"title": "One"}


def test_subtitles_travel_but_not_a_drones_position(tmp_path):
    cues = ["Hello", "[iso: 100] [latitude: 48.8577] [longitude: 2.2950]", "My GPS is new"]
    script = tmp_path / "a.srt"
    script.write_text("".join(f"{i + 1}\n00:00:00,{i}00 --> 00:00:00,{i}90\n{cue}\n\n" for i, cue in enumerate(cues)))
    source = remuxed([make_video(tmp_path / "a.mp4"), script], tmp_path / "a.mkv", 100)
    with av.open(copied(source, tmp_path / "copy.mkv")) as container:
        kept = [(packet.pts, bytes(packet).decode()) for packet in container.demux(subtitles=0) if packet.size]
    assert kept == [(0, cues[0]), (200, cues[2])]


@pytest.mark.parametrize("suffix", [".mkv", ".mov"])
def test_the_timecode_is_on_the_video_and_on_the_layer(tmp_path, suffix):
    def add_timecode(output):
        output.metadata["timecode"] = "01:02:03:04"

    source = remuxed(make_video(tmp_path / "a.mp4"), tmp_path / "a.mov", 0, add_timecode)
    layer = tmp_path / f"layer{suffix}"
    with layer_writer(Clip.open(source), layer, layer_container(layer)) as write:
        write(None)
    for path in (layer, copied(source, tmp_path / f"copy{suffix}")):
        assert Clip.open(path).metadata.timecode == "01:02:03:04"


@pytest.mark.parametrize(("suffix", "frames"), [(".mp4", 1), (".mp4", 2), (".mov", 10), (".mkv", 2)])
def test_ten_bits_are_hevc_and_hdr_keeps_its_levels(tmp_path, suffix, frames):
    settings = f"mastering-display={LEVELS.mastering_display}:cll={LEVELS.content_light}"
    source = make_video(tmp_path / "a.mp4", frames, form="yuv420p10le", options={"x264-params": settings})
    copy = copied(source, tmp_path / f"copy{suffix}")
    assert (Clip.open(copy).metadata.levels, Clip.open(copy).seconds()[-1]) == (LEVELS, (frames - 1) / 25)
    if suffix != ".mkv":
        with av.open(copy) as container:
            codec = container.streams.video[0].codec_context
            assert (codec.name, codec.profile, codec.codec_tag) == ("hevc", "Main 10", "hvc1")


@pytest.mark.parametrize("name", [b"caf\xe9.mp4", b"http:a%03d.mp4", b"%d.png"])
def test_a_files_name_is_taken_literally(tmp_path, name):
    source = make_video(tmp_path / "a.mp4", frames=1) if b"mp4" in name else None
    source = source or make_video(tmp_path / "a.png", frames=1, codec="png", form="rgb24")
    source = source.rename(tmp_path / os.fsdecode(name))
    assert len(Clip.open(copied(source, source.with_suffix(".mkv")))) == 1
