"""Picture sequences, read and written."""

import io
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
from helpers import card, make_video
from PIL import Image, ImageCms, PngImagePlugin

from mvhoi.core.errors import InputError
from mvhoi.core.types import Box, Patch
from mvhoi.media import exr, marks
from mvhoi.media.clip import Clip
from mvhoi.media.colour import BT2020, PQ
from mvhoi.media.delivery import check_delivery, strays, whole_output
from mvhoi.media.frame import Frame
from mvhoi.media.patterns import files_at, output_for
from mvhoi.media.pixels import Pixels, pixel_writer
from mvhoi.media.writer import container_for, write_edited

PLACE, INSIDE = Box(20, 10, 30, 20), np.s_[15:25, 30:40]
ACES_CG = tuple(np.float32([0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767]).tolist())


def noise(depth, channels=3, seed=0, shape=(48, 64)):
    values = np.random.default_rng(seed).random((*shape, channels))
    if np.dtype(depth).kind == "u":
        return (values * np.iinfo(depth).max).astype(depth)
    values[0, :3, 0] = values[12, 22:25, 0] = values[20, 32:35, 0] = np.nan, np.inf, 900
    return (8 * values - 1).astype(depth)


def save(path, pixels, aspect=1, **attributes):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".exr":
        path.write_bytes(exr.encoded(pixels, {}, Fraction(aspect), attributes, b""))
    else:
        cv2.imwrite(str(path), pixels[..., [2, 1, 0, 3][: pixels.shape[2]]])


def load(path):
    """With other code than wrote it, where there is any."""
    if path.suffix == ".exr":
        return exr.read(path)
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def shot(folder, numbers, suffix=".png", depth=np.uint8, channels=3):
    for number in numbers:
        save(folder / f"shot.{number:04d}{suffix}", noise(depth, channels, number))
    return folder / f"shot.####{suffix}"


def painted(frame: Frame, colour=(0.8, 0.4, 0.2), covered=0):
    """INSIDE is replaced, within a larger box."""
    before, replaced = frame.read(PLACE, (30, 20)), np.zeros((20, 30), np.float32)
    replaced[5:15, 10:20] = 1
    after = np.where(replaced[..., None] > 0, np.float32(colour), before)
    return Patch(PLACE, before, after, replaced, np.dstack([replaced * covered] * 4).astype(np.uint8))


def marked(source, generative=False):
    clip = Clip.open(source)
    return replace(clip, metadata=clip.metadata.marked(generative))


def write(source, path, edit=lambda _: None, overwrite=False):
    clip = marked(source)
    pixels = Pixels.of(clip, path)
    with whole_output(path, overwrite) as partial, ExitStack() as stack:
        if path.suffix in (".mp4", ".mov", ".mkv"):
            write_edited(clip, (pixels.stored(it, edit(it)) for it in clip.frames()), partial, container_for(path))
        else:
            encode = stack.enter_context(pixel_writer(clip, pixels, partial))
            for frame in clip.frames():
                encode(frame.index, pixels.values(frame, edit(frame)))()
    return files_at(path)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    ("suffix", "depth"),
    [(".png", "u1"), (".png", "u2"), (".tif", "u2"), (".exr", "f2"), (".exr", "f4")],
)
def test_numbers_depth_and_untouched_pixels_are_kept(tmp_path, suffix, depth, channels):
    source = shot(tmp_path / "in", [1001, 1002], suffix, depth, channels)
    written = write(source, tmp_path / f"out/new_%05d{suffix}", painted)
    assert names(tmp_path / "out") == [f"new_01001{suffix}", f"new_01002{suffix}"]
    old, new = noise(depth, channels, 1002), load(written[1])
    shown = Clip.open(tmp_path / "out").frame(1).picture()[INSIDE]
    assert np.abs(shown - np.array([204, 102, 51])).max() <= 1
    new[INSIDE] = old[INSIDE]
    np.testing.assert_array_equal(new, old, strict=True)


