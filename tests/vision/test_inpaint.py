import numpy as np

from mvhoi.vision.inpaint import inpaint


def test_an_edge_is_carried_through_a_hole_and_the_rest_is_left():
    truth = np.where(np.arange(192)[:, None, None] < 96, np.uint8([200, 40, 40]), np.uint8([30, 30, 220])).repeat(
        192, 1
    )
    hole = np.zeros((192, 192), bool)
    hole[66:126, 76:116] = True
    painted = inpaint(np.where(hole[..., None], np.uint8(255), truth), ~hole, hole)
    assert np.array_equal(painted[~hole], truth[~hole])
    assert (np.abs(painted.astype(int) - truth).max(-1)[hole] < 30).mean() > 0.9
