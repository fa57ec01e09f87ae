"""Drawing a batch's pictures on the device, and degrading them as a camera and a tracker would."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.core.types import ANCHOR_STRIDE
from mvhoi.data.hands import DARK_SKIN, LIGHT_SKIN
from mvhoi.models.mdop.config import MdopConfig
from mvhoi.models.motion import dismo, light, reader
from mvhoi.priors.states import DISTANCE
from mvhoi.train.mdop.raster import Camera, Objects
from mvhoi.vision.crops import TIGHT_MARGIN

FILMED_SIDE = 128
EVEN_LIGHT = -0.2, 0.4, 0.894, 0.7  # Of every anchor: the direction to the lamp, and the ambient share.
LENSES = 3.5, 14  # The least and the most distance, in radii.
LEAK_SHARE = 0.12  # Of masks, which wrongly include the fingers.
LEAST_VISIBLE = 0.3  # Of the object's area; a smaller mask is replaced by the whole silhouette.
OCCLUDED_SHARE = 0.3  # Of first states, with a patch erased where fingers might have been.
SAME_POINT = 0.08  # Radii within which two pixels show one point.


class Footage(NamedTuple):
    crops: Tensor  # (B, T, ...) as the motion encoder takes them
    flow: Tensor  # (B, T - 1, cells, 3): where each cell's point is in the next crop, and 1 if it is seen there


def _uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """(B, *shape) on the device of a batch."""
    return low + (high - low) * torch.rand(len(like), *shape, device=like.device)


def _normal(like: Tensor, sigma: float, *shape: int) -> Tensor:
    return sigma * torch.randn(len(like), *shape, device=like.device)


def _random_light(like: Tensor, spread: float = 0.5) -> Tensor:
    x, y, z = (mean + _normal(like, spread * by) for mean, by in zip(EVEN_LIGHT, (1, 0.7, 0.4), strict=False))
    return torch.cat([functional.normalize(torch.stack([x, y, z.abs()], 1)), _uniform(like, 0.4, 0.95, 1)], 1)


def _blurred(pictures: Tensor, sigma: Tensor) -> Tensor:
    """(B, C, S, S) by Gaussians of (B, 1) pixels, or of (B, 2) across and down."""
    along = torch.arange(pictures.shape[-1], device=pictures.device)
    weights = (-((along[:, None] - along) ** 2) / (2 * sigma[..., None, None] ** 2 + 1e-3)).clamp_min(-30).softmax(-1)
    return weights[:, -1:] @ pictures @ weights[:, :1].mT


def _blotches(like: Tensor, sigma: float, cells: int) -> Tensor:
    return functional.interpolate(_normal(like, sigma, 1, cells, cells), FILMED_SIDE, mode="bilinear")


def _grid(side: int, device: torch.device) -> Tensor:
    """(side, side, 2): the pixels' centres in -1..1."""
    along = (2 * torch.arange(side, device=device) + 1) / side - 1
    return torch.stack(torch.meshgrid(along, along, indexing="xy"), -1)


def _cropped(pictures: Tensor, centre: Tensor, half: Tensor, side: int) -> Tensor:
    """Squares at (B, 2) with half sides (B,), where the picture spans -1..1. Beyond it is zero."""
    grid = centre[:, None, None] + half[:, None, None, None] * _grid(side, pictures.device)
    return functional.grid_sample(pictures, grid, align_corners=False)


def _bounds(masks: Tensor) -> tuple[Tensor, Tensor]:
    """The centres and half sizes (B, 2) of masks (B, 1, S, S), which span -1..1. An empty one is taken as full."""
    side, used = masks.shape[-1], torch.cat([masks.amax(2), masks.amax(3)], 1).float()
    low, high = used.argmax(2), side - used.flip(2).argmax(2)
    return (low + high) / side - 1, (high - low) / side


