import numpy as np
from helpers import SMALL
from sketches import make_sketch

from mvhoi.core.types import Box
from mvhoi.evaluate.metrics.networks import dino
from mvhoi.evaluate.photos import REGION_SIDE, ProductPhotos
from mvhoi.vision.crops import crop, window_round


def test_likeness_hardly_moves_when_the_selection_does(tmp_path):
    scene = make_sketch(8, frames=6, size=SMALL, source="box", target="can", turn=5)
    scene.write_photos(tmp_path)
    photos = ProductPhotos([tmp_path / "front.png"], dino("cpu"), lambda _: {}, "cpu")
    source, swapped = scene.shot(0), scene.shot(0, swapped=True)
    window = window_round(source.product, Box(0, 0, *SMALL))
    others = [
        Box.square(window.centre + shift * window.width, zoom * window.width) for shift, zoom in ((0.08, 1), (0, 0.88))
    ]
    crops = [crop(swapped.picture, box, REGION_SIDE) for box in (window, *others)]
    *ours, unswapped = photos.likeness(np.array([*crops, crop(source.picture, window, REGION_SIDE)]))
    assert np.ptp(ours) < 0.05 < 0.1 < ours[0] - unswapped
