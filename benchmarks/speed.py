"""Time and memory of `mvhoi swap`, beside stock SAM 2.1 merely tracking: python benchmarks/speed.py CASE.

CASE holds video.mp4, case.json and product/. The long clip is that video played back and forth ten times.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

import mvhoi
from mvhoi.imaging import resize
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.priors.mdop.framing import channels_first
from mvhoi.sam import INSIDE, MODEL
from mvhoi.vit import IMAGENET_STATISTICS, standardised

PEER_FRAMES = 10  # Its memory of seven frames is full for the last three, which are the ones timed.


def run_command(video: Path, case: Path, click: list[int], output: Path, env: dict[str, str]) -> tuple[float, float]:
    """Seconds and peak gigabytes of one whole command."""
    arguments = [
        "swap",
        video,
        case / "product",
        "--click",
        f"{click[0]},{click[1]}",
        "-o",
        output,
        "--overwrite",
        "-q",
    ]
    # A small launcher stands between, since a child's peak starts from that of the process it was forked from.
    launcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    launcher += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    began = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", launcher, sys.executable, "-m", "mvhoi", *arguments], env=os.environ | env
    )
    return time.perf_counter() - began, int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e9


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


def main(case: Path) -> None:
    video, click = case / "video.mp4", json.loads((case / "case.json").read_text())["click"]
    clip = Clip.open(video)
    with tempfile.TemporaryDirectory() as name:
        long, output = Path(name, "long.mp4"), Path(name, "out.mp4")
        with picture_writer(long, "mp4", clip.rate) as write:
            for lap in range(10):
                for frame in clip.frames_backwards(len(clip) - 1) if lap % 2 else clip.frames():
                    write(frame.picture())
        results = {}
        for title, source in (("first run, which compiles", video), ("later run", video), ("ten times as long", long)):
            results[title] = run_command(source, case, click, output, {"NUMBA_CACHE_DIR": name})
            print("{}: {:.1f} s, {:.2f} GB".format(title, *results[title]), flush=True)
        print(f"memory grows by {results['ten times as long'][1] / results['later run'][1] - 1:.0%}")

        product, began = mvhoi.build_product(case / "product"), time.perf_counter()
        track = mvhoi.analyse_clip(video, click=click)
        print(f"analyse_clip: {time.perf_counter() - began:.1f} s")
        report = mvhoi.swap(video, product, output, track=track, overwrite=True)
        print(f"swap of a ready track and product: {sum(report.seconds.values()):.1f} s")
    ours, stock = results["later run"][0] / len(clip), stock_sam_seconds_a_frame(clip, click)
    print(
        f"a frame: {ours:.2f} s for the whole swap, {stock:.2f} s for stock SAM 2.1 to track; {stock / ours:.1f} times"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
