"""Train small video models from nothing, and score their swaps of unseen generated clips.

    python benchmarks/wan_learning.py WORK [--models full no-anchors ...] [--seeds N] [--clips N]

WORK/base comes from small_wan.py. Whatever is finished in WORK is not done again.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import product as combinations
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from PIL import Image

import mvhoi
from mvhoi.data.scenes import make_scene
from mvhoi.evaluate.metrics.pictures import Lpips, psnr
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.models.mdop.framing import channels_first
from mvhoi.render.wan.conditions import GREY
from mvhoi.render.wan.model import Request, WanModel
from mvhoi.train.prepare.command import prepare
from mvhoi.train.video.command import train_video
from mvhoi.vision.crops import crop, tight_box
from mvhoi.vision.image import to_float

MODELS = {"full": {}, "no-anchors": {"proxy": "none"}, "clean-crops": {"proxy": "clean"}, "no-weighting": {"eta": 0}}
WITHOUT_RETRAINING = {
    "one reference": {"references": 1},
    "no attention enhancement": {"alpha": 0},
    "plain chaining": {"cross_iterate": False},
}
PAPER = {"renderer": "wan", "prior": "combined", "noise": 1, "restore": False, "overwrite": True}
FIRST_SEED, FRAMES, SIZE, SCORED_SIDE = 4000, 81, (240, 320), 64
# The scenes and steps of two legs, which together take an hour on one core. The second starts from the first's model.
LEGS = {"": (200, 2000), "-further": (400, 2800)}


def trained(work: Path, runs: list[tuple[str, int]]) -> dict[str, Path]:
    models = dict.fromkeys(runs, work / "base")
    for number, (leg, (scenes, steps)) in enumerate(LEGS.items()):
        prepare(None, work / "samples", scenes, work / "base", progress=True)
        for name, seed in runs:
            changes = {"model": str(models[name, seed]), "samples": work / "samples", "seed": seed + 100 * number}
            train_video("small", work / f"{name}-{seed}{leg}", changes | {"steps": steps} | MODELS[name], progress=True)
            models[name, seed] = work / f"{name}-{seed}{leg}/model"
    return {f"{name}, seed {seed}": model for (name, seed), model in models.items()}


def filmed(work: Path, seed: int) -> Path:
    """A clip of ten segments, its true swap, its track and its product."""
    folder = work / f"clip-{seed}"
    if not (folder / "product").exists():
        scene = make_scene(seed, FRAMES, SIZE)
        scene.write_photos(folder / "photos")
        scene.write_video(folder / "video.mkv")
        with (
            picture_writer(folder / "truth.mkv", "matroska") as write,
            picture_writer(folder / "both.mkv", "matroska") as mark,
        ):
            for frame in range(FRAMES):
                truth = scene.shot(frame, swapped=True)
                write(truth.picture)
                mark((truth.product | truth.fingers | scene.shot(frame).product) * np.uint8(255))
        mvhoi.save(mvhoi.analyse_clip(folder / "video.mkv", click=scene.click()), folder / "track", overwrite=True)
        mvhoi.save(mvhoi.build_product(folder / "photos"), folder / "product")
    return folder


def hoi_crops(folder: Path, name: str) -> np.ndarray:
    """The square round the fingers and both products, in every fourth frame."""
    pairs = list(zip(Clip.open(folder / name).frames(), Clip.open(folder / "both.mkv").frames(), strict=True))[2::4]
    return np.stack([crop(it.picture(), tight_box(mask.picture()[..., 0] > 127), SCORED_SIDE) for it, mask in pairs])


def as_given(_: WanModel, request: Request, advance: object) -> np.ndarray:
    return to_float(request.stream)


def on_a_background(_: WanModel, request: Request, advance: object) -> np.ndarray:
    """A harder baseline: the anchors, with the composite in place of the grey round them."""
    bare = (np.abs(request.stream.astype(int) - GREY) < 6).all(-1, keepdims=True)
    return to_float(np.where(bare, request.start, request.stream))


def rows(models: dict[str, Path]) -> Iterator[tuple[str, dict[str, Any], Any]]:
    """Each row's name, its options, and what stands for the video model."""
    first = next(iter(models.values()))
    yield "the masked stream, anchors on grey", {"model": first}, as_given
    yield "the same, on the composite", {"model": first, "noise": 0.5}, on_a_background
    for name, model in models.items():
        yield name, {"model": model}, WanModel.generate
    for name, options in WITHOUT_RETRAINING.items():
        yield name, {"model": first, **options}, WanModel.generate
    yield "the composite renderer", {}, None


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("work", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["full", "no-anchors"])
    for name, default in (("--seeds", 1), ("--clips", 3)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    work = options.work
    models = trained(work, list(combinations(options.models, range(options.seeds))))
    scores, lpips, sheet = defaultdict(list), Lpips(), []
    for folder in (filmed(work, FIRST_SEED + number) for number in range(options.clips)):
        inputs = folder / "video.mkv", mvhoi.load_product(folder / "product"), folder / "out.mkv"
        track, tiles = mvhoi.load_track(folder / "track"), [hoi_crops(folder, "truth.mkv")]
        for name, own, generate in rows(models):
            with patch.object(WanModel, "generate", generate):
                mvhoi.swap(*inputs, track=track, **(PAPER | own if own else {"overwrite": True}))
            tiles.append(hoi_crops(folder, "out.mkv"))
            pair = channels_first(tiles[-1]), channels_first(tiles[0])
            scores[name].append([float(measure(*pair).mean()) for measure in (psnr, lpips)])
        sheet += [np.hstack([crops[time] for crops in tiles]) for time in (1, 10, 19)]
    for name, figures in scores.items():
        print("{:36} PSNR {:.2f}  LPIPS {:.3f}".format(name, *np.mean(figures, 0)))
    if sheet:
        Image.fromarray(np.vstack(sheet)).save(work / "sheet.png")


if __name__ == "__main__":
    main()
