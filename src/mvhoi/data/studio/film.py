"""What a camera and an editor do to light: defocus, motion blur, exposure, noise, captions and compression."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from mvhoi.core.types import Array
from mvhoi.data.studio.prints import font, word
from mvhoi.data.studio.textures import colour

MID_GREY = 0.34  # the mean linear brightness that metering aims for


@dataclass(frozen=True, eq=False)
class Film:
    gain: Array  # (3,) exposure and white balance
    metering: float  # how far the exposure follows the scene's brightness, from 0 to 1
    gamma: float
    saturation: float
    flare: float  # linear light added to the blacks
    defocus: float  # sigma of the far background's blur, as a share of the picture's longer side
    softness: float  # sigma of the lens's blur, in pixels
    sharpening: float
    noise: float
    quality: int  # JPEG's; 100 for none

    @classmethod
    def random(cls, rng: Generator) -> Self:
        balance = np.exp(rng.normal(0, 0.07) * np.array([1, 0, -1.2]) + rng.normal(0, 0.025, 3))
        return cls(
            gain=balance * np.exp(rng.normal(0.16, 0.18) - 0.7 * (rng.random() < 0.08)),
            metering=rng.uniform(0.1, 0.6),
            gamma=rng.uniform(0.45, 0.62),
            saturation=rng.uniform(0.78, 1.15),
            flare=rng.uniform(0, 0.11) ** 2,
            defocus=rng.choice([0, rng.uniform(0.001, 0.004), rng.uniform(0.004, 0.012)], p=[0.35, 0.45, 0.2]),
            softness=rng.choice([0.3, rng.uniform(0.4, 0.8), rng.uniform(0.8, 1.7)], p=[0.4, 0.42, 0.18]),
            sharpening=rng.choice([0, rng.uniform(0.2, 0.9)]),
            noise=rng.uniform(0.03, 0.14) ** 2,
            quality=int(rng.integers(35, 96)),
        )

    def metered(self, radiance: Array) -> Self:
        """With its exposure set for a scene this bright."""
        return replace(self, gain=self.gain * (MID_GREY / (0.08 + radiance[::4, ::4].mean())) ** self.metering)

    def develop(self, rng: Generator, radiance: Array, depth: Array, focus: float) -> Array:
        """Linear radiance (H, W, 3) to a uint8 picture that is sharp at the distance `focus`."""
        if self.defocus:
            blurred = ((1 - focus / depth - 0.15) / 0.4).clip(0, 1).astype(np.float32)
            weights, sigma = cv2.merge([blurred + np.float32(1e-3)] * 3), self.defocus * max(depth.shape)
            far = _blur(radiance * weights, sigma) / _blur(weights, sigma)
            radiance = cv2.blendLinear(far, radiance, blurred, 1 - blurred)
        mixing = (self.saturation * np.eye(3) + (1 - self.saturation) * np.array([0.3, 0.6, 0.1])) * self.gain
        light = np.maximum(cv2.transform(_blur(radiance, self.softness), np.c_[mixing, np.full(3, self.flare)]), 1e-5)
        light /= np.sqrt(np.sqrt(1 + 0.8 * np.square(np.square(light))))  # Highlights roll off.
        picture = cv2.pow(light, self.gamma)
        if self.sharpening:
            picture = cv2.addWeighted(picture, 1 + self.sharpening, _blur(picture, 1.2), -self.sharpening, 0)
        picture += cv2.merge([rng.standard_normal(depth.shape, np.float32) * np.float32(self.noise)] * 3)
        picture = cv2.convertScaleAbs(np.maximum(picture, 0), alpha=255)
        if self.quality < 100:
            picture = cv2.imdecode(
                cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, self.quality])[1], 1
            )[..., ::-1]
        return np.ascontiguousarray(picture)


def _blur(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (2 * int(2.5 * sigma + 0.5) + 1,) * 2, sigma)


def smear(radiance: Array, moving: Array, motion: Array) -> Array:
    """Motion blur of the pixels `moving`, which travel `motion` pixels while the shutter is open."""
    reach = int(np.abs(motion).max() / 2) + 1
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    x, y = np.round(reach + np.linspace(-0.5, 0.5, 32)[:, None] * motion).astype(int).T
    np.add.at(kernel, (y, x), 1 / 32)
    mask = cv2.merge([moving.astype(np.float32)] * 3)
    layer, cover, whole = (cv2.filter2D(image, -1, kernel) for image in (radiance * mask, mask, radiance))
    return mask * whole + (1 - mask) * (layer + (1 - cover) * radiance)


def caption(rng: Generator, picture: Array) -> Array:
    image, (height, width) = Image.fromarray(picture), picture.shape[:2]
    pen, size = ImageDraw.Draw(image), int(rng.uniform(0.03, 0.07) * max(height, width)) + 4
    text, place = (
        " ".join(word(rng) for _ in range(rng.integers(2, 6))),
        (width * rng.uniform(0.4, 0.6), height * rng.choice([0.1, 0.7, 0.88])),
    )
    if rng.random() < 0.35:
        pen.rectangle(
            np.add(pen.textbbox(place, text, font(size), "mm"), (-5, -4, 5, 4)).tolist(),
            tuple((colour(rng) * 200).astype(int).tolist()),
        )
    pen.text(
        place,
        text,
        str(rng.choice(["white", "white", "yellow"])),
        font(size),
        "mm",
        stroke_width=int(rng.integers(3)),
        stroke_fill="black",
    )
    return np.array(image)
