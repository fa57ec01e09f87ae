import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import (
    FlowMatchEulerDiscreteScheduler,
    UniPCMultistepScheduler,
    WanVACEPipeline,
    WanVACETransformer3DModel,
)
from diffusers.models.transformers.transformer_wan import WanAttnProcessor
from helpers import ROUNDING, apart
from safetensors.torch import load_file, save_file
from sensitive_wan import LARGE, write_sensitive_wan
from stock_wan import random_request, stock_video

from mvhoi.core.errors import InputError, MvhoiError
from mvhoi.core.progress import Progress
from mvhoi.render.wan import folder as folders
from mvhoi.render.wan.attention import biased_attention, view_bias
from mvhoi.render.wan.conditions import signed
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.kernels import ON_CUDA, kernel_for, unfused
from mvhoi.render.wan.model import WanModel, needs_offloading
from mvhoi.render.wan.options import DEFAULT_NEGATIVE_TEXT, DEFAULT_TEXT, WanOptions

CPU, GB = torch.device("cpu"), 2**30


def loaded(folder, log=None, frame=(608, 1080), **options):
    return WanModel(WanOptions(folder, **{"steps": 3, "noise": 1} | options), frame, CPU, log or Progress())


@pytest.fixture(scope="module")
def sensitive_wan(tmp_path_factory):
    return write_sensitive_wan(tmp_path_factory.mktemp("sensitive"))


def test_the_order_of_the_references_has_a_large_effect_which_is_the_stock_pipelines(sensitive_wan):
    request, model = random_request(13, (48, 32), 3), loaded(sensitive_wan, alpha=0)
    both, pipeline = (
        (request, replace(request, references=request.references[::-1].copy())),
        WanVACEPipeline.from_pretrained(sensitive_wan),
    )
    ours, stock = [model.generate(it) for it in both], [stock_video(pipeline, it, DEFAULT_TEXT, 3, 5) for it in both]
    assert max(map(apart, ours, stock)) < ROUNDING
    assert apart(*ours) > LARGE


@pytest.mark.parametrize("guidance", [1, 5])
def test_with_our_additions_off_it_equals_the_stock_pipeline(tiny_wan, guidance):
    request = random_request(13, (48, 32), 3)
    stock = stock_video(WanVACEPipeline.from_pretrained(tiny_wan), request, DEFAULT_TEXT, 3, guidance)
    model = loaded(tiny_wan, alpha=0, guidance=guidance)
    assert apart(model.generate(request), stock) < ROUNDING


@pytest.fixture
def two_experts(tiny_wan, tmp_path):
    """Like Wan 2.2, and saved as the public models are: with no settings of ours, and the scheduler's shift 3."""
    parts = WanVACEPipeline.from_pretrained(tiny_wan).components
    torch.manual_seed(1)
    second = WanVACETransformer3DModel.from_config(parts["transformer"].config)
    pipeline = WanVACEPipeline(**parts | {"transformer_2": second}, boundary_ratio=0.9)
    pipeline.save_pretrained(tmp_path)
    return pipeline


@pytest.mark.parametrize(("options", "shift"), [({}, 16), ({"shift": 3}, 3)])
def test_a_public_model_with_two_experts_equals_the_stock_pipeline(two_experts, tmp_path, options, shift):
    request = random_request(5, (32, 32), 1)
    two_experts.scheduler = UniPCMultistepScheduler.from_config(two_experts.scheduler.config, flow_shift=shift)
    stock = stock_video(two_experts, request, DEFAULT_TEXT, 3, 5)
    assert two_experts.scheduler.timesteps[-1] < 900  # So both experts ran.
    assert apart(loaded(tmp_path, alpha=0, **options).generate(request), stock) < ROUNDING


def test_each_lora_of_a_pair_goes_to_its_own_expert(two_experts, tmp_path):
    changes = {"t2v_high_noise": 1.0, "t2v_low_noise": 10.0, "style": 100.0}
    files = [tmp_path / f"{name}.safetensors" for name in changes]
    for file in files:
        save_file({"diffusion_model.head.head.diff_b": torch.full((64,), changes[file.stem])}, file)
    model = loaded(tmp_path, log := Progress(), lora=files)
    stock = two_experts.transformer, two_experts.transformer_2
    added = [
        (its.proj_out.bias - base.proj_out.bias).mean().item() for its, base in zip(model._experts, stock, strict=True)
    ]
    assert added == pytest.approx([101, 110])
    assert log.notes[1] == "t2v_low_noise.safetensors goes to the low-noise transformer"


def test_guidance_leads_away_from_wans_negative_prompt_or_the_given_one(tiny_wan):
    request, pipeline = random_request(5, (32, 32), 1), WanVACEPipeline.from_pretrained(tiny_wan)
    usual, own = loaded(tiny_wan, alpha=0), loaded(tiny_wan, alpha=0, negative_text="blurred")
    assert apart(own.generate(request), stock_video(pipeline, request, DEFAULT_TEXT, 3, 5, "blurred")) < ROUNDING
    assert apart(own.generate(request), usual.generate(request)) > 100 * ROUNDING
    assert own.fingerprint(request) != usual.fingerprint(request)
    assert usual.settings["negative_text"] == DEFAULT_NEGATIVE_TEXT
    assert DEFAULT_NEGATIVE_TEXT.startswith("色调艳丽\N{FULLWIDTH COMMA}过曝")


