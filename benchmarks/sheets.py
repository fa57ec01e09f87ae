"""Contact sheets of a swap, for judging it by eye."""

from pathlib import Path

import cv2
import numpy as np

import mvhoi
from mvhoi.api.products import ProductFiles
from mvhoi.core.types import Box
from mvhoi.media.clip import Clip
from mvhoi.media.photos import read_photo
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.vision.crops import crop, recrop, tight_on_white
from mvhoi.vision.masks import grow

COLUMNS, STRIP, TILE = 8, 6, 240
OBJECT, HAND = (0, 255, 0), (255, 0, 255)


def _boxes(track: mvhoi.Track, frames: list[int]) -> list[Box]:
    """About twice the object, or the whole picture where it is not seen."""
    whole = Box.square((np.array(track.size) - 1) / 2, max(track.size))
    return [
        Box.square(track.window(i).centre, 1.15 * track.window(i).width) if track.seen[i] else whole for i in frames
    ]


def tile_row(tiles: list[np.ndarray]) -> np.ndarray:
    return np.hstack(tiles + [np.full((TILE, TILE, 3), 255, np.uint8)] * (COLUMNS - len(tiles)))


def _tiles(video: Path, frames: list[int], boxes: list[Box]) -> list[np.ndarray]:
    pictures = {frame.index: frame.picture() for frame in Clip.open(video).frames() if frame.index in frames}
    tiles = [crop(pictures[i], box, TILE, outside=0, cubic=True) for i, box in zip(frames, boxes, strict=True)]
    return [cv2.putText(tile, str(i), (4, 16), 0, 0.5, (255, 255, 0), 1) for tile, i in zip(tiles, frames, strict=True)]


def photo_tile(path: Path, side: int = TILE) -> np.ndarray:
    photo = read_photo(path)
    white = (photo[..., :3] * (photo[..., 3:] / 255) + 255 - photo[..., 3:]).astype(np.uint8)
    return crop(white, Box.square((np.array(white.shape[1::-1]) - 1) / 2, max(white.shape[:2])), side, outside=255)


def shown_photos(given: Path, product: mvhoi.Product) -> list[np.ndarray]:
    """The user's photos, or drawings of a mesh."""
    if (files := ProductFiles.of(given)).are_photos:
        return list(map(photo_tile, files.paths))
    return [tight_on_white(cutout, TILE)[..., :3] for cutout in product.cutouts]


def _spread(track: mvhoi.Track) -> list[int]:
    return np.linspace(0, len(track.seen) - 1, COLUMNS).round().astype(int).tolist()


def review_sheet(source: Path, result: Path, photos: list[np.ndarray], track: mvhoi.Track) -> np.ndarray:
    """The photos; source over result in eight evenly spaced frames; and both in six frames at the fastest moment."""
    both = track.seen[1:] & track.seen[:-1]
    speed = np.linalg.norm(np.diff(track.poses.centre, axis=0), axis=1) / track.poses.scale[1:] * both
    speed += np.linalg.norm(np.diff(track.poses.rotation, axis=0), axis=(1, 2)) * both
    first = int(np.convolve(speed, np.ones(STRIP - 1), "valid").argmax())
    rows = [photos[:COLUMNS]]
    for frames in (_spread(track), list(range(first, first + STRIP))):
        rows += [_tiles(video, frames, _boxes(track, frames)) for video in (source, result)]
    return np.vstack([tile_row(tiles) for tiles in rows])


def mask_sheet(source: Path, track: mvhoi.Track) -> np.ndarray:
    """Eight frames; the same with the object outlined in green and its hands in magenta; and the whole frames."""
    frames = _spread(track)
    boxes, whole = _boxes(track, frames), Box.square((np.array(track.size) - 1) / 2, max(track.size))
    plain, wide = (_tiles(source, frames, each) for each in (boxes, [whole] * COLUMNS))
    marked = [tile.copy() for tile in plain]
    for index, box, tile, far in zip(frames, boxes, marked, wide, strict=True):
        if track.seen[index]:
            layers = track.layers[index]
            for layer, colour in ((layers.hand, HAND), (layers.mask, OBJECT)):
                mask = recrop(layer, track.window(index), box, TILE, outside=0) > 127
                tile[mask] = 0.75 * tile[mask] + 0.25 * np.array(colour)
                tile[mask & ~grow(mask, -1)] = colour
            far[crop(mask_in_frame(track, index) * np.uint8(255), whole, TILE, outside=0) > 127] = OBJECT
    return np.vstack([tile_row(tiles) for tiles in (plain, marked, wide)])
