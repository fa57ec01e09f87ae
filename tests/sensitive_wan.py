"""A tiny random Wan-VACE whose video depends strongly on its references and its context branch.

With PyTorch's initial weights each layer shrinks its input, and a wrong order of photos moves the video by only 3e-5.
"""

from blank_wan import write_blank_model
from safetensors.torch import load_file, save_file
from wan_check import SHAPES

LARGE = 0.01  # A mean change of the video, in 0..1, that is 2,000 times the rounding error.
GAINS = {
    "vae": {"bias": 0, "weight": 3**0.5},  # Each convolution keeps its input's variance.
    "transformer": {"attn1.to_v.weight": 6, "attn1.to_out.0.weight": 6, "vace_patch_embedding.weight": 6},
}


def write_sensitive_wan(folder):
    vae, transformer, defaults = SHAPES["tiny"]
    write_blank_model(folder, vae | {"base_dim": 4}, transformer, defaults)
    for part, gains in GAINS.items():
        file = folder / part / "diffusion_pytorch_model.safetensors"
        tensors = load_file(file)
        scales = {name: gain for name in tensors for ending, gain in gains.items() if name.endswith(ending)}
        save_file({name: value * scales.get(name, 1) for name, value in tensors.items()}, file)
    return folder
