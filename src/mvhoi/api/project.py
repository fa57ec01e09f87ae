"""A project: a folder with the user's files, their settings in project.json, and what has been made from them."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mvhoi.api.pipeline import analyse_clip
from mvhoi.api.products import WHOLE, ProductFiles
from mvhoi.core.devices import pick_device
from mvhoi.core.edits import Edits
from mvhoi.core.errors import InputError
from mvhoi.core.parallel import mapped
from mvhoi.core.parsing import parse_form
from mvhoi.core.progress import Progress
from mvhoi.core.types import Array, Product
from mvhoi.media.clip import Clip
from mvhoi.media.files import File, read_text, sole_use, user_path, whole_file
from mvhoi.media.identity import cache_key
from mvhoi.media.limits import MAX_PHOTOS
from mvhoi.media.storage import save
from mvhoi.priors.protocol import Adjustments
from mvhoi.product.build import reconstruct
from mvhoi.product.cameras.angles import camera_angles, camera_rotations
from mvhoi.product.cameras.sides import AROUND, guess_angles, view_name
from mvhoi.product.matte.cutouts import framed, matted
from mvhoi.product.matte.matting import corrected

VERSION, SETTINGS = 1, "project.json"
FILES, MADE = "files", "made"  # An input's folder is named for its content, so its path stands for it in a key.
OWN_FILE = re.compile(rf"{FILES}/\w+/(?!\.\.?$)[^/\\\0]+")
# The azimuth and the elevation of each side, in radians.
SIDES = {side: (i * np.pi / 4, 0) for i, side in enumerate(AROUND)} | {"top": (0, np.pi / 2), "bottom": (0, -np.pi / 2)}
FORMATS = {"mp4": ".mp4", "prores": ".mov", "mkv": ".mkv", "png": ".png", "exr": ".exr"}


def _parsed(kind: Any, given: Any, **parts: Any) -> Any:
    """A dataclass from a JSON object. `parts` are the fields that are no plain values."""
    values = dict(given) | parts
    for one in (one for one in fields(kind) if one.name in values.keys() - parts):
        if type(value := values[one.name]) is int and isinstance(0.0, one.type):  # type: ignore[arg-type]
            values[one.name] = value = float(value)
        if not isinstance(value, one.type) or (isinstance(value, float) and not math.isfinite(value)):  # type: ignore[arg-type]
            raise InputError(f"{one.name} cannot be {value!r:.40}")
    return kind(**values)


@dataclass(frozen=True)
class Click:
    x: float
    y: float
    keep: bool = True  # whether it is on the object
    frame: int = 0  # in a video


@dataclass(frozen=True)
class Photo:
    """Or a mesh or a saved product, which is then alone."""

    file: str
    side: str | None = None  # as the user chose it
    clicks: tuple[Click, ...] = ()  # that correct its cut-out, in order


@dataclass(frozen=True)
class Project:
    """Paths are relative to `folder`, those of the edits too."""

    folder: Path
    video: str
    name: str = ""
    clicks: tuple[Click, ...] = ()
    start: float | None = None
    end: float | None = None
    photos: tuple[Photo, ...] = ()
    shape: str | None = None
    height: float | None = None
    turn: float = 0.0
    scale: float = 1.0
    edits: Edits = field(default_factory=Edits)
    format: str = "mp4"
    layer: bool = False
    passes: bool = False

    def __post_init__(self) -> None:
        for name in (name for name in self.files if not OWN_FILE.fullmatch(name)):
            raise InputError(f"{name!r:.80} is not one of the project's files")
        if len(self.photos) > (1 if self.is_whole else MAX_PHOTOS):
            raise InputError(f"a product is up to {MAX_PHOTOS} photos, or one mesh, or one saved product")
        if any(photo.side not in (None, *SIDES) for photo in self.photos):
            raise InputError(f"a side is one of {', '.join(SIDES)}")
        if self.format not in FORMATS:
            raise InputError(f"the format is one of {', '.join(FORMATS)}")
        parse_form(self.shape)
        self.adjustments()

    @classmethod
    def of(cls, folder: Path, given: Mapping[str, Any]) -> Self:
        """From what `as_json` gives."""

        def clicks(owner: Mapping[str, Any]) -> tuple[Click, ...]:
            return tuple(_parsed(Click, one) for one in owner.get("clicks", ()))

        try:
            if (version := (values := dict(given)).pop("version")) != VERSION:
                raise InputError(f"the project is of format {version!r:.40}; upgrade mvhoi to open it")
            photos = tuple(_parsed(Photo, one, clicks=clicks(one)) for one in values.get("photos", ()))
            edits = Edits.of(values.get("edits", {}))
            return _parsed(cls, values, folder=folder, clicks=clicks(values), photos=photos, edits=edits)
        except InputError:
            raise
        except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
            raise InputError("these are not a project's settings") from error

    @classmethod
    def read(cls, path: File) -> Self:
        """From its folder, or its project.json."""
        text = read_text(file := _settings_file(path))
        try:
            return cls.of(file.parent, json.loads(text))
        except ValueError as error:
            raise InputError(f"{file} cannot be opened: {error}") from error

    def as_json(self) -> dict[str, Any]:
        values = {"version": VERSION} | asdict(self) | {"edits": self.edits.as_json()}
        del values["folder"]
        return values

    def write(self) -> None:
        with whole_file(self.folder / SETTINGS, overwrite=True) as partial, partial.open("w") as file:
            print(json.dumps(self.as_json(), indent=1), file=file, flush=True)
            os.fsync(file.fileno())  # Or a power cut could leave it empty.

    @property
    def files(self) -> list[str]:
        return [self.video, *(photo.file for photo in self.photos), *map(Path.as_posix, self.edits.files)]

    @property
    def is_whole(self) -> bool:
        """Whether the product is a mesh or a saved one."""
        return any(Path(photo.file).suffix.lower() in WHOLE for photo in self.photos)

    def adjustments(self) -> Adjustments:
        return Adjustments(self.turn, self.scale, height=self.height)

    def corrections(self) -> Edits:
        return Edits.of(self.edits.as_json(), self.folder)

    def made(self, suffix: str, *settings: object) -> Path:
        """Where to keep what follows from some settings. If it is there, it is current."""
        return self.folder / MADE / (cache_key([], json.dumps(settings, default=asdict)) + suffix)

    @property
    def track_file(self) -> Path:
        return self.made(".track", self.video, self.clicks, self.start, self.end)

    @property
    def product_file(self) -> Path:
        return self.made(".product", self.photos, None if self.is_whole else self.shape)

    def pointed(self) -> dict[str, Any]:
        """As `analyse_clip` takes them. The time range is widened to reach every click."""
        clip = Clip.open(self.folder / self.video)
        span, seconds = clip.between(self.start, self.end), [*clip.seconds().tolist(), None]
        frames = [span[0], span[-1], *(clip.checked(one.frame) for one in self.clicks)]
        start = self.start if min(frames) in span else seconds[min(frames)]
        end = self.end if max(frames) in span else seconds[max(frames) + 1]
        click, exclude = ([(it.x, it.y, it.frame) for it in self.clicks if it.keep == on] or None for on in (1, 0))
        return {"click": click, "exclude": exclude, "start": start, "end": end}


def _settings_file(path: File) -> Path:
    return place if (place := user_path(path)).name == SETTINGS else place / SETTINGS


def is_project(path: File) -> bool:
    """Whether it is a project's folder, or the project.json in one."""
    return _settings_file(path).is_file()