def test_a_tiff_that_is_stored_by_channel_is_read(tmp_path):
    tifffile.imwrite(tmp_path / "a.1.tif", noise("u2").transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    assert np.array_equal(load(write(tmp_path, tmp_path / "out/a.#.png")[0]), noise("u2"))


def test_a_fill_in_a_burnt_out_window_is_as_bright_as_the_window_and_a_white_product_is_not(tmp_path):
    save(tmp_path / "a.1.exr", np.full((48, 64, 3), 6, np.float16))
    frame = Clip.open(tmp_path).frame(0)
    np.testing.assert_allclose(frame.signal(painted(frame, 1)), 6, rtol=1e-3)
    np.testing.assert_allclose(frame.signal(painted(frame, 1, covered=255))[INSIDE], 1, rtol=1e-3)


def test_an_exr_keeps_its_gamut_timing_and_shape_and_nothing_private(tmp_path):
    for number in (1, 2):
        timecode = OpenEXR.TimeCode()
        timecode.hours, timecode.frame, timecode.dropFrame = 10, number, True
        own = {"chromaticities": ACES_CG, "timeCode": timecode, "keyCode": OpenEXR.KeyCode(1, 2, 3, number, 5, 4, 64)}
        own |= {"framesPerSecond": Fraction(24000, 1001), "owner": "Studio", "expTime": 0.5, "imageCounter": number}
        private = {"nuke/input/filename": "/home/ann", "latitude": 1.0}
        save(tmp_path / f"in/a.{number}.exr", noise("f2"), 2, **own, **private)
    clip = Clip.open(tmp_path / "in")
    assert (clip.rate, clip.size, clip.notes) == (Fraction(24000, 1001), (128, 48), [])
    path = write(tmp_path / "in", tmp_path / "b.#.exr", lambda frame: painted(frame, (1, 0, 0), 255))[1]
    header = exr.Header.of(path)
    assert {name: header.attributes[name] for name in own} == own
    assert (header.pixel_aspect, header.attributes.keys() & private) == (2, set())
    # sRGB's red in ACEScg, by the published matrix.
    np.testing.assert_allclose(load(path)[18, 17], (0.6131, 0.0702, 0.0206), atol=1e-3)


def test_video_becomes_linear_and_comes_back(tmp_path):
    video = make_video(tmp_path / "a.mp4", frames=2)
    first = write(video, tmp_path / "exr/a.####.exr")[0]
    assert (first.name, load(first).dtype) == ("a.0000.exr", np.float16)
    original = Clip.open(video).frame(1).picture().astype(int)
    for path in (write(tmp_path / "exr", tmp_path / "b.mkv")[0], tmp_path / "exr"):
        assert np.abs(Clip.open(path).frame(1).picture() - original).max() <= 2


def test_hdr_has_its_highlights_in_an_exr(tmp_path):
    clip = Clip.open(make_video(tmp_path / "a.mp4", frames=1, form="yuv420p10le"))
    pixels = Pixels.of(clip, tmp_path / "a.#.exr")
    nits = 203 * replace(pixels.source, transfer=PQ, primaries=BT2020).light(np.full((1, 1, 3), 0.7518, np.float32))
    np.testing.assert_allclose(nits, 1000, rtol=2e-3)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_pictures_credits_and_profile_travel_beside_the_mark(tmp_path, suffix):
    texts, profile = PngImagePlugin.PngInfo(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for key, text in {"Author": "Zoë", "Copyright": "© Zoë", "Description": "lat=48.8577", "Source": "C3441"}.items():
        texts.add_itxt(key, text)
    Image.fromarray(card(0)).save(eight := io.BytesIO(), "PNG", pnginfo=texts, icc_profile=profile)
    deep, chunks = cv2.imencode(".png", noise("u2"))[1].tobytes(), eight.getvalue()
    (tmp_path / "a.1.png").write_bytes(deep[:33] + chunks[33 : chunks.index(b"IDAT") - 4] + deep[33:])
    (path,) = write(tmp_path, tmp_path / f"out/a.#{suffix}")
    metadata = Clip.open(path.parent).metadata
    assert (metadata.tags["artist"], metadata.tags["copyright"], metadata.profile) == ("Zoë", "© Zoë", profile)
    assert not any(secret in path.read_bytes() for secret in (b"48.8577", b"C3441", bytes(tmp_path)))
    with Image.open(path) as image:
        assert f'DigitalSourceType="{marks.COMPOSITE}"'.encode() in image.info["xmp"]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_a_video_is_marked_and_keeps_its_own_comment(tmp_path, suffix):
    clip, path = marked(make_video(tmp_path / "a.mp4", frames=2), generative=True), tmp_path / f"b{suffix}"
    assert replace(clip.metadata, tags={"comment": "Take 2"}).marked(False).tags == {"comment": "Take 2"}
    write_edited(clip, (frame.stored for frame in clip.frames()), path, container_for(path))
    with av.open(path, options={"export_xmp": "1"}) as container:
        tags = {key.lower(): value for key, value in container.metadata.items()}
    assert tags["comment"] == marks.NOTICE
    assert marks.GENERATIVE in tags["digital_source_type" if suffix == ".mkv" else "xmp"]
    assert len(Clip.open(path)) == 2


def damaged(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".exr"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "lacks frame 3"),
        (lambda path: save(path, load(path)[:40]), r"0003\.\w+ is 64x40, and .* is 64x48"),
        (lambda path: save(path, noise("f4" if path.suffix == ".exr" else "u1")), r"0003\.\w+ is (float|8-bit), and"),
        (lambda path: damaged(path, lambda data: data[:-2000]), r"0003\.\w+ is (damaged|not a picture)"),
        (lambda path: damaged(path, lambda data: data[:60]), r"0003\.\w+ is (damaged|not a picture)"),
        (lambda path: damaged(path, lambda data: data[:3000] + b"\xff" * 99 + data[3099:]), r"0003\.\w+ is (dam|not)"),
        (lambda path: path.write_bytes(b""), r"0003\.\w+ is empty"),
    ],
)
def test_a_bad_sequence_is_refused_with_its_cause(tmp_path, capfd, suffix, spoil, cause):
    pattern = shot(tmp_path, range(1, 5), suffix, "f2" if suffix == ".exr" else "u2")
    spoil(tmp_path / f"shot.0003{suffix}")
    for source in (pattern, tmp_path):
        with pytest.raises(InputError, match=cause):
            Clip.open(source)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("compression", ["PIZ", "DWAA", "HTJ2K32"])
