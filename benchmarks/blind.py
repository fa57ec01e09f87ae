"""Draw our result and the published one of each clip unnamed, in a random order, for a reviewer to choose between.

    python benchmarks/blind.py RESULTS OUT CASE...

RESULTS is a folder that `wild.py` wrote. Each CASE holds video.mp4, product/ and published/mvhoi.mp4 or GenHOI.mp4. A
sheet's rows are the photos; the source, A and B in eight even frames; and A and B in eight successive ones. Which of
them is ours is printed.
"""

import random
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sheets import COLUMNS, TILE, photo_tile, tile_row

from mvhoi.core.types import Box
from mvhoi.evaluate.cases import in_step, paired_frames
from mvhoi.evaluate.metrics.swap import changed
from mvhoi.media.clip import Clip
from mvhoi.vision.crops import MARGIN
from mvhoi.vision.image import to_bytes
from mvhoi.vision.masks import bounds, opening, without_specks


def sheet(case: Path, ours: Clip, ours_first: bool) -> np.ndarray:
    source = Clip.open(case / "video.mp4")
    theirs = Clip.open(next(it for name in ("mvhoi", "GenHOI") if (it := case / f"published/{name}.mp4").exists()))
    count = len(paired_frames(theirs, source))
    spread, strip = np.linspace(0, count - 1, COLUMNS).round().astype(int).tolist(), range(count // 2, count)[:COLUMNS]
    edits = [changed(source.frame(it).picture(), ours.frame(it).picture()) for it in [*spread, strip[0]]]
    centres, sizes = zip(*(bounds(without_specks(opening(edit, 2), 0.1)) for edit in edits), strict=True)
    boxes = [Box.square(centre, MARGIN * np.median(np.max(sizes, 1))) for centre in centres]

    def tiles(clip: Clip, wanted: dict[int, Box]) -> list[np.ndarray]:
        return [to_bytes(it.read(wanted[it.index], TILE)) for it in in_step(clip, source) if it.index in wanted]

    pair = (ours, theirs) if ours_first else (theirs, ours)
    rows = [[photo_tile(path) for path in sorted((case / "product").iterdir())[:COLUMNS]]]
    rows += [tiles(clip, dict(zip(spread, boxes, strict=False))) for clip in (source, *pair)]
    rows += [tiles(clip, dict.fromkeys(strip, boxes[-1])) for clip in pair]
    return np.vstack(list(map(tile_row, rows)))


def main(results: Path, out: Path, *cases: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for case in cases:
        ours_first = random.random() < 0.5
        Image.fromarray(sheet(case, Clip.open(results / f"{case.name}.mp4"), ours_first)).save(out / f"{case.name}.png")
        print(f"{case.name}: ours is {'A' if ours_first else 'B'}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
