"""Swap real cases, print how they turn, and draw contact sheets: python benchmarks/real.py CASES OUT [CASE...].

CASES holds a folder for each case, with video.mp4, case.json, product/ and published/mvhoi.mp4, and products/ with
more products to cross with every clip. A sheet's rows are the source, the published result, ours, and the crossings.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import mvhoi
from mvhoi.core.types import Box
from mvhoi.media.clip import Clip
from mvhoi.vision.crops import crop
from mvhoi.vision.image import resize
from mvhoi.vision.rotations import yaw

COLUMNS, TILE = 8, 256


def zoomed_row(video: Path, track: mvhoi.Track) -> np.ndarray:
    clip, tiles = Clip.open(video), []
    for index in np.linspace(0, min(len(track.seen), len(clip), 200) - 1, COLUMNS).astype(int).tolist():
        box = Box.square(track.poses.centre[index], 3.4 * track.poses.scale[index])
        tiles.append(crop(resize(clip.frame(index).picture(), track.size), box, TILE, cubic=True))
    return np.hstack(tiles)


def main(cases: Path, out: Path, *names: Path) -> None:
    others = {folder.name: mvhoi.build_product(folder) for folder in sorted((cases / "products").iterdir())}
    for case in [cases / name for name in names] or sorted(path.parent for path in cases.glob("*/case.json")):
        facts, video = json.loads((case / "case.json").read_text()), case / "video.mp4"
        track = mvhoi.analyse_clip(video, click=facts["click"], at=facts["frame"])
        yaws = np.degrees(np.unwrap(yaw(track.poses.rotation)))
        step = 6 if len(yaws) < 100 else 10
        print(case.name, f"front turns up to {(yaws - yaws[0]).max():.0f} degrees to the left; off square by")
        print("   ", ", ".join(f"{frame}: {yaws[frame]:.0f}" for frame in range(0, len(yaws), step)), flush=True)
        videos = [video, case / "published/mvhoi.mp4"]
        for name, product in {"own": case / "product", **others}.items():
            videos.append(out / f"{case.name}-{name}.mp4")
            mvhoi.swap(video, product, videos[-1], track=track, overwrite=True)
        Image.fromarray(np.vstack([zoomed_row(each, track) for each in videos])).save(
            out / f"{case.name}.jpg", quality=92
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
