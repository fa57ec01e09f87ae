"""The measurements that need a GPU. `gpu.py` runs each in a process of its own."""

import json
import logging
import threading
import time
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import torch
from blank_wan import write_blank_model, write_hollow_transformer
from filelock import FileLock
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wan_check import SHAPES, Rows, cost, training, write_generated_case
from wan_speed import speeds

import mvhoi
from mvhoi.evaluate.metrics.pictures import psnr
from mvhoi.media.clip import Clip
from mvhoi.models.mdop.framing import channels_first
from mvhoi.scene.frame_mask import mask_in_frame
from mvhoi.train.mdop.command import train_mdop
from mvhoi.vision.rotations import rotvec_between

CARD_BYTES = {"1.3b": 8 * 2**30, "14b": 24 * 2**30}
CONTEXT_BYTES = 3 * 2**28  # Of a card, which CUDA takes before PyTorch has any.
TINY_MDOP = {"preset": "tiny", "start": "random", "steps": 3, "batch": 2, "rollout": 2, "warmup": 0, "designs": 3}


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: torch.device
    tiny: bool
    case: Path | None
    scans: Path | None

    def _shape(self, name: str) -> str:
        return "tiny" if self.tiny else name

    def _case(self) -> tuple[Path, list[int]]:
        """Its folder and its click."""
        case = self.case or self.folder / "case"
        with FileLock(self.folder / "case.lock"):
            if not self.case and not (case / "case.json").exists():
                click = write_generated_case(case, 9, (144, 192)) if self.tiny else write_generated_case(case, 81)
                (case / "case.json").write_text(json.dumps({"click": list(map(int, click))}))
        return case.absolute(), json.loads((case / "case.json").read_text())["click"]

    def _analysed(self, device: str) -> tuple[mvhoi.Track, mvhoi.Product]:
        (case, click), stem = self._case(), self.folder / device.replace(":", "")
        track, product = stem.with_suffix(".track"), stem.with_suffix(".product")
        with FileLock(stem.with_suffix(".lock")):
            if not track.exists():
                mvhoi.save(mvhoi.build_product(case / "product", device=device), product, overwrite=True)
                mvhoi.save(mvhoi.analyse_clip(case / "video.mp4", click=click, device=device), track)
        return mvhoi.load_track(track), mvhoi.load_product(product)

    def _blank(self, name: str, folder: Path) -> Path:
        vae, transformer, defaults = SHAPES[self._shape(name)]
        with self.device:
            write_blank_model(folder, vae, SHAPES["tiny"][1] | {"text_dim": 8 if self.tiny else 4096}, defaults)
        write_hollow_transformer(folder, transformer)
        return folder

    def swap(self, folder: Path) -> Rows:
        (case, click), notes, results, tracks = self._case(), BufferingHandler(100), [], []
        logging.getLogger("mvhoi").addHandler(notes)
        for name, device in (("GPU", str(self.device)), ("CPU", "cpu")):
            tracks.append(self._analysed(device)[0])
            results.append(folder / f"{name}.mkv")
            given = case / "video.mp4", case / "product", results[-1]
            yield f"A second swap on the {name}", cost(partial(mvhoi.swap, *given, click=click, device=device))
            if name == "GPU":
                yield "Networks that fell back to the CPU", "; ".join(it.getMessage() for it in notes.buffer) or "none"
        seen = np.flatnonzero(tracks[0].seen & tracks[1].seen)
        first, second = (np.array([mask_in_frame(track, frame) for frame in seen]) for track in tracks)
        yield "IoU of the two tracks' masks", f"{(first & second).sum() / (first | second).sum():.3f}"
        apart = np.linalg.norm(rotvec_between(*(track.poses.rotation[seen] for track in tracks)), axis=1)
        yield "Median angle between their poses", f"{np.degrees(np.median(apart)):.1f} degrees"
        pairs = zip(*(Clip.open(path).frames() for path in results), strict=True)
        scores = [psnr(*(channels_first(frame.picture()[None]) for frame in pair)) for pair in pairs]
        yield "PSNR between the two results", f"{torch.cat(scores).mean():.1f} dB"

    def wan(self, name: str, folder: Path) -> Rows:
        model, (track, product) = self._blank(name, folder / "model"), self._analysed(str(self.device))
        if self.device.type == "cuda":
            share = (CARD_BYTES[name] - CONTEXT_BYTES) / torch.cuda.mem_get_info()[1]
            torch.cuda.set_per_process_memory_fraction(min(share, 1.0))
        given = self._case()[0] / "video.mp4", product, folder / "noise.mp4"
        swap = partial(mvhoi.swap, *given, track=track, prior="mdop", renderer="wan", model=model, steps=1)
        yield f"A swap of one step, with loading, on a card of {CARD_BYTES[name] / 2**30:.0f} GB", cost(swap)

    def video(self, folder: Path) -> Rows:
        case, (x, y) = self._case()
        (folder / "clicks.csv").write_text(f"video,x,y\n{case / 'video.mp4'},{x},{y}\n")
        yield from training(self._blank("1.3b", folder / "model"), folder / "clicks.csv", folder)

    def mdop(self, folder: Path) -> Rows:
        changes, busy = (TINY_MDOP if self.tiny else {}) | {"scans": self.scans}, list[int]()

        def watch() -> None:
            while self.device.type == "cuda":
                busy.append(torch.cuda.utilization())
                time.sleep(1)

        threading.Thread(target=watch, daemon=True).start()
        yield f"The last leg of training {folder}", cost(partial(train_mdop, "full", folder, changes, progress=True))
        yield "The GPU's median load", f"{np.median(busy):.0f}%" if busy else "not measured"
        curves = EventAccumulator(str(folder / "curves"), {"scalars": 0}).Reload()
        for name in ("psnr", "nearest_photo", "turn_error"):
            values = [event.value for event in curves.Scalars(name)]
            yield f"`{name}` over the last twentieth of training", f"{np.mean(values[-len(values) // 20 :]):.2f}"

    def speed(self, name: str, folder: Path) -> Rows:
        return speeds(self._shape(name), folder / "model", self.device, FileLock(self.folder / "timing.lock"))
