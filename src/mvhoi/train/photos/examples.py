"""Generated photos and cut-outs, with their labels in the form that the networks give."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from mvhoi.core.form import Form
from mvhoi.core.types import WINDOW, Array, Box, Cutout
from mvhoi.data.studio.cutouts import camera_at, drawn, photographers_pose, shop_lighting
from mvhoi.data.studio.film import Film
from mvhoi.data.studio.listings import make_listing
from mvhoi.data.studio.products import scans_in
from mvhoi.data.studio.wares import form_of, is_open, shop_model
from mvhoi.models.perception.percept import DINO_SIDE
from mvhoi.models.photos.impression import NORMALS
from mvhoi.models.photos.reading import BEYOND
from mvhoi.train.fingers import covered, random_fingers
from mvhoi.train.perception.examples import FIRST_SEED, facing_label
from mvhoi.train.photos.settings import PhotosSettings
from mvhoi.train.pool import Batch, stacked
from mvhoi.vision.crops import TIGHT_MARGIN, crop, on_white
from mvhoi.vision.image import blur, resize

HELD = 0.28  # The share of cut-outs that are as a video's: turned any way, soft, and behind fingers.


def matte_example(rng: Generator, settings: PhotosSettings) -> dict[str, Array]:
    listing = make_listing(FIRST_SEED + int(rng.integers(2**62)), WINDOW, settings.scans, settings.photos)
    size = np.array(listing.picture.shape[1::-1])
    box = Box.square((size - 1) / 2, size.max() * rng.choice([1, rng.uniform(1, 1.2)]))
    masks = crop(listing.masks, box, WINDOW, 0)
    return {"picture": crop(listing.picture, box, WINDOW, BEYOND), "seen": masks[..., 0], "whole": masks[..., 1]}


def form_example(rng: Generator, settings: PhotosSettings) -> dict[str, Array]:
    model, held = shop_model(rng, scans_in(settings.scans) if settings.scans else ()), rng.random() < HELD
    rotation = Rotation.from_rotvec(rng.normal(0, rng.choice([0.3, 1]), 3) * held).as_matrix() @ photographers_pose(rng)
    distance = np.linalg.norm(model.extent) * np.exp(rng.uniform(np.log(2.8), np.log(14)))
    outline = camera_at(distance, 1, 1).project(model.points @ rotation.T)
    side = TIGHT_MARGIN * np.ptp(outline, axis=0).max()
    corner = (outline.min(0) + outline.max(0) - side) / 2 + 0.5
    camera = camera_at(distance, 1, 1).cropped(corner, DINO_SIDE / side, (DINO_SIDE, DINO_SIDE))
    truth = drawn(model, rotation, camera, shop_lighting(rng))
    film, mask = Film.random(rng), blur(truth.alpha, rng.uniform(0.3, 1.5)) > rng.uniform(0.3, 0.6)
    if held and mask.any():
        seen = mask & (covered(random_fingers(rng, mask), DINO_SIDE) == 0)
        film = replace(film, softness=rng.uniform(0.6, 2.8), gain=film.gain * rng.uniform(0.35, 1))
        mask = seen if seen.sum() > mask.sum() / 2 else mask
    picture = film.develop(rng, truth.radiance, np.full_like(truth.depth, distance), distance)
    (width, height, depth), form = model.extent, form_of(model)
    labels = {
        "normals": resize(truth.normals, NORMALS).transpose(2, 0, 1),
        "up": rotation[:, 1],
        "facing": facing_label(rotation.T, model.extent, form == Form.ROUND),
        "size": np.log(np.array([height, max(width, depth), min(width, depth)]) / side),
        "perspective": np.log([side / distance]),
        "form": np.array(list(Form)) == form,
        "open": [is_open(model)],
        "held": [[[held]]],
    }
    cutout = on_white(Cutout(picture, mask), Box(0, 0, DINO_SIDE, DINO_SIDE), DINO_SIDE)
    return {name: np.asarray(value, np.float32) for name, value in labels.items()} | {"picture": cutout}


@dataclass(frozen=True)
class NewExamples:
    settings: PhotosSettings

    def __call__(self, rng: Generator) -> Batch:
        example = matte_example if self.settings.network == "matte" else form_example
        return stacked([example(rng, self.settings) for _ in range(self.settings.fresh)])
