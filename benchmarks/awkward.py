"""Swap one clip in many file forms, and compare each result with the clean one's.

    python benchmarks/awkward.py FOLDER X,Y

FOLDER/manifest.tsv has the columns kind (video, photos or mask), path, expect (same or refuse) and click_scale. Each
path stands in for one of clean/video.mp4, clean/product and clean/mask.mp4. X,Y is a click on the clean video.
"""

import csv
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

import mvhoi
from mvhoi.core.types import Box
from mvhoi.media.clip import Clip
from mvhoi.vision.crops import crop

END = 0.2  # Seconds that are swapped. Every frame is still read and written.


def close_up(path: Path, track: mvhoi.Track) -> np.ndarray:
    clip = Clip.open(path)
    zoom, window = clip.size[0] / track.size[0], track.window(0)
    return (
        crop(next(islice(clip.frames(), 1)).picture(), Box.square(window.centre * zoom, window.width * zoom), 96) / 255
    )


def main(folder: Path, click: np.ndarray) -> None:
    video, photos = folder / "clean/video.mp4", folder / "clean/product"
    track, product = mvhoi.analyse_clip(video, click=click, end=END), mvhoi.build_product(photos)
    with tempfile.TemporaryDirectory() as name, (folder / "manifest.tsv").open(encoding="utf-8") as file:
        output = Path(name, "out.mp4")
        mvhoi.swap(video, product, output, track=track, end=END)
        clean = close_up(output, track)
        for row in csv.DictReader(file, delimiter="\t"):
            path, zoom = folder / row["path"], np.array(row["click_scale"].replace("-", "1").split(","), float)
            source, shown, where = {
                "video": (path, product, {"click": click * zoom}),
                "photos": (video, path, {"track": track}),
                "mask": (video, product, {"mask": path}),
            }[row["kind"]]
            try:
                notes = mvhoi.swap(source, shown, output, end=END, overwrite=True, **where).notes
            except mvhoi.MvhoiError as error:
                outcome, said = "refuse", str(error)
            else:
                timed_alike = np.allclose(Clip.open(source).seconds(), Clip.open(output).seconds(), atol=1e-3)
                psnr = -10 * np.log10(np.square(close_up(output, track) - clean).mean() + 1e-10)
                outcome, said = "same" if timed_alike else "retimed", f"{psnr:.1f} dB; {'; '.join(notes)}"
            print("ok   " if outcome == row["expect"] else "WRONG", row["path"], said, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), np.array(sys.argv[2].split(","), float))
