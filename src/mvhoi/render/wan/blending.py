"""Making generated pixels agree with the footage round them, and with the product's photos."""

import numpy as np

from mvhoi.core.types import Array
from mvhoi.vision.flow import optical_flow
from mvhoi.vision.image import blur, masked_blur, mix, push_pull, ramp, resize, sample, to_bytes, to_float

FLOW_SIDE = 160


def colour_matched(generated: Array, source: Array, masks: Array) -> Array:
    """Undo a segment's drift of colour, as it shows outside the masks. All are (T, H, W, ...); the result is uint8.

    One gain and offset serve the whole segment. What is left along a mask's edge fades inwards, so no seam shows.
    """
    made, real = generated[~masks][::7], to_float(source[~masks][::7])
    if len(made) < 16:
        return np.stack([to_bytes(picture) for picture in generated])
    gain = np.clip((real.std(0) + 0.02) / (made.std(0) + 0.02), 0.7, 1.4)
    offset, reach, matched = real.mean(0) - gain * made.mean(0), min(masks.shape[1:]) / 64, []
    for picture, truth, mask in zip(generated * gain + offset, source, masks, strict=True):
        rest = push_pull(masked_blur(to_float(truth) - picture, ~mask, reach), ~mask)
        matched.append(to_bytes(picture + mix(np.zeros_like(rest), rest, ramp(blur(~mask, 3 * reach), 0, 0.3))))
    return np.stack(matched)


def _aligned(composite: Array, generated: Array, sigma: float) -> Array:
    """The composite, bent gently onto the generated picture."""
    size = generated.shape[1], generated.shape[0]
    pair = (to_bytes(resize(blur(picture, sigma / 2), FLOW_SIDE)) for picture in (generated, composite))
    flow = blur(optical_flow(next(pair), next(pair), finest=1), FLOW_SIDE / 16)
    steps = resize(flow, size) * np.array(size, np.float32) / FLOW_SIDE
    return sample(composite, steps + np.dstack(np.meshgrid(*map(np.arange, size))), cubic=True)


def with_detail(generated: Array, composite: Array, sigma: float) -> Array:
    """The generated picture's light and layout, with what is finer than `sigma` from the composite where they agree.

    A video model garbles small print. The composite has the photos' own, and the footage's own grain round it.
    """
    composite = _aligned(composite, generated, sigma)
    coarse, its_coarse = blur(generated, sigma), blur(composite, sigma)
    apart = coarse - its_coarse
    lighting = blur(apart, 4 * sigma).clip(-0.12, 0.12)
    agreement = blur(ramp(np.abs(apart - lighting).max(-1), 0.14, 0.06), sigma)
    return mix(generated, coarse + composite - its_coarse, agreement)
