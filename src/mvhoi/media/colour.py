"""Between a video's stored samples and the sRGB in which products are drawn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import av
import cv2
import numpy as np

from mvhoi.core.types import Array

# Codes of ITU-T H.273, as FFmpeg reports them.
UNSPECIFIED, BT709, BT601, BT2020, LINEAR, PQ, HLG = 2, 1, 6, 9, 8, 16, 18
LIMITED, FULL = 1, 2
LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 5: (0.299, 0.114), 6: (0.299, 0.114), 7: (0.212, 0.087)}
LUMA_SHARES |= {9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
# Linear light, from the primaries of BT.2020 and of Display P3.
TO_SRGB = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]),
}
SRGB_CHROMATICITIES = 0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
FLOAT_BITS = 32
GAMMA = 2.4
SIGNAL = np.linspace(0, 1, 1024)


def _full_light(signal: Array, transfer: int) -> Array:
    """In HDR, 1 is the paper white of BT.2408."""
    if transfer == HLG:
        scene = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return scene**1.2 * 1000 / 203
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578) * 10000 / 203
    return signal**GAMMA


def _light(transfer: int) -> Array:
    """The light of each level in SIGNAL. HDR's highlights roll off to paper white."""
    light, knee = _full_light(SIGNAL, transfer), 0.8
    if transfer not in (PQ, HLG):
        return light
    over = np.maximum(light - knee, 0) / (1 - knee)
    return np.minimum(light, knee) + (1 - knee) * over / (1 + over)


def _from_srgb(signal: Array) -> Array:
    return np.where(signal <= 0.04045, signal / 12.92, ((np.maximum(signal, 0) + 0.055) / 1.055) ** 2.4)


def _as_srgb(light: Array) -> Array:
    light = np.clip(light, 0, 1)
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)


def _to_cones(chromaticities: tuple[float, ...]) -> Array:
    """From linear RGB to Bradford's cone responses, as shares of those to its white."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    cones = BRADFORD @ np.array([x, y, 1 - x - y])
    return cones[:, :3] * np.linalg.solve(cones[:, :3], cones[:, 3]) / cones[:, 3:]


def are_primaries(chromaticities: tuple[float, ...]) -> bool:
    try:
        with np.errstate(all="ignore"):
            return bool(np.linalg.cond(_to_cones(chromaticities)) < 1e3)
    except np.linalg.LinAlgError:
        return False


def _tone_mapped(signal: Array, primaries: int, transfer: int) -> Array:
    light = np.interp(signal, SIGNAL, _light(transfer)).astype(np.float32)
    return np.clip(cv2.transform(light, TO_SRGB.get(primaries, np.eye(3))), 0, 1) ** (1 / GAMMA)


def is_srgb(primaries: int, transfer: int) -> bool:
    return transfer not in (PQ, HLG) and primaries not in TO_SRGB


def photo_to_srgb(signal: Array, primaries: int, transfer: int) -> Array:
    """Float32 R'G'B' in 0..1 with these tags, as sRGB. HDR is shown as in a video; other photos have sRGB's curve."""
    if transfer in (PQ, HLG):
        return _tone_mapped(signal, primaries, transfer)
    return _as_srgb(cv2.transform(_from_srgb(signal), TO_SRGB.get(primaries, np.eye(3))))


@dataclass(frozen=True)
class Colour:
    """What the three planes of a frame mean."""

    rgb: bool  # planes are G, B and R, not Y, Cb and Cr
    bits: int
    matrix: int
    full_range: bool
    transfer: int
    primaries: int
    chromaticities: tuple[float, ...] = ()  # of linear light: x and y of red, green, blue and white, if not sRGB's

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        matrix = frame.colorspace
        if matrix not in LUMA_SHARES:  # Untagged: read it as players do.
            matrix = BT709 if max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576 else BT601
        full = frame.format.is_rgb or frame.color_range == FULL or frame.format.name.startswith("yuvj")
        return cls(
            frame.format.is_rgb, frame.format.components[0].bits, matrix, full, frame.color_trc, frame.color_primaries
        )

    @property
    def is_float(self) -> bool:
        return self.bits == FLOAT_BITS

    @property
    def is_linear(self) -> bool:
        """Scene-linear light, as in an EXR. It may be above 1 or below 0, or not even finite."""
        return self.is_float and self.transfer == LINEAR

    @property
    def top(self) -> int:
        """The sample of opaque alpha."""
        return 1 if self.is_float else 2**self.bits - 1

    @cached_property
    def _gamut(self) -> Array:
        """From linear light in these primaries to that in sRGB's."""
        if self.chromaticities:
            return np.linalg.solve(_to_cones(SRGB_CHROMATICITIES), _to_cones(self.chromaticities))
        return TO_SRGB.get(self.primaries, np.eye(3))

    @cached_property
    def _encode(self) -> Array:
        """(4, 4), from R'G'B' in 0..1 to stored samples."""
        top, unit = self.top, 2 ** (self.bits - 8)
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
    def is_srgb(self) -> bool:
        return is_srgb(self.primaries, self.transfer) and not self.is_linear

    def to_signal(self, samples: Array) -> Array:
        """Samples (H, W, 3) to float32 R'G'B' with this transfer and these primaries, unclipped."""
        return cv2.transform(samples.astype(np.float32), np.linalg.inv(self._encode)[:3])

    def shown(self, signal: Array) -> Array:
        """As sRGB in 0..1."""
        if self.is_linear:
            return _as_srgb(cv2.transform(signal, self._gamut))
        return np.clip(signal, 0, 1) if self.is_srgb else _tone_mapped(signal, self.primaries, self.transfer)

    def light(self, signal: Array) -> Array:
        """A signal in 0..1 as linear light in sRGB's primaries, with HDR's highlights above 1."""
        return _from_srgb(signal) if self.is_srgb else cv2.transform(_full_light(signal, self.transfer), self._gamut)

    def to_picture(self, samples: Array) -> Array:
        """Samples (H, W, 3) to float32 sRGB in 0..1."""
        return self.shown(self.to_signal(samples))

    def to_samples(self, picture: Array) -> Array:
        """The inverse of `to_picture`, unrounded."""
        if self.is_linear:
            picture = cv2.transform(_from_srgb(picture), np.linalg.inv(self._gamut))
        elif not self.is_srgb:
            light = cv2.transform(picture**GAMMA, np.linalg.inv(self._gamut))
            # White print is no highlight, so it stops just above paper white.
            ceiling = 0.93 if self.transfer in (PQ, HLG) else 1
            picture = np.interp(np.minimum(light, ceiling), _light(self.transfer), SIGNAL).astype(np.float32)
        return cv2.transform(picture, self._encode[:3])
