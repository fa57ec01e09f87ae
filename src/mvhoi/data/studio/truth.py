"""A rendered picture with its ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from mvhoi.core.types import Array, Label
from mvhoi.data.studio.mesh import transform
from mvhoi.data.studio.people import Person
from mvhoi.data.studio.products import Model
from mvhoi.data.studio.raster import Camera, GeometryBuffer
from mvhoi.data.studio.staging import Moment
from mvhoi.data.studio.tailoring import LEFT_HAND, PRODUCT

JOINT_DEPTH = 0.03  # metres: a joint is visible if its own hand's skin is no further than this in front of it
FINGER_REACH = 0.018  # metres from its bones within which skin belongs to a finger


@dataclass(frozen=True, eq=False)
class Still:
    """A picture and its exact labels. Camera space has x right, y up and z towards the viewer, in metres.

    Hands are the person's left, then right. Captions and blur do not change the labels.
    """

    picture: Array  # (H, W, 3) uint8
    classes: Array  # (H, W) uint8, a `Label`
    instances: Array  # (H, W) uint8: 0 background, 1 left hand, 2 right hand, 3 the product, 4 the person, then props
    depth: Array  # (H, W) float32 along the optical axis; 0 in the letterbox
    normals: Array  # (H, W, 3) float32 in camera space; 0 in the letterbox
    joints: Array  # (2, 21, 2) float32 pixels, in MediaPipe's order; they may be outside the picture
    joints_3d: Array  # (2, 21, 3) float32 in camera space
    joints_visible: Array  # (2, 21) bool
    holding: Array  # (2,) bool
    pose: Array | None  # (4, 4), from the product's frame to camera space
    extent: Array  # (3,) half the product's width, height and depth
    focal: float  # pixels
    centre: Array  # (2,) the principal point
    up: Array  # (3,) against gravity, in camera space
    kind: str  # of product
    view: str
    tone: int
    gloves: str
    round: bool  # whether the product's body is the same from all sides
    cropped: bool = False  # framed round the product, as the tracker sees it
    resting: bool = False  # whether the product stands or lies on something
    amodal: Array | None = None  # (H, W, 2) of 0 and 1: the hands as if the product were gone, and all of the product

    @property
    def valid(self) -> Array:
        """(H, W) bool, False in the letterbox."""
        return self.depth > 0

    @property
    def hand_seen(self) -> Array:
        """(2,) bool: whether enough of each hand shows to place its joints."""
        return self.joints_visible.sum(1) >= 3

    @property
    def product(self) -> Array:
        """(H, W) bool: what shows of the product, held or not."""
        return self.instances == PRODUCT

    @property
    def hand(self) -> Array:
        return self.classes == Label.HAND

    @property
    def points(self) -> Array:
        """(H, W, 3): what each pixel sees, in camera space."""
        y, x = np.indices(self.depth.shape)
        return (
            np.dstack([x - self.centre[0], self.centre[1] - y, np.full(x.shape, -self.focal)])
            * self.depth[..., None]
            / self.focal
        )

    @property
    def fingers(self) -> Array:
        """(H, W) bool: the hands from the knuckles on."""
        digits, mask = self.joints_3d[:, 1:].reshape(10, 4, 3), self.hand
        along = np.linspace(0.25, 1, 4)[:, None, None, None]
        bones = (digits[:, :3] + along * np.diff(digits, axis=1)).reshape(-1, 3)
        mask[mask] = KDTree(bones).query(self.points[mask])[0] < FINGER_REACH
        return mask


def labelled(
    buffer: GeometryBuffer, camera: Camera, person: Person | None, model: Model, moment: Moment, view: str
) -> Still:
    """The labels that `camera` sees, from a buffer of any resolution. The picture is left black."""
    owner, nearness, surface = (
        cv2.resize(image, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
        for image in (buffer.owner, buffer.nearness, buffer.surface)
    )
    classes, instances = (
        np.array(values, np.uint8)[owner]
        for values in zip(*((item.label, item.instance) for item in buffer.items), strict=True)
    )
    world, depth = person.body.hand_joints(moment.bones) if person else np.zeros((2, 21, 3)), 1 / nearness
    pixels, points = camera.project(world), transform(camera.view, world)
    nearest = np.round(pixels).clip(0, np.array(camera.size) - 1).astype(int)
    x, y = nearest[..., 0], nearest[..., 1]
    visible = (np.abs(nearest - pixels) <= 0.5).all(2) & (instances[y, x] == LEFT_HAND + np.arange(2)[:, None])
    return Still(
        picture=np.zeros((*owner.shape, 3), np.uint8),
        classes=classes,
        instances=instances,
        depth=depth,
        normals=np.ascontiguousarray(surface[..., 3:6]),
        joints=pixels.astype(np.float32),
        joints_3d=points.astype(np.float32),
        joints_visible=visible & (np.abs(points[..., 2] + depth[y, x]) < JOINT_DEPTH),
        holding=moment.holding,
        pose=None if moment.pose is None else camera.view @ moment.pose,
        extent=model.extent,
        focal=camera.focal,
        centre=camera.centre,
        up=camera.pose[1, :3],
        kind=model.kind,
        view=view,
        tone=person.tone if person else 0,
        gloves=person.gloves if person else "",
        round=model.round,
    )
