"""A Wan-VACE folder with random weights, to train from nothing or to time."""

import json
import string
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanVACEPipeline, WanVACETransformer3DModel
from transformers import T5Tokenizer, UMT5Config, UMT5EncoderModel

from mvhoi.render.wan.options import DEFAULTS_FILE, ModelDefaults


def write_blank_model(
    folder: Path,
    vae: dict[str, Any],
    transformer: dict[str, Any],
    defaults: ModelDefaults,
    dtype: torch.dtype = torch.float32,
) -> None:
    """The two dictionaries are arguments of diffusers' classes. The text encoder is always tiny."""
    torch.manual_seed(0)
    channels = vae.get("z_dim", 16)
    codec = AutoencoderKLWan(**vae, latents_mean=[0.0] * channels, latents_std=[1.0] * channels)
    context = 2 * channels + 4 ** len(codec.config.temperal_downsample)
    sizes = {"in_channels": channels, "out_channels": channels, "vace_in_channels": context}
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)  # The largest would not fit in float32 first.
    try:
        network = WanVACETransformer3DModel(**transformer, **sizes)
    finally:
        torch.set_default_dtype(usual)
    pieces = ["<pad>", "</s>", "<unk>", "\u2581", *string.ascii_letters]
    text = UMT5Config(
        vocab_size=len(pieces), d_model=network.config.text_dim, d_kv=8, d_ff=8, num_layers=1, num_heads=1
    )
    WanVACEPipeline(
        tokenizer=T5Tokenizer([(piece, 0.0) for piece in pieces], extra_ids=0),
        text_encoder=UMT5EncoderModel(text),
        vae=codec,
        scheduler=UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0),
        transformer=network,
    ).save_pretrained(folder)
    (folder / DEFAULTS_FILE).write_text(replace(defaults, random=True).dumps(), encoding="utf-8")


def write_hollow_transformer(folder: Path, transformer: dict[str, Any]) -> None:
    """Replace a model's transformer by one of zeros, in a sparse file. It takes no disk, and as much memory as any."""
    with torch.device("meta"):
        network = WanVACETransformer3DModel(**transformer)
    header, end = {}, 0
    for name, value in network.state_dict().items():
        header[name] = {"dtype": "BF16", "shape": value.shape, "data_offsets": [end, end := end + 2 * value.numel()]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    network.save_config(folder / "transformer")
    with (folder / "transformer/diffusion_pytorch_model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
