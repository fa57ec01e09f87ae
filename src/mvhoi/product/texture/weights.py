"""Multi-view texturing: visibility, exposure compensation, and view selection by diffusion over the mesh.

Each vertex takes nearly all its colour from one view, since blending views that are not quite aligned doubles text.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mvhoi.core.types import Array, Mesh, Poses
from mvhoi.product.mesh.volume import VOXEL
from mvhoi.product.texture.unseen import outwardness, unseen_colours
from mvhoi.vision.image import blur, ramp, sample_points, to_float
from mvhoi.vision.masks import signed_distance
from mvhoi.vision.meshes import neighbour_mean
from mvhoi.vision.raster import rasterise

# Visibility. Lengths are in product units.
FAR_DEPTH = np.float32(-3)  # Of the z-buffer's background, behind any product.
DEPTH_BIAS, BIAS_COSINE = 2 * VOXEL, 0.3  # The z-test's slope-scaled bias, and the least cosine that it is divided by.
BESIDE, STEP = 0.04, 0.1  # So near a thing that is so far in front, a pixel may well be that thing's.
OUTSIDE = -0.06, -0.02  # Signed distances from the silhouette over which a view's quality rises from 0.
RIM_QUALITY = 0.7  # The factor that it has reached at the silhouette.
INTERIOR_GAIN, RIM = 0.3, (0, 0.05)  # What that factor gains further in, and over which signed distances.
GRAZING = 0.1, 0.3  # Qualities between which a view becomes fit to texture with.

# Exposure compensation
LOG_OFFSET = 0.05  # Added to brightness in 0..1, so that noise in the blacks does not rule its log.
OVERLAP_QUALITY = 0.5  # Two views overlap where both have this quality.
LEAST_OVERLAP = 0.02  # The share of vertices that an overlap needs in order to count.
GAIN_PRIOR = 0.2  # The weight that holds each gain at 1, where an overlap has 1.
LARGEST_LOG_GAIN = 0.3

# View selection
LEAST_AFFINITY = 0.05  # Between neighbouring vertices where the views agree. Their colour difference is added to it.
DIFFUSION_ROUNDS = 60
SMOOTHNESS, FIDELITY = 0.97, 0.03  # The shares, in each round, of the neighbours' scores and the vertex's own quality.
FRONT = 1.35  # On the front photo's quality, which keeps seams off the label or the face.
SHARPNESS = 80  # Inverse temperature of the softmax over the views' scores.
LEAST_WEIGHT = 0.02  # Smaller weights become 0, so that the shader skips those views.
STANDING_IN = 0.5, 0.25  # A true view's qualities, over which a reused one takes over.
ENDS, ASKEW = (
    (0.7, 0.9),
    0.3,
)  # The normal's y over which a wall becomes an end; and the further quality that one needs.
AT_ODDS = 0.12, 0.22  # It needs that over these mean differences between its photos, summed over the channels.
SOURCE_QUALITY = 0.45  # From which a vertex's colour is a source for inpainting.
FULLY_SEEN = 0.999  # Sum of texture weights, under which a vertex needs an inpainted colour.


@dataclass(frozen=True, eq=False)
class Visibility:
    """What M views show of V vertices."""

    quality: Array  # (V, M), about the cosine of the viewing angle, and 0 where occluded
    colour: Array  # (V, M, 3) in 0..1

    @classmethod
    def of(cls, mesh: Mesh, photos: Array, poses: Poses) -> "Visibility":
        quality, colour = [], []
        for i, photo in enumerate(photos):
            pose = poses[i]
            at = pose.project(mesh.vertices)[0]
            faces = mesh.faces if np.linalg.det(pose.rotation[0]) > 0 else np.ascontiguousarray(mesh.faces[:, ::-1])
            raster = rasterise(mesh.vertices, faces, pose, photo.shape[1::-1])
            z_buffer = np.where(raster.covered, raster.interpolate(at[:, 2:])[..., 0], FAR_DEPTH)
            to_camera = pose.rotation[0, 2] - mesh.vertices * pose.perspective[0]
            cosine = (mesh.normals * to_camera).sum(1) / np.linalg.norm(to_camera, axis=1)
            visible = sample_points(z_buffer, at[:, :2]) - at[:, 2] < DEPTH_BIAS / np.maximum(cosine, BIAS_COSINE)
            near = cv2.dilate(z_buffer, np.ones((2 * round(BESIDE * pose.scale[0]) + 1,) * 2))
            visible &= sample_points(near, at[:, :2]) - at[:, 2] < STEP / np.maximum(cosine, BIAS_COSINE / 2)
            inside = sample_points(signed_distance(photo[..., 3] > 127), at[:, :2], -1e3) / pose.scale[0]
            interior = RIM_QUALITY + INTERIOR_GAIN * ramp(inside, *RIM)
            quality.append(np.maximum(cosine, 0) * visible * ramp(inside, *OUTSIDE) * interior)
            # Vertices are a voxel apart, so the photo is prefiltered over about as much.
            colour.append(sample_points(blur(to_float(photo[..., :3]), VOXEL * pose.scale[0] / 3), at[:, :2]))
        return cls(np.stack(quality, 1), np.stack(colour, 1))

    def exposure_gains(self) -> Array:
        """(M,) the gains that equalise the views' brightness where they overlap, by least squares on their logs."""
        count, brightness = self.quality.shape[1], np.log(self.colour.mean(-1) + LOG_OFFSET)
        rows, wanted = [GAIN_PRIOR * np.eye(count)], [np.zeros(count)]
        for first, second in zip(*np.triu_indices(count, 1), strict=True):
            both = self.quality[:, [first, second]].min(1) > OVERLAP_QUALITY
            if both.mean() > LEAST_OVERLAP:
                rows.append(np.eye(count)[[first]] - np.eye(count)[second])
                wanted.append(np.median(brightness[both, second] - brightness[both, first], keepdims=True))
        log_gains = np.linalg.lstsq(np.vstack(rows), np.concatenate(wanted))[0]
        return np.exp(log_gains.clip(-LARGEST_LOG_GAIN, LARGEST_LOG_GAIN))


