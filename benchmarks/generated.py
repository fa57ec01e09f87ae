"""Swap generated clips and score them against their truth.

    python benchmarks/generated.py [--seeds N ...] [--work DIR]

The default seeds are for reporting only; tune on others. WORK keeps the clips for the next run, and the results.
"""

import argparse
import multiprocessing
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from truth_metrics import left_showing, painted_over, rotation_errors

import mvhoi
from mvhoi.data.scenes import Scene, make_scene
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.vision.masks import hull

STRIDE = 3  # Drawing the true swap takes as long as swapping, so pixels are scored in every third frame.


def filmed(scene: Scene, folder: Path) -> dict[str, np.ndarray]:
    """Write the clip and the photos, and return the true swap and its masks."""
    if not (folder / "truth.npz").exists():
        scene.write_photos(folder / "photos")
        rows = []
        with picture_writer(folder / "video.mp4", "mp4") as write:
            for frame in range(len(scene)):
                shot = scene.shot(frame)
                write(shot.picture)
                if frame % STRIDE == 0:
                    truth = scene.shot(frame, swapped=True)
                    hoi = hull(shot.product | truth.product | shot.fingers)
                    rows.append((truth.picture, shot.product, shot.fingers & truth.fingers, hoi))
        columns = map(np.stack, zip(*rows, strict=True))
        np.savez(folder / "truth.npz", **dict(zip(("pictures", "old", "fingers", "hoi"), columns, strict=True)))
    return dict(np.load(folder / "truth.npz"))


def score(work: Path, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Each frame's rotation error; lost and all finger pixels, and left and all of the old object's; and the PSNR."""
    scene, folder = make_scene(seed), work / str(seed)
    truth, video, output = filmed(scene, folder), folder / "video.mp4", folder / "out.mkv"
    try:
        track = mvhoi.analyse_clip(video, click=scene.click())
        mvhoi.save(track, folder / "track", overwrite=True)
        mvhoi.swap(video, folder / "photos", output, track=track, overwrite=True)
        errors = np.where(track.seen, rotation_errors(track.poses.rotation, scene.rotation), 180)
    except mvhoi.InputError as error:
        print(f"{seed:5} refused, and scored as unswapped: {error}")
        errors, output = np.full(len(scene), 180.0), video
    source, result = (
        np.stack([frame.picture() for frame in Clip.open(path).frames() if frame.index % STRIDE == 0])
        for path in (video, output)
    )
    three = result, source, truth["pictures"]
    masks = painted_over(*three, truth["fingers"]), truth["fingers"], left_showing(*three, truth["old"]), truth["old"]
    counts = np.array([mask.sum() for mask in masks])
    squares = [
        np.square(one[hoi] / 255 - true[hoi] / 255).mean()
        for one, true, hoi in zip(result, truth["pictures"], truth["hoi"], strict=True)
    ]
    psnr, spin = float(np.mean(-10 * np.log10(squares))), np.degrees(scene.spin)
    print(
        f"{seed:5} {scene.source.kind:>6} to {scene.target.kind:6} turn {np.ptp(spin):3.0f} at "
        f"{np.abs(np.diff(spin)).max():2.0f} a frame: error {np.median(errors):5.1f}, at most {errors.max():3.0f}; "
        f"fingers {counts[0] / counts[1]:.1%}, left {counts[2] / counts[3]:.1%}, {psnr:.1f} dB",
        flush=True,
    )
    return errors, counts, psnr


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10000, 10030))
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name, multiprocessing.get_context("spawn").Pool() as pool:
        scored = pool.imap(partial(score, options.work or Path(name)), options.seeds)
        errors, counts, psnrs = map(np.array, zip(*scored, strict=True))
    lost, fingers, left, old = counts.sum(0)
    print(f"rotation error: median {np.median(errors):.1f}, 95th percentile {np.percentile(errors, 95):.1f} degrees")
    print(f"clips whose median is at most 8 degrees: {(np.median(errors, 1) <= 8).sum()} of {len(errors)}")
    print(f"finger pixels painted over: {lost / fingers:.2%}; old object left showing: {left / old:.2%}")
    print(f"HOI-region PSNR: {psnrs.mean():.2f} dB")


if __name__ == "__main__":
    main()
