"""Measure MDOP's view weights, its drift and its speed: python benchmarks/rollout.py [--mdop CKPT] [--plot PNG]."""

import argparse
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from generated_pairs import ANGLES, Pair
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

from mvhoi.core.types import ANCHOR_STRIDE, LATENT, Anchor
from mvhoi.evaluate.metrics.pictures import psnr
from mvhoi.models.mdop.checkpoints import Networks, load_networks
from mvhoi.models.mdop.framing import channels_first
from mvhoi.priors.mdop.drive import Drive, drive_for
from mvhoi.priors.mdop.transfer import Transfer
from mvhoi.vision.crops import crop, on_white, tight_box

STEPS, SEGMENT, EARLY, LATE = 102, 20, slice(8, 13), slice(98, 103)
PHOTO_DIRECTIONS = np.c_[np.sin(ANGLES[:, 0]), ANGLES[:, 1], np.cos(ANGLES[:, 0])]


def rolled_out(networks: Networks, pair: Pair, drive: Drive) -> tuple[Transfer, list[Anchor]]:
    transfer = Transfer(networks, pair.photos(), ANGLES, pair.truth(0))
    return transfer, list(transfer.anchors(drive))


def true_drive(pair: Pair) -> Drive:
    """The true rotations, which leave MDOP's own faults alone to be measured."""
    return Drive(torch.zeros(len(pair) // ANCHOR_STRIDE, LATENT), pair.rotations @ pair.rotations[0].T)


def measured(networks: Networks, pair: Pair, drive: Drive) -> list[float]:
    """PSNR round steps 10 and 100, and how often the top weight is on the photo nearest the true and drawn view."""
    (transfer, anchors), figures = rolled_out(networks, pair, drive), []
    for steps in (EARLY, LATE):
        pictures = []
        for step in range(len(anchors))[steps]:
            truth = pair.truth(ANCHOR_STRIDE * step)
            box = tight_box(truth.mask)
            pictures.append([crop(transfer.framed(anchors[step]), box, 128), on_white(truth, box, 128)])
        figures.append(float(psnr(*channels_first(np.array(pictures)[..., :3]).unbind(1)).mean()))
    chosen = np.array([anchor.weights.argmax() for anchor in anchors[1:]])
    true = pair.rotation(slice(ANCHOR_STRIDE, None, ANCHOR_STRIDE))
    drawn = np.array([anchor.rotation for anchor in anchors[1:]])
    right, consistent = (chosen == (views[:, 2] @ PHOTO_DIRECTIONS.T).argmax(1) for views in (true, drawn))
    return [*figures, right.mean(), right[:SEGMENT].mean(), consistent.mean()]


def plot_full_turn(networks: Networks, path: Path) -> None:
    degrees = np.arange(0, 361, 2.5)
    rotations = Rotation.from_euler("yx", np.c_[-degrees, np.full(len(degrees), 10)], degrees=True).as_matrix()
    pair = replace(Pair.of(100, 1), rotations=rotations, own=np.eye(3))
    weights = np.array([anchor.weights for anchor in rolled_out(networks, pair, true_drive(pair))[1]])
    figure = Figure((6.4, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(degrees[::ANCHOR_STRIDE], weights, label=["front", "right", "back", "left"])
    axes.set(xlabel="true view, in degrees right of the front", ylabel="weight", xticks=range(0, 361, 90))
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)


def timed(networks: Networks) -> None:
    pair = Pair.of(100, 20)
    source, photos, first, seconds = pair.source(), pair.photos(), pair.truth(0), []
    for _ in range(3):
        began = time.perf_counter()
        drive = drive_for(networks, source)
        read = time.perf_counter()
        count = len(list(Transfer(networks, photos, ANGLES, first).anchors(drive)))
        seconds.append((read - began, time.perf_counter() - read))
    print("{} anchors, median of three: motion encoder {:.2f} s, MDOP {:.2f} s".format(count, *np.median(seconds, 0)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--mdop", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--count", type=int, default=3)
    options = parser.parse_args()
    networks = load_networks("cpu", options.mdop)
    timed(networks)
    if options.plot:
        plot_full_turn(networks, options.plot)
    pairs = [Pair.of(seed, STEPS) for seed in range(options.first, options.first + options.count)]
    read = cache(lambda pair: drive_for(networks, pair.source()))
    for name, drive in (
        ("source crops, free", lambda pair: read(pair).freed()),
        ("source crops", read),
        ("true rotations", true_drive),
    ):
        if pairs:
            early, late, true, opening, drawn = np.mean([measured(networks, pair, drive(pair)) for pair in pairs], 0)
            print(
                f"driven by {name}: PSNR {early:.2f} round step 10 and {late:.2f} round step 100; the largest weight "
                f"is on the photo nearest the true view in {true:.0%} of anchors ({opening:.0%} of the first "
                f"{SEGMENT}), and the drawn view in {drawn:.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