def _view_scores(mesh: Mesh, quality: Array, disagreement: Array) -> Array:
    """(V, M): quality, diffused fastest where the views disagree (V,), which pushes the seams to where they agree."""
    diffusion, scores = neighbour_mean(mesh.faces, LEAST_AFFINITY + disagreement), quality
    for _ in range(DIFFUSION_ROUNDS):
        scores = SMOOTHNESS * (diffusion @ scores) + FIDELITY * quality
    return scores * ramp(quality, 0, GRAZING[1])


def texture_weights(
    mesh: Mesh, visibility: Visibility, taken: int, front: int, package: bool
) -> tuple[Array, Array, Array]:
    """Each view's weight at each vertex (V, M), the inpainted colour (V, 3) that takes the rest, and what shows well.

    The first so many views were `taken` from where they are. The others only stand in where those see nothing.
    """
    quality, colour, every = visibility.quality, visibility.colour, np.arange(len(mesh.vertices))
    wall = ramp(outwardness(mesh), 0.1, 0.4)[:, None] if package else 1  # A lid or a lining is not the same all round.
    unseen = ramp(quality[:, :taken].max(1, keepdims=True), *STANDING_IN)
    quality = np.c_[quality[:, :taken], quality[:, taken:] * unseen * wall]
    ranked = np.argsort(-quality, axis=1)
    best, second = ranked[:, 0], ranked[:, min(1, quality.shape[1] - 1)]
    disagreement = np.abs(colour[every, best] - colour[every, second]).sum(1) * (quality[every, second] > GRAZING[1])
    averaging = neighbour_mean(mesh.faces, np.ones(len(every)))
    favoured = quality * np.where(np.arange(quality.shape[1]) == front, FRONT, 1)
    scores = _view_scores(mesh, favoured, averaging @ (averaging @ disagreement))
    weights = np.exp(SHARPNESS * (scores - scores.max(1, keepdims=True)))
    weights = averaging @ (weights / weights.sum(1, keepdims=True))
    weights *= weights > LEAST_WEIGHT
    # A shiny lid mirrors something else in each photo, and its few pixels would be drawn out into streaks.
    ends = package * ramp(np.abs(mesh.normals[:, 1]), *ENDS)
    twice = ends * (quality[every, second] > GRAZING[0])
    at_odds = twice @ np.abs(colour[every, best] - colour[every, second]).sum(1) / max(twice.sum(), ends.sum() / 10, 1)
    askew = ASKEW * ends * ramp(at_odds, *AT_ODDS)
    seen = averaging @ (averaging @ ramp(quality.max(1) - askew, *GRAZING))
    weights = weights / weights.sum(1, keepdims=True) * seen[:, None]

    sources = quality.max(1) >= min(SOURCE_QUALITY, quality.max())
    walls = sources & (outwardness(mesh) > 0.1)
    inpainted = unseen_colours(
        mesh, colour[every, best], walls if package and walls.any() else sources, seen < FULLY_SEEN, averaging, package
    )
    return weights.astype(np.float32), inpainted, sources