def cut_out(project: Project, photo: Photo, device: str) -> tuple[Array, Array]:
    """A photo as uint8 RGBA, and its product's mask after the user's clicks."""
    (saved := project.made(".npz", photo.file, photo.clicks)).parent.mkdir(exist_ok=True)
    before = cut_out(project, replace(photo, clicks=photo.clicks[:-1]), device) if photo.clicks else None
    with sole_use(saved):
        if not saved.exists():
            if before:
                last = photo.clicks[-1]
                made = {"mask": corrected(device, *before, (round(last.x), round(last.y)), last.keep)}
            else:
                made = dict(zip(("picture", "mask"), matted(project.folder / photo.file, device), strict=True))
            with whole_file(saved, overwrite=True) as partial:
                np.savez(partial, allow_pickle=False, **made)
    with np.load(saved) as arrays:
        return before[0] if before else arrays["picture"], arrays["mask"]


def _seen_from(product: Product, side: str) -> Product:
    """A product of one photo, which is built as if that were its front, turned so that the photo shows `side`."""
    found = SIDES[view_name(*camera_angles(product.views.rotation)[0, :2])]
    was, wanted = camera_rotations(np.c_[[found, SIDES[side]], [0, 0]])
    vertices, normals = ((each @ was.T @ wanted).astype(np.float32) for each in (product.vertices, product.normals))
    extent = np.minimum(product.extent @ np.abs(was.T @ wanted), np.ptp(vertices, axis=0) / 2)
    views = product.views.of_part(was.T @ wanted, np.zeros(3))
    return replace(product, vertices=vertices, normals=normals, extent=extent, views=views)


