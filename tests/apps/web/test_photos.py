import cv2
import numpy as np
from PIL import Image

from mvhoi.apps.web.photos import Photos


def test_a_loose_piece_that_the_user_keeps_reaches_the_product(tmp_path):
    picture = cv2.rectangle(np.full((400, 400, 3), 255, np.uint8), (150, 100), (250, 300), (30, 90, 170), -1)
    Image.fromarray(cv2.circle(picture, (300, 270), 28, (220, 30, 30), -1)).save(tmp_path / "front.png")
    photos = Photos([tmp_path / "front.png"], "cpu")

    def red():
        cut = photos.product().photos[0]
        return ((cut[..., 3] > 127) & (cut[..., 0] > 180) & (cut[..., 2] < 80)).sum()

    assert red() == 0
    photos.correct(0, (300, 270), keep=True)
    assert red() > 1000
