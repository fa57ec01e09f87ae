"""MDOP as a prior: the product's rotation and the photos' weights in each frame of a track."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from mvhoi.core.types import (
    ANCHOR_STRIDE,
    WINDOW,
    Anchor,
    Array,
    Cutout,
    Product,
    TargetPoses,
    Track,
    nearest_anchors,
    stretches,
)
from mvhoi.media.clip import Clip
from mvhoi.models.mdop.checkpoints import Networks
from mvhoi.models.mdop.framing import chosen_photos, reference_picture
from mvhoi.models.motion.reader import light_crops
from mvhoi.priors.lookalike import Lookalike
from mvhoi.priors.mdop.drive import Drive, drive_for
from mvhoi.priors.mdop.photo_states import as_state, rolled
from mvhoi.priors.mdop.rollout import Rollout
from mvhoi.priors.protocol import Prior, SwapJob
from mvhoi.priors.rigid import rigid_poses
from mvhoi.priors.states import States
from mvhoi.product.cameras.angles import camera_angles
from mvhoi.vision.rotations import about_up, rotation_from_up, slerp

KEPT_PICTURES = 100  # For a contact sheet; a long clip's would not all fit in memory.
KEPT_OPENING = 21  # Anchors: those of a segment of 81 frames.


def source_cutouts(clip: Clip, track: Track, frames: range) -> Iterator[Cutout]:
    """The old object in successive frames in which it is seen, forwards or backwards."""
    decoded = clip.frames(frames.start) if frames.step > 0 else clip.frames_backwards(frames.start)
    for frame in islice(decoded, len(frames)):
        box, mask = track.window(frame.index), track.layers[frame.index].mask > 127
        yield Cutout(frame.window(box), mask if mask.any() else ~mask, box.width / WINDOW)


class ProductRollout:
    """One product, ready to follow any motion."""

    def __init__(self, networks: Networks, product: Product) -> None:
        angles = camera_angles(product.views.rotation[: len(product.photos)])
        self._chosen, self._count, config = chosen_photos(angles), len(product.photos), networks.mdop.config
        photos = np.stack([reference_picture(photo, config) for photo in product.cutouts])[self._chosen]
        self._rollout, self._networks = Rollout(networks, photos, angles[self._chosen, 0]), networks
        self._states, self._lookalike = States(product), Lookalike(product)
        self._cutouts, self._azimuths = product.cutouts, angles[:, 0]

    def drawn(self, rotation: Array) -> Anchor:
        return Anchor(self._states.drawn(rotation, self._rollout.config.side), rotation)

    def from_photo(self, source: Cutout, turn: float) -> Anchor:
        """A first state that needs no mesh and no fit: a photo, leaning as the source does in its one crop.

        `turn` is the radians by which the product's front points to the viewer's right.
        """
        nearest = self._chosen[np.cos(self._azimuths[self._chosen] + turn).argmax()]
        up = self._networks.pose_reader.read(light_crops([source]), np.empty((0, 2), int))[0].up[0]
        goal = rotation_from_up(up).as_matrix() @ about_up(turn)
        state = rolled(as_state(self._rollout, self._cutouts[nearest], about_up(-self._azimuths[nearest]))[0], goal)
        return self._rollout.towards(state, goal) if self._rollout.steerable else state

    def drive(self, clip: Clip, track: Track, frames: range) -> Drive:
        return drive_for(self._networks, source_cutouts(clip, track, frames))

    def follow(self, drive: Drive, first: Anchor, trajectory: Array | None) -> Iterator[Anchor]:
        """The anchors after the first, each with a rotation and a weight for every photo.

        `trajectory` (T, 3, 3) holds the rotations to keep to, if any are known.
        """
        assert first.rotation is not None
        steps = ANCHOR_STRIDE * np.arange(1, len(drive.latents) + 1)
        goals = None if trajectory is None else trajectory[np.minimum(steps, len(trajectory) - 1)]
        rotation = first.rotation
        for i, anchor in enumerate(self._rollout.run(first, drive, goals, self.drawn)):
            if anchor.rotation is None:  # The authors' release predicts no coordinates.
                cutout = Cutout(anchor.picture[..., :3], anchor.picture[..., 3] > 127)
                rotation = self._lookalike.rotation(cutout, near=rotation if goals is None else goals[i])
            else:
                rotation = anchor.rotation
            weights = np.zeros(self._count)
            weights[self._chosen] = anchor.weights
            yield Anchor(anchor.picture, rotation, weights)


def _passes(track: Track, free: bool) -> Iterator[range]:
    """The frames of each rollout: a stretch from its start, or in both directions from the prompted frame."""
    for first, last in stretches(track.seen):
        start = track.at if first <= track.at <= last and not free else first
        yield from (frames for frames in (range(start, last + 1), range(start, first - 1, -1)) if len(frames) > 1)


def _interpolated(places: Array, rotations: Array, trajectory: Array | None) -> Array:
    """A rotation for every frame, given those at some. Only their departure from a trajectory is interpolated."""
    count = places[-1] + 1
    trajectory = np.tile(np.eye(3), (count, 1, 1)) if trajectory is None else trajectory[:count]
    return slerp(places, list(Rotation.from_matrix(rotations @ trajectory[places].mT))) @ trajectory


class MdopPrior(Prior):
    """The place and the size are the rigid prior's, since the crops that drive MDOP show neither.

    If `free`, the rollout is the paper's: it starts from a photo, and nothing but the latents leads it. Otherwise it
    starts from the drawn mesh, and is steered to the encoder's rotations or, if `combined`, to the fitted ones.
    """

    def __init__(self, networks: Networks, combined: bool = False, free: bool = False) -> None:
        self._combined, self._free = combined, free
        self._rollout_for = lru_cache(1)(partial(ProductRollout, networks))
        self._openings: dict[int, list[Anchor]] = {}  # The start of each forward rollout, by its first frame.

    def _first(self, job: SwapJob, frames: range, fitted: Array) -> Anchor:
        rollout = self._rollout_for(job.product)
        if not self._free:
            return rollout.drawn(fitted)
        return rollout.from_photo(next(source_cutouts(job.clip, job.track, frames)), np.radians(job.adjustments.turn))

    def poses(self, job: SwapJob) -> TargetPoses:
        rigid, seen = rigid_poses(job.track, job.product, job.adjustments), job.track.seen.sum()
        rotations, weights = rigid.poses.rotation.copy(), rigid.photo_weights.copy()
        pictures, every, self._openings = {}, seen // (ANCHOR_STRIDE * KEPT_PICTURES) + 1, {}
        with job.progress.timed("anchors"), job.progress.bar("Anchors", seen) as advance:
            rollout = self._rollout_for(job.product)
            for frames in _passes(job.track, self._free):
                fitted, drive = rigid.poses.rotation[frames], rollout.drive(job.clip, job.track, frames)
                read = None if self._free or drive.course is None else drive.course @ fitted[0]
                first, trajectory = self._first(job, frames, fitted[0]), fitted if self._combined else read
                opening, drawn, anchor_weights = [first], [], []
                for anchor in rollout.follow(drive, first, trajectory):
                    drawn.append(anchor.rotation)
                    anchor_weights.append(anchor.weights)
                    opening += [anchor] * (len(opening) < KEPT_OPENING)
                    if len(drawn) % every == 0:
                        pictures[frames[min(ANCHOR_STRIDE * len(drawn), len(frames) - 1)]] = anchor.picture
                    advance(ANCHOR_STRIDE)
                self._openings |= {frames.start: opening} if frames.step > 0 else {}
                places = np.minimum(ANCHOR_STRIDE * np.arange(len(drawn) + 1), len(frames) - 1)
                rotations[frames] = _interpolated(places, np.array([first.rotation, *drawn]), trajectory)
                weights[frames] = np.stack(
                    [np.interp(range(len(frames)), places[1:], each) for each in np.array(anchor_weights).T], 1
                )
        return replace(rigid, poses=replace(rigid.poses, rotation=rotations), photo_weights=weights, pictures=pictures)

    def anchors(
        self, job: SwapJob, target: TargetPoses, frames: range, state: Anchor | None, side: int
    ) -> list[Anchor]:
        rollout = self._rollout_for(job.product)
        rotations, nearest = target.poses.rotation[frames], nearest_anchors(len(frames))
        opening = [state] if state else self._openings.get(frames.start)
        first, *later = opening or [self._first(job, frames, rotations[0])]
        if len(later) < max(nearest[-1], 1):  # Only a stretch's first segment has been rolled out already.
            drive = rollout.drive(job.clip, job.track, frames)
            later = list(rollout.follow(drive, first, None if self._free else rotations))
        first = replace(first, weights=later[0].weights if later else target.photo_weights[frames.start])
        return [[first, *later][step] for step in nearest]
