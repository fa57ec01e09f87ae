"""A comparison as JSON, and as a page with the videos side by side."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from scipy.ndimage import gaussian_filter1d

from mvhoi.core.types import Array, Box, Track
from mvhoi.evaluate.cases import Case, in_step, paired_frames, write_thumbnail
from mvhoi.evaluate.comparison import Comparison
from mvhoi.evaluate.tables import MEASURES, cells
from mvhoi.media.clip import Clip
from mvhoi.media.excerpts import shrunk, write_excerpt
from mvhoi.media.files import whole_file
from mvhoi.media.identity import cache_key
from mvhoi.vision.image import to_bytes

VERSION = 2
PAGE, SCORES = FILES = "index.html", "scores.json"
WHOLE_SIDE, ZOOM_SIDE = 640, 480
ZOOM_SPAN = 3.4  # The zoomed window's side, in the object's half sizes.
ZOOM_SMOOTHING = 4  # Sigma in frames, so that the tracker's jitter does not shake the view.
# Media are named by content, so a run that stops midway leaves the earlier page true. Release 0.5.0 numbered them.
MEDIA = re.compile(r"videos/([0-9a-f]{24}|\d+-\d+)(-zoom)?\.mp4|photos/[0-9a-f]{24}\.png")


@dataclass(frozen=True, eq=False)
class Shown:
    case: Case
    track: Track
    source: Clip
    truth: Clip | None
    results: dict[str, Clip]  # by method


@dataclass(frozen=True)
class _Figure:
    name: str
    zoom: str  # this and the next are paths within the report's folder
    whole: str
    frames: int  # how many of the source's it lasts


def _zooms(track: Track) -> list[Box]:
    """A window that follows the object smoothly."""
    frames, seen = np.arange(len(track.seen)), np.flatnonzero(track.seen)
    centres = np.stack([np.interp(frames, seen, along[seen]) for along in track.poses.centre.T], 1)
    side = ZOOM_SPAN * np.median(track.poses.scale[seen])
    return [Box.square(centre, side) for centre in gaussian_filter1d(centres, ZOOM_SMOOTHING, axis=0, mode="nearest")]


def _padded(pictures: Iterable[Array], missing: int) -> Iterator[Array]:
    """With the last one held and dimmed, so that all of a case's videos share one timeline."""
    for picture in pictures:
        yield picture
    yield from repeat(picture // 3, missing)


def _figures(shown: Shown, folder: Path) -> Iterator[_Figure]:
    source, zooms = shown.source, _zooms(shown.track)
    truth = [("truth", shown.truth)] if shown.truth and shown.case.truth != shown.case.source else []
    for name, clip in [("source", source), *truth, *shown.results.items()]:
        stem = f"videos/{cache_key([source.path, clip.path], shown.case.name, name)}"
        figure = _Figure(name, f"{stem}-zoom.mp4", f"{stem}.mp4", len(paired_frames(clip, source)))
        near = (to_bytes(frame.read(zooms[frame.index], ZOOM_SIDE)) for frame in in_step(clip, source))
        whole = (shrunk(frame, WHOLE_SIDE) for frame in in_step(clip, source))
        for path, pictures in ((figure.zoom, near), (figure.whole, whole)):
            write_excerpt(folder / path, _padded(pictures, len(source) - figure.frames), source.rate)
        yield figure


def _write_text(path: Path, text: str, overwrite: bool) -> None:
    with whole_file(path, overwrite) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")  # A file's name need not be Unicode.


def write(comparison: Comparison, shown: Sequence[Shown], folder: Path, overwrite: bool) -> None:
    sections, used = [], set[str]()
    for one in shown:
        photos = {path.name: f"photos/{write_thumbnail(path, folder / 'photos').name}" for path in one.case.photos}
        figures = list(_figures(one, folder))
        sections.append({"name": one.case.name, "source": one.source, "photos": photos, "figures": figures})
        used.update(photos.values(), *((figure.zoom, figure.whole) for figure in figures))
    templates = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("page.html").render(
        comparison=comparison, sections=sections, cells=cells, measures=MEASURES
    )
    _write_text(folder / SCORES, json.dumps({"version": VERSION} | asdict(comparison), indent=1), overwrite)
    _write_text(folder / PAGE, page, overwrite)
    for path in folder.glob("*/*") if overwrite else ():  # Else a withdrawn result would be shared with the folder.
        if MEDIA.fullmatch(name := path.relative_to(folder).as_posix()) and name not in used:
            path.unlink()
