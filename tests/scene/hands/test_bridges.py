import numpy as np

from mvhoi.scene.hands.bridges import bridges

BOX, ANYWHERE = np.zeros((192, 192), bool), np.ones((192, 192))
BOX[60:120, 60:130] = True


def hands(*pieces):
    mask = np.zeros_like(BOX)
    for piece in pieces:
        mask[piece] = True
    return mask


def test_fingertips_over_a_box_are_joined_to_the_wrist_below_it():
    shown = hands(np.s_[120:, 80:110], np.s_[52:60, 75:83], np.s_[52:60, 105:113])
    assert bridges(shown, BOX, ANYWHERE)[62:118, 82:108].all()
    assert not bridges(shown, BOX, ANYWHERE)[:, :70].any()
    assert not bridges(shown, BOX, 0 * ANYWHERE).any()


def test_two_hands_are_not_joined_across_what_they_hold():
    assert not bridges(hands(np.s_[80:, 30:60], np.s_[80:, 130:160]), BOX, ANYWHERE).any()
