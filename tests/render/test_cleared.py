import numpy as np

from mvhoi.core.types import DEEPEST
from mvhoi.render.cleared import Cleared


def test_a_finger_and_a_sticker_hide_the_product_and_a_floating_fingertip_does_not():
    alpha, z, silhouette = np.zeros((3, 60, 60), np.float32)
    silhouette[10:50, 10:50] = 1
    finger, fingertip, sticker = np.s_[40:46, :30], np.s_[15:18, 30:33], np.s_[26:29, 30:33]
    for place, nearness in (finger, 1), (fingertip, 1), (sticker, DEEPEST):
        alpha[place], z[place] = 1, nearness
    front = Cleared(None, None, alpha, z, None).before(0 * z, silhouette)
    assert (front[finger].min(), front[sticker].min(), front[fingertip].max()) == (1, 1, 0)
