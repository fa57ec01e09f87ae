"""Packing the textures of a user's mesh into one."""

import math
from collections.abc import Sequence

import numpy as np

from mvhoi.core.types import CLEAR, Array
from mvhoi.media.meshes import LARGEST_TEXTURE, Piece
from mvhoi.vision.image import resize, sample, to_bytes, to_float

MOST_REPEATS, GUTTER = 16, 0.01  # Of a texture across a piece; and a share of each cell of the atlas.


def _cell(piece: Piece, side: int) -> tuple[Array, Array]:
    """The part of a piece's repeating texture that it uses, times its colour; and its coordinates in that."""
    low, span = piece.uvs.min(0), np.ptp(piece.uvs, axis=0).clip(1e-3)
    uvs, span = (piece.uvs - low) / span * (1 - 2 * GUTTER) + GUTTER, span.clip(max=MOST_REPEATS)
    texture = np.full((1, 1, 4), 255, np.uint8) if piece.texture is None else piece.texture
    size = np.minimum(texture.shape[1::-1], np.ceil(side / span)).astype(int)
    along = (((np.arange(side) + 0.5) / side - GUTTER) / (1 - 2 * GUTTER)).clip(1e-4, 1 - 1e-4)
    places = np.meshgrid(*(np.float32((low[i] + along * span[i]) % 1 * size[i] - 0.5) for i in (0, 1)))
    cell = to_float(sample(resize(texture, (size[0], size[1])), np.dstack(places))) * np.float32(piece.colours.mean(0))
    cell[..., 3] = CLEAR + (1 - CLEAR) * cell[..., 3]
    return to_bytes(cell), uvs


def packed(pieces: Sequence[Piece]) -> tuple[Array, Array, Array]:
    """The atlas, each vertex's coordinates in it, and its share of the vertex's colour."""
    mapped_ones = [i for i, one in enumerate(pieces) if one.texture is not None or one.colours[0, 3] < 1]
    across = max(math.ceil(len(mapped_ones) ** 0.5), 1)
    finest = max([max(one.texture.shape) for one in pieces if one.texture is not None], default=0)
    side = max(min(max(finest, 64), LARGEST_TEXTURE // across), 4)
    atlas, uvs = np.full((across * side, across * side, 4), 255, np.uint8), [np.zeros_like(one.uvs) for one in pieces]
    for place, number in enumerate(mapped_ones):
        (row, column), (cell, own) = divmod(place, across), _cell(pieces[number], side)
        atlas[row * side : (row + 1) * side, column * side : (column + 1) * side] = cell
        uvs[number] = np.add(own, (column, row)) / across
    shares = np.repeat(np.isin(np.arange(len(pieces)), mapped_ones), [len(one.uvs) for one in pieces])
    return atlas, np.concatenate(uvs), shares[:, None]