def test_an_exr_of_any_compression_is_read_and_refused_when_cut(tmp_path, capfd, compression):
    path, pixels = tmp_path / "a.1.exr", (card(0) / 255).astype("f2")
    OpenEXR.File({"compression": getattr(OpenEXR, f"{compression}_COMPRESSION")}, {"RGB": pixels}).write(str(path))
    np.testing.assert_allclose(Clip.open(tmp_path).frame(0).signal(), pixels, atol=0.05 * (compression == "DWAA"))
    damaged(path, lambda data: data[:-20])
    with pytest.raises(InputError, match="damaged or cut short"):
        Clip.open(tmp_path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("x", "y"), [(-4, 6), (10, -2), (-70, 0), (0, 90)])
def test_an_exr_is_read_in_its_display_window(tmp_path, x, y):
    pixels, canvas = noise("f2"), np.zeros((300, 300, 3), "f2")
    windows = {"displayWindow": [(2, 3), (65, 50)], "dataWindow": [(x, y), (x + 63, y + 47)]}
    header = {name: tuple(np.int32(corners)) for name, corners in windows.items()}
    channels = {name: pixels[..., index % 3].copy() for index, name in enumerate("RGBZ")}
    OpenEXR.File(header, channels).write(str(tmp_path / "a.1.exr"))
    canvas[100 + y : 148 + y, 100 + x : 164 + x] = pixels
    np.testing.assert_array_equal(load(tmp_path / "a.1.exr"), canvas[103:151, 102:166])
    assert Clip.open(tmp_path).notes[-1].endswith("without its overscan, channel Z")


