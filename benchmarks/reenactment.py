"""Score self-reenactment on real clips, and print the table that sets it beside GenHOI's published one.

    python benchmarks/reenactment.py WORK CASES... [--run METHOD]... [--every N]

Each of CASES is a case or a folder of them, as `mvhoi evaluate --cases` takes. Tracks and results are kept in WORK,
so a second run only scores them again.
"""

import argparse
from pathlib import Path

from mvhoi.evaluate.command import evaluate_methods

MEASURES = {"psnr": 2, "ssim": 3, "lpips": 3, "hoi_psnr": 2, "hoi_ssim": 3, "hoi_lpips": 3}  # with their decimals
# From GenHOI's paper: whole frames of 81-frame clips of its own, which are not ours.
PUBLISHED = {
    "GenHOI": {"psnr": 31.71, "ssim": 0.952, "lpips": 0.036},
    "VACE": {"psnr": 28.60, "ssim": 0.937, "lpips": 0.056},
    "MimicMotion": {"psnr": 20.13},
}


def row(method: str, clips: str, scores: dict) -> str:
    cells = ("" if scores.get(name) is None else f"{scores[name]:.{places}f}" for name, places in MEASURES.items())
    return f"| {' | '.join([method, clips, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--run", action="append")
    parser.add_argument("--every", type=int, default=8)
    options = parser.parse_args()
    print("| Method | Clips | Frame: PSNR | SSIM | LPIPS | HOI region: PSNR | SSIM | LPIPS |\n" + "|---" * 8 + "|")
    for cases in options.cases:
        own, run = options.work / cases.resolve().name, options.run or ["mvhoi", "mvhoi-mdop"]
        given = {"setting": "self", "run": run, "every": options.every, "overwrite": True, "progress": True}
        comparison = evaluate_methods(own / "methods", cases, own / "report", **given)
        for method, scores in comparison.methods.items():
            print(row(f"`{method}`", f"{scores['cases']} in `{own.name}`", scores), flush=True)
    for method, scores in PUBLISHED.items():
        print(row(method, "GenHOI's, as published", scores))


if __name__ == "__main__":
    main()
