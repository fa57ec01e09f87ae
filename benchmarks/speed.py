"""Time every path of the default swap, beside stock SAM 2.1 merely tracking the same clip.

    python benchmarks/speed.py CASE [--long SECONDS] [--ratio]

CASE holds video.mp4, case.json and product/. Other lengths and sizes are that video played back and forth, and scaled.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import torch
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

import mvhoi
from mvhoi.apps.web.footage import SHOWN_SIDE
from mvhoi.apps.web.visit import Controls, Visit
from mvhoi.core.devices import pick_device
from mvhoi.core.progress import Progress
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer, write_edited
from mvhoi.models.mdop.framing import channels_first
from mvhoi.models.sam import INSIDE, MODEL
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.vision.image import resize

PEER_FRAMES = 10  # Its memory of seven frames is full for the last three, which are the ones timed.
SHORTER_SIDES = {"480p": 480, "1080p": 1080, "4K": 2160}
# A small launcher stands between, since a child's peak starts from that of the process it was forked from.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(title: str, *arguments: object, **environment: str) -> float:
    """Print the seconds and the peak memory of one whole command, and return the seconds."""
    began, line = time.perf_counter(), [sys.executable, "-m", "mvhoi", *map(str, arguments)]
    printed = subprocess.check_output([sys.executable, "-c", LAUNCHER, *line], env=os.environ | environment)
    seconds, peak = time.perf_counter() - began, int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    print(f"{title}: {seconds:.2f} s, {peak / 1e9:.2f} GB", flush=True)
    return seconds


def remade(clip: Clip, path: Path, frames: int, zoom: float) -> Path:
    size = tuple(2 * round(side * zoom / 2) for side in clip.size)
    pictures = [frame.picture() for frame in islice(clip.frames(), frames)]
    with picture_writer(path, "mp4", clip.rate) as write:
        for picture in islice(cycle(chain(pictures, pictures[-2:0:-1])), frames):
            write(resize(picture, size))
    return path


def recoded(video: Path, output: Path) -> None:
    clip = Clip.open(video)
    write_edited(clip, (frame.stored for frame in clip.frames()), output, "mp4")


@torch.inference_mode()
def stock_sam_seconds_a_frame(clip: Clip, click: list[int]) -> float:
    model, side = Sam2VideoModel.from_pretrained(MODEL).eval(), 1024
    state = Sam2VideoInferenceSession(video_height=clip.size[1], video_width=clip.size[0], dtype=torch.float32)
    point = torch.tensor(np.array(click) / clip.size * side, dtype=torch.float32).view(1, 1, 1, 2)
    state.add_point_inputs(
        state.obj_id_to_idx(1), 0, {"point_coords": point, "point_labels": torch.tensor([[[INSIDE]]])}
    )
    state.obj_with_new_inputs, seconds = [1], []
    for frame in islice(clip.frames(), PEER_FRAMES):
        pixels = standardised(channels_first(resize(frame.picture(), side)), *IMAGENET_STATISTICS)
        began = time.perf_counter()
        model(state, frame=pixels)
        seconds.append(time.perf_counter() - began)
    return float(np.mean(seconds[-3:]))


def time_the_api(video: Path, photos: Path, click: list[int], output: Path) -> None:
    tracks = []
    analysing = timed(lambda: tracks.append(mvhoi.analyse_clip(video, click=click)))
    second = timed(lambda: mvhoi.swap(video, photos, output, track=tracks[0], overwrite=True))
    first = timed(lambda: mvhoi.swap(video, photos, output, click=click, overwrite=True))
    print(f"Python: swap {first:.1f} s; analyse_clip {analysing:.1f} s")
    print(f"another product on that track: {second:.1f} s, or {second / first:.2f} of a swap")


def time_the_page(video: Path, photos: Path, click: list[int], folder: Path) -> None:
    """What the server does for each control."""
    visit, controls = Visit(folder, pick_device(None)), Controls(1, 0, 0, 0, None, None, "MP4", False)
    visit.take_video(video)
    footage = visit.footage
    footage.click(0, np.array(click) * min(SHOWN_SIDE / max(footage.clip.size), 1))
    selecting = footage.selecting(0)
    steps = {
        "first mask": lambda: (next(selecting), footage.shown(0)),
        "final mask after that": lambda: list(selecting),
        "photos": lambda: (visit.take_photos(sorted(photos.iterdir())), visit.photos.product()),
        "first preview": lambda: visit.preview(controls, Progress()),
        "adjusted preview": lambda: visit.preview(controls, Progress()),
        "swap": lambda: visit.swap(controls, Progress()),
    }
    print("page:", "; ".join(f"{name} {timed(step):.1f} s" for name, step in steps.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", type=Path)
    parser.add_argument("--long", type=float, default=60)
    parser.add_argument("--ratio", action="store_true", help="Stop after the clip itself and the peer.")
    options = parser.parse_args()
    video, photos = options.case.absolute() / "video.mp4", options.case.absolute() / "product"
    clip, click = Clip.open(video), json.loads((options.case / "case.json").read_text())["click"]
    with tempfile.TemporaryDirectory() as name:
        other, output, table = (Path(name, file) for file in ("other.mp4", "out.mp4", "jobs.csv"))

        def swap(title: str, source: Path, zoom: float = 1) -> float:
            at, caches = "{},{}".format(*np.array(click) * zoom), {"NUMBA_CACHE_DIR": name, "HF_ASSETS_CACHE": name}
            return command(title, "swap", source, photos, "--click", at, "-o", output, "--overwrite", "-q", **caches)

        command("--help", "--help")
        swap("first run, which compiles", video)
        # A shared machine's speed wanders, so ours runs on both sides of the peer.
        before, stock = swap("later run", video), stock_sam_seconds_a_frame(clip, click)
        ours = (before + swap("later run", video)) / 2 / len(clip)
        print(f"a frame: ours {ours:.3f} s, stock SAM 2.1 {stock:.2f} s; {stock / ours:.1f} times", flush=True)
        if options.ratio:
            return
        for title, side in SHORTER_SIDES.items():
            zoom = side / min(clip.size)
            whole = swap(f"2 s at {title}", remade(clip, other, round(2 * clip.rate), zoom), zoom)
            print(f"    without decoding and encoding: {whole - timed(lambda: recoded(other, output)):.1f} s")
        frames = round(options.long * clip.rate)
        ours = swap(f"{options.long:g} s", remade(clip, other, frames, 1)) / frames
        print(f"a frame: ours {ours:.3f} s; {stock / ours:.1f} times", flush=True)
        time_the_api(video, photos, click, output)
        time_the_page(video, photos, click, Path(name))
        rows = [f"{video},{photos},{turn}.mp4,{click[0]},{click[1]},{turn}" for turn in range(0, 360, 90)]
        table.write_text("\n".join(["video,photos,output,x,y,turn", *rows]))
        for title in ("batch of four rows", "the same again"):
            command(title, "batch", table, "-q")


if __name__ == "__main__":
    main()