def test_an_exr_of_several_parts_or_without_colour_is_refused(tmp_path):
    plane = np.ones((8, 8), "f2")
    parts = [OpenEXR.Part({}, {"Y": plane}, name) for name in ("left", "right")]
    for file in (
        OpenEXR.File(parts),
        *(OpenEXR.File({}, it) for it in ({"u": plane, "v": plane}, {"Y": plane.astype("u4")})),
    ):
        file.write(str(tmp_path / "a.1.exr"))
        with pytest.raises(InputError, match="a kind of EXR that cannot be read"):
            Clip.open(tmp_path)


def test_an_exr_whose_text_is_not_utf_8_is_read(tmp_path):
    save(tmp_path / "a.1.exr", noise("f2"), owner="c Studio")
    damaged(tmp_path / "a.1.exr", lambda data: data.replace(b"c Studio", "© Studio".encode("latin-1")))
    assert Clip.open(tmp_path).metadata.tags == {"copyright": "? Studio"}


def test_a_folder_may_skip_evenly_but_holds_one_sequence(tmp_path):
    shot(tmp_path, [0, 5, 10])
    assert Clip.open(tmp_path).numbers == [0, 5, 10]
    with pytest.raises(InputError, match="lacks frame 10"):
        Clip.open(shot(tmp_path / "gap", [0, 5, 15]).parent)
    with pytest.raises(InputError, match="no picture matches"):
        Clip.open(tmp_path / "shot.###.png")
    write(tmp_path, tmp_path / "other.#.png")
    with pytest.raises(InputError, match="more than one sequence"):
        Clip.open(tmp_path)


def test_a_folder_as_the_output_takes_the_sequences_names(tmp_path):
    pattern, out = shot(tmp_path / "in", [7], ".jpg"), tmp_path / "out"
    assert output_for(pattern, out) == output_for(pattern.parent, out) == out / "shot.%04d.png"
    assert output_for(pattern, tmp_path / "a.mov") == tmp_path / "a.mov"
    assert output_for(tmp_path / "a.mov", out) == out


@pytest.mark.parametrize("suffix", [".png", ".tif", ".exr"])
def test_a_shorter_rerun_removes_our_frames_and_none_of_the_users(tmp_path, suffix):
    out, short = tmp_path / f"out/a.#{suffix}", shot(tmp_path / "short", [2, 3])
    frames = write(shot(tmp_path / "long", range(1, 7)), out)
    damaged(frames[4], lambda data: data[:-20] + bytes(20))  # Retouched, with the mark still on it.
    out.with_name(f"a.9{suffix}").write_bytes(frames[5].read_bytes())
    out.with_name("notes.txt").write_text("mine")
    with pytest.raises(InputError, match="exists; pass --overwrite"):
        write(short, out)
    assert [path.stem for path in strays(out, [2, 3])] == ["a.5", "a.9"]
    write(short, out, overwrite=True)
    assert names(out.parent) == [*(f"a.{number}{suffix}" for number in (2, 3, 5, 9)), "notes.txt"]


def test_a_failed_run_leaves_the_earlier_frames_as_they_were(tmp_path):
    source, out = shot(tmp_path / "in", [1, 2]), tmp_path / "out/a.#.png"
    earlier = [path.read_bytes() for path in write(source, out)]
    with pytest.raises(IndexError):
        write(source, out, lambda frame: [painted(frame)][frame.index], overwrite=True)
    assert [path.read_bytes() for path in sorted(out.parent.iterdir())] == earlier


@pytest.mark.parametrize("name", ["in/shot.%04d.png", "in/shot.#.png", "in/shot.1###.png", "new/../in/shot.####.png"])
def test_an_input_is_no_output_under_any_spelling(tmp_path, name):
    inputs = files_at(shot(tmp_path / "in", [1001, 1002]))
    with pytest.raises(InputError, match="one of the inputs"):
        check_delivery(tmp_path / name, inputs, overwrite=True)