def _covered(fingers: Tensor) -> Tensor:
    """(B, 1, S, S): 1 under capsules (B, F, 5), each two ends and a radius."""
    tip, root, radius = fingers[:, :, None, None].split([2, 2, 1], -1)
    offset, axis = _grid(FILMED_SIDE, fingers.device) - tip, root - tip
    along = ((offset * axis).sum(-1, keepdim=True) / (axis.square().sum(-1, keepdim=True) + 1e-6)).clamp(0, 1)
    return ((offset - along * axis).square().sum(-1) < radius[..., 0] ** 2).any(1, keepdim=True).float()


def on_white(layers: Tensor) -> Tensor:
    return layers[:, :3] + 1 - layers[:, 3:4]


def true_anchors(objects: Objects, rotations: Tensor, side: int) -> Tensor:
    """(B, 7, side, side): RGB on white, alpha, and product coordinates."""
    camera = Camera(rotations, rotations.new_full(rotations.shape[:1], DISTANCE))
    layers = objects.draw(camera, rotations.new_tensor(EVEN_LIGHT).expand(len(rotations), -1), side)
    return torch.cat([on_white(layers), layers[:, 3:4], layers[:, 4:] / layers[:, 3:4].clamp_min(1e-3)], 1)


def photographed(objects: Objects, aims: Tensor, config: MdopConfig) -> Tensor:
    """References (B, N, 3, side, side) in the rotations (B, N, 3, 3)."""
    distance, lamp = _uniform(aims, *LENSES), _random_light(aims, 0.3)
    photos = aims.new_empty(*aims.shape[:2], 3, config.side, config.side)
    for view, aim in enumerate(aims.unbind(1)):
        layers = objects.draw(Camera(aim, distance), lamp, config.side, tight=config.coordinates)
        photos[:, view] = _blurred(on_white(layers), _uniform(aims, 0.2, 0.7, 1))
    return photos


def first_states(objects: Objects, rotations: Tensor, side: int) -> Tensor:
    return on_white(objects.draw(Camera(rotations, _uniform(rotations, *LENSES)), _random_light(rotations), side))


def degraded(states: Tensor) -> Tensor:
    """First states (B, 3, S, S) as they may really be: off centre, soft, and with a part missing."""
    side = states.shape[-1]
    ink = _cropped(1 - states, _normal(states, 0.03, 2), _normal(states, 0.07).exp(), side)
    ink = _blurred(ink, 0.3 + _uniform(states, 0, 1, 1) ** 3 * side / 50)
    apart = (_grid(side, states.device) - _uniform(states, -0.75, 0.75, 1, 1, 2)).abs()
    erased = (apart < _uniform(states, 0.2, 0.3, 1, 1, 2)).all(-1) & (_uniform(states, 0, 1, 1, 1) < OCCLUDED_SHARE)
    return 1 - ink * ~erased[:, None]