def _from_photos(project: Project, device: str, log: Progress) -> Product:
    names, chosen = [Path(photo.file).name for photo in project.photos], [photo.side for photo in project.photos]
    with log.bar("Photos", len(names)):
        pairs = list(log.counted(mapped(lambda photo: cut_out(project, photo, device), project.photos)))
    for name in (name for name, (_, mask) in zip(names, pairs, strict=True) if not mask.any()):
        raise InputError(f"no product was found in {name}; click the product in that photo")
    told = [view_name(*angles) * bool(named) for angles, named in zip(*guess_angles(names), strict=True)]
    sides = [side or other for side, other in zip(chosen, told, strict=True)] if any(chosen) else names
    with log.bar("Shape", 1):  # Its notes say which photo is which side, which the page shows beside each.
        product = reconstruct(framed(pairs), sides, device, Progress(), parse_form(project.shape), any(chosen))
    return replace(_seen_from(product, chosen[0]) if len(chosen) == 1 and chosen[0] else product, names=tuple(names))


def saved_product(project: Project, device: str, log: Progress) -> Path:
    """The product's file, which is made unless it is current."""
    if not project.photos:
        raise InputError("add photos of the new product first")
    (file := project.product_file).parent.mkdir(exist_ok=True)
    with sole_use(file):
        if not file.exists() and project.is_whole:
            save(ProductFiles.of(project.folder / project.photos[0].file).product(device, log), file)
        elif not file.exists():
            save(_from_photos(project, device, log), file)
    return file


def saved_track(project: Project, device: str, log: Progress) -> Path:
    """The track's file, which is made unless it is current."""
    if not (file := project.track_file).exists():
        track = analyse_clip(project.folder / project.video, **project.pointed(), device=device, progress=log)
        save(track, file, overwrite=True)
    return file


def swap_arguments(
    path: File | Project, device: str | None = None, progress: bool | Progress = False
) -> dict[str, Any]:
    """The keywords of `mvhoi.swap`, all but the outputs, that give a project's result.

    A track or a product that is not current is left for the swap to make, unless its keywords cannot say how: for
    corrected photos, and for a click outside the time range. Those are made here, and kept in the project.
    """
    project, log = path if isinstance(path, Project) else Project.read(path), Progress.of(progress)
    times = {"start": project.start, "end": project.end}
    arguments: dict[str, Any] = {"video": project.folder / project.video, "edits": project.corrections(), **times}
    arguments |= {"height": project.height, "turn": project.turn, "scale": project.scale}
    if project.product_file.exists() or any(one.side or one.clicks for one in project.photos):
        arguments["photos"] = saved_product(project, pick_device(device, log.note), log)
    elif project.photos:
        photos = [project.folder / photo.file for photo in project.photos]
        arguments |= {"photos": photos, "shape": None if project.is_whole else project.shape}
    if not project.track_file.exists() and (pointed := project.pointed()) == pointed | times:
        return arguments | pointed
    return arguments | {"track": saved_track(project, pick_device(device, log.note), log)}
