"""Compare the priors on finished videos of generated clips: python benchmarks/priors.py [FIRST_SEED [COUNT]]."""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import mvhoi
from mvhoi.api.method import PRIORS
from mvhoi.data.scenes import make_scene
from mvhoi.evaluate.metrics.pictures import Lpips, psnr
from mvhoi.media.clip import Clip
from mvhoi.models.mdop.framing import channels_first
from mvhoi.vision.crops import crop, tight_box

SCORED, SIDE = range(5, 60, 6), 96


def main(first: int = 6000, count: int = 3) -> None:
    scores, lpips = defaultdict(list), Lpips()
    for scene in (make_scene(seed, size=(360, 480)) for seed in range(first, first + count)):
        truth = [scene.shot(frame, swapped=True) for frame in SCORED]
        boxes = [tight_box(shot.product) for shot in truth]
        wanted = np.stack([crop(shot.picture, box, SIDE) for shot, box in zip(truth, boxes, strict=True)])
        with tempfile.TemporaryDirectory() as name:
            video, photos, output = (Path(name, file) for file in ("video.mp4", "photos", "out.mkv"))
            scene.write_video(video)
            scene.write_photos(photos)
            track, product = mvhoi.analyse_clip(video, click=scene.click()), mvhoi.build_product(photos)
            for prior in PRIORS:
                mvhoi.swap(video, product, output, track=track, prior=prior, overwrite=True)
                clip = Clip.open(output)
                found = np.stack(
                    [crop(clip.frame(i).picture(), box, SIDE) for i, box in zip(SCORED, boxes, strict=True)]
                )
                pair = channels_first(found), channels_first(wanted)
                scores[prior].append([float(measure(*pair).mean()) for measure in (psnr, lpips)])
    for prior, figures in scores.items():
        print("{:9} PSNR {:.2f}  LPIPS {:.3f}".format(prior, *np.mean(figures, 0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
