"""Cross real clips with three products each, and compare the verdicts with reviews by eye.

    python benchmarks/verdicts.py CLIPS WORK [--reviews FILE]

CLIPS is as for wild.py. Each clip takes its own product and two of the folder `products` beside CLIPS, in turn. WORK
gets a sheet for each, and keeps the tracks and the products. FILE is JSON: whether each sheet, by name, is publishable.
"""

import argparse
import json
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from PIL import Image
from sheets import review_sheet, shown_photos
from wild import TEST_HALF, own_product

import mvhoi


def kept(path: Path, make: Callable[[], Any], load: Callable[[Path], Any]) -> Any:
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            mvhoi.save(make(), path)
    return load(path)


def verdicts(work: Path, case: Path, others: list[Path]) -> dict[str, str]:
    video, facts, found = case / "video.mp4", json.loads((case / "case.json").read_text()), {}
    analyse = partial(mvhoi.analyse_clip, video, click=facts["click"], at=facts["frame"])
    track = kept(work / f"{case.name}.track", analyse, mvhoi.load_track)
    own = own_product(case, facts)
    for files in [own, *(other for other in others if other != own)][:3]:
        label = f"{case.name}_own" if files.name == "product" else files.stem
        product = kept(work / f"{label}.product", partial(mvhoi.build_product, files), mvhoi.load_product)
        name = f"{case.name}+{label}"
        if (sheet := work / f"{name}.png").exists():
            report = mvhoi.swap(video, product, track=track, preview=work / f"{name}.jpg", overwrite=True)
        else:
            report = mvhoi.swap(video, product, result := work / f"{name}.mp4", track=track, overwrite=True)
            Image.fromarray(review_sheet(video, result, shown_photos(files, product), track)).save(sheet)
        found[name] = report.verdict
        print(name, report.verdict, *(problem.kind for problem in report.problems), flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("clips", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--reviews", type=Path)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    cases, products = (sorted(folder.iterdir()) for folder in (options.clips, options.clips.parent / "products"))
    rows = [(case, [products[(2 * i + step) % len(products)] for step in range(3)]) for i, case in enumerate(cases)]
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        results = pool.starmap(partial(verdicts, options.work), rows, 1)
    if options.reviews:
        reviews, counts = json.loads(options.reviews.read_text()), Counter()
        for case, found in zip(cases, results, strict=True):
            half = "test" if case.name in TEST_HALF else "tuning"
            counts.update((half, verdict, reviews[name]) for name, verdict in found.items())
        for half, verdict in sorted({key[:2] for key in counts}):
            good, faulty = (counts[half, verdict, publishable] for publishable in (True, False))
            print(f"{half} half, {verdict}: {good} of {good + faulty} publishable")


if __name__ == "__main__":
    main()
