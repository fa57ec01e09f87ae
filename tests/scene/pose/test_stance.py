from types import SimpleNamespace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import UP
from mvhoi.models.motion.odometry import integrate
from mvhoi.scene.pose.stance import stances

ACROSS = np.array([1.0, 0, 0])


def stance(encoded, seen, spread, width):
    mask = cv2.rectangle(np.zeros((200, 200), np.uint8), (100 - width, 80), (100 + width, 120), 1, -1) > 0
    mask[:, 95:110] = False  # A hand
    ups, spreads = stances(encoded[None], [SimpleNamespace(up=seen, spread=spread, forms=np.eye(6)[1])], [mask])
    return ups[0], spreads[0]


def test_a_long_outline_gives_the_axis_only_where_the_networks_are_unsure():
    assert abs(stance(UP, UP, 0.45, 80)[0] @ ACROSS) > 0.99
    assert stance(UP, UP, 0.08, 80)[0] @ UP > 0.99


def test_opinions_that_differ_are_less_sure_than_those_that_agree():
    assert stance(UP, ACROSS, 0.2, 20)[1] > 1.4 * stance(UP, UP, 0.2, 20)[1]


def test_turns_that_are_read_short_are_put_right_by_either_end_of_the_axis():
    truth = Rotation.from_rotvec(np.outer(np.arange(1, 9), (0, 0, 0.4)))
    ups, short = truth.apply(UP) * (-1) ** np.arange(8)[:, None], np.tile((0, 0, 0.25), (8, 1))
    errors = [
        (integrate(Rotation.identity(), short, ups, np.full(8, spread))[-1] * truth[-1].inv()).magnitude()
        for spread in (0.1, 99)
    ]
    assert errors[0] < errors[1] / 3
