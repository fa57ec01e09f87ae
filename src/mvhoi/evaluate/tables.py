"""Scores as text."""

from collections.abc import Mapping
from typing import NamedTuple

Scores = dict[str, float | None]  # None where a measure is unavailable


class Measure(NamedTuple):
    better: str
    form: str
    meaning: str


MEASURES = {
    "cases": Measure("", "d", "The cases that a method has. A mean over fewer of them says so."),
    "frames": Measure("", ".0f", "The source's frames for which a result lasts"),
    "psnr": Measure("higher", ".2f", "Peak signal-to-noise ratio against the truth, in dB"),
    "ssim": Measure("higher", ".3f", "Structural similarity to the truth"),
    "lpips": Measure("lower", ".3f", "Perceptual distance from the truth"),
    "hoi_psnr": Measure("higher", ".2f", "PSNR round the object and its fingers"),
    "hoi_ssim": Measure("higher", ".3f", "SSIM round the object and its fingers"),
    "hoi_lpips": Measure("lower", ".3f", "LPIPS round the object and its fingers"),
    "fid": Measure("lower", ".2f", "Fréchet Inception distance from the truth, or else the source"),
    "fvd": Measure("lower", ".2f", "Fréchet video distance from the truth, or else the source"),
    "o_clip": Measure("higher", ".3f", "CLIP similarity of the cut-out object to the photos"),
    "likeness": Measure("higher", ".3f", "DINOv2 similarity of the nearest photo's patches to their best matches"),
    "likeness_drift": Measure("near 0", "+.3f", "Likeness in the last fifth, less that in the first"),
    "legibility": Measure("higher", ".1%", "The photos' text that OCR reads back from the result"),
    "motion": Measure("higher", ".3f", "Agreement with the source object's shift and rotation; 0 is standing still"),
    "flicker": Measure("lower", ".2f", "Change between frames that motion does not explain, in levels of 255"),
    "fingers_lost": Measure("lower", ".1%", "The source's finger pixels near the object that changed"),
    "old_left": Measure("lower", ".1%", "The old object's pixels that did not change"),
    "outside_psnr": Measure("higher", ".2f", "PSNR against the source far from the object; 100 is no change"),
}
FORMS = {name: measure.form for name, measure in MEASURES.items()} | {"raters": "d"}


def _cell(scores: Scores, name: str) -> str:
    if scores.get(name) is None:
        return "unavailable"
    text, count = format(scores[name], FORMS.get(name, ".3f")), scores.get(f"{name}_cases")
    return f"{text} ({count} of {scores['cases']} cases)" if count else text


def cells(columns: Mapping[str, Scores]) -> list[list[str]]:
    """A header, and a row for each measure."""
    names = dict.fromkeys(name for scores in columns.values() for name in scores if not name.endswith("_cases"))
    return [["", *columns], *([name, *(_cell(scores, name) for scores in columns.values())] for name in names)]


def table(columns: Mapping[str, Scores]) -> str:
    rows = cells(columns)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)


def flattened(columns: Mapping[str, Scores]) -> Scores:
    return {f"{column}/{name}": value for column, scores in columns.items() for name, value in scores.items()}
