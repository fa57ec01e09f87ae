"""Score the hands that a swap finds in generated clips, and the perception head by skin tone and glove.

    python benchmarks/perception.py [--clips N] [--stills N] [--scans DIR]

With SCANS, a fifth of the products are scans that training never draws.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import mvhoi
from mvhoi.core.types import WINDOW, Box, Label
from mvhoi.data.scenes import make_scene
from mvhoi.data.studio.stills import make_still
from mvhoi.media.writer import picture_writer
from mvhoi.models.perception.view import load_perception
from mvhoi.vision.crops import crop, inside_picture
from mvhoi.vision.masks import grow, touching
from mvhoi.vision.rotations import along_rays

FIRST_SEED, FRAMES = 20_000, 16
LOOKS = {f"tone {tone}": {"tone": tone, "gloves": ""} for tone in range(10)}
LOOKS |= {gloves: {"gloves": gloves} for gloves in ("latex", "nitrile", "fabric")}


def overlap(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.array([(found & truth).sum(), (found | truth).sum()])


def of_clip(seed: int, scans: Path | None) -> np.ndarray:
    """The track's hands against the true ones that touch the product, in its windows."""
    scene = make_scene(seed, FRAMES, scans=scans, held_out=True, action="show", cut=False)
    shots, counts = [scene.shot(frame) for frame in range(FRAMES)], np.zeros(2)
    with tempfile.TemporaryDirectory() as folder:
        with picture_writer(video := Path(folder, "video.mp4"), "mp4") as write:
            for shot in shots:
                write(shot.picture)
        track = mvhoi.analyse_clip(video, click=scene.click())
    for frame in np.flatnonzero(track.seen).tolist():
        box, shot = track.window(frame), shots[frame]
        hands, product = (crop(mask.astype(np.float32), box, WINDOW, 0) > 0.5 for mask in (shot.hand, shot.product))
        truth = touching(hands, grow(product, 20)) & inside_picture(box, track.size)
        counts += overlap(track.layers[frame].hand > 127, truth)
    return counts


def of_stills(count: int, scans: Path | None, looks: dict) -> str:
    hands, held, angles, errors = np.zeros(2), np.zeros(2), [], []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        still = make_still(seed, scans=scans, held_out=True, cropped=True, **looks)
        percept = load_perception("cpu").see(Box(0, 0, WINDOW, WINDOW), still.picture, still.valid).percept
        hands += overlap(percept.share(Label.HAND) > 0.5, still.hand)
        held += overlap(percept.share(Label.HELD) > 0.5, still.classes == Label.HELD)
        cosines = (percept.normals * along_rays(still.normals, still.points)[2::4, 2::4]).sum(-1)[
            (still.hand | still.product)[2::4, 2::4]
        ]
        angles.append(np.degrees(np.arccos(cosines.clip(-1, 1))))
        for joints in still.joints[still.holding & still.hand_seen]:
            apart = [np.linalg.norm(hand.joints[:, :2] - joints, axis=1).mean() for hand in percept.hands()]
            errors.append(min(apart, default=np.inf) / np.ptp(joints, axis=0).max())
    return (
        f"hand IoU {hands[0] / hands[1]:.3f}, held IoU {held[0] / held[1]:.3f}, normals "
        f"{np.median(np.concatenate(angles)):.0f} degrees, joints {np.median(errors):.0%} of the hand's length"
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--clips", type=int, default=12)
    parser.add_argument("--stills", type=int, default=40)
    parser.add_argument("--scans", type=Path)
    options = parser.parse_args()
    for name, looks in LOOKS.items() if options.stills else ():
        print(f"{name:8}", of_stills(options.stills, options.scans, looks), flush=True)
    if options.clips:
        both, either = np.transpose([of_clip(FIRST_SEED + clip, options.scans) for clip in range(options.clips)])
        print(f"{options.clips} clips: hand IoU {both.sum() / either.sum():.3f}; by clip", *(both / either).round(2))


if __name__ == "__main__":
    main()
