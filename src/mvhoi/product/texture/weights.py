"""Which photo paints which part of the surface. Seams are chosen, not averaged, so that no text is doubled."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mvhoi.core.types import Array, Poses
from mvhoi.product.mesh import VOXEL, Mesh
from mvhoi.product.texture.unseen import unseen_colours
from mvhoi.vision.image import blur, ramp, sample_points, to_float
from mvhoi.vision.masks import signed_distance
from mvhoi.vision.raster import rasterise

GRAZING = 0.1, 0.3  # Cosines between which a photo becomes fit to paint with.


@dataclass(frozen=True, eq=False)
class Visibility:
    """What M views show of V vertices."""

    quality: Array  # (V, M), about the cosine of the viewing angle, and 0 where hidden
    colour: Array  # (V, M, 3) in 0..1

    @classmethod
    def of(cls, mesh: Mesh, photos: Array, poses: Poses) -> "Visibility":
        quality, colour = [], []
        for i, photo in enumerate(photos):
            pose = poses[i]
            at = pose.project(mesh.vertices)[0]
            raster = rasterise(mesh.vertices, mesh.faces, pose, photo.shape[1::-1])
            nearest = np.where(raster.covered, raster.interpolate(at[:, 2:])[..., 0], np.float32(-3))
            to_camera = pose.rotation[0, 2] - mesh.vertices * pose.perspective[0]
            facing = (mesh.normals * to_camera).sum(1) / np.linalg.norm(to_camera, axis=1)
            visible = sample_points(nearest, at[:, :2]) - at[:, 2] < 2 * VOXEL / np.maximum(facing, 0.3)
            inside = sample_points(signed_distance(photo[..., 3] > 127), at[:, :2], -1e3) / pose.scale[0]
            quality.append(
                np.maximum(facing, 0) * visible * ramp(inside, -0.06, -0.02) * (0.7 + 0.3 * ramp(inside, 0, 0.05))
            )
            colour.append(sample_points(blur(to_float(photo[..., :3]), VOXEL * pose.scale[0] / 3), at[:, :2]))
        return cls(np.stack(quality, 1), np.stack(colour, 1))

    def exposures(self) -> Array:
        """(M,) the gain that brings each view to the same brightness as the others where they overlap."""
        count, brightness = self.quality.shape[1], np.log(self.colour.mean(-1) + 0.05)
        rows, wanted = [0.2 * np.eye(count)], [np.zeros(count)]
        for first, second in zip(*np.triu_indices(count, 1), strict=True):
            both = self.quality[:, [first, second]].min(1) > 0.5
            if both.mean() > 0.02:
                rows.append(np.eye(count)[[first]] - np.eye(count)[second])
                wanted.append(np.median(brightness[both, second] - brightness[both, first], keepdims=True))
        return np.exp(np.linalg.lstsq(np.vstack(rows), np.concatenate(wanted))[0].clip(-0.3, 0.3))


def _averaging(mesh: Mesh, ties: Array) -> sparse.csr_array:
    """The matrix that replaces each vertex by the mean of its neighbours, weighted by their `ties`."""
    first, second = mesh.faces.ravel(), np.roll(mesh.faces, 1, 1).ravel()
    edges = sparse.csr_array((ties[second], (first, second)), (len(ties),) * 2) + sparse.diags_array(ties)
    return (sparse.diags_array(1 / edges.sum(1)) @ edges).tocsr()


def texture_weights(mesh: Mesh, sight: Visibility, package: bool) -> tuple[Array, Array]:
    """Each view's share of each vertex (V, M), and the plain colour (V, 3) of the share that is left."""
    quality, every = sight.quality, np.arange(len(mesh.vertices))
    ranked = np.argsort(-quality, axis=1)
    best, runner_up = ranked[:, 0], ranked[:, min(1, quality.shape[1] - 1)]
    # Where the two best views disagree, neighbours are tied tightly, which pushes the seam to where they agree.
    discord = np.abs(sight.colour[every, best] - sight.colour[every, runner_up]).sum(1) * (
        quality[every, runner_up] > 0.3
    )
    evenly = _averaging(mesh, np.ones(len(every)))
    along_discord = _averaging(mesh, 0.05 + evenly @ (evenly @ discord))
    votes = quality
    for _ in range(60):
        votes = 0.97 * (along_discord @ votes) + 0.03 * quality
    votes = votes * ramp(quality, 0, GRAZING[1])
    shares = np.exp(80 * (votes - votes.max(1, keepdims=True)))
    shares = evenly @ (shares / shares.sum(1, keepdims=True))
    shares *= shares > 0.02
    seen = evenly @ (evenly @ ramp(quality.max(1), *GRAZING))
    weights = shares / shares.sum(1, keepdims=True) * seen[:, None]

    shown = quality.max(1) >= min(0.45, quality.max())
    plain = unseen_colours(mesh, sight.colour[every, best], shown, seen < 0.999, evenly, package)
    return weights.astype(np.float32), plain.astype(np.float32)
