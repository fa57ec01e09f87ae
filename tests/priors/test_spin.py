import numpy as np
import pytest

from mvhoi.crops import crop, window_round
from mvhoi.data.scenes import make_scene
from mvhoi.metrics.swap import rotation_errors
from mvhoi.motion.reader import load_reader
from mvhoi.priors.rigid.estimator import PoseEstimator
from mvhoi.tracking.follower import distance_map
from mvhoi.tracking.sighting import Sighting, link
from mvhoi.types import WINDOW, Box


# A bottle whose highlight is stronger than its print, a narrow one that turns too fast for the encoder, and one
# whose back could pass for its front.
@pytest.mark.parametrize(("seed", "frames"), [(1013, 22), (2029, 22), (7001, 40)])
def test_a_spin_of_a_round_object_is_neither_lost_nor_stretched(seed, frames):
    scene, run = make_scene(seed), []
    for frame in range(frames):
        shot = scene.shot(frame)
        box = window_round(shot.product, Box(0, 0, *scene.size), run[-1].box if run else None)
        mask = crop(shot.product.astype(np.float32), box, WINDOW) > 0.5
        key = [] if frame % 3 == 0 else None
        run.append(Sighting(frame, box, crop(shot.picture, box, WINDOW), np.ones_like(mask), distance_map(mask), key))
        if frame:
            link(*run[-2:])
    estimator = PoseEstimator(load_reader("cpu"), scene.size)
    poses = estimator.facing_forwards(estimator.solve(run, None)[0], 0)[0]
    assert np.degrees(np.ptp(scene.spin[:frames])) > 200
    assert np.percentile(rotation_errors(poses.rotation, scene.rotation[:frames]), 85) < 15