@pytest.mark.parametrize("euler", [False, True])
def test_the_shift_sets_the_timesteps_from_a_noised_start(tiny_wan, euler):
    schedule = loaded(tiny_wan, steps=2, noise=0.8, shift=16).schedule
    schedule = replace(schedule, scheduler=FlowMatchEulerDiscreteScheduler(shift=3)) if euler else schedule
    assert schedule.begin(CPU).timesteps.tolist() == pytest.approx([800, 640], abs=1.1)  # 0.2 and 0.1, shifted


def dense(bias, per_frame):
    """Eq. 4's B for every pair of tokens."""
    frames, views = bias.shape
    whole = torch.zeros(views + frames, views + frames, dtype=bias.dtype)
    whole[views:, :views] = bias
    return whole.repeat_interleave(per_frame, 0).repeat_interleave(per_frame, 1)


@pytest.mark.parametrize(("views", "size"), [(1, 8), (3, 12), (8, 128)])
@pytest.mark.parametrize("kernel", [kernel_for(torch.zeros(1)), unfused], ids=["fused", "unfused"])
def test_enhanced_attention_equals_a_dense_softmax(views, size, kernel):
    torch.manual_seed(0)
    (q, k, v), bias = torch.randn(3, 2, 3, (views + 4) * 45, size), 3 * torch.randn(4, views)
    expected = (q @ k.mT / size**0.5 + dense(bias, 45)).softmax(-1) @ v
    torch.testing.assert_close(biased_attention(q, k, v, bias, kernel), expected)


@pytest.mark.parametrize("kernel", ON_CUDA.values(), ids=map(str, ON_CUDA))
def test_each_cuda_kernel_takes_our_arguments_and_gives_shapes_that_join(kernel):
    with torch.device("meta"):
        q, bias = torch.empty(1, 7 * 45, 12, 128, dtype=torch.bfloat16).transpose(1, 2), torch.empty(4, 3)
    found = biased_attention(q, q, q, bias, kernel)
    assert (found.shape, found.dtype) == (q.shape, q.dtype)


def test_fp8_stays_close_and_a_prompt_is_encoded_only_once(tiny_wan, monkeypatch):
    request = random_request(9, (32, 32), 2)
    exact = WanModel(WanOptions(tiny_wan, steps=2), (32, 32), "cpu", Progress()).generate(request)
    monkeypatch.setattr(Folder, "_encoded", None)
    rough = WanModel(WanOptions(tiny_wan, steps=2, fp8=True), (32, 32), "cpu", Progress()).generate(request)
    assert 0 < apart(exact, rough) < 0.1 * exact.std()


def test_the_bias_is_the_log_odds_of_a_view():
    found = view_bias(torch.tensor([0, 0.25, 0.5, 1]), alpha=2, epsilon=0.25)
    torch.testing.assert_close(found, 2 * torch.tensor([0.2, 0.5, 1, 5]).log())


def test_attention_enhancement_has_a_large_effect_which_is_that_of_a_dense_bias_in_every_block(sensitive_wan):
    request, pipeline = random_request(13, (32, 32), 3), WanVACEPipeline.from_pretrained(sensitive_wan)
    request = replace(request, weights=np.eye(3)[[0, *[1] * 4, *[2] * 4, 2, 0, 0, 0]])
    weights = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.75, 0, 0.25]])  # of each latent frame
    mask = dense(2 * torch.log((weights + 0.05) / (1 - weights + 0.05)), 4)
    plain = stock_video(pipeline, request, DEFAULT_TEXT, 3, 5)
    for block in (*pipeline.transformer.blocks, *pipeline.transformer.vace_blocks):
        block.attn1.processor = lambda attn, x, text, _, rotary: WanAttnProcessor()(attn, x, text, mask, rotary)
    found = loaded(sensitive_wan, alpha=2).generate(request)
    assert apart(found, stock_video(pipeline, request, DEFAULT_TEXT, 3, 5)) < ROUNDING
    assert apart(found, plain) > 5 * LARGE


def test_each_reference_has_its_own_latent_frame(tiny_wan):
    request, model = random_request(9, (32, 32), 4), loaded(tiny_wan)
    references = model.codec.references(request.references)
    control = model.codec.control(*(torch.from_numpy(it)[None] for it in (request.stream, request.masks)), references)
    assert control.shape == (1, 96, 4 + 3, 4, 4)  # More references than latent frames, on which diffusers fails.
    for view, picture in enumerate(request.references):
        assert torch.equal(
            control[:, :16, view], model.codec.encode(signed(torch.from_numpy(picture)[None, None]))[:, :, 0]
        )
    assert not control[:, 16:, :4].any()
    assert model.generate(request).shape == (9, 32, 32, 3)


