"""The video model's conditioning, built the same way in training and in use."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mvhoi.core.types import Array, Box, Cutout
from mvhoi.render.wan.skeleton import draw_skeletons
from mvhoi.vision.crops import BLANK, crop, tight_on_white
from mvhoi.vision.image import to_bytes, to_float
from mvhoi.vision.masks import convex_mask, grow, outline

GREY = 128  # VACE's preprocessing greys what is to be generated. diffusers does not, and the old object would leak.
MASK_MARGIN = 0.07  # Of the objects' size: room for the fingers to be redrawn.
MASK_RADIUS = 2  # Frames either side whose masks are joined, so that the HOI mask does not flicker.


def hoi_masks(objects: Array) -> Array:
    """(T, H, W) bool: the dilated convex hull of the old and new objects' pixels, which leaks neither's silhouette."""
    masks = []
    for time in range(len(objects)):
        points = outline(objects[max(time - MASK_RADIUS, 0) : time + MASK_RADIUS + 1].max(0))
        size = np.ptp(points, axis=0).max() if len(points) else 0
        masks.append(grow(convex_mask(points, objects.shape[1:]), 2 + MASK_MARGIN * size))
    return np.stack(masks)


def masked_stream(pictures: Array, masks: Array, anchors: Array | None, joints: Array | None = None) -> Array:
    """uint8 (T, H, W, 3): the pictures, and inside their masks grey.

    Over that go the anchors, uint8 RGBA on white, and then the skeletons of the hands' joints (T, 2, 21, 2).
    """
    inside = np.full_like(pictures, GREY)
    if anchors is not None:
        layers = to_float(anchors)
        inside = to_bytes((layers[..., :3] - (1 - layers[..., 3:]) * (1 - GREY / 255)).reshape(len(anchors), -1))
    inside = np.ascontiguousarray(inside.reshape(pictures.shape))
    for picture, its in zip(inside, () if joints is None else joints, strict=False):
        draw_skeletons(picture, its)
    return np.where(masks[..., None], inside, pictures)


def placed(anchor: Array, at: Box, window: Box, size: tuple[int, int]) -> Array:
    """Resample an anchor, uint8 RGBA on white, from the box of the frame that it covers into a window."""
    zoom = len(anchor) / at.width
    within = Box((window.x - at.x) * zoom, (window.y - at.y) * zoom, window.width * zoom, window.height * zoom)
    return crop(anchor ^ BLANK, within, size, outside=0) ^ BLANK


def reference_pictures(photos: Sequence[Cutout], size: tuple[int, int]) -> Array:
    """uint8 (N, H, W, 3): each in the middle of a white picture of the video's width and height."""
    side = min(size)
    left, top = ((length - side) // 2 for length in size)
    margins = top, size[1] - side - top, left, size[0] - side - left
    squares = [np.ascontiguousarray(tight_on_white(photo, side)[..., :3]) for photo in photos]
    return np.stack([cv2.copyMakeBorder(one, *margins, cv2.BORDER_CONSTANT, value=(255,) * 3) for one in squares])


def signed(pictures: Tensor) -> Tensor:
    """uint8 (B, T, H, W, 3) to (B, 3, T, H, W) in -1..1."""
    return pictures.movedim(-1, 1) / 127.5 - 1


class Codec:
    """Wan's VAE, with latents scaled as the transformer takes them. A trainer's autocast does not reach it."""

    def __init__(self, vae: Any) -> None:
        self.vae, config = vae, vae.config
        self.space, self.time = 2 ** len(config.temperal_downsample), 2 ** sum(config.temperal_downsample)
        self._mean, self._std = (
            torch.tensor(values).view(-1, 1, 1, 1) for values in (config.latents_mean, config.latents_std)
        )

    @torch.no_grad()
    def encode(self, video: Tensor) -> Tensor:
        """(B, 3, T, H, W) in -1..1 to float32 latents."""
        with torch.autocast(self.vae.device.type, enabled=False):
            latents = self.vae.encode(video.to(self.vae.device, self.vae.dtype)).latent_dist.mode().float()
        return (latents - self._mean.to(latents)) / self._std.to(latents)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        latents = latents * self._std.to(latents) + self._mean.to(latents)
        with torch.autocast(self.vae.device.type, enabled=False):
            return self.vae.decode(latents.to(self.vae.dtype)).sample.float()

    def references(self, pictures: Array) -> Tensor:
        """uint8 (N, H, W, 3) to (1, z, N, h, w). Each is encoded alone, and they keep their order."""
        return torch.cat([self.encode(signed(torch.from_numpy(one)[None, None])) for one in pictures], 2)

    def outside(self, stream: Tensor, masks: Tensor) -> Tensor:
        """The latents of what is kept of streams (B, T, H, W, 3), given masks (B, T, H, W)."""
        return self.encode(signed(stream) * ~masks[:, None])

    def control(self, stream: Tensor, masks: Tensor, references: Tensor, outside: Tensor | None = None) -> Tensor:
        """VACE's context (B, 2z + space ** 2, N + F, h, w): what is kept, what is masked, and the mask in blocks."""
        outside = self.outside(stream, masks) if outside is None else outside
        inside = self.encode(signed(stream) * masks[:, None])
        blocks = functional.pixel_unshuffle(masks[:, :, None].to(inside), self.space).transpose(1, 2)
        video = torch.cat([outside, inside, functional.interpolate(blocks, inside.shape[2:], mode="nearest-exact")], 1)
        return torch.cat([functional.pad(references, (0,) * 7 + (video.shape[1] - references.shape[1],)), video], 2)

    def by_latent_frame(self, values: Tensor) -> Tensor:
        """The mean of values (T, ...) over the frames that each latent frame stands for."""
        return torch.cat([values[:1], values[1:].unflatten(0, (-1, self.time)).mean(1)])
