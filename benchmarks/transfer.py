"""Score stage 1 on cross-object transfer, beside its baselines.

    python benchmarks/transfer.py [--mdop CKPT] [--blind CKPT] [--table TEST.csv] [--rigid] [--first SEED] [--count N]

Without a table it generates cases from designs that training never draws. Seeds below 100 are for tuning.
`--blind` is an MDOP that was fine-tuned with `references = [0, 0]`.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from generated_pairs import Pair
from PIL import Image

from mvhoi.api.anchors import by_rigid, first_picture, photos_of
from mvhoi.core.types import ANCHOR_STRIDE, Cutout
from mvhoi.data.layout import TransferCase, read_transfer_cases
from mvhoi.evaluate.metrics.pictures import Lpips, psnr, ssim
from mvhoi.media.writer import picture_writer
from mvhoi.models.mdop.checkpoints import Networks, load_networks
from mvhoi.models.mdop.framing import channels_first, whole_box
from mvhoi.priors.mdop.drive import Drive, drive_for
from mvhoi.priors.mdop.transfer import Transfer
from mvhoi.vision.crops import crop, on_white, recrop, tight_box, tight_on_white
from mvhoi.vision.image import blur, to_bytes

CPU, SCORED_SIDE, STEPS = "cpu", 128, 5


def write_cases(folder: Path, seeds: range) -> Path:
    rows = ["video_id,obj_name,video_path,obj_mask_path,motion_path,motion_mask_path"]
    for seed in seeds:
        pair, own = Pair.of(seed, STEPS), folder / str(seed)
        own.mkdir()
        for side, photo in zip(("front", "right", "back", "left"), pair.photos(), strict=True):
            Image.fromarray(photo.picture).save(own / f"{side}.png")
        for name, cutouts in (("truth", list(map(pair.truth, range(len(pair))))), ("motion", pair.source())):
            with (
                picture_writer(own / f"{name}.mkv", "matroska") as write,
                picture_writer(own / f"{name}-mask.mkv", "matroska") as write_mask,
            ):
                for cutout in cutouts:
                    write(cutout.picture)
                    write_mask(cutout.mask * np.uint8(255))
        clips = (f"{seed}/{name}.mkv" for name in ("truth", "truth-mask", "motion", "motion-mask"))
        rows.append(f"{seed},{seed},{','.join(clips)}")
    (folder / "test.csv").write_text("\n".join(rows))
    return folder / "test.csv"


def blurred_mean(photos: list[Cutout], first: Cutout) -> np.ndarray:
    mean = blur(np.mean([tight_on_white(photo, SCORED_SIDE) for photo in photos], 0), SCORED_SIDE / 40)
    blank = np.float32([255, 255, 255, 0])
    placed = recrop(mean - blank, tight_box(first.mask), whole_box(first), len(first.mask), outside=0)
    return to_bytes((placed + blank) / 255)


def scores(found: list[np.ndarray], truth: list[Cutout], lpips: Lpips) -> list[float]:
    """PSNR, SSIM, LPIPS and the outline's IoU, in the square round the true object."""
    boxes = [tight_box(one.mask) for one in truth]
    ours = channels_first(np.stack([crop(it, box, SCORED_SIDE) for it, box in zip(found, boxes, strict=True)]))
    true = channels_first(np.stack([on_white(it, box, SCORED_SIDE) for it, box in zip(truth, boxes, strict=True)]))
    inside, wanted = ours[:, 3] > 0.5, true[:, 3] > 0.5
    iou = (inside & wanted).sum((1, 2)) / (inside | wanted).sum((1, 2))
    return [
        float(each.mean()) for each in (*(measure(ours[:, :3], true[:, :3]) for measure in (psnr, ssim, lpips)), iou)
    ]


def methods(
    case: TransferCase, drives: tuple[Drive, Drive], networks: Networks, blind: Networks | None, rigid: bool
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each method's pictures at frames 4, 8 and so on."""
    (photos, angles), first = photos_of(case), first_picture(case)
    transfer = Transfer(networks, photos, angles, first)
    yield "first frame repeated", [transfer.framed(transfer.start)] * STEPS
    yield "blurred mean of the photos", [blurred_mean(photos, first)] * STEPS
    rollouts = {"MDOP, another clip's motion": (transfer, drives[1]), "MDOP": (transfer, drives[0])}
    rollouts["MDOP, free"] = transfer, drives[0].freed()
    if blind:
        rollouts["DisMo-style, no references"] = Transfer(blind, [], angles[:0], first), drives[0]
    for name, (rollout, drive) in rollouts.items():
        yield name, [rollout.framed(anchor) for anchor in islice(rollout.anchors(drive), 1, None)]
    if rigid:
        yield "rigid", list(by_rigid(case, CPU, networks.pose_reader))[ANCHOR_STRIDE::ANCHOR_STRIDE]


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("--mdop", "--blind", "--table", "--sheet"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--rigid", action="store_true")
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--count", type=int, default=12)
    options = parser.parse_args()
    networks, blind = load_networks(CPU, options.mdop), options.blind and load_networks(CPU, options.blind)
    results, tiles, lpips = defaultdict(list), [], Lpips()
    with tempfile.TemporaryDirectory() as folder:
        seeds = range(options.first, options.first + options.count)
        table = options.table or write_cases(Path(folder), seeds)
        # The authors' first frame need not be that of the true clip.
        cases = [replace(it, first_frame=None) for it in read_transfer_cases(table)]
        drives = [drive_for(networks, case.motion.cutouts()) for case in cases]
        others = drives[1:] + drives[:1] if len(cases) > 1 else [drive_for(networks, Pair.of(0, STEPS).source())]
        for case, *pair in zip(cases, drives, others, strict=True):
            truth = list(case.truth.cutouts())[ANCHOR_STRIDE::ANCHOR_STRIDE][:STEPS]
            tiles.append([on_white(one, whole_box(one), SCORED_SIDE)[..., :3] for one in truth])
            for name, found in methods(case, tuple(pair), networks, blind, options.rigid):
                results[name].append(scores(found[: len(truth)], truth, lpips))
                if name in ("MDOP", "MDOP, free"):
                    tiles[-1] += [crop(one, whole_box(truth[0]), SCORED_SIDE)[..., :3] for one in found[: len(truth)]]
    print(f"{len(cases)} cases{'':22} PSNR   SSIM  LPIPS    IoU")
    for name, rows in results.items():
        print("{:28} {:6.2f} {:6.3f} {:6.3f} {:6.3f}".format(name, *np.mean(rows, 0)))
    if options.sheet:
        Image.fromarray(np.vstack([np.hstack(row) for row in tiles])).save(options.sheet)


if __name__ == "__main__":
    main()