def _cut_outs(objects: Objects, cameras: list[Camera], fingers: Tensor, stride: int) -> Tensor:
    """(B, T, 7, S, S): behind fingers, blurred, and premultiplied by a rough mask; then the true coordinates."""
    lamp, glow = _random_light(fingers), _uniform(fingers, 0.65, 1.1, 1, 1, 1) + _blotches(fingers, 0.08, 4)
    lightest, darkest = map(fingers.new_tensor, (LIGHT_SKIN, DARK_SKIN))
    skin = torch.lerp(lightest, darkest, _uniform(fingers, 0, 1, 1))[..., None, None]
    haze, noise = (_uniform(fingers, 0, most, 1, 1, 1) for most in (0.12, 0.03))
    softness, roughness, shutter = (_uniform(fingers, *span, 1) for span in ((0.2, 1.4), (0.4, 2), (0, 0.04)))
    hides, jitter = _uniform(fingers, 0, 1, 1, 1, 1) > LEAK_SHARE, 0.06 * _uniform(fingers, 0.2, 1, 1, 1) ** 2
    frames = list[Tensor]()
    for time, camera in enumerate(cameras):
        layers = objects.draw(camera, lamp, FILMED_SIDE)
        alpha = layers[:, 3:4]
        if time == 0:  # The fingers were placed on a square, and go to the object's box.
            centre, half = _bounds(alpha > 0)
            scale = torch.cat([half, half, half.amax(1, keepdim=True)], 1)
            fingers = fingers * scale[:, None] + functional.pad(centre.repeat(1, 2), (0, 1))[:, None]
        slip = jitter * _normal(fingers, (stride / ANCHOR_STRIDE) ** 0.5, fingers.shape[1], 4)
        cover = _covered(fingers := fingers + functional.pad(slip, (0, 1)))
        # The third column of a relative rotation is how far the near side moves, across and up.
        sweep = (camera.rotation @ cameras[time - 1 if time else 1].rotation.mT)[:, :2, 2].abs() / stride
        colour = _blurred(layers[:, :3] + (1 - alpha) * skin.flip(1), shutter * FILMED_SIDE * sweep)
        colour = torch.lerp(colour * (1 - 0.4 * _blurred(cover, 2 * roughness)), skin, cover)
        colour = _blurred(colour * glow + haze, softness) + noise * torch.randn_like(colour)
        mask = _blurred(alpha * (1 - cover * hides), roughness) + _blotches(alpha, 0.1, 9) > 0.5
        enough = mask.sum((2, 3), keepdim=True) > LEAST_VISIBLE * alpha.sum((2, 3), keepdim=True)
        mask = torch.where(enough, mask, alpha > 0).float()
        frames.append(torch.cat([colour.clamp(0, 1) * mask, mask, layers[:, 4:] * (alpha == 1) * (1 - cover)], 1))
    return torch.stack(frames, 1)


def _true_flow(points: Tensor, later: Tensor, camera: Camera, centre: Tensor, half: Tensor) -> Tensor:
    """From the coordinates in one crop's cells to the crop at `centre` of the `later` frame's coordinates."""
    points = points.flatten(2).mT
    places = camera.project(points)[0]
    there = functional.grid_sample(later, places[:, None], align_corners=False)[:, :, 0].mT
    places = (places - centre[:, None]) / half[:, None, None]
    seen = points.any(-1) & ((there - points).norm(dim=-1) < SAME_POINT) & (places.abs().amax(-1) < 1)
    return torch.cat([places, seen[..., None]], -1)


def filmed(objects: Objects, rotations: Tensor, fingers: Tensor, for_dismo: bool) -> Footage:
    """Objects in the poses (B, T, 3, 3), as a tracker would cut them out of real footage."""
    distance, frames = _uniform(rotations, *LENSES), rotations.shape[:2]
    cameras = [Camera(rotation, distance) for rotation in rotations.unbind(1)]
    cut = _cut_outs(objects, cameras, fingers, (dismo.DisMo if for_dismo else light.MotionEncoder).STRIDE)
    centres, halves = _bounds(cut.flatten(0, 1)[:, 3:4])
    centres, halves = centres.unflatten(0, frames), halves.amax(1).view(frames)
    halves = TIGHT_MARGIN * halves if for_dismo else halves.new_tensor(reader.crop_sides(halves.cpu().numpy()))
    squares = centres.flatten(0, 1), halves.flatten()
    crops = _cropped(cut.flatten(0, 1)[:, :4], *squares, dismo.SIDE if for_dismo else reader.SIZE)
    if for_dismo:
        return Footage(on_white(crops).unflatten(0, frames), cut.new_empty(0))
    points = _cropped(cut.flatten(0, 1)[:, 4:], *squares, light.CELLS).unflatten(0, frames)
    flow = [
        _true_flow(points[:, time - 1], cut[:, time, 4:], cameras[time], centres[:, time], halves[:, time])
        for time in range(1, len(cameras))
    ]
    return Footage(torch.cat([on_white(crops), crops[:, 3:]], 1).unflatten(0, frames), torch.stack(flow, 1))
