"""Score self-reenactment on real clips, and print the table that sets it beside GenHOI's published one.

    python benchmarks/reenactment.py WORK CASES... [--run METHOD]... [--every N] [--no-lpips]

Each of CASES is a case or a folder of them, as `mvhoi evaluate --cases` takes. Tracks and results are kept in WORK,
so a second run only scores them again. `mvhoi evaluate WORK --setting self` adds the measures that take longer.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mvhoi.core.devices import pick_device
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Track
from mvhoi.evaluate.cases import Case, read_cases
from mvhoi.evaluate.judge import Judge, Tools
from mvhoi.evaluate.methods import Methods
from mvhoi.evaluate.reenactment import self_case
from mvhoi.evaluate.runs import RUNS, Runner
from mvhoi.evaluate.tables import Scores
from mvhoi.media.clip import Clip

DEFAULT_RUNS = ["mvhoi", "mvhoi-mdop"]
MEASURES = {"psnr": 2, "ssim": 3, "lpips": 3, "hoi_psnr": 2, "hoi_ssim": 3, "hoi_lpips": 3}  # with their decimals
# From GenHOI's paper: whole frames of 81-frame clips of its own, which are not ours.
PUBLISHED = {
    "GenHOI": {"psnr": 31.71, "ssim": 0.952, "lpips": 0.036},
    "VACE": {"psnr": 28.60, "ssim": 0.937, "lpips": 0.056},
    "MimicMotion": {"psnr": 20.13},
}


def row(method: str, clips: str, scores: Scores) -> str:
    cells = (
        "" if np.isnan(scores.get(name, np.nan)) else f"{scores[name]:.{places}f}" for name, places in MEASURES.items()
    )
    return f"| {' | '.join([method, clips, *cells])} |"


class WithoutLpips(Tools):
    """On a CPU, LPIPS takes longer than all the rest."""

    def lpips(self, *_: object) -> float:
        return np.nan


class FidelityJudge(Judge):
    """It compares with the truth alone, and so need not track the results."""

    def __init__(self, case: Case, track: Track, tools: Tools) -> None:
        super().__init__(case, None, tools)
        self._track = track

    def score(self, result: Clip, every: int = 1) -> Scores:
        return self._against_truth(result, self.source, every)


def reenacted(case: Case, runner: Runner, names: list[str], tools: Tools, every: int) -> Iterator[tuple[str, Scores]]:
    provenance = runner.methods.provenance(case)
    track = runner.track(case, provenance)
    case = self_case(case, track, provenance)
    judge = FidelityJudge(case, track, tools)
    for name in names:
        runner.run(name, case, track, provenance)
        yield name, judge.score(Clip.open(runner.methods.results(case)[name]), every)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--run", action="append", choices=RUNS)
    parser.add_argument("--every", type=int, default=8)
    parser.add_argument("--no-lpips", action="store_true")
    options, device, silent = parser.parse_args(), pick_device(None), Progress()
    runner = Runner(Methods(options.work, "self"), None, device, silent)
    tools = (WithoutLpips if options.no_lpips else Tools)(device, silent)
    print("| Method | Clips | Frame: PSNR | SSIM | LPIPS | HOI region: PSNR | SSIM | LPIPS |\n" + "|---" * 8 + "|")
    for folder in options.cases:
        found, cases = defaultdict(list), read_cases(folder)
        for case in cases:
            try:
                for name, scores in reenacted(case, runner, options.run or DEFAULT_RUNS, tools, options.every):
                    found[name].append(scores)
                    print(row(f"`{name}`", f"`{case.name}`", scores), flush=True)
            except InputError as error:
                print(row(f"Refused: {error}", f"`{case.name}`", {}), flush=True)
        for name, rows in found.items():
            means = {key: float(np.mean([its[key] for its in rows if key in its] or np.nan)) for key in MEASURES}
            print(row(f"`{name}`", f"mean of {len(rows)} of {len(cases)} in `{folder.name}`", means), flush=True)
    for name, scores in PUBLISHED.items():
        print(row(name, "GenHOI's, as published", scores))


if __name__ == "__main__":
    main()
