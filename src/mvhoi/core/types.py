"""The values that cross layers.

Pictures are RGB. Pixel coordinates are those of the video as a player shows it: x right, y down, and whole numbers at
pixel centres. Space has x right, y up and z towards the viewer; an object's front faces +z.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

WINDOW = 384  # Side, in pixels, at which the square round the object is analysed.
GRIP_BANDS = 10  # Bins, along an object's height, of the histogram of hand contact.
SPHERES = 38  # That stand for a hand in contacts.
DEEPEST = 2  # Object units, before and behind its centre, within which depths are kept.
CLEAR = 0.625  # Within a cut-out's silhouette, alpha runs from this for clear glass to 1 for what is opaque.
ANCHOR_STRIDE, LATENT = 4, 128  # The frames from one anchor to the next, and the length of a motion latent.
NO_SHADOW, SHADOW_STEP = 192, 1 / 200  # A byte of `Layers.shadow` that changes nothing, and the log gain of each step.
UP = np.array([0.0, 1, 0])
CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
Y_UP = np.array([1.0, -1.0])  # Converts a step in pixels to one in space, and back.


class Label(IntEnum):
    """The classes of semantic segmentation."""

    BACKGROUND = 0  # with furniture
    HAND = 1  # bare or gloved, with the bare forearm, rings and watch
    HELD = 2
    SKIN = 3  # face, neck, upper arms and legs
    CLOTHING = 4  # with hair
    OBJECT = 5  # products that nobody holds


@dataclass(frozen=True)
class Box:
    """A rectangle of the picture, measured from the picture's top left edge. It may reach outside the picture."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def square(cls, centre: Array, side: float) -> Self:
        return cls(float(centre[0] + 0.5 - side / 2), float(centre[1] + 0.5 - side / 2), float(side), float(side))

    @property
    def centre(self) -> Array:
        return np.array([self.x + self.width / 2 - 0.5, self.y + self.height / 2 - 0.5])

    def scaled(self, across: float, down: float) -> "Box":
        return Box(self.x * across, self.y * down, self.width * across, self.height * down)

    def to_crop(self, points: Array, size: int = WINDOW) -> Array:
        """Where pixels (..., 2) of the picture land in a crop of this box that is `size` wide."""
        return (points + 0.5 - (self.x, self.y)) * (size / self.width) - 0.5

    def from_crop(self, points: Array, size: int = WINDOW) -> Array:
        return (points + 0.5) * (self.width / size) + (self.x, self.y) - 0.5


@dataclass(frozen=True, eq=False)
class Poses:
    """An object's pose in each of N pictures, for a virtual pinhole camera that looks straight at its centre.

    The rotation is thus allocentric, which keeps it independent of the focal length. That is not known.
    """

    rotation: Array  # (N, 3, 3), from the object's axes to the viewer's
    centre: Array  # (N, 2) pixels
    scale: Array  # (N,) pixels per unit of the object, at its centre
    perspective: Array  # (N,) one over the camera's distance, in the object's units

    def __len__(self) -> int:
        return len(self.rotation)

    def __getitem__(self, index: Any) -> "Poses":
        """The poses at an index array or a slice; a single index gives one pose."""
        index = [index] if np.isscalar(index) else index
        return Poses(self.rotation[index], self.centre[index], self.scale[index], self.perspective[index])

    @classmethod
    def join(cls, parts: "list[Poses]") -> "Poses":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def project(self, points: Array) -> Array:
        """Points (M, 3) or (N, M, 3) of the object to (N, M, 3): pixel x, pixel y, and z towards the viewer."""
        seen = points @ np.ascontiguousarray(self.rotation.mT, float)
        zoom = self.scale[:, None] / (1 - self.perspective[:, None] * seen[..., 2])
        for axis, sign in enumerate(Y_UP):  # Broadcasting over a short last axis is several times slower.
            seen[..., axis] = self.centre[:, axis, None] + seen[..., axis] * (sign * zoom)
        return seen

    def lift(self, pixels: Array, z: Array) -> Array:
        """Back-projection: pixels (N, M, 2) at depths z (N, M) to points of the object."""
        zoom = self.scale[:, None] / (1 - self.perspective[:, None] * z)
        return (
            np.concatenate([(pixels - self.centre[:, None]) * Y_UP / zoom[..., None], z[..., None]], -1) @ self.rotation
        )

    def unturned(self) -> "Poses":
        """The poses of the viewer's axes about the object's centre."""
        return replace(self, rotation=np.broadcast_to(np.eye(3), self.rotation.shape))

    def in_crop(self, box: Box, size: int = WINDOW) -> "Poses":
        return replace(self, centre=box.to_crop(self.centre, size), scale=self.scale * size / box.width)

    def of_part(self, rotation: Array, origin: Array, size: float = 1.0) -> "Poses":
        """The poses of another body, whose point p is fixed at `origin + size * rotation @ p` of this one.

        The origin is (3,), or (N, 3) if it moves.
        """
        centre = self.project(origin[..., None, :])[:, 0]
        zoom = size / (1 - self.perspective * centre[:, 2])
        return Poses(self.rotation @ rotation, centre[:, :2], self.scale * zoom, self.perspective * zoom)


