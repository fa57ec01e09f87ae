"""diffusers' own pipeline, given one of our requests."""

from collections.abc import Callable

import numpy as np
import torch
from diffusers import WanVACEPipeline
from PIL import Image

from mvhoi.render.wan.model import Request
from mvhoi.render.wan.options import DEFAULT_NEGATIVE_TEXT


def stock_video(
    pipeline: WanVACEPipeline,
    request: Request,
    text: str,
    steps: int,
    guidance: float,
    negative: str = DEFAULT_NEGATIVE_TEXT,
    after_step: Callable[[], object] = lambda: None,
) -> np.ndarray:
    frames, height, width = request.masks.shape
    pipeline.set_progress_bar_config(disable=True)
    return pipeline(
        prompt=text,
        negative_prompt=negative,
        video=list(map(Image.fromarray, request.stream)),
        mask=list(map(Image.fromarray, request.masks * np.uint8(255))),
        reference_images=list(map(Image.fromarray, request.references[::-1])),  # It reverses them.
        height=height,
        width=width,
        num_frames=frames,
        num_inference_steps=steps,
        guidance_scale=guidance,
        generator=torch.Generator().manual_seed(request.seed),
        callback_on_step_end=lambda *_: (after_step(), {})[1],
    ).frames[0]


def random_request(frames: int, size: tuple[int, int], references: int, seed: int = 0) -> Request:
    """Noise for pictures, and a mask that moves."""
    rng, (width, height) = np.random.default_rng(seed), size
    stream, start, photos = (
        rng.integers(256, size=(count, height, width, 3), dtype=np.uint8) for count in (frames, frames, references)
    )
    masks = np.zeros((frames, height, width), bool)
    for time, mask in enumerate(masks):
        mask[height // 4 : -height // 4, width // 8 + time % (width // 4) :][:, : width // 2] = True
    return Request(stream, masks, photos, rng.dirichlet(np.ones(references), frames), start, seed)
