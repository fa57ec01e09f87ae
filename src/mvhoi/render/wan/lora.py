"""Adding LoRAs and fine-tunes to a transformer's weights.

diffusers' loader raises on the context branch's original names, loads nothing from its bare ones, and drops the norms'
changes. Here every key is applied, or the file is refused.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn

from mvhoi.core.errors import InputError
from mvhoi.models.weights import PICKLED
from mvhoi.render.wan.options import ModelDefaults

FINE_TUNE_FILE = "video.safetensors"
PART = re.compile(
    r"(?:(?:model\.)?diffusion_model\.|transformer\.)?(.+?)"
    r"\.(lora_(?:down|up|A|B)(?:\.default)?\.weight|lora_B\.bias|alpha|diff_b|diff_m|diff)"
)
KINDS = {"lora_down": "down", "lora_A": "down", "lora_up": "up", "lora_B": "up"}
# Wan 2.2's LoRAs come in pairs that only their names tell apart: by `high_noise` or, failing that, by `HIGH` alone.
NOISE_LEVELS = r"(high|low)[-_. ]?noise", r"(?<![a-z])(high|low)(?![a-z])"
# From Wan's own names to diffusers'.
RENAMES = (
    (r"\.self_attn\.", ".attn1."),
    (r"\.cross_attn\.", ".attn2."),
    (r"\.([qkv])$", r".to_\1"),
    (r"\.o$", ".to_out.0"),
    (r"\.ffn\.0$", ".ffn.net.0.proj"),
    (r"\.ffn\.2$", ".ffn.net.2"),
    (r"\.norm3$", ".norm2"),
    (r"\.before_proj$", ".proj_in"),
    (r"\.after_proj$", ".proj_out"),
    (r"^head\.head$", "proj_out"),
    (r"^(text|time)_embedding\.0$", r"condition_embedder.\1_embedder.linear_1"),
    (r"^(text|time)_embedding\.2$", r"condition_embedder.\1_embedder.linear_2"),
    (r"^time_projection\.1$", "condition_embedder.time_proj"),
)


def defaults_in(path: Path) -> ModelDefaults | None:
    """Those that one of our fine-tunes was saved with."""
    if path.suffix in PICKLED:
        return None
    with safe_open(path, "pt") as file:
        text = (file.metadata() or {}).get("mvhoi")
    return None if text is None else ModelDefaults.loads(text, path)


def noise_level(path: Path) -> str | None:
    """`high` or `low`, if the file's name says which of Wan 2.2's transformers it is for."""
    for pattern in NOISE_LEVELS:
        if levels := set(re.findall(pattern, path.stem.casefold())):
            return str(levels.pop()) if len(levels) == 1 else None
    return None


def _grouped(tensors: Mapping[str, Tensor]) -> tuple[dict[str, dict[str, Tensor]], dict[str, Tensor]]:
    """The changes by layer and kind, and the values that replace a parameter outright."""
    changes, values = defaultdict[str, dict[str, Tensor]](dict), {}
    for key, tensor in tensors.items():
        if match := PART.fullmatch(key):
            layer = match[1]
            for pattern, replacement in RENAMES:
                layer = re.sub(pattern, replacement, layer)
            changes[layer]["diff_b" if match[2] == "lora_B.bias" else KINDS.get(match[2].split(".")[0], match[2])] = (
                tensor
            )
        else:
            values[key.removeprefix("transformer.")] = tensor
    return changes, values


def _target(layer: str, kind: str) -> str:
    if kind == "diff_m":
        return "scale_shift_table" if layer == "head" else f"{layer}.scale_shift_table"
    return f"{layer}.{'bias' if kind == 'diff_b' else 'weight'}"


@torch.no_grad()
def merge(transformer: nn.Module, tensors: Mapping[str, Tensor], path: Path) -> None:
    """Check everything first, so that a file is never half applied."""
    own, (changes, values) = dict(transformer.named_parameters()), _grouped(tensors)
    shapes = [(name, tuple(value.shape)) for name, value in values.items()]
    for layer, parts in changes.items():
        if {"up", "down", "alpha"} & parts.keys():
            up, down = (tuple(parts[kind].shape) if kind in parts else () for kind in ("up", "down"))
            if len(up) < 2 or up[1:2] != down[:1]:
                raise InputError(f"{path} has no matching pair of LoRA factors for {layer}")
            shapes.append((f"{layer}.weight", up[:1] + down[1:]))
        shapes += [(_target(layer, kind), tuple(parts[kind].shape)) for kind in parts if kind.startswith("diff")]
    if not shapes:
        raise InputError(f"{path} holds no weights")
    for name, shape in shapes:
        if name not in own or own[name].shape != shape:
            wanted = tuple(own[name].shape) if name in own else "absent"
            raise InputError(f"{path} does not fit this model: {name} is {shape} and should be {wanted}")

    for name, value in values.items():
        own[name].copy_(value)
    for layer, parts in changes.items():
        if "up" in parts:
            weight, rank = own[f"{layer}.weight"], len(parts["down"])
            product = parts["up"].flatten(1).float() @ parts["down"].flatten(1).float()
            weight.add_(product.view(weight.shape) * (float(parts.get("alpha", rank)) / rank))
        for kind in parts:
            if kind.startswith("diff"):
                own[_target(layer, kind)].add_(parts[kind].float())
