"""Time attention with and without enhancement, at the token count of the 1.3B model's window.

    python benchmarks/attention.py

On a CPU it takes two of the twelve heads. `gpu.py` gives the cost in a whole step.
"""

from functools import partial

import torch
from torch.nn import functional
from wan_speed import SIZES, VIEWS, timed

from mvhoi.core.devices import pick_device
from mvhoi.render.wan.attention import biased_attention
from mvhoi.render.wan.kernels import kernel_for
from mvhoi.render.wan.precision import precision


def main() -> None:
    (_, side, frames), device = SIZES["1.3b"], torch.device(pick_device(None))
    latent_frames, heads = frames // 4 + 1, 2 if device.type == "cpu" else 12
    tokens = (VIEWS + latent_frames) * (side // 16) ** 2
    q, k, v = torch.randn(3, 1, tokens, heads, 128).to(device, precision(device)).transpose(2, 3)
    ways = (
        partial(functional.scaled_dot_product_attention, q, k, v),
        partial(biased_attention, q, k, v, torch.randn(latent_frames, VIEWS).to(device), kernel_for(q)),
    )
    plain, enhanced = torch.tensor([[timed(way)[0] for way in ways] for _ in range(5)]).amin(0)
    print(f"{tokens} tokens on {device}: {1000 * plain:.1f} ms, and enhancement adds {enhanced / plain - 1:.1%}")


if __name__ == "__main__":
    main()
