import numpy as np
from helpers import iou

from mvhoi import sam as sams
from mvhoi.crops import crop, window_round
from mvhoi.motion.loading import light_encoder
from mvhoi.motion.reader import load_reader
from mvhoi.sam import BOTTOM_RIGHT, TOP_LEFT, Sam
from mvhoi.selection.candidates import corners_of
from mvhoi.types import WINDOW, Box


def test_translated_sam_agrees_with_pytorchs_for_any_number_of_memories(sam, job, monkeypatch):
    monkeypatch.setattr(sams, "load_graphs", lambda names, parts, *_: [part.on("cpu") for part in parts().values()])
    first, later = job.scene.shot(0), job.scene.shot(6)
    box = window_round(first.product, Box(0, 0, *job.scene.size))
    mask, masks = crop(first.product.astype(np.float32), box, WINDOW) > 0.5, []
    for network in (sam, Sam("cpu")):
        features, next_features = (network.encode(crop(shot.picture, box, WINDOW)) for shot in (first, later))
        (guess,) = network.prompt(features, corners_of(mask), [TOP_LEFT, BOTTOM_RIGHT], several=False)
        memory = network.remember(features, mask, guess)
        followed = [
            network.follow(next_features, [memory] * 1 + [memory] * (count > 2), [memory] * min(count, 2))
            for count in (0, 3)
        ]
        masks.append([one.logits > 0 for one in (guess, *followed)])
    assert min(map(iou, *masks)) > 0.96


def test_the_translated_encoder_equals_pytorchs():
    crops, pairs = np.random.default_rng(0).random((11, 4, 96, 96), np.float32), np.c_[np.arange(9), np.arange(9) + 2]
    (stances, turns, _), (its_stances, its_turns, _) = (
        each.read(crops, pairs) for each in (load_reader("cpu"), light_encoder("cpu").reader())
    )
    np.testing.assert_allclose(turns, its_turns, atol=1e-4)
    np.testing.assert_allclose(stances.up, its_stances.up, atol=1e-4)
