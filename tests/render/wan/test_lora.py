from pathlib import Path

import pytest
import torch

from mvhoi.core.errors import InputError
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.lora import merge, noise_level


def changes(tiny_wan, tensors):
    transformer = Folder.find(tiny_wan).transformer("transformer", torch.float32)
    before = {name: value.clone() for name, value in transformer.named_parameters()}
    merge(transformer, tensors, Path("lora.safetensors"))
    return {name: it - before[name] for name, it in transformer.named_parameters() if not torch.equal(it, before[name])}


@pytest.mark.parametrize(
    ("layer", "names", "target"),
    [
        ("diffusion_model.blocks.1.self_attn.o", ("down", "up"), "blocks.1.attn1.to_out.0"),
        ("diffusion_model.vace_blocks.0.cross_attn.k", ("down", "up"), "vace_blocks.0.attn2.to_k"),
        ("vace_blocks.1.after_proj", ("A", "B"), "vace_blocks.1.proj_out"),
        ("vace_blocks.0.attn1.to_q", ("A", "B"), "vace_blocks.0.attn1.to_q"),
        ("transformer.vace_blocks.0.attn1.to_v", ("A", "B"), "vace_blocks.0.attn1.to_v"),
        ("diffusion_model.time_embedding.2", ("down", "up"), "condition_embedder.time_embedder.linear_2"),
    ],
)
def test_every_naming_reaches_its_layer_scaled_by_alpha_over_rank(tiny_wan, layer, names, target):
    down, up = torch.randn(2, 24), torch.randn(24, 2)
    tensors = {f"{layer}.lora_{names[0]}.weight": down, f"{layer}.lora_{names[1]}.weight": up}
    found = changes(tiny_wan, tensors | {f"{layer}.alpha": torch.tensor(1.0), f"{layer}.diff_b": torch.ones(24)})
    torch.testing.assert_close(found, {f"{target}.weight": up @ down / 2, f"{target}.bias": torch.ones(24)})


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("wan2.2_t2v_A14b_high_noise_lora_rank64_lightx2v_4step_1217", "high"),
        ("low_noise_model", "low"),
        ("Lightning_T2V-A14B-4steps-lora_HIGH_fp16", "high"),
        ("high_detail-LowNoise", "low"),
        ("slow_flow_highlights", None),
        ("high_and_low", None),
    ],
)
def test_a_files_name_tells_its_noise_level(name, level):
    assert noise_level(Path(f"{name}.safetensors")) == level


def test_changes_to_norms_and_modulation_are_not_dropped(tiny_wan):
    tensors = {"blocks.0.norm3.diff": torch.ones(24), "blocks.0.self_attn.norm_q.diff": torch.ones(24)}
    found = changes(tiny_wan, tensors | {"blocks.1.diff_m": torch.ones(1, 6, 24)})
    assert set(found) == {"blocks.0.norm2.weight", "blocks.0.attn1.norm_q.weight", "blocks.1.scale_shift_table"}


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"blocks.9.self_attn.q.diff_b": (24,)}, r"blocks.9.attn1.to_q.bias is \(24,\) and should be absent"),
        ({"blocks.0.ffn.0.lora_A.weight": (2, 24), "blocks.0.ffn.0.lora_B.weight": (99, 2)}, r"is \(99, 24\)"),
        ({"blocks.0.ffn.0.lora_A.weight": (2, 24)}, "no matching pair"),
        ({}, "holds no weights"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tiny_wan, tensors, message):
    with pytest.raises(InputError, match=message):
        changes(tiny_wan, {name: torch.ones(shape) for name, shape in tensors.items()})