def test_the_mask_channels_sample_the_frames_that_vace_does(tiny_wan):
    codec, stream = Folder.find(tiny_wan).codec(CPU), torch.zeros(1, 9, 16, 16, 3, dtype=torch.uint8)
    masks = torch.zeros(1, 9, 16, 16, dtype=torch.bool)
    masks[0, range(9), 0, [0, 1, 2, 3, 4, 5, 6, 7, 7]] = True
    blocks = codec.control(stream, masks, torch.zeros(1, 16, 0, 2, 2))[0, 32:, :, 0, 0]
    assert blocks.argmax(0).tolist() == [1, 4, 7]


def test_no_step_cache_or_context_parallelism_is_used_since_diffusers_gets_both_wrong_for_vace(tiny_wan):
    request, model = random_request(5, (32, 32), 2), loaded(tiny_wan)
    assert (model._experts[0].is_cache_enabled, model._experts[0]._parallel_config) == (False, None)
    assert np.array_equal(model.generate(request), model.generate(request))
    assert not np.array_equal(model.generate(request), model.generate(replace(request, seed=1)))


@pytest.mark.parametrize(("steps", "noise"), [(1, 0.5), (5, 0.7), (5, 1)])
def test_exactly_the_asked_steps_run_down_from_the_asked_noise(tiny_wan, steps, noise):
    schedule, times, clean = loaded(tiny_wan, steps=steps, noise=noise).schedule, [], torch.full((1, 2, 3, 4, 4), 3.0)

    def exact(latents, timestep):
        times.append(float(timestep))
        return (latents - clean) / (timestep / 1000)

    torch.testing.assert_close(schedule.run(exact, clean, 0, lambda _: None), clean, atol=0.02, rtol=0)
    assert (len(times), times[0]) == (steps, pytest.approx(1000 * noise, abs=1.1))


def test_a_four_step_lora_gets_its_schedule_and_no_guidance(tiny_wan, tmp_path):
    save_file({"diffusion_model.blocks.0.self_attn.q.diff_b": torch.zeros(24)}, tmp_path / "t2v_4step.safetensors")
    model = loaded(tiny_wan, steps=None, lora=tmp_path / "t2v_4step.safetensors")
    assert model.schedule.begin(CPU).timesteps.tolist() == pytest.approx([1000, 937.5, 833.33, 625], abs=0.01)
    assert model.guidance == 1
    request = random_request(5, (32, 32), 1)
    assert np.array_equal(model.generate(request), model.generate(request))
    with pytest.raises(InputError, match="clear licence"):
        loaded(tiny_wan, lora="four-step")


def test_sizes_follow_the_model_and_the_frame(tiny_wan):
    assert loaded(tiny_wan, size=100).size == (96, 96)
    assert loaded(tiny_wan, size=128, full_frame=True).size == (96, 176)


def test_a_cpu_and_random_weights_are_both_told_of(tiny_wan):
    loaded(tiny_wan, log := Progress())
    assert ["random weights" in log.notes[0], "on a CPU" in log.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("free", "weights", "tokens", "width", "hints", "expected"),
    [
        (7.5, 4.1, 14400, 1536, 15, False),
        (5, 4.1, 14400, 1536, 15, True),
        (23, 32.4, 25600, 5120, 8, True),
        (78, 32.4, 90000, 5120, 8, False),
    ],
)
def test_blocks_are_offloaded_only_when_they_would_not_fit(free, weights, tokens, width, hints, expected):
    assert needs_offloading(int(free * GB), int(weights * GB), tokens, width, hints) == expected


def without_a_weight(folder):
    file = folder / "transformer/diffusion_pytorch_model.safetensors"
    save_file({name: it.clone() for name, it in load_file(file).items() if name != "vace_blocks.1.proj_out.bias"}, file)


def of_another_kind(folder):
    index = json.loads((folder / "model_index.json").read_text())
    (folder / "model_index.json").write_text(
        json.dumps(index | {"transformer": ["diffusers", "WanTransformer3DModel"]})
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "text_encoder/model.safetensors").unlink(), r"has no text_encoder/\*.safetensors"),
        (lambda folder: (folder / "vae/diffusion_pytorch_model.safetensors").write_text("cut"), "vae cannot be loaded"),
        (lambda folder: (folder / "mvhoi.json").write_text('{"version": 9}'), "upgrade"),
        (without_a_weight, "lacks the weights vace_blocks.1.proj_out.bias"),
        (of_another_kind, "is not a Wan-VACE model"),
    ],
)
def test_a_broken_folder_is_refused_with_its_cause(tiny_wan, tmp_path, spoil, message):
    spoil(shutil.copytree(tiny_wan, tmp_path / "model"))
    with pytest.raises(InputError, match=message):
        loaded(tmp_path / "model")


def test_a_hub_name_is_fetched_and_a_failed_download_is_named(tiny_wan, monkeypatch):
    monkeypatch.setattr(folders, "snapshot_download", lambda name, **_: {"someone/vace": tiny_wan}[name])
    assert Folder.find("someone/vace").path == tiny_wan
    with pytest.raises(MvhoiError, match="could not download someone/other"):
        Folder.find("someone/other")
