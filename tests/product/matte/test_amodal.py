import cv2
import numpy as np
import pytest
from helpers import iou
from sketches import make_sketch

from mvhoi.data.products import make_model, photograph
from mvhoi.product.matte.amodal import completed_amodally
from mvhoi.vision.image import blur, resize
from mvhoi.vision.masks import grow, solidity


@pytest.mark.parametrize("kind", ["box", "can"])
def test_what_fingers_hide_gets_the_products_outline_and_colours(kind):
    shot = make_sketch(7, frames=2, source=kind).shot(0)
    photo, mask = completed_amodally("cpu", cv2.cvtColor(shot.picture, cv2.COLOR_RGB2RGBA), shot.product)
    assert solidity(shot.product) < 0.9 < 0.96 < solidity(mask)
    assert grow(shot.product | shot.hand, 3)[mask].mean() > 0.98
    made_up, own, skin = photo[mask & shot.hand, :3], shot.picture[shot.product], shot.picture[shot.hand]
    assert np.abs(np.median(made_up, 0) - np.median(skin, 0)).max() > 30
    assert np.abs(made_up[:, None][::20].astype(int) - own[::20]).max(-1).min(1).mean() < 8
    assert (photo[..., :3] == shot.picture)[~grow(shot.hand, 12) & shot.product].mean() > 0.97


@pytest.mark.parametrize("kind", ["cup", "toy"])
@pytest.mark.parametrize("seed", range(5, 8))
def test_wood_that_shows_through_a_handle_or_between_legs_is_no_hand(kind, seed):
    rng = np.random.default_rng(seed)
    product = np.pad(photograph(make_model(rng, kind), 0, 10), ((70, 70), (70, 70), (0, 0)))
    truth = product[..., 3] > 127
    room = np.array([190, 140, 95]) * (1 + resize(rng.normal(0, 0.07, (120, 6)), 524))[..., None]
    room[:300] = 215, 215, 220
    room *= 1 - 0.35 * blur(np.roll(truth, (10, 30), (0, 1)), 8)[..., None]
    photo = np.where(truth[..., None], product[..., :3], room.clip(0, 255)).astype(np.uint8)
    assert iou(completed_amodally("cpu", cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA), truth)[1], truth) == 1
