"""A batched scanline rasteriser in plain PyTorch, so that a GPU draws its own training data."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.priors.states import HALF_SIDE
from mvhoi.train.mdop.shapes import TILE, Shapes
from mvhoi.vision.crops import TIGHT_MARGIN

SUPERSAMPLING = 2
DEPTH_STEPS, FACE_BITS = 2**22, 32  # A z-buffer entry is one integer: the nearness, and below it the face.
SHININESS = 40  # Blinn-Phong's exponent.


class Camera(NamedTuple):
    """One view of each of B objects, from the z axis."""

    rotation: Tensor  # (B, 3, 3), from the object's axes to the viewer's
    distance: Tensor  # (B,) in radii of the object's ball

    def project(self, points: Tensor, owner: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """Points (N, P, 3) to places (N, P, 2), which span -1..1 rightwards and down a state, and their nearness."""
        x, y, z = (points[:, :, None] * self.rotation[owner, None]).sum(-1).unbind(-1)
        nearness = 1 / (1 - z / self.distance[owner, None])
        return torch.stack([x, -y], -1) * nearness[..., None] / HALF_SIDE, nearness


def _expanded(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Ranges laid end to end: which range each element is of, and its value."""
    owner = torch.repeat_interleave(counts)
    return owner, (first - counts.cumsum(0) + counts)[owner] + torch.arange(len(owner), device=owner.device)


def _barycentrics(edges: Tensor, x: Tensor, y: Tensor) -> Tensor:
    areas = (edges[..., 0] * x[:, None] + edges[..., 1] * y[:, None] + edges[..., 2]).clamp_min(1e-12)
    return areas / areas.sum(1, keepdim=True)


def rasterise(pixels: Tensor, nearness: Tensor, owner: Tensor, count: int, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """Triangles (F, 3, 2), each in one of `count` pictures, with their corners' nearness (F, 3).

    Returns the flat index of each covered pixel, its nearest face, and its perspective-correct barycentrics.
    """
    (x1, y1), (x2, y2) = (pixels.roll(-by, 1).unbind(-1) for by in (1, 2))
    edges = torch.stack([y1 - y2, x2 - x1, x1 * y2 - x2 * y1], -1)  # Neighbours' are exact negatives, so no cracks.
    winding = (edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]).sign()
    edges = edges * winding[:, None, None]
    top, bottom = y1.amin(1).ceil().clamp_min(0), y1.amax(1).floor().clamp_max(side - 1)
    face, row = _expanded(top.long(), ((bottom - top + 1).clamp_min(0) * winding.abs()).long())

    own = edges[face]
    crossings = -(own[..., 1] * row[:, None] + own[..., 2]) / own[..., 0]
    left = torch.where(own[..., 0] > 0, crossings, 0).amax(1).ceil().clamp(0, side)
    right = torch.where(own[..., 0] < 0, crossings, side - 1).amin(1).floor().clamp(-1, side - 1)
    first, last = ((_barycentrics(own, end, row) * nearness[face]).sum(1) * DEPTH_STEPS for end in (left, right))
    span, along = _expanded(0 * row, (right - left + 1).clamp_min(0).long())

    depths = torch.addcmul(first[span], ((last - first) / (right - left).clamp_min(1))[span], along.float())
    places = ((owner[face] * side + row) * side + left.long())[span] + along
    buffer = row.new_zeros(count * side**2).scatter_reduce_(0, places, depths.long() << FACE_BITS | face[span], "amax")
    covered = buffer.nonzero()[:, 0]
    seen = buffer[covered] & 2**FACE_BITS - 1
    weights = _barycentrics(edges[seen], covered % side, covered // side % side) * nearness[seen]
    return covered, seen, weights / weights.sum(1, keepdim=True)


@dataclass(frozen=True, eq=False)
class Objects:
    """B recoloured copies of some shapes."""

    corners: Tensor  # (F, 3, 11), as a Shape's
    finishes: Tensor  # (F, 3)
    owner: Tensor  # (F,) which object each face is of
    tiles: Tensor
    recolouring: Tensor  # (B, 3, 3)

    @classmethod
    def of(cls, shapes: Shapes, chosen: Tensor, recolouring: Tensor) -> Self:
        owner, face = _expanded((shapes.counts.cumsum(0) - shapes.counts)[chosen], shapes.counts[chosen])
        return cls(shapes.corners[face], shapes.finishes[face], owner, shapes.tiles, recolouring)

    def _filling(self, places: Tensor) -> Tensor:
        """Places moved and zoomed so that each object fills its picture, as in a tight crop."""
        owner, blank = self.owner[:, None].expand(-1, 2), places.new_zeros(len(self.recolouring), 2)
        low = blank.scatter_reduce(0, owner, places.amin(1), "amin", include_self=False)
        high = blank.scatter_reduce(0, owner, places.amax(1), "amax", include_self=False)
        half = TIGHT_MARGIN / 2 * (high - low).amax(1).clamp_min(1e-3)
        return (places - (low + high)[self.owner, None] / 2) / half[self.owner, None, None]

    def draw(self, camera: Camera, light: Tensor, side: int, tight: bool = False) -> Tensor:
        """(B, 7, side, side) in a state's window: RGB, alpha and product coordinates, all premultiplied.

        `light` (B, 4) is the direction to the lamp, and the ambient share.
        """
        count, fine = len(light), SUPERSAMPLING * side
        places, nearness = camera.project(self.corners[..., :3], self.owner)
        pixels = ((self._filling(places) if tight else places) + 1) * fine / 2 - 0.5
        covered, face, weights = rasterise(pixels, nearness, self.owner, count, fine)
        point, normal, uv, colour = (self.corners[face] * weights[..., None]).sum(1).split([3, 3, 2, 3], 1)
        (tile, highlight, glass), owner = self.finishes[face].split(1, 1), covered // fine**2
        column, row = ((uv * TILE).floor().long() % TILE).unbind(1)
        albedo = colour * self.tiles[tile[:, 0].long(), row, column] / 255
        albedo = (self.recolouring[owner] * albedo[:, None]).sum(2)

        normal = (camera.rotation[owner] * functional.normalize(normal)[:, None]).sum(2)
        normal = torch.where(normal[:, 2:] < -0.2, -normal, normal)  # The inside of an open mesh.
        lamp, ambient = light[owner].split([3, 1], 1)
        facing = (normal * lamp).sum(1, keepdim=True)
        halfway = (facing + normal[:, 2:]) / (2 + 2 * lamp[:, 2:]).sqrt()
        lit = albedo * (ambient + (1 - ambient) * facing.clamp_min(0))
        lit = torch.lerp(lit, albedo, glass * normal[:, 2:].abs()) + highlight * halfway.clamp(0, 1) ** SHININESS
        picture = lit.new_zeros(count * fine**2, 7)
        picture[covered] = torch.cat([lit.clamp(0, 1), torch.ones_like(glass), point], 1)
        return functional.avg_pool2d(picture.view(count, fine, fine, 7).movedim(3, 1), SUPERSAMPLING).contiguous()
