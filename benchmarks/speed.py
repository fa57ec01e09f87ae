"""Time every path of the default swap, beside stock SAM 2.1 merely tracking the same clip.

    python benchmarks/speed.py CASE [--others CASE...] [--long SECONDS] [--steps STEP...]

CASE holds video.mp4, case.json and product/. Other lengths and sizes are that video played back and forth, and scaled.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import torch
from transformers import Sam2VideoInferenceSession, Sam2VideoModel
from wild import own_product

import mvhoi
from mvhoi.api.project import Click, Photo, Project
from mvhoi.apps.web import marking, previewing
from mvhoi.core.devices import pick_device
from mvhoi.media.clip import Clip
from mvhoi.media.writer import picture_writer
from mvhoi.models.mdop.framing import channels_first
from mvhoi.models.sam import INSIDE, MODEL
from mvhoi.models.vit import IMAGENET_STATISTICS, standardised
from mvhoi.vision.image import resize

PEER_FRAMES = 10  # Its memory of seven frames is full for the last three, which are the ones timed.
STEPS = "first", "ratio", "cores", "others", "second", "page", "commands", "sizes", "long"
# A small launcher stands between, since a child's peak starts from that of the process it was forked from.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(title: str, *arguments: object, **environment: str) -> float:
    """Print the seconds and the peak memory of one whole command, and return the seconds."""
    began, line = time.perf_counter(), [sys.executable, "-m", "mvhoi", *map(str, arguments)]
    printed = subprocess.check_output([sys.executable, "-c", LAUNCHER, *line], env=os.environ | environment)
    seconds, peak = time.perf_counter() - began, int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    print(f"{title}: {seconds:.2f} s, {peak / 1e9:.2f} GB", flush=True)
    return seconds


def remade(clip: Clip, path: Path, frames: int, zoom: float) -> Path:
    size = tuple(2 * round(side * zoom / 2) for side in clip.size)
    pictures = [frame.picture() for frame in islice(clip.frames(), frames)]
    with picture_writer(path, "mp4", clip.rate) as write:
        for picture in islice(cycle(chain(pictures, pictures[-2:0:-1])), frames):
            write(resize(picture, size))
    return path


@torch.inference_mode()
def stock_sam_seconds_a_frame(clip: Clip, click: list[int]) -> float:
    model, side = Sam2VideoModel.from_pretrained(MODEL).eval(), 1024
    state = Sam2VideoInferenceSession(video_height=clip.size[1], video_width=clip.size[0], dtype=torch.float32)
    point = torch.tensor(np.array(click) / clip.size * side, dtype=torch.float32).view(1, 1, 1, 2)
    state.add_point_inputs(
        state.obj_id_to_idx(1), 0, {"point_coords": point, "point_labels": torch.tensor([[[INSIDE]]])}
    )
    state.obj_with_new_inputs, seconds = [1], []
    for frame in islice(clip.frames(), PEER_FRAMES):
        pixels = standardised(channels_first(resize(frame.picture(), side)), *IMAGENET_STATISTICS)
        began = time.perf_counter()
        model(state, frame=pixels)
        seconds.append(time.perf_counter() - began)
    return float(np.mean(seconds[-3:]))


@dataclass
class Bench:
    """Each of STEPS is a method."""

    case: Path
    folder: Path
    options: argparse.Namespace

    def __post_init__(self) -> None:
        self.video, self.photos, self.output = self.case / "video.mp4", self.case / "product", self.folder / "out.mp4"
        self.clip, self.click = Clip.open(self.video), json.loads((self.case / "case.json").read_text())["click"]

    @cached_property
    def stock(self) -> float:
        """Seconds a frame. It works at 1024 pixels, whatever the clip's size."""
        return stock_sam_seconds_a_frame(self.clip, self.click)

    @cached_property
    def saved(self) -> tuple[Path, Path]:
        track, product = self.folder / "clip.track", self.folder / "new.product"
        command("track", "track", self.video, "--click", "{},{}".format(*self.click), "-o", track, "-q")
        command("product", "product", self.photos, "-o", product, "-q")
        return track, product

    def _swap(self, title: str, source: Path, zoom: float = 1, **environment: str) -> float:
        at = "{},{}".format(*np.array(self.click) * zoom)
        arguments = source, self.photos, "--click", at, "-o", self.output, "--overwrite", "-q"
        return command(title, "swap", *arguments, **environment)

    def _beside_stock(self, seconds: float, frames: int) -> None:
        ours = seconds / frames
        print(
            f"    a frame: ours {ours:.3f} s, stock SAM 2.1 {self.stock:.2f} s; {self.stock / ours:.1f} times",
            flush=True,
        )

    def first(self) -> None:
        self._swap("with empty caches", self.video, NUMBA_CACHE_DIR=str(self.folder), HF_ASSETS_CACHE=str(self.folder))

    def ratio(self) -> None:
        """A shared machine's speed wanders, so ours runs on both sides of the peer."""
        before, _, after = self._swap("swap", self.video), self.stock, self._swap("swap", self.video)
        self._beside_stock((before + after) / 2, len(self.clip))

    def cores(self) -> None:
        """Each stage's serial share follows from its speed-up, by Amdahl's law."""
        stages = []
        for count in 1, 2:
            given = (
                self.video,
                self.saved[1],
                "--click",
                "{},{}".format(*self.click),
                "-o",
                self.output,
                "--overwrite",
                "-q",
            )
            os.sched_setaffinity(0, sorted(every := os.sched_getaffinity(0))[:count])
            whole = command(f"{count} core(s)", "swap", *given, "--keep", self.folder, OMP_NUM_THREADS=str(count))
            os.sched_setaffinity(0, every)
            stages.append(json.loads((self.folder / "report.json").read_text())["seconds"] | {"all": whole})
        for name, (one, two) in ((name, [its[name] for its in stages]) for name in stages[0]):
            print(f"    {name}: {one:.1f} s and {two:.1f} s; {min(max(2 * two / one - 1, 0), 1):.0%} serial")

    def others(self) -> None:
        for case in self.options.others:
            facts, video = json.loads((case / "case.json").read_text()), case / "video.mp4"
            given = own_product(case, facts), "--click", "{},{}@{}".format(*facts["click"], facts["frame"])
            seconds = command(case.name, "swap", video, *given, "-o", self.output, "--overwrite", "-q")
            self._beside_stock(seconds, len(Clip.open(video)))

    def second(self) -> None:
        given = self.video, self.saved[1], "--track", self.saved[0], "--overwrite", "-q"
        command("a preview on a saved track", "swap", *given, "--preview", self.folder / "sheet.jpg")
        command("a swap on a saved track", "swap", *given, "-o", self.output)
        report = mvhoi.swap(self.video, self.saved[1], self.output, track=self.saved[0], overwrite=True)
        print(f"    in Python: {report.frames / report.seconds['rendering']:.1f} frames a second")

    def page(self) -> None:
        """What the server does for a click and for a drag, the median of five."""
        (self.folder / "files/a").mkdir(parents=True)
        shutil.copy(self.video, self.folder / "files/a")
        project, device = (
            Project(self.folder, "files/a/video.mp4", photos=(Photo("files/a/a.product"),)),
            pick_device(None),
        )
        marking.encoded(project, 0, device)
        clicked = [replace(project, clicks=(Click(self.click[0] + step, self.click[1]),)) for step in range(5)]
        clicks = [timed(partial(marking.mask_of, one, 0, (640, 640), True, device)) for one in clicked]
        project.track_file.parent.mkdir(exist_ok=True)
        for saved, place in zip(self.saved, (project.track_file, project.product_file), strict=True):
            shutil.copy(saved, place)
        dragged = [replace(project, edits=mvhoi.Edits((mvhoi.Keyframe(0, (step, 0)),))) for step in range(5)]
        drags = [timed(lambda one=one: previewing.previewer_of(one, True).frames([40])) for one in dragged]
        print(
            f"page: a click's first mask {np.median(clicks):.2f} s; a drag's redraw {np.median(drags):.2f} s",
            flush=True,
        )

    def commands(self) -> None:
        (x, y), table, short = self.click, self.folder / "jobs.csv", self.folder / "clips/short.mp4"
        rows = [f"{self.video},{self.photos},{turn}.mp4,{x},{y},{turn}" for turn in range(0, 360, 90)]
        table.write_text("\n".join(["video,photos,output,x,y,turn", *rows]))
        for title in ("batch of four rows", "the same again"):
            command(title, "batch", table, "-q")
        short.parent.mkdir()
        (short.parent / "clicks.csv").write_text(f"video,x,y\n{short.name},{x},{y}\n")
        self._swap("32 frames", remade(self.clip, short, 32, 1))
        command(
            "evaluate them",
            "evaluate",
            self.output,
            "--source",
            short,
            "--click",
            f"{x},{y}",
            "--product",
            self.photos,
            "-q",
        )
        command("prepare them", "prepare", short.parent, "-o", self.folder / "samples", "--mdop-only", "-q")

    def sizes(self) -> None:
        for side in self.options.sides:
            zoom, other = side / min(self.clip.size), self.folder / f"{side}.mp4"
            self._swap(f"8 s at {side}p", remade(self.clip, other, round(8 * self.clip.rate), zoom), zoom)

    def long(self) -> None:
        frames = round(self.options.long * self.clip.rate)
        video = remade(self.clip, self.folder / "long.mp4", frames, 1)
        self._beside_stock(self._swap(f"{self.options.long:g} s", video), frames)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", type=Path)
    parser.add_argument("--others", type=Path, nargs="+", default=[], help="More clips, as wild.py takes them.")
    parser.add_argument("--long", type=float, default=60)
    parser.add_argument("--sides", type=int, nargs="+", default=[1080, 2160])
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(options.case.absolute(), Path(name), options)
        for step in options.steps:
            getattr(bench, step)()


if __name__ == "__main__":
    main()
