"""Swap generated clips and score them against their truth: python benchmarks/generated.py [FIRST_SEED [COUNT]].

Seeds below 6000 are for tuning. The default seeds are for reporting only.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import mvhoi
from mvhoi.data.scenes import make_scene
from mvhoi.media.clip import Clip
from mvhoi.metrics.swap import painted_over, rotation_errors

FINGER_STRIDE = 3  # Drawing the true swap takes as long as swapping, so fingers are scored in every third frame.


def score(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's rotation error, and the counts of painted-over and of all finger pixels."""
    scene = make_scene(seed)
    with tempfile.TemporaryDirectory() as name:
        video, photos, output = (Path(name, file) for file in ("video.mp4", "photos", "out.mkv"))
        scene.write_video(video)
        scene.write_photos(photos)
        try:
            track = mvhoi.analyse_clip(video, click=scene.click())
            mvhoi.swap(video, photos, output, track=track)
        except mvhoi.InputError as error:
            print(f"{seed:5} refused: {error}", flush=True)
            return np.full(len(scene), 180.0), np.zeros(2)
        errors = np.where(track.seen, rotation_errors(track.poses.rotation, scene.rotation), 180)
        fingers = np.zeros(2)
        for before, after in zip(Clip.open(video).frames(), Clip.open(output).frames(), strict=True):
            if before.index % FINGER_STRIDE == 0:
                truth = scene.shot(before.index, swapped=True)
                visible = truth.fingers & scene.shot(before.index).fingers
                fingers += painted_over(after.picture(), before.picture(), truth.picture, visible).sum(), visible.sum()
    spin, cover = np.degrees(scene.spin), max(map(scene.covered, range(0, len(scene), 2)))
    print(
        f"{seed:5} {scene.source.kind:>6} to {scene.target.kind:6} turn {np.ptp(spin):3.0f} at "
        f"{np.abs(np.diff(spin)).max():2.0f} a frame, covered {cover:3.0%}: "
        f"error {np.median(errors):5.1f}, fingers {fingers[0] / fingers[1]:.1%}",
        flush=True,
    )
    return errors, fingers


def main(first: int = 6000, count: int = 30) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool() as pool:
        errors, fingers = map(np.array, zip(*pool.imap(score, range(first, first + count)), strict=True))
    print(f"rotation error: median {np.median(errors):.1f}, 95th percentile {np.percentile(errors, 95):.1f} degrees")
    print(f"clips whose median is at most 8 degrees: {(np.median(errors, 1) <= 8).sum()} of {count}")
    print(f"finger pixels painted over: {fingers[:, 0].sum() / fingers[:, 1].sum():.2%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
