"""Check the wan renderer and its trainer on the public weights, or on others.

    python benchmarks/wan_check.py public [--model NAME_OR_DIR] -o OUT

It compares our sampler with diffusers' pipeline, swaps a generated clip and takes training steps.
`gpu.py` does the last two on blank weights of the real shapes.
"""

import argparse
import gc
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from diffusers import WanVACEPipeline
from stock_wan import random_request, stock_video

import mvhoi
from mvhoi.core.devices import pick_device
from mvhoi.core.progress import Progress
from mvhoi.data.scenes import make_scene
from mvhoi.render.wan.folder import Folder
from mvhoi.render.wan.model import WanModel
from mvhoi.render.wan.options import DEFAULT_MODEL, DEFAULT_TEXT, ModelDefaults, WanOptions
from mvhoi.render.wan.precision import precision
from mvhoi.train.prepare.command import prepare
from mvhoi.train.video.command import train_video

Rows = Iterator[tuple[str, str]]  # What was measured, and the figure.

TINY = {"num_attention_heads": 2, "attention_head_dim": 12, "text_dim": 8, "freq_dim": 16, "ffn_dim": 16}
SHAPES = {
    "tiny": (
        {"base_dim": 2, "num_res_blocks": 1},
        TINY | {"num_layers": 2, "vace_layers": [0, 1]},
        ModelDefaults(32, 9),
    ),
    "1.3b": (
        {},
        {"num_attention_heads": 12, "num_layers": 30, "ffn_dim": 8960, "vace_layers": list(range(0, 30, 2))},
        ModelDefaults(),
    ),
    "14b": ({}, {}, ModelDefaults()),
}


def cost(work: Callable[[], object]) -> str:
    """Its seconds, and the most GPU memory that PyTorch held meanwhile."""
    gc.collect()
    if on_gpu := torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    began = time.perf_counter()
    work()
    return f"{time.perf_counter() - began:.0f} s" + f", {torch.cuda.max_memory_reserved() / 2**30:.1f} GB" * on_gpu


def against_stock(model: str, device: torch.device) -> Rows:
    request, options = random_request(17, (256, 256), 4), WanOptions(model, steps=4, guidance=5, noise=1, alpha=0)
    renderer = WanModel(options, (256, 256), str(device), Progress())
    ours, shift = renderer.generate(request), renderer.schedule.shift
    del renderer
    types = {"vae": torch.float32, "text_encoder": torch.bfloat16, "default": precision(device)}
    pipeline = WanVACEPipeline.from_pretrained(Folder.find(model).path, torch_dtype=types).to(device)
    pipeline.scheduler = type(pipeline.scheduler).from_config(pipeline.scheduler.config, flow_shift=shift)
    apart = np.abs(ours - stock_video(pipeline, request, DEFAULT_TEXT, 4, 5)).mean() * 255
    yield "Mean difference from diffusers' pipeline, of 255; more than 2 is a fault", f"{apart:.2f}"


def write_generated_case(folder: Path, frames: int, size: tuple[int, int] = (480, 640)) -> tuple[int, int]:
    """Write video.mp4 and product/, and return a click on the held object."""
    scene = make_scene(26, frames, size, source="box", target="can", view="presenter", cut=False)
    folder.mkdir(parents=True, exist_ok=True)
    scene.write_video(folder / "video.mp4")
    scene.write_photos(folder / "product")
    return scene.click()


def training(model: Path | str, videos: Path | None, folder: Path) -> Rows:
    """On these videos' samples, or on a generated one's."""
    samples = folder / "samples"
    yield "Preparing a sample", cost(lambda: prepare(videos, samples, generated=int(not videos), model=model))
    changes = {"model": str(model), "samples": samples, "steps": 3, "workers": 0}
    yield "Three steps of a LoRA, with loading and saving", cost(lambda: train_video("lora", folder / "run", changes))


def check(model: str, folder: Path) -> Rows:
    yield from against_stock(model, torch.device(pick_device(None)))
    click, output = write_generated_case(folder, Folder.find(model).defaults.frames), folder / "after.mp4"
    given = folder / "video.mp4", folder / "product", output
    yield f"The swap into {output}", cost(lambda: mvhoi.swap(*given, click=click, renderer="wan", model=model))
    yield from training(model, None, folder)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("weights", choices=["public"])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    options.output.mkdir(parents=True)
    for row in check(options.model, options.output):
        print(*row, sep=": ", flush=True)


if __name__ == "__main__":
    main()
