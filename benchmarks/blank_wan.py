"""A Wan-VACE folder with random weights, to train from nothing or to time."""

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
