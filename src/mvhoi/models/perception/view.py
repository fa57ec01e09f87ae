"""One window of a picture, as SAM, DINOv2 and the perception head see it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mvhoi.core.parallel import loaded_once
from mvhoi.core.types import WINDOW, Array, Box
from mvhoi.models.graphs import Network
from mvhoi.models.perception.percept import DINO_SIDE, Percept
from mvhoi.models.sam import Features, load_sam
from mvhoi.models.weights import PERCEPTION_FILE, SHIPPED, dino_weights
from mvhoi.vision.crops import inside_picture
from mvhoi.vision.image import resize

if TYPE_CHECKING:
    from mvhoi.models.graphs.part import Part


class Picture(Protocol):
    """A video's frame, or a photo."""

    @property
    def size(self) -> tuple[int, int]: ...

    def window(self, box: Box) -> Array: ...


@dataclass(frozen=True, eq=False)
class View:
    box: Box
    picture: Array  # (WINDOW, WINDOW, 3) uint8
    inside: Array  # (WINDOW, WINDOW) bool, the part that lies in the picture
    features: Features
    percept: Percept


def _parts(head: Path, dino: Path) -> dict[str, "Part"]:
    from mvhoi.models.perception.network import perception_parts

    return perception_parts(head, dino)


PERCEPTION = Network(["describe", "perceive"], lambda: [SHIPPED / PERCEPTION_FILE, dino_weights()], _parts)


class Perception:
    def __init__(self, device: str) -> None:
        self.sam = load_sam(device)
        self._describe, self._perceive = PERCEPTION.load(device)

    def describe(self, picture: Array) -> Array:
        """DINOv2's features of a square picture."""
        return self._describe(resize(picture, DINO_SIDE))[0]

    def see(self, box: Box, picture: Array, inside: Array) -> View:
        features = self.sam.encode(picture)
        maps = self._perceive(resize(picture, WINDOW // 2), *features, self.describe(picture))
        return View(box, picture, inside, features, Percept(*maps))

    def view(self, picture: Picture, box: Box | None = None) -> View:
        """Of a box, or else of the whole picture."""
        width, height = picture.size
        side = max(width, height)
        box = box or Box((width - side) / 2, (height - side) / 2, side, side)
        return self.see(box, picture.window(box), inside_picture(box, picture.size))


load_perception = loaded_once(Perception)
