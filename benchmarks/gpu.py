"""Everything that needs a GPU, most valuable first. `make gpu` runs it.

    python benchmarks/gpu.py [STEP...] [-o OUT] [--case CASE] [--scans SCANS] [--tiny]

Each step is a process of its own, and is stopped after ten minutes; training then resumes in another. Figures go to
OUT/results.md as they come, and a second run does only the steps that did not end well. CASE holds video.mp4,
case.json and product/; by default a clip is generated. `--tiny` proves all of it on a CPU.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

LIMIT = 600  # Seconds.
STEPS = {
    "swap": "The default swap, on the GPU and on the CPU",
    "wan-1.3b": "Both stages with a blank 1.3B model",
    "wan-14b": "Both stages with a blank 14B model",
    "video": "Training a blank 1.3B model",
    "mdop": "Training MDOP from DINOv2",
    "speed-1.3b": "Speed at the 1.3B's shapes, on random weights",
    "speed-14b": "Speed at the 14B's shapes, on random weights, from an eighth of its blocks",
}
RESUMED = {"mdop": "state.pt"}  # Steps that carry on, and the file that shows their progress.


def record(folder: Path, step: str, line: str) -> None:
    """Add a line to a step's table, and gather all the tables."""
    print(line, flush=True)
    with (folder / f"{step}.md").open("a", encoding="utf-8") as file:
        print(line, file=file)
    tables = [path.read_text("utf-8") for name in STEPS if (path := folder / f"{name}.md").exists()]
    (folder / "results.md").write_text("\n".join(tables), "utf-8")


def measure(step: str, options: argparse.Namespace) -> None:
    import torch
    from gpu_steps import Bench

    from mvhoi.core.devices import pick_device

    device, own = torch.device(pick_device(None)), options.output / step
    if device.type == "cpu" and not options.tiny:
        sys.exit("there is no GPU that works; --tiny tries the steps on a CPU")
    if step not in RESUMED:
        shutil.rmtree(own, ignore_errors=True)
    own.mkdir(exist_ok=True)
    (options.output / f"{step}.md").unlink(missing_ok=True)
    machine = (torch.cuda.get_device_name() if device.type == "cuda" else "CPU") + ", at tiny sizes" * options.tiny
    record(options.output, step, f"| {STEPS[step]} | {machine} |\n|---|---|")
    method, *shape = step.split("-")
    bench = Bench(options.output, device, options.tiny, options.case, options.scans)
    for label, figure in getattr(bench, method)(*shape, own):
        record(options.output, step, f"| {label} | {figure} |")


def attempt(command: list[str], progress: Path | None) -> str | None:
    """Run a step to its end, again and again while its `progress` file changes. Returns why it failed, if it did."""
    stamps = [progress and progress.exists() and progress.stat().st_mtime_ns]
    while True:
        try:
            status = subprocess.run(command, timeout=LIMIT, check=False).returncode
        except subprocess.TimeoutExpired:
            stamps.append(progress and progress.exists() and progress.stat().st_mtime_ns)
            if stamps[-1] == stamps[-2]:
                return f"it was stopped after {LIMIT} s"
        else:
            return f"it ended with status {status}" if status else None


def run(steps: list[str], folder: Path, command: list[str]) -> list[str]:
    """Run the command with each step that is not done, and return those that failed."""
    failed = []
    for step in (step for step in steps if not (folder / f"{step}.done").exists()):
        if cause := attempt([*command, step], folder / step / RESUMED[step] if step in RESUMED else None):
            record(folder, step, f"| The rest of `{step}` | not measured: {cause} |")
            failed.append(step)
        else:
            (folder / f"{step}.done").touch()
    return failed


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("steps", nargs="*", metavar="STEP", help=", ".join(STEPS))
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-results"))
    parser.add_argument("--case", type=Path)
    parser.add_argument("--scans", type=Path)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [step for step in options.steps if step not in STEPS]:
        parser.error(f"there is no step {unknown[0]}; choose from {', '.join(STEPS)}")
    options.output = options.output / "tiny" if options.tiny else options.output
    options.output.mkdir(parents=True, exist_ok=True)
    if options.only:
        measure(options.only, options)
    elif failed := run(options.steps or list(STEPS), options.output, [sys.executable, *sys.argv, "--only"]):
        sys.exit(f"these steps failed: {', '.join(failed)}; the rest is in {options.output / 'results.md'}")


if __name__ == "__main__":
    main()
