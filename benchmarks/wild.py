"""Swap real clips, print how well their objects are selected, and write sheets for judging by eye.

    python benchmarks/wild.py CLIPS OUT [--half tuning|test] [--only NAME ...] [--steps ...] [--widths 0.5 1.5]

CLIPS holds a folder for each clip, with a video.mp4 and a case.json: a `click`, a `box` round the whole object, their
`frame`, and the `product` to swap in, relative to the folder two above CLIPS (by default the clip's own product/).
With `--widths`, the product is swapped in at each of those multiples of the old object's width.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sheets import mask_sheet, review_sheet, shown_photos

import mvhoi
from mvhoi.core.types import Box
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.models.perception.view import load_perception
from mvhoi.models.segmentation.proposals import corners_of
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.scene.tracking.prompts import Prompt
from mvhoi.vision.crops import recrop

# Looked at only when a piece of work is finished, so that nothing is tuned to them.
TEST_HALF = [
    "agile_gamepad",
    "agile_pen",
    "epic_oilbottle",
    "fore_mug",
    "genhoi_tablet",
    "homan_bulb",
    "loom_carton",
    "magic_gluegun",
    "manip_jenga",
    "sam2_cups",
]
WHOLE = 0.85  # The box IoU from which the whole object counts as selected.
UNCHANGED = 0.9  # The IoU from which two masks count as one selection.
STEPS = "click", "re-encoded", "no-click", "swap"


def box_iou(mask: np.ndarray, box: list[float]) -> float:
    if not mask.any():
        return 0
    ours, true = corners_of(mask), np.reshape(box, (2, 2))
    both = np.prod(np.clip(np.minimum(ours[1], true[1]) - np.maximum(ours[0], true[0]), 0, None))
    return float(both / (np.ptp(ours, axis=0).prod() + np.ptp(true, axis=0).prod() - both))


def selected(frame: mvhoi.Frame, click: list[float]) -> np.ndarray:
    try:
        found = Prompt(np.array([click], float)).select(load_perception("cpu"), frame)
    except mvhoi.InputError:
        return np.zeros(frame.size[::-1], bool)
    return recrop(found.mask.astype(np.float32), found.view.box, Box(0, 0, *frame.size), frame.size, outside=0) > 0.5


def selected_in_copy(frame: mvhoi.Frame, click: list[float]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        with picture_writer(path := Path(folder, "copy.mp4"), "mp4") as write:
            write(frame.picture())
        return selected(Clip.open(path).frame(0), click)


def own_product(case: Path, facts: dict) -> Path:
    return case.parents[2] / facts["product"] if "product" in facts else case / "product"


def swap(case: Path, facts: dict, out: Path, widths: list[float]) -> dict[str, float]:
    video, began = case / "video.mp4", time.perf_counter()
    track = mvhoi.analyse_clip(video, click=facts["click"], at=facts["frame"])
    figures = {"seconds": time.perf_counter() - began, "seen": float(track.seen.mean())}
    Image.fromarray(mask_sheet(video, track)).save(out / f"{case.name}-masks.jpg", quality=92)
    built = mvhoi.build_product(product := own_product(case, facts))
    photos = shown_photos(product, built)
    as_wide = 2 * track.extent[0] * track.metres * built.extent[1] / built.extent[0]
    for name, height in ({f"{case.name}-{width}x": width * as_wide for width in widths} or {case.name: None}).items():
        mvhoi.swap(video, built, result := out / f"{name}.mp4", track=track, height=height, overwrite=True)
        Image.fromarray(review_sheet(video, result, photos, track)).save(out / f"{name}.jpg", quality=92)
    return figures


def measure(steps: list[str], widths: list[float], out: Path, case: Path) -> dict[str, float]:
    facts, figures, errors = json.loads((case / "case.json").read_text()), dict[str, float](), []
    frame = Clip.open(case / "video.mp4").frame(facts["frame"])
    mask = selected(frame, facts["click"])
    figures["click"] = box_iou(mask, facts["box"])
    if "re-encoded" in steps:
        copy = selected_in_copy(frame, facts["click"])
        figures["re-encoded"] = float((mask & copy).sum() / max((mask | copy).sum(), 1))
    if "no-click" in steps:
        try:
            figures["no-click"] = box_iou(
                mask_in_frame(mvhoi.analyse_clip(case / "video.mp4"), facts["frame"]), facts["box"]
            )
        except mvhoi.InputError as error:
            figures["no-click"], errors = 0, [error]
    if "swap" in steps:
        try:
            figures |= swap(case, facts, out, widths)
        except mvhoi.InputError as error:
            errors.append(error)
    print(f"{case.name:22}", *(f"{name} {value:.2f} " for name, value in figures.items()), *errors, flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--half", choices=("tuning", "test"))
    parser.add_argument("--widths", type=float, nargs="+", default=[])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    halves = {
        path.parent: "test" if path.parent.name in TEST_HALF else "tuning"
        for path in sorted(options.clips.glob("*/case.json"))
    }
    cases = [
        case
        for case, half in halves.items()
        if options.half in (None, half) and case.name in (options.only or [case.name])
    ]
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        results = dict(
            zip(cases, pool.imap(partial(measure, options.steps, options.widths, options.out), cases), strict=True)
        )
    for half in sorted({halves[case] for case in cases}, reverse=True):
        own = [figures for case, figures in results.items() if halves[case] == half]
        bars = {"click": WHOLE, "no-click": WHOLE, "re-encoded": UNCHANGED}
        counts = [f"{name} {sum(one[name] >= bar for one in own)}" for name, bar in bars.items() if name in own[0]]
        print(f"{half} half, of {len(own)} clips:", ", ".join(counts))


if __name__ == "__main__":
    main()
