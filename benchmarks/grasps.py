"""Score tilt, size, contact and support on generated clips with real grasps.

    python benchmarks/grasps.py WORK [--seeds N ...] [--scans DIR] [--processes N]

The default seeds are for reporting only; tune on others. WORK keeps the clips for the next run. A quarter of the clips
hold the product still, and the new product's height is given.
"""

import argparse
import multiprocessing
import os
from functools import partial
from pathlib import Path

import numpy as np

import mvhoi
from mvhoi.core.types import Y_UP, TargetPoses, Track
from mvhoi.data.scenes import Scene, make_scene
from mvhoi.media.writer import picture_writer
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.vision.distance import distance_field, distances
from mvhoi.vision.hand import TIPS
from mvhoi.vision.rotations import along_rays
from mvhoi.vision.skinning import hand_model

FRAMES, SIZE, STRIDE = 36, (480, 640), 3
TOUCHING = 0.002  # Metres, within which a true fingertip grips the old object or that rests on the table.


def scene_of(seed: int, scans: Path | None = None) -> Scene:
    action = ("turn", "show", "pick", "show")[seed % 4]
    turn = 0 if seed % 4 == 3 else None if action != "turn" else (-1) ** (seed // 4) * 150
    return make_scene(seed, FRAMES, SIZE, turn=turn, action=action, cut=False, scans=scans, held_out=True)


def filmed(scene: Scene, folder: Path) -> tuple[Path, Path]:
    video, photos = folder / "video.mp4", folder / "photos"
    if not video.exists():
        scene.write_photos(photos)
        with picture_writer(video, "mp4") as write:
            for frame in range(len(scene)):
                write(scene.shot(frame).picture)
    return video, photos


def errors(scene: Scene, track: Track, product: mvhoi.Product, target: TargetPoses) -> dict[str, np.ndarray]:
    """Our product and our moves of the fingers are put into the true scene, at the old object's true distance."""
    field = distance_field(product.vertices[product.faces].astype(float), 0.5)
    rows: dict[str, list] = {"tilt": [], "size": [], "fingers": [], "support": []}
    layout, rig, model = scene.performance.layout, scene.person.body.rig, hand_model()
    for frame in np.flatnonzero(track.seen)[::STRIDE].tolist():
        camera, moment, pose = scene.camera(frame), scene.performance.at(frame), target.poses[frame]
        centre, turn = scene.poses[frame, :3, 3], scene.rotation[frame]
        pixels = camera.focal / -centre[2]
        metres = track.poses.scale[frame] / pixels
        size = pose.scale[0] / pixels * (1 - track.poses.perspective[frame] * target.depths[frame])
        origin = np.r_[
            (pose.centre[0] - camera.project(moment.pose[:3, 3])) * Y_UP / pixels, target.depths[frame] * metres
        ]
        rows["tilt"].append(np.degrees(np.arccos(np.clip(track.poses.rotation[frame, :, 1] @ turn[:, 1], -1, 1))))
        rows["size"].append(100 * abs(size * product.extent[1] / scene.target.extent[1] - 1))
        if layout.resting and abs(moment.pose[1, 3] - layout.subject[1]) < TOUCHING:
            vertical = along_rays(camera.pose[1, :3], centre)
            lowest = ((size * product.vertices @ pose.rotation[0].T + origin) @ vertical).min()
            rows["support"].append(1000 * abs(lowest + moment.pose[1, 3] - layout.table))
        for side, hand in enumerate(scene.performance.hands_at(frame)):
            tips = rig.spheres_at(hand.moved(np.linalg.inv(moment.pose)))[TIPS]
            gripping = distances(scene.source.field, tips[:, :3]) - tips[:, 6] < TOUCHING
            before, after = (
                model.skeleton(hands.frames[frame, side], hands.angles[frame, side])[1][TIPS]
                for hands in (track.hands, target.hands)
            )
            moved = tips[:, :3] @ turn.T + (after - before) * metres * track.hands.present[frame, side]
            gaps = distances(field, (moved - origin) @ pose.rotation[0] / size) * size - tips[:, 6]
            rows["fingers"] += [*1000 * np.abs(gaps[gripping])]
    return {name: np.array(values) for name, values in rows.items()}


def score(work: Path, scans: Path | None, seed: int) -> dict[str, np.ndarray]:
    scene = scene_of(seed, scans)
    video, photos = filmed(scene, work / str(seed))
    try:
        track, product = mvhoi.analyse_clip(video, click=scene.click()), mvhoi.build_product(photos)
    except mvhoi.InputError as error:
        print(f"{seed} refused, and scored as 90 degrees off: {error}")
        return {"tilt": np.full(FRAMES // STRIDE, 90.0)}
    mvhoi.save(track, work / str(seed) / "track", overwrite=True)
    found = errors(scene, track, product, rigid_poses(track, product, Adjustments(height=2 * scene.target.extent[1])))
    medians = (f"{name} {np.median(values):.1f}" for name, values in found.items() if len(values))
    print(f"{seed} {scene.source.kind:>8} to {scene.target.kind:8}", *medians, flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(30000, 30016))
    parser.add_argument("--scans", type=Path)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(options.processes) as pool:
        clips = list(pool.imap(partial(score, options.work, options.scans), options.seeds))
    for name, unit in {"tilt": "degrees", "size": "percent", "fingers": "mm", "support": "mm"}.items():
        if len(values := np.concatenate([clip.get(name, []) for clip in clips])):
            print(f"{name}: median {np.median(values):.1f}, 95th percentile {np.percentile(values, 95):.1f} {unit}")


if __name__ == "__main__":
    main()