def nearest_anchors(frames: int) -> list[int]:
    """For each frame, the number of the anchor that it holds."""
    return [(frame + (ANCHOR_STRIDE - 1) // 2) // ANCHOR_STRIDE for frame in range(frames)]


def stretches(flags: Array) -> list[tuple[int, int]]:
    """The first and the last place of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [(int(first), int(end) - 1) for first, end in edges]


def upright_axes(rotation: Array) -> Array:
    """(N, 2, 2): for rotations (N, 3, 3), unit steps in pixels across the object to the right, and along it upwards."""
    up = rotation[:, :2, 1] * Y_UP + (0, -1e-6)
    up /= np.linalg.norm(up, axis=1, keepdims=True)
    return np.stack([up[:, ::-1] * (-1, 1), up], 1)


@dataclass(frozen=True, eq=False)
class Cutout:
    """An object in one picture."""

    picture: Array  # (H, W, 3) uint8
    mask: Array  # (H, W) bool, not empty
    pixel: float = 1  # the size of its pixels, where that differs between the pictures of a clip


@dataclass(frozen=True, eq=False)
class Layers:
    """One frame's window, decomposed into layers. All are uint8, (WINDOW, WINDOW); 255 is fully covered."""

    mask: Array  # the old object's visible (modal) mask
    hand: Array  # the hands that touch it
    front: Array  # the occluders: whatever is nearer than the object
    hole: Array  # what `fill` replaces: the object and its blurred edge
    fill: Array  # (S, S, 3) for S from WINDOW up: the clean plate, with the hands over it; black away from the hole
    nearness: Array  # of the hands and the other occluders: z from -DEEPEST at 0 to DEEPEST at 255
    whole_hand: Array  # the hands, with the parts that the object hid
    backdrop: Array  # (WINDOW, WINDOW, 3), the clean plate without the hands; black away from them
    shadow: Array  # (S, S, 3): the old object's shadow and colour cast, as a gain on each channel


@dataclass(frozen=True, eq=False)
class Hands:
    """The left and the right hand in each of T frames, in the viewer's axes about the old object's centre."""

    present: Array  # (T, 2) bool
    frames: Array  # (T, 2, 4, 4), from the hand's own frame in metres to the object's units
    angles: Array  # (T, 2, 5, 4), as `vision.hand` has them
    gaps: Array  # (T, 2, SPHERES) metres from each of the hand's spheres to the old object

    @classmethod
    def absent(cls, count: int) -> Self:
        frames, gaps = np.tile(np.eye(4), (count, 2, 1, 1)), np.ones((count, 2, SPHERES), np.float32)
        return cls(np.zeros((count, 2), bool), frames, np.zeros((count, 2, 5, 4)), gaps)


@dataclass(frozen=True, eq=False)
class Lighting:
    """The illumination and the camera's response, in each of T frames."""

    white: Array  # (T, 3), the white level: the colour of albedo 1 at the object; above 1 it is clipped
    black: Array  # (T, 3) in 0..1, the black level: the colour of albedo 0
    light: (
        Array  # (T, 3) towards the key light, half as long as its share: the gain in log brightness per unit of normal
    )
    blur: Array  # (T,) sigma of the lens's Gaussian point spread function, in pixels
    shutter: Array  # (T,) share of the time between frames for which the shutter is open
    grain: Array  # (T,) sigma of the sensor noise, in 0..1


@dataclass(frozen=True, eq=False)
class Track:
    """Everything about a clip of T frames that does not depend on the new product."""

    size: tuple[int, int]  # displayed width and height
    at: int  # the frame in which the object was pointed out
    thumbnail: Array  # (32, 32, 3) uint8 of that frame, to tell this clip from another
    seen: Array  # (T,) bool; the per-frame values below mean nothing where it is False
    windows: Array  # (T, 4), the Box of each frame's layers
    poses: Poses  # of the old object, centred on it; its front is the face nearest the camera at `at`
    extent: Array  # (3,) half its width, height and depth
    grip: Array  # (GRIP_BANDS,) the share of the hands' contact in each band of its height, from the bottom up
    grip_side: Array  # (T,) where that contact is, from -1 (all on its left in the picture) to 1
    look: Lighting
    layers: Mapping[int, Layers]  # by frame, read from disk when asked for
    misfit: Array  # (T,) the share of its silhouette that a rigid object does not explain; 0 where that is not known
    hands: Hands
    support: Array  # (T, 3) the normal, in the object's axes, of what it rests on; 0 where it does not rest
    metres: float  # in one of the object's units
    invented: Array  # (T,) the share of the hole that no frame shows
    closeup_frames: Array = field(default_factory=lambda: np.empty(0, int))  # (K,)
    closeups: Array = field(default_factory=lambda: np.empty((0, 32, 32, 3), np.uint8))  # of those frames' windows

    def window(self, frame: int) -> Box:
        return Box(*self.windows[frame].tolist())


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh."""

    vertices: Array  # (V, 3)
    normals: Array  # unit vectors: (V, 3) at the vertices for smooth shading, or (F, 3) of the faces for flat
    faces: Array  # (F, 3) int32, anticlockwise from the side that is drawn


@dataclass(frozen=True, eq=False)
class Product:
    """A mesh of V vertices, textured by projecting N photos onto it. Its body is centred on the origin."""

    names: tuple[str, ...]  # of the photos' files
    photos: Array  # (N, S, S, 4) uint8 cut-outs with straight alpha; the colour is padded beyond the silhouette
    views: Poses  # the product's pose in each of M >= N views; those past N reuse a photo for a side that has none
    view_photo: Array  # (M,) the photo that each view shows
    vertices: Array  # (V, 3) float32
    normals: Array  # (V, 3) float32
    faces: Array  # (F, 3) int32, anticlockwise from outside
    weights: Array  # (V, M) float32 texture weights: each view's share of a vertex's colour
    plain: Array  # (V, 3) float32 in 0..1, the inpainted colour, which takes the share that no view gives
    extent: Array  # (3,) half its width, height and depth, without a handle or a tail
    finish: Array  # (V, 2) float32 in 0..1, gloss and metalness
    metres: float = 0  # in one of its units, as is usual for such a product; 0 if that is not known
    measured: bool = False  # `metres` is its own size, and no guess
    # A user's mesh has a texture of its own. `weights` is then (V, 1), that texture's share, and `photos` are renders.
    atlas: Array = field(default_factory=lambda: np.empty((0, 0, 4), np.uint8))  # (A, A, 4), as a photo is
    uvs: Array = field(default_factory=lambda: np.empty((0, 2), np.float32))  # (V, 2) in 0..1, from its top left

    @property
    def radius(self) -> np.floating:
        """Of its bounding ball about the origin."""
        return np.linalg.norm(self.vertices, axis=1).max()

    @property
    def cutouts(self) -> list[Cutout]:
        return [Cutout(photo[..., :3], photo[..., 3] > 127) for photo in self.photos]


@dataclass(frozen=True, eq=False)
class TargetPoses:
    """What a prior says of the new product in each of T frames."""

    poses: Poses
    photo_weights: Array  # (T, N), how near each photo is to the side in view; rows sum to 1, or 0 where unseen
    pictures: Mapping[int, Array] = field(default_factory=dict)  # by frame, some of MDOP's own anchors, as uint8 RGBA
    depths: Array | None = None  # (T,) the z of its centre from the old object's, in that one's units
    hands: Hands | None = None  # as they grip it, if that is not as they were filmed
    strain: Array | None = None  # (T,) metres by which the gripping fingers still miss it or enter it


@dataclass(frozen=True, eq=False)
class Anchor:
    """One of the paper's anchors: the product alone on white, framed by its bounding ball."""

    picture: Array  # (side, side, 4) uint8: RGB on white, and alpha
    rotation: Array | None = None  # (3, 3) of the product, if it is known
    weights: Array | None = None  # (N,) each photo's view weight (Eq. 3), if it is known


@dataclass(frozen=True, eq=False)
class Segment:
    """What a prior tells the video model of T successive frames."""

    frames: range
    anchors: list[Array]  # each (S, S, 4) uint8, the product on white
    boxes: list[Box]  # the part of the frame that each covers
    weights: Array  # (T, N), of the photos that the model sees; rows sum to 1


@dataclass(frozen=True, eq=False)
class Patch:
    """A renderer's edit of one frame. Pixels that it neither replaces nor changes are left exactly as they were."""

    box: Box  # whole pixels, inside the picture
    before: Array  # (height, width, 3) float32 in 0..1
    after: Array
    replaced: Array  # (height, width) float32, the share of `before` that is gone from `after`
    product: Array | None = None  # (height, width, 4) uint8: what shows of the new product, with straight alpha
    plate: Array | None = None  # as `after` is, but without the new product
    occluders: Array | None = None  # (height, width) float32, the alpha of what is in front of it
