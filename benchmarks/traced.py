"""Score the composite against path-traced true swaps, given the new product's true pose and size.

    python benchmarks/traced.py WORK [--seeds N ...]

It needs Mitsuba 3. The default seeds are for reporting only; tune on others. WORK keeps the pictures for the next run.
The plate, the light, the hands and the product are ours, from the clip and four photos.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import mvhoi
from mvhoi.core.types import Poses, TargetPoses, Track
from mvhoi.data.scenes import Scene, make_scene
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.render.composite import Compositor
from mvhoi.vision.masks import hull
from mvhoi.vision.rotations import along_rays

FRAMES, SIZE, STRIDE, PATHS = 12, (288, 384), 4, 16


def filmed(scene: Scene, folder: Path) -> dict[str, np.ndarray]:
    if not (folder / "truth.npz").exists():
        scene.write_photos(folder / "photos")
        shots = [scene.shot(frame, samples=PATHS) for frame in range(FRAMES)]
        with picture_writer(folder / "video.mkv", "matroska") as write:
            for shot in shots:
                write(shot.picture)
        swaps = [scene.shot(frame, swapped=True, samples=PATHS) for frame in range(0, FRAMES, STRIDE)]
        regions = [
            hull(old.product | new.product | old.fingers) for old, new in zip(shots[::STRIDE], swaps, strict=True)
        ]
        np.savez(folder / "truth.npz", pictures=[one.picture for one in swaps], hoi=regions)
    return dict(np.load(folder / "truth.npz"))


def true_poses(scene: Scene, track: Track, product: mvhoi.Product) -> TargetPoses:
    low, high = product.vertices.min(0), product.vertices.max(0)
    metres, rows = 2 * scene.target.extent[1] / (high - low)[1], []
    for frame in range(FRAMES):
        camera, world = scene.camera(frame), scene.swap.pose(frame)
        pose = camera.view @ world
        place, old = pose[:3, 3], scene.poses[frame, :3, 3]
        depth = (np.linalg.norm(old) - np.linalg.norm(place)) * camera.focal / -old[2] / track.poses.scale[frame]
        turn, nearness = along_rays(pose[:3, :3].T, place).T, metres / -place[2]
        rows.append((turn, camera.project(world[:3, 3]), camera.focal * nearness, nearness, depth))
    *poses, depths = map(np.array, zip(*rows, strict=True))
    return TargetPoses(Poses(*poses).of_part(np.eye(3), -(low + high) / 2), np.zeros((FRAMES, 4)), depths=depths)


def score(work: Path, seed: int) -> float:
    scene, folder = make_scene(seed, FRAMES, SIZE, cut=False, action=("show", "pick")[seed % 2]), work / str(seed)
    truth, video = filmed(scene, folder), folder / "video.mkv"
    track, product = mvhoi.analyse_clip(video, click=scene.click()), mvhoi.build_product(folder / "photos")
    compositor, rows, psnrs = Compositor(track, product, true_poses(scene, track, product)), [], []
    for frame, true, hoi in zip(list(Clip.open(video).frames())[::STRIDE], *truth.values(), strict=True):
        source = frame.picture()
        if track.seen[frame.index]:
            frame.edited(compositor.render(frame))
        rows.append(np.hstack([source, frame.picture(), true]))
        psnrs.append(-10 * np.log10(np.square(frame.picture()[hoi] / 255 - true[hoi] / 255).mean()))
    Image.fromarray(np.vstack(rows)).save(folder / "sheet.png")
    print(f"{seed} {scene.source.kind:>8} to {scene.target.kind:8} {np.mean(psnrs):.1f} dB", flush=True)
    return float(np.mean(psnrs))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(40000, 40006))
    options = parser.parse_args()
    print(f"HOI-region PSNR: {np.mean([score(options.work, seed) for seed in options.seeds]):.2f} dB")


if __name__ == "__main__":
    main()
