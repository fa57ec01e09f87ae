"""Time attention with and without enhancement, at the token count of the 1.3B model's window.

    python benchmarks/attention.py

On a CPU it takes two of the twelve heads. `wan_speed.py` gives the cost in a whole step.
"""

from functools import partial

import torch
from torch.nn import functional
from wan_speed import DEVICE, SIZES, VIEWS, timed

from mvhoi.render.wan.attention import biased_attention
from mvhoi.render.wan.kernels import kernel_for
from mvhoi.render.wan.precision import precision


def main() -> None:
    _, side, frames = SIZES["1.3b"]
    latent_frames, heads = frames // 4 + 1, 2 if DEVICE.type == "cpu" else 12
    tokens = (VIEWS + latent_frames) * (side // 16) ** 2
    q, k, v = torch.randn(3, 1, tokens, heads, 128).to(DEVICE, precision(DEVICE)).transpose(2, 3)
    ways = (
        partial(functional.scaled_dot_product_attention, q, k, v),
        partial(biased_attention, q, k, v, torch.randn(latent_frames, VIEWS).to(DEVICE), kernel_for(q)),
    )
    plain, enhanced = torch.tensor([[timed(way)[0] for way in ways] for _ in range(5)]).amin(0)
    print(f"{tokens} tokens on {DEVICE}: {1000 * plain:.1f} ms, and enhancement adds {enhanced / plain - 1:.1%}")


if __name__ == "__main__":
    main()
