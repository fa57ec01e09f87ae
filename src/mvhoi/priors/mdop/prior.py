"""MDOP as a prior: the product's rotation and the photos' weights in each frame of a track."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.media.clip import Clip
from mvhoi.motion.drive import Drive
from mvhoi.priors.mdop.checkpoints import Networks
from mvhoi.priors.mdop.framing import chosen_photos, reference_picture
from mvhoi.priors.mdop.rollout import Anchor, Rollout
from mvhoi.priors.rigid.lookalike import Lookalike
from mvhoi.priors.states import States
from mvhoi.progress import Progress
from mvhoi.shape.views import camera_angles
from mvhoi.turns import in_between
from mvhoi.types import ANCHOR_STRIDE, WINDOW, Anchors, Array, Cutout, Product, Track, stretches

KEPT_PICTURES = 100  # For a contact sheet; a long clip's would not all fit in memory.


def source_cutouts(clip: Clip, track: Track, frames: range) -> Iterator[Cutout]:
    """The old object in successive frames in which it is seen, forwards or backwards."""
    decoded = clip.frames(frames.start) if frames.step > 0 else clip.frames_backwards(frames.start)
    for frame in islice(decoded, len(frames)):
        box, mask = track.window(frame.index), track.layers[frame.index].mask > 127
        yield Cutout(frame.window(box), mask if mask.any() else ~mask, box.width / WINDOW)


class MdopPrior:
    """One product, ready to follow any motion."""

    def __init__(self, networks: Networks, product: Product) -> None:
        angles = camera_angles(product.views.rotation[: len(product.photos)])
        self._chosen, self._count, config = chosen_photos(angles), len(product.photos), networks.mdop.config
        photos = np.stack([reference_picture(photo, config) for photo in product.cutouts])[self._chosen]
        self._rollout, self._networks = Rollout(networks, photos, angles[self._chosen, 0]), networks
        self._states, self._lookalike = States(product), Lookalike(product)

    def drawn(self, rotation: Array) -> Anchor:
        return Anchor(self._states.drawn(rotation, self._rollout.config.side), rotation)

    def drive(self, clip: Clip, track: Track, frames: range) -> Drive:
        return self._networks.drive(source_cutouts(clip, track, frames))

    def follow(self, drive: Drive, first: Anchor, course: Array | None) -> Iterator[Anchor]:
        """The anchors after the first, each with a rotation and a weight for every photo.

        `course` (T, 3, 3) holds the rotations to keep to, if any are known.
        """
        assert first.rotation is not None
        steps = ANCHOR_STRIDE * np.arange(1, len(drive.latents) + 1)
        goals = None if course is None else course[np.minimum(steps, len(course) - 1)]
        rotation = first.rotation
        for i, anchor in enumerate(self._rollout.run(first, drive.latents, goals, self.drawn)):
            if anchor.rotation is None:  # The authors' release predicts no coordinates.
                cutout = Cutout(anchor.picture[..., :3], anchor.picture[..., 3] > 127)
                rotation = self._lookalike.rotation(cutout, near=rotation if goals is None else goals[i])
            else:
                rotation = anchor.rotation
            weights = np.zeros(self._count)
            weights[self._chosen] = anchor.weights
            yield Anchor(anchor.picture, rotation, weights)


def course_for(drive: Drive, fitted: Array, combined: bool) -> Array | None:
    """The fitted rotations, or else the drive's own from the first of them."""
    if combined:
        return fitted
    return None if drive.course is None else drive.course @ fitted[0]


def _ways(track: Track) -> Iterator[range]:
    """Each stretch from its start, and the one that holds the prompted frame both ways from that."""
    for first, last in stretches(track.seen):
        start = track.at if first <= track.at <= last else first
        yield from (way for way in (range(start, last + 1), range(start, first - 1, -1)) if len(way) > 1)


def mdop_anchors(
    prior: MdopPrior, clip: Clip, track: Track, rigid: Anchors, combined: bool, progress: Progress
) -> Anchors:
    """The place, the size and the first pose are the rigid prior's; the crops that drive MDOP show none of them."""
    rotations, weights = rigid.poses.rotation.copy(), rigid.photo_weights.copy()
    pictures, every = {}, track.seen.sum() // (ANCHOR_STRIDE * KEPT_PICTURES) + 1
    with progress.bar("Anchors", track.seen.sum()) as advance:
        for way in _ways(track):
            fitted, drive, drawn, shares = rigid.poses.rotation[way], prior.drive(clip, track, way), [], []
            course = course_for(drive, fitted, combined)
            for anchor in prior.follow(drive, prior.drawn(fitted[0]), course):
                drawn.append(anchor.rotation)
                shares.append(anchor.weights)
                if len(drawn) % every == 0:
                    pictures[way[min(ANCHOR_STRIDE * len(drawn), len(way) - 1)]] = anchor.picture
                advance(ANCHOR_STRIDE)
            places = np.minimum(ANCHOR_STRIDE * np.arange(len(drawn) + 1), len(way) - 1)
            # The course is the finer in time, so only the anchors' departure from it is interpolated.
            course = np.tile(np.eye(3), (len(way), 1, 1)) if course is None else course[: len(way)]
            departures = Rotation.from_matrix(np.array([fitted[0], *drawn]) @ course[places].mT)
            rotations[way] = in_between(places, list(departures)) @ course
            weights[way] = np.stack([np.interp(range(len(way)), places[1:], each) for each in np.array(shares).T], 1)
    return Anchors(replace(rigid.poses, rotation=rotations), weights, pictures)
