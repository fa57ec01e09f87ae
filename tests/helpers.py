"""Small files and scenes for the tests."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from mvhoi.media.clip import Clip
from mvhoi.media.writer import container_for, picture_writer, write_edited

CASES = Path(__file__).parents[2] / "shared/cases"
needs_cases = pytest.mark.skipif(not CASES.is_dir(), reason="the real cases are not beside this checkout")
ROUNDING = 5e-6  # Between two float32 runs of the tiny Wan; the worst measured is 2e-6.
SMALL = (288, 384)
PATCHES = np.array([[(200, 40, 60), (40, 170, 90)], [(50, 80, 210), (180, 180, 180)]], np.uint8)


def apart(first, second):
    return np.abs(first - second).mean()


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def pictures(path):
    return [frame.picture() for frame in Clip.open(path).frames()]


def write_pictures(path, frames):
    with picture_writer(path, "mp4" if path.suffix == ".mp4" else "matroska") as write:
        for frame in frames:
            write(frame)
    return path


def card(index, size=(96, 64)):
    """Four flat colours, and a bar whose length tells the frame."""
    width, height = size
    picture = PATCHES[np.arange(height) * 2 // height][:, np.arange(width) * 2 // width].copy()
    picture[:4] = 0
    picture[:4, : 2 * index + 2] = 255
    return picture


def make_video(
    path,
    frames=10,
    size=(96, 64),
    codec="libx264",
    form="yuv420p",
    matrix=1,
    full_range=False,
    stamps=None,
    time_base=Fraction(1, 25),
    turn=0,
    aspect=None,
    sounds=(),
    options=None,
):
    """A video of `card`s. `turn` is a rotation tag; each of `sounds` is a codec, a start and a length in seconds."""
    with av.open(f"file:{path}", "w") as output:
        stream = output.add_stream(codec, 25, options or {})
        context, level = stream.cctx, 2 if full_range else 1
        context.width, context.height = size[::-1] if turn % 180 else size
        context.pix_fmt = form
        context.time_base = stream.time_base = time_base
        is_yuv = form.startswith("yuv")
        if is_yuv:
            context.colorspace = context.color_primaries = context.color_trc = matrix
            context.color_range = level
        if turn:
            stream.set_display_rotation(turn)
        if aspect:
            context.sample_aspect_ratio = aspect
        tracks = [output.add_stream(name, 48000, layout="mono") for name, _, _ in sounds]
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(np.rot90(card(index, size), -turn // 90).copy(), "rgb24")
            if is_yuv:
                space = "ITU709" if matrix == 1 else "ITU601"
                frame = frame.reformat(format=form, dst_colorspace=space, dst_color_range=level)
            frame.pts, frame.time_base = stamps[index] if stamps else index, time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        for number, (track, (_, start, length)) in enumerate(zip(tracks, sounds, strict=True), 1):
            tone = np.sin(np.arange(int(48000 * length)) * 2 * np.pi * 440 * number / 48000) * 8000
            sound = av.AudioFrame.from_ndarray(tone.astype(np.int16)[None], "s16", "mono")
            sound.rate, sound.pts, sound.time_base = 48000, int(start * 48000), Fraction(1, 48000)
            output.mux([*track.encode(sound), *track.encode()])
    return path


def remuxed(sources, path, shift=0, prepare=None):
    """The tracks of one file or several, `shift` seconds later. `prepare` may add to the output's header."""
    with ExitStack() as stack:
        output = stack.enter_context(av.open(path, "w"))
        inputs = [stack.enter_context(av.open(each)) for each in (sources if isinstance(sources, list) else [sources])]
        targets = [[output.add_stream_from_template(stream, True) for stream in each.streams] for each in inputs]
        if prepare:
            prepare(output)
        for source, streams in zip(inputs, targets, strict=True):
            for packet in filter(lambda packet: packet.size, source.demux()):
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts = packet.pts + ticks, None if packet.dts is None else packet.dts + ticks
                packet.stream = streams[packet.stream_index]
                output.mux(packet)
    return path


def copied(source, path):
    """What a swap writes if it edits nothing."""
    clip = Clip.open(source)
    write_edited(clip, (frame.stored for frame in clip.frames()), path, container_for(path))
    return path
