from types import SimpleNamespace

import numpy as np
import pytest
from sketches import make_sketch
from truth_metrics import rotation_errors

from mvhoi.core.types import UP, WINDOW, Box
from mvhoi.models.motion.runtime import load_reader
from mvhoi.scene.pose.estimator import PoseEstimator
from mvhoi.scene.tracking.frames import HALF, TrackedFrame, linked
from mvhoi.vision.crops import crop, window_round
from mvhoi.vision.image import resize


def errors_with_true_masks(scene, frames):
    run, hands = [], []
    for frame in range(frames):
        shot = scene.shot(frame)
        box = window_round(shot.product, Box(0, 0, *scene.size), run[-1].box if run else None)
        mask = crop(shot.product.astype(np.float32), box, WINDOW) > 0.5
        hands.append(crop(shot.hand.astype(np.float32), box, HALF) - 0.5)
        key = [] if frame % 3 == 0 else None
        picture = crop(shot.picture, box, WINDOW)
        tracked = TrackedFrame(frame, box, picture, resize(picture, HALF), np.ones_like(mask), mask, key).with_mask(
            mask
        )
        run.append(linked(run[-1], tracked) if frame else tracked)
    estimator = PoseEstimator(load_reader("cpu"), "cpu", scene.size)
    level = {place: SimpleNamespace(vertical=UP) for place, one in enumerate(run) if one.is_key}
    poses = estimator.facing_forwards(estimator.solve(run, hands, level, np.zeros(frames, bool), None).poses, 0)[0]
    return rotation_errors(poses.rotation, scene.rotation[:frames])


# A bottle whose highlight is stronger than its print, and a narrow one that turns too fast for the encoder.
@pytest.mark.parametrize("seed", [1013, 2029])
def test_a_fast_spin_of_a_round_object_is_not_lost(seed):
    scene = make_sketch(seed)
    assert np.degrees(np.ptp(scene.spin[:22])) > 200
    assert np.percentile(errors_with_true_masks(scene, 22), 85) < 15


def test_a_full_turn_ends_facing_front_though_fingers_hide_most_of_the_print():
    scene = make_sketch(9028)
    assert np.degrees(np.ptp(scene.spin[:34])) > 355
    assert errors_with_true_masks(scene, 34)[-1] < 8
