"""The wan renderer's speed beside stock diffusers, on random weights of the real shapes. `gpu.py` runs it."""

import gc
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from blank_wan import write_blank_model
from diffusers import WanVACEPipeline
from filelock import FileLock
from stock_wan import random_request, stock_video
from wan_check import SHAPES, Rows

from mvhoi.core.errors import first_line
from mvhoi.core.progress import Progress
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.options import DEFAULT_TEXT, WanOptions
from mvhoi.render.wan.precision import precision

# The frame that stock generates, our window's side, and the frames.
SIZES = {"tiny": ((64, 48), 32, 13), "1.3b": ((832, 480), 384, 81), "14b": ((1280, 720), 512, 81)}
VIEWS, STEPS, GUIDANCE = 4, 30, 5
# One pass of stock's 14B takes 20 seconds, so its blocks, which repeat, are timed at an eighth of their number.
SHALLOW_14B, DEPTHS = {"num_layers": 5, "vace_layers": [0]}, {"14b": 8}
WAYS = {"as it is": {}, "`--compile --fp8`": {"compile": True, "fp8": True}, "`--compile`": {"compile": True}}


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


@torch.no_grad()
def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least seconds of some runs, after one that warms up, and the last result."""
    seconds = []
    for _ in range(repeats + 1):
        began, result = _now(), work()
        seconds.append(_now() - began)
    return min(seconds[1:]), result


def job_seconds(generate: Callable[[Callable[..., None]], Any]) -> tuple[float, float]:
    """Of a guided step and of all besides the steps, from a job of two that calls back after each."""
    marks = [_now()]
    generate(lambda *_: marks.append(_now()))
    step = marks[2] - marks[1]
    return step, _now() - marks[0] - 2 * step


@torch.no_grad()
def speeds(shape: str, folder: Path, device: torch.device, turn: FileLock) -> Rows:
    """Whatever is timed holds `turn`, so that two shapes can load and compile side by side."""
    (vae, transformer, defaults), (frame, side, frames), depth = SHAPES[shape], SIZES[shape], DEPTHS.get(shape, 1)
    kind, count = precision(device), VIEWS + frames // 4 + 1
    with device:
        write_blank_model(folder, vae, SHALLOW_14B if depth > 1 else transformer, defaults, kind)
    latents, control = (torch.randn(1, channels, count, side // 8, side // 8).to(device, kind) for channels in (16, 96))
    timestep = torch.tensor(500.0, device=device)
    full, window = (random_request(frames, size, VIEWS) for size in (frame, (side, side)))

    stock = WanVACEPipeline.from_pretrained(folder, torch_dtype={"vae": torch.float32, "default": kind}).to(device)
    text = stock.encode_prompt(DEFAULT_TEXT, do_classifier_free_guidance=False, max_sequence_length=512)[0].to(kind)
    with turn:
        stock_pass, exact = timed(partial(stock.transformer, latents, timestep[None], text, None, control), 3)
        stock_video(stock, random_request(5, (side, side), 1), DEFAULT_TEXT, 1, GUIDANCE)
        step, rest = job_seconds(lambda mark: stock_video(stock, full, DEFAULT_TEXT, 2, GUIDANCE, after_step=mark))
    stock, stock_job, exact = None, rest + STEPS * depth * step, exact.sample.float()
    yield "Stock: a pass in the window", f"{1000 * depth * stock_pass:.0f} ms"
    yield f"Stock: {STEPS} steps of the full frame", f"{stock_job:.1f} s, {rest:.1f} of them outside the steps"

    def ours(name: str, options: dict[str, bool]) -> Rows:
        chosen = WanOptions(folder, size=side, noise=1, guidance=GUIDANCE, **options)
        model = WanModel(chosen, frame, str(device), Progress())
        model.schedule = replace(model.schedule, steps=2)
        # Attention enhancement is at work, but with no bias, so the result should be stock's.
        model.attention.bias = torch.zeros(count - VIEWS, VIEWS, device=device)
        one_pass, began = partial(model.predict_velocity, 0, control, latents, timestep), _now()
        error, first = (one_pass() - exact).norm() / exact.norm(), _now() - began
        with turn:
            seconds = timed(one_pass, 3)[0]
            step, rest = job_seconds(partial(model.generate, window))
        job, brief = rest + STEPS * depth * step, rest + 4 * depth * seconds
        yield f"Ours {name}: a pass", f"{1000 * depth * seconds:.0f} ms, {stock_pass / seconds:.2f} times as fast"
        yield f"Ours {name}: relative error, and the first pass", f"{error:.1e}, {first:.0f} s"
        yield f"Ours {name}: {STEPS} steps", f"{job:.1f} s, {stock_job / job:.1f} times as fast"
        yield f"Ours {name}: four steps with no guidance", f"{brief:.1f} s, {stock_job / brief:.0f} times as fast"

    # Compiling for a CPU takes minutes, and would say nothing of a GPU.
    ways = WAYS if device.type == "cuda" else {"as it is": {}, "`--fp8`": {"fp8": True}}
    for name, options in ways.items():
        torch.compiler.reset()
        gc.collect()
        try:
            yield from ours(name, options)
        except Exception as error:  # An older card has no FP8, and the other ways still count.
            traceback.print_exc()
            yield f"Ours {name}", f"not measured: {first_line(error)}"
