"""Telling which motion encoder a checkpoint holds, and loading it."""

from collections.abc import Mapping
from functools import cache

from torch import Tensor

from mvhoi.core.errors import InputError
from mvhoi.models.motion.dismo import DisMo
from mvhoi.models.motion.light import MotionEncoder
from mvhoi.models.weights import MOTION_FILE, SHIPPED, Source, find_weights
from mvhoi.models.weights.tensors import load_whole, read_tensors

Encoder = MotionEncoder | DisMo


def encoder_from(tensors: Mapping[str, Tensor], source: Source) -> Encoder:
    is_dismo = "query_tokens" in tensors and "proj.weight" in tensors and tensors["proj.weight"].ndim == 2
    encoder = DisMo.shaped_like(tensors) if is_dismo else MotionEncoder()
    load_whole(encoder, tensors, source)
    return encoder.eval().requires_grad_(False)


@cache
def _shipped(device: str) -> Encoder:
    return load_encoder(device, SHIPPED)


def load_encoder(device: str, source: Source | None = None) -> Encoder:
    """The shipped encoder, or the one in a file, a folder or a hub repository."""
    if source is None:
        return _shipped(device)
    path = find_weights(source, (MOTION_FILE, "motion_extractor_large.pt"))
    return encoder_from(read_tensors(path), path).to(device)


def light_encoder(device: str, source: Source | None = None) -> MotionEncoder:
    """An encoder that gives rotations, as fitting poses needs."""
    encoder = load_encoder(device, source)
    if not isinstance(encoder, MotionEncoder):
        raise InputError(f"{source} is DisMo, which serves only an MDOP of the authors' form")
    return encoder
