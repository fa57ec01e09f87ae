"""A comparison as a table, as JSON, and as a page with the videos side by side."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mvhoi.evaluate.cases import Case, in_step
from mvhoi.evaluate.tables import Scores, cells
from mvhoi.imaging import to_bytes
from mvhoi.media.clip import Clip
from mvhoi.media.excerpts import shrunk, write_excerpt
from mvhoi.media.files import whole_file
from mvhoi.types import Box, Track

VERSION = 1
PAGE, SCORES = FILES = "index.html", "scores.json"
WHOLE_SIDE, ZOOM_SIDE = 640, 480


@dataclass(frozen=True, eq=False)
class Shown:
    case: Case
    track: Track
    videos: dict[str, Path]  # by method


@dataclass(frozen=True, eq=False)
class Comparison:
    setting: str
    methods: dict[str, Scores] = field(default_factory=dict)  # means over the cases that each has
    cases: dict[str, dict[str, Scores]] = field(default_factory=dict)  # by case, then by method
    unavailable: dict[str, str] = field(default_factory=dict)  # the measures whose networks could not be had, and why
    shown: list[Shown] = field(default_factory=list)


def _html_table(columns: Mapping[str, Scores]) -> str:
    rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in cells(columns))
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _zooms(track: Track) -> list[Box]:
    """A window that follows the object calmly."""
    frames, seen = np.arange(len(track.seen)), np.flatnonzero(track.seen)
    centres = np.stack([np.interp(frames, seen, along[seen]) for along in track.poses.centre.T], 1)
    side = 3.4 * np.median(track.poses.scale[seen])
    return [Box.square(centre, side) for centre in gaussian_filter1d(centres, 4, axis=0, mode="nearest")]


def _section(number: int, shown: Shown, scores: Mapping[str, Scores], folder: Path) -> str:
    source, zooms, figures = Clip.open(shown.case.source), _zooms(shown.track), []
    for place, (name, video) in enumerate([("source", shown.case.source), *shown.videos.items()]):
        clip, stem = Clip.open(video), f"videos/{number}-{place}"
        write_excerpt(folder / f"{stem}.mp4", (shrunk(it, WHOLE_SIDE) for it in in_step(clip, source)), source.rate)
        near = (to_bytes(it.read(zooms[it.index], ZOOM_SIDE)) for it in in_step(clip, source))
        write_excerpt(folder / f"{stem}-zoom.mp4", near, source.rate)
        videos = "".join(f'<video src="{stem}{end}.mp4" muted playsinline></video>' for end in ("-zoom", ""))
        figures.append(f"<figure><figcaption>{escape(name)}</figcaption>{videos}</figure>")
    return (
        f'<section data-rate="{float(source.rate)}"><h2>{escape(shown.case.name)}</h2>'
        f'<p><button>Play</button> <input type="range" aria-label="Frame" value="0" max="{len(source) - 1}"> '
        f'<output>0</output></p><div class="row">{"".join(figures)}</div>{_html_table(scores)}</section>'
    )


def write(comparison: Comparison, folder: Path, overwrite: bool) -> None:
    parts = [f"<h1>{comparison.setting.capitalize()}-reenactment</h1>", _html_table(comparison.methods)]
    parts += [f"<p>{escape(f'{name} is unavailable: {why}')}</p>" for name, why in comparison.unavailable.items()]
    for number, shown in enumerate(comparison.shown):
        parts.append(_section(number, shown, comparison.cases.get(shown.case.name, {}), folder))
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    facts = {"version": VERSION} | {name: it for name, it in vars(comparison).items() if name != "shown"}
    for name, text in (
        (PAGE, template.replace("<!-- body -->", "\n".join(parts))),
        (SCORES, json.dumps(facts, indent=1)),
    ):
        with whole_file(folder / name, overwrite) as partial:
            partial.write_text(text, encoding="utf-8")
