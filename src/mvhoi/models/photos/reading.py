"""The photo networks on arrays. Each is loaded when it is first needed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mvhoi.core.parallel import loaded_once
from mvhoi.core.types import Array, Cutout
from mvhoi.models.graphs import Graph, Network
from mvhoi.models.perception.percept import DINO_SIDE
from mvhoi.models.perception.view import load_perception
from mvhoi.models.photos.impression import NORMALS, Impression
from mvhoi.models.weights import FORM_FILE, MATTE_FILE, SHIPPED, hub_folder
from mvhoi.vision.crops import tight_on_white
from mvhoi.vision.image import resize

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part

BEYOND = 128  # The grey of what a window holds outside its photo.
CLASSIFIER, CLASSIFIER_SIDE = "google/vit-base-patch16-224", 224


def _network(name: str, weights: Callable[[], Path]) -> Network:
    def parts(file: Path) -> dict[str, "Part"]:
        from mvhoi.models.photos.parts import PARTS

        return {name: PARTS[name](file)}

    return Network([name], lambda: [weights()], parts)


def _graph(network: Network, device: str) -> Graph:
    return network.load(device)[0]


PHOTO_NETWORKS = (
    _network("matte", lambda: SHIPPED / MATTE_FILE),
    _network("form", lambda: SHIPPED / FORM_FILE),
    _network("kind", lambda: hub_folder(CLASSIFIER, ("config.json", "model.safetensors")) / "model.safetensors"),
)
_matte, _form, _kind = (loaded_once(partial(_graph, network)) for network in PHOTO_NETWORKS)


def matte_logits(window: Array, device: str) -> tuple[Array, Array]:
    """Of what shows of the product in a uint8 window, and at stride 4 of all of it, behind fingers too."""
    perception = load_perception(device)
    seen, whole = _matte(device)(window, *perception.sam.encode(window), perception.describe(window))
    return seen, whole


def impression_of(cutout: Cutout, device: str, held: bool = False) -> Impression:
    """`held` says that it is a video's object, which may be any way up."""
    picture = tight_on_white(cutout, DINO_SIDE)
    semantic = load_perception(device).describe(np.ascontiguousarray(picture[..., :3]))
    return Impression.of(*_form(device)(resize(picture, 2 * NORMALS), semantic, np.full((1,) * 4, held, np.float32)))


def class_chances(cutout: Cutout, device: str) -> Array:
    """(1000,) the probabilities of ImageNet's classes."""
    return _kind(device)(np.ascontiguousarray(tight_on_white(cutout, CLASSIFIER_SIDE)[..., :3]))[0]
