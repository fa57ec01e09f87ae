"""Making generated pixels agree with the footage round them, and with the product's photos."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.flow import optical_flow
from mvhoi.vision.image import blur, masked_blur, mix, push_pull, ramp, resize, sample, to_bytes, to_float

FLOW_SIDE = 160  # Pixels. Only a smooth warp is wanted, so flow is computed small.
SAMPLE_STRIDE, LEAST_SAMPLES = 7, 16  # Of the unmasked pixels, from which colour statistics are taken.
STD_FLOOR = 0.02  # In 0..1; it keeps the gain near 1 on a flat background.
GAIN_RANGE = 0.7, 1.4  # A gain beyond this comes of changed content, not of drift.
MOST_RELIGHTING = 0.12  # In 0..1, the smooth difference of two renders that is put down to lighting.
DISAGREE, AGREE = 0.14, 0.06  # In 0..1, the remaining difference at which no detail, and all of it, is transferred.


def colour_matched(generated: Array, source: Array, masks: Array) -> Array:
    """Undo a segment's drift of colour, as it shows outside the masks. All are (T, H, W, ...); the result is uint8.

    One gain and offset serve the whole segment. The residual along a mask's edge fades inwards, which hides the seam.
    """
    made, real = generated[~masks][::SAMPLE_STRIDE], to_float(source[~masks][::SAMPLE_STRIDE])
    if len(made) < LEAST_SAMPLES:
        return np.stack([to_bytes(picture) for picture in generated])
    gain = np.clip((real.std(0) + STD_FLOOR) / (made.std(0) + STD_FLOOR), *GAIN_RANGE)
    offset, reach, matched = real.mean(0) - gain * made.mean(0), min(masks.shape[1:]) / 64, []
    for picture, truth, mask in zip(generated * gain + offset, source, masks, strict=True):
        residual = push_pull(masked_blur(to_float(truth) - picture, ~mask, reach), ~mask)
        matched.append(to_bytes(picture + mix(np.zeros_like(residual), residual, ramp(blur(~mask, 3 * reach), 0, 0.3))))
    return np.stack(matched)


def _warped(composite: Array, generated: Array, sigma: float) -> Array:
    """The composite, warped onto the generated picture by smoothed optical flow."""
    size = generated.shape[1], generated.shape[0]
    pair = (to_bytes(resize(blur(picture, sigma / 2), FLOW_SIDE)) for picture in (generated, composite))
    flow = blur(optical_flow(next(pair), next(pair), finest=1), FLOW_SIDE / 16)
    steps = resize(flow, size) * np.array(size, np.float32) / FLOW_SIDE
    return sample(composite, steps + np.dstack(np.meshgrid(*map(np.arange, size))), cubic=True)


def with_detail(generated: Array, composite: Array, sigma: float) -> Array:
    """Detail transfer: the generated picture's low frequencies and, where those agree, the composite's high ones.

    `sigma` divides the two, in pixels. A video model garbles small print, which the composite takes from the photos.
    """
    composite = _warped(composite, generated, sigma)
    coarse, its_coarse = blur(generated, sigma), blur(composite, sigma)
    difference = coarse - its_coarse
    lighting = blur(difference, 4 * sigma).clip(-MOST_RELIGHTING, MOST_RELIGHTING)
    agreement = blur(ramp(np.abs(difference - lighting).max(-1), DISAGREE, AGREE), sigma)
    return mix(generated, coarse + composite - its_coarse, agreement)
