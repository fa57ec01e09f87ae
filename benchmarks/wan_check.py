"""Check the wan renderer and its trainer on a model of real size.

    python benchmarks/wan_check.py public [--model NAME_OR_DIR] -o OUT      with the public weights
    python benchmarks/wan_check.py random --shape 1.3b [--memory GB] -o OUT    with random ones, for time and memory

Both swap a generated clip and take training steps. `public` also compares our sampler with diffusers' pipeline.
`--memory` leaves only that much of the GPU free for the swap. The shape `tiny` proves the script on a CPU.
"""

import argparse
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from blank_wan import write_blank_model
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


@contextmanager
def measured(what: str, device: torch.device) -> Iterator[None]:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    began, before = time.perf_counter(), torch.cuda.memory_allocated()
    yield
    memory = f", peak {(torch.cuda.max_memory_allocated() - before) / 2**30:.1f} GB" if device.type == "cuda" else ""
    print(f"{what}: {time.perf_counter() - began:.1f} s{memory}", flush=True)


def compare_with_stock(model: str, device: torch.device) -> None:
    request, options = random_request(17, (256, 256), 4), WanOptions(model, steps=4, guidance=5, noise=1, alpha=0)
    renderer = WanModel(options, (256, 256), str(device), Progress())
    ours, shift = renderer.generate(request), renderer.schedule.shift
    del renderer
    types = {"vae": torch.float32, "text_encoder": torch.bfloat16, "default": precision(device)}
    pipeline = WanVACEPipeline.from_pretrained(Folder.find(model).path, torch_dtype=types).to(device)
    pipeline.scheduler = type(pipeline.scheduler).from_config(pipeline.scheduler.config, flow_shift=shift)
    apart = np.abs(ours - stock_video(pipeline, request, DEFAULT_TEXT, 4, 5)).mean() * 255
    print(f"ours against diffusers' pipeline: {apart:.2f} of 255 on average; more than 2 is a fault", flush=True)


def swap(model: str, folder: Path, steps: int | None, memory: float | None, device: torch.device) -> None:
    scene = make_scene(26, Folder.find(model).defaults.frames, source="box", target="can", view="presenter", cut=False)
    scene.write_video(folder / "before.mp4")
    scene.write_photos(folder / "photos")
    track, product = (
        mvhoi.analyse_clip(folder / "before.mp4", click=scene.click()),
        mvhoi.build_product(folder / "photos"),
    )
    taken = torch.cuda.mem_get_info()[0] - int(memory * 2**30) if memory else 0
    ballast = torch.empty(max(taken, 0), dtype=torch.uint8, device=device)
    with measured("swap, with loading", device):
        options = {"renderer": "wan", "model": model, "steps": steps, "overwrite": True}
        report = mvhoi.swap(folder / "before.mp4", product, folder / "after.mp4", track=track, **options)
    del ballast
    print(f"of that, {report.frames} frames in {report.settings['steps']} steps: {report.seconds['generating']} s")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("weights", choices=["public", "random"])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--shape", choices=SHAPES, default="1.3b")
    parser.add_argument("--memory", type=float)
    parser.add_argument("-o", "--output", type=Path, required=True)
    options, device = parser.parse_args(), torch.device(pick_device(None))
    model, folder = options.model, options.output
    folder.mkdir(parents=True)
    if options.weights == "random":
        model = str(folder / "model")
        with device:
            write_blank_model(Path(model), *SHAPES[options.shape], precision(device))
    else:
        compare_with_stock(model, device)
    swap(model, folder, 2 if options.weights == "random" else None, options.memory, device)
    prepare(None, folder / "samples", generated=1, model=model)
    with measured("three training steps of a LoRA, with loading and saving", device):
        train_video("lora", folder / "run", {"model": model, "samples": folder / "samples", "steps": 3, "workers": 0})
    print(f"see {folder / 'after.mp4'}" + ", which is noise" * (options.weights == "random"))


if __name__ == "__main__":
    main()
