"""Between a video's stored samples and the sRGB in which products are drawn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import av
import cv2
import numpy as np

from mvhoi.core.types import Array

# Codes of ITU-T H.273, as FFmpeg reports them.
UNSPECIFIED, BT709, BT601, BT2020, PQ, HLG = 2, 1, 6, 9, 16, 18
LIMITED, FULL = 1, 2
LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 5: (0.299, 0.114), 6: (0.299, 0.114), 7: (0.212, 0.087)}
LUMA_SHARES |= {9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
# Linear light, from the primaries of BT.2020 and of Display P3.
TO_SRGB = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]),
}
GAMMA = 2.4
SIGNAL = np.linspace(0, 1, 1024)


def _light(transfer: int) -> Array:
    """The light of each level in SIGNAL. In HDR, 1 is the paper white of BT.2408, and highlights roll off to it."""
    if transfer == HLG:
        scene = np.where(SIGNAL < 0.5, SIGNAL**2 / 3, (np.exp((SIGNAL - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = scene**1.2 * 1000 / 203
    elif transfer == PQ:
        root = SIGNAL ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578) * 10000 / 203
    else:
        return SIGNAL**GAMMA
    knee = 0.8
    over = np.maximum(light - knee, 0) / (1 - knee)
    return np.minimum(light, knee) + (1 - knee) * over / (1 + over)


def _tone_mapped(signal: Array, primaries: int, transfer: int) -> Array:
    light = np.interp(signal, SIGNAL, _light(transfer)).astype(np.float32)
    return np.clip(cv2.transform(light, TO_SRGB.get(primaries, np.eye(3))), 0, 1) ** (1 / GAMMA)


def is_srgb(primaries: int, transfer: int) -> bool:
    return transfer not in (PQ, HLG) and primaries not in TO_SRGB


def photo_to_srgb(signal: Array, primaries: int, transfer: int) -> Array:
    """Float32 R'G'B' in 0..1 with these tags, as sRGB. HDR is shown as in a video; other photos have sRGB's curve."""
    if transfer in (PQ, HLG):
        return _tone_mapped(signal, primaries, transfer)
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    light = np.clip(cv2.transform(light, TO_SRGB.get(primaries, np.eye(3))), 0, 1)
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


@dataclass(frozen=True)
class Colour:
    """What the three planes of a frame mean."""

    rgb: bool  # planes are G, B and R, not Y, Cb and Cr
    bits: int
    matrix: int
    full_range: bool
    transfer: int
    primaries: int

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        matrix = frame.colorspace
        if matrix not in LUMA_SHARES:  # Untagged: read it as players do.
            matrix = BT709 if max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576 else BT601
        full = frame.format.is_rgb or frame.color_range == FULL or frame.format.name.startswith("yuvj")
        return cls(
            frame.format.is_rgb, frame.format.components[0].bits, matrix, full, frame.color_trc, frame.color_primaries
        )

    @cached_property
    def _encode(self) -> Array:
        """(4, 4), from R'G'B' in 0..1 to stored samples."""
        top, unit = 2**self.bits - 1, 2 ** (self.bits - 8)
        affine = np.eye(4)
        if self.rgb:
            affine[:3, :3] = np.eye(3)[[1, 2, 0]] * top
            return affine
        red, blue = LUMA_SHARES[self.matrix]
        luma = np.array([red, 1 - red - blue, blue])
        rows = np.stack([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])
        affine[:3, :3] = rows * (top if self.full_range else np.array([[219], [224], [224]]) * unit)
        affine[:3, 3] = np.array([0 if self.full_range else 16, 128, 128]) * unit
        return affine

    @property
    def _is_srgb(self) -> bool:
        return is_srgb(self.primaries, self.transfer)

    def to_picture(self, samples: Array) -> Array:
        """Samples (H, W, 3) to float32 sRGB in 0..1."""
        signal = cv2.transform(samples.astype(np.float32), np.linalg.inv(self._encode)[:3])
        return np.clip(signal, 0, 1) if self._is_srgb else _tone_mapped(signal, self.primaries, self.transfer)

    def to_samples(self, picture: Array) -> Array:
        """The inverse of `to_picture`, unrounded."""
        if not self._is_srgb:
            light = cv2.transform(picture**GAMMA, np.linalg.inv(TO_SRGB.get(self.primaries, np.eye(3))))
            # White print is no highlight, so it stops just above paper white.
            ceiling = 0.93 if self.transfer in (PQ, HLG) else 1
            picture = np.interp(np.minimum(light, ceiling), _light(self.transfer), SIGNAL).astype(np.float32)
        return cv2.transform(picture, self._encode[:3])
