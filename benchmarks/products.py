"""Score products that are built from photos.

    python benchmarks/products.py real FOLDER... --sheets OUT
    python benchmarks/products.py scans SCANS [--tuning] [--sets N]

`real` takes folders of photos. It compares each product with its cut-outs from their own cameras, times it, and writes
a sheet for judging it by eye. `scans` photographs the scans that no network was trained on, from random elevations and
corners, and compares outlines from new viewpoints. Tune on `--tuning`, which takes generated wares and the other scans.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation
from sheets import photo_tile
from skimage.color import deltaE_ciede2000, rgb2lab

import mvhoi
from mvhoi.core.progress import Progress
from mvhoi.core.types import Box
from mvhoi.data.studio.packshots import SIDES, photograph
from mvhoi.data.studio.products import Model, load_scan, scans_in
from mvhoi.data.studio.wares import shop_model
from mvhoi.media.photos import find_photos
from mvhoi.product.build import reconstruct
from mvhoi.product.cameras.angles import camera_rotations
from mvhoi.product.matte.cutouts import cut_outs
from mvhoi.product.turntable import COLUMNS, framing, turntable
from mvhoi.vision.image import resize, to_float
from mvhoi.vision.masks import grow
from mvhoi.vision.raster import rasterise
from mvhoi.vision.shader import Shader

SIDE, TILE, VIEWPOINTS = 256, 400, 12
CORNER, ELEVATIONS = 35, (0, 45)  # Degrees: the most that a photo is from the side that its name gives; and its height.


def iou(first: np.ndarray, second: np.ndarray) -> float:
    return float((first & second).sum() / max((first | second).sum(), 1))


def from_own_cameras(product: mvhoi.Product, cutouts: np.ndarray) -> np.ndarray:
    """(N, 3): each photo's IoU; and its mean CIEDE2000 from the product unlit, and in the light that fits best."""
    shader, rows = Shader(product), []
    for number, cutout in enumerate(to_float(resize(one, SIDE)) for one in cutouts):
        pose = product.views[number].in_crop(Box(0, 0, *cutouts.shape[1:3]), SIDE)
        drawn, mask = shader.draw(pose, Box(0, 0, SIDE, SIDE)), cutout[..., 3] > 0.5
        inside = grow(mask & (drawn[..., 3] > 0.99), -1)
        normals = rasterise(product.vertices, product.faces, pose, (SIDE, SIDE)).interpolate(product.normals)[inside]
        ours, true, design = drawn[inside, :3], cutout[inside, :3], np.c_[normals, np.ones(len(normals))]
        ratios, weights = np.log((true.mean(1) + 0.02) / (ours.mean(1) + 0.02)), true.mean(1)
        gains = np.exp(design @ np.linalg.lstsq(design * weights[:, None], ratios * weights)[0])[:, None]
        errors = (deltaE_ciede2000(rgb2lab(each.clip(0, 1)), rgb2lab(true)).mean() for each in (ours, ours * gains))
        rows.append([iou(mask, drawn[..., 3] > 0.5), *errors])
    return np.array(rows)


def from_new_viewpoints(rng: np.random.Generator, model: Model, angles: np.ndarray, product: mvhoi.Product) -> float:
    """The mean IoU, with the product turned by its cameras' mean error, and its box centred and scaled."""
    ours, true = product.views.rotation[: len(angles)], camera_rotations(np.radians(np.pad(angles, ((0, 0), (0, 1)))))
    turned = Rotation.from_matrix(true.mT @ ours).mean().apply(product.vertices.astype(float))
    turned = (turned - (turned.min(0) + turned.max(0)) / 2) / np.linalg.norm(np.ptp(turned, axis=0))
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in model.meshes)])
    faces = np.concatenate([mesh.faces + start for mesh, start in zip(model.meshes, starts, strict=False)])
    truth = model.points / np.linalg.norm(2 * model.extent), np.vstack([faces, faces[:, ::-1]]).astype(np.int32)
    poses = framing(1.2 * truth[0], rng.uniform((0, -15), (360, 50), (VIEWPOINTS, 2)), SIDE)
    pairs = (
        (rasterise(*mesh, poses[i], (SIDE, SIDE)).covered for mesh in (truth, (turned, product.faces)))
        for i in range(VIEWPOINTS)
    )
    return float(np.mean([iou(*pair) for pair in pairs]))


def random_aims(rng: np.random.Generator, count: int) -> np.ndarray:
    return np.c_[90 * np.arange(count) + rng.uniform(-CORNER, CORNER, count), rng.uniform(*ELEVATIONS, count)]


def built_from(model: Model, angles: np.ndarray) -> mvhoi.Product:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{side}.png") for side in SIDES[: len(angles)]]
        for path, aim in zip(paths, angles, strict=True):
            Image.fromarray(photograph(model, *aim)).save(path)
        return mvhoi.build_product(paths)


def score_scans(folder: Path, tuning: bool, sets: int) -> None:
    models = [load_scan(path) for path in scans_in(folder, held_out=not tuning)]
    models += [shop_model(np.random.default_rng(seed)) for seed in range(12 * tuning)]
    for count in (4, 1):
        scores = []
        for number, model in enumerate(models):
            for rng in np.random.default_rng([number, count, tuning]).spawn(sets):
                angles = random_aims(rng, count)
                scores.append(from_new_viewpoints(rng, model, angles, built_from(model, angles)))
            print(f"{model.kind:16}", *(f"{score:.3f}" for score in scores[-sets:]), flush=True)
        print(f"{count} photos: mean IoU {np.mean(scores):.3f}")


def score_real(folders: list[Path], sheets: Path | None) -> None:
    rows, seconds = [], []
    mvhoi.build_product(folders[0])  # Loads the models.
    for folder in folders:
        paths, began = find_photos([folder]), time.perf_counter()
        cutouts = cut_outs(paths, "cpu", Progress())
        product = reconstruct(photos := cutouts.copy(), [path.name for path in paths], "cpu", Progress())
        seconds += [time.perf_counter() - began] * (len(paths) == 4)
        # A product that lay down has been stood up.
        cutouts = np.array(
            [
                max((np.rot90(one, k) for k in (0, 1, -1)), key=lambda it: (it == its)[..., 3].sum())
                for one, its in zip(cutouts, photos, strict=True)
            ]
        )
        rows.append(from_own_cameras(product, cutouts).mean(0))
        name = folder.parent.name if folder.name == "product" else folder.name
        print(f"{name:16}", *(f"{value:.3f}" for value in rows[-1]), flush=True)
        if sheets:
            tiles = [photo_tile(path, TILE) for path in paths[:COLUMNS]]
            above = np.hstack(tiles + [np.full_like(tiles[0], 255)] * (COLUMNS - len(tiles)))
            sheets.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.vstack([above, turntable(product, TILE)[-2 * TILE :]])).save(sheets / f"{name}.png")
    print("mean IoU {:.3f}; CIEDE2000 {:.2f} unlit and {:.2f} lit".format(*np.mean(rows, 0)))
    print(f"seconds for four photos: {np.round(sorted(seconds), 1)}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=("real", "scans"))
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--sheets", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--sets", type=int, default=4)
    options = parser.parse_args()
    if options.what == "real":
        score_real(options.folders, options.sheets)
    else:
        score_scans(options.folders[0], options.tuning, options.sets)


if __name__ == "__main__":
    main()
