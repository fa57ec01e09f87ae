"""Time the wan renderer and both trainers beside stock diffusers, on random weights of the real shapes.

    python benchmarks/wan_speed.py --shape 1.3b|14b|tiny -o OUT

Each line gives one change's gain. The shape `tiny` only proves the script, on a CPU.
"""

import argparse
import gc
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from blank_wan import write_blank_model
from diffusers import WanVACEPipeline
from stock_wan import random_request, stock_video
from wan_check import SHAPES

from mvhoi.core.devices import pick_device
from mvhoi.core.progress import Progress
from mvhoi.render.wan.attention import view_bias
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.options import DEFAULT_TEXT, WanOptions
from mvhoi.render.wan.precision import precision
from mvhoi.train.mdop.command import train_mdop
from mvhoi.train.prepare.command import prepare
from mvhoi.train.video.command import train_video

# The frame that stock generates, our window's side, and the frames.
SIZES = {"tiny": ((64, 48), 32, 13), "1.3b": ((832, 480), 384, 81), "14b": ((1280, 720), 512, 81)}
VIEWS, STEPS, GUIDANCE = 4, 30, 5
DEVICE = torch.device(pick_device(None))


@torch.no_grad()
def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least seconds of some runs, after one that warms up and compiles, and the last result."""
    seconds = []
    for _ in range(repeats + 1):
        began, result = time.perf_counter(), work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return min(seconds[1:]), result


def whole_job(generate: Callable[[int], Any], steps: int) -> float:
    """From one step and three, since thirty of stock's 14B take twenty minutes."""
    one, three = (timed(lambda count=count: generate(count))[0] for count in (1, 3))
    return one + (three - one) / 2 * (steps - 1)


def freed() -> None:
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()


def compare(folder: Path, frame: tuple[int, int], side: int, frames: int) -> None:
    kind, count = precision(DEVICE), VIEWS + frames // 4 + 1
    latents, control = (torch.randn(1, channels, count, side // 8, side // 8).to(DEVICE, kind) for channels in (16, 96))
    timestep, full, window = (
        torch.tensor(500.0, device=DEVICE),
        *(random_request(frames, it, VIEWS) for it in (frame, (side, side))),
    )

    stock = WanVACEPipeline.from_pretrained(folder, torch_dtype=kind).to(DEVICE)
    stock.vae.float()  # As its documentation has it.
    text = stock.encode_prompt(DEFAULT_TEXT, do_classifier_free_guidance=False, max_sequence_length=512)[0].to(kind)
    stock_step, exact = timed(
        lambda: stock.transformer(latents, timestep[None], text, control_hidden_states=control).sample, 3
    )
    stock_job, in_window = (
        whole_job(lambda n, it=it: stock_video(stock, it, DEFAULT_TEXT, n, GUIDANCE), STEPS) for it in (full, window)
    )
    print(f"stock: a step in the window {stock_step * 1000:.1f} ms; {STEPS} steps of the full frame {stock_job:.2f} s")
    print(f"the window alone: {stock_job / in_window:.2f} times for the job")
    stock = None
    for name, options in (
        ("exact", {}),
        ("exact, compiled", {"compile": True}),
        ("FP8, compiled", {"compile": True, "fp8": True}),
    ):
        freed()
        model = WanModel(
            WanOptions(folder, size=side, noise=1, guidance=GUIDANCE, **options), frame, str(DEVICE), Progress()
        )
        model.attention.bias = None
        step, velocity = timed(lambda model=model: model.predict_velocity(0, control, latents, timestep), 3)
        model.attention.bias = view_bias(torch.full((count - VIEWS, VIEWS), 1 / VIEWS, device=DEVICE), 1)
        enhanced = timed(lambda model=model: model.predict_velocity(0, control, latents, timestep), 3)[0]

        def generate(steps: int, model: WanModel = model) -> None:
            model.schedule = replace(model.schedule, steps=steps)
            model.generate(window)

        job, error = whole_job(generate, STEPS), (velocity - exact).norm() / exact.float().norm()
        model.guidance = 1
        print(
            f"{name}: {stock_step / step:.2f} times for a step, with a relative error of {error:.1e}; "
            f"attention enhancement adds {enhanced / step - 1:.0%}; {stock_job / job:.2f} times for the job; "
            f"four steps with no guidance gain {job / timed(partial(generate, 4))[0]:.1f} times more",
            flush=True,
        )
        model = generate = None


def busy_share(training: Callable[[], None]) -> str:
    """Of the second half of a run, by the driver's own count."""
    samples, finished = [], threading.Event()

    def watch() -> None:
        while DEVICE.type == "cuda" and not finished.wait(0.2):
            samples.append(torch.cuda.utilization())

    threading.Thread(target=watch, daemon=True).start()
    training()
    finished.set()
    return f"{np.median(samples[len(samples) // 2 :]):.0f}% busy" if samples else "not measured without a GPU"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--shape", choices=SHAPES, default="1.3b")
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    out, model, tiny = options.output, options.output / "model", options.shape == "tiny"
    with DEVICE:
        write_blank_model(model, *SHAPES[options.shape], precision(DEVICE))
    compare(model, *SIZES[options.shape])
    freed()
    prepare(None, out / "samples", generated=1, model=model)
    settings = {"model": str(model), "samples": out / "samples", "steps": 2 if tiny else 40}
    print("train video:", busy_share(lambda: train_video("lora", out / "video", settings)))
    config, steps = ("tiny", 2) if tiny else ("compact", 200)
    print("train mdop:", busy_share(lambda: train_mdop(config, out / "mdop", {"steps": steps})))


if __name__ == "__main__":
    main()
