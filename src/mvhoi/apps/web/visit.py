"""One visitor's work on the swap page."""

import re
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from PIL import Image

from mvhoi.api import pipeline
from mvhoi.api.advice import advice
from mvhoi.apps.web.footage import Footage
from mvhoi.apps.web.photos import Photos
from mvhoi.core.errors import InputError
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Box, Product, Track
from mvhoi.media.clip import Clip
from mvhoi.media.excerpts import shrunk, write_excerpt
from mvhoi.priors.protocol import Adjustments
from mvhoi.priors.rigid import rigid_poses
from mvhoi.vision.crops import crop

FORMATS = {"MP4": ".mp4", "ProRes": ".mov", "Lossless MKV": ".mkv"}
PREVIEWS, PREVIEW_SIDE, COMPARED_SIDE = 6, 420, 720
PREVIEW_SPAN = 4.6  # A close-up's side, in the old object's half sizes.
KEPT_PICTURES = 40  # Of each kind; a browser may still ask for recent ones.


@dataclass(frozen=True)
class Controls:
    """The values of the page's third step."""

    height: float  # in centimetres; 0 if it is not known
    scale: float
    right: float  # in hundredths of the old object's size
    down: float
    turn: float
    start: float | None
    end: float | None
    format: str
    layer: bool

    def adjustments(self, track: Track) -> Adjustments:
        unit = float(track.poses.scale[track.at]) / 50
        return Adjustments(
            self.turn, self.scale, (self.right * unit, self.down * unit), self.height / 100 if self.height else None
        )

    @property
    def times(self) -> tuple[float | None, float | None]:
        return self.start or None, self.end or None


class Visit:
    def __init__(self, folder: Path, device: str) -> None:
        self._folder, self._device = folder / secrets.token_hex(8), device
        self.footage: Footage | None = None
        self.photos: Photos | None = None
        self.cancelled = Event()

    def _emptied(self, name: str) -> Path:
        """A new folder each time, since browsers keep what they have seen at an address."""
        shutil.rmtree(self._folder / name, ignore_errors=True)
        (folder := self._folder / name / secrets.token_hex(4)).mkdir(parents=True)
        return folder

    def saved(self, kind: str, pictures: list[Array]) -> list[Path]:
        folder = self._folder / kind
        folder.mkdir(parents=True, exist_ok=True)
        for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)[:-KEPT_PICTURES]:
            old.unlink(missing_ok=True)
        paths = [folder / f"{secrets.token_hex(8)}.jpg" for _ in pictures]
        for path, picture in zip(paths, pictures, strict=True):
            Image.fromarray(picture).save(path, quality=92)
        return paths

    def _taken(self, kind: str, uploads: list[Path]) -> list[Path]:
        folder, paths = self._emptied(kind), []
        for number, upload in enumerate(uploads):
            (folder / str(number)).mkdir()
            paths.append(folder / str(number) / upload.name)
            shutil.copyfile(upload, paths[-1])
        return paths

    def take_video(self, upload: Path | None) -> None:
        self.footage = None
        if upload:
            self.footage = Footage(self._taken("video", [upload])[0], self._device)

    def take_photos(self, uploads: list[Path]) -> None:
        self.photos = None
        if uploads:
            self.photos = Photos(self._taken("photos", uploads), self._device)

    def _ready(self, controls: Controls, log: Progress) -> tuple[Clip, Track, Product]:
        if self.footage is None or self.photos is None:
            raise InputError("add a video first" if self.footage is None else "add photos of the new product first")
        product = self.photos.product()
        return self.footage.clip, self.footage.track(*controls.times, log), product

    def preview(self, controls: Controls, log: Progress) -> list[tuple[Path, str]]:
        """Close-ups from even steps through the clip, with their captions."""
        clip, track, product = self._ready(controls, log)
        seen, adjustments = np.flatnonzero(track.seen), controls.adjustments(track)
        frames = np.unique(seen[np.linspace(0, len(seen) - 1, PREVIEWS).astype(int)]).tolist()
        wanted = np.isin(np.arange(len(clip)), clip.between(*controls.times))
        target = rigid_poses(track, product, adjustments)
        log.notes += advice(track, product, target, wanted)
        near = [
            crop(
                picture,
                Box.square(track.poses.centre[i], PREVIEW_SPAN * max(controls.scale, 1) * track.poses.scale[i]),
                PREVIEW_SIDE,
                0,
                cubic=True,
            )
            for i, picture in zip(frames, pipeline.swapped_frames(clip, product, track, target, frames), strict=True)
        ]
        return list(zip(self.saved("previews", near), (f"Frame {i}" for i in frames), strict=True))

    def swap(self, controls: Controls, log: Progress) -> tuple[Path, list[Path]]:
        """The before-and-after video, and the files to download."""
        (clip, track, product), folder = self._ready(controls, log), self._emptied("result")
        output, (start, end) = folder / f"{clip.name.stem[:80]}-swapped{FORMATS[controls.format]}", controls.times
        layer = folder / f"{clip.name.stem[:80]}-product.mov" if controls.layer else None
        options = dict[str, Any](
            vars(controls.adjustments(track)), start=start, end=end, prores=controls.format == "ProRes"
        )
        pipeline.swap(
            clip.name, product, output, track=track, layer=layer, device=self._device, progress=log, **options
        )
        with log.bar("Comparing", len(clip)) as advance:
            pairs = zip(clip.frames(), Clip.open(output).frames(), strict=True)
            both = (advance(1) or np.hstack([shrunk(frame, COMPARED_SIDE) for frame in pair]) for pair in pairs)
            return write_excerpt(folder / "before-and-after.mp4", both, clip.rate), [output, *filter(None, [layer])]

    def plainly(self, message: str) -> str:
        """Without the server's folders."""
        return re.sub(rf"{re.escape(str(self._folder))}\S*[/\\]", "", message)

    def close(self) -> None:
        self.cancelled.set()
        shutil.rmtree(self._folder, ignore_errors=True)
